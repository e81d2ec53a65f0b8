//! The callbacks for constructs and their operations.

use std::collections::VecDeque;
use std::ffi::{c_int, c_uint};
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicPtr, AtomicU64, AtomicUsize};
use std::sync::{LazyLock, Mutex};
use std::{mem, ptr};

use ferry_runtime::abi::map_type::MapType;
use ferry_runtime::mapping::{Item, Mapping, MappingEvent, Storage};
use ferry_runtime::plugin::{HostAddr, Timestamp};
use ferry_runtime::{ConstructKind, Context, Event, Interval, Operation, OperationId, PerQueue};

use crate::abi::{self, Address, BEGIN, Data, DataKind, END, Id, TargetKind};
use crate::data_operation::DataOperation;
use crate::handle::Handle;
use crate::tool::{self, Tool};
use crate::trace::Origin;
use crate::{Caller, announce_devices, lock, retire_devices};

struct Regions(PerQueue<Region>);

/// What a queue is doing. The tool gets pointers to the atomics, and writes through them.
#[derive(Default)]
struct Region {
    target_data: AtomicU64,
    operation_id: AtomicU64,
    task_data: AtomicPtr<Data>,
    target_task_data: AtomicPtr<Data>,
    /// The region's id in trace records, which is the tool's if it gave one.
    traced_id: AtomicU64,
    caller: AtomicUsize,
    /// Those that `target_map` has yet to report.
    items: Mutex<Vec<Item>>,
    /// The source that the tool is shown for a fill.
    pattern: Mutex<Vec<u8>>,
    /// Traced operations that have not finished, oldest first.
    unfinished: Mutex<VecDeque<(OperationId, Origin)>>,
}

/// One event, with all that it takes to tell the tool of it.
#[derive(Clone, Copy)]
struct Telling<'a> {
    tool: &'static Tool,
    handle: &'static Handle,
    context: &'a Context,
    region: &'a Region,
}

pub fn attach() {
    static REGIONS: LazyLock<Regions> = LazyLock::new(|| Regions(PerQueue::default()));
    ferry_runtime::attach(&*REGIONS);
}

fn new_id() -> Id {
    static NEXT: AtomicU64 = AtomicU64::new(1);
    NEXT.fetch_add(1, Relaxed)
}

/// `id`, or a new one if the tool gave none.
fn or_new(id: &AtomicU64) -> Id {
    Some(id.load(Relaxed)).filter(|&id| id != 0).unwrap_or_else(new_id)
}

impl ferry_runtime::Tool for Regions {
    fn on_event(&self, context: &Context, event: &Event<'_>) {
        if let Event::DeviceStarted = event {
            announce_devices();
        }
        let Some((tool, handle)) = tool::active().zip(Handle::of(context.device)) else { return };
        let outside = Region::default();
        let telling =
            Telling { tool, handle, context, region: self.0.get(context).unwrap_or(&outside) };
        match *event {
            Event::ImageLoaded(image) => handle.loaded(image),
            Event::ImageUnloaded(image) => handle.unloaded(image),
            Event::ConstructBegin(items) => telling.begin(items),
            Event::ConstructEnd => telling.end(),
            Event::Submitting(id, operation) => telling.submitting(id, operation),
            Event::Submitted(_, operation) => telling.operation(END, operation),
            Event::Completed { id, operation, start, end } => {
                telling.completed(id, operation, Interval { start, end });
            }
            Event::Mapping(MappingEvent::Created(it)) if it.storage == Storage::Associated => {
                telling.association(DataKind::Associate, it);
            }
            Event::Mapping(MappingEvent::Removed(it)) if it.storage == Storage::Associated => {
                telling.association(DataKind::Disassociate, it);
            }
            _ => {}
        }
    }

    fn on_shutdown(&self, _: bool) {
        retire_devices();
    }
}

impl Telling<'_> {
    fn begin(self, items: &[Item]) {
        let Self { tool, region, .. } = self;
        let ask = |get: Option<unsafe extern "C" fn() -> _>| {
            // SAFETY: both take nothing, and this thread is running the construct's task.
            get.map_or(ptr::null_mut(), |f| unsafe { f() })
        };
        region.task_data.store(ask(tool.task_data), Relaxed);
        region.target_task_data.store(ask(tool.target_task_data), Relaxed);
        region.caller.store(Caller::find().0, Relaxed);
        region.target_data.store(if tool.target_emi.is_some() { 0 } else { new_id() }, Relaxed);
        self.target(BEGIN);

        let kind = self.context.construct.map(|construct| construct.kind);
        if (tool.map.is_some() || tool.map_emi.is_some()) && kind != Some(ConstructKind::Update) {
            let mapped = items.iter().filter(|item| item.names_storage() && !item.range.is_empty());
            lock(&region.items).extend(mapped);
        }
        if kind == Some(ConstructKind::ExitData) {
            self.map(abi::MAP_RELEASE);
        }
    }

    fn end(self) {
        self.map(abi::MAP_ALLOC);
        self.target(END);
        self.region.target_data.store(0, Relaxed);
        self.region.traced_id.store(0, Relaxed);
        self.region.target_task_data.store(ptr::null_mut(), Relaxed);
    }

    fn target(self, endpoint: c_int) {
        let Self { tool, handle, region, .. } = self;
        let kind = match self.context.construct.map(|construct| construct.kind) {
            Some(ConstructKind::EnterData) => TargetKind::EnterData,
            Some(ConstructKind::ExitData) => TargetKind::ExitData,
            Some(ConstructKind::Update) => TargetKind::Update,
            _ => TargetKind::Target,
        };
        let (task, data) = (region.task_data.load(Relaxed), &region.target_data);
        let (device, caller) = (handle.number(), self.caller().address());
        // SAFETY: the tasks' data last as long as the construct, and the region's is static.
        let task_id = unsafe {
            if let Some(target) = tool.target_emi {
                let target_task = region.target_task_data.load(Relaxed);
                target(kind, endpoint, device, task, target_task, data.as_ptr(), caller);
            } else if let Some(target) = tool.target {
                target(kind, endpoint, device, task, data.load(Relaxed), caller);
            }
            task.as_ref().copied().unwrap_or(0)
        };
        if handle.trace.is_on() {
            if endpoint == BEGIN {
                region.traced_id.store(or_new(data), Relaxed);
            }
            handle.trace.target(kind, endpoint, task_id, self.origin(0));
        }
    }

    /// Reports the items once, while they are mapped. Those that are not copied get `plain`.
    fn map(self, plain: c_uint) {
        let items = mem::take(&mut *lock(&self.region.items));
        if items.is_empty() {
            return;
        }
        let on_device = |item: &Item| self.handle.device.table().translate(item.range.begin);
        let address = |address: HostAddr| address.as_ptr::<u8>() as Address;
        let mut hosts = Vec::from_iter(items.iter().map(|item| address(item.range.begin)));
        let mut devices = Vec::from_iter(
            items.iter().map(|it| address(on_device(it).unwrap_or_default().on_host())),
        );
        let mut sizes = Vec::from_iter(items.iter().map(|item| item.range.bytes()));
        let mut flags = Vec::from_iter(items.iter().map(|item| map_flags(item.kind, plain)));
        let (hosts, devices) = (hosts.as_mut_ptr(), devices.as_mut_ptr());
        let (sizes, flags) = (sizes.as_mut_ptr(), flags.as_mut_ptr());
        let (data, count, caller) =
            (&self.region.target_data, items.len() as c_uint, self.caller().address());
        // SAFETY: each list has `count` elements.
        unsafe {
            if let Some(map) = self.tool.map_emi {
                map(data.as_ptr(), count, hosts, devices, sizes, flags, caller);
            } else if let Some(map) = self.tool.map {
                map(data.load(Relaxed), count, hosts, devices, sizes, flags, caller);
            }
        }
    }

    fn submitting(self, id: OperationId, operation: &Operation) {
        let Self { tool, region, .. } = self;
        if self.context.construct.is_none() {
            region.caller.store(Caller::find().0, Relaxed);
        }
        match *operation {
            Operation::Launch(_) => self.map(abi::MAP_ALLOC),
            Operation::Fill { value, bytes, .. }
                if tool.data.is_some() || tool.data_emi.is_some() =>
            {
                *lock(&region.pattern) = vec![value; bytes];
            }
            _ => {}
        }
        self.operation(BEGIN, operation);
        if self.handle.trace.is_on() {
            lock(&region.unfinished).push_back((id, self.origin(or_new(&region.operation_id))));
        }
    }

    fn operation(self, endpoint: c_int, operation: &Operation) {
        if let Operation::Launch(launch) = operation {
            return self.submit(endpoint, launch.request.teams[0]);
        }
        let pattern = lock(&self.region.pattern);
        let source = if pattern.is_empty() { HostAddr::NULL } else { HostAddr::of(&pattern[..]) };
        drop(pattern);
        if let Some(operation) = DataOperation::of(self.handle.device, operation, source) {
            self.data(endpoint, operation);
        }
        if endpoint == END && !source.is_null() {
            *lock(&self.region.pattern) = Vec::new();
        }
    }

    fn submit(self, endpoint: c_int, teams: c_uint) {
        let Self { tool, region, .. } = self;
        let id = self.operation_id(endpoint, tool.submit_emi.is_none() && tool.submit.is_some());
        // SAFETY: the pointers are to the region's own fields.
        unsafe {
            if let Some(submit) = tool.submit_emi {
                submit(endpoint, region.target_data.as_ptr(), id.as_ptr(), teams);
            } else if let Some(submit) = tool.submit.filter(|_| endpoint == BEGIN) {
                submit(region.target_data.load(Relaxed), id.load(Relaxed), teams);
            }
        }
    }

    fn data(self, endpoint: c_int, operation: DataOperation) {
        let Self { tool, region, .. } = self;
        let DataOperation { kind, source: from, destination: to, bytes } = operation;
        let id = self.operation_id(endpoint, tool.data_emi.is_none() && tool.data.is_some());
        let (target, caller) = (&region.target_data, self.caller().address());
        // SAFETY: the pointers are to the region's own fields, and to its task's.
        unsafe {
            if let Some(data) = tool.data_emi {
                let (task, target, id) =
                    (region.target_task_data.load(Relaxed), target.as_ptr(), id.as_ptr());
                data(endpoint, task, target, id, kind, from.0, from.1, to.0, to.1, bytes, caller);
            } else if let Some(data) = tool.data.filter(|_| endpoint == BEGIN) {
                let (target, id) = (target.load(Relaxed), id.load(Relaxed));
                data(target, id, kind, from.0, from.1, to.0, to.1, bytes, caller);
            }
        }
    }

    /// The operation's id. It is ours to give in the plain form, and the tool's in the other.
    fn operation_id(&self, endpoint: c_int, is_ours: bool) -> &AtomicU64 {
        if endpoint == BEGIN {
            self.region.operation_id.store(if is_ours { new_id() } else { 0 }, Relaxed);
        }
        &self.region.operation_id
    }

    fn association(self, kind: DataKind, mapping: &Mapping) {
        self.region.caller.store(Caller::find().0, Relaxed);
        let operation = DataOperation::association(kind, self.handle.device, mapping);
        self.data(BEGIN, operation);
        self.data(END, operation);
        if self.handle.trace.is_on() {
            let (now, origin) = (Timestamp::now(), self.origin(or_new(&self.region.operation_id)));
            self.handle.trace.data(operation, Interval { start: now, end: now }, origin);
        }
    }

    fn completed(self, id: OperationId, operation: &Operation, time: Interval) {
        let mut unfinished = lock(&self.region.unfinished);
        let position = unfinished.iter().position(|(other, _)| *other == id);
        let Some((_, origin)) = position.and_then(|position| unfinished.remove(position)) else {
            return;
        };
        drop(unfinished);
        if let Operation::Launch(launch) = operation {
            self.handle.trace.kernel(launch, time, origin);
        } else if let Some(it) = DataOperation::of(self.handle.device, operation, HostAddr::NULL) {
            self.handle.trace.data(it, time, origin);
        }
    }

    fn caller(self) -> Caller {
        Caller(self.region.caller.load(Relaxed))
    }

    fn origin(self, operation: Id) -> Origin {
        Origin::on_this_thread(self.region.traced_id.load(Relaxed), operation, self.caller())
    }
}

fn map_flags(kind: MapType, plain: c_uint) -> c_uint {
    let flag = |bit: MapType, flag: c_uint| if kind.contains(bit) { flag } else { 0 };
    let action = flag(MapType::TO, abi::MAP_TO)
        | flag(MapType::FROM, abi::MAP_FROM)
        | flag(MapType::DELETE, abi::MAP_DELETE);
    (if action == 0 { plain } else { action }) | flag(MapType::IMPLICIT, abi::MAP_IMPLICIT)
}
