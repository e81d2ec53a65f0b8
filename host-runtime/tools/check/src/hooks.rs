//! What the host's code tells the checker, through the runtime's exports.
//!
//! `ferry cc --check` builds in the calls for loads and stores. Every build has those for shapes and lost
//! scalars. All of them return at once in a program that is not being checked.

use std::ffi::CStr;
use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;

use crate::checker::checker;
use crate::explain;
pub use crate::host::filter::{FILTER, Filter};
pub use crate::host::{HostSite, Message};
use crate::memory::Shape;

/// The arrays whose bounds are kept until a directive maps them.
const MOST_SHAPES: usize = 4096;

pub(crate) static IS_CHECKING: AtomicBool = AtomicBool::new(false);
static HAS_INSTRUMENTED_CODE: AtomicBool = AtomicBool::new(false);

/// A part of the program was built with `--check`.
pub fn note_instrumented_code() {
    HAS_INSTRUMENTED_CODE.store(true, Relaxed);
}

pub(crate) fn has_instrumented_code() -> bool {
    HAS_INSTRUMENTED_CODE.load(Relaxed)
}

/// The host is about to touch `range`.
pub fn access(range: Range<usize>, site: HostSite) {
    site.access(range);
}

/// # Safety
/// `descriptor` is null, or that of a Fortran variable.
unsafe fn shape_at(descriptor: usize) -> Option<Shape> {
    if descriptor == 0 || !IS_CHECKING.load(Relaxed) {
        return None;
    }
    // SAFETY: the caller's promise.
    unsafe { Shape::read(descriptor..usize::MAX) }
}

/// The host is about to touch all elements of an array.
///
/// # Safety
/// `descriptor` is null, or that of a Fortran variable.
pub unsafe fn access_array(descriptor: usize, site: HostSite) {
    // SAFETY: the same contract.
    if let Some(shape) = unsafe { shape_at(descriptor) } {
        let site = site.with_stride(shape.element_bytes as u64);
        shape.for_each_run(&mut |run| site.access(run));
    }
}

/// MPI is about to touch a buffer. It may well be able to reach a device's.
///
/// # Safety
/// The arguments are valid for MPI.
pub unsafe fn access_message(message: &Message, site: HostSite) {
    if !IS_CHECKING.load(Relaxed) || checker().memory.find(message.buffer).is_some() {
        return;
    }
    // SAFETY: the same contract.
    if let Some((range, element_bytes)) = unsafe { message.extent() } {
        site.with_stride(element_bytes.into()).access(range);
    }
}

/// A directive is about to name an array that has no descriptor of its own.
///
/// # Safety
/// `descriptor` is that of a Fortran variable.
pub unsafe fn note_shape(descriptor: usize) {
    // SAFETY: the same contract.
    if let Some(shape) = unsafe { shape_at(descriptor) } {
        let shapes = &mut checker().host.shapes;
        if shapes.len() == MOST_SHAPES {
            shapes.clear();
        }
        shapes.insert(shape.first, Arc::new(shape));
    }
}

/// A kernel is about to compute a result in its own copy of a scalar. The `description` has the scalar's name,
/// its file, the line of the assignment and that of the directive, each on a line.
pub fn note_lost_scalar<'a>(description: impl FnOnce() -> &'a CStr) {
    if IS_CHECKING.load(Relaxed) {
        let text = description().to_string_lossy();
        checker().log.add(&text, 1, || explain::lost_scalar(&text));
    }
}
