//! `cargo xtask lint`, `cargo xtask test` and `cargo xtask generated`.

use anyhow::Result;
use clap::Args;
use ferry_builder::setup::{self, Need};
use ferry_builder::{Run, Workspace, status};
use ferry_setup::{apt, vendor};
use ferry_toolchain::llvm;

use crate::ProfileChoice;

/// What the tests need besides [`setup::BUILD_NEEDS`].
const TEST_NEEDS: &[Need] = &[
    Need::LlvmLibrary(llvm::c_header),
    Need::LlvmLibrary(llvm::libomptarget),
    Need::LlvmLibrary(llvm::shared_asan_runtime),
    Need::LlvmTool("flang"),
    Need::Program("g++", "g++"),
    Need::Program("ccache", "ccache"),
    Need::Program("chromium", "chromium"),
    Need::Program("cmake", "cmake"),
    Need::Program("gdb", "gdb"),
    Need::Program("git", "git"),
    Need::Program("make", "make"),
    Need::Program("mpicc.mpich", "mpich"),
    Need::File("/usr/include/x86_64-linux-gnu/mpich/mpi.h", "libmpich-dev"),
    Need::Program("pkg-config", "pkgconf"),
];

#[derive(Args)]
pub struct TestOptions {
    /// Run only the tests whose names contain this
    filter: Option<String>,
    /// Run only this test binary of the `tests` folder, such as `programs`
    #[arg(long, value_name = "NAME")]
    suite: Option<String>,
    /// Run each program on the virtual GPU again under this many thread schedules
    #[arg(long, value_name = "N", default_value_t = 0)]
    seeds: u32,
    /// Run each program on the virtual GPU again under `ferry check`
    #[arg(long)]
    checked: bool,
    /// Run each optimised program on the virtual GPU again with every thread a fiber
    #[arg(long)]
    fibers: bool,
    #[command(flatten)]
    profile: ProfileChoice,
    /// Arguments for the test binaries
    #[arg(last = true)]
    arguments: Vec<String>,
}

#[derive(Args)]
pub struct GeneratedOptions {
    /// One seed, or a range such as 0..500, which leaves out its end
    seeds: String,
    /// Build each program in every configuration, and not only in the one that its seed picks
    #[arg(long)]
    all_configurations: bool,
    /// Drop one clause or barrier from each program, and require that `ferry check` finds the race
    #[arg(long)]
    mutants: bool,
    /// Print the programs, and run nothing
    #[arg(long)]
    print: bool,
    #[command(flatten)]
    profile: ProfileChoice,
}

/// Installs the Debian packages that the tests need, so that no test has to ask for root.
pub fn install_packages() -> Result<()> {
    apt::install(&[setup::BUILD_NEEDS, TEST_NEEDS].concat())?;
    vendor::level_zero()?;
    vendor::hip()?;
    vendor::rocm_runtime()
}

pub fn lint(workspace: &Workspace) -> Result<()> {
    apt::install(setup::BUILD_NEEDS)?;
    setup::cargo_subcommand("fmt", "rustfmt")?;
    setup::cargo_subcommand("clippy", "clippy")?;
    workspace.cargo("fmt").args(["--all", "--check"]).run()?;
    workspace
        .cargo("clippy")
        .args(["--workspace", "--all-targets", "--", "-D", "warnings"])
        .run()?;
    ferry_builder::device::lint(workspace)
}

/// Test code is always unoptimised: it compiles faster, and what it runs is the built prefix.
pub fn test(workspace: &Workspace, options: &TestOptions) -> Result<()> {
    install_packages()?;
    let prefix = ferry_builder::build(workspace, options.profile.into())?;
    let mut cargo = workspace.cargo("test");
    match &options.suite {
        Some(suite) => cargo.args(["--package", "ferry-tests", "--test", suite]),
        None => cargo.args(["--workspace", "--no-fail-fast"]),
    };
    let lacks_vendor_tools = setup::conda_client().is_none();
    cargo.args(lacks_vendor_tools.then_some("--features=ferry-tests/no-vendor-tools"));
    cargo.env("FERRY_TEST_PREFIX", prefix.root());
    cargo.env("FERRY_TEST_SEEDS", options.seeds.to_string());
    cargo.env("FERRY_TEST_FIBERS", options.fibers.to_string());
    cargo.env("FERRY_TEST_CHECKED", options.checked.to_string());
    let outcome = cargo.arg("--").args(&options.filter).args(&options.arguments).run();
    if lacks_vendor_tools {
        status("Skipped", "the tests of the GPU drivers, whose tools come from conda-forge");
        status("Help", "install micromamba, mamba or conda to run them too");
    }
    outcome
}

pub fn generated(workspace: &Workspace, options: &GeneratedOptions) -> Result<()> {
    let mut cargo = workspace.cargo("run");
    cargo.args(["--package", "ferry-generator", "--", &options.seeds]);
    if options.print {
        return cargo.arg("--print").run();
    }
    apt::install(&[Need::LlvmTool("flang")])?;
    cargo.env("FERRY_TEST_PREFIX", crate::build(workspace, options.profile.into())?.root());
    cargo.args(options.mutants.then_some("--mutants"));
    cargo.args(options.all_configurations.then_some("--all-configurations")).run()
}
