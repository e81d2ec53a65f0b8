//! A compiler cache knows a source by what `-E` prints, which is the host's text. It would miss a
//! change under `#ifdef __NVPTX__`, and hand back the old object. So it gets the devices' texts too.

use std::ffi::OsString;
use std::fs::{self, File};
use std::os::unix::process::parent_id;
use std::process::Stdio;

use anyhow::{Context, Result};

/// Whether one started us.
pub fn is_caller() -> bool {
    let parent = fs::read_link(format!("/proc/{}/exe", parent_id()));
    parent.is_ok_and(|program| program.ends_with("ccache"))
}

/// Turns the `arguments` that printed the host's text into those that print the devices', and
/// returns where these are to go: after that text.
pub fn ask_for_devices(arguments: &mut Vec<OsString>) -> Result<Stdio> {
    let output = arguments.windows(2).position(|pair| pair[0] == "-o");
    let output = output.and_then(|at| arguments.drain(at..at + 2).next_back());
    arguments.push("--offload-device-only".into());
    let Some(path) = output.filter(|path| path != "-") else { return Ok(Stdio::inherit()) };
    let file = File::options().append(true).open(&path);
    Ok(file.with_context(|| format!("cannot write {}", path.display()))?.into())
}
