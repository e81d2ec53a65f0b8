//! Follows what the host does: it gives the virtual GPU its memory, and keeps the shadow in step with
//! each mapping and copy.

mod ledger;
mod mappings;
mod transfers;

use std::ptr;
use std::sync::Arc;

use ferry_runtime::abi::environment::ExecutionMode;
use ferry_runtime::mapping::{Item, MappingEvent};
use ferry_runtime::plugin::{self, DeviceAddr, MemoryKind};
use ferry_runtime::{
    Allocation, Context, Device, Event, Interceptor, KernelLaunch, Observer, Operation, PluginKind,
    Purpose, Result, Runtime,
};
use rustc_hash::FxHashMap;

use crate::kernel::{KernelName, Launch};
use crate::memory::Storage;
use crate::memory::state::{UNSET, VALID};
use crate::place::Place;
use crate::report::Kind;
use crate::{Checker, checker, explain};

/// A private copy up to this size is searched for pointers, as a descriptor or a lambda has.
const SEARCHED_PRIVATE_BYTES: usize = 1024;

#[derive(Default)]
pub struct HostState {
    /// The devices whose memory is ours, by number. Each carries out one construct at a time.
    devices: FxHashMap<usize, Construct>,
    constructs: u64,
    /// Whether the host has no data of its own.
    pub is_replay: bool,
    ledger: ledger::Ledger,
}

/// The construct that a device is carrying out.
#[derive(Default)]
struct Construct {
    number: u64,
    items: Vec<Item>,
    /// An address in each block that it has made or found.
    roots: Vec<usize>,
    /// The mappings that it has made.
    created: usize,
    /// Where the block that is being freed is freed.
    freeing: Option<Place>,
}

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
        let number = context.device.number();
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
            Event::ConstructEnd => self.host.devices.entry(number).or_default().number = 0,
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

    fn before_launch(&mut self, context: &Context, launch: &KernelLaunch) {
        let main_thread =
            launch.grid.threads[0].saturating_sub(1) & !(launch.kernel.limits().warp_size - 1);
        let kernel = Arc::new(KernelName {
            symbol: launch.kernel.name().to_owned(),
            location: context.location(),
            main_thread: (launch.kernel.mode() == ExecutionMode::GENERIC).then_some(main_thread),
        });
        let construct = self.host.construct(context);
        let (items, mut roots) = (construct.items.clone(), construct.roots.clone());
        let words = |bytes: &[u8]| {
            Vec::from_iter(bytes.as_chunks().0.iter().map(|&it| usize::from_ne_bytes(it)))
        };
        let blocks = construct.roots.iter().filter_map(|&root| self.memory.find(root));
        for private in blocks.filter(|it| it.subject.storage == Storage::Private && it.is_live()) {
            let extent = &private.subject.extent;
            // SAFETY: the block is live, and no kernel of its device is running.
            roots.extend(words(unsafe {
                std::slice::from_raw_parts(
                    extent.start as *const u8,
                    extent.len().min(SEARCHED_PRIVATE_BYTES),
                )
            }));
        }
        roots.extend(words(&launch.arguments));

        // The only name that memory from `omp_target_alloc` ever gets is a kernel's.
        for item in items.iter().filter(|it| it.variable.is_known()) {
            let block = self
                .memory
                .find_mut(item.base.0)
                .filter(|it| it.subject.storage == Storage::Explicit);
            block
                .filter(|it| !it.subject.variable.is_known())
                .into_iter()
                .for_each(|it| it.subject.variable = item.variable);
        }
        let blocks = self.memory.reachable(roots);
        self.memory.mark_host_changes(context.device.number(), &blocks);
        for (ordinal, &key) in blocks.iter().enumerate() {
            let Some(block) = self.memory.find_mut(key) else { continue };
            (block.kernel, block.subject.ordinal) = (Some(Arc::clone(&kernel)), ordinal);
        }
        Launch::announce(kernel, launch.kernel.mode().is_empty(), items, blocks);
    }
}

impl HostState {
    fn construct(&mut self, context: &Context) -> &mut Construct {
        self.devices.entry(context.device.number()).or_default()
    }
}

/// Takes over the memory of each virtual GPU.
pub fn intercept(
    device: &'static Device,
    _: &Arc<dyn plugin::Device>,
) -> Result<Option<Box<dyn Interceptor>>> {
    if device.kind() != PluginKind::Vgpu {
        return Ok(None);
    }
    checker().host.devices.insert(device.number(), Construct::default());
    Ok(Some(Box::new(Allocator(device.number()))))
}

struct Allocator(usize);

impl Interceptor for Allocator {
    fn allocate(&self, request: &Allocation) -> plugin::Result<DeviceAddr> {
        let (storage, state) = match request.purpose {
            Purpose::Mapping => (Storage::Mapped, UNSET),
            Purpose::Private => (Storage::Private, VALID),
            // The host writes other kinds of memory directly.
            Purpose::Explicit if request.kind == MemoryKind::Device => (Storage::Explicit, UNSET),
            Purpose::Explicit => (Storage::Explicit, VALID),
            _ => (Storage::Scratch, VALID),
        };
        let habit = (storage != Storage::Explicit).then_some((request.host.0, request.bytes));
        let memory = &mut checker().memory;
        let block = memory
            .allocate(storage, request.bytes, state, habit)
            .ok_or(plugin::Error::OutOfMemory)?;
        Ok(DeviceAddr(block.subject.extent.start as u64))
    }

    unsafe fn free(&self, allocation: &Allocation) -> plugin::Result<()> {
        let checker = &mut *checker();
        let place = checker.host.devices.get_mut(&self.0).and_then(|it| it.freeing.take());
        checker.memory.free(
            allocation.address.on_host().0,
            allocation.bytes,
            place.unwrap_or(Place::Unknown),
        );
        Ok(())
    }
}
