//! Page-locked host memory. Drivers refuse overlapping ranges, so pins are counted here.

use std::collections::BTreeMap;
use std::sync::Once;

use ferry_mapping::{HostRange, MappingEvent, Storage};
use ferry_plugin::{DeviceAddr, HostAddr};
use ferry_settings::stderr;

use crate::{Context, Device, Error, Event, Observer, Result, lock};

/// By first address.
#[derive(Default)]
pub struct Pins(BTreeMap<HostAddr, Pin>);

struct Pin {
    host: HostRange,
    device: DeviceAddr,
    users: usize,
}

impl Pins {
    fn overlapping(&mut self, range: HostRange) -> Option<&mut Pin> {
        let (_, pin) = self.0.range_mut(..range.end).next_back()?;
        (pin.host.end > range.begin).then_some(pin)
    }
}

impl Device {
    /// Page-locks `host`, which is not empty, and returns the address at which the device reaches it.
    ///
    /// # Safety
    /// The memory stays mapped until [`Device::unpin`].
    pub unsafe fn pin(&'static self, host: HostRange) -> Result<DeviceAddr> {
        let driver = self.driver()?;
        let mut pins = lock(&self.pins);
        match pins.overlapping(host) {
            Some(pin) if pin.host.contains(host) => {
                pin.users += 1;
                Ok(pin.device + (host.begin - pin.host.begin))
            }
            Some(pin) => Err(Error::Request(format!(
                "cannot lock {host}: they overlap the locked {}\nhelp: lock the whole buffer at once",
                pin.host
            ))),
            None => {
                // SAFETY: no pin overlaps it, and the caller keeps it mapped.
                let device = unsafe { driver.pin(host.begin, host.bytes())? };
                pins.0.insert(host.begin, Pin { host, device, users: 1 });
                Ok(device)
            }
        }
    }

    /// The pinned range that holds `host`, if there is one.
    pub fn pinned_around(&self, host: HostAddr) -> Option<HostRange> {
        lock(&self.pins).overlapping(HostRange::new(host, 1)).map(|pin| pin.host)
    }

    /// Undoes one [`Device::pin`] of the range that holds `host`.
    ///
    /// # Safety
    /// No unfinished work uses the memory.
    pub unsafe fn unpin(&'static self, host: HostAddr) -> Result<()> {
        let driver = self.driver()?;
        let mut pins = lock(&self.pins);
        let not_locked = || Error::Request(format!("cannot unlock {host}: it is not locked"));
        let pin = pins.overlapping(HostRange::new(host, 1)).ok_or_else(not_locked)?;
        pin.users -= 1;
        if pin.users == 0 {
            let begin = pin.host.begin;
            pins.0.remove(&begin);
            // SAFETY: that is the start of a pinned range, which the caller says is idle.
            unsafe { driver.unpin(begin)? };
        }
        Ok(())
    }
}

/// `LIBOMPTARGET_LOCK_MAPPED_HOST_BUFFERS`: pins host memory for as long as it is mapped.
pub struct PinMappedMemory;

impl Observer for PinMappedMemory {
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
