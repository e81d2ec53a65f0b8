//! Makes and runs the GPU bundle: one folder for a machine that has a driver and nothing else.
//!
//! ```text
//! run, plan.json
//! bin/, lib/                 Ferry, this program, and every library beyond glibc
//! sources/                   the test programs, for their directives and expected output
//! programs/<n>/{aot,jit}/    each build of one
//! programs.tar.gz            that folder and the next, until a run unpacks them
//! rust/                      the example with Rust at both ends, and its kernels
//! bench/, llvm19/            the benchmarks, and the runtime that they are compared with
//! ```

mod benchmarks;
mod bundle;
mod counters;
mod deadline;
mod machine;
mod make;
mod plan;
mod report;
mod run;

use std::process::ExitCode;

use anyhow::Result;
use clap::Parser;

#[derive(Parser)]
enum Task {
    /// Make a bundle; `cargo xtask gpu-bundle` calls this
    Make(make::Options),
    /// Run Ferry's tests and benchmarks on this machine's GPU, and print one table
    Run(run::Options),
}

fn main() -> Result<ExitCode> {
    match Task::parse() {
        Task::Make(options) => make::make(&options).map(|()| ExitCode::SUCCESS),
        Task::Run(options) => run::run(&options),
    }
}
