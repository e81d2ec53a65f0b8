//! The events of one process's timeline, and the tracks that they are on.

use std::collections::hash_map::Entry;
use std::path::Path;
use std::sync::{Arc, Weak};
use std::time::SystemTime;

use ferry_counters::Sum;
use ferry_runtime::mapping::{SourceLocation, Variable};
use ferry_runtime::plugin::{HostAddr, Timestamp};
use ferry_runtime::{
    ConstructKind, Context, Device, Interval, Kernel, KernelLaunch, Purpose, TraceSpan,
    split_kernel_name,
};
use ferry_settings::Process;
use rustc_hash::FxHashMap;
use serde_json::{Value, json};

use crate::file::ListFile;
use crate::line::{Line, Start};

/// The version of the fields that are Ferry's own.
const FORMAT: u32 = 1;

pub struct Writer {
    file: ListFile,
    line: Line,
    origin: Timestamp,
    process_id: u32,
    tracks: FxHashMap<Track, u32>,
    starts: FxHashMap<Key, Start>,
    /// Keeps the address in a key from becoming another kernel's.
    kernels: Vec<Weak<Kernel>>,
    /// Bytes in use, by device number.
    memory: Vec<u64>,
    /// By the address of each kernel.
    counts: FxHashMap<HostAddr, Counts>,
}

/// The counts of one kernel that are not written yet.
struct Counts {
    start: Start,
    sum: Sum,
    launches: u64,
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Track {
    Queue {
        device: usize,
        queue: u32,
    },
    /// A traced thread of the kernels on a queue.
    Traced {
        device: usize,
        queue: u32,
        team: u32,
        thread: u32,
    },
    Thread(i32),
}

/// What a copy or a piece of evidence is about.
#[derive(Clone, Copy)]
pub struct Subject {
    /// Such as `to-device`.
    pub what: &'static str,
    pub purpose: Option<Purpose>,
    pub variable: &'static Variable,
    pub location: &'static SourceLocation,
}

impl Subject {
    /// One without a purpose or a name.
    pub fn bare(what: &'static str, context: &Context) -> Self {
        Self { what, purpose: None, variable: Variable::UNKNOWN, location: context.location() }
    }

    fn name(&self) -> Option<&'static str> {
        Some(self.variable.expression).filter(|it| self.variable.is_known() && !it.is_empty())
    }

    fn arguments(&self, context: &Context) -> Vec<Member> {
        let declared =
            Some(self.variable.declared).filter(|it| self.name().is_none() && it.is_known());
        let own = [
            ("variable", json!(self.name())),
            ("declared", json!(declared.map(|it| it.to_string()))),
            ("purpose", json!(self.purpose.and_then(purpose_name))),
            ("construct", json!(context.construct.map(|it| construct_name(it.kind)))),
        ];
        [own, place(context.device, self.location)].concat()
    }
}

/// Tells constant starts apart, by the addresses of what goes into them.
#[derive(PartialEq, Eq, Hash)]
struct Key {
    what: HostAddr,
    variable: HostAddr,
    location: HostAddr,
    /// The device, queue, kind of construct and purpose.
    numbers: u64,
}

impl Key {
    #[inline]
    fn new(context: &Context, subject: &Subject) -> Self {
        let queue = context.queue.map_or(0, |queue| u64::from(queue) + 1);
        let kind = context.construct.map_or(0, |construct| construct.kind as u64 + 1);
        let purpose = subject.purpose.map_or(0, |purpose| purpose as u64 + 1);
        Self {
            what: HostAddr::of(subject.what),
            variable: HostAddr::of(subject.variable),
            location: HostAddr::of(subject.location),
            numbers: queue << 24 | (context.device.number() as u64) << 8 | kind << 4 | purpose,
        }
    }
}

impl Writer {
    pub fn create(pattern: &Path, has_evidence: bool) -> Result<Self, String> {
        let (process, origin) = (Process::current(), Timestamp::now());
        let since_epoch = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_micros();
        let program = std::env::current_exe().unwrap_or_default();
        let program = program.file_name().unwrap_or_default().to_string_lossy();
        let Process { rank, id, host, .. } = &process;
        let name = rank.map_or(program.to_string(), |rank| format!("{program} rank {rank}"));
        let about = json!({
            "name": name, "program": program, "rank": rank, "hostName": host, "id": id,
            "evidence": has_evidence
        });
        let head = format!(
            "{{\"ferryTimeline\":{FORMAT},\"beginningOfTime\":{since_epoch},\
             \"displayTimeUnit\":\"ns\",\"traceEvents\":[\n\
             {{\"ph\":\"M\",\"name\":\"process_name\",\"pid\":{id},\"tid\":0,\"args\":{about},\"ts\":0}}"
        );
        Ok(Self {
            file: ListFile::create(&process.file(pattern), head.as_bytes())?,
            line: Line::default(),
            origin,
            process_id: *id,
            tracks: FxHashMap::default(),
            starts: FxHashMap::default(),
            kernels: Vec::new(),
            memory: Vec::new(),
            counts: FxHashMap::default(),
        })
    }

    /// Writes a kernel, with any arguments that `more` adds.
    #[inline]
    pub fn kernel(
        &mut self,
        context: &Context,
        launch: &KernelLaunch,
        time: Interval,
        more: impl FnOnce(&mut Line),
    ) {
        let key = Key {
            what: HostAddr::of(Arc::as_ptr(&launch.kernel)),
            ..Key::new(context, &Subject::bare("kernel", context))
        };
        self.begin(key, |writer| {
            writer.kernels.push(Arc::downgrade(&launch.kernel));
            let head = writer.head("X", "kernel", &kernel_name(context, launch), queue(context));
            Start::new(&head, &place(context.device, context.location()))
        });
        let (teams, threads) = (launch.grid.teams, launch.grid.threads);
        let count = |extents: [u32; 3]| extents.map(u64::from).iter().product();
        self.line.argument("teams", count(teams)).argument("threads", count(threads));
        if teams[1..] != [1, 1] || threads[1..] != [1, 1] {
            self.line.list("grid", teams.map(u64::from)).list("block", threads.map(u64::from));
        }
        more(&mut self.line);
        self.end(time);
    }

    /// Lets `add` add a launch to the counts of its kernel. They are written whenever the launches have
    /// doubled, so a crash loses less than half of them.
    pub fn count(&mut self, context: &Context, launch: &KernelLaunch, add: impl FnOnce(&mut Sum)) {
        let key = HostAddr::of(Arc::as_ptr(&launch.kernel));
        let mut counts = self.counts.remove(&key).unwrap_or_else(|| {
            let head = self.head("i", "counters", &kernel_name(context, launch), queue(context));
            let start = Start::new(&head, &place(context.device, context.location()));
            Counts { start, sum: Sum::default(), launches: 0 }
        });
        add(&mut counts.sum);
        counts.launches += 1;
        if counts.launches.is_power_of_two() {
            self.write_counts(&mut counts);
        }
        self.counts.insert(key, counts);
    }

    pub fn flush_counts(&mut self) {
        std::mem::take(&mut self.counts).values_mut().for_each(|it| self.write_counts(it));
    }

    fn write_counts(&mut self, counts: &mut Counts) {
        if let Some(counters) = counts.sum.drain() {
            let time = self.since(Timestamp::now());
            self.file
                .append(self.line.begin(&counts.start).json("counts", &json!(counters)).at(time));
        }
    }

    /// Writes a copy, with the arguments that `more` adds.
    #[inline]
    pub fn copy(
        &mut self,
        context: &Context,
        subject: Subject,
        time: Interval,
        more: impl FnOnce(&mut Line),
    ) {
        self.begin(Key::new(context, &subject), |writer| {
            let what = subject.what;
            let name = subject.name().map_or(what.to_owned(), |it| format!("{it} {what}"));
            let arguments = [vec![("direction", json!(what))], subject.arguments(context)].concat();
            Start::new(&writer.head("X", "copy", &name, queue(context)), &arguments)
        });
        more(&mut self.line);
        self.end(time);
    }

    /// Writes what only the advice needs, now, with the arguments that `more` adds.
    #[inline]
    pub fn evidence(&mut self, context: &Context, subject: Subject, more: impl FnOnce(&mut Line)) {
        self.begin(Key::new(context, &subject), |writer| {
            let head = writer.head("i", "evidence", subject.what, queue(context));
            Start::new(&head, &subject.arguments(context))
        });
        more(&mut self.line);
        self.file.append(self.line.at(self.since(Timestamp::now())));
    }

    /// Changes the device's count of bytes in use.
    #[inline]
    pub fn memory(&mut self, device: &Device, change: i64, time: Timestamp) {
        let number = device.number();
        let nowhere = HostAddr::NULL;
        let key =
            Key { what: nowhere, variable: nowhere, location: nowhere, numbers: number as u64 };
        self.begin(key, |writer| {
            writer.memory.resize(writer.memory.len().max(number + 1), 0);
            let name = json!(format!("device {number} memory"));
            let head = [("ph", json!("C")), ("name", name), ("pid", json!(writer.process_id))];
            Start::new(&head, &[])
        });
        // A forked child frees what its parent allocated.
        self.memory[number] = self.memory[number].saturating_add_signed(change);
        let time = self.since(time);
        self.file.append(self.line.argument("bytes", self.memory[number]).at(time));
    }

    /// Writes the host's time in a construct. One with `nowait` may overlap others of its thread.
    pub fn construct(&mut self, context: &Context, time: Interval) {
        let Some(construct) = context.construct else { return };
        // SAFETY: `gettid` only answers.
        let track = Track::Thread(unsafe { libc::gettid() });
        let (name, place) =
            (construct_name(construct.kind), place(context.device, construct.location));
        if !construct.nowait {
            let start = Start::new(&self.head("X", "host", name, track), &place);
            self.line.begin(&start);
            return self.end(time);
        }
        let id = ("id2", json!({ "local": self.track(queue(context)) }));
        for (phase, time) in [("b", time.start), ("e", time.end)] {
            let head = self.head(phase, "host", &format!("{name} nowait"), track);
            self.once(&[&head[..], std::slice::from_ref(&id)].concat(), &place, time);
        }
    }

    /// Writes the traced calls of a kernel that ran at `kernel`. The device's own clock only gives
    /// their lengths and order, so the first starts with the kernel.
    pub fn trace(&mut self, context: &Context, spans: &[TraceSpan], kernel: Interval) {
        let Some(first) = spans.iter().min_by_key(|span| span.entry_ticks) else { return };
        let ticks =
            spans.iter().map(|span| span.exit_ticks.saturating_sub(first.entry_ticks)).max();
        let fitting = kernel.duration().as_nanos() as f64 / ticks.unwrap_or(0).max(1) as f64;
        let scale = (1e9 / context.device.info().clock_hz as f64).min(fitting);
        let time = |ticks: u64| {
            let since = ticks.saturating_sub(first.entry_ticks) as f64 * scale;
            Timestamp(kernel.start.0 + since as u64).min(kernel.end)
        };
        let (device, number) = (context.device.number(), context.queue.unwrap_or(0));
        for span in spans {
            let TraceSpan { team, thread, .. } = *span;
            // Only one thread's calls can nest under the kernel. The others get tracks below it.
            let track = match (team, thread) == (spans[0].team, spans[0].thread) {
                true => queue(context),
                false => Track::Traced { device, queue: number, team, thread },
            };
            let head = self.head("X", "device-runtime", &span.function, track);
            self.line
                .begin(&Start::new(&head, &[("team", json!(team)), ("thread", json!(thread))]));
            self.end(Interval { start: time(span.entry_ticks), end: time(span.exit_ticks) });
        }
    }

    /// Writes something that happens to the whole process, now.
    pub fn milestone(&mut self, name: &str, arguments: &[(&str, Value)]) {
        let head = [
            ("ph", json!("i")),
            ("cat", json!("runtime")),
            ("name", json!(name)),
            ("pid", json!(self.process_id)),
            ("tid", json!(0)),
            ("s", json!("p")),
        ];
        self.once(&head, arguments, Timestamp::now());
    }

    pub fn finish(&mut self) {
        self.file.finish();
    }

    #[inline]
    fn begin(&mut self, key: Key, describe: impl FnOnce(&mut Self) -> Start) {
        if let Some(start) = self.starts.get(&key) {
            self.line.begin(start);
            return;
        }
        let start = describe(self);
        self.line.begin(&start);
        self.starts.insert(key, start);
    }

    #[inline]
    fn end(&mut self, time: Interval) {
        let (start, end) = (self.since(time.start), self.since(time.end));
        self.file.append(self.line.lasting(start, end.saturating_sub(start)));
    }

    #[inline]
    fn since(&self, time: Timestamp) -> u64 {
        time.0.saturating_sub(self.origin.0)
    }

    fn once(&mut self, head: &[(&str, Value)], arguments: &[(&str, Value)], time: Timestamp) {
        let time = self.since(time);
        self.file.append(self.line.begin(&Start::new(head, arguments)).at(time));
    }

    fn head(&mut self, phase: &str, category: &str, name: &str, track: Track) -> [Member; 5] {
        [
            ("ph", json!(phase)),
            ("cat", json!(category)),
            ("name", json!(name)),
            ("pid", json!(self.process_id)),
            ("tid", json!(self.track(track))),
        ]
    }

    /// The number of `track`, which is named in the file when it is first used.
    fn track(&mut self, track: Track) -> u32 {
        let number = self.tracks.len() as u32 + 1;
        match self.tracks.entry(track) {
            Entry::Occupied(known) => return *known.get(),
            Entry::Vacant(unknown) => unknown.insert(number),
        };
        let name = match track {
            Track::Queue { device, queue } => format!("device {device} queue {queue}"),
            Track::Traced { device, queue, team, thread } => {
                format!("device {device} queue {queue} team {team} thread {thread}")
            }
            Track::Thread(id) => format!("host thread {id}"),
        };
        let (process, track) = (("pid", json!(self.process_id)), ("tid", json!(number)));
        let head = [("ph", json!("M")), ("name", json!("thread_name")), process, track];
        self.once(&head, &[("name", json!(name))], self.origin);
        number
    }
}

type Member = (&'static str, Value);

fn kernel_name(context: &Context, launch: &KernelLaunch) -> String {
    let (symbol, known) =
        (launch.kernel.name(), Some(context.location()).filter(|it| it.is_known()));
    match split_kernel_name(symbol) {
        Some((function, line)) => format!("{}_l{line}", known.map_or(function, |it| it.function)),
        None if launch.kernel.parameters().is_some() => ferry_symbols::demangle(symbol),
        None => symbol.to_owned(),
    }
}

fn queue(context: &Context) -> Track {
    Track::Queue { device: context.device.number(), queue: context.queue.unwrap_or(0) }
}

fn place(device: &Device, location: &SourceLocation) -> [Member; 4] {
    let known = Some(location).filter(|location| location.is_known());
    let field = |get: fn(&SourceLocation) -> Value| known.map_or(Value::Null, get);
    [
        ("device", json!(device.number())),
        ("file", field(|it| json!(it.file))),
        ("line", field(|it| json!(it.line))),
        ("function", field(|it| json!(it.function))),
    ]
}

fn construct_name(kind: ConstructKind) -> &'static str {
    match kind {
        ConstructKind::Target => "target",
        ConstructKind::EnterData => "enter data",
        ConstructKind::ExitData => "exit data",
        ConstructKind::Update => "update",
    }
}

/// Mapping is the rule, and goes without saying.
fn purpose_name(purpose: Purpose) -> Option<&'static str> {
    match purpose {
        Purpose::Mapping => None,
        Purpose::Attachment => Some("attachment"),
        Purpose::Private => Some("private"),
        Purpose::Explicit => Some("explicit"),
        _ => Some("runtime"),
    }
}
