//! The host side of the device runtime: its heap, and the rings through which kernels print,
//! report problems and trace.
//!
//! - It knows only the plugin traits, so it serves every GPU alike.
//! - Rings are in pinned host memory, which stays readable after a kernel has trapped.
//! - An image that cannot print, fail or allocate gets no buffer, and its launches are never drained.

mod attach;
mod fortran;
mod memory;
mod output;
mod printf;
mod report;
mod ring;
mod settings;
mod trace;

use std::sync::Mutex;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::{Acquire, Release};

use ferry_abi::extension::record::Kind;
use ferry_os::lock;
use ferry_settings::stderr;
pub use output::write_stdout;
pub use printf::{PrintfArguments, format_printf};
pub use settings::Settings;
pub use trace::TraceSpan;

use crate::memory::Allocation;
use crate::ring::Ring;
use crate::trace::Tracer;

/// The buffers of one loaded image. Dropping it frees them, so none of its kernels may be running.
pub struct Services {
    output: Option<Ring>,
    reports: Ring,
    trace: Option<Ring>,
    /// The words of all rings that have been read and printed.
    handled: AtomicU64,
    /// Held while the rings are read.
    reader: Mutex<Reader>,
    _heap: Option<Allocation>,
}

#[derive(Default)]
struct Reader {
    tracer: Tracer,
    /// Any thread may come across it, so it waits here for the one whose kernel has failed.
    failure: Option<String>,
}

/// What [`Services::drain`] found, beside what it printed.
#[derive(Debug, Default)]
pub struct Drained {
    /// Why a kernel trapped: the cause, then any remedy on a `help:` line.
    pub failure: Option<String>,
    /// The traced calls that have returned.
    pub spans: Vec<TraceSpan>,
}

impl Services {
    /// Prints what kernels have sent: output to C's streams, traces and warnings to stderr.
    /// Call it after a kernel has faulted; others may still be running.
    pub fn drain(&self) -> Drained {
        let mut reader = lock(&self.reader);
        let spans = self.read(&mut reader);
        let hint = || self.reports.has_null_malloc().then(report::after_null_malloc);
        Drained { failure: reader.failure.take().or_else(hint), spans }
    }

    /// As [`Self::drain`], after a kernel that has finished well. If nothing has been sent, this
    /// takes no lock and writes no memory.
    #[inline]
    pub fn drain_after_success(&self) -> Vec<TraceSpan> {
        if self.rings().map(Ring::reserved).fold(0, u64::wrapping_add) == self.handled.load(Acquire)
        {
            return Vec::new();
        }
        self.read(&mut lock(&self.reader))
    }

    #[inline]
    fn rings(&self) -> impl Iterator<Item = &Ring> {
        [Some(&self.reports), self.output.as_ref(), self.trace.as_ref()].into_iter().flatten()
    }

    fn read(&self, reader: &mut Reader) -> Vec<TraceSpan> {
        self.output.iter().for_each(output::print);
        // A site is sent before its events, so taking the events first leaves none without a name.
        let events = self.trace.as_ref().map(|ring| (ring.take(), ring.bytes()));
        let mut warnings = Vec::new();
        for record in self.reports.take().records {
            match record.kind {
                Some(Kind::TraceSite) => reader.tracer.learn_site(&record),
                Some(Kind::Warning) if report::matters(&record) => {
                    warnings.push(report::describe(&record))
                }
                Some(Kind::Failure) if reader.failure.is_none() => {
                    reader.failure = Some(report::describe(&record))
                }
                _ => {}
            }
        }
        let spans = events.map(|(events, bytes)| reader.tracer.print(&events, bytes));
        warnings.iter().for_each(stderr::warn);
        self.handled.store(self.rings().map(Ring::consumed).fold(0, u64::wrapping_add), Release);
        spans.unwrap_or_default()
    }
}
