//! The distinct sectors that a launch has touched. No cache can spare a card from moving those.

use std::collections::BTreeMap;
use std::ops::Range;

use rustc_hash::FxHashMap;

use crate::requests::SECTOR_BYTES;

const CHUNK_BYTES: u64 = SECTOR_BYTES * u64::BITS as u64;

/// A bit for each sector, by chunk.
#[derive(Default)]
pub struct Footprint(FxHashMap<u64, u64>);

impl Footprint {
    #[inline]
    pub fn add(&mut self, ranges: &[Range<u64>]) {
        let mut sectors =
            ranges.iter().flat_map(|it| it.start / SECTOR_BYTES..it.end.div_ceil(SECTOR_BYTES));
        let split =
            |sector: u64| (sector / u64::from(u64::BITS), 1u64 << (sector % u64::from(u64::BITS)));
        let Some(first) = sectors.next().map(split) else { return };
        let (chunk, bits) = sectors.map(split).fold(first, |(open, bits), (chunk, bit)| {
            if chunk == open {
                return (open, bits | bit);
            }
            *self.0.entry(open).or_default() |= bits;
            (chunk, bit)
        });
        *self.0.entry(chunk).or_default() |= bits;
    }

    pub fn merge(&mut self, mut other: Self) {
        if self.0.len() < other.0.len() {
            std::mem::swap(self, &mut other);
        }
        other.0.into_iter().for_each(|(chunk, bits)| *self.0.entry(chunk).or_default() |= bits);
    }

    pub fn bytes(&self) -> u64 {
        self.0.values().map(|it| u64::from(it.count_ones()) * SECTOR_BYTES).sum()
    }

    /// The same for a whole grid, if this is of a sample that `scale` extends. Teams may share data, so no
    /// array gets more than the stretch that the sample has used of it. `array_at` gives an array's start.
    pub fn estimate(
        &self,
        scale: impl Fn(u64) -> u64,
        array_at: impl Fn(u64) -> Option<u64>,
    ) -> u64 {
        let mut arrays = BTreeMap::<Option<u64>, (u64, Range<u64>)>::new();
        for (&chunk, &bits) in &self.0 {
            let at = |sector: u32| chunk * CHUNK_BYTES + u64::from(sector) * SECTOR_BYTES;
            let mut rest = bits;
            while rest != 0 {
                let (first, length) =
                    (rest.trailing_zeros(), (rest >> rest.trailing_zeros()).trailing_ones());
                rest &= !(u64::MAX >> (u64::BITS - length) << first);
                let run = at(first)..at(first + length);
                let (bytes, stretch) =
                    arrays.entry(array_at(run.start)).or_insert((0, run.clone()));
                *bytes += run.end - run.start;
                *stretch = stretch.start.min(run.start)..stretch.end.max(run.end);
            }
        }
        arrays
            .into_values()
            .map(|(bytes, stretch)| scale(bytes).min(stretch.end - stretch.start))
            .sum()
    }
}
