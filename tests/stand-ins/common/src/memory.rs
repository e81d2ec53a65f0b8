//! Which memory the driver knows, and whether unfinished work uses it.

use std::collections::BTreeMap;
use std::sync::Arc;

use ferry_os::lock;

use crate::control::Live;
use crate::pages::{self, HIDDEN, VISIBLE};
use crate::{Misuse, require};

/// How a range came to be known. The number is that of the device which it is on.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    /// Allocated on a device. The host crashes if it touches this.
    Device(usize),
    /// A variable of a loaded image.
    Global(usize),
    /// Mapped into reserved addresses.
    Mapped(usize),
    /// Allocated on the host, and pinned.
    Pinned,
    /// Allocated for both sides.
    Managed,
    /// The program's own memory, pinned on request.
    Registered,
}

impl Kind {
    /// The device that the memory is on, if it is on just one.
    pub fn device(self) -> Option<usize> {
        match self {
            Self::Device(device) | Self::Global(device) | Self::Mapped(device) => Some(device),
            Self::Pinned | Self::Managed | Self::Registered => None,
        }
    }

    fn is_allocated(self) -> bool {
        matches!(self, Self::Device(_) | Self::Pinned | Self::Managed)
    }
}

struct Region {
    kind: Kind,
    bytes: usize,
    _live: Live,
}

/// While this lives, to release its range is a misuse.
pub struct Claim(Arc<Region>);

impl Claim {
    /// What the range is part of.
    pub fn kind(&self) -> Kind {
        self.0.kind
    }
}

/// The known ranges, which never overlap.
#[derive(Default)]
pub struct Memory {
    regions: BTreeMap<usize, Arc<Region>>,
    allocated: usize,
}

impl Memory {
    /// Bytes that can be allocated at one time.
    pub const CAPACITY: usize = 8 << 30;

    /// Allocates whole pages of `Device`, `Pinned` or `Managed` memory, unless that would pass
    /// [`Memory::CAPACITY`].
    pub fn allocate(&mut self, kind: Kind, bytes: usize) -> Result<Option<usize>, Misuse> {
        require!(bytes > 0, "the size is zero");
        if bytes > Self::CAPACITY - self.allocated {
            return Ok(None);
        }
        let address = match kind {
            Kind::Device(_) => lock(&HIDDEN).take(bytes, libc::PROT_NONE),
            _ => lock(&VISIBLE).take(bytes, pages::OPEN),
        };
        let Some(address) = address else { return Ok(None) };
        self.allocated += bytes;
        self.adopt(kind, address, bytes).map(|()| Some(address))
    }

    /// Makes memory known that lies elsewhere: `Registered`, `Global` or `Mapped`.
    pub fn adopt(&mut self, kind: Kind, address: usize, bytes: usize) -> Result<(), Misuse> {
        require!(address != 0 && bytes > 0, "the range is null or empty");
        require!(!self.overlaps(address, bytes), "{address:#x} overlaps known memory");
        self.regions.insert(address, Arc::new(Region { kind, bytes, _live: Live::default() }));
        Ok(())
    }

    /// Forgets the range at `address`, whose kind must be among `kinds`, and frees it if it is ours.
    pub fn release(&mut self, address: usize, kinds: &[Kind]) -> Result<(), Misuse> {
        let Some(region) = self.regions.get(&address) else {
            return Err(Misuse(format!("no live memory starts at {address:#x}")));
        };
        require!(kinds.contains(&region.kind), "{address:#x} is {:?} memory", region.kind);
        require!(Arc::strong_count(region) == 1, "unfinished work uses {address:#x}");
        if region.kind.is_allocated() {
            pages::discard(address, region.bytes);
            self.allocated -= region.bytes;
        }
        self.regions.remove(&address);
        Ok(())
    }

    /// Whether any byte of the range is known.
    pub fn overlaps(&self, address: usize, bytes: usize) -> bool {
        let last = self.regions.range(..address.saturating_add(bytes)).next_back();
        last.is_some_and(|(start, region)| start + region.bytes > address)
    }

    /// Claims a range that is wholly known. `None` is for one that is wholly pageable host memory.
    pub fn claim(&self, address: usize, bytes: usize) -> Result<Option<Claim>, Misuse> {
        require!(address != 0 && bytes > 0, "the range is null or empty");
        if let Some((start, region)) = self.around(address) {
            // Pieces that are mapped side by side make one range.
            let rest = (address - start).saturating_add(bytes).saturating_sub(region.bytes);
            if rest > 0 {
                let next = self.claim(start + region.bytes, rest).ok().flatten();
                let goes_on = matches!(next.map(|it| it.kind()), Some(Kind::Mapped(_)));
                require!(
                    goes_on,
                    "{bytes} bytes at {address:#x} overrun their {:?} memory",
                    region.kind
                );
            }
            return Ok(Some(Claim(Arc::clone(region))));
        }
        let was_ours = [&*HIDDEN, &*VISIBLE].iter().any(|arena| lock(arena).contains(address));
        require!(!was_ours, "{address:#x} is in no live allocation");
        require!(
            !self.overlaps(address, bytes),
            "only part of the range at {address:#x} is pinned"
        );
        Ok(None)
    }

    /// Claims a range that `device` can use as its own.
    pub fn claim_on(&self, device: usize, address: usize, bytes: usize) -> Result<Claim, Misuse> {
        let Some(claim) = self.claim(address, bytes)? else {
            return Err(Misuse(format!("{address:#x} is no device address")));
        };
        let owner = claim.kind().device().unwrap_or(device);
        require!(owner == device, "{address:#x} is on device {owner}, not {device}");
        Ok(claim)
    }

    /// Claims whatever the words of a kernel's `arguments` point into.
    pub fn claim_arguments(&self, arguments: &[u8]) -> Vec<Claim> {
        let words = arguments.as_chunks().0.iter().map(|word| usize::from_ne_bytes(*word));
        words.filter_map(|word| Some(Claim(Arc::clone(self.around(word)?.1)))).collect()
    }

    fn around(&self, address: usize) -> Option<(usize, &Arc<Region>)> {
        let (&start, region) = self.regions.range(..=address).next_back()?;
        (address - start < region.bytes).then_some((start, region))
    }
}
