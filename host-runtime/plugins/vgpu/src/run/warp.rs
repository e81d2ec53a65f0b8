//! Which lanes of a warp meet, and what they exchange.
//!
//! An operation with a mask waits for the live lanes that it names. One without takes the lanes
//! that lock-step hardware would run together: once no lane can go on by itself, those that are
//! earliest in the program, so that lanes which took a branch catch up with the others.

/// Deep recursion makes a path longer than this, and then it is copied only when it is needed.
const SHORT_PATH: usize = 16;

/// What lanes do with their values.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[repr(u32)]
pub enum Operation {
    /// Gives the mask of those who take part.
    #[default]
    Members,
    /// Gives the value of lane `operand`, or zero if that takes no part.
    Shuffle,
    /// Sends the value to lane `operand`.
    Send,
    /// Gives the value of the lowest lane.
    First,
    /// Gives the mask of those whose value is not zero.
    Ballot,
    /// Gives the mask of those with the same value.
    MatchAny,
    /// Gives the mask of all if they have one value, or else zero.
    MatchAll,
    Add,
    /// Of signed values.
    Min,
    /// Of signed values.
    Max,
    And,
    Or,
    Xor,
}

#[derive(Clone, Copy, Debug, Default)]
pub struct Exchange {
    pub operation: Operation,
    pub operand: u8,
    pub value: u64,
}

pub struct Warp {
    /// Lanes that have not ended, started or not.
    pub live: u64,
    /// Lanes that wait in an operation with a mask.
    pub masked: u64,
    /// Lanes that wait in an operation without one.
    pub converging: u64,
    pub at_barrier: u64,
    /// Lanes that have given way, and can go on at any time.
    pub polling: u64,
    /// Lanes whose wait is over.
    pub ready: u64,
    /// What the latest barrier gave.
    pub tally: u64,
    /// The first converging lane at each place in the program.
    leaders: u64,
    /// For a masked lane, those that it names; for a leader, all at its place.
    pub groups: [u64; 64],
    operations: [Operation; 64],
    values: [u64; 64],
    operands: [u8; 64],
    /// What each lane's latest warp operation gave.
    pub results: [u64; 64],
    /// The position keys of each leader and polling lane, innermost first.
    paths: [Vec<u64>; 64],
}

/// The numbers of the bits that are set.
#[inline]
pub fn bits(mut mask: u64) -> impl Iterator<Item = usize> {
    std::iter::from_fn(move || {
        let bit = (mask != 0).then(|| mask.trailing_zeros() as usize % 64);
        mask &= mask.wrapping_sub(1);
        bit
    })
}

/// Whether each of `lanes` has the word `wanted`.
#[inline(always)]
pub fn all_have(lanes: u64, wanted: u64, word: impl Fn(usize) -> u64) -> bool {
    // Without a branch or a comparison for each lane, the usual case is vectorised.
    match lanes & lanes.wrapping_add(1) {
        0 => {
            (0..64 - lanes.leading_zeros() as usize).fold(0, |all, it| all | word(it) ^ wanted) == 0
        }
        _ => bits(lanes).all(|it| word(it) == wanted),
    }
}

pub fn select(mask: u64, keep: impl Fn(usize) -> bool) -> u64 {
    bits(mask).fold(0, |kept, lane| kept | u64::from(keep(lane)) << lane)
}

impl Warp {
    pub fn new() -> Self {
        Self {
            live: 0,
            masked: 0,
            converging: 0,
            at_barrier: 0,
            polling: 0,
            ready: 0,
            tally: 0,
            leaders: 0,
            groups: [0; 64],
            operations: [Operation::default(); 64],
            values: [0; 64],
            operands: [0; 64],
            results: [0; 64],
            paths: std::array::from_fn(|_| Vec::new()),
        }
    }

    pub fn reset(&mut self, live: u64) {
        self.live = live;
        (self.masked, self.converging, self.leaders) = (0, 0, 0);
        (self.at_barrier, self.polling, self.ready) = (0, 0, 0);
    }

    #[inline(always)]
    fn bring(&mut self, lane: usize, Exchange { operation, operand, value }: Exchange) {
        (self.operations[lane], self.operands[lane], self.values[lane]) =
            (operation, operand, value);
    }

    /// Makes `lane` wait for those of `mask`, and tells whether they may all have come.
    #[inline(always)]
    pub fn join_masked(&mut self, lane: usize, exchange: Exchange, mask: u64) -> bool {
        self.bring(lane, exchange);
        self.groups[lane] = mask;
        self.masked |= 1 << lane;
        mask & self.live & !self.masked == 0
    }

    /// Makes `lane` wait for the others that come by the same `path`.
    #[inline(always)]
    pub fn join_active(
        &mut self,
        lane: usize,
        exchange: Exchange,
        path: impl Iterator<Item = u64> + Clone,
    ) {
        self.bring(lane, exchange);
        self.converging |= 1 << lane;
        match bits(self.leaders).find(|&it| self.paths[it].iter().copied().eq(path.clone())) {
            Some(leader) => self.groups[leader] |= 1 << lane,
            None => {
                self.leaders |= 1 << lane;
                self.groups[lane] = 1 << lane;
                self.paths[lane].clear();
                self.paths[lane].extend(path);
            }
        }
    }

    /// Notes that `lane` has given way at `path`.
    #[inline(always)]
    pub fn poll(&mut self, lane: usize, mut path: impl Iterator<Item = u64>) {
        self.polling |= 1 << lane;
        let kept = &mut self.paths[lane];
        kept.clear();
        kept.extend(path.by_ref().take(SHORT_PATH));
        if self.converging != 0 {
            kept.extend(path);
        } else if path.next().is_some() {
            // An empty path counts as earliest, so lanes that come to converge later wait until this
            // one has polled again.
            kept.clear();
        }
    }

    /// Ends the masked operation of `lane` if all have come, and returns who may go on.
    pub fn complete_masked(&mut self, lane: usize) -> u64 {
        let mask = self.groups[lane];
        let group = (mask | 1 << lane) & self.live;
        if group & !self.masked != 0 || bits(group).any(|it| self.groups[it] != mask) {
            return 0;
        }
        self.masked &= !group;
        self.exchange(group);
        group
    }

    /// Whether lanes wait in an operation without a mask, and no other can go on by itself.
    #[inline(always)]
    pub fn can_converge(&self) -> bool {
        self.converging != 0
            && self.live & !(self.converging | self.masked | self.at_barrier | self.polling) == 0
    }

    /// Ends the earliest such operation, and returns who may go on. Lanes that poll earlier in the
    /// program are waited for, if `awaits_pollers`.
    pub fn complete_converging(&mut self, awaits_pollers: bool) -> u64 {
        let path = |lane: usize| self.paths[lane].iter().rev();
        let Some(leader) = bits(self.leaders).min_by(|&one, &other| path(one).cmp(path(other)))
        else {
            return 0;
        };
        if awaits_pollers && bits(self.polling).any(|lane| path(lane).lt(path(leader))) {
            return 0;
        }
        let group = self.groups[leader];
        self.leaders &= !group;
        self.converging &= !group;
        self.exchange(group);
        group
    }

    fn exchange(&mut self, group: u64) {
        let operation = self.operations[group.trailing_zeros() as usize];
        exchange(operation, group, &self.values, &self.operands, &mut self.results);
    }
}

/// Does `operation` among the lanes of `group`.
#[inline]
pub fn exchange(
    operation: Operation,
    group: u64,
    values: &[u64; 64],
    operands: &[u8; 64],
    results: &mut [u64; 64],
) {
    let (value, other) =
        (|lane: usize| values[lane], |lane: usize| usize::from(operands[lane]) % 64);
    let values = || bits(group).map(value);
    let first = group.trailing_zeros() as usize;
    let common = match operation {
        Operation::Shuffle if group == u64::MAX => {
            return (0..64).for_each(|lane| results[lane] = value(other(lane)));
        }
        Operation::Shuffle if group == u64::from(u32::MAX) => {
            return (0..32)
                .for_each(|it| results[it] = if other(it) < 32 { value(other(it)) } else { 0 });
        }
        Operation::Shuffle => {
            return bits(group).for_each(|lane| {
                results[lane] = if group >> other(lane) & 1 == 1 { value(other(lane)) } else { 0 };
            });
        }
        Operation::Send => {
            bits(group).for_each(|lane| results[lane] = 0);
            let senders = bits(group).filter(|&lane| group >> other(lane) & 1 == 1);
            return senders.for_each(|lane| results[other(lane)] = value(lane));
        }
        Operation::MatchAny => {
            return bits(group)
                .for_each(|lane| results[lane] = select(group, |it| value(it) == value(lane)));
        }
        Operation::Members => group,
        Operation::First => value(first),
        Operation::Ballot => select(group, |lane| value(lane) != 0),
        Operation::MatchAll if values().all(|it| it == value(first)) => group,
        Operation::MatchAll => 0,
        Operation::Add => values().fold(0, u64::wrapping_add),
        Operation::Min => values().min_by_key(|&it| it as i64).unwrap_or(0),
        Operation::Max => values().max_by_key(|&it| it as i64).unwrap_or(0),
        Operation::And => values().fold(!0, |all, it| all & it),
        Operation::Or => values().fold(0, |all, it| all | it),
        Operation::Xor => values().fold(0, |all, it| all ^ it),
    };
    bits(group).for_each(|lane| results[lane] = common);
}
