//! Function tracing. A thread sends one small event for each entry and exit, and the host pairs them.

use core::sync::atomic::AtomicU32;
use core::sync::atomic::Ordering::Relaxed;

use ferry_abi::environment::DebugKind;
use ferry_abi::extension::record::Kind;

use super::function_name;
use crate::arch;
use crate::gpu::environment::{debugs, resources};
use crate::gpu::mode;
use crate::gpu::ring::Ring;

/// Records an entry when it is made, and the exit when it is dropped.
pub struct Guard(pub &'static AtomicU32);

impl Guard {
    /// `sent` belongs to this place in the source: it says whether the host has been told of the
    /// place, and its address identifies it.
    #[inline(always)]
    pub fn enter(sent: &'static AtomicU32, file: &str, line: u32, path: &str) -> Self {
        if debugs(DebugKind::TRACING) {
            record_entry(sent, file, line, path);
        }
        Self(sent)
    }
}

impl Drop for Guard {
    #[inline(always)]
    fn drop(&mut self) {
        if debugs(DebugKind::TRACING) {
            record(Kind::TraceExit, self.0);
        }
    }
}

#[cold]
fn record_entry(sent: &AtomicU32, file: &str, line: u32, path: &str) {
    if is_traced() && sent.swap(1, Relaxed) == 0 {
        Ring::reports().send(Kind::TraceSite, |fields| {
            fields.number(identifier(sent));
            fields.number(line.into());
            fields.text(file.as_bytes());
            fields.text(function_name(path));
        });
    }
    record(Kind::TraceEntry, sent);
}

#[cold]
fn record(kind: Kind, site: &AtomicU32) {
    if !is_traced() {
        return;
    }
    let ticks = arch::ticks();
    let caller = u64::from(arch::block()) << 32 | u64::from(arch::thread() << 16 | mode::label());
    Ring::trace().send(kind, |fields| {
        [identifier(site), ticks, caller].into_iter().for_each(|number| fields.number(number));
    });
}

#[cold]
fn is_traced() -> bool {
    let (team, thread) = (arch::block(), mode::label());
    resources().traced.iter().any(|selection| selection.holds(team, thread))
}

fn identifier(site: &AtomicU32) -> u64 {
    site.as_ptr().addr() as u64
}
