//! What is kept on every kind of device: where memory was allocated, freed and mapped.

use std::collections::BTreeMap;
use std::ops::Range;

use ferry_runtime::mapping::{MappingEvent, SourceLocation, Variable};
use ferry_runtime::plugin::{DeviceAddr, HostAddr};
use ferry_runtime::{Allocation, ConstructKind, Context, Device, Event, Operation, Purpose};
use rustc_hash::FxHashMap;

use crate::explain::{self, Direction};
use crate::log::Log;
use crate::memory::{Storage, Subject, extent};
use crate::position::Position;
use crate::report::Kind;

#[derive(Default)]
pub struct Ledger {
    /// From `omp_target_alloc`, by device. A freed block stays until its address is used again.
    blocks: BTreeMap<(usize, DeviceAddr), Subject>,
    /// The mappings of data directives, by device and first byte.
    mappings: FxHashMap<(usize, HostAddr), (&'static Variable, &'static SourceLocation)>,
}

impl Ledger {
    /// What `omp_target_alloc` gave at `address`.
    pub fn block(&self, device: &Device, address: DeviceAddr) -> Option<&Subject> {
        self.blocks.get(&(device.number(), address))
    }

    /// What CUDA and HIP calls have allocated, and not freed.
    pub fn leaks(&self) -> impl Iterator<Item = &Subject> {
        self.blocks
            .values()
            .filter(|it| it.api.is_some() && it.freed.is_none() && it.extent.start != 0)
    }

    pub fn mapping_at(
        &self,
        device: &Device,
        begin: HostAddr,
    ) -> Option<(&'static Variable, &'static SourceLocation)> {
        self.mappings.get(&(device.number(), begin)).copied()
    }

    fn holding(&self, device: usize, address: DeviceAddr) -> Option<&Subject> {
        let (_, block) =
            self.blocks.range((device, DeviceAddr::NULL)..=(device, address)).next_back()?;
        block.extent.contains(&(address.0 as usize)).then_some(block)
    }

    /// Checks a copy that the program asks for, on a device that has no shadow.
    pub fn check_copy(&self, device: &Device, operation: &Operation, log: &mut Log) {
        let mut check = |device: &Device, address: DeviceAddr, bytes: usize, direction| {
            let range = extent(address, bytes);
            let block = self.holding(device.number(), address);
            if let Some(block) = block.filter(|it| it.freed.is_some() || range.end > it.extent.end)
            {
                report_bad_copy(log, block, &range, direction);
            }
        };
        match *operation {
            Operation::CopyToDevice(it) => check(device, it.device, it.bytes, Direction::Write),
            Operation::CopyToHost(it) => check(device, it.device, it.bytes, Direction::Read),
            Operation::Fill { to, bytes, .. } => check(device, to, bytes, Direction::Write),
            Operation::CopyBetween { from_device, from, to, bytes } => {
                check(from_device, from, bytes, Direction::Read);
                check(device, to, bytes, Direction::Write);
            }
            _ => {}
        }
    }

    fn allocate(&mut self, context: &Context, block: &Allocation) {
        let device = context.device.number();
        if !block.address.is_null() {
            let first =
                self.holding(device, block.address).map(|it| DeviceAddr(it.extent.start as u64));
            let reused =
                (device, first.unwrap_or(block.address))..(device, block.address + block.bytes);
            self.blocks.extract_if(reused, |_, _| true).for_each(drop);
        }
        if block.purpose == Purpose::Explicit {
            let mut subject = Subject::new(
                Storage::Explicit,
                Variable::UNKNOWN,
                extent(block.address, block.bytes),
            );
            (subject.created, subject.api) = (Position::caller(), context.api);
            self.blocks.insert((device, block.address), subject);
        }
    }

    pub fn follow(&mut self, context: &Context, event: &Event<'_>, log: &mut Log) {
        let device = context.device.number();
        let is_kernel = context.construct.is_some_and(|it| it.kind == ConstructKind::Target);
        match *event {
            Event::Submitted(_, Operation::Allocate(block)) => self.allocate(context, block),
            Event::Submitting(_, Operation::Free(block)) if block.purpose == Purpose::Explicit => {
                let place = Position::caller();
                self.blocks.entry((device, block.address)).and_modify(|it| it.freed = Some(place));
            }
            Event::ConstructBegin(items) if is_kernel && !self.blocks.is_empty() => {
                for item in items {
                    if let Some(block) =
                        self.blocks.get_mut(&(device, DeviceAddr::shared(item.base)))
                    {
                        block.adopt_name(item.variable);
                    }
                }
            }
            Event::Mapping(MappingEvent::Created(mapping)) if !is_kernel => {
                self.mappings
                    .insert((device, mapping.host.begin), (mapping.variable, mapping.mapped_at));
            }
            Event::Mapping(MappingEvent::Removed(mapping)) => {
                _ = self.mappings.remove(&(device, mapping.host.begin))
            }
            Event::Misuse(misuse) => {
                let place = Position::Host(misuse.calls.clone());
                log.add((Kind::ApiError, place.identity()), 1, || {
                    Some(explain::misuse(misuse, &place))
                });
            }
            Event::BadFree(error) => {
                let (place, freed) =
                    (Position::caller(), self.blocks.get(&(device, error.address)));
                log.add((Kind::DoubleFree, place.identity()), 1, || {
                    Some(match freed.filter(|it| it.freed.is_some()) {
                        Some(subject) => explain::double_free(subject, &place),
                        None => explain::invalid_free(&error.to_string(), &place),
                    })
                });
            }
            _ => {}
        }
    }
}

/// Reports the program's present call, which copies `range` though that is not wholly in `block`.
pub fn report_bad_copy(log: &mut Log, block: &Subject, range: &Range<usize>, direction: Direction) {
    let place = Position::caller();
    let key = (Kind::OutOfBounds, place.identity(), block.identity());
    log.add(key, 1, || Some(explain::bad_copy(block, range, direction, &place)));
}
