//! The one way for a tool to attach: to host events, to a device's memory, and to kernel events.

use std::sync::{Arc, Once};

use ferry_mapping::SourceLocation;
use ferry_os::AppendList;
use ferry_plugin::{DeviceAddr, Queue};
use ferry_plugin_vgpu::events::Subscriber;

use crate::{Allocation, Context, Device, Event, KernelLaunch, Result};

/// Watches a program's work. Any thread may call it, and it must not wait for another's construct.
pub trait Tool: Send + Sync {
    /// Something happened.
    fn on_event(&self, context: &Context, event: &Event<'_>);

    /// Whether it wants [`Event::Completed`]. Asked once; if nobody does, nothing is timed.
    fn wants_timing(&self) -> bool {
        false
    }

    /// Asked as each device starts. The first tool that answers gets the device's memory.
    fn intercept(
        &self,
        _device: &'static Device,
        _driver: &Arc<dyn ferry_plugin::Device>,
    ) -> Result<Option<Box<dyn Interceptor>>> {
        Ok(None)
    }

    /// What is to hear the kernel events of the virtual GPU. Asked once. It is told the
    /// [`KernelLaunch::id`] of each launch.
    fn subscriber(&self) -> Option<&'static dyn Subscriber> {
        None
    }

    /// The directive at `location`, or an API routine, has failed in a way that ends the process.
    fn on_failure(&self, _location: &'static SourceLocation, _error: &crate::Error) {}

    /// The process is ending: through a fatal error if `failed`. Called once. Events may still
    /// follow, from other threads and from destructors.
    fn on_shutdown(&self, _failed: bool) {}
}

/// Takes the place of a device's memory pool, so that each private copy gets a block of its own. A
/// method must not call the device through the runtime, but may use its driver.
pub trait Interceptor: Send + Sync {
    /// Whether the device's constructs and API calls are to run one at a time, none deferred.
    fn is_exclusive(&self) -> bool {
        true
    }

    /// Finds the memory for `request`, aligned to at least 64.
    fn allocate(&self, request: &Allocation) -> ferry_plugin::Result<DeviceAddr>;

    /// Takes memory back.
    ///
    /// # Safety
    /// It came from [`Interceptor::allocate`] with this size and kind, and no work uses it.
    unsafe fn free(&self, allocation: &Allocation) -> ferry_plugin::Result<()>;

    /// Runs when the queue's earlier work has finished and the kernel is next.
    fn before_launch(
        &self,
        _context: &Context,
        _launch: &KernelLaunch,
        _queue: &mut dyn Queue,
    ) -> Result<()> {
        Ok(())
    }

    /// Runs when the kernel has finished, or `failed`, and before anything is copied back.
    fn after_launch(
        &self,
        _context: &Context,
        _launch: &KernelLaunch,
        _queue: &mut dyn Queue,
        _failed: bool,
    ) -> Result<()> {
        Ok(())
    }
}

/// A tool that does nothing but [`Tool::intercept`].
pub type InterceptorFactory =
    fn(&'static Device, &Arc<dyn ferry_plugin::Device>) -> Result<Option<Box<dyn Interceptor>>>;

impl Tool for InterceptorFactory {
    fn on_event(&self, _: &Context, _: &Event<'_>) {}

    fn intercept(
        &self,
        device: &'static Device,
        driver: &Arc<dyn ferry_plugin::Device>,
    ) -> Result<Option<Box<dyn Interceptor>>> {
        self(device, driver)
    }
}

pub(crate) static TOOLS: AppendList<&'static dyn Tool> = AppendList::new();

/// Adds a tool, for the rest of the process.
pub fn attach(tool: &'static dyn Tool) {
    static FIRST: Once = Once::new();
    if tool.wants_timing() {
        ferry_core::time_operations();
    }
    tool.subscriber().into_iter().for_each(ferry_plugin_vgpu::events::subscribe);
    TOOLS.push(tool);
    FIRST.call_once(|| ferry_core::attach(&AllTools));
}

/// Tells every tool. `event` is only called if there is one.
#[inline]
pub(crate) fn notify<'a>(context: impl Into<Context>, event: impl FnOnce() -> Event<'a>) {
    if !TOOLS.is_empty() {
        tell(&context.into(), &event());
    }
}

#[cold]
fn tell(context: &Context, event: &Event<'_>) {
    TOOLS.iter().for_each(|tool| tool.on_event(context, event));
}

/// Stands for this layer's tools in the core.
struct AllTools;

impl ferry_core::Tool for AllTools {
    fn on_event(&self, context: &ferry_core::Context, event: &ferry_core::Event<'_>) {
        Event::translate(event, |event| tell(&context.into(), event));
    }

    fn intercept(
        &self,
        device: &'static ferry_core::Device,
        driver: &Arc<dyn ferry_plugin::Device>,
    ) -> ferry_core::Result<Option<Box<dyn ferry_core::Interceptor>>> {
        let first =
            TOOLS.iter().find_map(|it| it.intercept(Device::of(device), driver).transpose());
        Ok(first.transpose().map_err(for_core)?.map(|it| Box::new(it) as _))
    }
}

impl ferry_core::Interceptor for Box<dyn Interceptor> {
    fn is_exclusive(&self) -> bool {
        (**self).is_exclusive()
    }

    fn allocate(&self, request: &Allocation) -> ferry_plugin::Result<DeviceAddr> {
        (**self).allocate(request)
    }

    unsafe fn free(&self, allocation: &Allocation) -> ferry_plugin::Result<()> {
        // SAFETY: the same contract.
        unsafe { (**self).free(allocation) }
    }

    fn around_launch(
        &self,
        context: &ferry_core::Context,
        launch: &KernelLaunch,
        queue: &mut dyn Queue,
        failed: Option<bool>,
    ) -> ferry_core::Result<()> {
        let outcome = match failed {
            None => self.before_launch(&context.into(), launch, queue),
            Some(failed) => self.after_launch(&context.into(), launch, queue, failed),
        };
        outcome.map_err(for_core)
    }
}

fn for_core(error: crate::Error) -> ferry_core::Error {
    ferry_core::Error::Tool(Arc::new(error))
}
