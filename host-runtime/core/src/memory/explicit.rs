//! Memory that the program allocates, frees and page-locks itself.

use ferry_plugin::{DeviceAddr, HostAddr, HostRange, MemoryKind};
use ferry_symbols::Variable;

use super::ledger::FreeMistake;
use crate::{
    Allocation, Context, Device, Error, Event, FreeError, Lease, Purpose, Result, Stream, lock,
    tool,
};

impl Stream {
    /// As [`Device::allocate`], for a caller that has a stream of the device.
    pub fn allocate_explicit(
        &mut self,
        bytes: usize,
        kind: MemoryKind,
        variable: &'static Variable,
    ) -> Result<DeviceAddr> {
        let nameless = Allocation::new(bytes.max(1), Purpose::Explicit);
        let block = self.allocate(Allocation { kind, variable, ..nameless })?;
        lock(&self.device().ledger).add(block);
        Ok(block.address)
    }
}

impl Device {
    /// Allocates `bytes`, which is not zero, for the program to manage.
    pub fn allocate(&'static self, bytes: usize, kind: MemoryKind) -> Result<DeviceAddr> {
        Lease::take(self)?.allocate_explicit(bytes, kind, Variable::UNKNOWN)
    }

    /// The live result of [`Device::allocate`] that holds `address`.
    pub fn block_holding(&self, address: DeviceAddr) -> Option<Allocation> {
        lock(&self.ledger).holding(address).copied()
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
        let mut stream = Lease::take(self)?;
        let removed = lock(&self.ledger).remove(address, !stream.is_intercepted());
        match removed {
            // SAFETY: the ledger had the block as live until now, or as held back since its free.
            Ok((block, released)) => unsafe { stream.free_in_place_of(&block, released.as_ref()) },
            Err(mistake) => {
                drop(stream);
                Err(self.refuse_free(address, mistake))
            }
        }
    }

    /// Refuses, as a bad free, a live block that is not of the `kind` that the program has named.
    pub fn expect_kind(&'static self, address: DeviceAddr, kind: MemoryKind) -> Result<()> {
        match self.block_holding(address).filter(|it| it.address == address && it.kind != kind) {
            Some(block) => Err(self.refuse_free(address, FreeMistake::OtherKind(block))),
            None => Ok(()),
        }
    }

    fn refuse_free(&'static self, address: DeviceAddr, mistake: FreeMistake) -> Error {
        let mistake = match (mistake, Device::all().find(|other| other.owns(address))) {
            (FreeMistake::Foreign, Some(owner)) => FreeMistake::OtherDevice(owner.number()),
            _ => mistake,
        };
        let error = FreeError { address, device: self.number(), mistake };
        tool::notify(&Context::of(self), || Event::BadFree(&error));
        Error::Free(Box::new(error))
    }

    /// Page-locks `host`, which is not empty, and returns the address at which the device reaches it.
    ///
    /// # Safety
    /// The memory stays mapped until [`Device::unpin`].
    pub unsafe fn pin(&'static self, host: HostRange) -> Result<DeviceAddr> {
        let driver = self.driver()?;
        // SAFETY: the same contract.
        unsafe { lock(&self.pins).add(host, driver.as_ref()) }
    }

    /// The pinned range that holds `host`, if there is one.
    pub fn pinned_around(&self, host: HostAddr) -> Option<HostRange> {
        lock(&self.pins).around(host)
    }

    /// Undoes one [`Device::pin`] of the range that holds `host`.
    ///
    /// # Safety
    /// No unfinished work uses the memory.
    pub unsafe fn unpin(&'static self, host: HostAddr) -> Result<()> {
        let driver = self.driver()?;
        // SAFETY: the same contract.
        unsafe { lock(&self.pins).remove(host, driver.as_ref()) }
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
