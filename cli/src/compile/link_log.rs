//! What a link prints under `-v`, in the form that CMake reads.
//!
//! CMake learns each language's libraries from the first linker command there, and a program in
//! several languages needs them. But with offloading, the device's linker comes first, and the
//! host's has `-l stdc++` for `-lstdc++`.

use std::fs::File;
use std::io::{self, Read, Seek, Write};
use std::process::{Command, ExitStatus};

use anyhow::Result;
use ferry_settings::stderr;

use crate::child;

/// Runs a verbose link, and prints its log afterwards. The commands come before the linker's own
/// output, in which CMake would take `ld: mode ...` for one.
pub fn run(driver: &mut Command) -> Result<ExitStatus> {
    let (log, output) = (tempfile::tempfile()?, tempfile::tempfile()?);
    let status = child::run(driver.stderr(log.try_clone()?).stdout(output.try_clone()?))?;
    for line in String::from_utf8_lossy(&read(log)?).split_inclusive('\n') {
        stderr::write(&tidy(line));
    }
    io::stdout().write_all(&read(output)?)?;
    Ok(status)
}

fn read(mut file: File) -> io::Result<Vec<u8>> {
    let mut bytes = Vec::new();
    file.rewind()?;
    file.read_to_end(&mut bytes).map(|_| bytes)
}

fn tidy(line: &str) -> String {
    match line.starts_with(" \"") {
        true if line.contains(" -plugin-opt=mcpu=gfx") => format!(" for the device:{line}"),
        true => line.replace(" -l ", " -l"),
        false => line.into(),
    }
}
