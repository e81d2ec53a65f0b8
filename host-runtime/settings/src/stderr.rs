//! Diagnostics. Each is one `write`, so lines from different threads never mix, and none takes a
//! lock that a forked child could inherit held.

use std::fmt::Display;
use std::io;

/// Writes `text`, which holds whole lines. A closed or full stderr is not the program's problem.
pub fn write(text: &str) {
    let mut rest = text.as_bytes();
    while !rest.is_empty() {
        // SAFETY: `rest` is readable for its length.
        let written = unsafe { libc::write(libc::STDERR_FILENO, rest.as_ptr().cast(), rest.len()) };
        match usize::try_from(written) {
            Ok(written) if written > 0 => rest = &rest[written..],
            Err(_) if io::Error::last_os_error().kind() == io::ErrorKind::Interrupted => {}
            _ => return,
        }
    }
}

/// Reports something that the user should fix.
pub fn warn(message: impl Display) {
    write(&format!("ferry: warning: {message}\n"));
}

/// Reports something that the user should know.
pub fn note(message: impl Display) {
    write(&format!("ferry: {message}\n"));
}
