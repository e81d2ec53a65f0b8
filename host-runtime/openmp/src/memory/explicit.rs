//! Memory that the program allocates, frees and associates itself.

use ferry_mapping::{HostRange, MappingEvent, Storage, Variable};
use ferry_plugin::{DeviceAddr, HostAddr, MemoryKind};

use crate::{Context, Device, Error, Event, Result, tool};

impl Device {
    /// Allocates `bytes`, which is not zero, for the program to manage.
    pub fn allocate(&'static self, bytes: usize, kind: MemoryKind) -> Result<DeviceAddr> {
        Ok(self.core().allocate(bytes, kind)?)
    }

    /// Frees a result of [`Device::allocate`]. Any other address is an error, and frees nothing.
    ///
    /// # Safety
    /// No unfinished work uses the memory.
    pub unsafe fn free(&'static self, address: DeviceAddr) -> Result<()> {
        // SAFETY: the same contract.
        Ok(unsafe { self.core().free(address) }?)
    }

    /// Refuses, as a bad free, a live block that is not of the `kind` that the program has named.
    pub fn expect_kind(&'static self, address: DeviceAddr, kind: MemoryKind) -> Result<()> {
        Ok(self.core().expect_kind(address, kind)?)
    }

    /// Maps `host` onto memory that the program manages. Saying the same again is no error.
    ///
    /// # Safety
    /// The device memory is as large, and stays valid until [`Device::disassociate`].
    pub unsafe fn associate(&'static self, host: HostRange, device: DeviceAddr) -> Result<()> {
        self.load_variables()?;
        match self.table().declare(host, device, Storage::Associated, Variable::UNKNOWN) {
            Ok(mapping) => {
                let created = || Event::Mapping(MappingEvent::Created(&mapping));
                tool::notify(Context::of(self), created);
                Ok(())
            }
            Err(held) if held == (host, device) => Ok(()),
            Err((held, at)) => Err(Error::Request(format!(
                "cannot associate {host} with {device}: {held} are already mapped to {at}\n\
                 help: unmap or disassociate those first"
            ))),
        }
    }

    /// Undoes [`Device::associate`].
    pub fn disassociate(&'static self, host: HostAddr) -> Result<()> {
        let mapping = self.table().withdraw(host, Storage::Associated).ok_or_else(|| {
            Error::Request(format!(
                "cannot disassociate {host}: omp_target_associate_ptr did not map it, or \
                 `ompx_hold` keeps it"
            ))
        })?;
        tool::notify(Context::of(self), || Event::Mapping(MappingEvent::Removed(&mapping)));
        Ok(())
    }
}
