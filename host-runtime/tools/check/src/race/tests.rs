//! Compares the detector with a naive model on random traces. The model gives each thread a full vector
//! clock, and keeps every access of every byte.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use fastrand::Rng;
use ferry_plugin_vgpu::events::SiteId;

use super::*;

const TEAMS: usize = 3;
const THREADS: usize = 3;
const BYTES: usize = 16;
const FLAGS: usize = 2;

type Vector = [u32; TEAMS * THREADS];

fn join(into: &mut Vector, other: &Vector) {
    into.iter_mut().zip(other).for_each(|(own, more)| *own = (*own).max(*more));
}

#[derive(Clone, Copy, Debug)]
enum Step {
    Access {
        start: usize,
        bytes: usize,
        writes: bool,
        rank: Rank,
    },
    Store {
        flag: usize,
        reach: Reach,
        releases: bool,
    },
    Load {
        flag: usize,
        reach: Reach,
        acquires: bool,
    },
    Fence {
        reach: Reach,
        acquires: bool,
        releases: bool,
    },
    /// With the next thread.
    Meet,
    Barrier,
}

/// Arrays are by reach.
#[derive(Clone, Copy, Default)]
struct Thread {
    clock: Vector,
    fenced: [Vector; 2],
    pending: [Vector; 2],
}

#[derive(Default)]
struct Model {
    threads: [Thread; TEAMS * THREADS],
    /// By flag, and by team or else for the device.
    released: BTreeMap<(usize, Option<usize>), Vector>,
    /// Thread, its clock, whether it wrote, and rank.
    accesses: [Vec<(usize, u32, bool, Rank)>; BYTES],
}

impl Model {
    fn meet(&mut self, members: &[usize]) {
        let mut all = Vector::default();
        members.iter().for_each(|&it| join(&mut all, &self.threads[it].clock));
        members.iter().for_each(|&it| self.threads[it].clock = all);
    }

    /// Returns the bytes that race.
    fn step(&mut self, me: usize, step: Step) -> Vec<usize> {
        let (team, own) = (me / THREADS, &mut self.threads[me]);
        own.clock[me] += 1;
        let places =
            |flag, reach| [(flag, Some(team)), (flag, None)].into_iter().take(reach as usize + 1);
        match step {
            Step::Access { start, bytes, writes, rank } => {
                let races = |&(other, time, wrote, its_rank): &(usize, u32, bool, Rank)| {
                    let needed = if other / THREADS == team { Rank::Team } else { Rank::Device };
                    (writes || wrote) && rank.min(its_rank) < needed && own.clock[other] < time
                };
                let racy = (start..start + bytes)
                    .filter(|&it| self.accesses[it].iter().any(races))
                    .collect();
                self.accesses[start..][..bytes]
                    .iter_mut()
                    .for_each(|it| it.push((me, own.clock[me], writes, rank)));
                return racy;
            }
            Step::Store { flag, reach, releases } => {
                for (place, fenced) in places(flag, reach).zip(own.fenced) {
                    join(
                        self.released.entry(place).or_default(),
                        if releases { &own.clock } else { &fenced },
                    );
                }
            }
            Step::Load { flag, reach, acquires } => {
                for (place, pending) in places(flag, reach).zip(&mut own.pending) {
                    join(
                        if acquires { &mut own.clock } else { pending },
                        self.released.entry(place).or_default(),
                    );
                }
            }
            Step::Fence { reach, acquires, releases } => {
                let wide = reach as usize + 1;
                own.pending[..wide]
                    .iter()
                    .filter(|_| acquires)
                    .for_each(|it| join(&mut own.clock, it));
                own.fenced[..wide].iter_mut().filter(|_| releases).for_each(|it| *it = own.clock);
            }
            Step::Meet => self.meet(&[me, team * THREADS + (me + 1) % THREADS]),
            Step::Barrier => {
                self.meet(&Vec::from_iter(team * THREADS..(team + 1) * THREADS));
                let (members, mut all) =
                    (&mut self.threads[team * THREADS..][..THREADS], Thread::default());
                for member in &*members {
                    join(&mut all.fenced[1], &member.fenced[1]);
                    join(&mut all.pending[1], &member.pending[1]);
                }
                members
                    .iter_mut()
                    .for_each(|it| (it.fenced[1], it.pending[1]) = (all.fenced[1], all.pending[1]));
            }
        }
        Vec::new()
    }
}

fn random_step(random: &mut Rng, has_atomics: bool) -> Step {
    let (flag, reach) =
        (random.usize(..FLAGS), [Reach::Team, Reach::Device, Reach::Device][random.usize(..3)]);
    match random.usize(..if has_atomics { 40 } else { 10 }) {
        0..6 => {
            let bytes = 1 << random.usize(..4);
            let start = if random.bool() {
                random.usize(..=BYTES - bytes)
            } else {
                random.usize(..BYTES / bytes) * bytes
            };
            let rank = [Rank::Plain, Rank::Plain, Rank::Team, Rank::Device][random.usize(..4)];
            Step::Access { start, bytes, writes: random.usize(..3) == 0, rank }
        }
        6..12 => Step::Barrier,
        12..15 => Step::Meet,
        15..24 => Step::Store { flag, reach, releases: random.bool() },
        24..33 => Step::Load { flag, reach, acquires: random.bool() },
        _ => Step::Fence {
            reach,
            acquires: random.usize(..4) != 0,
            releases: random.usize(..4) != 0,
        },
    }
}

/// The step at which each byte first races: by the model, and by the detector.
fn run(
    common: &'static Common,
    base: usize,
    seed: u64,
    precision: usize,
    has_atomics: bool,
) -> [BTreeMap<usize, usize>; 2] {
    let (mut random, mut model) = (Rng::with_seed(seed), Model::default());
    let launch = common.timeline.begin(Arc::new(precision.into()), || {});
    let mut teams = [0, 1, 2].map(|_| Detector::new(common, Arc::clone(&launch), false));
    teams.iter_mut().zip(0..).for_each(|(it, team)| it.order.begin_team(team));
    let ([mut wanted, mut found], active) =
        (<[BTreeMap<_, _>; 2]>::default(), random.usize(1..=TEAMS));
    for index in 0..120 {
        let (me, step) = (random.usize(..active * THREADS), random_step(&mut random, has_atomics));
        model.step(me, step).into_iter().for_each(|byte| _ = wanted.entry(byte).or_insert(index));
        let (detector, thread) = (&mut teams[me / THREADS], (me % THREADS) as u32);
        let order = &mut detector.order;
        match step {
            // Byte by byte, a conflict tells just which bytes race. Whole, it tests the splitting of cells.
            Step::Access { start, bytes, writes, rank } => {
                let by = (Record::of_site(SiteId(index as u32), writes, rank), thread);
                let mut check = |start: usize, bytes: usize, is_certain| {
                    let range = base + start..base + start + bytes;
                    !detector.access(by, &range, Memory::Global, is_certain).conflicts.is_empty()
                };
                let is_racy = check(start, bytes, false);
                let racy = BTreeSet::from_iter(
                    (start..start + bytes).filter(|&it| is_racy && check(it, 1, false)),
                );
                assert_eq!(
                    check(start, bytes, true),
                    !racy.is_empty(),
                    "seed {seed}, step {index}"
                );
                racy.into_iter().for_each(|byte| _ = found.entry(byte).or_insert(index));
            }
            Step::Store { flag, reach, releases } => order.store(thread, flag, reach, releases),
            Step::Load { flag, reach, acquires } => order.load(thread, flag, reach, acquires),
            Step::Fence { reach, acquires, releases } => {
                order.fence(thread, reach, acquires, releases)
            }
            Step::Meet => order.meet(&[thread, (thread + 1) % THREADS as u32]),
            Step::Barrier => order.barrier(),
        }
    }
    common.end_launch(&launch);
    [wanted, found]
}

/// Each launch runs on what an earlier one has left, or on memory that nothing has split yet.
fn for_each_trace(
    chunk: usize,
    precision: usize,
    has_atomics: bool,
    check: impl Fn(u64, [BTreeMap<usize, usize>; 2]),
) {
    let (common, mut racy_bytes) = (&*Box::leak(Box::new(Common::new())), 0);
    for seed in 0..3000 {
        let races =
            run(common, (chunk << 32) + seed as usize / 2 * BYTES, seed, precision, has_atomics);
        racy_bytes += races[0].len();
        check(seed, races);
    }
    assert!((3000..3000 * (BYTES - 1)).contains(&racy_bytes), "{racy_bytes} bytes race");
}

#[test]
fn each_byte_first_races_where_the_model_says() {
    for_each_trace(70, usize::MAX, true, |seed, [wanted, found]| {
        assert_eq!(found, wanted, "seed {seed}")
    });
}

#[test]
fn collapsed_readers_lose_nothing_under_barriers() {
    for_each_trace(71, 0, false, |seed, [wanted, found]| assert_eq!(found, wanted, "seed {seed}"));
}

#[test]
fn collapsed_readers_never_make_up_a_race() {
    for_each_trace(72, 0, true, |seed, [wanted, found]| {
        assert!(
            found.iter().all(|(byte, step)| wanted.get(byte).is_some_and(|it| it <= step)),
            "seed {seed}"
        );
    });
}
