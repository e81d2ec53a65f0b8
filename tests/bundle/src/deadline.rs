//! Work that ends in time, even if a process is stuck in a driver, where it cannot be killed.

use std::sync::{Arc, Mutex, mpsc};
use std::time::{Duration, Instant};
use std::{fmt, thread};

use anyhow::{Result, anyhow};

/// For a program that is killed at the deadline to die.
const GRACE: Duration = Duration::from_secs(2);

/// Marks a job that the deadline cut short, or kept from starting.
#[derive(Debug)]
pub struct NoTime;

impl fmt::Display for NoTime {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("the run's time was up")
    }
}

#[derive(Clone, Copy)]
pub struct Schedule {
    pub deadline: Instant,
    /// The most that one job may take.
    pub timeout: Duration,
    pub workers: usize,
}

impl Schedule {
    /// Does `jobs` on threads that are left behind at the deadline. `work` is told how long it may take.
    pub fn run<J: Send + 'static, T: Send + 'static>(
        self,
        jobs: Vec<J>,
        work: impl Fn(J, Duration) -> Result<T> + Clone + Send + 'static,
    ) -> Vec<Result<T>> {
        let mut results = Vec::from_iter(jobs.iter().map(|_| Err(anyhow!(NoTime))));
        let jobs = Arc::new(Mutex::new(jobs.into_iter().enumerate()));
        let (sender, receiver) = mpsc::channel();
        for sender in vec![sender; self.workers] {
            let (jobs, work) = (Arc::clone(&jobs), work.clone());
            thread::spawn(move || {
                let next = || jobs.lock().ok()?.next();
                while let Some((left, (index, job))) = self.time_left().zip(next()) {
                    let mut result = work(job, left.min(self.timeout));
                    if left < self.timeout && self.time_left().is_none() {
                        result = result.map_err(|error| error.context(NoTime));
                    }
                    // Nobody listens once the time is up.
                    _ = sender.send((index, result));
                }
            });
        }
        let end = self.deadline + GRACE;
        while let Ok((index, result)) = receiver.recv_timeout(end - Instant::now()) {
            results[index] = result;
        }
        results
    }

    fn time_left(self) -> Option<Duration> {
        self.deadline.checked_duration_since(Instant::now())
    }
}
