//! `ferry run`.

use std::os::unix::process::CommandExt;
use std::process::ExitCode;

use anyhow::Result;
use clap::Args;

use crate::child::CannotStart;
use crate::launch::Launch;

#[derive(Args)]
#[command(after_help = "Examples:
  ferry run --device vgpu --info transfers -- ./solver input.dat
  ferry run --debug 3 --heap-size 64M -- ./solver")]
pub struct Options {
    #[command(flatten)]
    launch: Launch,
}

/// Becomes the program, so that its status, signals and process id need no passing on.
pub fn run(options: &Options) -> Result<ExitCode> {
    let mut command = options.launch.command()?;
    let cause = command.exec();
    Err(CannotStart::new(&command, cause).into())
}
