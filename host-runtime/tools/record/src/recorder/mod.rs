//! Recording: joins a [`Session`] to the runtime, as a tool that takes over the device's memory.

mod arena;
mod capture;
mod images;
mod layout;
mod options;
mod session;
mod tally;

use std::sync::{Arc, Mutex, OnceLock};

use ferry_runtime::plugin::{self, DeviceAddr, Queue};
use ferry_runtime::{Allocation, Context, Device, Event, Interceptor, KernelLaunch, Runtime, Tool};
use ferry_settings::stderr;
pub use options::{JOURNAL_VARIABLE, Launches, Line, RecordOptions, ReportTarget};
use session::Session;

use crate::format::Files;
use crate::{Error, Result, lock};

static OPTIONS: OnceLock<RecordOptions> = OnceLock::new();
static SESSION: OnceLock<Mutex<Session>> = OnceLock::new();

/// Records kernels for the rest of the process. Call it before the device is first used.
///
/// The device then serves one host thread at a time, so that every snapshot is consistent. The
/// report is written by [`Runtime::shut_down`].
pub fn start_recording(options: RecordOptions) -> Result<()> {
    let runtime = Runtime::get();
    if runtime.devices().any(|device| device.index() == options.device && device.has_started()) {
        return Err(Error::Activation(format!(
            "device {} is in use already\nhelp: start recording before the first directive",
            options.device
        )));
    }
    let twice = |_| Error::Activation("this process is recording already".to_owned());
    OPTIONS.set(options).map_err(twice)?;
    ferry_runtime::attach(&Recording);
    Ok(())
}

struct Recorder(&'static Mutex<Session>);

impl Interceptor for Recorder {
    fn allocate(&self, request: &Allocation) -> plugin::Result<DeviceAddr> {
        lock(self.0).allocate(request)
    }

    unsafe fn free(&self, allocation: &Allocation) -> plugin::Result<()> {
        // SAFETY: the same contract.
        unsafe { lock(self.0).free(allocation) }
    }

    fn before_launch(
        &self,
        context: &Context,
        launch: &KernelLaunch,
        _queue: &mut dyn Queue,
    ) -> ferry_runtime::Result<()> {
        // SAFETY: earlier work has finished, and other threads wait for this construct.
        unsafe { lock(self.0).before_launch(context, launch) };
        Ok(())
    }

    fn after_launch(
        &self,
        _context: &Context,
        launch: &KernelLaunch,
        _queue: &mut dyn Queue,
        failed: bool,
    ) -> ferry_runtime::Result<()> {
        // SAFETY: the kernel has finished, and other threads wait for this construct.
        unsafe { lock(self.0).after_launch(launch, failed) };
        Ok(())
    }
}

struct Recording;

impl Tool for Recording {
    fn intercept(
        &self,
        device: &'static Device,
        driver: &Arc<dyn plugin::Device>,
    ) -> ferry_runtime::Result<Option<Box<dyn Interceptor>>> {
        // Each plugin has a device of that index. The first to start is the one that is recorded.
        static STARTING: Mutex<()> = Mutex::new(());
        let _starting = lock(&STARTING);
        let is_wanted =
            |it: &&RecordOptions| it.device == device.index() && SESSION.get().is_none();
        let Some(options) = OPTIONS.get().filter(is_wanted) else { return Ok(None) };
        let session = Session::new(device, driver, options, |folder| Box::new(Files { folder }));
        let session = session.map_err(ferry_runtime::Error::Request)?;
        Ok(Some(Box::new(Recorder(SESSION.get_or_init(|| Mutex::new(session))))))
    }

    fn on_event(&self, context: &Context, event: &Event<'_>) {
        use Event::{ConstructBegin, ImageLoaded, ImageUnloaded};
        if let (ImageLoaded(_) | ImageUnloaded(_) | ConstructBegin(_), Some(session)) =
            (event, SESSION.get())
            && let mut session = lock(session)
            && session.is_of(context.device)
        {
            session.observe(event).unwrap_or_else(stderr::warn);
        }
    }

    fn on_shutdown(&self, failed: bool) {
        if let Some(session) = SESSION.get() {
            return lock(session).finish();
        }
        let used = Runtime::get().devices().find(|device| device.has_started());
        if let Some((options, used)) = OPTIONS.get().zip(used).filter(|_| !failed) {
            stderr::warn(format_args!(
                "nothing was recorded, since the program did not use device {}\n\
                 help: it used device {1}, so set LIBOMPTARGET_RECORD_DEVICE={1}",
                options.device,
                used.index()
            ));
        }
    }
}
