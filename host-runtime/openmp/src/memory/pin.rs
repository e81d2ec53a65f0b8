//! Page-locking host memory, on request or for as long as it is mapped.

use std::sync::Once;

use ferry_mapping::{HostRange, MappingEvent, Storage};
use ferry_plugin::{DeviceAddr, HostAddr};
use ferry_settings::stderr;

use crate::{Context, Device, Event, Result, Tool};

impl Device {
    /// Page-locks `host`, which is not empty, and returns the address at which the device reaches it.
    ///
    /// # Safety
    /// The memory stays mapped until [`Device::unpin`].
    pub unsafe fn pin(&'static self, host: HostRange) -> Result<DeviceAddr> {
        // SAFETY: the same contract.
        Ok(unsafe { self.core().pin(host) }?)
    }

    /// Undoes one [`Device::pin`] of the range that holds `host`.
    ///
    /// # Safety
    /// No unfinished work uses the memory.
    pub unsafe fn unpin(&'static self, host: HostAddr) -> Result<()> {
        // SAFETY: the same contract.
        Ok(unsafe { self.core().unpin(host) }?)
    }
}

/// `LIBOMPTARGET_LOCK_MAPPED_HOST_BUFFERS`: pins host memory for as long as it is mapped.
pub struct PinMappedMemory;

impl Tool for PinMappedMemory {
    fn on_event(&self, context: &Context, event: &Event<'_>) {
        static WARNED: Once = Once::new();
        match event {
            Event::Mapping(MappingEvent::Created(it)) if it.storage != Storage::Global => {
                // SAFETY: a program keeps memory while it is mapped.
                if let Err(error) = unsafe { context.device.pin(it.host) } {
                    WARNED.call_once(|| {
                        stderr::warn(format_args!("mapped memory stays unlocked: {error}"))
                    });
                }
            }
            Event::Mapping(MappingEvent::Removed(it)) if it.storage != Storage::Global => {
                // SAFETY: its last copy has finished. If it was never pinned, that has been said.
                _ = unsafe { context.device.unpin(it.host.begin) };
            }
            _ => {}
        }
    }
}
