//! The recording of one device. The runtime lets one thread use it at a time.

use std::fs::{self, OpenOptions};
use std::io::Write;
use std::os::unix::ffi::OsStrExt;
use std::path::{self, Path, PathBuf};
use std::sync::Arc;
use std::time::Instant;

use ferry_runtime::plugin::{self, DeviceAddr};
use ferry_runtime::{Allocation, Context, Device, Event, KernelLaunch};
use ferry_settings::{Process, stderr};

use super::arena::Arena;
use super::capture::{Still, describe};
use super::images::Images;
use super::tally::{Decision, Tally};
use super::{RecordOptions, ReportTarget};
use crate::arena::announce;
use crate::format::{Contents, Format, OpenRecord, draft};
use crate::memory::Memory;
use crate::{Description, Error, Outcome, Result};

pub struct Session {
    device: &'static Device,
    options: &'static RecordOptions,
    directory: PathBuf,
    format: Box<dyn Format>,
    arena: Arena,
    memory: Memory,
    images: Images,
    tally: Tally,
    running: Option<Running>,
}

struct Running {
    number: u64,
    record: Option<(Description, Box<dyn OpenRecord>)>,
    start: Instant,
}

impl Session {
    pub fn new(
        device: &'static Device,
        driver: &Arc<dyn plugin::Device>,
        options: &'static RecordOptions,
        format: impl FnOnce(PathBuf) -> Box<dyn Format>,
    ) -> Result<Self, String> {
        let directory = Process::current().folder(&options.directory);
        let directory = fs::create_dir_all(&directory)
            .and_then(|()| path::absolute(&directory))
            .map_err(|cause| {
                format!(
                    "cannot make the directory {} for records: {cause}\n\
                     help: name another in LIBOMPTARGET_RECORD_DIR",
                    directory.display()
                )
            })?;
        let bytes = options.arena_bytes;
        let arena = Arena::new(device, driver, options.base, bytes).map_err(|cause| {
            format!(
                "cannot reserve {bytes} bytes of addresses to record in: {cause}\n\
                 help: lower LIBOMPTARGET_RECORD_MEMSIZE"
            )
        })?;
        let memory = Memory::new(device, driver.as_ref()).map_err(|cause| cause.to_string())?;
        announce("Record", device, arena.base(), bytes, &directory);
        Ok(Self {
            device,
            options,
            format: format(directory.clone()),
            directory,
            arena,
            memory,
            images: Images::default(),
            tally: Tally::default(),
            running: None,
        })
    }

    pub fn is_of(&self, device: &Device) -> bool {
        self.device.number() == device.number()
    }

    pub fn allocate(&mut self, request: &Allocation) -> plugin::Result<DeviceAddr> {
        self.arena.allocate(request, &mut self.memory)
    }

    /// # Safety
    /// As [`Arena::free`].
    pub unsafe fn free(&mut self, block: &Allocation) -> plugin::Result<()> {
        // SAFETY: the same contract.
        unsafe { self.arena.free(block) }
    }

    pub fn observe(&mut self, event: &Event<'_>) -> Result<()> {
        match event {
            Event::ImageLoaded(image) => self.images.add(self.device, image, &mut self.memory)?,
            Event::ImageUnloaded(image) => self.images.remove(image),
            Event::ConstructBegin(_) => {
                self.images.read_initial_addresses(self.device, &self.arena, &mut self.memory)?
            }
            _ => {}
        }
        Ok(())
    }

    /// A record that cannot be saved is no reason to stop a long run.
    ///
    /// # Safety
    /// The device is idle, and stays so until this returns.
    pub unsafe fn before_launch(&mut self, context: &Context, launch: &KernelLaunch) {
        // A launch that is no construct's has had no earlier chance.
        let addresses =
            self.images.read_initial_addresses(self.device, &self.arena, &mut self.memory);
        addresses.unwrap_or_else(stderr::warn);
        let decision = self.tally.count(launch, context.location(), self.options);
        self.images.locate(self.device, &launch.kernel);
        // SAFETY: the same contract.
        let saved =
            decision.is_saved.then(|| unsafe { self.save_inputs(context, launch, decision) });
        let record = saved.transpose().unwrap_or_else(|error| {
            let (number, kernel) = (decision.number, launch.kernel.name());
            self.fail(format_args!("launch {number} of {kernel} is not recorded: {error}"));
            None
        });
        self.running = Some(Running { number: decision.number, record, start: Instant::now() });
    }

    /// # Safety
    /// As [`Session::before_launch`].
    unsafe fn save_inputs(
        &mut self,
        context: &Context,
        launch: &KernelLaunch,
        decision: Decision,
    ) -> Result<(Description, Box<dyn OpenRecord>)> {
        let image = launch.kernel.image();
        // SAFETY: the device is idle.
        let variables = unsafe { self.images.variables(image, &mut self.memory)? };
        let about =
            describe(context, launch, decision.number, &self.arena, &self.images, variables);
        // SAFETY: the device is idle, and the description's variables are this image's.
        let mut contents = unsafe { Still::new(image, &self.arena, &mut self.memory) };
        let record = self.format.save_inputs(&about, decision.serial, &mut contents)?;
        self.add_to_journal(&record.path());
        Ok((about, record))
    }

    /// # Safety
    /// As [`Session::before_launch`].
    pub unsafe fn after_launch(&mut self, launch: &KernelLaunch, failed: bool) {
        let Some(Running { number, record, start }) = self.running.take() else { return };
        let (nanoseconds, kernel) = (start.elapsed().as_nanos() as u64, launch.kernel.name());
        let Some((mut about, record)) = record else {
            if failed {
                stderr::note(format_args!(
                    "launch {number} of {kernel} failed, and has no record\n\
                     help: run again under `ferry record --kernel {kernel} --launch {number}`"
                ));
            }
            return;
        };
        about.outcome = Some(if failed { Outcome::Failed } else { Outcome::Finished });
        about.nanoseconds = Some(nanoseconds);
        let path = record.path();
        // SAFETY: the device is idle, and the description's variables are this image's.
        let mut still = unsafe { Still::new(launch.kernel.image(), &self.arena, &mut self.memory) };
        let contents = (self.options.save_output && !failed).then_some(&mut still);
        if let Err(error) = record.save_outputs(&about, contents.map(|it| it as &mut dyn Contents))
        {
            self.fail(format_args!("launch {number} of {kernel} has no outputs: {error}"));
        }
        self.tally.add_row(launch, path, nanoseconds);
    }

    pub fn finish(&self) {
        self.tally.missed().inspect(|missed| stderr::warn(missed));
        let report = || self.tally.report(&self.directory);
        match &self.options.report {
            Some(ReportTarget::Stdout) => write_stdout(&report()),
            Some(ReportTarget::File(name)) => {
                let path = self.directory.join(name);
                write_report(&path, &report()).unwrap_or_else(|error| self.fail(error));
            }
            None => {}
        }
    }

    fn fail(&self, message: impl std::fmt::Display) {
        stderr::warn(message);
        self.add_to_journal(Path::new(""));
    }

    /// Each entry ends with a NUL. An empty one stands for a failure.
    fn add_to_journal(&self, record: &Path) {
        let Some(journal) = &self.options.journal else { return };
        let entry = [record.as_os_str().as_bytes(), b"\0"].concat();
        // A rank on another node has no such file, and nobody who reads it.
        _ = OpenOptions::new().append(true).open(journal).and_then(|mut it| it.write_all(&entry));
    }
}

fn write_report(path: &Path, text: &str) -> Result<()> {
    // A link, a pipe or `/dev/stderr` is to be written to, not replaced.
    if path.symlink_metadata().is_ok_and(|about| !about.is_file()) {
        return fs::write(path, text).map_err(|cause| Error::write(path, cause));
    }
    draft::write(path, |sink| sink(text.as_bytes()))
}

/// Goes through C's stream to follow the program's own output, and flushes since `abort` may be next.
fn write_stdout(text: &str) {
    unsafe extern "C" {
        static stdout: *mut libc::FILE;
    }
    // SAFETY: `text` is readable for its length, and the C library locks its own stream.
    unsafe {
        libc::fwrite(text.as_ptr().cast(), 1, text.len(), stdout);
        libc::fflush(stdout);
    }
}
