//! `ferry rust`: builds a crate of kernels written in Rust.

use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::{Context, Result, ensure};
use clap::{Args, ValueHint};
use ferry_builder::device::Kernels;
use ferry_toolchain::find_program;

use super::targets::{self, Targets, Vendor};
use crate::installation;

#[derive(Args)]
#[command(after_help = "Example:
  ferry rust kernels --offload-arch=sm_90,gfx90a --debug=3 -o images")]
pub struct Options {
    /// The crate's folder, or its Cargo.toml
    #[arg(default_value = ".", value_name = "CRATE", value_hint = ValueHint::AnyPath)]
    source: PathBuf,
    /// The GPUs to build for [FERRY_OFFLOAD_ARCH; default: the GPU present, else sm_90]
    #[arg(long, value_name = "ARCH[,ARCH]")]
    offload_arch: Vec<String>,
    /// Build in device debugging, as -fopenmp-target-debug does: 1 assertions, 2 tracing
    #[arg(long, value_name = "N", default_value = "0", value_parser = debug_bits)]
    debug: u32,
    /// The folder that gets one `<ARCH>.bc` for each GPU [default: CRATE/target/ferry]
    #[arg(short, long, value_name = "DIR", value_hint = ValueHint::DirPath)]
    output: Option<PathBuf>,
}

fn debug_bits(text: &str) -> Result<u32> {
    ferry_settings::parse(text).context("add up 1 for assertions and 2 for tracing")
}

/// Builds the images, and prints their paths.
pub fn build(options: &Options) -> Result<ExitCode> {
    let source = &options.source;
    let manifest = if source.is_dir() { source.join("Cargo.toml") } else { source.clone() };
    ensure!(
        manifest.is_file(),
        "there is no {}\nhelp: name the folder of a `no_std` crate that uses `ferry-device`",
        manifest.display()
    );
    ensure!(
        std::env::var_os("CARGO").is_some() || find_program("cargo").is_some(),
        "cannot find `cargo`\nhelp: install Rust 1.95 with rustup"
    );
    let mut targets = Targets::default();
    options.offload_arch.iter().try_for_each(|list| targets.add_gpus(list))?;
    targets.complete()?;

    let prefix = installation::locate()?;
    let folder = options.output.clone().unwrap_or_else(|| manifest.with_file_name("target/ferry"));
    let ptx = targets.ptx_version().map(|version| format!("+ptx{version}")).unwrap_or_default();
    for vendor in targets.vendors() {
        for gpu in targets.gpus(Some(vendor)) {
            // Bitcode for an AMD model serves each of its variants, such as `gfx90a:xnack-`.
            let model = targets::model(gpu);
            let image = folder.join(format!("{model}.bc"));
            let kernels = Kernels {
                manifest: &manifest,
                scratch: &folder.join("build"),
                triple: vendor.triple(),
                model,
                features: if vendor == Vendor::Nvidia { &ptx } else { "" },
                debug: options.debug,
            };
            kernels.build(&prefix, &image)?;
            println!("{}", image.display());
        }
    }
    Ok(ExitCode::SUCCESS)
}
