//! The `ferry` command.

use clap::Parser;

/// Compiles OpenMP offload programs, runs them on Ferry, and explains what they do.
#[derive(Parser)]
#[command(version, arg_required_else_help = true)]
struct Cli {}

fn main() {
    Cli::parse();
}
