//! A report in words and tables, for the terminal and the page alike.

use std::collections::BTreeSet;

use ferry_advice::{Advice, Cost, Kind, Place, Process, Report, Step, Transfer};

use super::counters;
use crate::units::{counted, size, time};

pub struct Summary<'a> {
    pub title: String,
    /// Each total, with its name.
    pub totals: Vec<(&'static str, String)>,
    pub tables: Vec<Table>,
    /// The greatest saving first.
    pub remedies: Vec<Remedy<'a>>,
    /// What to say if there are none.
    pub headline: &'static str,
    pub notes: Vec<String>,
}

pub struct Table {
    pub title: &'static str,
    pub heading: &'static [&'static str],
    /// How many columns, from the left, hold numbers.
    pub numbers: usize,
    pub rows: Vec<Vec<String>>,
}

/// One change to the program, and all the waste that it ends.
pub struct Remedy<'a> {
    pub advice: Vec<&'a Advice>,
    pub steps: &'a [Step],
    /// For a change to a kernel's own code: its share of the waste in all kernels.
    share: Option<f64>,
}

impl<'a> Summary<'a> {
    pub fn new(report: &'a Report) -> Self {
        let mut remedies = Vec::<Remedy<'_>>::new();
        let all_waste: f64 =
            report.advice.iter().filter_map(|it| it.waste).map(|it| it as f64).sum();
        for advice in &report.advice {
            let (steps, share) = (&advice.steps[..], advice.waste.map(|it| it as f64 / all_waste));
            match remedies.iter_mut().find(|remedy| share.is_none() && remedy.steps == steps) {
                Some(remedy) => remedy.advice.push(advice),
                None => remedies.push(Remedy { advice: vec![advice], steps, share }),
            }
        }
        remedies.sort_by_key(|it| std::cmp::Reverse((it.advice[0].waste, it.saved().nanoseconds)));
        let headline = match &report.processes[..] {
            _ if report.kernels.is_empty() && report.transfers.is_empty() => {
                "Nothing ran on a device. `ferry devices` shows which there are; build with `ferry cc`."
            }
            all if all.iter().any(|it| it.has_evidence) && counters::of(report).count() > 0 => {
                "No needless transfers or allocations were found, and no remedy for a kernel."
            }
            all if all.iter().any(|it| it.has_evidence) => {
                "No needless transfers or allocations were found."
            }
            _ => "No advice was gathered. It takes `ferry profile`, or FERRY_PROFILE_ADVICE=on.",
        };
        let mut tables = vec![processes(report), kernels(report), transfers(report)];
        tables.extend(counters::tables(report));
        tables.retain(|table| !table.rows.is_empty());
        Self {
            title: title(report),
            totals: totals(report),
            tables,
            remedies,
            headline,
            notes: [notes(report), counters::notes(report)].concat(),
        }
    }
}

impl Remedy<'_> {
    /// The time of all of it, and the bytes of its copies.
    fn saved(&self) -> Cost {
        let cost = |advice: &&Advice| {
            let mut cost = advice.cost;
            cost.bytes *= u64::from(is_about_copies(advice));
            cost
        };
        self.advice.iter().map(cost).sum()
    }

    pub fn title(&self) -> String {
        if let Some(share) = self.share {
            let kernel = self.advice[0].place.function.as_deref().unwrap_or_default();
            let percent =
                if share < 0.01 { "Under 1".to_owned() } else { format!("{:.0}", 100.0 * share) };
            return format!("{percent}% of the waste that was found in kernels is in {kernel}");
        }
        match self.saved() {
            Cost { bytes: 0, nanoseconds, .. } => {
                format!("Save up to {} of allocation", time(nanoseconds))
            }
            Cost { bytes, nanoseconds, .. } => {
                format!("Save up to {} and {} of copies", time(nanoseconds), size(bytes))
            }
        }
    }

    /// For each piece of advice: its kind, its place, what was seen, and its figures.
    pub fn findings(&self) -> impl Iterator<Item = [String; 4]> {
        self.advice.iter().map(|advice| {
            let Cost { count, bytes, nanoseconds, .. } = advice.cost;
            let about = if advice.estimated { "about " } else { "" };
            let figures = format!(
                "{about}{}, {}, {}",
                counted(count, "time", "times"),
                size(bytes),
                time(nanoseconds)
            );
            // The message on a kernel has its own.
            let figures = if advice.waste.is_some() { String::new() } else { figures };
            [advice.kind.name().to_owned(), place(&advice.place), advice.message.clone(), figures]
        })
    }
}

pub fn is_about_copies(advice: &Advice) -> bool {
    matches!(advice.kind, Kind::DuplicateTransfer | Kind::RoundTrip | Kind::UnusedTransfer)
}

fn title(report: &Report) -> String {
    let distinct = |names: BTreeSet<&str>| Vec::from_iter(names).join(", ");
    let programs = distinct(report.processes.iter().map(|it| &*it.program).collect());
    let devices =
        distinct(report.processes.iter().flat_map(|it| &it.devices).map(|it| &**it).collect());
    let who = match &report.processes[..] {
        [] => return "Profile".to_owned(),
        [Process { rank: Some(rank), .. }] => format!("{programs}, rank {rank},"),
        [_] => programs,
        all => format!("{programs}, {} processes,", all.len()),
    };
    match &*devices {
        "" => format!("Profile of {}", who.trim_end_matches(',')),
        _ => format!("Profile of {who} on {devices}"),
    }
}

fn totals(report: &Report) -> Vec<(&'static str, String)> {
    let most = |get: fn(&Process) -> u64| report.processes.iter().map(get).max().unwrap_or(0);
    let kernels: Cost = report.kernels.iter().map(|it| it.cost).sum();
    let copies: Cost = report.transfers.iter().map(|it| it.cost).sum();
    let moved = format!("{}, {}, {}", copies.count, size(copies.bytes), time(copies.nanoseconds));
    let totals = [
        ("Run", time(most(|it| it.nanoseconds))),
        ("Kernels", format!("{}, {}", kernels.count, time(kernels.nanoseconds))),
        ("Copies", moved),
        ("Peak device memory", size(most(|it| it.peak_device_bytes))),
    ];
    totals.into_iter().filter(|_| !report.processes.is_empty()).collect()
}

fn processes(report: &Report) -> Table {
    let row = |it: &Process| {
        let rank = it.rank.map_or("-".to_owned(), |rank| rank.to_string());
        let times = [it.nanoseconds, it.kernel_nanoseconds, it.copy_nanoseconds].map(time);
        [&[rank][..], &times, &[it.id.to_string(), it.host.clone()]].concat()
    };
    let rows = report.processes.iter().filter(|_| report.processes.len() > 1).map(row).collect();
    Table {
        title: "Processes",
        heading: &["Rank", "Run", "Kernels", "Copies", "Id", "Host"],
        numbers: 5,
        rows,
    }
}

fn kernels(report: &Report) -> Table {
    let whole: Cost = report.kernels.iter().map(|it| it.cost).sum();
    let rows = report.kernels.iter().map(|it| {
        let Cost { count, nanoseconds, .. } = it.cost;
        let name = it.place.function.clone().unwrap_or_else(|| it.name.clone());
        let (mean, grid) =
            (time(nanoseconds / count.max(1)), format!("{} x {}", it.teams, it.threads));
        vec![
            time(nanoseconds),
            share(it.cost, whole),
            count.to_string(),
            mean,
            grid,
            place(&it.start()),
            name,
        ]
    });
    let heading = &["Time", "Share", "Launches", "Mean", "Grid", "Line", "Function"];
    Table { title: "Kernels", heading, numbers: 5, rows: rows.collect() }
}

fn transfers(report: &Report) -> Table {
    let whole: Cost = report.transfers.iter().map(|it| it.cost).sum();
    let rows = report.transfers.iter().map(|it| {
        let Cost { count, bytes, nanoseconds, .. } = it.cost;
        let direction = it.direction.replace('-', " ");
        vec![
            time(nanoseconds),
            share(it.cost, whole),
            count.to_string(),
            size(bytes),
            direction,
            place(&it.place),
            item(it),
        ]
    });
    let heading = &["Time", "Share", "Copies", "Bytes", "Direction", "Line", "Variable"];
    Table { title: "Transfers", heading, numbers: 4, rows: rows.collect() }
}

fn item(transfer: &Transfer) -> String {
    match (transfer.expression.as_deref(), transfer.purpose.as_deref()) {
        (_, Some("explicit")) => "(an explicit call)".to_owned(),
        (_, Some("runtime")) => "(the runtime's own)".to_owned(),
        (Some(name), Some("attachment")) => format!("{name} (pointer)"),
        (name, Some("private")) => format!("{} (firstprivate)", name.unwrap_or("small items")),
        (name, _) => name.unwrap_or("(unnamed)").to_owned(),
    }
}

fn share(part: Cost, whole: Cost) -> String {
    format!("{:.0}%", 100.0 * part.nanoseconds as f64 / whole.nanoseconds.max(1) as f64)
}

pub fn place(place: &Place) -> String {
    match (&place.file, place.line) {
        (Some(file), Some(line)) => format!("{}:{line}", file_name(file)),
        (None, Some(line)) => format!("line {line}"),
        _ => "-".to_owned(),
    }
}

pub fn file_name(path: &str) -> &str {
    path.rsplit('/').next().unwrap_or(path)
}

fn notes(report: &Report) -> Vec<String> {
    let unnamed =
        || report.transfers.iter().filter(|it| it.purpose.is_none() && it.expression.is_none());
    let is_fortran =
        |file: &str| file.rsplit('.').next().is_some_and(|it| it.starts_with(['f', 'F']));
    let in_fortran = |it: &Transfer| it.place.file.as_deref().is_some_and(is_fortran);
    let is_about_routine = |it: &Advice| it.directive.starts_with("omp_target_");
    let on_copies = || report.advice.iter().filter(|it| it.waste.is_none());
    let lacks_debug_information = unnamed().any(|it| it.place.file.is_none())
        || report.advice.iter().any(|it| is_about_routine(it) && it.place.file.is_none())
        || report.kernels.iter().any(|it| it.place.file.is_none() && it.place.line.is_some());
    let unnamed_advice = on_copies()
        .any(|it| it.variable.is_none() && it.place.file.is_some() && !is_about_routine(it));
    let notes = [
        (
            report.processes.iter().any(|it| !it.ended_in_order),
            "The program did not end normally. This covers the work that had finished.".to_owned(),
        ),
        (
            lacks_debug_information || (unnamed_advice && !unnamed().any(in_fortran)),
            "Compile with -g to get variable names, files and lines, and directives that are ready to paste.".to_owned(),
        ),
        (
            unnamed_advice && unnamed().any(in_fortran),
            "flang does not name the arrays that it maps implicitly. Put them in a `map` clause to see all names.".to_owned(),
        ),
        (
            on_copies().any(|it| it.estimated) || report.processes.iter().any(|it| it.has_doubts),
            "To stay fast, some copies were compared only by a sample. `--advice exact` compares all.".to_owned(),
        ),
        (
            report.damaged_events > 0,
            format!("{} left out.", counted(report.damaged_events, "damaged event was", "damaged events were")),
        ),
    ];
    notes.into_iter().filter_map(|(applies, note)| applies.then_some(note)).collect()
}
