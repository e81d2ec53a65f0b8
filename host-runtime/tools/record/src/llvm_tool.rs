//! What the two entry points for LLVM's own replay tool do. That tool reads the files itself.

use std::ffi::CStr;
use std::path::{Path, PathBuf};
use std::sync::Mutex;
use std::time::Duration;

use ferry_runtime::Device;
use ferry_runtime::plugin::DeviceAddr;
use ferry_settings::Process;

use crate::arena::announce;
use crate::format::{Part, stem, write_snapshot};
pub use crate::replay::stage::Call;
use crate::replay::stage::Stage;
use crate::{Error, RecordOptions, ReportTarget, Result, lock, start_recording};

/// The stage, and the directory for outputs if they are wanted.
static ACTIVE: Mutex<Option<(Stage, Option<PathBuf>)>> = Mutex::new(None);

/// The parameters of `__tgt_activate_record_replay` that both of its modes have.
pub struct Activation<'a> {
    /// The device.
    pub device: &'static Device,
    /// Where the arena is to be.
    pub base: DeviceAddr,
    /// Its size.
    pub bytes: usize,
    /// Whether to save memory after each kernel.
    pub save_output: bool,
    /// Where files go.
    pub directory: &'a Path,
}

impl Activation<'_> {
    /// Records the device from its first use on.
    pub fn record(&self, report: bool) -> Result<()> {
        start_recording(RecordOptions {
            directory: Process::escape(self.directory),
            device: self.device.index(),
            arena_bytes: self.bytes,
            save_output: self.save_output,
            report: report.then_some(ReportTarget::Stdout),
            base: (!self.base.is_null()).then_some(self.base),
            ..RecordOptions::default()
        })
    }

    /// Reserves the arena for [`replay`].
    pub fn replay(&self) -> Result<()> {
        if self.base.is_null() {
            return Err(Error::Activation("VAddr cannot be null when replaying".to_owned()));
        }
        let mut active = lock(&ACTIVE);
        // An earlier stage may have the same addresses.
        *active = None;
        let stage = Stage::new(self.device, self.base, self.bytes)?;
        announce("Replay", self.device, self.base, self.bytes, self.directory);
        *active = Some((stage, self.save_output.then(|| self.directory.into())));
        Ok(())
    }
}

/// What [`replay`] did.
pub struct Replayed {
    /// How long the kernel took.
    pub time: Duration,
    /// Where the snapshot is.
    pub base: DeviceAddr,
    /// The file that holds memory as the kernel left it.
    pub output: Option<PathBuf>,
}

/// Puts `snapshot` and `globals` in place, and runs a kernel of a registered library.
///
/// # Safety
/// The kernel is sound to run on those.
pub unsafe fn replay(
    device: &'static Device,
    call: &Call<'_>,
    snapshot: &[u8],
    globals: &[(&CStr, &[u8])],
) -> Result<Replayed> {
    let mut active = lock(&ACTIVE);
    let active = active.as_mut().filter(|(stage, _)| stage.device.number() == device.number());
    let (stage, directory) = active.ok_or_else(|| {
        Error::Kernel("call __tgt_activate_record_replay for this device first".to_owned())
    })?;
    let (kernel, base) = (device.kernel(call.key)?, stage.base());
    stage.commit(snapshot.len())?;
    // SAFETY: that much is committed, and the lock keeps other replays away.
    unsafe { stage.memory.update(base, snapshot)? };
    for &(name, contents) in globals {
        let global = kernel.image().module().global(name)?.filter(|it| it.bytes >= contents.len());
        let missing = || format!("the image has no global {name:?} of {} bytes", contents.len());
        let global = global.ok_or_else(|| Error::Kernel(missing()))?;
        // SAFETY: the global is that large.
        unsafe { stage.memory.update(global.address, contents)? };
    }
    // SAFETY: the same contract.
    let time = unsafe { stage.launch(call)? };

    let name = stem(kernel.name(), call.grid, call.dynamic_shared_bytes);
    let output = directory.as_ref().map(|it| Part::ReplayOutput.beside(&it.join(name)));
    if let Some(path) = &output {
        // SAFETY: as above, and the kernel has finished.
        unsafe { write_snapshot(path, &mut stage.memory, base, snapshot.len())? };
    }
    Ok(Replayed { time, base, output })
}
