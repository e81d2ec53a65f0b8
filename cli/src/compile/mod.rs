//! `ferry cc`, `c++`, `fortran` and `flags`: the stock compiler, with the flags for offloading.
//!
//! [`invocation`] reads the user's command line, [`marker`] carries its choices from each object to
//! the link, [`reconcile`] makes one set of them there, and [`flags`] turns that into what the driver
//! needs. [`ccache`], [`host_only`], [`link_log`] and [`probe`] each meet a habit of build systems.
//! The driver in turn starts Ferry for the steps in [`wrappers`]. CUDA and HIP sources go to [`kernels`].

mod ccache;
mod flags;
mod host_only;
mod inputs;
mod invocation;
mod kernels;
mod link_log;
mod marker;
mod pipeline;
mod probe;
mod reconcile;
mod response;
mod runtime_options;
pub mod rust;
mod targets;
pub mod wrappers;

use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::process::{Command, ExitCode, ExitStatus};

use anyhow::{Context, Result, ensure};
use clap::{Args, ValueHint};
use ferry_repairs::{Compiler, FrontEnd};
use ferry_toolchain::llvm::{MAJOR_VERSION, Release};
use ferry_toolchain::{shell_words, user_data};
use flags::Flags;
use invocation::Invocation;
pub use kernels::Dialect;
use kernels::{hipcc, linking, nvcc};
use marker::Choices;
use tempfile::TempDir;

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

    fn compiler(self) -> Compiler {
        let front_end = if self == Self::Fortran { FrontEnd::Flang } else { FrontEnd::Clang };
        Compiler { front_end, release: self.release().0 }
    }

    fn release(self) -> Release {
        if self == Self::Fortran { Release(MAJOR_VERSION) } else { Release::chosen() }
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
  --check                     Let `ferry check` see the host's own reads and writes
  -fopenmp-targets=TRIPLE     With the host's own triple, build for the `host` device
  -fopenmp-target-debug=N     Build in device debugging: 1 assertions, 2 tracing, 4 warnings

Example:
  ferry {example}"
    )
}

/// Runs the compiler, and ends as it did.
pub fn compile(language: Language, options: Options) -> Result<ExitCode> {
    drive(language, &options.arguments, |driver, words| driver.build(words, None))
}

/// The same, for the options of a vendor's compiler.
pub fn compile_as_vendor(dialect: Dialect, options: Options) -> Result<ExitCode> {
    drive(Language::Cxx, &options.arguments, |driver, words| {
        let translated = match dialect {
            Dialect::Cuda => nvcc::translate(words)?,
            Dialect::Hip => Some(hipcc::translate(words)?),
        };
        let Some(translated) = translated else { return Ok(()) };
        driver.build([vec!["-fno-openmp".into()], translated].concat(), Some(dialect))
    })
}

fn drive(
    language: Language,
    arguments: &[OsString],
    build: impl FnOnce(&Driver<'_>, Vec<OsString>) -> Result<()>,
) -> Result<ExitCode> {
    let (expanded, scratch) = (response::expand(arguments)?, scratch_folder()?);
    let driver = Driver {
        language,
        program: language.release().tool(language.driver())?,
        scratch: scratch.path(),
        uses_response_file: expanded != arguments,
    };
    let outcome = build(&driver, expanded);
    // We may be about to die of the compiler's signal.
    drop(scratch);
    wrappers::exit_code(outcome)
}

fn scratch_folder() -> Result<TempDir> {
    tempfile::tempdir().context("cannot create a temporary folder\nhelp: set TMPDIR")
}

/// The stock compiler.
pub struct Driver<'a> {
    language: Language,
    program: PathBuf,
    scratch: &'a Path,
    /// Whoever wrote one had reason to fear the limit on a command line's length.
    uses_response_file: bool,
}

impl Driver<'_> {
    fn command(&self, arguments: &[OsString]) -> Result<Command> {
        let mut command = Command::new(&self.program);
        match self.uses_response_file {
            true => command.arg(response::write(self.scratch, arguments)?),
            false => command.args(arguments),
        };
        Ok(command)
    }

    /// `vendor` says whose compiler this stands in for, if any.
    fn build(&self, mut words: Vec<OsString>, vendor: Option<Dialect>) -> Result<()> {
        let links_devices = words.extract_if(.., |it| it == nvcc::DEVICE_LINK).count() != 0;
        let Some(mut words) = kernels::compile_sources(self, words)? else { return Ok(()) };
        words.splice(..0, vendor.map(Dialect::host_flags).transpose()?.into_iter().flatten());
        let mut invocation = Invocation::parse(words)?;
        if links_devices {
            let named = invocation.passed_on.array_windows().find(|[option, _]| option == "-o");
            return linking::link_devices(
                &invocation,
                named.map_or("a_dlink.o".as_ref(), |it| it[1].as_ref()),
            );
        }
        let links = invocation.links && !invocation.inputs.is_empty();
        let objects = if links { invocation.inputs.objects() } else { Vec::new() };
        let needs_runtime = links && vendor.is_some() || linking::has_kernels(&objects);
        if needs_runtime {
            linking::prepare(&mut invocation, self.scratch)?;
        }
        // A vendor's compiler offloads no OpenMP, but may link what has been.
        if vendor.is_some() {
            invocation.openmp_disabled = objects.iter().all(|it| marker::read_file(it).is_empty());
            invocation.passed_on.retain(|it| invocation.openmp_disabled || it != "-fno-openmp");
        }
        let status = match invocation.offloads() {
            true => self.offload(invocation)?,
            false => child::run(&mut self.command(&invocation.passed_on)?)?,
        };
        if needs_runtime && !status.success() {
            linking::explain_failure(&objects)?;
        }
        ensure!(status.success(), wrappers::ToolFailed(status));
        Ok(())
    }

    fn offload(&self, mut invocation: Invocation) -> Result<ExitStatus> {
        invocation.spool_stdin(self.scratch).context("cannot read the source from stdin")?;
        let is_fortran = self.language == Language::Fortran;
        let choices = reconcile::choices(&invocation, is_fortran)?;
        let mut arguments = self.arguments(&invocation, &choices)?;
        let mut command = self.command(&arguments)?;

        let status = if invocation.links && invocation.verbose {
            link_log::run(&mut command)?
        } else {
            child::run(&mut command)?
        };
        if let Some(source) =
            invocation.inputs.first_source(!is_fortran).filter(|_| !status.success())
        {
            let command =
                if is_fortran { "`ferry cc -c` or `ferry c++ -c`" } else { "`ferry fortran -c`" };
            eprintln!("help: compile {} with {command}, and link its object", source.display());
        }
        if status.success() && invocation.only_preprocesses && !is_fortran && ccache::is_caller() {
            let output = ccache::ask_for_devices(&mut arguments)?;
            return child::run(self.command(&arguments)?.stdout(output));
        }
        Ok(status)
    }

    fn arguments(&self, invocation: &Invocation, choices: &Choices) -> Result<Vec<OsString>> {
        let prefix = installation::locate()?;
        let mut flags = Flags::new(self.language, &prefix, invocation, choices);
        flags.add_compile_flags();
        if invocation.links {
            flags.add_link_flags(self.scratch)?;
        }
        Ok(flags.finish())
    }
}

/// Prints the flags on one line, quoted for a shell where they need to be.
pub fn print_flags(options: FlagsOptions) -> Result<ExitCode> {
    let language = if options.fortran { Language::Fortran } else { Language::C };
    let invocation = Invocation::parse(options.arguments)?;
    let choices = reconcile::choices(&invocation, options.fortran)?;
    let prefix = installation::locate()?;
    let mut flags = Flags::new(language, &prefix, &invocation, &choices);
    if !options.link {
        flags.add_compile_flags();
    }
    if !options.compile {
        // Build systems keep the flags, so what they name must outlast this process and any cache.
        let data = user_data().context("there is no folder for data\nhelp: set HOME")?;
        flags.add_link_flags(&data.join("runtime-options"))?;
    }
    println!("{}", shell_words(flags.finish()));
    Ok(ExitCode::SUCCESS)
}
