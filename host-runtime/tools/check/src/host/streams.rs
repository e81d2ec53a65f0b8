//! Which operations of CUDA and HIP streams each stream, event and the host is ordered after.
//!
//! This follows the program's waits, and never the order in which things happened to run. All threads of the host
//! count as one, since nothing tells how they order each other.

use std::thread::{self, ThreadId};

use ferry_runtime::{StreamApi, Timeline};
use rustc_hash::FxHashMap;

use super::tasks::{Id, Known, Stamp};

/// The root of these stamps, which no task of OpenMP has.
const ROOT: Id = 0;

#[derive(Default)]
pub struct Streams {
    known: FxHashMap<Timeline, Known>,
    operations: u64,
    /// The threads that are running a function as the work of a stream.
    host_functions: FxHashMap<ThreadId, Timeline>,
}

impl Stamp {
    pub fn is_of_streams(&self) -> bool {
        self.root == ROOT
    }
}

impl Streams {
    pub fn follow(&mut self, later: Timeline, earlier: Timeline) {
        let known = match earlier {
            // The host is about to know all that these do.
            Timeline::Device(number) => {
                let streams = self
                    .known
                    .extract_if(|it, _| matches!(it, Timeline::Stream(of, _) if *of == number));
                Vec::from_iter(streams.map(|it| it.1))
            }
            // Every operation follows the host anyway.
            Timeline::Host => Vec::new(),
            _ => Vec::from_iter(self.known.get(&earlier).cloned()),
        };
        if let Timeline::Event(_) = later {
            self.known.remove(&later);
        }
        known.iter().for_each(|it| self.known.entry(later).or_default().add(it));
    }

    /// Numbers an operation on `timeline`.
    pub fn stamp(&mut self, timeline: Timeline, api: Option<StreamApi>) -> Stamp {
        let (number, of_host) = (self.operations, self.known.get(&Timeline::Host).cloned());
        self.operations += 1;
        let known = self.known.entry(timeline).or_default();
        known.add(&of_host.unwrap_or_default());
        known.insert(number);
        Stamp {
            number,
            known: known.clone(),
            root: ROOT,
            owner: ROOT,
            thread: thread::current().id(),
            api,
        }
    }

    /// Whether the host has yet to wait for the operation.
    pub fn is_pending(&self, stamp: &Stamp) -> bool {
        stamp.is_of_streams() && !self.knows(Timeline::Host, stamp)
    }

    /// The same, for the calling thread.
    pub fn is_pending_here(&self, stamp: &Stamp) -> bool {
        let stream = self.host_functions.get(&thread::current().id());
        self.is_pending(stamp) && !stream.is_some_and(|&it| self.knows(it, stamp))
    }

    fn knows(&self, timeline: Timeline, stamp: &Stamp) -> bool {
        self.known.get(&timeline).is_some_and(|it| it.contains(stamp.number))
    }

    pub fn note_host_function(&mut self, stream: Option<Timeline>) {
        self.host_functions.remove(&thread::current().id());
        self.host_functions.extend(stream.map(|it| (thread::current().id(), it)));
    }
}
