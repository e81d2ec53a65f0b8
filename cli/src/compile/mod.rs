//! `ferry cc`, `c++`, `fortran` and `flags`: the stock compiler, with the flags for offloading.
//!
//! [`invocation`] reads the user's command line, [`marker`] carries its choices from each object to
//! the link, and [`flags`] turns them into what the driver needs.

mod flags;
mod flang;
mod invocation;
mod marker;
pub mod native;
mod pipeline;
mod response;
mod runtime_options;
pub mod rust;
mod targets;

use std::ffi::OsString;
use std::process::{Command, ExitCode};

use anyhow::{Context, Result, ensure};
use clap::{Args, ValueHint};
use ferry_toolchain::{llvm, user_cache};
use flags::Flags;
use invocation::Invocation;
use marker::Choices;

use crate::{child, installation};

/// Which compiler to drive.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Language {
    C,
    Cxx,
    Fortran,
}

impl Language {
    fn driver(self) -> &'static str {
        match self {
            Self::C => "clang",
            Self::Cxx => "clang++",
            Self::Fortran => "flang",
        }
    }
}

#[derive(Args)]
#[command(arg_required_else_help = true)]
pub struct Options {
    /// Anything that the compiler takes
    #[arg(allow_hyphen_values = true, trailing_var_arg = true, value_hint = ValueHint::FilePath)]
    arguments: Vec<OsString>,
}

#[derive(Args)]
#[command(after_help = "Example:
  clang-22 $(ferry flags --offload-arch=gfx90a) -O2 solver.c -o solver")]
pub struct FlagsOptions {
    /// Print only the flags for compiling
    #[arg(long, conflicts_with = "link")]
    compile: bool,
    /// Print only the flags for linking
    #[arg(long)]
    link: bool,
    /// Print flags for flang instead of clang
    #[arg(long)]
    fortran: bool,
    /// Choices such as --offload-arch=ARCH and -fopenmp-target-debug=N; these come last
    #[arg(allow_hyphen_values = true, trailing_var_arg = true, value_name = "CHOICES")]
    arguments: Vec<OsString>,
}

/// The end of a compiler command's `--help`.
pub fn help(example: &str) -> String {
    format!(
        "Offloading:
  --offload-arch=ARCH[,ARCH]  The GPUs to build for, such as sm_90 or gfx90a
                              [FERRY_OFFLOAD_ARCH; default: the GPU present, else sm_90]
  --aot                       Embed native code in place of bitcode; for NVIDIA GPUs this
                              takes the CUDA toolkit [CUDA_PATH]
  -fopenmp-targets=TRIPLE     With the host's own triple, build for the `host` device
  -fopenmp-target-debug=N     Build in device debugging: 1 assertions, 2 tracing, 4 warnings

Example:
  ferry {example}"
    )
}

/// Runs the compiler, and ends as it did.
pub fn compile(language: Language, options: Options) -> Result<ExitCode> {
    let driver = llvm::tool(language.driver())?;
    let expanded = response::expand(&options.arguments)?;
    let uses_response_file = expanded != options.arguments;
    let mut invocation = Invocation::parse(expanded)?;
    let scratch = tempfile::tempdir().context("cannot create a temporary folder")?;

    let (mut arguments, mut ptx_version) = (Vec::new(), None);
    if invocation.offloads() {
        let choices = Choices::of(&invocation)?;
        let prefix = installation::locate()?;
        let mut flags = Flags::new(language, &prefix, &invocation, &choices);
        flags.add_compile_flags();
        if invocation.links {
            flags.add_link_flags(scratch.path())?;
        }
        (arguments, ptx_version) = (flags.finish(), choices.targets.ptx_version());
        invocation.spool_stdin(scratch.path()).context("cannot read the source from stdin")?;
    }
    arguments.extend(invocation.passed_on);
    // Whoever wrote a response file had reason to fear the limit on a command line's length.
    if uses_response_file {
        arguments = vec![response::write(scratch.path(), &arguments)?];
    }
    let mut command = Command::new(driver);
    command.args(arguments);
    let status = match ptx_version.filter(|_| language == Language::Fortran && !invocation.dry_run)
    {
        Some(version) => flang::run_to_bitcode(command, version, scratch.path())?,
        None => child::run(&mut command)?,
    };
    drop(scratch);
    Ok(child::pass_on(status))
}

/// Prints the flags on one line, quoted for a shell where they need to be.
pub fn print_flags(options: FlagsOptions) -> Result<ExitCode> {
    let language = if options.fortran { Language::Fortran } else { Language::C };
    let invocation = Invocation::parse(options.arguments)?;
    let choices = Choices::of(&invocation)?;
    ensure!(
        !(options.fortran && choices.targets.ptx_version().is_some()),
        "no flag makes flang 22 embed bitcode for an NVIDIA GPU\n\
         help: use `ferry fortran` as the compiler"
    );
    let prefix = installation::locate()?;
    let mut flags = Flags::new(language, &prefix, &invocation, &choices);
    if !options.link {
        flags.add_compile_flags();
    }
    if !options.compile {
        // The flags outlive this process, so what they name must too.
        let cache = user_cache().context("there is no cache folder\nhelp: set HOME")?;
        flags.add_link_flags(&cache.join("runtime-options"))?;
    }
    println!(
        "{}",
        ferry_toolchain::shell_words(flags.finish().iter().chain(&invocation.passed_on))
    );
    Ok(ExitCode::SUCCESS)
}
