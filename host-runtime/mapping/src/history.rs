//! Mappings that were removed lately, so that an error can say which directive removed them.

use crate::{HostRange, Mapping, SourceLocation, Variable};

/// A mapping that is gone.
#[derive(Clone, Copy, Debug)]
pub struct Unmapped {
    /// The host's bytes.
    pub host: HostRange,
    /// The item that made it.
    pub variable: &'static Variable,
    /// The directive that made it.
    pub mapped_at: &'static SourceLocation,
    /// The directive that removed it.
    pub unmapped_at: &'static SourceLocation,
}

/// A slot is chosen by address, so a loop that maps the same data again and again forgets little.
#[derive(Default)]
pub(crate) struct History {
    slots: Vec<Option<(u64, Unmapped)>>,
    removals: u64,
}

impl History {
    const SLOTS: usize = 127;

    #[inline]
    pub(crate) fn record(&mut self, mapping: &Mapping, unmapped_at: &'static SourceLocation) {
        let Mapping { host, variable, mapped_at, .. } = *mapping;
        if self.slots.is_empty() {
            self.slots.resize(Self::SLOTS, None);
        }
        self.removals += 1;
        self.slots[host.begin.0 % Self::SLOTS] =
            Some((self.removals, Unmapped { host, variable, mapped_at, unmapped_at }));
    }

    /// The last removed mapping that overlapped `range`.
    pub(crate) fn latest(&self, range: HostRange) -> Option<Unmapped> {
        let overlapping =
            self.slots.iter().flatten().filter(|(_, gone)| gone.host.intersection(range).is_some());
        overlapping.max_by_key(|(order, _)| order).map(|(_, gone)| *gone)
    }
}
