//! How a card serves one access by the active lanes of a warp. The rules are those of Nsight Compute's manual.

use std::ops::Range;

pub const SECTOR_BYTES: u64 = 32;
const BANKS: u64 = 32;
const BANK_BYTES: u64 = 4;

/// The bytes that each active lane touches, by rising lane.
#[derive(Default)]
pub struct Request {
    pub lanes: Vec<u8>,
    pub addresses: Vec<u64>,
    pub bytes: u64,
}

/// The aligned blocks of `size` that hold sorted `ranges`.
#[inline]
pub fn blocks(ranges: &[Range<u64>], size: u64) -> u64 {
    let (shift, mut next) = (size.trailing_zeros(), 0);
    let new_blocks = |range: &Range<u64>| {
        let end = ((range.end - 1) >> shift) + 1;
        end - std::mem::replace(&mut next, end).max(range.start >> shift)
    };
    ranges.iter().map(new_blocks).sum()
}

impl Request {
    #[inline]
    pub fn clear(&mut self, bytes: u64) {
        self.lanes.clear();
        self.addresses.clear();
        self.bytes = bytes;
    }

    #[inline]
    pub fn push(&mut self, lane: usize, address: u64) {
        self.lanes.push(lane as u8);
        self.addresses.push(address);
    }

    /// Makes `ranges` its distinct bytes, sorted, with gaps between them.
    #[inline]
    pub fn cover(&self, ranges: &mut Vec<Range<u64>>) {
        ranges.clear();
        let mut addresses = self.addresses.iter().copied();
        let Some(mut open) = addresses.next().map(|it| it..it + self.bytes) else { return };
        let mut is_sorted = true;
        for address in addresses {
            if (open.start..=open.end).contains(&address) {
                open.end = open.end.max(address + self.bytes);
            } else {
                is_sorted &= address > open.end;
                ranges.push(std::mem::replace(&mut open, address..address + self.bytes));
            }
        }
        ranges.push(open);
        if !is_sorted {
            ranges.sort_unstable_by_key(|it| it.start);
            ranges.dedup_by(|next, kept| {
                (next.start <= kept.end).then(|| kept.end = kept.end.max(next.end)).is_some()
            });
        }
    }

    /// The passes through the banks of shared memory, beyond the fewest possible. One pass serves
    /// 128 bytes, so wide accesses and wide warps go by halves or quarters.
    pub fn bank_conflicts(&self, words: &mut Vec<u64>) -> u64 {
        let group_lanes = BANKS * BANK_BYTES / self.bytes.next_power_of_two().max(BANK_BYTES);
        let (shift, mut addresses) = (group_lanes.trailing_zeros(), self.addresses.iter());
        let of_group = |lanes: &[u8]| {
            let (mut in_bank, mut is_clear) = ([0; BANKS as usize], true);
            words.clear();
            for address in addresses.by_ref().take(lanes.len()) {
                for word in address / BANK_BYTES..(address + self.bytes).div_ceil(BANK_BYTES) {
                    let last = std::mem::replace(&mut in_bank[(word % BANKS) as usize], word + 1);
                    is_clear &= last == 0 || last == word + 1;
                    words.push(word);
                }
            }
            if is_clear {
                return 0;
            }
            words.sort_unstable();
            words.dedup();
            in_bank.fill(0);
            words.iter().for_each(|word| in_bank[(word % BANKS) as usize] += 1);
            in_bank.into_iter().max().unwrap_or(0) - (words.len() as u64).div_ceil(BANKS)
        };
        self.lanes.chunk_by(|a, b| a >> shift == b >> shift).map(of_group).sum()
    }

    /// The distance at which most neighbouring lanes lie, if there is one, and an address of such a lane.
    pub fn stride(&self) -> Option<(u64, u64)> {
        let pairs = || self.addresses.windows(2).map(|it| (it[0].abs_diff(it[1]), it[0]));
        // Boyer and Moore's vote.
        let (leader, _) = pairs().fold((0, 0u32), |(leader, lead), (distance, _)| match lead {
            0 => (distance, 1),
            _ if distance == leader => (leader, lead + 1),
            _ => (leader, lead - 1),
        });
        let agreeing = || pairs().filter(|it| it.0 == leader);
        let is_regular = leader > 0 && 2 * agreeing().count() > self.addresses.len();
        agreeing().next().filter(|_| is_regular)
    }
}
