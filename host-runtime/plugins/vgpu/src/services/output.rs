//! The CUDA driver's `vprintf` and `__assertfail`. A bad pointer crashes like any other in a kernel.

use std::ffi::{CStr, c_char};

use ferry_device_services::{PrintfArguments, format_printf, write_stdout};

use crate::events::{Core, Event};
use crate::processor::raise;

/// Arguments one after another, each aligned to its size.
struct Packed {
    next: usize,
    taken: i32,
}

impl PrintfArguments for Packed {
    fn next_number(&mut self, bytes: usize) -> u64 {
        let address = self.next.next_multiple_of(bytes);
        (self.next, self.taken) = (address + bytes, self.taken + 1);
        let mut number = 0u64;
        // SAFETY: the kernel passed the arguments that its format names; `bytes` is at most 8.
        unsafe { (&raw mut number).cast::<u8>().copy_from(address as *const u8, bytes) };
        number
    }

    fn next_text(&mut self) -> Vec<u8> {
        // SAFETY: the format says that this argument is a string.
        unsafe { text(self.next_number(size_of::<usize>()) as *const c_char) }
    }
}

/// # Safety
/// The caller is a service, and `start` is null or a C string.
unsafe fn text(start: *const c_char) -> Vec<u8> {
    if start.is_null() {
        return b"(null)".to_vec();
    }
    // SAFETY: the caller's promise.
    let text = unsafe { CStr::from_ptr(start) }.to_bytes();
    let memory = start.addr()..start.addr() + text.len() + 1;
    // SAFETY: a service runs on a fiber.
    unsafe { Core::current() }.tell_all(&Event::DriverRead(memory));
    text.to_vec()
}

/// Returns the number of arguments, as CUDA's does.
pub unsafe extern "C" fn vprintf(format: *const c_char, arguments: usize) -> i32 {
    if format.is_null() {
        return -1;
    }
    let mut arguments = Packed { next: arguments, taken: 0 };
    // SAFETY: the kernel passes a C string.
    write_stdout(&format_printf(&unsafe { text(format) }, &mut arguments));
    arguments.taken
}

pub unsafe extern "C" fn assert_fail(
    condition: *const c_char,
    file: *const c_char,
    line: u32,
    _function: *const c_char,
) -> ! {
    // SAFETY: the kernel passes C strings.
    let [condition, file] = [condition, file].map(|it| unsafe { text(it) });
    let [condition, file] = [&condition, &file].map(|it| String::from_utf8_lossy(it));
    // SAFETY: a service runs on a fiber.
    unsafe { raise(format!("failed the assertion `{condition}` of {file}:{line}")) }
}
