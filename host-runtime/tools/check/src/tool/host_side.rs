//! The host's side of a copy: whether it is all there, and whether the host's own code races with it.

use std::ops::Range;

use ferry_runtime::mapping::Item;
use ferry_runtime::{Context, Purpose, Transfer};

use crate::checker::Checker;
use crate::host::{HostCopy, with_graph};
use crate::memory::pages;
use crate::position::Position;
use crate::report::Kind;
use crate::{explain, hooks, log};

impl Checker {
    pub(super) fn begin_deferred(&self, context: &Context, items: &[Item]) {
        if hooks::has_instrumented_code() && context.construct.is_some_and(|it| it.nowait) {
            let data = items
                .iter()
                .filter(|it| it.names_storage())
                .map(|it| it.range.begin.0..it.range.end.0);
            with_graph(|graph, task| graph.deferred.begin(task, data));
        }
    }

    /// `transfer` is about to read the host's bytes, or `writes` them.
    pub(super) fn check_host_side(&mut self, context: &Context, transfer: &Transfer, writes: bool) {
        if !matches!(transfer.purpose, Purpose::Mapping | Purpose::Explicit) || self.host.is_replay
        {
            return;
        }
        let range = transfer.host.0..transfer.host.0.saturating_add(transfer.bytes);
        let block = self
            .memory
            .find(transfer.device.on_host().0)
            .filter(|_| transfer.purpose == Purpose::Mapping);
        let before =
            block.map_or(0, |it| transfer.device.on_host().0.wrapping_sub(it.subject.origin));
        let shape = block.and_then(|it| it.subject.shape.clone());
        let (variable, origin) = (transfer.written_as, range.start.wrapping_sub(before));
        let copy = || HostCopy {
            range: range.clone(),
            writes,
            variable,
            origin,
            shape: shape.clone(),
            position: Position::here(context.location()),
        };
        self.report_device_access(range.start, writes, || Position::here(context.location()));
        if let Some(end) = self.end_of_host_memory(&range) {
            let (copy, errors) = (copy(), self.log.errors);
            let key = (Kind::OutOfBounds, copy.position.identity(), std::ptr::from_ref(variable));
            self.log.add(key, 1, || Some(explain::past_host_memory(&copy, end)));
            // It would overwrite other variables, or the heap's own records.
            if writes && self.log.errors != errors {
                self.log.close(false);
                log::stop();
            }
        }
        if hooks::has_instrumented_code() {
            let races = with_graph(|graph, task| {
                graph.deferred.has(task).then(|| graph.deferred.copy(task, copy()))
            });
            self.report_host_races(&races.flatten().unwrap_or_default());
        }
    }

    /// Where the variable ends in which `range` starts, if the range goes on.
    fn end_of_host_memory(&mut self, range: &Range<usize>) -> Option<usize> {
        if range.is_empty() || self.memory.find(range.start).is_some() {
            return None;
        }
        let page = ferry_os::page_bytes();
        let first_hole = || {
            let mut starts = (pages::around(range).start..range.end).step_by(page);
            starts.find(|&it| !pages::is_readable(&(it..it + 1))).map(|it| it.max(range.start))
        };
        let has_hole = range.len() > page && !pages::is_readable(range);
        self.host.variables.end_within(range).or_else(|| has_hole.then(first_hole)?)
    }
}
