//! Follows what the host does: it gives the virtual GPU its memory, and keeps the shadow in step with
//! each mapping and copy.

mod allocator;
mod launches;
mod mappings;
mod transfers;

use std::ptr;

use ferry_runtime::mapping::MappingEvent;
use ferry_runtime::{Allocation, Context, Event, Observer, Operation, Purpose, Runtime};

use crate::checker::{Checker, checker};
use crate::explain;
use crate::place::Place;
use crate::report::Kind;
pub use allocator::intercept;

pub struct Events;

impl Observer for Events {
    fn on_event(&self, context: &Context, event: &Event<'_>) {
        let checker = &mut *checker();
        checker.on_any_device(context, event);
        if checker.host.devices.contains_key(&context.device.number()) {
            checker.on_virtual_gpu(context, event);
        } else if let Event::Submitting(_, operation) = event {
            checker.host.ledger.check_copy(context.device, operation, &mut checker.log);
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
        let checker = &mut *checker();
        if !failed {
            checker.note_leftovers(&live);
        }
        checker.log.close();
    }
}

impl Checker {
    /// The checks that need no instrumentation.
    fn on_any_device(&mut self, context: &Context, event: &Event<'_>) {
        let device = context.device;
        match *event {
            Event::DeviceStarted if !self.host.devices.contains_key(&device.number()) => {
                self.log.skip_instrumented_checks(device.kind().name());
            }
            Event::Submitting(_, Operation::Launch(_)) => self.log.count_launch(),
            Event::Mapping(MappingEvent::UpdateSkipped { item, partly_in }) => {
                let place = Place::here(context.location());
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
                self.host.constructs += 1;
                let (count, construct) = (self.host.constructs, self.host.construct(context));
                (construct.number, construct.created) = (count, 0);
                items.clone_into(&mut construct.items);
                construct.roots.clear();
            }
            Event::Mapping(event) if !self.host.is_replay => self.on_mapping(context, &event),
            Event::Submitted(_, Operation::Allocate(allocation)) => {
                self.on_allocated(context, allocation)
            }
            Event::Submitting(_, Operation::Free(allocation)) => {
                let place = match allocation.purpose {
                    Purpose::Explicit => self.host.ledger.latest_call(),
                    _ => Place::directive(context.location()),
                };
                self.host.construct(context).freeing = Some(place);
            }
            Event::Submitting(_, Operation::Launch(launch)) => self.before_launch(context, launch),
            Event::Submitting(_, operation) => self.before_copy(context, operation),
            Event::Submitted(_, Operation::CopyToHost(transfer)) => {
                self.after_download(context, transfer)
            }
            Event::ConstructEnd => self.host.construct(context).number = 0,
            _ => {}
        }
    }

    fn on_allocated(&mut self, context: &Context, allocation: &Allocation) {
        let Some(block) = self.memory.find_mut(allocation.address.on_host().0) else { return };
        block.subject.variable = allocation.variable;
        if allocation.purpose == Purpose::Explicit {
            block.subject.created = self.host.ledger.latest_call();
        } else {
            block.subject.created = Place::directive(context.location());
            self.host.construct(context).roots.push(block.subject.extent.start);
        }
    }
}
