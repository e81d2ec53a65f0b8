//! A seeded order for any number of teams, with no table of them.

pub struct Permutation {
    count: u64,
    keys: [u64; 4],
}

impl Permutation {
    pub fn new(count: u64, random: &mut fastrand::Rng) -> Self {
        Self { count, keys: std::array::from_fn(|_| random.u64(..)) }
    }

    /// Each step permutes the numbers below a power of two; those past `count` are walked over.
    pub fn apply(&self, mut index: u64) -> u64 {
        let mask = self.count.next_power_of_two() - 1;
        let shift = mask.count_ones() / 2 + 1;
        loop {
            for key in self.keys {
                index = index.wrapping_mul(key | 1).wrapping_add(key >> 32) & mask;
                index ^= index >> shift;
            }
            if index < self.count {
                return index;
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_team_runs_once() {
        for count in (1..70).chain([1000, 4097]) {
            let order = Permutation::new(count, &mut fastrand::Rng::with_seed(count));
            let mut teams: Vec<_> = (0..count).map(|index| order.apply(index)).collect();
            assert!(count < 10 || !teams.is_sorted());
            teams.sort_unstable();
            assert!(teams.into_iter().eq(0..count));
        }
    }
}
