//! Turns trace events into lines and spans. Depth and duration come from pairing each exit with
//! its entry, so the device keeps no state for a traced thread.

use std::collections::HashMap;
use std::fmt::Write;
use std::sync::Arc;

use ferry_abi::extension::record::Kind;
use ferry_settings::stderr;

use crate::ring::{Batch, Record};
use crate::settings::TRACE_SIZE_VARIABLE;

/// One call of a traced function.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct TraceSpan {
    /// The function.
    pub function: Arc<str>,
    /// The team that called it.
    pub team: u32,
    /// The thread that called it. A team's initial thread counts as thread 0.
    pub thread: u32,
    /// How many traced calls enclose it.
    pub depth: u32,
    /// The device's clock on entry.
    pub entry_ticks: u64,
    /// The device's clock on return.
    pub exit_ticks: u64,
}

struct Site {
    place: String,
    function: Arc<str>,
}

struct Call {
    site: u64,
    team: u32,
    thread: u32,
    depth: u32,
    entry_ticks: u64,
    exit_ticks: Option<u64>,
}

/// The trace of one image.
#[derive(Default)]
pub struct Tracer {
    sites: HashMap<u64, Site>,
    clock_hz: u64,
    /// Whether lines give team and times too, rather than keep to LLVM's form.
    detailed: bool,
}

impl Tracer {
    pub fn new(clock_hz: u64, detailed: bool) -> Self {
        Self { sites: HashMap::new(), clock_hz, detailed }
    }

    pub fn learn_site(&mut self, record: &Record) {
        let mut fields = record.fields();
        let (identifier, line) = (fields.number(), fields.number());
        let site =
            Site { place: format!("{}:{line}", fields.text()), function: fields.text().into() };
        self.sites.insert(identifier, site);
    }

    /// Prints the calls thread by thread, and returns those that have returned.
    pub fn print(&self, events: &Batch, ring_bytes: usize) -> Vec<TraceSpan> {
        let mut calls = pair(&events.records);
        calls.sort_by_key(|call| (call.team, call.thread));
        let origin = calls.iter().map(|call| call.entry_ticks).min().unwrap_or(0);
        let unknown = Site { place: "?:0".to_owned(), function: "?".into() };
        let mut text = String::new();
        let mut spans = Vec::new();
        for call in &calls {
            let Call { site, team, thread, depth, entry_ticks, exit_ticks } = *call;
            let Site { place, function } = self.sites.get(&site).unwrap_or(&unknown);
            let indent = 2 * depth as usize;
            let details = if self.detailed { self.details(call, origin) } else { String::new() };
            writeln!(text, "{:indent$}{place}: Thread {thread} Entering {function}{details}", "")
                .ok();
            spans.extend(exit_ticks.map(|exit_ticks| {
                let function = Arc::clone(function);
                TraceSpan { function, team, thread, depth, entry_ticks, exit_ticks }
            }));
        }
        stderr::write(&text);
        if events.dropped > 0 {
            stderr::warn(format_args!(
                "the trace buffer of {ring_bytes} bytes was full: {} events were dropped\n\
                 help: set {TRACE_SIZE_VARIABLE} to a larger size, or FERRY_TRACE to fewer threads",
                events.dropped
            ));
        }
        spans
    }

    fn details(&self, call: &Call, origin: u64) -> String {
        let time = |ticks: u64| {
            let micros = ticks.saturating_sub(origin) as f64 * 1e6 / self.clock_hz as f64;
            format!("{micros:.3} us")
        };
        let exit = call.exit_ticks.map_or("no exit".to_owned(), |at| format!("exit {}", time(at)));
        format!(" [team {}, entry {}, {exit}]", call.team, time(call.entry_ticks))
    }
}

/// The calls in `events`, in the order of their entries.
fn pair(events: &[Record]) -> Vec<Call> {
    let mut calls: Vec<Call> = Vec::new();
    let mut open_calls: HashMap<u64, Vec<usize>> = HashMap::new();
    for event in events {
        let mut fields = event.fields();
        let [site, ticks, caller] = [(); 3].map(|()| fields.number());
        let open = open_calls.entry(caller).or_default();
        if event.kind == Some(Kind::TraceEntry) {
            let (team, thread) = ((caller >> 32) as u32, u32::from(caller as u16));
            let depth = open.len() as u32;
            open.push(calls.len());
            calls.push(Call { site, team, thread, depth, entry_ticks: ticks, exit_ticks: None });
        } else if let Some(depth) = open.iter().rposition(|&index| calls[index].site == site) {
            calls[open[depth]].exit_ticks = Some(ticks);
            open.truncate(depth);
        }
    }
    calls
}
