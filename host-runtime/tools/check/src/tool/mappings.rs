//! The life of a mapping on the virtual GPU.

use ferry_runtime::abi::map_type::MapType;
use ferry_runtime::mapping::{self, Item, Mapping, MappingEvent};
use ferry_runtime::{ConstructKind, Context};

use crate::checker::Checker;
use crate::explain::{self, LiveMapping};
use crate::memory::{Block, Memory, Mirror, Storage, shadow};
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
            MappingEvent::Attached { pointer, holder } => {
                if let Some(mirror) = mirror_of(&mut self.memory, holder) {
                    mirror.targets.insert(pointer.host.begin.0, pointer.target.on_host().0);
                }
            }
            MappingEvent::UpdateSkipped { partly_in: Some(held), .. } => {
                self.memory
                    .for_mirror_of(context.device.number(), held, |it| it.is_explained = true);
            }
            MappingEvent::Removed(mapping) => self.on_removed(context, mapping),
            _ => {}
        }
    }

    fn on_created(&mut self, context: &Context, mapping: &Mapping) {
        let (start, construct) = (start_of(mapping), self.host.construct(context));
        let mut mirror = Mirror::new(context.device.number(), mapping.host, start);
        let Some(Block { subject, .. }) = self.memory.find_mut(start) else { return };
        match mapping.storage {
            mapping::Storage::Allocated { .. } => {
                shadow::fill(subject.extent.start..start, 0);
                (subject.extent, subject.ordinal) = (mirror.extent(), construct.created);
                subject.origin = mapping.translate(mapping.base).on_host().0;
                construct.created += 1;
                let item =
                    construct.items.iter().take(MOST_MEMBERS).find(|it| it.range == mapping.host);
                mirror.is_implicit = item.is_some_and(|it| it.kind.contains(MapType::IMPLICIT));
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
        let is_update = context.construct.is_some_and(|it| it.kind == ConstructKind::Update);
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
        if block.subject.storage != Storage::Mapped || mirror.is_explained {
            return;
        }
        if let Some(lost) = mirror.unsaved_results() {
            let writer = explain::last_writer(block);
            let (site, kernel) =
                (writer.map(|it| it.site), block.kernel.as_ref().map(|it| &it.symbol));
            let key = (Kind::LostResult, block.subject.identity(), site, kernel);
            let removed_at = Position::directive(context.location());
            self.log.add(key, 1, || explain::lost_result(block, &mirror, &lost, &removed_at));
        }
    }

    /// Notes what is still mapped as the program ends.
    pub(super) fn note_leftovers(&mut self, live: &[LiveMapping]) {
        for mapping in live {
            let block =
                self.memory.find(mapping.device).filter(|it| it.subject.storage == Storage::Mapped);
            let has_results = block.and_then(|it| it.mirrors.first()?.unsaved_results()).is_some();
            let key = (Kind::StillMapped, mapping.variable, mapping.mapped_at);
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
