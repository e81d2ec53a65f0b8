//! The counts of kernels, as tables and notes.

use std::collections::BTreeSet;

use ferry_advice::{Kernel, Report};
use ferry_counters::{Counters, Counts, Limiter, Line, Totals};

use super::summary::{Table, file_name, place};
use crate::units::{amount, counted, size, time};

/// The headings of [`line_cells`].
pub const LINE_HEADING: [&str; 7] =
    ["Requests", "Sectors", "Ideal", "Conflicts", "Divergent", "Lanes", "Contended"];

/// The kernels that were counted, the heaviest first.
pub fn of(report: &Report) -> impl Iterator<Item = (&Kernel, &Counters)> + Clone {
    report.kernels.iter().filter_map(|it| Some((it, it.counters.as_ref()?)))
}

pub fn tables(report: &Report) -> [Table; 3] {
    let row = |cells: fn(&Totals) -> Vec<String>| {
        let row = move |(kernel, counters): (&Kernel, &Counters)| {
            let start = kernel.start();
            [cells(&counters.totals), vec![place(&start), start.function.unwrap_or_default()]]
                .concat()
        };
        of(report).map(row).collect()
    };
    let work = Table {
        title: "What kernels do",
        heading: &[
            "Read", "Written", "Flops", "Barriers", "Heap", "Bound", "By", "Line", "Function",
        ],
        numbers: 6,
        rows: row(work),
    };
    let room = Table {
        title: "What kernels occupy",
        heading: &[
            "Registers",
            "Spills",
            "Shared",
            "Filled",
            "Occupancy",
            "Limit",
            "Line",
            "Function",
        ],
        numbers: 5,
        rows: row(room),
    };
    [work, room, lines(report)]
}

fn work(totals: &Totals) -> Vec<String> {
    let Counts {
        bytes_read, bytes_written, float_operations, double_operations, heap_bytes, ..
    } = totals.counts;
    let [memory, arithmetic] = totals.model().map_or([0.0; 2], |it| totals.least_nanoseconds(it));
    vec![
        size(bytes_read),
        size(bytes_written),
        amount(float_operations.saturating_add(double_operations)),
        amount(totals.barriers),
        size(heap_bytes),
        time(memory.max(arithmetic) as u64),
        if arithmetic > memory { "arithmetic" } else { "memory" }.to_owned(),
    ]
}

fn room(totals: &Totals) -> Vec<String> {
    let known = |it: ferry_counters::Resources| {
        [it.registers.to_string(), size(it.spill_bytes.into()), size(it.shared_bytes.into())]
    };
    let shares = [totals.fill(), totals.occupancy.share].map(|it| format!("{:.0}%", 100.0 * it));
    let resources = totals.resources.map_or(["?"; 3].map(String::from), known);
    [&resources[..], &shares, &[limiter(totals.occupancy.limit).to_owned()]].concat()
}

pub fn limiter(limit: Limiter) -> &'static str {
    match limit {
        Limiter::WarpSlots => "warp slots",
        Limiter::TeamSlots => "team slots",
        Limiter::SharedMemory => "shared memory",
        Limiter::Registers => "registers",
    }
}

pub fn line_cells(counts: &Counts) -> [String; 7] {
    let divergent = match counts.branches {
        0 => String::new(),
        all => format!("{:.0}%", 100.0 * counts.divergent_branches as f64 / all as f64),
    };
    let of = |count: u64, requests: u64| if requests == 0 { String::new() } else { amount(count) };
    let requests = counts.requests.saturating_add(counts.shared_requests);
    [
        of(requests, requests),
        of(counts.sectors, counts.requests),
        of(counts.ideal_sectors, counts.requests),
        of(counts.bank_conflicts, counts.shared_requests),
        divergent,
        format!("{:.1}", counts.active_lanes()),
        of(counts.contended_atomics, counts.atomics),
    ]
}

fn lines(report: &Report) -> Table {
    let mut lines = Vec::from_iter(
        of(report).flat_map(|(kernel, it)| it.lines.iter().map(move |line| (kernel, line))),
    );
    lines.retain(|(_, it)| {
        it.counts.requests > 0 || it.counts.shared_requests > 0 || it.counts.divergent_branches > 0
    });
    lines.sort_by_key(|(_, it)| std::cmp::Reverse(it.counts.weight()));
    let row = |(kernel, line): (&Kernel, &Line)| {
        let at = match line.file.as_deref().zip(line.line) {
            Some((file, number)) => format!("{}:{number}", file_name(file)),
            None => format!("in {}", kernel.name),
        };
        [&line_cells(&line.counts)[..], &[at]].concat()
    };
    const HEADING: [&str; 8] = {
        let [a, b, c, d, e, f, g] = LINE_HEADING;
        [a, b, c, d, e, f, g, "Line"]
    };
    Table {
        title: "Lines",
        heading: &HEADING,
        numbers: LINE_HEADING.len(),
        rows: lines.into_iter().map(row).collect(),
    }
}

pub fn notes(report: &Report) -> Vec<String> {
    let all = of(report).map(|it| &it.1.totals);
    let cards = all.clone().map(|it| {
        format!(
            "Counts are a model of {} on an {}, and times are only the virtual GPU's. A bound is the least \
             time that the card's peaks allow if the data starts outside its caches. It is no prediction.",
            it.architecture, it.card
        )
    });
    let sampled = all.clone().map(|it| it.sampled_launches).fold(0, u64::saturating_add);
    let sampled = (sampled > 0).then(|| {
        let launches = counted(sampled, "launch was", "launches were");
        format!("To stay fast, {launches} sampled by team. `--counters=exact` counts all teams.")
    });
    let problems = all.clone().filter_map(|it| it.resources_problem.as_ref()).map(|problem| {
        format!(
            "Registers are unknown, and are taken not to limit occupancy: {}",
            problem.replace('\n', "; ")
        )
    });
    let others = [
        (
            all.clone().any(|it| !it.is_optimised),
            "Some kernels are not optimised. Compile with -O2 to count what a card would run.",
        ),
        (
            of(report).any(|(_, it)| {
                it.totals.counts.requests > 0 && it.lines.iter().all(|it| it.line.is_none())
            }),
            "Compile with -g to get the counts of each line.",
        ),
        (
            of(report).any(|(kernel, it)| it.totals.launches < kernel.cost.count),
            "The counts leave out the last launches.",
        ),
    ];
    let others = others.into_iter().filter(|it| it.0).map(|it| it.1.to_owned());
    BTreeSet::from_iter(cards)
        .into_iter()
        .chain(sampled)
        .chain(BTreeSet::from_iter(problems))
        .chain(others)
        .collect()
}
