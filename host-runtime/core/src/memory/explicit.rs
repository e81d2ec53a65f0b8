//! Memory that the program allocates, frees and associates itself.

use std::collections::{BTreeMap, VecDeque};
use std::fmt;

use ferry_mapping::{HostRange, MappingEvent, Storage, Variable};
use ferry_plugin::{DeviceAddr, HostAddr, MemoryKind};

use crate::construct::Lease;
use crate::{Allocation, Context, Device, Error, Event, Purpose, Result, lock, observer};

const REMEMBERED_FREES: usize = 64;
/// A freed block up to this size is not reused while it is remembered, so that a second free of it
/// cannot hit its next owner.
const HELD_BACK_BYTES: usize = 64 << 10;

/// The program's own blocks on one device.
#[derive(Default)]
pub struct Ledger {
    live: BTreeMap<DeviceAddr, Allocation>,
    /// Oldest first: those that were given back, and those that are held back.
    freed: [VecDeque<Allocation>; 2],
}

impl Ledger {
    /// The live block that holds `address`.
    pub fn holding(&self, address: DeviceAddr) -> Option<&Allocation> {
        let (_, block) = self.live.range(..=address).next_back()?;
        (address - block.address < block.bytes).then_some(block)
    }

    fn explain(&self, address: DeviceAddr) -> Option<FreeMistake> {
        if let Some(block) = self.holding(address) {
            return Some(FreeMistake::Inside(*block));
        }
        let freed = self.freed.iter().flatten().rev().find(|block| block.address == address);
        freed.copied().map(FreeMistake::Twice)
    }
}

/// A free of an address that is not a live allocation of that device.
#[derive(Clone, Debug)]
pub struct FreeError {
    /// The address.
    pub address: DeviceAddr,
    device: usize,
    mistake: FreeMistake,
}

#[derive(Clone, Copy, Debug)]
enum FreeMistake {
    Twice(Allocation),
    Inside(Allocation),
    OtherDevice(usize),
    Foreign,
}

impl FreeError {
    /// Whether the address is known to have been freed before.
    pub fn is_double_free(&self) -> bool {
        matches!(self.mistake, FreeMistake::Twice(_))
    }
}

impl fmt::Display for FreeError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "cannot free {} on device {}: ", self.address, self.device)?;
        match self.mistake {
            FreeMistake::Twice(block) => write!(
                f,
                "double free; these {} bytes were already freed\nhelp: free each allocation once",
                block.bytes
            ),
            FreeMistake::Inside(block) => write!(
                f,
                "it lies {} bytes into the allocation at {}\nhelp: pass the allocation's own address",
                self.address - block.address,
                block.address
            ),
            FreeMistake::OtherDevice(owner) => {
                write!(f, "it was allocated on device {owner}\nhelp: pass that device number")
            }
            FreeMistake::Foreign => f.write_str(
                "it was not allocated by omp_target_alloc, or was freed long ago\n\
                 help: release mapped data with `target exit data`, and host memory with `free`",
            ),
        }
    }
}

impl Device {
    /// Allocates `bytes`, which is not zero, for the program to manage.
    pub fn allocate(&'static self, bytes: usize, kind: MemoryKind) -> Result<DeviceAddr> {
        let request = Allocation { kind, ..Allocation::new(bytes.max(1), Purpose::Explicit) };
        let block = Lease::take(self)?.stream.allocate(request)?;
        lock(&self.ledger).live.insert(block.address, block);
        Ok(block.address)
    }

    /// Whether `address` starts a live result of [`Device::allocate`].
    pub fn owns(&self, address: DeviceAddr) -> bool {
        lock(&self.ledger).live.contains_key(&address)
    }

    /// Frees a result of [`Device::allocate`]. Any other address is an error, and frees nothing.
    ///
    /// # Safety
    /// No unfinished work uses the memory.
    pub unsafe fn free(&'static self, address: DeviceAddr) -> Result<()> {
        let mut lane = Lease::take(self)?;
        let mut ledger = lock(&self.ledger);
        let Some(block) = ledger.live.remove(&address) else {
            let mistake = ledger.explain(address);
            drop((ledger, lane));
            return Err(self.refuse_free(address, mistake));
        };
        let hold_back = block.bytes <= HELD_BACK_BYTES && lane.stream.interceptor().is_none();
        let freed = &mut ledger.freed[usize::from(hold_back)];
        freed.push_back(block);
        let forgotten = if freed.len() > REMEMBERED_FREES { freed.pop_front() } else { None };
        drop(ledger);
        let released = if hold_back { forgotten } else { Some(block) };
        // SAFETY: the ledger had the block as live until now, or as held back since it was freed.
        unsafe { lane.stream.free_in_place_of(block, released) }
    }

    fn refuse_free(&'static self, address: DeviceAddr, mistake: Option<FreeMistake>) -> Error {
        let owner = || crate::Runtime::get().devices().find(|device| device.owns(address));
        let mistake = mistake.or_else(|| Some(FreeMistake::OtherDevice(owner()?.number())));
        let mistake = mistake.unwrap_or(FreeMistake::Foreign);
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
