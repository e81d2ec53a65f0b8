//! The timeline, with what it takes to tell which copies and allocations were needless.
//!
//! - Copies get their addresses and fingerprints, and kernels the memory that they were given.
//! - Memory that kernels or libraries can reach in other ways is marked when that begins.
//! - A kernel may write to data that was only mapped `to`, and then sending the same bytes again is
//!   needed. So now and then the device's copy is read back, just before it is replaced or dropped.

mod blocks;
mod fingerprint;
mod places;
mod schedule;

use std::sync::Mutex;
use std::{mem, slice};

use blocks::{Blocks, Reach};
use ferry_runtime::abi::map_type::MapType;
use ferry_runtime::mapping::{HostRange, Item, Mapping, MappingEvent, Storage};
use ferry_runtime::plugin::{DeviceAddr, MemoryKind};
use ferry_runtime::{
    Allocation, ConstructKind, Context, Device, Event, Interval, KernelLaunch, LoadedImage,
    Operation, PerQueue, Profiler, Purpose, Transfer,
};
use places::Places;
use schedule::{Schedule, Scrutiny};

use crate::line::Line;
use crate::lock;
use crate::timeline::Timeline;
use crate::writer::Subject;

/// Smaller items draw no advice.
const SMALLEST_BYTES: usize = 1024;

pub struct Evidence {
    timeline: Timeline,
    schedule: Mutex<Schedule>,
    blocks: Mutex<Blocks>,
    constructs: PerQueue<Mutex<Construct>>,
    places: Places,
}

/// What the current construct's items say about the use of memory.
#[derive(Default)]
struct Construct {
    items: Vec<Item>,
    lends: bool,
    deletes: bool,
    /// Where its empty items, which are pointers, lead.
    pointees: Vec<DeviceAddr>,
}

#[derive(Default)]
pub enum Token {
    #[default]
    Nothing,
    /// Taken at submission, as results may have replaced the source before the copy is waited for.
    Send { sample: u64, hash: Option<u64> },
    Fetch {
        in_full: bool,
        /// A sample of the host's bytes, before the copy replaces them.
        before: u64,
    },
    /// The blocks that a kernel is given.
    Uses(Vec<DeviceAddr>),
}

impl Token {
    /// The sample and the hash of a finished copy, and the sample of what it replaced on the host.
    ///
    /// # Safety
    /// As [`on_host`].
    unsafe fn fingerprints(&self, transfer: &Transfer) -> [Option<u64>; 3] {
        match *self {
            Self::Send { sample, hash } => [Some(sample), hash, None],
            Self::Fetch { in_full, before } => {
                // SAFETY: the same contract.
                let contents = unsafe { on_host(transfer) };
                let hash = in_full.then(|| fingerprint::hash(contents));
                [Some(fingerprint::sample(contents)), hash, Some(before)]
            }
            _ => [None; 3],
        }
    }
}

impl Evidence {
    pub fn new(timeline: Timeline, is_exact: bool) -> Self {
        Self {
            timeline,
            schedule: Mutex::new(Schedule::new(is_exact)),
            blocks: Mutex::default(),
            constructs: PerQueue::default(),
            places: Places::new(),
        }
    }

    /// Writes a piece of evidence on the memory at `address`.
    fn note(
        &self,
        context: &Context,
        subject: Subject,
        address: DeviceAddr,
        more: impl FnOnce(&mut Line),
    ) {
        let arguments = |line: &mut Line| more(line.argument("address", address.0));
        self.timeline.write(|writer| writer.evidence(context, subject, arguments));
    }

    fn widen(&self, context: &Context, address: DeviceAddr, reach: Reach) {
        let mut blocks = lock(&self.blocks);
        let block = blocks.holding(context.device, address);
        let Some(block) = block.filter(|block| block.reach < reach) else { return };
        block.reach = reach;
        let start = block.start;
        drop(blocks);
        let what = if reach == Reach::Anyone { "lend" } else { "attach" };
        self.note(context, Subject::bare(what, context), start, |_| {});
    }

    /// Looks at the items of the construct once they are mapped. Returns what a kernel is given.
    fn follow_items(&self, context: &Context) -> Vec<DeviceAddr> {
        let Some(construct) = self.constructs.get(context) else { return Vec::new() };
        let (mut construct, table) = (lock(construct), context.device.table());
        let mut given = mem::take(&mut construct.pointees);
        for item in mem::take(&mut construct.items) {
            let Some(address) = table.translate(item.range.begin) else { continue };
            let is_pointee = item.kind.intersects(MapType::ATTACH | MapType::POINTER_AND_OBJECT);
            // A lambda's captures and a private pointer are written into the kernel's own copies.
            let is_direct = MapType::KERNEL_PARAMETER | MapType::LITERAL | MapType::PRIVATE;
            if construct.lends || item.kind.intersects(is_direct) {
                given.push(address);
            }
            if is_pointee && table.is_present(item.base) {
                self.widen(context, address, Reach::Kernels);
            }
        }
        if construct.lends {
            given.drain(..).for_each(|address| self.widen(context, address, Reach::Anyone));
        }
        let mut blocks = lock(&self.blocks);
        given.retain_mut(|it| {
            blocks.holding(context.device, *it).map(|block| *it = block.start).is_some()
        });
        given.sort_unstable();
        given.dedup();
        given
    }

    fn read_back(&self, context: &Context, transfer: &Transfer) {
        // SAFETY: the memory is about to be copied to, or its mapping has yet to let go of it.
        let hash =
            unsafe { fingerprint::hash_on_device(context.device, transfer.device, transfer.bytes) };
        // A broken device fails the program's own work, with a better message.
        let Ok(hash) = hash else { return };
        self.note(context, Subject::bare("read back", context), transfer.device, |line| {
            describe(line, HostRange::new(transfer.host, transfer.bytes)).argument("hash", hash);
        });
    }

    fn on_mapping(&self, context: &Context, event: &MappingEvent<'_>) {
        match *event {
            MappingEvent::Found { item, mapping, entering: true, .. } if item.range.is_empty() => {
                if let Some(construct) = self.constructs.get(context) {
                    lock(construct).pointees.push(mapping.device);
                }
            }
            MappingEvent::Created(mapping) if mapping.storage == Storage::Associated => {
                self.widen(context, mapping.device, Reach::Anyone);
            }
            MappingEvent::Created(mapping)
                if mapping.storage == Storage::Global && mapping.host.bytes() >= SMALLEST_BYTES =>
            {
                let Mapping { host, device: address, variable, .. } = *mapping;
                lock(&self.blocks).insert(context.device, address, host.bytes(), Reach::Kernels);
                let subject = Subject { variable, ..Subject::bare("declare", context) };
                self.note(context, subject, address, |line| _ = describe(line, host));
            }
            MappingEvent::Removed(mapping) if mapping.host.bytes() >= SMALLEST_BYTES => {
                let due = lock(&self.blocks)
                    .holding(context.device, mapping.device)
                    .and_then(|block| block.to_read_back.take());
                if let Some(transfer) = due {
                    self.read_back(context, &transfer);
                }
            }
            _ => {}
        }
    }
}

fn describe(line: &mut Line, host: HostRange) -> &mut Line {
    line.argument("host", host.begin.0 as u64).argument("bytes", host.bytes() as u64)
}

fn add_addresses(line: &mut Line, operation: &Operation) {
    match *operation {
        Operation::CopyToDevice(it) | Operation::CopyToHost(it) => {
            line.argument("address", it.device.0).argument("host", it.host.0 as u64);
        }
        Operation::CopyBetween { from_device, from, to, .. } => {
            line.argument("address", to.0).argument("source", from.0);
            line.argument("sourceDevice", from_device.number() as u64);
        }
        Operation::Fill { to, .. } => _ = line.argument("address", to.0),
        _ => {}
    }
}

/// # Safety
/// The host's side of `transfer` is readable, and nothing writes to it meanwhile.
unsafe fn on_host(transfer: &Transfer) -> &[u8] {
    // SAFETY: the same contract.
    unsafe { slice::from_raw_parts(transfer.host.as_ptr(), transfer.bytes) }
}

fn is_tracked(bytes: usize, purpose: Purpose) -> bool {
    bytes >= SMALLEST_BYTES && matches!(purpose, Purpose::Mapping | Purpose::Explicit)
}

impl Profiler for Evidence {
    type Token = Token;

    fn device_started(&self, device: &'static Device) {
        self.timeline.device_started(device);
    }

    fn image_loaded(&self, device: &'static Device, image: &LoadedImage) {
        self.timeline.image_loaded(device, image);
    }

    fn allocated(&self, context: &Context, block: &Allocation, time: Interval) {
        self.timeline.allocated(context, block, time);
        let Allocation { address, bytes, kind, purpose, host, variable, .. } = *block;
        // The host reads and writes the other kinds directly.
        if is_tracked(bytes, purpose) && kind == MemoryKind::Device && !address.is_null() {
            lock(&self.blocks).insert(context.device, address, bytes, Reach::Nobody);
            let location = self.places.of(context, purpose);
            let subject = Subject { what: "allocate", purpose: Some(purpose), variable, location };
            self.note(context, subject, address, |line| {
                let took = time.duration().as_nanos() as u64;
                describe(line, HostRange::new(host, bytes)).argument("ns", took);
            });
        }
    }

    fn freed(&self, context: &Context, block: &Allocation, time: Interval) {
        self.timeline.freed(context, block, time);
        if block.bytes >= SMALLEST_BYTES && lock(&self.blocks).remove(context.device, block.address)
        {
            let construct = self.constructs.get(context).filter(|_| context.construct.is_some());
            let deleted = construct.is_some_and(|construct| lock(construct).deletes);
            // Only the place of a `delete` is ever needed, and places are most of what is written.
            let mut context = *context;
            context.construct.take_if(|_| !deleted);
            self.note(&context, Subject::bare("free", &context), block.address, |line| {
                line.argument("ns", time.duration().as_nanos() as u64);
                line.argument("deleted", deleted.into());
            });
        }
    }

    fn kernel_submitting(&self, context: &Context, _: &KernelLaunch) -> Token {
        Token::Uses(self.follow_items(context))
    }

    fn kernel_completed(
        &self,
        context: &Context,
        launch: &KernelLaunch,
        time: Interval,
        token: Token,
    ) {
        let uses = if let Token::Uses(uses) = token { uses } else { Vec::new() };
        self.timeline.kernel(context, launch, time, |line| {
            line.list("uses", uses.iter().map(|address| address.0));
        });
    }

    fn transfer_submitting(&self, context: &Context, operation: &Operation) -> Token {
        let (transfer, is_send) = match operation {
            Operation::CopyToDevice(it) if is_tracked(it.bytes, it.purpose) => (it, true),
            Operation::CopyToHost(it) if is_tracked(it.bytes, it.purpose) => (it, false),
            _ => return Token::Nothing,
        };
        let Scrutiny { in_full, reads_back } =
            lock(&self.schedule).next(context.location(), transfer, is_send);
        let mut replaces = false;
        if let Some(block) = lock(&self.blocks).holding(context.device, transfer.device) {
            replaces = mem::replace(&mut block.has_contents, true);
            block.to_read_back = (reads_back && !replaces).then_some(*transfer);
        }
        if reads_back && replaces {
            self.read_back(context, transfer);
        }
        // SAFETY: the program has handed these bytes to the copy.
        let contents = unsafe { on_host(transfer) };
        let sample = fingerprint::sample(contents);
        match is_send {
            true => Token::Send { sample, hash: in_full.then(|| fingerprint::hash(contents)) },
            false => Token::Fetch { in_full, before: sample },
        }
    }

    fn transfer_completed(
        &self,
        context: &Context,
        operation: &Operation,
        time: Interval,
        token: Token,
    ) {
        let (transfer, purpose) = match operation {
            Operation::CopyToDevice(it) | Operation::CopyToHost(it) => (Some(it), it.purpose),
            _ => (None, Purpose::Explicit),
        };
        // SAFETY: the copy has just ended, and the program leaves its bytes alone until its
        // construct or call has too.
        let prints = transfer.map_or([None; 3], |it| unsafe { token.fingerprints(it) });
        let caller = matches!(token, Token::Send { .. })
            .then(|| places::caller_of_function(context))
            .flatten();
        self.timeline.transfer(
            context,
            self.places.of(context, purpose),
            operation,
            time,
            |line| {
                add_addresses(line, operation);
                if let Some((file, number)) = &caller {
                    line.string("callerFile", file).argument("callerLine", (*number).into());
                }
                for (key, value) in ["sample", "hash", "before"].into_iter().zip(prints) {
                    value.inspect(|&value| _ = line.argument(key, value));
                }
            },
        );
    }

    fn other_event(&self, context: &Context, event: &Event<'_>) {
        match event {
            Event::ConstructBegin(items) => {
                let Some(construct) = self.constructs.get(context) else { return };
                let any = |kind| items.iter().any(|item| item.kind.contains(kind));
                let lends = any(MapType::RETURN_PARAMETER);
                let telling =
                    MapType::KERNEL_PARAMETER | MapType::ATTACH | MapType::POINTER_AND_OBJECT;
                let items = items.iter().filter(|item| lends || item.kind.intersects(telling));
                let (items, deletes) = (items.copied().collect(), any(MapType::DELETE));
                *lock(construct) = Construct { items, lends, deletes, pointees: Vec::new() };
            }
            Event::ConstructEnd
                if context.construct.is_some_and(|it| it.kind == ConstructKind::EnterData) =>
            {
                self.follow_items(context);
            }
            Event::Mapping(event) => self.on_mapping(context, event),
            Event::AddressTaken(address) => self.widen(context, *address, Reach::Anyone),
            _ => {}
        }
        self.timeline.other_event(context, event);
    }

    fn shutting_down(&self, failed: bool) {
        self.timeline.shutting_down(failed);
    }
}
