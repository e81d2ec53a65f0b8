//! `cargo xtask gpu-bundle`. The work is done in `tests/bundle`, whose binary also runs the bundle.

use std::path::{self, PathBuf};

use anyhow::Result;
use clap::Args;
use ferry_builder::setup::Need;
use ferry_builder::{Run, Workspace};
use ferry_setup::apt;

use crate::ProfileChoice;

#[derive(Args)]
pub struct Options {
    /// Include only the tests whose names contain this
    filter: Option<String>,
    /// The GPUs of one vendor to build for; for Intel, `spirv64`
    #[arg(long, value_name = "ARCH[,ARCH]", default_value = "sm_80,sm_90")]
    offload_arch: String,
    /// Where to put it [default: target/gpu-bundle]
    #[arg(long, value_name = "DIR", value_parser = crate::path())]
    output: Option<PathBuf>,
    #[command(flatten)]
    profile: ProfileChoice,
}

pub fn make(workspace: &Workspace, options: &Options) -> Result<()> {
    apt::install(&[Need::LlvmTool("flang"), Need::Program("g++", "g++")])?;
    let prefix = crate::build(workspace, options.profile.into())?;
    let output = options.output.clone().unwrap_or(workspace.target().join("gpu-bundle"));
    let mut cargo = workspace.cargo("run");
    cargo.env("FERRY_TEST_PREFIX", prefix.root()).args(["--package", "ferry-bundle", "--", "make"]);
    cargo.args(options.profile.dev.then_some("--any-size"));
    cargo.arg(path::absolute(output)?).arg(&options.offload_arch).args(&options.filter).run()
}
