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

#[cfg(test)]
mod tests {
    use std::cell::RefCell;

    use super::*;

    #[derive(Clone, Copy, Debug, PartialEq)]
    enum Step {
        Shuffle { distance: u32, combine: bool },
        Gather { warps: u32 },
    }

    struct Recorder(u32, RefCell<Vec<Step>>);

    impl Lanes for Recorder {
        fn warp_size(&self) -> u32 {
            self.0
        }

        fn shuffle(&self, distance: u32, combine: bool) {
            self.1.borrow_mut().push(Step::Shuffle { distance, combine });
        }

        fn gather(&self, warps: u32) {
            self.1.borrow_mut().push(Step::Gather { warps });
        }
    }

    /// Runs a team in step, and returns what thread 0 is left with. Any lane that does not do what the
    /// first of its warp does would hang a GPU.
    fn run(warp: u32, threads: u32, values: u32) -> u64 {
        let record = |rank| {
            let recorder = Recorder(warp, RefCell::default());
            fold(&recorder, rank, values);
            recorder.1.into_inner().into_iter()
        };
        let mut steps: Vec<_> = (0..threads).map(record).collect();
        let mut held: Vec<_> =
            (0..threads).map(|rank| (rank < values).then(|| weight(rank))).collect();
        let warp = warp as usize;
        loop {
            let mut stops = Vec::new();
            for (steps, held) in steps.chunks_mut(warp).zip(held.chunks_mut(warp)) {
                stops.push(run_warp(steps, held));
            }
            assert!(stops.iter().all(|stop| *stop == stops[0]));
            let Some(Step::Gather { warps }) = stops[0] else { return held[0].unwrap() };
            for index in 0..warps as usize {
                held[index] = held[index * warp];
            }
        }
    }

    /// Runs a warp up to its next gather or its end.
    fn run_warp(
        steps: &mut [impl Iterator<Item = Step>],
        held: &mut [Option<u64>],
    ) -> Option<Step> {
        loop {
            let now: Vec<_> = steps.iter_mut().map(Iterator::next).collect();
            let Some(Step::Shuffle { distance, .. }) = now[0] else {
                assert!(now.iter().all(|step| *step == now[0]));
                return now[0];
            };
            for (lane, step) in now.into_iter().enumerate() {
                let combines = step == Some(Step::Shuffle { distance, combine: true });
                assert!(combines || step == Some(Step::Shuffle { distance, combine: false }));
                if combines {
                    let other = held[lane + distance as usize].unwrap();
                    held[lane] = Some(held[lane].unwrap().wrapping_add(other));
                }
            }
        }
    }

    fn weight(rank: u32) -> u64 {
        (u64::from(rank) + 1).pow(3).wrapping_mul(0x9e37_79b9_7f4a_7c15)
    }

    #[test]
    fn teams_of_any_size_count_every_value_once() {
        let sizes = (1..=1024).filter(|size| *size < 140 || (size + 1) % 64 < 3 || size % 97 == 0);
        for (warp, threads) in sizes.flat_map(|size| [(32, size), (64, size)]) {
            // The last team of a teams reduction may have fewer values than threads.
            for values in [threads, 1 + threads * 7919 % 997 % threads] {
                let want = (0..values).map(weight).fold(0, u64::wrapping_add);
                assert_eq!(run(warp, threads, values), want, "{values} of {threads}, warp {warp}");
            }
        }
    }
}
