//! Follows what the host does: it gives the virtual GPU its memory, and keeps the shadow in step with
//! each mapping and copy.

mod allocator;
mod exposure;
mod host_side;
mod in_flight;
mod launches;
mod mappings;
mod ordering;
mod transfers;

use std::ptr;
use std::sync::Arc;

use ferry_plugin_vgpu::events::Subscriber;
use ferry_runtime::mapping::{MappingEvent, SourceLocation};
use ferry_runtime::{
    Allocation, ConstructKind, Context, Device, Error, Event, Interceptor, Operation, PluginKind,
    Purpose, Result, Runtime, Tool, plugin,
};
use ferry_symbols::CallStack;

use crate::checker::{Checker, checker};
use crate::position::Position;
use crate::report::Kind;
use crate::{explain, host, kernel};
use allocator::Allocator;
pub use exposure::mend;

pub struct Checking(pub &'static kernel::Kernels);

impl Tool for Checking {
    fn intercept(
        &self,
        device: &'static Device,
        _: &Arc<dyn plugin::Device>,
    ) -> Result<Option<Box<dyn Interceptor>>> {
        Ok((device.kind() == PluginKind::Vgpu).then(|| Box::new(Allocator) as _))
    }

    fn subscriber(&self) -> Option<&'static dyn Subscriber> {
        Some(self.0)
    }

    fn on_event(&self, context: &Context, event: &Event<'_>) {
        if let Event::ImageLoaded(_) = event {
            host::allocations::follow();
        }
        let is_virtual = context.device.kind() == PluginKind::Vgpu;
        let calls =
            matches!(event, Event::ConstructBegin(_) if is_virtual).then(CallStack::capture);
        let checker = &mut *checker();
        checker.on_any_device(context, event);
        if is_virtual {
            calls.into_iter().for_each(|it| checker.host.construct(context).calls = it);
            checker.on_virtual_gpu(context, event);
            checker.follow_order(context, event);
            checker.follow_exposure(context, event);
        } else if let Event::Submitting(_, operation) = event {
            checker.host.ledger.check_copy(context.device, operation, &mut checker.log);
        }
    }

    fn on_failure(&self, location: &'static SourceLocation, error: &Error) {
        let Checker { host, log, .. } = &mut *checker();
        if !host.is_failure_explained || !matches!(error, Error::Kernel(_)) {
            let place = Position::here(location);
            log.add((Kind::Fault, place.identity()), 1, || Some(explain::failure(error, &place)));
        }
    }

    fn on_shutdown(&self, failed: bool) {
        if checker().log.is_inherited() {
            return;
        }
        // The table's locks come before ours.
        let mut live = Vec::new();
        for device in Runtime::get().devices().filter(|_| !failed) {
            live.extend(
                device.table().describe_all(explain::LiveMapping::of).into_iter().flatten(),
            );
        }
        // On a card nothing tells a descriptor from its array, which comes first.
        live.sort_by_key(|it| std::cmp::Reverse(it.bytes));
        let checker = &mut *checker();
        if !failed {
            checker.note_leftovers(&live);
            for leak in checker.host.ledger.leaks() {
                let named = checker.memory.find(leak.extent.start).map_or(leak, |it| &it.subject);
                checker.log.add((Kind::MemoryLeak, leak.created.identity()), 1, || {
                    Some(explain::leak(named))
                });
            }
        }
        checker.host.accesses.flush(&mut checker.log);
        checker.log.close(failed);
    }
}

impl Checker {
    /// The checks that need no instrumentation.
    fn on_any_device(&mut self, context: &Context, event: &Event<'_>) {
        let device = context.device;
        match *event {
            Event::DeviceStarted if device.kind() != PluginKind::Vgpu => {
                self.log.skip(device.kind().name(), Kind::needs_instrumentation);
            }
            Event::Submitting(_, Operation::Launch(_)) => self.log.count_launch(),
            Event::Submitting(_, Operation::CopyToDevice(it)) => {
                self.check_host_side(context, it, false)
            }
            Event::Submitting(_, Operation::CopyToHost(it)) => {
                self.check_host_side(context, it, true)
            }
            Event::Mapping(MappingEvent::UpdateSkipped { item, partly_in }) => {
                let place = Position::here(context.location());
                let key = (Kind::SkippedUpdate, place.identity(), ptr::from_ref(item.variable));
                let holder =
                    partly_in.and_then(|held| self.host.ledger.mapping_at(device, held.begin));
                self.log
                    .add(key, 1, || Some(explain::skipped_update(item, partly_in, holder, &place)));
            }
            _ => self.host.ledger.follow(context, event, &mut self.log),
        }
    }

    fn on_virtual_gpu(&mut self, context: &Context, event: &Event<'_>) {
        match *event {
            Event::ConstructBegin(items) => {
                self.host.accesses.flush(&mut self.log);
                self.begin_deferred(context, items);
                self.host.constructs += 1;
                let (count, construct) = (self.host.constructs, self.host.construct(context));
                (construct.number, construct.created) = (count, 0);
                construct.is_kernel =
                    context.construct.is_some_and(|it| it.kind == ConstructKind::Target);
                items.clone_into(&mut construct.items);
                construct.roots.clear();
            }
            Event::Mapping(event) if !self.host.is_replay => self.on_mapping(context, &event),
            Event::Submitted(_, Operation::Allocate(allocation)) => {
                self.on_allocated(context, allocation)
            }
            Event::Submitted(_, Operation::Free(allocation)) => self.on_freed(context, allocation),
            Event::Submitting(_, Operation::Launch(launch)) => self.before_launch(context, launch),
            Event::Submitting(_, operation) => self.before_copy(context, operation),
            Event::Submitted(_, Operation::CopyToHost(transfer)) => {
                self.after_download(context, transfer)
            }
            Event::ConstructEnd => {
                let construct = self.host.construct(context);
                construct.number = 0;
                construct.items.clear();
                construct.roots.clear();
            }
            _ => {}
        }
    }

    fn on_allocated(&mut self, context: &Context, allocation: &Allocation) {
        let Some(block) = self.memory.find_mut(allocation.address.on_host().0) else { return };
        block.subject.variable = allocation.variable;
        if allocation.purpose == Purpose::Explicit {
            let known = self.host.ledger.block(context.device, allocation.address);
            block.subject.created = known.map_or(Position::Unknown, |it| it.created.clone());
            block.subject.api = context.api;
            block.subject.is_host_visible = allocation.kind != plugin::MemoryKind::Device;
        } else {
            let construct = self.host.construct(context);
            block.subject.created = Position::construct(context.location(), &construct.calls);
            construct.roots.push(block.subject.extent.start);
        }
    }

    fn on_freed(&mut self, context: &Context, allocation: &Allocation) {
        let block = self.memory.find_mut(allocation.address.on_host().0);
        // Another thread may have been given the same addresses by now.
        let Some(freed) = block.and_then(|it| it.subject.freed.as_mut()) else { return };
        let by_call = self.host.ledger.block(context.device, allocation.address);
        let by_call = by_call.filter(|_| allocation.purpose == Purpose::Explicit);
        *freed =
            by_call.and_then(|it| it.freed.clone()).unwrap_or_else(|| self.host.position(context));
    }
}
