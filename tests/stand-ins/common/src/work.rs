//! Asynchronous work, done as late as the driver's rules allow.

use std::collections::VecDeque;
use std::{ptr, slice};

use ferry_plugin::Result;

use crate::Claim;
use crate::pages::{self, pointer};

/// How often a query is told "not yet" before it makes the work run, so that polling ends.
pub const TIMEOUT: u32 = 3;

/// One operation, and the memory that must outlive it.
pub struct Work {
    action: Box<dyn FnOnce() -> Result<()> + Send>,
    claims: Vec<Claim>,
}

impl Work {
    /// Work that runs `action`, with device memory open to it.
    pub fn new(action: impl FnOnce() -> Result<()> + Send + 'static) -> Self {
        Self { action: Box::new(action), claims: Vec::new() }
    }

    /// A copy that reads its source when it runs.
    ///
    /// # Safety
    /// Both ranges are claimed, or else stay valid until the work has run.
    pub unsafe fn copy(to: usize, from: usize, bytes: usize) -> Self {
        Self::new(move || {
            // SAFETY: the caller's promise.
            unsafe { ptr::copy(pointer(from), pointer(to), bytes) };
            Ok(())
        })
    }

    /// A copy that reads its source now, as drivers do with pageable memory.
    ///
    /// # Safety
    /// The source is valid now, and the destination is claimed.
    pub unsafe fn early_copy(to: usize, from: usize, bytes: usize) -> Self {
        // SAFETY: the caller's promise.
        let staged = unsafe { slice::from_raw_parts(pointer(from), bytes) }.to_vec();
        Self::new(move || {
            // SAFETY: likewise.
            unsafe { ptr::copy(staged.as_ptr(), pointer(to), bytes) };
            Ok(())
        })
    }

    /// Sets each byte of a range to `value`.
    ///
    /// # Safety
    /// The range is claimed.
    pub unsafe fn fill(to: usize, value: u8, bytes: usize) -> Self {
        Self::new(move || {
            // SAFETY: the caller's promise.
            unsafe { pointer(to).write_bytes(value, bytes) };
            Ok(())
        })
    }

    /// Holds `claims` until the work has run.
    pub fn claiming(mut self, claims: impl IntoIterator<Item = Claim>) -> Self {
        self.claims.extend(claims);
        self
    }

    /// Does it now. The error is a kernel's fault.
    pub fn run(self) -> Result<()> {
        pages::on_device(self.action)
    }
}

/// A point in a [`Backlog`].
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct Ticket(usize);

/// The work of one ordered queue that nobody has waited for yet.
#[derive(Default)]
pub struct Backlog {
    held: VecDeque<Work>,
    finished: usize,
    queries: u32,
}

impl Backlog {
    /// Holds `work` back, and returns the point after it.
    pub fn push(&mut self, work: Work) -> Ticket {
        self.held.push_back(work);
        self.end()
    }

    /// The point after all work so far.
    pub fn end(&self) -> Ticket {
        Ticket(self.finished + self.held.len())
    }

    /// Whether nothing is held back.
    pub fn is_empty(&self) -> bool {
        self.held.is_empty()
    }

    /// Runs the work before `point`, and none after it.
    pub fn run_to(&mut self, point: Ticket) -> Result<()> {
        self.queries = 0;
        while Ticket(self.finished) < point
            && let Some(work) = self.held.pop_front()
        {
            self.finished += 1;
            work.run()?;
        }
        Ok(())
    }

    /// Whether the work before `point` is done. It is, once that has been asked a few times.
    pub fn query(&mut self, point: Ticket) -> Result<bool> {
        self.queries += 1;
        let done = Ticket(self.finished) >= point || self.queries > TIMEOUT;
        if done { self.run_to(point).map(|()| true) } else { Ok(false) }
    }

    /// Drops all work undone, as a device does once it has faulted.
    pub fn abandon(&mut self) {
        self.finished += self.held.drain(..).count();
    }
}
