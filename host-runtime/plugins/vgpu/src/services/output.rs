//! The CUDA driver's `vprintf` and `__assertfail`. A bad pointer crashes like any other in a kernel.

use std::ffi::{CStr, c_char};

use ferry_device_services::{PrintfArguments, format_printf, write_stdout};

use crate::run::{self, Failure};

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
/// `start` is null or a C string.
unsafe fn text(start: *const c_char) -> Vec<u8> {
    // SAFETY: the caller's promise.
    if start.is_null() { c"(null)" } else { unsafe { CStr::from_ptr(start) } }.to_bytes().to_vec()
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
    // SAFETY: the kernel passes C strings, and services run on a fiber.
    unsafe {
        let [condition, file] =
            [condition, file].map(|it| String::from_utf8_lossy(&text(it)).into_owned());
        run::fail(Failure::Raised(format!("failed the assertion `{condition}` of {file}:{line}")))
    }
}
