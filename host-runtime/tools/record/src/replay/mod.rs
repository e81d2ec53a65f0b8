//! Runs a recorded kernel again, through the same runtime as any program's.

mod compare;
mod difference;
mod global;
mod load;
#[cfg(test)]
mod mutation;
pub(crate) mod stage;
mod stale;
mod tolerance;
mod warnings;

use std::path::{Path, PathBuf};
use std::time::Duration;

use difference::Allowance;
pub use difference::{Comparison, Difference};
use ferry_runtime::mapping::SourceLocation;
use ferry_runtime::plugin::{DeviceAddr, Grid};
use ferry_runtime::{Device, Kernel, PluginKind};
use global::LiveGlobal;
use load::Loaded;
use stage::{Call, Stage};
pub use tolerance::{FloatType, Tolerance};

use crate::arena::{announce, backed_bytes};
use crate::format::{Part, write_snapshot};
use crate::memory::WORD_BYTES;
use crate::statics::Finder;
use crate::unsaved::Unsaved;
use crate::{Error, Outcome, Record, Result, Source, spans};

/// Where and how to replay. `FERRY_DEVICE` picks the plugin, as for any program.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct ReplayOptions {
    /// The device's index within its plugin. By default the recorded one, or else the first.
    pub device: Option<usize>,
    /// Whether to compile the bitcode, even if the recorded native code would do.
    pub load_bitcode: bool,
    /// Whether to go on although the kernel can reach addresses that point at nothing here.
    pub ignore_addresses: bool,
}

/// A record that is loaded on a device. Only one at a time can have the recorded addresses.
pub struct Replay<'r> {
    record: &'r Record,
    stage: Stage,
    kernel: Kernel,
    location: &'static SourceLocation,
    /// With the addresses of globals as they are here.
    arguments: Vec<u8>,
    globals: Vec<LiveGlobal<'r>>,
    /// Where the image and its heap are here.
    unsaved: Vec<Unsaved>,
    warnings: Vec<String>,
    loaded: Loaded,
}

impl<'r> Replay<'r> {
    /// Checks the record's inputs, loads its code, and reserves its addresses.
    ///
    /// # Safety
    /// A record is a program: on the host and the virtual GPU, its kernel runs in this process.
    /// The caller vouches for it as for any native library.
    pub unsafe fn new(record: &'r Record, options: &ReplayOptions) -> Result<Self> {
        let about = record.description();
        // SAFETY: the same contract.
        let loaded = unsafe { Loaded::new(record, options.load_bitcode)? };
        let device = loaded.device(options.device, about.device_index)?;
        // The fewer addresses are asked for, the likelier they are to be free.
        let bytes = backed_bytes(about.snapshot_bytes.max(1), about.arena_bytes);
        let mut stage = Stage::new(device, about.arena, bytes)?;
        stage.commit(about.snapshot_bytes)?;
        record.check_memory()?;
        let folder = record.path().parent().filter(|it| *it != Path::new(""));
        announce("Replay", device, about.arena, about.arena_bytes, folder.unwrap_or(".".as_ref()));

        let kernel = device.kernel(loaded.key()).map_err(|it| Error::Kernel(it.to_string()))?;
        let image = spans::image(device, kernel.image(), None)
            .or_else(|| spans::image(device, kernel.image(), Some(&kernel)));
        let heap = spans::heap(kernel.image(), &mut stage.memory)?;
        let finder = Finder::new(kernel.image());
        let globals = LiveGlobal::find(record, kernel.image(), &finder, &mut stage.memory)?;
        // The virtual GPU finds every static but those that it has dropped, as no kernel uses them.
        let may_be_used =
            |name: &str| device.kind() != PluginKind::Vgpu || finder.find(name).is_some();
        let unrestored = warnings::of_statics(about, loaded.statics(), &globals, may_be_used);
        let mut replay = Self {
            record,
            stage,
            location: about.source.as_ref().map_or(SourceLocation::UNKNOWN, location),
            arguments: about.arguments.clone(),
            unsaved: image.into_iter().chain(heap).collect(),
            warnings: Vec::from_iter(unrestored),
            globals,
            kernel,
            loaded,
        };
        let is_mended = replay.mend_arguments();
        // A driver often puts the same code in the same place.
        let is_same_code = !options.load_bitcode
            && about.origin.as_ref().is_some_and(|it| it.plugin == device.kind().name());
        let has_moved = |range: &Unsaved| !is_same_code || image != Some(*range);
        let moved: Vec<_> = about.unsaved.iter().copied().filter(has_moved).collect();
        let stale = stale::find(record, &moved, &is_mended)?;
        replay.warnings.extend(warnings::of_addresses(&stale, options.ignore_addresses)?);
        Ok(replay)
    }

    /// Points each argument that pointed at a global or a function at the same here, and tells which did.
    fn mend_arguments(&mut self) -> Vec<bool> {
        let about = self.record.description();
        let fix = |(position, (word, bytes)): (usize, (u64, &mut [u8]))| {
            let here = |it: &LiveGlobal<'_>| {
                Some(it.address + it.saved.about.offset_of(DeviceAddr(word))?)
            };
            let function = about.indirect.iter().find(|it| it.arguments.contains(&position));
            let function =
                function.and_then(|it| self.kernel.image().device_function(it.host_address));
            let moved = function
                .or_else(|| self.globals.iter().find_map(here))
                .filter(|_| bytes.len() == WORD_BYTES);
            moved.inspect(|moved| bytes.copy_from_slice(&moved.0.to_ne_bytes())).is_some()
        };
        about
            .argument_words()
            .zip(self.arguments.chunks_mut(WORD_BYTES))
            .enumerate()
            .map(fix)
            .collect()
    }

    /// The device that it runs on.
    pub fn device(&self) -> &'static Device {
        self.stage.device
    }

    /// The kernel on that device.
    pub fn kernel(&self) -> &Kernel {
        &self.kernel
    }

    /// Why its results might be wrong, if there is any reason.
    pub fn warnings(&self) -> &[String] {
        &self.warnings
    }

    /// The grid nearest to `grid` that the kernel can have on this device.
    pub fn fit(&self, mut grid: Grid) -> Grid {
        let limits = self.kernel.limits();
        grid.teams[0] = grid.teams[0].min(limits.max_teams);
        grid.threads[0] = grid.threads[0].min(limits.max_threads);
        grid
    }

    /// Puts the recorded inputs in place and runs the kernel. The time is that of the kernel alone.
    pub fn run(&mut self, grid: Grid) -> Result<Duration> {
        self.restore()?;
        let about = self.record.description();
        let call = Call {
            key: self.loaded.key(),
            location: self.location,
            grid,
            trip_count: about.trip_count,
            dynamic_shared_bytes: about.dynamic_shared_bytes,
            arguments: &self.arguments,
        };
        // SAFETY: `new` was promised that the kernel is sound.
        unsafe { self.stage.launch(&call) }.map_err(|error| self.explain(grid, &error))
    }

    fn restore(&mut self) -> Result<()> {
        let (record, memory) = (self.record, &mut self.stage.memory);
        let about = record.description();
        let read = |offset, chunk: &mut [u8]| record.input.read_at(offset, chunk);
        // SAFETY: that much of the arena is committed, and the device is idle.
        unsafe { memory.write(about.arena, about.snapshot_bytes, read)? };
        // SAFETY: this keeps the image loaded, and the device is idle.
        self.globals.iter().try_for_each(|global| unsafe { global.restore(memory) })
    }

    fn explain(&self, grid: Grid, error: &ferry_runtime::Error) -> Error {
        let about = self.record.description();
        let is_fault = matches!(error, ferry_runtime::Error::Kernel(_));
        let note = match about.outcome {
            Some(Outcome::Failed) if is_fault => "\nnote: the recorded launch failed too",
            Some(Outcome::Finished) if is_fault && grid == about.grid => {
                "\nnote: the recorded launch finished. This one may have followed an address that \
                 means nothing here: of a device function, of host memory, or from `malloc`"
            }
            _ => "",
        };
        Error::Kernel(format!("{error}{note}"))
    }

    /// Compares what the last run left with the recorded outputs.
    pub fn compare(&mut self, tolerance: Tolerance) -> Result<Comparison> {
        let recorded = &self.record.description().unsaved;
        let allowance = Allowance { tolerance, recorded, replayed: &self.unsaved };
        // SAFETY: `new` put the snapshot's memory and the globals there, and the device is idle.
        unsafe { compare::compare(self.record, &mut self.stage.memory, &self.globals, &allowance) }
    }

    /// Writes the snapshot that the last run left beside the record, and tells where.
    pub fn save_output(&mut self) -> Result<PathBuf> {
        let (about, path) =
            (self.record.description(), Part::ReplayOutput.beside(self.record.path()));
        // SAFETY: that much of the arena is committed, and the device is idle.
        unsafe {
            write_snapshot(&path, &mut self.stage.memory, about.arena, about.snapshot_bytes)?
        };
        Ok(path)
    }
}

fn location(Source { file, function, line, column }: &Source) -> &'static SourceLocation {
    SourceLocation::intern(file, function, *line, *column)
}
