//! Page-locked host memory. Drivers refuse overlapping ranges, so pins are counted here.

use std::collections::BTreeMap;

use ferry_plugin::{Device, DeviceAddr, HostAddr, HostRange};

use crate::{Error, Result};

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

    pub fn around(&mut self, host: HostAddr) -> Option<HostRange> {
        self.overlapping(HostRange::new(host, 1)).map(|pin| pin.host)
    }

    /// # Safety
    /// The memory stays mapped until [`Pins::remove`].
    pub unsafe fn add(&mut self, host: HostRange, driver: &dyn Device) -> Result<DeviceAddr> {
        match self.overlapping(host) {
            Some(pin) if pin.host.contains(host) => {
                pin.users += 1;
                Ok(pin.device + (host.begin - pin.host.begin))
            }
            Some(pin) => Err(Error::PinOverlap(host, pin.host)),
            None => {
                // SAFETY: no pin overlaps it, and the caller keeps it mapped.
                let device = unsafe { driver.pin(host.begin, host.bytes())? };
                self.0.insert(host.begin, Pin { host, device, users: 1 });
                Ok(device)
            }
        }
    }

    /// # Safety
    /// No unfinished work uses the memory.
    pub unsafe fn remove(&mut self, host: HostAddr, driver: &dyn Device) -> Result<()> {
        let pin = self.overlapping(HostRange::new(host, 1)).ok_or(Error::NotPinned(host))?;
        pin.users -= 1;
        if pin.users == 0 {
            let begin = pin.host.begin;
            self.0.remove(&begin);
            // SAFETY: that is the start of a pinned range, which the caller says is idle.
            unsafe { driver.unpin(begin)? };
        }
        Ok(())
    }
}
