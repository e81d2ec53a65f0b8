//! The `ferry` command. It knows the runtime only through its public API and its variables.

mod check;
mod child;
mod compile;
mod devices;
mod installation;
mod launch;
mod output;
mod profile;
mod record;
mod replay;
mod run;
mod table;
mod tune;
mod units;

use std::env;
use std::ffi::OsString;
use std::path::Path;
use std::process::ExitCode;

use anyhow::Result;
use clap::builder::{PathBufValueParser, TypedValueParser, ValueParser};
use clap::{Arg, CommandFactory, FromArgMatches, Parser};
use compile::{Dialect, Language};

/// Compiles OpenMP offload programs, runs them on Ferry, and explains what they do.
#[derive(Parser)]
#[command(name = "ferry", version, max_term_width = 100)]
#[command(after_help = "Example:
  ferry cc -O2 -g solver.c -o solver
  ferry run --info transfers -- ./solver")]
enum Cli {
    /// Compile C with clang and the flags for offloading; usable as CC
    #[command(after_help = compile::help("cc -O2 -g --offload-arch=gfx90a solver.c -o solver"))]
    Cc(compile::Options),
    /// Compile C++ with clang++ and the flags for offloading; usable as CXX
    #[command(name = "c++")]
    #[command(after_help = compile::help("c++ -O2 -fopenmp-target-debug=3 solver.cpp -o solver"))]
    Cxx(compile::Options),
    /// Compile Fortran with flang and the flags for offloading; usable as FC
    #[command(after_help = compile::help("fortran -O2 solver.f90 -o solver"))]
    Fortran(compile::Options),
    /// Compile CUDA with clang, given the options of NVIDIA's compiler; usable as NVCC
    #[command(after_help = "Example:\n  ferry nvcc -O2 -g -arch=sm_90 saxpy.cu -o saxpy")]
    Nvcc(compile::Options),
    /// Compile HIP with clang, given the options of AMD's compiler; usable as HIPCC
    #[command(
        alias = "hip",
        after_help = "Example:\n  ferry hipcc -O2 -g --offload-arch=gfx90a saxpy.hip -o saxpy"
    )]
    Hipcc(compile::Options),
    /// Build a crate of GPU kernels written in Rust
    Rust(compile::rust::Options),
    /// Print the flags that `ferry cc` adds, for build systems that call clang themselves
    Flags(compile::FlagsOptions),
    /// List the devices, and say why each absent kind is absent
    Devices(devices::Options),
    /// Run a program on Ferry, even one that was linked against LLVM's runtime
    Run(Box<run::Options>),
    /// Run a program, and save kernels of it with all that they need to run alone
    Record(Box<record::Options>),
    /// Run a recorded kernel again, and verify it; also installed as llvm-omp-kernel-replay
    Replay(Box<replay::Options>),
    /// Find the fastest numbers of teams and threads for a recorded kernel
    Tune(Box<tune::Options>),
    /// Run a program, and report its mapping and device memory bugs
    Check(Box<check::Options>),
    /// Print the folder that holds Ferry's `include` and `lib`
    #[command(after_help = "Example:\n  export PKG_CONFIG_PATH=\"$(ferry prefix)/lib/pkgconfig\"")]
    Prefix,
    /// Run a program, rank its kernels and transfers, and say which transfers to delete
    Profile(Box<profile::Options>),
    /// Print the script that completes Ferry's commands and options in a shell
    #[command(after_help = "Example:\n  source <(ferry completions bash)")]
    Completions {
        /// The shell to print it for
        shell: clap_complete::Shell,
    },
}

fn main() -> ExitCode {
    child::end_quietly_on_broken_pipe();
    let outcome = compile::wrappers::run_if_asked().unwrap_or_else(|| execute(parse(arguments())));
    outcome.unwrap_or_else(|error| {
        eprintln!("ferry: error: {error:#}");
        error.downcast_ref().map_or(ExitCode::FAILURE, child::CannotStart::exit_code)
    })
}

fn execute(command: Cli) -> Result<ExitCode> {
    match command {
        Cli::Cc(options) => compile::compile(Language::C, options),
        Cli::Cxx(options) => compile::compile(Language::Cxx, options),
        Cli::Fortran(options) => compile::compile(Language::Fortran, options),
        Cli::Nvcc(options) => compile::compile_as_vendor(Dialect::Cuda, options),
        Cli::Hipcc(options) => compile::compile_as_vendor(Dialect::Hip, options),
        Cli::Rust(options) => compile::rust::build(&options),
        Cli::Flags(options) => compile::print_flags(options),
        Cli::Devices(options) => Ok(devices::list(&options)),
        Cli::Prefix => {
            println!("{}", installation::locate()?.root().display());
            Ok(ExitCode::SUCCESS)
        }
        Cli::Run(options) => run::run(&options),
        Cli::Record(options) => record::record(&options),
        Cli::Replay(options) => Ok(replay::replay(&options)),
        Cli::Tune(options) => tune::tune(&options),
        Cli::Profile(options) => profile::run(&options),
        Cli::Check(options) => check::check(&options),
        Cli::Completions { shell } => {
            clap_complete::generate(shell, &mut Cli::command(), "ferry", &mut std::io::stdout());
            Ok(ExitCode::SUCCESS)
        }
    }
}

/// Parses a command line, and expands the `~` of every path in it.
fn parse(words: Vec<OsString>) -> Cli {
    let expand = |option: Arg| {
        if option.get_value_parser().type_id() != ValueParser::path_buf().type_id() {
            return option;
        }
        option.value_parser(PathBufValueParser::new().map(ferry_settings::expand_home))
    };
    let matches = Cli::command().mut_subcommands(|it| it.mut_args(expand)).get_matches_from(words);
    Cli::from_arg_matches(&matches).unwrap_or_else(|error| error.exit())
}

/// The command line. Started as `ferry-cc`, for tools that take one path, it reads `ferry cc`.
fn arguments() -> Vec<OsString> {
    let mut arguments: Vec<OsString> = env::args_os().collect();
    let name = arguments.first().and_then(|program| Path::new(program).file_name()?.to_str());
    if name == Some(ferry_toolchain::KERNEL_REPLAY) {
        let own = replay::translate(arguments.drain(1..));
        return ["ferry".into(), "replay".into()].into_iter().chain(own).collect();
    }
    let subcommand = name.and_then(|name| name.strip_prefix("ferry-"));
    if let Some(subcommand) = subcommand.filter(|name| ferry_toolchain::COMPILERS.contains(name)) {
        let words = ["ferry".into(), subcommand.into()];
        arguments.splice(..1, words);
    }
    arguments
}
