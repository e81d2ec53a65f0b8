//! Which offsets of the arena are in use. It prefers low ones, which keeps snapshots short.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;

use ferry_runtime::plugin::ALLOCATION_ALIGNMENT;

/// Blocks start and end at multiples of this.
const GRANULE: usize = 64;

/// At least this much after each block is no other's, so that a small overrun shows as one.
const GUARD_BYTES: usize = 16;

/// A block this large is aligned as a driver would, so that replay times are true to the program.
const LARGE_BYTES: usize = 8 << 10;

/// Invariant: holes touch neither each other nor `end`.
#[derive(Default)]
pub struct Layout {
    end: usize,
    /// From start to end.
    holes: BTreeMap<usize, usize>,
    /// Size and start.
    holes_by_size: BTreeSet<(usize, usize)>,
}

impl Layout {
    /// Finds room for `bytes` below `limit`.
    pub fn take(&mut self, bytes: usize, limit: usize) -> Option<usize> {
        let alignment = if bytes >= LARGE_BYTES { ALLOCATION_ALIGNMENT } else { GRANULE };
        let size = bytes.checked_add(GUARD_BYTES)?.checked_next_multiple_of(GRANULE)?;
        let padding = |start: usize| start.next_multiple_of(alignment) - start;
        let fits = |&&(room, start): &&(usize, usize)| room - size >= padding(start);
        let hole = self.holes_by_size.range((size, 0)..).find(fits).copied();

        let start = hole.map_or(self.end, |(_, start)| start);
        let block = start + padding(start);
        block.checked_add(bytes).filter(|&end| end <= limit)?;
        match hole {
            Some((room, _)) => {
                self.remove_hole(start..start + room);
                self.add_hole(block + size..start + room);
            }
            None => self.end = block + size,
        }
        self.add_hole(start..block);
        Some(block)
    }

    /// Takes back what [`Layout::take`] gave for these `bytes`.
    pub fn give_back(&mut self, block: usize, bytes: usize) {
        let mut free = block..block + (bytes + GUARD_BYTES).next_multiple_of(GRANULE);
        let before = self.holes.range(..block).next_back().filter(|&(_, &end)| end == block);
        if let Some((&start, _)) = before {
            self.remove_hole(start..block);
            free.start = start;
        }
        if let Some(&end) = self.holes.get(&free.end) {
            self.remove_hole(free.end..end);
            free.end = end;
        }
        if free.end == self.end {
            self.end = free.start;
        } else {
            self.add_hole(free);
        }
    }

    fn add_hole(&mut self, hole: Range<usize>) {
        if !hole.is_empty() {
            self.holes.insert(hole.start, hole.end);
            self.holes_by_size.insert((hole.len(), hole.start));
        }
    }

    fn remove_hole(&mut self, hole: Range<usize>) {
        self.holes.remove(&hole.start);
        self.holes_by_size.remove(&(hole.len(), hole.start));
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    #[test]
    fn the_limit_is_exact() {
        let mut layout = Layout::default();
        assert_eq!(layout.take(1001, 1000), None);
        assert_eq!(layout.take(usize::MAX, 1000), None);
        assert_eq!(layout.take(1000, 1000), Some(0));
        assert_eq!(layout.take(1, 1000), None);
    }

    #[test]
    fn freed_neighbours_make_one_hole() {
        let mut layout = Layout::default();
        let blocks = [48; 4].map(|bytes| layout.take(bytes, 256).unwrap());
        [0, 2, 1].into_iter().for_each(|index| layout.give_back(blocks[index], 48));
        assert_eq!(layout.take(176, 256), Some(0));
    }

    proptest! {
        #[test]
        fn blocks_never_overlap_and_all_room_comes_back(
            steps in prop::collection::vec((any::<bool>(), 1..20_000usize), 0..100),
        ) {
            let (mut layout, mut live) = (Layout::default(), Vec::<(usize, usize)>::new());
            for (frees, number) in steps {
                if frees && !live.is_empty() {
                    let (block, bytes) = live.swap_remove(number % live.len());
                    layout.give_back(block, bytes);
                    continue;
                }
                let block = layout.take(number, usize::MAX).unwrap();
                prop_assert_eq!(block % if number >= LARGE_BYTES { 256 } else { 64 }, 0);
                prop_assert!(live.iter().all(|&(at, n)| at + n <= block || block + number <= at));
                live.push((block, number));
            }
            live.into_iter().for_each(|(block, bytes)| layout.give_back(block, bytes));
            prop_assert_eq!((layout.end, layout.holes.len(), layout.holes_by_size.len()), (0, 0, 0));
        }
    }
}
