//! The timeline, with what it takes to tell which copies and allocations were needless.
//!
//! - Copies get their addresses and fingerprints, and kernels the memory that they were given.
//! - Memory that kernels or libraries can reach in other ways is marked when that begins.
//! - A kernel may write to data that was only mapped `to`, and then sending the same bytes again is
//!   needed. So now and then the device's copy is read back, just before it is replaced or dropped.

use std::collections::BTreeMap;
use std::sync::Mutex;
use std::{mem, slice};

use ferry_runtime::abi::map_type::MapType;
use ferry_runtime::mapping::{HostRange, Item, MappingEvent, Storage, Variable};
use ferry_runtime::plugin::{DeviceAddr, HostAddr, MemoryKind, Timestamp};
use ferry_runtime::{
    Allocation, ConstructKind, Context, Device, Event, Interval, KernelLaunch, LoadedImage,
    Operation, PerQueue, Profiler, Purpose, Transfer,
};
use rustc_hash::FxHashMap;

use crate::fingerprint::{self, Budget};
use crate::line::Line;
use crate::lock;
use crate::timeline::Timeline;
use crate::writer::{Category, Subject};

/// Smaller items draw no advice.
const SMALLEST_BYTES: usize = 1024;
/// These runs of a clause are hashed whatever the budget. They are the first that can repeat another.
const ALWAYS_HASHED: std::ops::RangeInclusive<u64> = 2..=4;
/// Reading back costs this many times as much as hashing.
const READ_BACK_COST: usize = 3;

pub struct Evidence {
    timeline: Timeline,
    is_exact: bool,
    state: Mutex<State>,
    constructs: PerQueue<Mutex<Construct>>,
}

struct State {
    budget: Budget,
    /// How often each clause has copied, by the addresses of its location and name, and its size.
    copies: FxHashMap<(HostAddr, HostAddr, bool, u32), u64>,
    /// Mapped and explicit memory that is large enough, by device number and address.
    blocks: BTreeMap<(usize, DeviceAddr), Block>,
}

struct Block {
    bytes: usize,
    reach: Reach,
    /// Whether something has been copied to it.
    has_contents: bool,
    /// What to read back when it is unmapped.
    to_read_back: Option<Transfer>,
}

/// Who can get at a block without being given it.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Reach {
    Nobody,
    Kernels,
    /// The program has its address, and may hand that to a library.
    Anyone,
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

impl Evidence {
    pub fn new(timeline: Timeline, is_exact: bool) -> Self {
        let budget = Budget::new(Timestamp::now());
        let state = State { budget, copies: FxHashMap::default(), blocks: BTreeMap::new() };
        Self { timeline, is_exact, state: Mutex::new(state), constructs: PerQueue::default() }
    }

    fn note(
        &self,
        context: &Context,
        (what, purpose, variable): (&'static str, Option<Purpose>, &'static Variable),
        address: DeviceAddr,
        more: impl FnOnce(&mut Line),
    ) {
        let subject = Subject { category: Category::Evidence, what, purpose, variable };
        let (start, arguments) =
            (Timestamp::now(), |line: &mut Line| more(line.argument("address", address.0)));
        let time = Interval { start, end: start };
        self.timeline.write(|writer| writer.data(context, subject, time, arguments));
    }

    fn track(&self, context: &Context, address: DeviceAddr, bytes: usize, reach: Reach) {
        let block = Block { bytes, reach, has_contents: false, to_read_back: None };
        lock(&self.state).blocks.insert((context.device.number(), address), block);
    }

    fn widen(&self, context: &Context, address: DeviceAddr, reach: Reach) {
        let mut state = lock(&self.state);
        let Some((start, block)) = state.holding(context.device, address) else { return };
        if block.reach < reach {
            block.reach = reach;
            drop(state);
            let what = if reach == Reach::Anyone { "lend" } else { "attach" };
            self.note(context, (what, None, Variable::UNKNOWN), start, |_| {});
        }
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
        let mut state = lock(&self.state);
        given.retain_mut(|it| {
            state.holding(context.device, *it).map(|found| *it = found.0).is_some()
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
        self.note(context, ("read back", None, Variable::UNKNOWN), transfer.device, |line| {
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
                self.track(context, mapping.device, mapping.host.bytes(), Reach::Kernels);
                self.note(context, ("declare", None, mapping.variable), mapping.device, |line| {
                    describe(line, mapping.host);
                });
            }
            MappingEvent::Removed(mapping) if mapping.host.bytes() >= SMALLEST_BYTES => {
                let mut state = lock(&self.state);
                let block = state.holding(context.device, mapping.device);
                let due = block.and_then(|(_, block)| block.to_read_back.take());
                drop(state);
                if let Some(transfer) = due {
                    self.read_back(context, &transfer);
                }
            }
            _ => {}
        }
    }
}

impl State {
    fn holding(
        &mut self,
        device: &Device,
        address: DeviceAddr,
    ) -> Option<(DeviceAddr, &mut Block)> {
        let device = device.number();
        let mut before = self.blocks.range_mut((device, DeviceAddr::NULL)..=(device, address));
        let (&(_, start), block) = before.next_back()?;
        (address - start < block.bytes).then_some((start, block))
    }
}

fn describe(line: &mut Line, host: HostRange) -> &mut Line {
    line.argument("host", host.begin.0 as u64).argument("bytes", host.bytes() as u64)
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
            self.track(context, address, bytes, Reach::Nobody);
            self.note(context, ("allocate", Some(purpose), variable), address, |line| {
                let took = time.duration().as_nanos() as u64;
                describe(line, HostRange::new(host, bytes)).argument("ns", took);
            });
        }
    }

    fn freed(&self, context: &Context, block: &Allocation, time: Interval) {
        self.timeline.freed(context, block, time);
        if block.bytes >= SMALLEST_BYTES
            && lock(&self.state).blocks.remove(&(context.device.number(), block.address)).is_some()
        {
            let construct = self.constructs.get(context).filter(|_| context.construct.is_some());
            let deleted = construct.is_some_and(|construct| lock(construct).deletes);
            // Only the place of a `delete` is ever needed, and places are most of what is written.
            let mut context = *context;
            context.construct.take_if(|_| !deleted);
            self.note(&context, ("free", None, Variable::UNKNOWN), block.address, |line| {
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
        let (mut state, now) = (lock(&self.state), Timestamp::now());
        let (location, name) =
            (HostAddr::of(context.location()), HostAddr::of(transfer.written_as));
        let run =
            state.copies.entry((location, name, is_send, transfer.bytes.ilog2())).or_default();
        *run += 1;
        let run = *run;
        let in_full = self.is_exact
            || state.budget.allows(transfer.bytes, now)
            || ALWAYS_HASHED.contains(&run);
        // Unnamed clauses share one count, so each of the first few may be a different one.
        let is_due = run.is_power_of_two() || run == 3 || !transfer.written_as.is_known();
        let reads_back = is_send
            && in_full
            && (self.is_exact
                || (is_due && state.budget.allows(READ_BACK_COST * transfer.bytes, now))
                || run == 3);

        let mut replaces = false;
        if let Some((_, block)) = state.holding(context.device, transfer.device) {
            replaces = mem::replace(&mut block.has_contents, true);
            block.to_read_back = (reads_back && !replaces).then_some(*transfer);
        }
        drop(state);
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
        let transfer = match *operation {
            Operation::CopyToDevice(transfer) | Operation::CopyToHost(transfer) => transfer,
            Operation::CopyBetween { from_device, from, to, .. } => {
                return self.timeline.transfer(context, operation, time, |line| {
                    line.argument("address", to.0).argument("source", from.0);
                    line.argument("sourceDevice", from_device.number() as u64);
                });
            }
            Operation::Fill { to, .. } => {
                let arguments = |line: &mut Line| _ = line.argument("address", to.0);
                return self.timeline.transfer(context, operation, time, arguments);
            }
            _ => return,
        };
        let prints = match token {
            Token::Send { sample, hash } => [Some(sample), hash, None],
            Token::Fetch { in_full, before } => {
                // SAFETY: the copy has just written these bytes, and the program leaves them alone
                // until its construct or call has ended.
                let contents = unsafe { on_host(&transfer) };
                let hash = in_full.then(|| fingerprint::hash(contents));
                [Some(fingerprint::sample(contents)), hash, Some(before)]
            }
            _ => [None; 3],
        };
        self.timeline.transfer(context, operation, time, |line| {
            line.argument("address", transfer.device.0).argument("host", transfer.host.0 as u64);
            for (key, value) in ["sample", "hash", "before"].into_iter().zip(prints) {
                value.inspect(|&value| _ = line.argument(key, value));
            }
        });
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
