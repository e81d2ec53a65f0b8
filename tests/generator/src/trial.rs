//! Builds one generated program in one configuration, and compares it with its serial build.

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use ferry_tests::{Build, Device, Finish, Outcome, cache_folder, command, ferry};
use ferry_toolchain::llvm;

use crate::model::Language;
use crate::mutate::{Dropped, mutate};
use crate::{generate, print};

/// In each program. Compiling them is most of what a seed costs.
const KERNELS: u32 = 4;

#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Configuration {
    device: Device,
    level: u8,
    debug: bool,
}

/// Each level with and without `-g`. The manual recommends `-g -O2`, so that comes up most.
const ROTATION: [(u8, bool); 12] = [
    (2, true),
    (0, true),
    (3, false),
    (2, true),
    (1, true),
    (2, false),
    (2, true),
    (3, true),
    (0, false),
    (2, true),
    (1, false),
    (2, true),
];

impl Configuration {
    /// Seeds alternate between the languages, then the devices, and then go through the rotation.
    pub fn of(seed: u64) -> Self {
        let (level, debug) = ROTATION[(seed / 4 % ROTATION.len() as u64) as usize];
        Self { device: Device::GPUS[usize::from(seed % 4 >= 2)], level, debug }
    }

    pub fn all() -> impl Iterator<Item = Self> {
        Device::GPUS.into_iter().flat_map(|device| {
            (0..=3).flat_map(move |level| [true, false].map(|debug| Self { device, level, debug }))
        })
    }

    fn debug_flag(self) -> &'static str {
        if self.debug { "-g" } else { "-g0" }
    }
}

fn language(seed: u64) -> Language {
    if seed.is_multiple_of(2) { Language::C } else { Language::Fortran }
}

fn file_name(seed: u64) -> String {
    format!("seed{seed}.{}", if language(seed) == Language::C { "c" } else { "f90" })
}

pub fn source(seed: u64, configuration: Configuration) -> String {
    print::source(
        &generate::program(seed, language(seed), configuration.device, KERNELS),
        language(seed),
    )
}

/// Such as `seed7.f90-amdgpu-O2-g`.
pub fn name(seed: u64, configuration: Configuration) -> String {
    let Configuration { device, level, .. } = configuration;
    format!("{}-{}-O{level}{}", file_name(seed), device.name(), configuration.debug_flag())
}

/// The source of the seed's mutant if it `drops`, or else of its original, and the variable that races.
fn mutant(seed: u64, configuration: Configuration, drops: bool) -> (String, String) {
    // Programs are drawn until one has a place for it. They have one kernel, since more only take time.
    let mut draws = fastrand::Rng::with_seed(seed);
    loop {
        let draw = draws.u64(..);
        let mut program = generate::program(draw, language(seed), configuration.device, 1);
        if let Some(racing) = mutate(&mut program, Dropped::of(seed), draw, drops) {
            return (print::source(&program, language(seed)), racing);
        }
    }
}

/// The build of `source`, in a folder that starts with `prefix`.
fn prepare(
    seed: u64,
    configuration: Configuration,
    prefix: &str,
    source: &str,
) -> Result<(Build, PathBuf)> {
    let folder =
        cache_folder().join("generated").join(format!("{prefix}{}", name(seed, configuration)));
    let path = folder.join(file_name(seed));
    fs::create_dir_all(&folder)?;
    fs::write(&path, source)?;
    let mut build = Build::new(&path, configuration.device).flags([configuration.debug_flag()]);
    build.optimisation = format!("-O{}", configuration.level);
    Ok((build, folder))
}

/// The original must have no finding and no note of a race, and the mutant a race on the right variable.
pub fn run_mutant(seed: u64, configuration: Configuration) -> Result<()> {
    for (prefix, drops) in [("original-", false), ("mutant-", true)] {
        let (source, racing) = mutant(seed, configuration, drops);
        let (build, folder) = prepare(seed, configuration, prefix, &source)?;
        let (binary, mut check) = (build.compile()?, ferry("check"));
        check.arg("--");
        let mut outcome = binary.run_under(check)?.finish()?;
        outcome.stdout.clear();
        // Every iteration may give a private variable the same value.
        let level = if Dropped::of(seed) == Dropped::Private { "(error|note)" } else { "error" };
        let name = if configuration.debug { format!("`{racing}`") } else { String::new() };
        let wanted = match drops {
            true => format!(r"^{level}\[data-race\]: .*{name}"),
            false => "^ferry check: no findings in [1-9]".to_owned(),
        };
        outcome
            .stderr_has(&[&wanted])
            .with_context(|| format!("{}", build.sources[0].display()))?;
        [folder, binary.path.with_file_name("")].iter().try_for_each(fs::remove_dir_all)?;
    }
    Ok(())
}

/// After a failure the source and the binaries stay, and the error says how to repeat it.
pub fn run(seed: u64, configuration: Configuration) -> Result<()> {
    let (build, folder) = prepare(seed, configuration, "", &source(seed, configuration))?;
    compare(seed, &build, &folder).with_context(|| {
        let all =
            if configuration == Configuration::of(seed) { "" } else { " --all-configurations" };
        format!(
            "seed {seed} failed\nrepeat: cargo xtask generated {seed}{all}\n\
             build:  ferry {} {} {} {} {}\ncause",
            build.compiler(),
            build.device.flag(),
            build.optimisation,
            configuration.debug_flag(),
            build.sources[0].display(),
        )
    })?;
    Ok(fs::remove_dir_all(folder)?)
}

fn compare(seed: u64, build: &Build, folder: &Path) -> Result<()> {
    let expected = serial_output(language(seed), &build.sources[0], folder)?;
    fs::write(folder.join("expected.txt"), &expected)?;
    let binary = build.compile()?;
    same_output(binary.run()?.finish()?, &expected)?.quiet()?;

    // With a seed it runs on fibers, and has another order of teams and threads.
    for schedule in [String::new(), (seed + 1).to_string()] {
        let mut check = ferry("check");
        check.arg("--");
        let outcome = binary.run_under(check)?.env("FERRY_VGPU_SEED", schedule).finish()?;
        same_output(outcome, &expected)?.stderr_has(&[r"^ferry check: no findings in [1-9]"])?;
    }
    Ok(fs::remove_dir_all(binary.path.with_file_name(""))?)
}

fn serial_output(language: Language, source: &Path, folder: &Path) -> Result<String> {
    let mut compiler =
        command(llvm::tool(if language == Language::C { "clang" } else { "flang" })?);
    if language == Language::C {
        // An overflow or a stray subscript would be the generator's fault.
        compiler.args(["-fsanitize=undefined", "-fsanitize-trap=undefined"]);
    }
    compiler.current_dir(folder).arg(source).args(["-o", "serial"]).succeed()?;
    Ok(command(folder.join("serial")).succeed()?.stdout)
}

/// Checks that a run succeeded and printed `expected`. The outcome no longer has that long text.
fn same_output(mut outcome: Outcome, expected: &str) -> Result<Outcome> {
    let printed = std::mem::take(&mut outcome.stdout);
    let outcome = outcome.success()?;
    let mut wrong: Vec<_> = printed.lines().zip(expected.lines()).filter(|(a, b)| a != b).collect();
    wrong.dedup_by_key(|(_, expected)| expected.split(' ').next());
    let lines = wrong.iter().map(|(got, expected)| format!("`{got}` should be `{expected}`\n"));
    ensure!(
        printed == expected,
        "the output differs from the serial build's\n{}{outcome}",
        lines.collect::<String>()
    );
    Ok(outcome)
}
