//! How a tool attaches: it hears every event, and may take over a device's memory.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use ferry_os::AppendList;
use ferry_plugin::{DeviceAddr, Queue};

use crate::{Allocation, Context, Device, Event, KernelLaunch, Result};

/// Watches the work of every language. Any thread may call it, and it must not wait for another's work.
pub trait Tool: Send + Sync {
    /// Something happened.
    fn on_event(&self, context: &Context, event: &Event<'_>);

    /// Asked as each device starts. The first tool that answers gets the device's memory.
    fn intercept(
        &self,
        device: &'static Device,
        driver: &Arc<dyn ferry_plugin::Device>,
    ) -> Result<Option<Box<dyn Interceptor>>>;
}

/// Takes the place of a device's memory pool, and brackets its launches. A method must not call the
/// device through a stream, but may use its driver.
pub trait Interceptor: Send + Sync {
    /// Whether the device is to serve one thread at a time, with no work left unfinished.
    fn is_exclusive(&self) -> bool;

    /// Finds the memory for `request`, aligned to at least 64.
    fn allocate(&self, request: &Allocation) -> ferry_plugin::Result<DeviceAddr>;

    /// Takes memory back.
    ///
    /// # Safety
    /// It came from [`Interceptor::allocate`] with this size and kind, and no work uses it.
    unsafe fn free(&self, allocation: &Allocation) -> ferry_plugin::Result<()>;

    /// Runs when the stream is idle: before `launch`, and again after it with whether it `failed`.
    fn around_launch(
        &self,
        context: &Context,
        launch: &KernelLaunch,
        queue: &mut dyn Queue,
        failed: Option<bool>,
    ) -> Result<()>;
}

static TOOLS: AppendList<&'static dyn Tool> = AppendList::new();
static TIMED: AtomicBool = AtomicBool::new(false);

/// Adds a tool, for the rest of the process.
pub fn attach(tool: &'static dyn Tool) {
    TOOLS.push(tool);
}

/// Asks for [`Event::Completed`] from now on. Until then nothing is timed.
pub fn time_operations() {
    TIMED.store(true, Ordering::Relaxed);
}

/// Tells tools that the process is ending. Work may still follow, from other threads and destructors.
pub fn shut_down() {
    for device in Device::all().filter(|device| device.has_started()) {
        notify(&Context::of(device), || Event::DeviceStopped);
    }
}

#[inline]
pub(crate) fn any() -> bool {
    !TOOLS.is_empty()
}

#[inline]
pub(crate) fn is_timed() -> bool {
    TIMED.load(Ordering::Relaxed)
}

/// Tells every tool. `event` is only called if there is one.
#[inline]
pub(crate) fn notify<'a>(context: &Context, event: impl FnOnce() -> Event<'a>) {
    if any() {
        tell(context, &event());
    }
}

#[cold]
pub(crate) fn tell(context: &Context, event: &Event<'_>) {
    TOOLS.iter().for_each(|tool| tool.on_event(context, event));
}

/// The interceptor of the first tool that wants `device`.
pub(crate) fn offer(
    device: &'static Device,
    driver: &Arc<dyn ferry_plugin::Device>,
) -> Result<Option<Box<dyn Interceptor>>> {
    TOOLS.iter().find_map(|tool| tool.intercept(device, driver).transpose()).transpose()
}
