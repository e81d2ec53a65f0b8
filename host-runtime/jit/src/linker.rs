//! Turns an object into a shared object with `ld.lld`, leaving no file behind.

use std::ffi::{CStr, OsStr};
use std::fs::File;
use std::io::{self, Read, Seek, Write};
use std::os::fd::FromRawFd;
use std::path::Path;
use std::process::Command;

use ferry_plugin::{Error, Result};

/// Links `object`, with further `arguments` for the linker.
pub fn link_shared_object(object: &[u8], arguments: &[&OsStr]) -> Result<Vec<u8>> {
    let linker = ferry_toolchain::llvm::tool("ld.lld")
        .map_err(|missing| Error::Image(missing.to_string()))?;
    let (library, messages) = run(&linker, object, arguments)
        .map_err(|error| Error::Image(format!("cannot run `{}`: {error}", linker.display())))?;
    if library.is_empty() {
        let messages = String::from_utf8_lossy(&messages);
        return Err(Error::Image(format!("cannot link the image: {}", messages.trim_end())));
    }
    Ok(library)
}

/// What the linker wrote to its output, which is nothing if it failed, and to its stderr.
fn run(linker: &Path, object: &[u8], arguments: &[&OsStr]) -> io::Result<(Vec<u8>, Vec<u8>)> {
    let mut outputs = [memory_file(c"library", &[])?, memory_file(c"messages", &[])?];
    let mut child = Command::new(linker)
        .args(["-shared", "--no-undefined", "--threads=1", "-o", "-", "/proc/self/fd/0"])
        .args(arguments)
        // Whatever was put into the program, such as Ferry itself, has no place in the linker.
        .env_remove("LD_PRELOAD")
        .stdin(memory_file(c"object", object)?)
        .stdout(outputs[0].try_clone()?)
        .stderr(outputs[1].try_clone()?)
        .spawn()?;
    match child.wait() {
        Ok(status) if !status.success() => outputs[0].set_len(0)?,
        // A program that ignores SIGCHLD, or reaps every child, leaves us no status.
        Err(error) if error.raw_os_error() != Some(libc::ECHILD) => return Err(error),
        _ => {}
    }
    Ok((contents(&mut outputs[0])?, contents(&mut outputs[1])?))
}

fn contents(file: &mut File) -> io::Result<Vec<u8>> {
    let mut bytes = Vec::new();
    file.rewind()?;
    file.read_to_end(&mut bytes)?;
    Ok(bytes)
}

/// A file in no folder that holds `contents`, for tools that want a path or a descriptor.
pub fn memory_file(label: &CStr, contents: &[u8]) -> io::Result<File> {
    // SAFETY: `label` is a C string.
    let descriptor = unsafe { libc::memfd_create(label.as_ptr(), libc::MFD_CLOEXEC) };
    if descriptor < 0 {
        return Err(io::Error::last_os_error());
    }
    // SAFETY: the descriptor is new, and nothing else owns it.
    let mut file = unsafe { File::from_raw_fd(descriptor) };
    file.write_all(contents)?;
    file.rewind()?;
    Ok(file)
}
