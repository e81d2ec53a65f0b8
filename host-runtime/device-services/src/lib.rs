//! The host side of the device runtime: its heap, and the rings through which kernels print,
//! report problems and trace.
//!
//! - It knows only the plugin traits, so it serves every GPU alike.
//! - Rings are in pinned host memory, which stays readable after a kernel has trapped.
//! - An image without our device runtime gets no buffer, and its launches are never drained.

mod attach;
mod fortran;
mod memory;
mod printf;
mod report;
mod ring;
mod settings;
mod trace;

use std::sync::{Mutex, PoisonError};

use ferry_abi::extension::record::Kind;
use ferry_settings::stderr;
pub use printf::{PrintfArguments, format_printf};
pub use settings::Settings;
pub use trace::TraceSpan;

use crate::memory::Allocation;
use crate::ring::{Record, Ring};
use crate::trace::Tracer;

const FORTRAN_ERROR_UNIT: i32 = 0;

/// The buffers of one loaded image. Dropping it frees them, so none of its kernels may be running.
pub struct Services {
    rings: Mutex<Rings>,
    _heap: Option<Allocation>,
}

struct Rings {
    output: Option<Ring>,
    reports: Ring,
    tracer: Option<Tracer>,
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
    /// Prints what kernels have sent: output to C's `stdout`, traces and warnings to stderr.
    /// Call it after each kernel has finished or faulted; others may still be running.
    pub fn drain(&self) -> Drained {
        let mut rings = self.rings.lock().unwrap_or_else(PoisonError::into_inner);
        let Rings { output, reports, tracer } = &mut *rings;
        let mut drained = Drained::default();
        if let Some(output) = output {
            print_output(output);
        }
        // A site is sent before its events, so taking the events first leaves none without a name.
        let events = tracer.as_mut().map(Tracer::take_events);
        let mut warnings = Vec::new();
        for record in reports.take().records {
            match (record.kind, tracer.as_mut()) {
                (Some(Kind::TraceSite), Some(tracer)) => tracer.learn_site(&record),
                (Some(Kind::Warning), _) => warnings.push(report::describe(&record)),
                (Some(Kind::Failure), _) => {
                    drained.failure.get_or_insert_with(|| report::describe(&record));
                }
                _ => {}
            }
        }
        if let Some((tracer, events)) = tracer.as_mut().zip(events) {
            drained.spans = tracer.print(&events);
        }
        warnings.iter().for_each(stderr::warn);
        drained
    }
}

fn print_output(ring: &mut Ring) {
    let batch = ring.take();
    if !batch.records.is_empty() {
        write_stdout(&batch.records.iter().flat_map(render_output).collect::<Vec<_>>());
    }
    if batch.dropped > 0 {
        stderr::warn(format_args!(
            "a kernel's output did not fit its buffer of {} bytes: {} lines were dropped\n\
             help: set {} to a larger size, such as 64M",
            ring.bytes(),
            batch.dropped,
            settings::OUTPUT_SIZE_VARIABLE
        ));
    }
}

fn render_output(record: &Record) -> Vec<u8> {
    match record.kind {
        Some(Kind::Printf) => printf::render(record.fields()),
        Some(Kind::FortranOutput) => match fortran::render(record.fields()) {
            (FORTRAN_ERROR_UNIT, text) => {
                stderr::write(&String::from_utf8_lossy(&text));
                Vec::new()
            }
            (_, text) => text,
        },
        _ => Vec::new(),
    }
}

/// Prints a kernel's output. It goes through C's stream to keep the order of the program's own
/// `printf`s, and flushes it because a failure may end the program next.
pub fn write_stdout(text: &[u8]) {
    unsafe extern "C" {
        static stdout: *mut libc::FILE;
    }
    // SAFETY: `text` is readable for its length, and the C library locks its own stream.
    unsafe {
        libc::fwrite(text.as_ptr().cast(), 1, text.len(), stdout);
        libc::fflush(stdout);
    }
}
