//! Running tools, with errors that show the command.

use std::fmt::Display;
use std::iter;
use std::process::{Command, Stdio};

use anyhow::{Context, Result, ensure};

/// Runs a [`Command`] that must succeed. Its stderr goes to ours.
pub trait Run {
    /// Runs it to its end.
    fn run(&mut self) -> Result<()>;

    /// Runs it to its end, and returns its stdout without the last line break.
    fn read(&mut self) -> Result<String>;

    /// Runs it in silence, only to learn whether it works.
    fn succeeds(&mut self) -> bool;
}

impl Run for Command {
    fn run(&mut self) -> Result<()> {
        self.stdout(Stdio::inherit()).read().map(drop)
    }

    fn read(&mut self) -> Result<String> {
        let output = self.stdin(Stdio::inherit()).stderr(Stdio::inherit()).output();
        let output = output.with_context(|| format!("cannot start `{}`", shell_line(self)))?;
        ensure!(output.status.success(), "`{}` failed with {}", shell_line(self), output.status);
        Ok(String::from_utf8_lossy(&output.stdout).trim_end().to_owned())
    }

    fn succeeds(&mut self) -> bool {
        self.stdout(Stdio::null()).stderr(Stdio::null()).status().is_ok_and(|it| it.success())
    }
}

/// The program and arguments of `command`, as one would type them.
pub fn shell_line(command: &Command) -> String {
    ferry_toolchain::shell_words(iter::once(command.get_program()).chain(command.get_args()))
}

/// Prints a line of progress, aligned with cargo's own.
pub fn status(verb: &str, what: impl Display) {
    eprintln!("{verb:>12} {what}");
}
