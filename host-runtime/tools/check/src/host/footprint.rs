//! The bytes that one operation has touched, and whether two operations conflict.
//!
//! Mapped data goes by its host addresses. Two kernels that each map an array race on it, whether or not their
//! timing gave them one copy.

use std::ops::Range;
use std::sync::Arc;

use super::Stamp;
use crate::memory::{Subject, overlap};
use crate::position::{KernelName, Position};

/// The most runs of one kind that are kept of a block.
const MOST_RUNS: usize = 1024;

/// How an operation uses a block.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum Role {
    Kernel {
        /// Whether its own clause would bring the data, if it were not present.
        has_own_copy: bool,
    },
    Copy,
    /// The copy of a data directive that makes the data present.
    Entry,
    /// A data directive that ends the mapping.
    Exit,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Use {
    Read,
    Write,
    Atomic,
}

/// What one operation did to one block.
pub struct Touched {
    pub role: Role,
    pub subject: Subject,
    /// Added to a device address, it gives the one that is compared.
    pub shift: usize,
    /// Of mapped data: which construct made the mapping, and a hash of the host's bytes.
    pub mapping: Option<(u64, Option<u64>)>,
    /// By [`Use`], in order.
    pub runs: [Vec<(Range<usize>, Position)>; 3],
}

pub struct Footprint {
    pub stamp: Stamp,
    pub device: usize,
    pub kernel: Option<Arc<KernelName>>,
    pub touched: Vec<Touched>,
}

/// Where two operations conflict: the bytes, and for each whether it writes and where.
pub type Collision<'a> = (Range<usize>, [(bool, &'a Position); 2]);

impl Touched {
    pub fn extent(&self) -> Range<usize> {
        self.compared(&self.subject.extent)
    }

    fn compared(&self, range: &Range<usize>) -> Range<usize> {
        range.start.wrapping_add(self.shift)..range.end.wrapping_add(self.shift)
    }

    /// `range` is of device addresses, and comes after those so far.
    pub fn add(&mut self, how: Use, range: &Range<usize>, position: impl FnOnce() -> Position) {
        let (range, runs) = (self.compared(range), &mut self.runs[how as usize]);
        match runs.last_mut() {
            Some((last, _)) if last.end >= range.start => last.end = last.end.max(range.end),
            _ => runs.extend((runs.len() < MOST_RUNS).then(|| (range, position()))),
        }
    }

    fn only_reads(&self) -> bool {
        self.runs[1..].iter().all(Vec::is_empty)
    }

    /// Reference counts make some pairs safe in either order.
    fn is_excused_by(&self, other: &Self, is_one_owner: bool) -> bool {
        match (self.role, other.role) {
            (Role::Entry | Role::Exit, _) if !is_one_owner => true,
            (Role::Entry | Role::Exit, Role::Kernel { has_own_copy }) => {
                has_own_copy && other.only_reads()
            }
            (Role::Exit, Role::Exit) => true,
            // Both bring the same bytes of the host.
            (Role::Entry | Role::Copy, Role::Entry | Role::Copy) => {
                self.mapping.is_some() && self.only_reads() == other.only_reads()
            }
            _ => false,
        }
    }

    /// `stamps` are those of the two operations.
    pub fn collision<'a>(
        &'a self,
        earlier: &'a Self,
        stamps: [&Stamp; 2],
    ) -> Option<Collision<'a>> {
        let is_one_owner = stamps[0].owner == stamps[1].owner;
        let is_same_data = match (self.mapping, earlier.mapping) {
            (None, None) => true,
            // Tasks reuse the addresses of their stacks and heaps. Data that two threads share is as the first left it.
            (Some((own, now)), Some((its, then))) => {
                own == its
                    || is_one_owner
                    || stamps[0].thread != stamps[1].thread && (then.is_none() || now == then)
            }
            _ => false,
        };
        let is_excused =
            self.is_excused_by(earlier, is_one_owner) || earlier.is_excused_by(self, is_one_owner);
        if !is_same_data || is_excused || overlap(&self.extent(), &earlier.extent()).is_empty() {
            return None;
        }
        use Use::{Atomic, Read, Write};
        let pairs = [
            (Write, Write),
            (Read, Write),
            (Write, Read),
            (Atomic, Write),
            (Write, Atomic),
            (Read, Atomic),
            (Atomic, Read),
        ];
        pairs.into_iter().find_map(|(own, its)| {
            let others = &earlier.runs[its as usize];
            self.runs[own as usize].iter().find_map(|(range, position)| {
                let (other, its_position) =
                    others.get(others.partition_point(|it| it.0.end <= range.start))?;
                let bytes = Some(overlap(range, other)).filter(|it| !it.is_empty())?;
                Some((bytes, [(own != Read, position), (its != Read, its_position)]))
            })
        })
    }
}
