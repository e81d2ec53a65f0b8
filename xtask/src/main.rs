//! Ferry's tasks. Each first installs or builds whatever it lacks.

mod bench;
mod bundle;
mod checks;
mod demo;
mod install;
mod tools;

use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::Result;
use clap::builder::{PathBufValueParser, TypedValueParser};
use clap::{Args, Parser};
use ferry_builder::{Prefix, Profile, Workspace, setup};
use ferry_setup::apt;

/// Ferry's tasks. Each first installs or builds whatever it lacks.
#[derive(Parser)]
#[command(bin_name = "cargo xtask")]
enum Task {
    /// Measure an optimised build, and print tables
    Bench(bench::Options),
    /// Build both runtimes and the `ferry` command into target/ferry
    Build(ProfileChoice),
    /// Build the device runtime for NVPTX and AMDGPU into target/ferry
    BuildDevice,
    /// Show Ferry at work: a solver, its transfers, a function trace and a caught fault
    Demo(ProfileChoice),
    /// Make a tarball in target/dist that runs wherever it is unpacked
    Dist(ProfileChoice),
    /// Compare generated C and Fortran programs with their serial builds
    Generated(checks::GeneratedOptions),
    /// Make a folder that runs the tests and benchmarks on a machine that has only a GPU driver
    GpuBundle(bundle::Options),
    /// Build Ferry and copy it to a folder, from where it can be moved freely
    Install {
        /// The folder that gets `bin`, `include`, `lib` and `share`
        #[arg(long, value_name = "DIR", value_parser = path())]
        prefix: PathBuf,
        #[command(flatten)]
        profile: ProfileChoice,
    },
    /// Check all code with rustfmt and clippy
    Lint,
    /// Install a GPU vendor's tools for this user, where Ferry finds them; or all that the tests need
    Setup {
        /// Which tools
        tools: tools::Tools,
    },
    /// Run the unit tests and the test programs
    Test(checks::TestOptions),
}

#[derive(Args, Clone, Copy)]
struct ProfileChoice {
    /// Leave the host side unoptimised, which builds far faster
    #[arg(long)]
    dev: bool,
}

impl From<ProfileChoice> for Profile {
    fn from(choice: ProfileChoice) -> Self {
        if choice.dev { Self::Dev } else { Self::Release }
    }
}

fn main() -> ExitCode {
    match run(Task::parse(), &Workspace::locate()) {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            eprintln!("error: {error:#}");
            ExitCode::FAILURE
        }
    }
}

fn run(task: Task, workspace: &Workspace) -> Result<()> {
    match task {
        Task::Bench(options) => bench::run(workspace, &options),
        Task::Build(profile) => build(workspace, profile.into()).map(drop),
        Task::BuildDevice => {
            apt::install(setup::BUILD_NEEDS)?;
            ferry_builder::build_device(workspace, &workspace.prefix())
        }
        Task::Demo(profile) => demo::run(workspace, &build(workspace, profile.into())?),
        Task::Dist(profile) => install::dist(workspace, &build(workspace, profile.into())?),
        Task::Generated(options) => checks::generated(workspace, &options),
        Task::GpuBundle(options) => bundle::make(workspace, &options),
        Task::Install { prefix, profile } => {
            install::install(workspace, &build(workspace, profile.into())?, &prefix)
        }
        Task::Lint => checks::lint(workspace),
        Task::Setup { tools } => tools.install(),
        Task::Test(options) => checks::test(workspace, &options),
    }
}

/// Installs the tools that a build needs, and builds.
fn build(workspace: &Workspace, profile: Profile) -> Result<Prefix> {
    apt::install(setup::BUILD_NEEDS)?;
    ferry_builder::build(workspace, profile)
}

/// The parser of every option that takes a path.
fn path() -> impl TypedValueParser<Value = PathBuf> {
    PathBufValueParser::new().map(ferry_settings::expand_home)
}
