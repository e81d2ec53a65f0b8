//! Runs the traces of one warp in lock step.
//!
//! Of the lanes that have parted, those go first that are in the deepest call, and then those that are
//! earliest in the code. Lanes that reach the same segment join. This is Collange's rule of the least
//! stack pointer and program counter, except that lanes which repeat a loop first wait at its end.

use std::cmp::Reverse;

use crate::segments::{Code, End, SegmentId, Start};
use crate::trace::Trace;

/// The numbers of the set bits.
#[inline]
pub fn lanes_of(mut mask: u64) -> impl Iterator<Item = usize> {
    std::iter::from_fn(move || {
        let lane = (mask != 0).then(|| mask.trailing_zeros() as usize);
        mask &= mask.wrapping_sub(1);
        lane
    })
}

pub trait Observer {
    /// `lanes` run `segment` together. It is the next record of their `traces`.
    fn on_segment(&mut self, segment: SegmentId, lanes: u64, traces: &[Trace]);

    /// `lanes` have taken different ways from the end of `segment`.
    fn on_divergence(&mut self, segment: SegmentId, lanes: u64);
}

/// The greatest goes first.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Turn {
    depth: u32,
    /// Even before a segment, and odd after it.
    position: Reverse<u32>,
    /// Of two loops that end together, the inner one starts later.
    segment: SegmentId,
}

/// Lanes that have run the same segment, or none yet.
#[derive(Clone, Copy)]
struct Finished {
    lanes: u64,
    depth: u32,
    segment: Option<SegmentId>,
}

#[derive(Default)]
pub struct Warp {
    /// Sorted.
    waiting: Vec<(Turn, u64)>,
    /// The lanes whose next segments decide who goes on.
    finished: Option<Finished>,
    /// Lanes that were not waited for.
    left_behind: Vec<Finished>,
}

impl Warp {
    pub fn begin(&mut self, lanes: usize) {
        self.waiting.clear();
        self.left_behind.clear();
        self.finished = Some(Finished { lanes: u64::MAX >> (64 - lanes), depth: 0, segment: None });
    }

    /// Goes as far as the traces allow. If it `must_go_on`, it does not wait for lanes whose traces end.
    pub fn replay(
        &mut self,
        code: &Code,
        traces: &mut [Trace],
        must_go_on: bool,
        observer: &mut impl Observer,
    ) {
        for finished in std::mem::take(&mut self.left_behind) {
            self.route(code, traces, finished, observer);
        }
        loop {
            if let Some(finished) = self.finished {
                if !must_go_on && lanes_of(finished.lanes).any(|it| traces[it].next().is_none()) {
                    return;
                }
                self.finished = None;
                self.route(code, traces, finished, observer);
            }
            let Some((Turn { depth, segment: id, .. }, lanes)) = self.waiting.pop() else { return };
            let segment = code.segment(id);
            observer.on_segment(id, lanes, traces);
            lanes_of(lanes).for_each(|lane| traces[lane].skip(segment.operands.len()));
            self.finished = match segment.end {
                End::Exit => None,
                End::Return => {
                    Some(Finished { lanes, depth: depth.saturating_sub(1), segment: None })
                }
                _ => Some(Finished { lanes, depth, segment: Some(id) }),
            };
        }
    }

    /// Makes each lane wait for the turn of its next segment.
    #[inline]
    fn route(
        &mut self,
        code: &Code,
        traces: &[Trace],
        from: Finished,
        observer: &mut impl Observer,
    ) {
        let (mut rest, mut ways) = (from.lanes, 0);
        while rest != 0 {
            let next = traces[rest.trailing_zeros() as usize].next();
            let others = lanes_of(rest).filter(|&lane| traces[lane].next() != next);
            let others = others.fold(0, |all, lane| all | 1 << lane);
            let lanes = std::mem::replace(&mut rest, others) & !others;
            match next {
                Some(next) => self.enqueue(turn(code, from, next), lanes),
                None => self.left_behind.push(Finished { lanes, ..from }),
            }
            ways += u32::from(next.is_some());
        }
        if let Some(segment) = from.segment.filter(|_| ways > 1) {
            observer.on_divergence(segment, from.lanes);
        }
    }

    #[inline]
    fn enqueue(&mut self, turn: Turn, lanes: u64) {
        match self.waiting.binary_search_by_key(&turn, |it| it.0) {
            Ok(same) => self.waiting[same].1 |= lanes,
            Err(place) => self.waiting.insert(place, (turn, lanes)),
        }
    }
}

#[inline]
fn turn(code: &Code, from: Finished, segment: SegmentId) -> Turn {
    let (depth, position) = match code.segment(segment).start {
        Start::Function => (from.depth + 1, 2 * segment.0),
        Start::Loop { last, .. } if from.segment >= Some(segment) => (from.depth, 2 * last.0 + 1),
        _ => (from.depth, 2 * segment.0),
    };
    Turn { depth, position: Reverse(position), segment }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::segments::Segment;

    impl Observer for Vec<String> {
        fn on_segment(&mut self, segment: SegmentId, lanes: u64, _: &[Trace]) {
            self.push(format!("{}:{lanes:b}", segment.0));
        }

        fn on_divergence(&mut self, _: SegmentId, _: u64) {
            self.push("parts".to_owned());
        }
    }

    /// A kernel from 0 to 4 with a loop from 1 to 3, and a function in 5.
    fn check(paths: [&[u64]; 2], must_go_on: bool, expected: &str) {
        let repeats = Start::Loop { last: SegmentId(3), touches_memory: false };
        let plain = (Start::Plain, End::Plain);
        let (function, exit) = ((Start::Function, End::Return), (Start::Plain, End::Exit));
        let all =
            [(Start::Function, End::Plain), (repeats, End::Plain), plain, plain, exit, function];
        let segments = all.map(|(start, end)| Segment { start, end, ..Segment::default() });
        let code = Code { segments: segments.into(), ..Code::default() };
        let (mut warp, mut seen) = (Warp::default(), Vec::new());
        warp.begin(2);
        warp.replay(&code, &mut paths.map(Trace::of), must_go_on, &mut seen);
        assert_eq!(seen.join(" "), expected);
    }

    #[test]
    fn a_lane_that_repeats_early_waits_for_the_end_of_the_iteration() {
        let paths: [&[u64]; 2] = [&[0, 1, 1, 3, 4], &[0, 1, 2, 3, 1, 3, 4]];
        check(paths, false, "0:11 1:11 parts 2:10 3:10 1:11 3:11 4:11");
    }

    #[test]
    fn lanes_meet_after_a_loop_and_not_in_calls_from_different_places() {
        let paths: [&[u64]; 2] = [&[0, 1, 5, 3, 4], &[0, 1, 2, 5, 3, 1, 3, 4]];
        check(paths, false, "0:11 1:11 parts 5:1 2:10 5:10 3:11 parts 1:10 3:10 4:11");
    }

    #[test]
    fn a_lane_whose_trace_ends_is_waited_for_unless_the_warp_must_go_on() {
        check([&[0, 1, 3, 4], &[0]], false, "0:11");
        check([&[0, 1, 3, 4], &[0]], true, "0:11 1:1 3:1 4:1");
    }
}
