//! The arguments of a launch, in each of their versions.

use ferry_repairs::releases::{INTERFACES, Interface, RELEASES_IN_WORDS};
use ferry_runtime::abi::environment::Fallback;
use ferry_runtime::abi::launch::{KernelArguments, LaunchFlags, PackedArguments};
use ferry_runtime::plugin::HostAddr;
use ferry_runtime::{Error, ImplicitParameter, LaunchRequest, Result};

use super::{Clauses, slice};

/// In place of a number of teams: there is no `teams` construct.
pub const NO_TEAMS: i32 = -1;

const NEWEST_VERSION: u32 = INTERFACES[INTERFACES.len() - 1].arguments_version;

/// Version 1 ends before the flags, so fields are read one by one.
#[inline]
unsafe fn version_and_flags(arguments: *const KernelArguments) -> (u32, LaunchFlags) {
    // SAFETY: every version starts with its number, and the later ones share a layout.
    unsafe {
        match if arguments.is_null() { 0 } else { (*arguments).version } {
            version @ 2..=NEWEST_VERSION => (version, (*arguments).flags),
            version => (version, LaunchFlags::empty()),
        }
    }
}

/// # Safety
/// `arguments` is null or valid for the version that it starts with.
#[inline]
pub unsafe fn is_nowait(arguments: *const KernelArguments) -> bool {
    // SAFETY: the same contract.
    unsafe { version_and_flags(arguments) }.1.contains(LaunchFlags::NOWAIT)
}

/// `grid` is the teams and threads of the call itself, which is where old versions have them.
///
/// # Safety
/// As [`is_nowait`], and what the arguments point at is valid for as long as the result is used.
#[inline]
pub unsafe fn read_launch<'a>(
    arguments: *const KernelArguments,
    grid: [i32; 2],
    key: HostAddr,
) -> Result<(Clauses, LaunchRequest<'a>)> {
    // SAFETY: the same contract.
    let (version, flags) = unsafe { version_and_flags(arguments) };
    let mut request = LaunchRequest { key, ..LaunchRequest::default() };
    request.implicit_parameter = match Interface::of_arguments(version).filter(|_| version > 0) {
        None => return Err(unsupported(&format!("kernel arguments of version {version}"))),
        Some(_) if version < 3 => ImplicitParameter::None,
        Some(it) if !it.implicit_parameter_is_last => ImplicitParameter::First,
        Some(_) => refuse_newer_features(flags).map(|()| ImplicitParameter::Last)?,
    };
    // SAFETY: every version has these fields.
    let mut clauses = unsafe {
        let KernelArguments { count, bases, begins, sizes, types, names, mappers, .. } = *arguments;
        request.grid.trip_count = (*arguments).trip_count;
        Clauses { count: count as usize, bases, begins, sizes, types, names, mappers }
    };
    [request.grid.teams[0], request.grid.threads[0]] = grid.map(|count| count.max(0) as u32);
    if version >= 2 {
        // SAFETY: these versions have every field.
        let arguments = unsafe { &*arguments };
        request.dynamic_shared_bytes = arguments.dynamic_shared_bytes;
        if version >= 3 {
            (request.grid.teams, request.grid.threads) = (arguments.teams, arguments.threads);
        }
    }
    if grid[0] == NO_TEAMS {
        request.grid.teams = [1, 0, 0];
    }
    if request.implicit_parameter == ImplicitParameter::Last {
        // The arrays end with a slot for it.
        clauses.count = clauses.count.saturating_sub(1);
    }
    request.grid.exact = flags.intersects(LaunchFlags::EXACT_GRID);
    let fallback = (flags & LaunchFlags::SHARED_MEMORY_FALLBACK).bits();
    request.fallback =
        Fallback((fallback >> LaunchFlags::SHARED_MEMORY_FALLBACK.bits().trailing_zeros()) as u32);
    if flags.contains(LaunchFlags::PACKED_ARGUMENTS) {
        // SAFETY: with that flag, `begins` is null or points at the packed parameters.
        request.packed_arguments = Some(unsafe {
            let packed = clauses.begins.cast::<PackedArguments>().as_ref();
            packed.map_or(&[][..], |packed| slice(packed.data, packed.bytes))
        });
        clauses.count = 0;
    }
    Ok((clauses, request))
}

fn refuse_newer_features(flags: LaunchFlags) -> Result<()> {
    let unknown = flags.bits() & !LaunchFlags::all().bits();
    match flags {
        _ if flags.contains(LaunchFlags::COOPERATIVE) => Err(unsupported("cooperative launches")),
        _ if flags.contains(LaunchFlags::ARGUMENTS_BY_POINTER) => {
            Err(unsupported("kernel parameters that are passed by pointer"))
        }
        _ if unknown != 0 => Err(unsupported(&format!("the launch flags {unknown:#x}"))),
        _ => Ok(()),
    }
}

#[cold]
fn unsupported(what: &str) -> Error {
    Error::Request(format!(
        "Ferry does not support {what}\nhelp: build the program with clang {RELEASES_IN_WORDS}"
    ))
}
