//! Prints what kernels have written with C's `stdio.h`, `PRINT` and `WRITE`.

use std::sync::Once;

use ferry_abi::extension::record::{Kind, STDERR, STDOUT};
use ferry_settings::stderr;

use crate::ring::{Record, Ring};
use crate::{fortran, printf, settings};

const FORTRAN_ERROR_UNIT: i32 = 0;

unsafe extern "C" {
    #[link_name = "stdout"]
    static C_STDOUT: *mut libc::FILE;
    #[link_name = "stderr"]
    static C_STDERR: *mut libc::FILE;
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Stream {
    Output,
    Error,
}

impl Stream {
    /// The stream that a kernel means by `file`. No other pointer is safe to use, as it may be stray.
    fn named(file: u64) -> Self {
        static WARNED: Once = Once::new();
        let is = |stream: Self, number| file == number || file == stream.file().addr() as u64;
        if is(Self::Output, STDOUT) {
            return Self::Output;
        }
        if !is(Self::Error, STDERR) {
            WARNED.call_once(|| {
                stderr::warn(
                    "a kernel wrote to a stream other than `stdout` and `stderr`, so its text goes \
                     to stderr\nhelp: map the data back, and write the file on the host",
                );
            });
        }
        Self::Error
    }

    fn file(self) -> *mut libc::FILE {
        // SAFETY: the C library sets both before any code runs.
        unsafe { if self == Self::Output { C_STDOUT } else { C_STDERR } }
    }

    /// Goes through C's stream to keep the order of the program's own output, and flushes it because
    /// a failure may end the program next.
    fn write(self, text: &[u8]) {
        // SAFETY: `text` is readable for its length, and the C library locks its own stream.
        unsafe {
            libc::fwrite(text.as_ptr().cast(), 1, text.len(), self.file());
            libc::fflush(self.file());
        }
    }
}

pub fn print(ring: &Ring) {
    let batch = ring.take();
    let pieces = Vec::from_iter(batch.records.iter().filter_map(render));
    for run in pieces.chunk_by(|one, next| one.0 == next.0) {
        run[0].0.write(&Vec::from_iter(run.iter().flat_map(|(_, text)| text).copied()));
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

fn render(record: &Record) -> Option<(Stream, Vec<u8>)> {
    let mut fields = record.fields();
    Some(match record.kind? {
        Kind::Printf => (Stream::Output, printf::render(fields)),
        Kind::Fprintf => (Stream::named(fields.number()), printf::render(fields)),
        Kind::Write => (Stream::named(fields.number()), fields.bytes()),
        Kind::FortranOutput => match fortran::render(fields) {
            (FORTRAN_ERROR_UNIT, text) => (Stream::Error, text),
            (_, text) => (Stream::Output, text),
        },
        _ => return None,
    })
}

/// Prints a kernel's output, in order with the program's own.
pub fn write_stdout(text: &[u8]) {
    Stream::Output.write(text);
}
