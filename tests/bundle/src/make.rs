//! Builds a bundle.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, fs, thread};

use anyhow::{Context, Result, ensure};
use ferry_builder::{Profile, Run, Workspace, files, status, vendor};
use ferry_jit::gpu::{AmdTarget, CudaVersion, PtxTarget, TargetId};
use ferry_plugin::Image;
use ferry_tests::{Binary, Build, Case, Device, prefix, programs_folder, source_path};
use ferry_toolchain::{SONAME, llvm};

use crate::benchmarks;
use crate::plan::{self, Contender, Plan, Program, Test};

const MAX_BYTES: u64 = 50 << 20;

/// Native code from the toolkit that `cargo xtask` installs needs a driver this new anyway.
pub const OLDEST_DRIVER: CudaVersion = CudaVersion { major: 12, minor: 0 };

/// The machine has its own, and they must match its loader.
const GLIBC: [&str; 6] = ["ld-linux", "libc.", "libdl.", "libm.", "libpthread.", "librt."];

pub struct Bundle<'a> {
    pub root: &'a Path,
    /// Oldest first.
    pub gpus: Vec<&'a str>,
    pub device: Device,
}

pub fn make(root: &Path, list: &str, filter: &str) -> Result<()> {
    let mut gpus = Vec::from_iter(list.split(',').map(str::trim));
    gpus.sort_by_key(|gpu| (gpu.trim_end_matches(char::is_alphabetic).len(), *gpu));
    let families = [
        ("sm_", Device::Nvptx, "cuda"),
        ("gfx", Device::Amdgpu, "amdgpu"),
        ("spirv64", Device::Spirv, "level-zero"),
    ];
    let family = families.iter().find(|(start, ..)| gpus.iter().all(|gpu| gpu.starts_with(start)));
    let &(_, device, plugin) = family.with_context(|| {
        format!(
            "`{list}` are not the GPUs of one vendor\nhelp: write sm_80,sm_90 or \
                 gfx90a,gfx942 or, for Intel, spirv64"
        )
    })?;
    match device {
        Device::Nvptx => vendor::cuda(),
        Device::Spirv => vendor::level_zero(),
        _ => vendor::rocm(),
    }?;
    let bundle = Bundle { root, gpus, device };
    bundle.start_afresh()?;

    let mut cases = ferry_tests::cases()?;
    cases.retain(|case| case.suits_hardware(device) && case.name.contains(filter));
    ensure!(!cases.is_empty(), "no test for hardware has `{filter}` in its name");
    let tests = bundle.add_tests(&cases)?;
    // They need a device runtime.
    let benchmarks = if device == Device::Spirv { Vec::new() } else { benchmarks::add(&bundle)? };
    let rust_example = if device == Device::Spirv { None } else { bundle.add_rust_example()? };
    let gpus = bundle.gpus.join(",");
    let plan = Plan { plugin: plugin.into(), gpus, tests, benchmarks, rust_example };
    files::write(&root.join(plan::FILE), serde_json::to_vec_pretty(&plan)?)?;

    bundle.pack_programs()?;

    let sizes = files::walk(root)?.into_iter().map(|file| Ok(fs::symlink_metadata(file)?.len()));
    let bytes = sizes.sum::<Result<u64>>()?;
    let size = format!("{:.1} MiB", bytes as f64 / f64::from(1 << 20));
    ensure!(bytes < MAX_BYTES, "the bundle takes {size}\nhelp: build for fewer GPUs or tests");
    status(
        "Bundled",
        format!("{} ({size}); copy it to the GPU's machine and start `run`", root.display()),
    );
    Ok(())
}

impl Bundle<'_> {
    /// Empties the folder, and puts in what every bundle has.
    fn start_afresh(&self) -> Result<()> {
        if let Ok(mut entries) = fs::read_dir(self.root) {
            ensure!(
                entries.next().is_none() || self.root.join("bin/ferry-bundle").exists(),
                "{} holds something other than a bundle\nhelp: choose another --output",
                self.root.display()
            );
            fs::remove_dir_all(self.root)?;
        }
        self.add_binary(&env::current_exe()?, Path::new("bin/ferry-bundle"))?;
        self.add_binary(&prefix().ferry(), Path::new("bin/ferry"))?;
        self.add_binary(&prefix().host_library(), &Path::new("lib").join(SONAME))?;
        files::copy(&source_path("tests/bundle/run"), &self.root.join("run"))?;
        files::copy_tree(&programs_folder(), &self.root.join("sources"))
    }

    /// Unpacked, they alone would fill the bundle.
    fn pack_programs(&self) -> Result<()> {
        let folders = ["programs", "rust"].into_iter().filter(|it| self.root.join(it).exists());
        let mut tar = Command::new("tar");
        tar.current_dir(self.root)
            .args(["--remove-files", "-czf", plan::PACKED])
            .args(folders)
            .run()
    }

    fn add_tests(&self, cases: &[Case]) -> Result<Vec<Test>> {
        let mut builds = Vec::new();
        for case in cases {
            if !builds.contains(&&case.build) {
                builds.push(&case.build);
            }
        }
        let workers = thread::available_parallelism()?.get();
        let share = |first| {
            let mut tests = Vec::new();
            for (number, &build) in builds.iter().enumerate().skip(first).step_by(workers) {
                let programs = self.add_build(build, Path::new(&format!("programs/{number}")))?;
                for case in cases.iter().filter(|case| case.build == *build) {
                    let test = |program: &Program| Test {
                        case: case.name.clone(),
                        program: program.clone(),
                    };
                    tests.extend(programs.iter().map(test));
                }
            }
            Ok(tests)
        };
        let shares = thread::scope(|scope| {
            let threads =
                Vec::from_iter((0..workers).map(|first| scope.spawn(move || share(first))));
            threads
                .into_iter()
                .map(|thread| thread.join().expect("no panic"))
                .collect::<Result<Vec<_>>>()
        })?;
        let mut tests = shares.concat();
        tests.sort_by(|a, b| a.case.cmp(&b.case));
        Ok(tests)
    }

    /// Builds native code and, where the JIT's output can be put in ahead, bitcode.
    pub fn add_build(&self, build: &Build, folder: &Path) -> Result<Vec<Program>> {
        let name = build.sources[0].file_name().unwrap_or_default().display();
        status("Compiling", format!("{name} {} {}", build.optimisation, build.flags.join(" ")));
        if self.device == Device::Spirv {
            let path = self.add_program(&build.compile()?, &folder.join("jit"))?;
            return Ok(vec![Program { contender: Contender::Jit, path, compiled: None }]);
        }
        let mut native = build.clone();
        native.flags.retain(|flag| !flag.starts_with("--offload-arch"));
        let native =
            native.flags(["--aot".into(), format!("--offload-arch={}", self.gpus.join(","))]);
        let path = self.add_program(&native.compile()?, &folder.join("aot"))?;
        let mut programs = vec![Program { contender: Contender::Aot, path, compiled: None }];

        let binary = build.compile()?;
        let path = self.add_program(&binary, &folder.join("jit"))?;
        let file = fs::read(&binary.path)?;
        let images = Image::embedded_in(&file);
        // The variable that puts it in replaces every image of a program by the same one.
        if let ([bitcode], []) = (&*images, &*build.libraries)
            && let Some(code) = self.compile(bitcode)?
        {
            let compiled = path.with_extension("compiled");
            files::write(&self.root.join(&compiled), code)?;
            programs.push(Program { contender: Contender::Jit, path, compiled: Some(compiled) });
        }
        Ok(programs)
    }

    /// Its kernels exist only as bitcode, so it is left out where that cannot be compiled ahead.
    fn add_rust_example(&self) -> Result<Option<Program>> {
        status("Compiling", "examples/rust");
        let (workspace, scratch) = (Workspace::locate(), tempfile::tempdir()?);
        let mut build = Command::new(prefix().ferry());
        build.arg("rust").arg(source_path("examples/rust/kernels")).arg("-o").arg(scratch.path());
        let bitcode = fs::read(build.args(["--offload-arch", self.gpus[0]]).read()?.trim_end())?;
        let Some(code) = self.compile(&Image::identify(&bitcode)?)? else { return Ok(None) };
        let (path, compiled) = (PathBuf::from("rust/example"), PathBuf::from("rust/kernels"));
        files::write(&self.root.join(&compiled), code)?;
        workspace.cargo("build").args(["--package", "rust-example"]).run()?;
        self.add_binary(&workspace.artifacts(Profile::Dev).join("rust-example"), &path)?;
        Ok(Some(Program { contender: Contender::Jit, path, compiled: Some(compiled) }))
    }

    /// What the JIT makes of `bitcode`, if one result suits all the GPUs.
    fn compile(&self, bitcode: &Image<'_>) -> Result<Option<Vec<u8>>> {
        Ok(Some(match (self.device, &*self.gpus) {
            (Device::Nvptx, [oldest, ..]) => {
                PtxTarget::new(oldest, OLDEST_DRIVER).compile(bitcode.bytes)?
            }
            (Device::Amdgpu, [only]) => AmdTarget::for_card(&TargetId::parse(only), bitcode.bytes)?
                .compile(bitcode.bytes)?,
            _ => return Ok(None),
        }))
    }

    fn add_program(&self, binary: &Binary, folder: &Path) -> Result<PathBuf> {
        let inside = |file: &Path| folder.join(file.file_name().unwrap_or_default());
        for file in files::walk(&binary.path.with_file_name(""))? {
            if file == binary.path || file.extension().is_some_and(|end| end == "so") {
                self.add_binary(&file, &inside(&file))?;
            }
        }
        Ok(inside(&binary.path))
    }

    /// Copies a binary without its debug information, and the system's libraries that it needs.
    pub fn add_binary(&self, from: &Path, to: &Path) -> Result<()> {
        let mut strip = Command::new(llvm::tool("llvm-strip")?);
        strip.arg("--strip-unneeded").arg(from).arg("-o");
        files::replace(&self.root.join(to), |draft| strip.arg(draft).run())?;
        let listing = Command::new("ldd").arg(from).env_remove("LD_LIBRARY_PATH").read()?;
        let needed = listing.lines().filter_map(|line| line.trim().split_once(" => /"));
        for (name, place) in BTreeSet::from_iter(needed) {
            let path = Path::new("/").join(place.rsplit_once(" (").map_or(place, |(path, _)| path));
            let is_ours = name == SONAME || path.parent() == from.parent();
            if !is_ours && !GLIBC.iter().any(|start| name.starts_with(start)) {
                self.add_library(&path, name)?;
            }
        }
        Ok(())
    }

    pub fn add_library(&self, from: &Path, name: &str) -> Result<()> {
        let folder = if name == plan::CXX_LIBRARY { plan::CXX_FOLDER } else { "lib" };
        // Threads share the draft's name.
        static ONE_AT_A_TIME: std::sync::Mutex<()> = std::sync::Mutex::new(());
        let _guard = ONE_AT_A_TIME.lock();
        files::copy(&from.canonicalize()?, &self.root.join(folder).join(name))
    }
}
