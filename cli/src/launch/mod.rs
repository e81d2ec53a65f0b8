//! Starts a program on Ferry's runtime, whichever one it was linked against.
//!
//! A command that runs a program flattens [`Launch`] into its options, adds its own variables to
//! [`Launch::command`], and runs that with [`crate::child::run`].

mod preload;

use std::env;
use std::ffi::OsString;
use std::process::Command;

use anyhow::{Context, Result};
use clap::builder::PossibleValuesParser;
use clap::{Args, ValueHint};
use ferry_runtime::PluginKind;

const ASAN_VARIABLE: &str = "ASAN_OPTIONS";
const DEBUG_VARIABLE: &str = "LIBOMPTARGET_DEVICE_RTL_DEBUG";

/// A program with its arguments, and the options that every way of running it shares.
#[derive(Args)]
pub struct Launch {
    #[command(flatten)]
    pub runtime: RuntimeOptions,
    /// Whether target regions must, may or must not run on a device [OMP_TARGET_OFFLOAD]
    #[arg(long, value_name = "POLICY", ignore_case = true)]
    #[arg(value_parser = ["mandatory", "default", "disabled"])]
    offload: Option<String>,
    /// The program and its arguments
    #[arg(required = true, trailing_var_arg = true, value_name = "PROGRAM")]
    #[arg(value_hint = ValueHint::CommandWithArguments)]
    pub words: Vec<OsString>,
}

/// The options that apply to a replayed kernel too.
#[derive(Args)]
pub struct RuntimeOptions {
    /// The kind of device to use [FERRY_DEVICE]
    #[arg(long, value_name = "KIND", ignore_case = true)]
    #[arg(value_parser = PossibleValuesParser::new(PluginKind::ALL.iter().map(|it| it.name())))]
    device: Option<String>,
    /// What to log: names such as `transfers,table` or `all`, or LLVM's bits [LIBOMPTARGET_INFO]
    #[arg(long, value_name = "WHAT", allow_negative_numbers = true)]
    info: Option<String>,
    /// Device debugging: 1 assertions, 2 function tracing, 4 warnings, or their sum. The program
    /// must be built with the same bits in -fopenmp-target-debug=N [LIBOMPTARGET_DEVICE_RTL_DEBUG]
    #[arg(long, value_name = "BITS", allow_negative_numbers = true)]
    debug: Option<String>,
    /// The teams and threads to trace, such as `all`, `0:*` or `2:0-31`; implies `--debug 2` if no
    /// bits are set [FERRY_TRACE]
    #[arg(long, value_name = "THREADS")]
    trace: Option<String>,
    /// The memory for `malloc` in kernels, such as `64M` [LIBOMPTARGET_HEAP_SIZE]
    #[arg(long, value_name = "BYTES")]
    heap_size: Option<String>,
    /// The stack of each device thread [LIBOMPTARGET_STACK_SIZE]
    #[arg(long, value_name = "BYTES")]
    stack_size: Option<String>,
    /// Shuffle the virtual GPU's threads and teams, the same way for the same seed
    /// [FERRY_VGPU_SEED]
    #[arg(long, value_name = "N")]
    seed: Option<String>,
    /// How many virtual GPUs there are [FERRY_VGPU_DEVICES]
    #[arg(long, value_name = "N")]
    vgpu_devices: Option<String>,
}

impl Launch {
    /// The program, ready to start.
    pub fn command(&self) -> Result<Command> {
        let (program, arguments) = self.words.split_first().context("no program to run")?;
        let mut command = Command::new(program);
        command.args(arguments).env("LD_PRELOAD", preload::list_for(program)?);
        command.env(ASAN_VARIABLE, preload::asan_options(env::var_os(ASAN_VARIABLE)));
        command.envs(self.runtime.variables());
        command.envs(self.offload.iter().map(|policy| ("OMP_TARGET_OFFLOAD", policy)));
        Ok(command)
    }
}

impl RuntimeOptions {
    /// The variables that were given as options.
    pub fn variables(&self) -> impl Iterator<Item = (&str, &str)> {
        let implies_tracing =
            self.trace.is_some() && ferry_settings::read_text(DEBUG_VARIABLE).is_none();
        [
            ("FERRY_DEVICE", self.device.as_deref()),
            ("FERRY_TRACE", self.trace.as_deref()),
            ("FERRY_VGPU_DEVICES", self.vgpu_devices.as_deref()),
            ("FERRY_VGPU_SEED", self.seed.as_deref()),
            (DEBUG_VARIABLE, self.debug.as_deref().or(implies_tracing.then_some("2"))),
            ("LIBOMPTARGET_HEAP_SIZE", self.heap_size.as_deref()),
            ("LIBOMPTARGET_INFO", self.info.as_deref()),
            ("LIBOMPTARGET_STACK_SIZE", self.stack_size.as_deref()),
        ]
        .into_iter()
        .filter_map(|(name, value)| Some((name, value?)))
    }
}
