//! Keeps a worker running, and starts another when a grid has ended it.

use std::fs::File;
use std::io::{BufRead, BufReader, Read, Seek, Write};
use std::process::{Child, Command, Stdio};
use std::sync::mpsc::{self, Receiver, RecvTimeoutError};
use std::time::Duration;
use std::{env, thread};

use anyhow::{Context, Result, anyhow};

use super::worker::{Answer, Machine, Measured};
use crate::child;

/// How much of the end of a dead worker's stderr is kept.
const LAST_WORDS_BYTES: u64 = 4096;

pub struct Supervisor(Option<Worker>);

struct Worker {
    process: Child,
    answers: Receiver<String>,
    stderr: File,
}

impl Supervisor {
    pub fn start() -> Result<(Self, Machine)> {
        let (mut worker, machine) = Worker::start()?;
        // Such as the note that the virtual GPU stands in.
        ferry_settings::stderr::write(&worker.last_words());
        Ok((Self(Some(worker)), machine))
    }

    pub fn measure(&mut self, teams: u32, threads: u32, limit: Option<Duration>) -> Result<Answer> {
        let mut worker = self.0.take().map_or_else(|| Worker::start().map(|it| it.0), Ok)?;
        let stdin = worker.process.stdin.as_mut().context("the worker has no stdin")?;
        writeln!(stdin, "[{teams}, {threads}]")?;
        let limit = limit.unwrap_or(Duration::MAX);
        let answer: Answer = match worker.answers.recv_timeout(limit) {
            Ok(answer) => serde_json::from_str(&answer)?,
            Err(RecvTimeoutError::Timeout) => (Measured::TimedOut(limit.as_secs_f64()), None),
            Err(RecvTimeoutError::Disconnected) => {
                (Measured::Crashed(worker.cause_of_death()), None)
            }
        };
        // After a fault a driver is of no more use, and a stray write may have hit anything.
        if !matches!(answer.0, Measured::Crashed(_) | Measured::TimedOut(_)) {
            self.0 = Some(worker);
        }
        Ok(answer)
    }
}

impl Worker {
    fn start() -> Result<(Self, Machine)> {
        let stderr = tempfile::tempfile().context("cannot make a temporary file")?;
        let mut command = Command::new(env::current_exe()?);
        command.args(["tune", "--worker"]).args(env::args_os().skip(2));
        command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(stderr.try_clone()?);
        let mut process =
            child::spawn(&mut command).context("cannot start a process for the kernel")?;
        let stdout = process.stdout.take().context("the worker has no stdout")?;
        let (sender, answers) = mpsc::channel();
        let mut lines = BufReader::new(stdout).lines().map_while(Result::ok);
        thread::spawn(move || lines.try_for_each(|line| sender.send(line)));

        let mut worker = Self { process, answers, stderr };
        match worker.answers.recv() {
            Ok(answer) => Ok((worker, serde_json::from_str(&answer)?)),
            Err(_) => Err(anyhow!(worker.cause_of_death())),
        }
    }

    /// The end of what it has written to stderr.
    fn last_words(&mut self) -> String {
        let mut bytes = Vec::new();
        let end = self.stderr.stream_position().unwrap_or(0);
        let start = std::io::SeekFrom::Start(end.saturating_sub(LAST_WORDS_BYTES));
        _ = self.stderr.seek(start).and_then(|_| self.stderr.read_to_end(&mut bytes));
        String::from_utf8_lossy(&bytes).into_owned()
    }

    fn cause_of_death(&mut self) -> String {
        let status = self.process.wait().map_or_else(|it| it.to_string(), |it| it.to_string());
        let words = self.last_words();
        match words.rsplit_once("ferry: error: ") {
            Some((_, error)) => error.trim_end().to_owned(),
            None => format!("the process ended with {status}\n{words}").trim_end().to_owned(),
        }
    }
}

impl Drop for Worker {
    fn drop(&mut self) {
        _ = self.process.kill();
        _ = self.process.wait();
    }
}
