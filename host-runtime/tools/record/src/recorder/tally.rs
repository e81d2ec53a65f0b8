//! Counts launches, decides which to save, and reports on them.

use std::collections::{BTreeMap, HashMap};
use std::fmt::Write;
use std::path::{Path, PathBuf};

use ferry_runtime::KernelLaunch;
use ferry_runtime::mapping::SourceLocation;

use super::{Launches, RecordOptions};
use crate::Source;

/// Teams, threads and bytes of dynamic shared memory: with its kernel, an instance.
type Shape = [u32; 3];

#[derive(Default)]
pub struct Tally {
    kernels: BTreeMap<String, KernelTally>,
    /// In the order in which they were first saved.
    rows: Vec<Row>,
}

struct KernelTally {
    location: &'static SourceLocation,
    is_selected: bool,
    launches: u64,
    instances: HashMap<Shape, Instance>,
}

#[derive(Default)]
struct Instance {
    launches: u64,
    was_saved: bool,
    /// Its row, if each launch replaces the one before.
    last_row: Option<usize>,
}

struct Row {
    path: PathBuf,
    kernel: String,
    shape: Shape,
    nanoseconds: u64,
}

/// What is to become of one launch.
#[derive(Clone, Copy)]
pub struct Decision {
    /// Which launch of its kernel it is, from 1.
    pub number: u64,
    pub is_saved: bool,
    /// Tells its record from an earlier one of the same instance.
    pub serial: Option<u64>,
}

fn shape(launch: &KernelLaunch) -> Shape {
    [launch.grid.teams[0], launch.grid.threads[0], launch.dynamic_shared_bytes]
}

impl Tally {
    pub fn count(
        &mut self,
        launch: &KernelLaunch,
        location: &'static SourceLocation,
        options: &RecordOptions,
    ) -> Decision {
        let name = launch.kernel.name();
        let kernel = self.kernels.entry(name.to_owned()).or_insert_with(|| KernelTally {
            location,
            is_selected: options.selects(name, location),
            launches: 0,
            instances: HashMap::new(),
        });
        let instance = kernel.instances.entry(shape(launch)).or_default();
        kernel.launches += 1;
        instance.launches += 1;
        let number = kernel.launches;
        let (is_wanted, serial) = match &options.launches {
            Launches::First => (!instance.was_saved, None),
            Launches::Last => (true, None),
            Launches::Numbered(ranges) => (
                ranges.iter().any(|range| range.contains(&number)),
                instance.was_saved.then_some(number),
            ),
        };
        let is_saved = is_wanted && (kernel.is_selected || options.selects_caller());
        instance.was_saved |= is_saved;
        Decision { number, is_saved, serial }
    }

    /// Lists the record of a launch that has been counted.
    pub fn add_row(&mut self, launch: &KernelLaunch, path: PathBuf, nanoseconds: u64) {
        let (kernel, shape) = (launch.kernel.name().to_owned(), shape(launch));
        let instance = self.kernels.get_mut(&kernel).and_then(|it| it.instances.get_mut(&shape));
        let Some(instance) = instance else { return };
        match instance.last_row.map(|index| &mut self.rows[index]).filter(|it| it.path == path) {
            Some(row) => row.nanoseconds = nanoseconds,
            None => {
                instance.last_row = Some(self.rows.len());
                self.rows.push(Row { path, kernel, shape, nanoseconds });
            }
        }
    }

    /// LLVM's report.
    pub fn report(&self, directory: &Path) -> String {
        // A record that could not be replaced is gone.
        let rows: Vec<_> = self.rows.iter().filter(|row| row.path.exists()).collect();
        let mut text = format!(
            "=== Kernel Record Report ===\nDirectory: {}\nTotal Instances: {}\n\
             JSON Filename, Kernel Name, Time (ns), Occurrences:\n",
            directory.display(),
            rows.len()
        );
        for Row { path, kernel, shape, nanoseconds } in rows {
            let file = path.file_name().unwrap_or_default().display();
            let launches = self.kernels[kernel].instances[shape].launches;
            _ = writeln!(text, "{file}, {kernel}, {nanoseconds}, {launches}");
        }
        text + "=== End Kernel Record Report ===\n"
    }

    /// What there was to choose from, if kernels ran and no launch was chosen.
    pub fn missed(&self) -> Option<String> {
        let mut instances = self.kernels.values().flat_map(|kernel| kernel.instances.values());
        if self.kernels.is_empty() || instances.any(|instance| instance.was_saved) {
            return None;
        }
        let mut text =
            "no launch matches the selection, so nothing was recorded; these ran:".into();
        for (name, KernelTally { location, launches, .. }) in &self.kernels {
            let place = Source::of(location).map(|it| format!(" at {it}")).unwrap_or_default();
            let noun = if *launches == 1 { "launch" } else { "launches" };
            text = format!("{text}\n  {name}{place}: {launches} {noun}");
        }
        Some(text)
    }
}
