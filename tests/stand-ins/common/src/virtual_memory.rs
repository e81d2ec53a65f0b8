//! Reserved addresses, physical memory, and the mappings between them.

use std::collections::BTreeMap;

use crate::control::Live;
use crate::{Handles, Kind, Memory, Misuse, pages, require};

/// The unit of every address and size.
pub const GRANULARITY: usize = 2 << 20;

struct PhysicalMemory {
    device: usize,
    bytes: usize,
}

struct Reservation {
    bytes: usize,
    /// What was taken from the system to find an aligned range.
    span: (usize, usize),
    _live: Live,
}

struct Mapping {
    memory: usize,
    bytes: usize,
    accessible: bool,
}

/// The state behind a driver's virtual memory calls. `None` from one means "out of memory".
#[derive(Default)]
pub struct VirtualMemory {
    reservations: BTreeMap<usize, Reservation>,
    physical: Handles<PhysicalMemory>,
    mappings: BTreeMap<usize, Mapping>,
}

fn check_units(address: usize, bytes: usize) -> Result<(), Misuse> {
    let whole = bytes > 0 && (address | bytes).is_multiple_of(GRANULARITY);
    require!(whole, "{bytes} bytes at {address:#x} are not whole granules");
    Ok(())
}

impl VirtualMemory {
    /// Reserves addresses, at `hint` if that is free.
    pub fn reserve(&mut self, hint: usize, bytes: usize) -> Result<Option<usize>, Misuse> {
        check_units(hint, bytes)?;
        let length = bytes.saturating_add(GRANULARITY);
        let Some(start) = pages::reserve(hint, length) else { return Ok(None) };
        let base = start.next_multiple_of(GRANULARITY);
        let reservation = Reservation { bytes, span: (start, length), _live: Live::default() };
        self.reservations.insert(base, reservation);
        Ok(Some(base))
    }

    /// Gives back a whole reservation, of which nothing is mapped.
    pub fn free(&mut self, base: usize, bytes: usize) -> Result<(), Misuse> {
        let whole = self.reservations.get(&base).is_some_and(|it| it.bytes == bytes);
        require!(whole, "{bytes} bytes at {base:#x} are no reservation");
        require!(self.mappings.range(base..base + bytes).count() == 0, "a part is still mapped");
        if let Some(Reservation { span: (start, length), .. }) = self.reservations.remove(&base) {
            pages::unreserve(start, length);
        }
        Ok(())
    }

    /// Allocates physical memory, and returns its handle.
    pub fn create(&mut self, device: usize, bytes: usize) -> Result<Option<usize>, Misuse> {
        check_units(0, bytes)?;
        let fits = bytes <= Memory::CAPACITY;
        Ok(fits.then(|| self.physical.insert(PhysicalMemory { device, bytes })))
    }

    /// Frees physical memory that is not mapped.
    pub fn release(&mut self, memory: usize) -> Result<(), Misuse> {
        require!(self.mappings.values().all(|it| it.memory != memory), "it is still mapped");
        self.physical.remove(memory).map(drop)
    }

    /// Maps the whole of `memory`, with no access yet.
    pub fn map(&mut self, address: usize, bytes: usize, memory: usize) -> Result<(), Misuse> {
        check_units(address, bytes)?;
        require!(self.physical.get(memory)?.bytes == bytes, "the size is not the memory's");
        let reservation = self.reservations.range(..=address).next_back();
        let reserved = reservation.is_some_and(|(base, it)| address + bytes <= base + it.bytes);
        require!(reserved, "{bytes} bytes at {address:#x} are not reserved");
        let last = self.mappings.range(..address + bytes).next_back();
        require!(last.is_none_or(|(at, it)| at + it.bytes <= address), "a part is already mapped");
        self.mappings.insert(address, Mapping { memory, bytes, accessible: false });
        Ok(())
    }

    /// Opens one mapping to its device, which makes it `known`.
    pub fn allow(
        &mut self,
        known: &mut Memory,
        address: usize,
        bytes: usize,
    ) -> Result<(), Misuse> {
        let mapping = self.mapping(address, bytes)?;
        mapping.accessible = true;
        let memory = mapping.memory;
        pages::protect(address, bytes, pages::OPEN);
        known.adopt(Kind::Mapped(self.physical.get(memory)?.device), address, bytes)
    }

    /// Undoes one mapping.
    pub fn unmap(
        &mut self,
        known: &mut Memory,
        address: usize,
        bytes: usize,
    ) -> Result<(), Misuse> {
        let &mut Mapping { memory, accessible, .. } = self.mapping(address, bytes)?;
        if accessible {
            known.release(address, &[Kind::Mapped(self.physical.get(memory)?.device)])?;
        }
        pages::discard(address, bytes);
        self.mappings.remove(&address);
        Ok(())
    }

    fn mapping(&mut self, address: usize, bytes: usize) -> Result<&mut Mapping, Misuse> {
        let mapping = self.mappings.get_mut(&address).filter(|it| it.bytes == bytes);
        mapping.ok_or_else(|| Misuse(format!("{bytes} bytes at {address:#x} are no mapping")))
    }
}
