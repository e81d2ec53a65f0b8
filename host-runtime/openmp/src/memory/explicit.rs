//! Memory that the program allocates, frees and associates itself.

use ferry_mapping::{HostRange, MappingEvent, Storage, Variable};
use ferry_plugin::{DeviceAddr, HostAddr, MemoryKind};

use crate::construct::Lease;
use crate::ledger::FreeMistake;
use crate::{
    Allocation, Context, Device, Error, Event, FreeError, Purpose, Result, device, lock, observer,
};

impl Device {
    /// Allocates `bytes`, which is not zero, for the program to manage.
    pub fn allocate(&'static self, bytes: usize, kind: MemoryKind) -> Result<DeviceAddr> {
        let request = Allocation { kind, ..Allocation::new(bytes.max(1), Purpose::Explicit) };
        let block = Lease::take(self)?.stream.allocate(request)?;
        lock(&self.ledger).add(block);
        Ok(block.address)
    }

    /// Whether `address` starts a live result of [`Device::allocate`].
    pub fn owns(&self, address: DeviceAddr) -> bool {
        lock(&self.ledger).is_live(address)
    }

    /// Frees a result of [`Device::allocate`]. Any other address is an error, and frees nothing.
    ///
    /// # Safety
    /// No unfinished work uses the memory.
    pub unsafe fn free(&'static self, address: DeviceAddr) -> Result<()> {
        let mut lane = Lease::take(self)?;
        let removed = lock(&self.ledger).remove(address, lane.stream.interceptor().is_none());
        match removed {
            // SAFETY: the ledger had the block as live until now, or as held back since its free.
            Ok((block, released)) => unsafe { lane.stream.free_in_place_of(block, released) },
            Err(mistake) => {
                drop(lane);
                Err(self.refuse_free(address, mistake))
            }
        }
    }

    fn refuse_free(&'static self, address: DeviceAddr, mistake: FreeMistake) -> Error {
        let mistake = match (mistake, device::all().find(|other| other.owns(address))) {
            (FreeMistake::Foreign, Some(owner)) => FreeMistake::OtherDevice(owner.number()),
            _ => mistake,
        };
        let error = FreeError { address, device: self.number(), mistake };
        observer::notify(&Context::of(self), || Event::BadFree(&error));
        Error::Request(error.to_string())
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
                observer::notify(&Context::of(self), created);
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
        observer::notify(&Context::of(self), || Event::Mapping(MappingEvent::Removed(&mapping)));
        Ok(())
    }

    /// Whether kernels can use `range` where it is.
    pub fn reaches(&self, range: HostRange) -> bool {
        let holds_all = |block: &Allocation| {
            HostRange::new(block.address.on_host(), block.bytes).contains(range)
        };
        self.info().reaches_host_memory
            || lock(&self.ledger).holding(DeviceAddr::shared(range.begin)).is_some_and(holds_all)
    }
}
