//! The arguments of a launch, in each of their versions.

use std::{mem, ptr};

use ferry_runtime::abi::launch::{KernelArguments, LaunchFlags, PackedArguments};
use ferry_runtime::plugin::HostAddr;
use ferry_runtime::{Error, GridRequest, ImplicitParameter, LaunchRequest, Result};

use super::{Clauses, slice};

/// In place of a number of teams: there is no `teams` construct.
pub const NO_TEAMS: i32 = -1;

/// clang 23's.
const NEWEST_VERSION: u32 = 5;

/// Arguments of a known version, with every field of the newest.
pub struct KernelCall(KernelArguments);

impl KernelCall {
    /// # Safety
    /// `arguments` is null or valid for the version that it starts with.
    #[inline]
    pub unsafe fn read(
        arguments: *const KernelArguments,
        teams: i32,
        threads: i32,
    ) -> Result<Self> {
        // SAFETY: every version starts with its number.
        let version = if arguments.is_null() { 0 } else { unsafe { (*arguments).version } };
        let mut call = match version {
            // SAFETY: version 1 ends before the flags, and zero is valid for every field.
            1 => unsafe {
                let mut call: KernelArguments = mem::zeroed();
                let bytes = mem::offset_of!(KernelArguments, flags);
                ptr::copy_nonoverlapping(arguments.cast::<u8>(), (&raw mut call).cast(), bytes);
                call
            },
            // SAFETY: these versions share one layout.
            2..=NEWEST_VERSION => unsafe { *arguments },
            _ => return Err(unsupported(&format!("kernel arguments of version {version}"))),
        };
        if version < 3 {
            (call.teams, call.threads) =
                ([teams.max(0) as u32, 0, 0], [threads.max(0) as u32, 0, 0]);
        }
        if teams == NO_TEAMS {
            call.teams = [1, 0, 0];
        }
        Ok(Self(call))
    }

    #[inline]
    pub fn flags(&self) -> LaunchFlags {
        self.0.flags
    }

    /// # Safety
    /// What the arguments point at is valid for as long as the result is used.
    #[inline]
    pub unsafe fn decode<'a>(self, key: HostAddr) -> Result<(Clauses, LaunchRequest<'a>)> {
        let KernelArguments { version, bases, begins, sizes, types, names, mappers, flags, .. } =
            self.0;
        let mut count = self.0.count as usize;
        let implicit_parameter = match version {
            ..3 => ImplicitParameter::None,
            3 => ImplicitParameter::First,
            _ => {
                refuse_newer_features(flags)?;
                // The arrays end with a slot for it.
                count = count.saturating_sub(1);
                ImplicitParameter::Last
            }
        };
        let is_packed = flags.contains(LaunchFlags::PACKED_ARGUMENTS);
        // SAFETY: with that flag, `begins` is null or points at the packed parameters.
        let packed_arguments = is_packed.then(|| unsafe {
            begins.cast::<PackedArguments>().as_ref().map_or(&[][..], |it| slice(it.data, it.bytes))
        });
        let KernelArguments { teams, threads, trip_count, dynamic_shared_bytes, .. } = self.0;
        let exact = version > 3 && flags.intersects(LaunchFlags::EXACT_GRID);
        let grid = GridRequest { teams, threads, trip_count, exact };
        let count = if is_packed { 0 } else { count };
        Ok((
            Clauses { count, bases, begins, sizes, types, names, mappers },
            LaunchRequest { key, grid, dynamic_shared_bytes, implicit_parameter, packed_arguments },
        ))
    }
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
    Error::Request(format!("Ferry does not support {what}\nhelp: build the program with clang 22"))
}
