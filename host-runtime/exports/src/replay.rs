//! The two entry points of LLVM 23's replay tool.

use std::ffi::{CStr, OsStr, c_char, c_int, c_void};
use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use std::ptr;

use ferry_record::llvm_tool::{self, Activation, Call};
use ferry_runtime::Error;
use ferry_runtime::abi::registration::OffloadEntry;
use ferry_runtime::abi::source::Ident;
use ferry_runtime::plugin::{DeviceAddr, Grid, HostAddr};

use crate::compiler::{self, count, slice};
use crate::{devices, fatal, gate};

/// `llvm::SmallString<128>`. It frees `text` unless that is its own `storage`.
#[repr(C)]
struct SmallString {
    text: *mut u8,
    length: usize,
    capacity: usize,
    storage: [u8; 128],
}

/// `KernelReplayOutcomeTy`.
#[repr(C)]
struct Outcome {
    output_path: SmallString,
    nanoseconds: u64,
    allocation: DeviceAddr,
}

fn status(name: &str, body: impl FnOnce() -> ferry_record::Result<()>) -> c_int {
    gate::enter(|| fatal::status(name, body().map_err(|it| Error::Request(it.to_string()))))
}

/// `report` is a `bool`, where LLVM 22 has a pointer under the same symbol and version.
#[unsafe(no_mangle)]
unsafe extern "C" fn __tgt_activate_record_replay(
    device: i64,
    bytes: usize,
    base: *mut c_void,
    is_record: bool,
    save_output: bool,
    report: usize,
    directory: *const c_char,
) -> c_int {
    status("__tgt_activate_record_replay", || {
        if u32::try_from(report).is_err() {
            let refusal = "LLVM 22's replay tool is not supported\nhelp: use `ferry replay`";
            return Err(Error::Request(refusal.to_owned()).into());
        }
        // SAFETY: the caller passes null or a C string.
        let directory = (!directory.is_null()).then(|| unsafe { CStr::from_ptr(directory) });
        let directory = directory.filter(|name| !name.is_empty()).unwrap_or(c".");
        let activation = Activation {
            device: devices::numbered(device)?,
            base: DeviceAddr::shared(HostAddr::of(base)),
            bytes,
            save_output,
            directory: Path::new(OsStr::from_bytes(directory.to_bytes())),
        };
        if is_record { activation.record(report as u8 != 0) } else { activation.replay() }
    })
}

/// The snapshot always goes to the start of the arena, so there is no allocation to choose.
#[unsafe(no_mangle)]
unsafe extern "C" fn __tgt_target_kernel_replay(
    ident: *const Ident,
    device: i64,
    key: *const c_void,
    snapshot: *const u8,
    _allocation: *mut c_void,
    snapshot_bytes: i64,
    globals: *const OffloadEntry,
    global_count: i32,
    arguments: *const u64,
    offsets: *const u64,
    argument_count: i32,
    teams: u32,
    threads: u32,
    dynamic_shared_bytes: u32,
    trip_count: u64,
    outcome: *mut Outcome,
) -> c_int {
    status("__tgt_target_kernel_replay", || {
        // SAFETY: each array is as long as the caller says, and each entry has a name and contents.
        let (snapshot, globals, [words, offsets], location) = unsafe {
            let contents = |entry: &OffloadEntry| {
                let bytes = slice(entry.auxiliary_address.cast(), entry.bytes as usize);
                (CStr::from_ptr(entry.name), bytes)
            };
            (
                slice(snapshot, snapshot_bytes.try_into().unwrap_or(0)),
                Vec::from_iter(slice(globals, count(global_count)).iter().map(contents)),
                [arguments, offsets].map(|words| slice(words, count(argument_count))),
                compiler::location(ident),
            )
        };
        let words = words.iter().zip(offsets.iter().chain(std::iter::repeat(&0)));
        let arguments: Vec<u8> =
            words.flat_map(|(a, b)| a.wrapping_add(*b).to_ne_bytes()).collect();
        let call = Call {
            key: HostAddr::of(key),
            location,
            grid: Grid::linear(teams.max(1), threads.max(1)),
            trip_count,
            dynamic_shared_bytes,
            arguments: &arguments,
        };
        let device = devices::numbered(device)?;
        // SAFETY: the caller has registered the kernel, and asks for it to be run on these.
        let replayed = unsafe { llvm_tool::replay(device, &call, snapshot, &globals)? };
        if !outcome.is_null() {
            let path = replayed.output.unwrap_or_default();
            // SAFETY: the caller passes a constructed outcome.
            unsafe {
                assign(&raw mut (*outcome).output_path, path.as_os_str().as_bytes());
                (*outcome).nanoseconds = replayed.time.as_nanos() as u64;
                (*outcome).allocation = replayed.base;
            }
        }
        Ok(())
    })
}

/// # Safety
/// `string` is valid. It points into itself, so it is never borrowed whole.
unsafe fn assign(string: *mut SmallString, text: &[u8]) {
    // SAFETY: its text has `capacity` bytes, and is its own storage or came from `malloc`.
    unsafe {
        (*string).length = 0;
        if text.len() > (*string).capacity {
            let grown = libc::malloc(text.len()).cast::<u8>();
            if grown.is_null() {
                return;
            }
            if (*string).text != (&raw mut (*string).storage).cast() {
                libc::free((*string).text.cast());
            }
            ((*string).text, (*string).capacity) = (grown, text.len());
        }
        ptr::copy_nonoverlapping(text.as_ptr(), (*string).text, text.len());
        (*string).length = text.len();
    }
}
