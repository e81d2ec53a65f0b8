//! The machine that a bundle runs on, and one run of each kind of program there.

use std::ffi::OsString;
use std::path::PathBuf;
use std::time::Duration;
use std::{env, fmt};

use anyhow::{Context, Result};
use ferry_plugin::DeviceOptions;
use ferry_tests::{Binary, Case, Finish, Launches, command};
use ferry_toolchain::find_program;

use crate::plan::{self, Benchmark, Contender, Program};

/// From the runtime's warning. Many a sound machine lacks the kernel support for it.
const NO_UNIFIED_MEMORY: &str = "cannot reach ordinary host memory";

/// Marks the failure of a test that needs what this machine lacks.
#[derive(Debug)]
pub struct Unsuited;

impl fmt::Display for Unsuited {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("skipped, as this machine has no unified shared memory")
    }
}

pub struct Machine {
    root: PathBuf,
    cxx_folder: Option<PathBuf>,
    plugin: String,
}

impl Machine {
    /// Unpacks the bundle in `root`, whose programs are to use `plugin`.
    pub fn prepare(root: PathBuf, plugin: String) -> Result<Self> {
        if root.join(plan::PACKED).exists() {
            let mut tar = command("tar");
            tar.current_dir(&root).args(["--no-same-owner", "-xzf", plan::PACKED]);
            tar.succeed().context(
                "cannot unpack the programs\nhelp: copy the bundle to a folder that you can write to",
            )?;
        }
        let cxx_folder = Some(root.join(plan::CXX_FOLDER)).filter(|folder| {
            // SAFETY: the C++ library's initialisers only set up state of its own.
            unsafe { libloading::Library::new(folder.join(plan::CXX_LIBRARY)) }.is_ok()
        });
        Ok(Self { root, cxx_folder, plugin })
    }

    /// Without persistence mode, NVIDIA's driver shuts a GPU down when its last context ends, and
    /// takes seconds to start it for the next program. So this keeps one open until we exit.
    pub fn keep_gpu_awake(&self) -> Result<()> {
        if self.plugin == "cuda" {
            let plugin = Box::leak(ferry_plugin_cuda::discover()?);
            Box::leak(plugin.open(0, &DeviceOptions::default())?);
        }
        Ok(())
    }

    pub fn sources(&self) -> PathBuf {
        self.root.join("sources")
    }

    pub fn cases(&self) -> Result<Vec<Case>> {
        ferry_tests::cases_in(&self.sources())
    }

    /// The machine's own folders stay on the path, as containers keep the driver in one.
    fn variables(&self, program: &Program) -> Result<Vec<(&'static str, OsString)>> {
        let peer =
            (program.contender == Contender::Llvm).then(|| self.root.join(plan::PEER_FOLDER));
        let own = peer.into_iter().chain([self.root.join("lib")]).chain(self.cxx_folder.clone());
        let inherited = env::var_os("LD_LIBRARY_PATH").filter(|list| !list.is_empty());
        let folders = own.chain(inherited.iter().flat_map(env::split_paths));
        let mut variables = vec![
            ("LD_LIBRARY_PATH", env::join_paths(folders)?),
            ("FERRY_DEVICE", self.plugin.as_str().into()),
            ("FERRY_CACHE_DIR", env::temp_dir().join("ferry-bundle-cache").into()),
            // NVIDIA's driver keeps what it makes of PTX under HOME, which a batch job may lack.
            ("CUDA_CACHE_PATH", env::temp_dir().join("ferry-bundle-driver-cache").into()),
        ];
        let compiled = program.compiled.iter().map(|path| self.root.join(path).into());
        variables.extend(compiled.map(|path| ("LIBOMPTARGET_JIT_REPLACEMENT_OBJECT", path)));
        Ok(variables)
    }

    /// What `ferry devices` says, the driver's version included.
    pub fn devices(&self, limit: Duration) -> Result<String> {
        let ferry = Program { contender: Contender::Aot, path: "bin/ferry".into(), compiled: None };
        let mut devices = command(self.root.join(&ferry.path));
        devices.args(["devices", "--verbose"]).envs(self.variables(&ferry)?);
        let outcome = devices.finish_within(limit)?;
        Ok(outcome.stdout + &outcome.stderr)
    }

    /// Whether NVIDIA's own compiler and runtime can show that `case` asks for the right thing.
    pub fn has_oracle(&self, case: &Case) -> bool {
        self.plugin == "cuda" && case.build.compiler() == "nvcc" && find_program("nvcc").is_some()
    }

    fn test_with_nvcc(&self, case: &Case, limit: Duration) -> Result<()> {
        let folder = tempfile::tempdir()?;
        let (path, mut nvcc) = (folder.path().join("program"), command("nvcc"));
        nvcc.args([
            "-arch=native",
            "-std=c++17",
            "--extended-lambda",
            "-lcuda",
            "-lnvidia-ml",
            "-I",
        ])
        .arg(self.root.join("sources/include"));
        nvcc.args(case.build.flags.iter().filter(|it| *it == "-fgpu-rdc").map(|_| "-rdc=true"));
        nvcc.args(&case.build.sources).arg("-o").arg(&path).finish_within(limit)?.success()?;
        let mut execution = case.execution(&Binary { path, device: case.build.device })?;
        // It has no witness, and no way to run a kernel on the host.
        case.check(execution.launches(Launches::None).finish_within(limit)?)
    }

    pub fn test(&self, case: &Case, program: &Program, limit: Duration) -> Result<()> {
        if program.contender == Contender::Cuda {
            return self.test_with_nvcc(case, limit);
        }
        let binary = Binary { path: self.root.join(&program.path), device: case.build.device };
        let mut execution = case.execution(&binary)?;
        for (name, value) in self.variables(program)? {
            execution.env(name, value);
        }
        let checked = execution.finish_within(limit).and_then(|outcome| case.check(outcome));
        checked.map_err(|error| match error.to_string().contains(NO_UNIFIED_MEMORY) {
            true => error.context(Unsuited),
            false => error,
        })
    }

    pub fn example(&self, program: &Program, limit: Duration) -> Result<()> {
        let mut example = command(self.root.join(&program.path));
        example.args(program.compiled.iter().map(|image| self.root.join(image)));
        example.envs(self.variables(program)?).finish_within(limit)?.success().map(drop)
    }

    /// The figure of each row.
    pub fn measure(&self, benchmark: &Benchmark, limit: Duration) -> Result<Vec<String>> {
        let mut program = command(self.root.join(&benchmark.program.path));
        program.args(&benchmark.arguments).envs(self.variables(&benchmark.program)?);
        let outcome =
            program.env("OMP_TARGET_OFFLOAD", "mandatory").finish_within(limit)?.success()?;
        let figure = |row: &String| {
            let mut lines = outcome.stdout.lines().filter_map(|line| line.split_once('\t'));
            let found = lines.find(|(name, _)| name == row).map(|(_, figure)| figure.to_owned());
            found.with_context(|| format!("no figure for {row}\n{outcome}"))
        };
        benchmark.rows.iter().map(figure).collect()
    }
}
