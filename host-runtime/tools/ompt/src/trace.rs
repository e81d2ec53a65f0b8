//! One device's trace: records of finished work, in buffers that the tool lends.
//!
//! A record is written when its work has finished, so a buffer never has gaps. Each buffer goes back
//! once, whole and owned, on the thread that fills or flushes it.

use std::cell::Cell;
use std::ffi::{c_int, c_uint};
use std::ptr;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU32};
use std::sync::{Mutex, Once};

use ferry_runtime::plugin::{HostAddr, Timestamp};
use ferry_runtime::{Context, Event, Interval, KernelLaunch, Tool};

use crate::abi::{
    self, CompleteBuffer, DataRecord, Id, KernelRecord, Payload, Record, RequestBuffer, TargetKind,
    TargetRecord,
};
use crate::data_operation::DataOperation;
use crate::{Caller, lock};

/// What can be traced, in the order of [`EVENTS`].
#[derive(Clone, Copy)]
enum Traced {
    Target,
    DataOperation,
    Submit,
}

const EVENTS: [[c_uint; 2]; 3] = [abi::TARGET, abi::DATA_OPERATION, abi::SUBMIT];

pub struct Trace {
    device: c_int,
    /// For each of [`EVENTS`], the number under which the tool enabled it, or 0.
    enabled: [AtomicU32; 3],
    is_started: AtomicBool,
    is_paused: AtomicBool,
    /// Held across the tool's buffer callbacks, so that a flush returns only after earlier deliveries.
    buffers: Mutex<Option<Buffers>>,
}

struct Buffers {
    request: RequestBuffer,
    complete: CompleteBuffer,
    /// The buffer being filled, or null.
    start: HostAddr,
    capacity: usize,
    length: usize,
}

/// Who submitted something.
#[derive(Clone, Copy)]
pub struct Origin {
    thread: Id,
    target: Id,
    operation: Id,
    caller: Caller,
}

impl Origin {
    pub fn on_this_thread(target: Id, operation: Id, caller: Caller) -> Self {
        thread_local! {
            // SAFETY: `gettid` only answers.
            static THREAD: Id = unsafe { libc::gettid() } as Id;
        }
        Self { thread: THREAD.with(|&id| id), target, operation, caller }
    }
}

/// Makes the runtime time its operations, which it need not do for a tool that never traces.
struct Timing;

impl Tool for Timing {
    fn on_event(&self, _: &Context, _: &Event<'_>) {}

    fn wants_timing(&self) -> bool {
        true
    }
}

impl Trace {
    pub fn new(device: c_int) -> Self {
        Self {
            device,
            enabled: Default::default(),
            is_started: AtomicBool::new(false),
            is_paused: AtomicBool::new(false),
            buffers: Mutex::new(None),
        }
    }

    pub fn is_on(&self) -> bool {
        self.is_started.load(Relaxed) && !self.is_paused.load(Relaxed)
    }

    /// Turns the records for `event` on or off; all of them if it is 0.
    pub fn select(&self, event: c_uint, enable: bool) -> c_int {
        let chosen =
            EVENTS.iter().zip(&self.enabled).filter(|(it, _)| event == 0 || it.contains(&event));
        let chosen = chosen.map(|(forms, enabled)| {
            enabled.store(if enable { event.max(forms[0]) } else { 0 }, Relaxed);
        });
        match chosen.count() {
            _ if !enable => abi::SET_ALWAYS,
            0 => abi::SET_NEVER,
            1 => abi::SET_ALWAYS,
            _ => abi::SET_SOMETIMES,
        }
    }

    pub fn start(&self, request: RequestBuffer, complete: CompleteBuffer) -> bool {
        static TIMING: Once = Once::new();
        TIMING.call_once(|| ferry_runtime::attach(&Timing));
        self.with_buffers(|buffers| {
            self.deliver(buffers);
            *buffers =
                Some(Buffers { request, complete, start: HostAddr::NULL, capacity: 0, length: 0 });
            self.is_paused.store(false, Relaxed);
            self.is_started.store(true, Relaxed);
        })
    }

    pub fn pause(&self, pause: bool) {
        self.is_paused.store(pause, Relaxed);
    }

    pub fn flush(&self) {
        self.with_buffers(|buffers| self.deliver(buffers));
    }

    pub fn stop(&self) {
        self.is_started.store(false, Relaxed);
        self.flush();
    }

    pub fn target(&self, kind: TargetKind, endpoint: c_int, task: Id, origin: Origin) {
        let (device, caller) = (self.device, origin.caller.address());
        let target = TargetRecord { kind, endpoint, device, task, target: origin.target, caller };
        self.add(Traced::Target, Timestamp::now(), origin, Payload { target });
    }

    pub fn data(&self, operation: DataOperation, time: Interval, origin: Origin) {
        let data = DataRecord {
            operation: origin.operation,
            kind: operation.kind,
            source: operation.source.0,
            source_device: operation.source.1,
            destination: operation.destination.0,
            destination_device: operation.destination.1,
            bytes: operation.bytes,
            end_time: time.end.0,
            caller: origin.caller.address(),
        };
        self.add(Traced::DataOperation, time.start, origin, Payload { data });
    }

    pub fn kernel(&self, launch: &KernelLaunch, time: Interval, origin: Origin) {
        let kernel = KernelRecord {
            operation: origin.operation,
            requested_teams: launch.request.teams[0],
            granted_teams: launch.grid.teams.into_iter().fold(1, u32::saturating_mul),
            end_time: time.end.0,
        };
        self.add(Traced::Submit, time.start, origin, Payload { kernel });
    }

    /// Adds a record. It is dropped if the tool has no room.
    fn add(&self, traced: Traced, time: Timestamp, origin: Origin, payload: Payload) {
        let event = self.enabled[traced as usize].load(Relaxed);
        if event == 0 {
            return;
        }
        let record =
            Record { event, time: time.0, thread: origin.thread, target: origin.target, payload };
        self.with_buffers(|buffers| {
            let Some(open) = buffers.as_mut().filter(|_| self.is_started.load(Relaxed)) else {
                return;
            };
            if open.start.is_null() {
                let (mut start, mut bytes) = (ptr::null_mut(), 0);
                // SAFETY: the tool fills in both.
                unsafe { (open.request)(self.device, &mut start, &mut bytes) };
                open.start = HostAddr::of(start);
                open.capacity = if start.is_null() { 0 } else { bytes / size_of::<Record>() };
            }
            if open.length < open.capacity {
                // SAFETY: the buffer is ours, and has room. The tool chose its alignment.
                unsafe { open.start.as_ptr::<Record>().add(open.length).write_unaligned(record) };
                open.length += 1;
            }
            if open.length == open.capacity {
                self.deliver(buffers);
            }
        });
    }

    fn deliver(&self, buffers: &mut Option<Buffers>) {
        let Some(open) = buffers.as_mut().filter(|it| !it.start.is_null()) else { return };
        let (start, length) = (std::mem::take(&mut open.start), std::mem::take(&mut open.length));
        let cursor = if length == 0 { 0 } else { start.0 as u64 };
        // SAFETY: the buffer is the tool's again, and holds that many records.
        unsafe {
            (open.complete)(self.device, start.as_ptr(), length * size_of::<Record>(), cursor, 1)
        };
    }

    /// Does nothing, and returns false, inside one of the tool's buffer callbacks.
    fn with_buffers(&self, work: impl FnOnce(&mut Option<Buffers>)) -> bool {
        thread_local! {
            static IS_INSIDE: Cell<bool> = const { Cell::new(false) };
        }
        if IS_INSIDE.replace(true) {
            return false;
        }
        work(&mut lock(&self.buffers));
        IS_INSIDE.set(false);
        true
    }
}
