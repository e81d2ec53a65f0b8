//! Commands that the developer's environment cannot sway, and that cannot hang the suite.

use std::env;
use std::ffi::OsStr;
use std::fs::File;
use std::io::{Read, Seek};
use std::os::unix::process::CommandExt;
use std::process::{Command, Stdio};
use std::sync::mpsc;
use std::thread;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use ferry_builder::shell_line;
use ferry_toolchain::llvm;

use crate::{Outcome, cache_folder};

/// Far more than any test needs, even on a busy machine: it catches hangs, and measures nothing.
pub const TIMEOUT: Duration = Duration::from_secs(120);

/// The starts of the names of variables that change what the runtimes do.
const SETTINGS: [&str; 8] =
    ["FERRY_", "KMP_", "LD_PRELOAD", "LIBOMP", "OFFLOAD_", "OMP_", "OMPTARGET_", "OMPX_"];

/// A command with no input, none of the developer's runtime settings, and the tests' image cache.
pub fn command(program: impl AsRef<OsStr>) -> Command {
    let mut command = Command::new(program);
    for (name, _) in env::vars_os().filter(|(name, _)| name != llvm::ROOT_VARIABLE) {
        if SETTINGS.iter().any(|start| name.as_encoded_bytes().starts_with(start.as_bytes())) {
            command.env_remove(name);
        }
    }
    command.env_remove("LD_LIBRARY_PATH").env("FERRY_CACHE_DIR", cache_folder().join("images"));
    command.stdin(Stdio::null());
    command
}

/// Runs a command to its end, and collects what it printed.
pub trait Finish {
    /// Fails if the command cannot start, or if it runs past `limit`; then it and its children die.
    fn finish_within(&mut self, limit: Duration) -> Result<Outcome>;

    /// Runs it within [`TIMEOUT`].
    fn finish(&mut self) -> Result<Outcome> {
        self.finish_within(TIMEOUT)
    }

    /// Runs it within [`TIMEOUT`], and fails unless it exits with 0.
    fn succeed(&mut self) -> Result<Outcome> {
        self.finish()?.success()
    }
}

impl Finish for Command {
    fn finish_within(&mut self, limit: Duration) -> Result<Outcome> {
        // Files, unlike pipes, never fill up and are not held open by a stray grandchild.
        let (stdout, stderr) = (tempfile::tempfile()?, tempfile::tempfile()?);
        self.stdout(stdout.try_clone()?).stderr(stderr.try_clone()?).process_group(0);
        let command = describe(self);
        let mut child = self.spawn().with_context(|| format!("cannot start {command}"))?;
        let group = child.id().cast_signed();

        let (sender, receiver) = mpsc::channel();
        thread::spawn(move || sender.send(child.wait()));
        let (status, in_time) = match receiver.recv_timeout(limit) {
            Ok(status) => (status?, true),
            Err(_) => {
                // SAFETY: `killpg` touches no memory, and the group is the one made above.
                unsafe { libc::killpg(group, libc::SIGKILL) };
                (receiver.recv()??, false)
            }
        };
        let outcome = Outcome { command, status, stdout: read(stdout)?, stderr: read(stderr)? };
        ensure!(in_time, "still running after {limit:?}\n{outcome}");
        Ok(outcome)
    }
}

/// A line to paste into a shell.
fn describe(command: &Command) -> String {
    let settings = command.get_envs().filter_map(|(name, value)| {
        Some(format!("{}={} ", name.display(), ferry_toolchain::shell_words([value?])))
    });
    settings.collect::<String>() + &shell_line(command)
}

fn read(mut file: File) -> Result<String> {
    let mut bytes = Vec::new();
    file.rewind()?;
    file.read_to_end(&mut bytes)?;
    Ok(String::from_utf8_lossy(&bytes).into_owned())
}
