//! Combines one value from each thread of a team, through the two functions that the compiler makes
//! for a reduction. Only values that exist are ever combined, so any number of threads will do.

/// One thread's view of a reduction. All threads of a warp call `shuffle` together, and all of the
/// team call `gather` together.
pub trait Lanes {
    fn warp_size(&self) -> u32;

    /// Fetches the value of the lane that is `distance` higher, and combines it with ours if asked.
    fn shuffle(&self, distance: u32, combine: bool);

    /// Moves the value of each of the first `warps` warps' first lane to the thread of that number.
    fn gather(&self, warps: u32);
}

/// Leaves thread 0 with the combined values of the threads below `values`.
#[inline(always)]
pub fn fold(lanes: &impl Lanes, rank: u32, mut values: u32) {
    let warp = lanes.warp_size();
    let lane = rank & (warp - 1);
    // A loop, so that the second level shares the code of the first.
    loop {
        let mut left = values.saturating_sub(rank - lane).min(warp);
        while left > 1 {
            let kept = left.div_ceil(2);
            lanes.shuffle(kept, lane + kept < left);
            left = kept;
        }
        if values <= warp {
            return;
        }
        values = values.div_ceil(warp);
        lanes.gather(values);
    }
}
