//! How a tool takes over one device's memory and brackets its launches.

use std::sync::{Arc, Mutex};

use ferry_plugin::{DeviceAddr, Queue};

use crate::{Allocation, Context, Device, KernelLaunch, Result, lock};

/// Asked as each device starts. The first that answers gets the device.
pub type InterceptorFactory =
    fn(&'static Device, &Arc<dyn ferry_plugin::Device>) -> Result<Option<Box<dyn Interceptor>>>;

static FACTORIES: Mutex<Vec<InterceptorFactory>> = Mutex::new(Vec::new());

pub fn add_factory(factory: InterceptorFactory) {
    lock(&FACTORIES).push(factory);
}

/// The interceptor of the first factory that wants `device`.
pub fn offer(
    device: &'static Device,
    driver: &Arc<dyn ferry_plugin::Device>,
) -> Result<Option<Box<dyn Interceptor>>> {
    let factories = lock(&FACTORIES).clone();
    factories.iter().find_map(|factory| factory(device, driver).transpose()).transpose()
}

/// Takes the place of a device's memory pool. Each private copy then gets a block of its own, and
/// the device's constructs and API calls run one at a time, none deferred. A method must not call
/// the device through the runtime, but may use its driver.
pub trait Interceptor: Send + Sync {
    /// Finds the memory for `request`, aligned to at least 64.
    fn allocate(&self, request: &Allocation) -> ferry_plugin::Result<DeviceAddr>;

    /// Takes memory back.
    ///
    /// # Safety
    /// It came from [`Interceptor::allocate`] with this size and kind, and no work uses it.
    unsafe fn free(&self, allocation: &Allocation) -> ferry_plugin::Result<()>;

    /// Runs when all earlier work has finished and the kernel is next.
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
