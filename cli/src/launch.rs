//! Starts a program on Ferry's runtime, whichever one it was linked against.
//!
//! A command that runs a program flattens [`Launch`] into its options, adds its own variables to
//! [`Launch::command`], and runs that with [`crate::child::run`].

use std::ffi::{OsStr, OsString};
use std::fs::File;
use std::os::fd::AsRawFd;
use std::path::{Path, PathBuf};
use std::process::{self, Command, Stdio};
use std::{env, io};

use anyhow::{Context, Result};
use clap::{Args, ValueHint};
use ferry_toolchain::{find_program, llvm};
use object::read::elf::{FileHeader, ProgramHeader};
use object::{Endianness, ReadCache, elf};

use crate::installation;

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
    #[arg(value_parser = ["cuda", "amdgpu", "level-zero", "host", "vgpu"])]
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
        command.args(arguments).env("LD_PRELOAD", preload_list(program)?);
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

/// A preloaded library answers to its soname, which beats even `DT_RPATH`. libomp goes first,
/// because it looks for `omp_get_num_devices` only in libraries loaded after itself.
fn preload_list(program: &OsStr) -> Result<OsString> {
    let libomp = match own_libomp(program) {
        Some(own) => own,
        None => llvm::libomp()?.canonicalize()?,
    };
    let ours = installation::locate()?.host_library();
    // What the user preloads stays in front, where allocators and sanitizers need to be.
    let mut list = Vec::from_iter(env::var_os("LD_PRELOAD").filter(|list| !list.is_empty()));
    for library in [libomp, ours] {
        let name = preload_name(&library);
        list.push(name.with_context(|| format!("cannot preload {}", library.display()))?.into());
    }
    Ok(list.join(OsStr::new(":")))
}

/// The libomp that `program` would load, if it is an ELF file that links one.
fn own_libomp(program: &OsStr) -> Option<PathBuf> {
    let path = match program.to_str().filter(|name| !name.contains('/')) {
        Some(name) => find_program(name)?,
        None => program.into(),
    };
    // The loader expands `$ORIGIN` from the path that it is given, not from the link's target.
    let path = path.canonicalize().ok()?;
    let mut loader = Command::new(interpreter(&path)?);
    let listing = loader.arg("--list").arg(path).stderr(Stdio::null()).output().ok()?.stdout;
    String::from_utf8_lossy(&listing).lines().find_map(|line| {
        let (name, place) = line.trim_start().split_once(" => ")?;
        let is_libomp = name.starts_with("libomp.so") || name.starts_with("libiomp5.so");
        Path::new(place.rsplit_once(" (0x").filter(|_| is_libomp)?.0).canonicalize().ok()
    })
}

fn interpreter(program: &Path) -> Option<String> {
    let data = &ReadCache::new(File::open(program).ok()?);
    let header = elf::FileHeader64::<Endianness>::parse(data).ok()?;
    let endian = header.endian().ok()?;
    let mut segments = header.program_headers(endian, data).ok()?.iter();
    let name = segments.find_map(|segment| segment.interpreter(endian, data).ok()?)?;
    String::from_utf8(name.to_vec()).ok()
}

/// `LD_PRELOAD` is split at spaces and colons, and has no quoting. A library whose path holds one is
/// named through a descriptor of its folder, which stays open for the life of this process.
fn preload_name(library: &Path) -> io::Result<PathBuf> {
    /// Above the descriptors that shell scripts redirect.
    const LOWEST_DESCRIPTOR: libc::c_int = 100;

    let splits = library.as_os_str().as_encoded_bytes().iter().any(|byte| b" :".contains(byte));
    let (true, Some(folder), Some(name)) = (splits, library.parent(), library.file_name()) else {
        return Ok(library.to_owned());
    };
    let folder = File::open(folder)?;
    // SAFETY: `folder` is an open descriptor, and the copy is never closed.
    match unsafe { libc::fcntl(folder.as_raw_fd(), libc::F_DUPFD, LOWEST_DESCRIPTOR) } {
        -1 => Err(io::Error::last_os_error()),
        copy => Ok(Path::new(&format!("/proc/{}/fd/{copy}", process::id())).join(name)),
    }
}
