//! The list of observers. It only grows, so telling them takes no lock.

use std::iter;
use std::sync::OnceLock;
use std::sync::atomic::{AtomicBool, Ordering};

use crate::{Context, Event};

/// Watches the event stream. Any thread may call it, and it must not wait for another's construct.
pub trait Observer: Send + Sync {
    /// Something happened.
    fn on_event(&self, context: &Context, event: &Event<'_>);

    /// Whether it wants [`Event::Completed`]. Asked once; if nobody does, nothing is timed.
    fn wants_timing(&self) -> bool {
        false
    }

    /// The process is ending: through a fatal error if `failed`. Called once. Events may still
    /// follow, from other threads and from destructors.
    fn on_shutdown(&self, _failed: bool) {}
}

struct Node {
    observer: &'static dyn Observer,
    next: OnceLock<Box<Node>>,
}

static FIRST: OnceLock<Box<Node>> = OnceLock::new();
static TIMED: AtomicBool = AtomicBool::new(false);

/// Adds an observer, for the rest of the process.
pub fn attach(observer: &'static dyn Observer) {
    TIMED.fetch_or(observer.wants_timing(), Ordering::Relaxed);
    let (mut link, mut node) = (&FIRST, Box::new(Node { observer, next: OnceLock::new() }));
    while let Err(refused) = link.set(node) {
        (link, node) = (&link.wait().next, refused);
    }
}

#[inline]
pub(crate) fn any() -> bool {
    FIRST.get().is_some()
}

#[inline]
pub(crate) fn any_wants_timing() -> bool {
    TIMED.load(Ordering::Relaxed)
}

pub(crate) fn all() -> impl Iterator<Item = &'static dyn Observer> {
    iter::successors(FIRST.get(), |node| node.next.get()).map(|node| node.observer)
}

/// Tells every observer. `event` is only called if there is one.
#[inline]
pub(crate) fn notify<'a>(context: &Context, event: impl FnOnce() -> Event<'a>) {
    if any() {
        tell(context, &event());
    }
}

#[cold]
pub(crate) fn tell(context: &Context, event: &Event<'_>) {
    all().for_each(|observer| observer.on_event(context, event));
}
