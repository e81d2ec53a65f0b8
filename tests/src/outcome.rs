//! What a command did, and checks whose failures show all of it.

use std::fmt;
use std::os::unix::process::ExitStatusExt;
use std::process::ExitStatus;

use anyhow::{Result, anyhow, ensure};

use crate::Pattern;

/// How a command is expected to end.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Status {
    /// By exiting with this code.
    Code(i32),
    /// By this signal.
    Signal(i32),
    /// As a reported error does: with a code other than 0, or by `abort`. A crash is not that.
    Failure,
}

impl Status {
    /// Exiting with 0.
    pub const SUCCESS: Self = Self::Code(0);

    fn matches(self, status: ExitStatus) -> bool {
        match self {
            Self::Code(code) => status.code() == Some(code),
            Self::Signal(signal) => status.signal() == Some(signal),
            Self::Failure => {
                !status.success() && status.signal().is_none_or(|s| s == libc::SIGABRT)
            }
        }
    }
}

/// A command that has ended. Each check hands it back, so that checks can be chained.
#[derive(Clone, Debug)]
pub struct Outcome {
    /// The command and its variables, as a shell takes them.
    pub command: String,
    /// How it ended.
    pub status: ExitStatus,
    /// What it wrote to stdout.
    pub stdout: String,
    /// What it wrote to stderr.
    pub stderr: String,
}

impl Outcome {
    /// Checks that it exited with 0.
    pub fn success(self) -> Result<Self> {
        self.ended(Status::SUCCESS)
    }

    /// Checks how it ended.
    pub fn ended(self, expected: Status) -> Result<Self> {
        ensure!(expected.matches(self.status), "expected to end with {expected:?}\n{self}");
        Ok(self)
    }

    /// Checks the whole of stdout.
    pub fn stdout_is(self, expected: &str) -> Result<Self> {
        let same = self.stdout.lines().zip(expected.lines()).take_while(|(a, b)| a == b).count();
        let wanted =
            expected.lines().nth(same).map_or("the end".into(), |line| format!("{line:?}"));
        ensure!(
            self.stdout == expected,
            "expected {wanted} at line {} of stdout\n{self}",
            same + 1
        );
        Ok(self)
    }

    /// Checks that stdout matches these regular expressions, in this order.
    pub fn stdout_has(self, patterns: &[&str]) -> Result<Self> {
        self.matches("stdout", &self.stdout, &Pattern::in_order(patterns)?)?;
        Ok(self)
    }

    /// Checks that stderr matches these regular expressions, in this order.
    pub fn stderr_has(self, patterns: &[&str]) -> Result<Self> {
        self.matches("stderr", &self.stderr, &Pattern::in_order(patterns)?)?;
        Ok(self)
    }

    /// Checks that nothing went to stderr.
    pub fn quiet(self) -> Result<Self> {
        ensure!(self.stderr.is_empty(), "expected nothing on stderr\n{self}");
        Ok(self)
    }

    pub(crate) fn matches(&self, stream: &str, text: &str, patterns: &[Pattern]) -> Result<()> {
        Pattern::check(patterns, text).map_err(|problem| anyhow!("{stream} {problem}\n{self}"))
    }
}

impl fmt::Display for Outcome {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        /// Lines shown from each end of a long output.
        const SHOWN: usize = 30;

        writeln!(f, "$ {}\n{}", self.command, self.status)?;
        for (stream, text) in [("stdout", &self.stdout), ("stderr", &self.stderr)] {
            let count = text.lines().count();
            for (index, line) in text.lines().enumerate() {
                if index < SHOWN || index + SHOWN >= count {
                    writeln!(f, "{stream}| {line}")?;
                } else if index == SHOWN {
                    writeln!(f, "... {} more lines", count - 2 * SHOWN)?;
                }
            }
        }
        Ok(())
    }
}
