//! What goes into a bundle.

use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, fs, thread};

use anyhow::{Result, ensure};
use clap::Args;
use ferry_builder::{Profile, Run, Workspace, files, status};
use ferry_plugin::Image;
use ferry_tests::{Build, Case, Device, prefix, programs_folder, source_path};
use ferry_toolchain::SONAME;

use crate::bundle::Bundle;
use crate::plan::{self, Contender, Plan, Program, Test};
use crate::{benchmarks, counters};

const MAX_BYTES: u64 = 50 << 20;

#[derive(Args)]
pub struct Options {
    output: PathBuf,
    gpus: String,
    #[arg(default_value = "")]
    filter: String,
    /// Allow any size, as an unoptimised Ferry alone nearly fills a bundle
    #[arg(long)]
    any_size: bool,
}

pub fn make(Options { output: root, gpus, filter, any_size }: &Options) -> Result<()> {
    let bundle = Bundle::new(root, gpus)?;
    let mut cases = ferry_tests::cases()?;
    cases.retain(|case| case.suits_hardware(bundle.device) && case.name.contains(filter));
    ensure!(!cases.is_empty(), "no test for hardware has `{filter}` in its name");

    start_afresh(&bundle)?;
    let mut plan = Plan {
        plugin: bundle.plugin.into(),
        gpus: bundle.gpus.join(","),
        tests: add_tests(&bundle, &cases)?,
        benchmarks: Vec::new(),
        rust_example: None,
        counts: counters::model(&bundle)?,
    };
    // These need a device runtime.
    if bundle.device != Device::Spirv {
        plan.benchmarks = benchmarks::add(&bundle)?;
        plan.rust_example = add_rust_example(&bundle)?;
    }
    files::write(&root.join(plan::FILE), serde_json::to_vec_pretty(&plan)?)?;
    pack_programs(&bundle)?;
    announce(root, *any_size)
}

/// Empties the folder, and puts in what every bundle has.
fn start_afresh(bundle: &Bundle<'_>) -> Result<()> {
    if let Ok(mut entries) = fs::read_dir(bundle.root) {
        ensure!(
            entries.next().is_none() || bundle.root.join("bin/ferry-bundle").exists(),
            "{} holds something other than a bundle\nhelp: choose another --output",
            bundle.root.display()
        );
        fs::remove_dir_all(bundle.root)?;
    }
    bundle.add_binary(&env::current_exe()?, Path::new("bin/ferry-bundle"))?;
    bundle.add_binary(&prefix().ferry(), Path::new("bin/ferry"))?;
    bundle.add_binary(&prefix().host_library(), &Path::new("lib").join(SONAME))?;
    files::copy(&source_path("tests/bundle/run"), &bundle.root.join("run"))?;
    files::copy_tree(&programs_folder(), &bundle.root.join("sources"))
}

fn add_tests(bundle: &Bundle<'_>, cases: &[Case]) -> Result<Vec<Test>> {
    let mut builds: Vec<&Build> = Vec::new();
    for case in cases {
        if !builds.contains(&&case.build) {
            builds.push(&case.build);
        }
    }
    let add = |number: usize| {
        let programs =
            bundle.add_build(builds[number], Path::new(&format!("programs/{number}")))?;
        let own_cases = cases.iter().filter(|case| case.build == *builds[number]);
        let runs = own_cases.flat_map(|case| programs.iter().map(move |program| (case, program)));
        Ok(runs.map(|(case, it)| Test { case: case.name.clone(), program: it.clone() }).collect())
    };
    let mut tests = in_parallel::<Vec<_>>(builds.len(), add)?.concat();
    tests.sort_by(|a, b| a.case.cmp(&b.case));
    Ok(tests)
}

/// What `work` gives for each number below `count`, in no order.
fn in_parallel<T: Send>(count: usize, work: impl Fn(usize) -> Result<T> + Sync) -> Result<Vec<T>> {
    let workers = thread::available_parallelism()?.get();
    let share = &|first| (first..count).step_by(workers).map(&work).collect::<Result<Vec<_>>>();
    thread::scope(|scope| {
        let threads = Vec::from_iter((0..workers).map(|first| scope.spawn(move || share(first))));
        let shares = threads.into_iter().map(|thread| thread.join().expect("no panic"));
        Ok(shares.collect::<Result<Vec<_>>>()?.into_iter().flatten().collect())
    })
}

/// Its kernels exist only as bitcode, so it is left out where that cannot be compiled ahead.
fn add_rust_example(bundle: &Bundle<'_>) -> Result<Option<Program>> {
    status("Compiling", "examples/rust");
    let (workspace, scratch) = (Workspace::locate(), tempfile::tempdir()?);
    let mut build = Command::new(prefix().ferry());
    build.arg("rust").arg(source_path("examples/rust/kernels")).arg("-o").arg(scratch.path());
    let bitcode = fs::read(build.args(["--offload-arch", bundle.gpus[0]]).read()?.trim_end())?;
    let Some(code) = bundle.compile(&Image::identify(&bitcode)?)? else { return Ok(None) };
    let (path, compiled) = (PathBuf::from("rust/example"), PathBuf::from("rust/kernels"));
    files::write(&bundle.root.join(&compiled), code)?;
    workspace.cargo("build").args(["--package", "rust-example"]).run()?;
    bundle.add_binary(&workspace.artifacts(Profile::Dev).join("rust-example"), &path)?;
    Ok(Some(Program { contender: Contender::Jit, path, compiled: Some(compiled) }))
}

/// Unpacked, they alone would fill the bundle.
fn pack_programs(bundle: &Bundle<'_>) -> Result<()> {
    let folders = ["programs", "rust"].into_iter().filter(|it| bundle.root.join(it).exists());
    let mut tar = Command::new("tar");
    tar.current_dir(bundle.root).args(["--remove-files", "-czf", plan::PACKED]).args(folders).run()
}

fn announce(root: &Path, any_size: bool) -> Result<()> {
    let sizes = files::walk(root)?.into_iter().map(|file| Ok(fs::symlink_metadata(file)?.len()));
    let bytes = sizes.sum::<Result<u64>>()?;
    let size = format!("{:.1} MiB", bytes as f64 / f64::from(1 << 20));
    ensure!(
        any_size || bytes < MAX_BYTES,
        "the bundle takes {size}\nhelp: build for fewer GPUs or tests"
    );
    let root = root.display();
    status("Bundled", format!("{root} ({size}); copy it to the GPU's machine and start `run`"));
    Ok(())
}
