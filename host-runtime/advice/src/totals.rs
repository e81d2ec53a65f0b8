//! One process's kernels and copies, summed by source line.

use rustc_hash::FxHashMap;

use crate::report::bare_name;
use crate::{Advice, Arguments, Cost, Event, Kernel, Place, Process, Report, Transfer};

#[derive(Default)]
pub struct Totals {
    pub process: Process,
    /// Its start, which is later than 0 in a joined timeline.
    began: u64,
    kernels: Rows<Kernel>,
    transfers: Rows<Transfer>,
}

/// Rows that are found by several texts and a number, without making a key for each event.
pub struct Rows<T> {
    pub rows: Vec<T>,
    positions: FxHashMap<Vec<u8>, usize>,
    key: Vec<u8>,
}

impl<T> Default for Rows<T> {
    fn default() -> Self {
        Self { rows: Vec::new(), positions: FxHashMap::default(), key: Vec::new() }
    }
}

impl<T> Rows<T> {
    /// The position of the row. `make` may refuse to add one.
    pub fn find(
        &mut self,
        texts: &[&str],
        numbers: &[u64],
        make: impl FnOnce(usize) -> Option<T>,
    ) -> Option<usize> {
        const NOT_IN_TEXT: u8 = 0xff;
        self.key.clear();
        for text in texts {
            self.key.extend_from_slice(text.as_bytes());
            self.key.push(NOT_IN_TEXT);
        }
        numbers.iter().for_each(|number| self.key.extend_from_slice(&number.to_le_bytes()));
        self.positions.get(&self.key).copied().or_else(|| {
            let position = self.rows.len();
            self.rows.push(make(position)?);
            self.positions.insert(self.key.clone(), position);
            Some(position)
        })
    }

    fn get(&mut self, texts: &[&str], line: u32, make: impl FnOnce() -> T) -> Option<&mut T> {
        self.find(texts, &[line.into()], |_| Some(make())).map(|position| &mut self.rows[position])
    }
}

impl Totals {
    pub fn add(&mut self, event: &Event<'_>) {
        let (about, process) = (&event.arguments, &mut self.process);
        if event.phase != "M" {
            let end = ((event.start + event.duration) * 1e3) as u64;
            process.nanoseconds = process.nanoseconds.max(end);
        }
        match (event.phase, event.category, &*event.name) {
            (_, "kernel", _) => self.add_kernel(event),
            (_, "copy", _) => self.add_copy(event),
            ("C", ..) => process.peak_device_bytes = process.peak_device_bytes.max(about.bytes),
            ("M", _, "process_name") => {
                *process = describe(about);
                self.began = (event.start * 1e3) as u64;
            }
            (_, "runtime", "device started") => process.devices.push(about.name.to_string()),
            (_, "runtime", "exit") => process.ended_in_order = !about.failed,
            _ => {}
        }
    }

    fn add_kernel(&mut self, event: &Event<'_>) {
        let about = &event.arguments;
        let new = || {
            let (name, place) = (event.name.to_string(), place_of_kernel(event));
            Kernel { name, place, cost: Cost::default(), teams: 0, threads: 0 }
        };
        if let Some(row) = self.kernels.get(&[&event.name, &about.file], about.line, new) {
            row.cost += Cost::one(0, event.nanoseconds());
            (row.teams, row.threads) = (row.teams, row.threads).max((about.teams, about.threads));
        }
    }

    fn add_copy(&mut self, event: &Event<'_>) {
        let about = &event.arguments;
        let new = || Transfer {
            variable: given(bare_name(&about.variable)),
            expression: given(&about.variable),
            direction: about.direction.to_owned(),
            purpose: given(about.purpose),
            place: place(about),
            cost: Cost::default(),
        };
        let texts = [&about.file, &*about.variable, about.direction, about.purpose];
        if let Some(row) = self.transfers.get(&texts, about.line, new) {
            row.cost += Cost::one(about.bytes, event.nanoseconds());
        }
    }

    pub fn into_report(mut self, advice: Vec<Advice>) -> Report {
        self.process.nanoseconds = self.process.nanoseconds.saturating_sub(self.began);
        let (kernels, transfers) = (self.kernels.rows, self.transfers.rows);
        self.process.kernel_nanoseconds =
            kernels.iter().map(|it| it.cost).sum::<Cost>().nanoseconds;
        self.process.copy_nanoseconds =
            transfers.iter().map(|it| it.cost).sum::<Cost>().nanoseconds;
        Report { processes: vec![self.process], kernels, transfers, advice, ..Report::default() }
    }
}

pub fn describe(about: &Arguments<'_>) -> Process {
    Process {
        program: about.program.to_string(),
        rank: about.rank,
        host: about.host_name.to_string(),
        id: about.id,
        has_evidence: about.evidence,
        ..Process::default()
    }
}

pub fn given(text: &str) -> Option<String> {
    (!text.is_empty()).then(|| text.to_owned())
}

pub fn place(about: &Arguments<'_>) -> Place {
    let line = Some(about.line).filter(|&line| line != 0);
    Place { file: given(&about.file), line, function: given(&about.function) }
}

/// Even without `-g`, a kernel's name has its function and line.
pub fn place_of_kernel(event: &Event<'_>) -> Place {
    let place = place(&event.arguments);
    match event.name.rsplit_once("_l").filter(|_| place.line.is_none()) {
        Some((symbol, line)) => {
            let function = addr2line::demangle_auto(symbol.into(), None);
            Place { file: None, line: line.parse().ok(), function: given(&function) }
        }
        None => place,
    }
}
