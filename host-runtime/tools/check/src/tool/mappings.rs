//! The life of a mapping on the virtual GPU.

use std::sync::Arc;

use ferry_runtime::abi::map_type::MapType;
use ferry_runtime::mapping::{self, AttachedPointer, Item, Mapping, MappingEvent};
use ferry_runtime::{ConstructKind, Context};

use crate::checker::Checker;
use crate::explain::{self, LiveMapping};
use crate::hooks;
use crate::log::key_of;
use crate::memory::state::VALID;
use crate::memory::{Attachment, Block, Memory, Mirror, Shape, Storage, readable, shadow};
use crate::position::Position;
use crate::report::Kind;

/// The members of one mapping whose names are kept, and the items that are searched for its own.
const MOST_MEMBERS: usize = 64;

fn start_of(mapping: &Mapping) -> usize {
    mapping.device.on_host().0
}

fn mirror_of<'a>(memory: &'a mut Memory, mapping: &Mapping) -> Option<&'a mut Mirror> {
    memory.find_mut(start_of(mapping))?.mirrors.iter_mut().find(|it| it.host == mapping.host)
}

impl Checker {
    pub(super) fn on_mapping(&mut self, context: &Context, event: &MappingEvent<'_>) {
        match *event {
            MappingEvent::Created(mapping) => self.on_created(context, mapping),
            MappingEvent::Found { item, mapping, counts, entering, .. } => {
                self.on_found(context, item, mapping, entering, counts.are_zero());
            }
            MappingEvent::Attached { pointer, holder } => _ = self.on_attached(pointer, holder),
            MappingEvent::UpdateSkipped { partly_in: Some(held), .. } => {
                let mirror = self.memory.mirror_of(context.device.number(), held);
                mirror.into_iter().for_each(|it| it.is_explained = true);
            }
            MappingEvent::Removed(mapping) => self.on_removed(context, mapping),
            _ => {}
        }
    }

    fn on_attached(&mut self, pointer: AttachedPointer, holder: &Mapping) -> Option<()> {
        let (start, address) = (pointer.host.begin, pointer.target.on_host().0);
        let host = readable(start, holder.host.end - start)?;
        // SAFETY: it is readable.
        let shape = unsafe { Shape::read(start.0..start.0 + host.len()) };
        let is_descriptor = shape.is_some() && start == holder.host.begin;
        let block = self.memory.find_mut(address);
        let target = block.as_ref().map_or(0, |it| it.reach.start);
        if let Some((Block { subject, .. }, shape)) = block.zip(shape) {
            (subject.origin, subject.shape) = (address, Some(Arc::new(shape)));
        }
        let (device, host_value) =
            (holder.translate(start).on_host().0, usize::from_ne_bytes(*host.first_chunk()?));
        let mirror = mirror_of(&mut self.memory, holder)?;
        mirror.attach(Attachment { device, host_value, target });
        mirror.is_descriptor |= is_descriptor;
        shadow::fill(device..device + size_of::<usize>(), VALID);
        Some(())
    }

    fn on_created(&mut self, context: &Context, mapping: &Mapping) {
        let shape = self.host.shapes.remove(&mapping.base.0);
        let (start, construct) = (start_of(mapping), self.host.construct(context));
        let mut mirror = Mirror::new(context.device.number(), mapping.host, start);
        let Some(Block { subject, .. }) = self.memory.find_mut(start) else { return };
        match mapping.storage {
            mapping::Storage::Allocated { .. } => {
                shadow::fill(subject.extent.start..start, 0);
                (subject.extent, subject.ordinal) = (mirror.extent(), construct.created);
                subject.origin = mapping.translate(mapping.base).on_host().0;
                subject.shape = shape;
                construct.created += 1;
                let item =
                    construct.items.iter().take(MOST_MEMBERS).find(|it| it.range == mapping.host);
                mirror.is_implicit = item.is_some_and(|it| it.kind.contains(MapType::IMPLICIT));
                let mut named = construct
                    .items
                    .iter()
                    .take(MOST_MEMBERS)
                    .filter(|it| mapping.host.contains(it.range));
                mirror.ends_with_copy = named.any(|it| it.kind.contains(MapType::FROM));
                mirror.is_transient =
                    context.construct.is_some_and(|it| it.kind == ConstructKind::Target);
                mirror.born_in = construct.number;
            }
            mapping::Storage::Global => {
                (subject.variable, mirror.is_global) = (mapping.variable, true)
            }
            mapping::Storage::Associated => {}
        }
        self.memory.add_mirror(mirror);
    }

    fn on_found(
        &mut self,
        context: &Context,
        item: &Item,
        mapping: &Mapping,
        entering: bool,
        is_last: bool,
    ) {
        let construct = self.host.construct(context);
        construct.roots.extend(entering.then_some(start_of(mapping)));
        let Some(block) = self.memory.find_mut(start_of(mapping)) else { return };
        let Some(mirror) = block.mirrors.iter_mut().find(|it| it.host == mapping.host) else {
            return;
        };
        let Some(part) = item.range.intersection(mapping.host) else { return };
        let is_update = context.construct.is_some_and(|it| it.kind == ConstructKind::Update);
        if !entering && !is_update {
            mirror.released_as = Some(item.variable).filter(|it| it.is_known());
        }
        if mirror.born_in != 0 && mirror.born_in == construct.number {
            block.is_mapped_by_members |= entering && part != mapping.host;
            if entering
                && item.variable.is_known()
                && block.members.len() < MOST_MEMBERS
                && (part != mapping.host || !block.subject.variable.is_known())
            {
                let start = mapping.translate(part.begin).on_host().0;
                block.members.push((start..start + part.bytes(), item.variable));
            }
            return;
        }
        if is_update || item.kind.intersects(MapType::ALWAYS | MapType::IMPLICIT) {
            return;
        }
        if entering && item.kind.contains(MapType::TO) {
            mirror.idle_to = Some((context.location(), item.variable));
        } else if !entering && !is_last && item.kind.contains(MapType::FROM) {
            mirror.idle_from = Some(context.location());
        }
    }

    fn on_removed(&mut self, context: &Context, mapping: &Mapping) {
        let Some(block) = self.memory.find_mut(start_of(mapping)) else { return };
        let Some(index) = block.mirrors.iter().position(|it| it.host == mapping.host) else {
            return;
        };
        let mirror = block.mirrors.swap_remove(index);
        self.memory.forget_mirror(&mirror);
        let block = self.memory.find(start_of(mapping));
        let Some(block) =
            block.filter(|it| it.subject.storage == Storage::Mapped && !mirror.is_explained)
        else {
            return;
        };
        let (site, kernel) = (
            explain::last_writer(block).map(|it| it.site),
            block.kernel.as_ref().map(|it| &it.symbol),
        );
        let key = key_of((Kind::LostResult, block.subject.identity(), site, kernel));
        let removed_at = self.host.position(context);
        if let Some(lost) = mirror.unsaved_results() {
            self.log.add(key, 1, || explain::lost_result(block, &mirror, &lost, &removed_at));
            if block.writing_launches > 1 {
                self.host.evolving_inputs.insert(key, mirror.born_in);
            }
        }
        if hooks::has_instrumented_code() {
            self.host.accesses.keep_lost(block, &mirror, &removed_at, key);
        }
    }

    /// Notes what is still mapped as the program ends.
    pub(super) fn note_leftovers(&mut self, live: &[LiveMapping]) {
        // State that kernels carry from step to step is no result, if the program keeps another that is.
        for (key, _) in
            self.host.evolving_inputs.iter().filter(|it| *it.1 < self.host.last_saved_array)
        {
            self.log.revise(key).into_iter().for_each(explain::excuse_evolving_input);
        }
        for mapping in live {
            let block =
                self.memory.find(mapping.device).filter(|it| it.subject.storage == Storage::Mapped);
            let mirror = block.and_then(|it| it.mirrors.first());
            if mirror.is_some_and(|it| it.is_descriptor) {
                continue;
            }
            let has_results = mirror.and_then(Mirror::unsaved_results).is_some();
            let key = (Kind::StillMapped, mapping.variable, mapping.mapped_at, has_results);
            self.log.add(key, 1, || Some(explain::still_mapped(mapping, has_results)));
        }
        for block in self.memory.live_blocks().filter(|it| it.subject.storage == Storage::Global) {
            let mirror =
                block.mirrors.first().filter(|it| it.idle_from.is_some() && !it.is_explained);
            if let Some((mirror, lost)) = mirror.and_then(|it| Some((it, it.unsaved_results()?))) {
                let key = (Kind::LostResult, block.subject.identity());
                self.log
                    .add(key, 1, || explain::lost_result(block, mirror, &lost, &Position::Unknown));
            }
        }
    }
}
