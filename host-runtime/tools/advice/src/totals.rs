//! One process's kernels and copies, summed by source line.

use crate::event::given;
use crate::report::bare_name;
use crate::rows::Rows;
use crate::{Advice, Cost, Event, Kernel, Process, Report, Transfer};

#[derive(Default)]
pub struct Totals {
    pub process: Process,
    /// Its start, which is later than 0 in a joined timeline.
    began: u64,
    kernels: Rows<Kernel>,
    transfers: Rows<Transfer>,
}

impl Totals {
    pub fn add(&mut self, event: &Event<'_>) {
        let (about, process) = (&event.arguments, &mut self.process);
        if event.phase != "M" {
            let end = ((event.start + event.duration) * 1e3) as u64;
            process.nanoseconds = process.nanoseconds.max(end);
        }
        match (event.phase, event.category, &*event.name) {
            (_, "kernel" | "counters", _) => self.add_kernel(event),
            (_, "copy", _) => self.add_copy(event),
            ("C", ..) => process.peak_device_bytes = process.peak_device_bytes.max(about.bytes),
            ("M", _, "process_name") => {
                *process = about.process();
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
            let (name, place) = (event.name.to_string(), event.place_of_kernel());
            Kernel { name, place, cost: Cost::default(), teams: 0, threads: 0, counters: None }
        };
        let Some(row) = self.kernels.get(&[&event.name, &about.file], about.line, new) else {
            return;
        };
        if let Some(counters) = about.counts.as_deref() {
            return row.add_counters(counters.clone());
        }
        row.cost += Cost::one(0, event.nanoseconds());
        (row.teams, row.threads) = (row.teams, row.threads).max((about.teams, about.threads));
    }

    fn add_copy(&mut self, event: &Event<'_>) {
        let about = &event.arguments;
        let new = || Transfer {
            variable: given(bare_name(&about.variable)),
            expression: given(&about.variable),
            direction: about.direction.to_owned(),
            purpose: given(about.purpose),
            place: about.place(),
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
