//! Finds the host's accesses of pinned and managed memory that a stream may still be using.
//!
//! Until the host has waited for an operation, the pages that it has used are closed, so this needs no special build.

use std::ops::Range;

use rustc_hash::FxHashMap;

use crate::checker::Checker;
use crate::explain::{self, Party};
use crate::host::{Touched, Use};
use crate::memory::{has_own_pages, overlap, pages, protection};
use crate::position::Position;
use crate::report::Kind;

/// The bytes of `touched` to close, and whether the operation writes them. A page of which it uses only a part stays
/// open, as the host may hand the rest to the system, where no fault can open it. The C library buffers small amounts.
fn closed_part(touched: &Touched) -> Option<(Range<usize>, bool)> {
    let runs = [Use::Write, Use::Atomic, Use::Read]
        .map(|it| Some((&touched.runs[it as usize].first()?.0, it != Use::Read)));
    let ((run, writes), extent) = (runs.into_iter().flatten().next()?, &touched.subject.extent);
    if extent.len() < ferry_os::page_bytes() {
        return Some((extent.clone(), writes));
    }
    let all = pages::around(extent);
    let start = if run.start == extent.start { all.start } else { run.start };
    let whole = pages::inner(
        &(start..if run.end == extent.end { all.end } else { run.end }),
        ferry_os::page_bytes(),
    );
    (!whole.is_empty()).then_some((whole, writes))
}

impl Checker {
    /// Closes, in each block, what the latest operation that is pending has written, or else read.
    pub(super) fn guard_in_flight(&mut self) {
        let host = &mut self.host;
        host.in_flight.drain(..).for_each(|it| protection::remove(&pages::around(&it)));
        let pending = host.footprints.iter().filter(|it| host.streams.is_pending(&it.stamp));
        let mut latest = FxHashMap::<usize, (Range<usize>, bool)>::default();
        for touched in pending.flat_map(|it| &it.touched).filter(|it| it.subject.is_host_visible) {
            let start = touched.subject.extent.start;
            let has_written = latest.get(&start).is_some_and(|it| it.1);
            latest.extend(
                closed_part(touched).filter(|it| it.1 || !has_written).map(|it| (start, it)),
            );
        }
        for (start, (bytes, writes)) in latest {
            if self.memory.find(start).is_some_and(has_own_pages)
                && self.log.settings.checks.has(Kind::DataRace)
            {
                protection::add(&bytes, !writes);
                host.in_flight.push(bytes);
            }
        }
    }

    /// The host has touched a closed page at `address`.
    pub(super) fn report_in_flight(&mut self, address: usize, writes: bool, place: &Position) {
        let pending = self
            .host
            .footprints
            .iter()
            .rev()
            .filter(|it| self.host.streams.is_pending_here(&it.stamp));
        let conflicts =
            pending.flat_map(|footprint| footprint.touched.iter().map(move |it| (footprint, it)));
        let found =
            conflicts.filter(|it| it.1.subject.is_host_visible).find_map(|(footprint, touched)| {
                [Use::Write, Use::Atomic, Use::Read]
                    .into_iter()
                    .filter(|&it| writes || it != Use::Read)
                    .find_map(|how| {
                        let is_hit =
                            |run: &Range<usize>| !overlap(run, &(address..address + 1)).is_empty();
                        let (_, position) =
                            touched.runs[how as usize].iter().find(|it| is_hit(&it.0))?;
                        let kernel = footprint.kernel.as_deref();
                        Some((
                            footprint,
                            touched,
                            Party {
                                role: touched.role,
                                writes: how != Use::Read,
                                kernel,
                                position,
                            },
                        ))
                    })
            });
        if let Some((footprint, Touched { subject, .. }, party)) = found {
            let explain = || {
                Some(explain::unfinished_work(
                    &party,
                    footprint.stamp.api,
                    subject,
                    address,
                    writes,
                    place,
                ))
            };
            self.log.add((Kind::DataRace, place.identity(), subject.identity()), 1, explain);
        }
    }
}
