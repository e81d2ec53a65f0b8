//! `cargo xtask bench`. A section is a module with a `run(&Bench)`, and a variant of [`Section`].
//!
//! Figures are compared only with others from the same minutes on the same machine: contenders
//! take turns, and each figure is a median.

mod check;
mod device;
mod host;
mod link;
mod measure;
mod profile;
mod record;
mod report;
mod vgpu;

use std::env::consts::ARCH;
use std::ffi::OsStr;
use std::fs;
use std::num::NonZero;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::thread::available_parallelism;

use anyhow::Result;
use clap::{Args, ValueEnum};
use ferry_builder::{Prefix, Profile, Run, Workspace, files, status};

/// The GPUs whose images the virtual one is measured with.
const GPUS: [&str; 2] = ["sm_90", "gfx90a"];

#[derive(Clone, Copy, ValueEnum)]
enum Section {
    /// The host runtime against LLVM's, on the host device
    Host,
    /// The virtual GPU against LLVM's native offloading to the host, and against PoCL
    Vgpu,
    /// What the device runtime adds to a kernel, against LLVM's
    Device,
    /// The device link of 50 to 2,000 kernels
    Link,
    /// What the timeline, the advice and the counters cost
    Profile,
    /// What `ferry check` costs, beside Valgrind
    Check,
    /// Recording a kernel with 1 GiB of data, against writing those bytes
    Record,
}

impl Section {
    fn run(self, bench: &Bench) -> Result<()> {
        match self {
            Self::Host => host::run(bench),
            Self::Vgpu => vgpu::run(bench),
            Self::Device => device::run(bench),
            Self::Link => link::run(bench),
            Self::Profile => profile::run(bench),
            Self::Check => check::run(bench),
            Self::Record => record::run(bench),
        }
    }
}

#[derive(Args)]
pub struct Options {
    /// What to measure [default: everything]
    section: Option<Section>,
    /// Measure only the rows whose names contain one of these
    rows: Vec<String>,
    /// How often the contenders take turns
    #[arg(long, value_name = "N", default_value = "3")]
    rounds: NonZero<usize>,
}

/// What a section works with.
pub struct Bench<'a> {
    pub workspace: &'a Workspace,
    /// An optimised build of Ferry.
    pub prefix: Prefix,
    pub rounds: usize,
    rows: &'a [String],
}

pub fn run(workspace: &Workspace, options: &Options) -> Result<()> {
    let prefix = crate::build(workspace, Profile::Release)?;
    let bench = Bench { workspace, prefix, rounds: options.rounds.get(), rows: &options.rows };
    println!("{}, {} cores", processor(), available_parallelism()?);
    let sections = options.section.as_ref().map_or(Section::value_variants(), std::slice::from_ref);
    sections.iter().try_for_each(|section| section.run(&bench))
}

impl Bench<'_> {
    /// Whether the user asked for the row called `name`.
    pub fn wants(&self, name: &str) -> bool {
        self.rows.is_empty() || self.rows.iter().any(|part| name.contains(part))
    }

    /// `ferry <subcommand>`.
    pub fn ferry(&self, subcommand: &str) -> Command {
        let mut ferry = Command::new(self.prefix.ferry());
        ferry.arg(subcommand);
        ferry
    }

    /// `ferry cc -O2`, for the `host` device.
    pub fn host_compiler(&self) -> Command {
        let mut cc = self.ferry("cc");
        cc.args(["-O2", &host_target()]);
        cc
    }

    /// Has `compiler` build `source`, a file of the `bench` folder, into `target/bench/<name>`.
    pub fn compile(&self, compiler: &mut Command, source: &str, name: &str) -> Result<PathBuf> {
        status("Compiling", name);
        let folder = self.workspace.target().join("bench");
        files::create_folder(&folder)?;
        let (source, output) =
            (self.workspace.root().join("bench").join(source), folder.join(name));
        compiler.arg(source).arg("-o").arg(&output).run()?;
        Ok(output)
    }
}

/// The flag that builds for the `host` device.
pub fn host_target() -> String {
    format!("-fopenmp-targets={ARCH}-pc-linux-gnu")
}

/// A run of `program` that fails rather than fall back to the host.
pub fn offloaded(program: &Path, arguments: impl IntoIterator<Item: AsRef<OsStr>>) -> Command {
    let mut command = Command::new(program);
    command.args(arguments).env("OMP_TARGET_OFFLOAD", "mandatory");
    // Cargo sets this, and the loader would search all its folders for each library.
    command.env_remove("LD_LIBRARY_PATH");
    command
}

fn processor() -> String {
    let listing = fs::read_to_string("/proc/cpuinfo").unwrap_or_default();
    let name = listing.lines().find_map(|line| line.strip_prefix("model name")?.split_once(": "));
    name.map_or(ARCH, |(_, name)| name).to_owned()
}
