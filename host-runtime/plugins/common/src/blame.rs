//! Whose fault it was.
//!
//! One faulting kernel stops the whole device, and from then on every call on every thread fails in
//! the same way. Only a queue that had a kernel running may report an [`Error::Fault`], since its
//! caller will put that kernel's name to it. All others name the kernels that were running.

use std::sync::{Arc, Mutex};

use ferry_plugin::{Error, Fault};

use crate::lock;

/// Tells the queues of one device apart.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) struct QueueId(u64);

/// The kernels of one device that have been launched and not yet seen to finish.
#[derive(Default)]
pub(crate) struct Suspects(Mutex<State>);

#[derive(Default)]
struct State {
    running: Vec<(QueueId, Arc<str>)>,
    /// Once set, no kernel starts any more, so none joins `running`.
    faulted: bool,
    queues: u64,
}

impl Suspects {
    pub(crate) fn new_queue(&self) -> QueueId {
        let mut state = lock(&self.0);
        state.queues += 1;
        QueueId(state.queues)
    }

    pub(crate) fn launched(&self, queue: QueueId, kernel: &Arc<str>) {
        let mut state = lock(&self.0);
        let entry = (queue, Arc::clone(kernel));
        if !state.faulted && !state.running.contains(&entry) {
            state.running.push(entry);
        }
    }

    pub(crate) fn finished(&self, queue: QueueId) {
        lock(&self.0).running.retain(|(owner, _)| *owner != queue);
    }

    /// Rewords an error that was met on `queue`, or outside any.
    pub(crate) fn explain(&self, queue: Option<QueueId>, error: Error) -> Error {
        let Error::Fault(fault) = error else { return error };
        let mut state = lock(&self.0);
        state.faulted = true;
        let others: Vec<_> = state
            .running
            .iter()
            .filter(|(owner, _)| Some(*owner) != queue)
            .map(|(_, name)| format!("`{name}`"))
            .collect();
        if others.len() < state.running.len() {
            Error::Fault(with_other_suspects(fault, &others))
        } else if others.is_empty() {
            Error::Driver(format!(
                "the device has stopped: a copy, or a kernel of another library, {fault}"
            ))
        } else {
            Error::Driver(format!("the device has stopped: kernel {} {fault}", others.join(" or ")))
        }
    }
}

fn with_other_suspects(mut fault: Box<Fault>, others: &[String]) -> Box<Fault> {
    if !others.is_empty() {
        let note = format!(
            "note: the driver does not say which kernel it was, and {} ran at the same time",
            others.join(", ")
        );
        fault.details.insert(0, note);
    }
    fault
}
