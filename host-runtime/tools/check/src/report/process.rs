//! One process of a run, and how it ended.

use std::env;
use std::os::unix::process::ExitStatusExt;
use std::process::ExitStatus;

use serde::{Deserialize, Serialize};

/// How a process ended.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
#[non_exhaustive]
pub enum Ending {
    /// It ended without `exit`, as by a signal, and `ferry check` was not its parent.
    #[default]
    Unknown,
    /// It exited, with some status.
    Exit,
    /// A signal ended it.
    Signal,
    /// It ran another program, which has an entry of its own.
    Exec,
}

/// A process that was checked, or the command that started them.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Process {
    /// Its program and arguments.
    pub command: Vec<String>,
    /// The name of its host.
    pub host: String,
    /// Its process id.
    pub id: u32,
    /// Its rank, if it is one of a job's.
    pub rank: Option<u32>,
    /// How many kernels it ran.
    pub launches: u64,
    /// How it ended.
    pub ended: Ending,
    /// Its status, if it exited and that is known.
    pub status: Option<i32>,
    /// The signal, if one ended it.
    pub signal: Option<i32>,
}

impl Process {
    /// The process `id` of this host, which runs `command`.
    pub fn new(id: u32, command: Vec<String>) -> Self {
        let ferry_settings::Process { rank, host, .. } = ferry_settings::Process::current();
        Self { command, host, id, rank, ..Self::default() }
    }

    pub(crate) fn current() -> Self {
        let command = env::args_os().map(|it| it.to_string_lossy().into_owned());
        Self::new(std::process::id(), command.collect())
    }

    /// Notes that it has ended with `status`.
    pub fn end(&mut self, status: ExitStatus) {
        (self.status, self.signal) = (status.code(), status.signal());
        self.ended = if self.signal.is_some() { Ending::Signal } else { Ending::Exit };
    }

    pub(crate) fn is(&self, other: &Self) -> bool {
        (&self.host, self.id) == (&other.host, other.id)
    }
}
