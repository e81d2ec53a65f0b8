//! Prints what kernels have written with `printf`, `PRINT` and `WRITE`.

use ferry_abi::extension::record::Kind;
use ferry_settings::stderr;

use crate::ring::{Record, Ring};
use crate::{fortran, printf, settings};

const FORTRAN_ERROR_UNIT: i32 = 0;

pub fn print(ring: &Ring) {
    let batch = ring.take();
    if !batch.records.is_empty() {
        write_stdout(&batch.records.iter().flat_map(render).collect::<Vec<_>>());
    }
    if batch.dropped > 0 {
        stderr::warn(format_args!(
            "a kernel's output did not fit its buffer of {} bytes: {} lines were dropped\n\
             help: set {} to a larger size, such as 64M",
            ring.bytes(),
            batch.dropped,
            settings::OUTPUT_SIZE_VARIABLE
        ));
    }
}

fn render(record: &Record) -> Vec<u8> {
    match record.kind {
        Some(Kind::Printf) => printf::render(record.fields()),
        Some(Kind::FortranOutput) => match fortran::render(record.fields()) {
            (FORTRAN_ERROR_UNIT, text) => {
                stderr::write(&String::from_utf8_lossy(&text));
                Vec::new()
            }
            (_, text) => text,
        },
        _ => Vec::new(),
    }
}

/// Prints a kernel's output. It goes through C's stream to keep the order of the program's own
/// `printf`s, and flushes it because a failure may end the program next.
pub fn write_stdout(text: &[u8]) {
    unsafe extern "C" {
        static stdout: *mut libc::FILE;
    }
    // SAFETY: `text` is readable for its length, and the C library locks its own stream.
    unsafe {
        libc::fwrite(text.as_ptr().cast(), 1, text.len(), stdout);
        libc::fflush(stdout);
    }
}
