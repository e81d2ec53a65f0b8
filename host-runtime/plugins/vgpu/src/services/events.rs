//! The calls by which an image tells of its events.

use crate::events::{Core, Event, SiteId, SiteKind};

pub unsafe extern "C" fn event(id: SiteId, address: usize, number: u64) {
    // SAFETY: see the parent module.
    let core = unsafe { Core::current() };
    let site = core.site(id);
    let event = match site.kind {
        SiteKind::Access(_) => Event::Access(id, address..address.saturating_add(number as usize)),
        SiteKind::Fence(_) => Event::Fence(id),
        SiteKind::Branch => Event::Branch(id, number),
        SiteKind::Mark(_) => Event::Mark(id, address, number),
        SiteKind::ThreadEnd => Event::ThreadEnd,
        SiteKind::Barrier { .. } | SiteKind::Warp { .. } => {
            unreachable!("the scheduler tells these")
        }
    };
    core.tell(site.subscribers, &event);
}

pub unsafe extern "C" fn atomic_done(id: SiteId, address: usize, bytes: usize, locks: u64) {
    // SAFETY: see the parent module.
    let core = unsafe { Core::current() };
    core.tell(
        core.site(id).subscribers,
        &Event::AtomicDone(id, address..address + bytes, locks != 0),
    );
}
