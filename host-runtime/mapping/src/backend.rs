//! What the mapping rules need of a device and of the program's memory.

use std::sync::Arc;

use ferry_plugin::{DeviceAddr, Event, HostAddr};

use crate::{AttachedPointer, HostRange, MapError, MappingEvent, Variable};

/// A copy between a host range and its place on the device.
#[derive(Clone, Copy, Debug)]
pub struct Transfer {
    /// The host's bytes; not empty.
    pub host: HostRange,
    /// Where the first of them is on the device.
    pub device: DeviceAddr,
    /// The mapping's name.
    pub variable: &'static Variable,
    /// The name in the clause that asks for the copy.
    pub written_as: &'static Variable,
}

/// One device, as one construct uses it. Its work runs in order, and may finish as late as `wait`.
pub trait Backend {
    /// What can go wrong.
    type Error: From<MapError> + From<ferry_plugin::Error>;

    /// Allocates `bytes` to hold `item`, aligned to 64 or to the next power of two above `bytes`.
    fn allocate(
        &mut self,
        bytes: usize,
        item: HostRange,
        variable: &'static Variable,
    ) -> Result<DeviceAddr, Self::Error>;

    /// Frees what `allocate` gave for `bytes`. No unfinished work uses it.
    fn free(&mut self, address: DeviceAddr, bytes: usize) -> Result<(), Self::Error>;

    /// Copies to the device, where the `attached` pointers, sorted by address, get their targets.
    fn copy_to_device(
        &mut self,
        transfer: Transfer,
        attached: &[AttachedPointer],
    ) -> Result<(), Self::Error>;

    /// Copies to the host, leaving out the `attached` pointers, which are sorted by address.
    fn copy_to_host(
        &mut self,
        transfer: Transfer,
        attached: &[AttachedPointer],
    ) -> Result<(), Self::Error>;

    /// The value of the host pointer at `address`.
    fn read_pointer(&self, address: HostAddr) -> HostAddr;

    /// Marks the point after the work so far; `None` if all of it has finished.
    fn fence(&mut self) -> Result<Option<Arc<dyn Event>>, Self::Error>;

    /// Waits for the work so far.
    fn wait(&mut self) -> Result<(), Self::Error>;

    /// Tells any tools. `event` is only called if there is one.
    fn notify<'a>(&mut self, event: impl FnOnce() -> MappingEvent<'a>);
}
