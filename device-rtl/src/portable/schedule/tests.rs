use proptest::prelude::*;

use super::*;
use crate::portable::seeded;

/// The largest value of `int`, `unsigned`, `long` and `unsigned long`.
const LIMITS: [u64; 4] = [i32::MAX as u64, u32::MAX as u64, i64::MAX as u64, u64::MAX];

/// A loop as wide as it comes, and a team.
#[derive(Clone, Copy, Debug)]
struct Case {
    span: Span<u64>,
    limit: u64,
    size: u32,
    chunk: u64,
}

/// Short and vast loops at both ends of each type, with chunks that are tiny, vast, or few.
fn cases() -> impl Strategy<Value = Case> {
    let sizes = prop_oneof![1..4u32, 31..66u32, 1..=1024u32];
    (0..4usize, sizes, 0..4u8, 0..4u8, 1..3000u64, any::<u64>()).prop_map(
        |(kind, size, place, grain, small, any)| {
            let limit = LIMITS[kind];
            let (lower, trips) = match place {
                0 => (0, small),
                1 => (limit - small - any % 2000, small),
                2 => (0, limit - any % 2000),
                _ => (0, 1 + any % limit),
            };
            let fewest = trips.div_ceil(3000);
            let chunk = match grain {
                0 => fewest,
                1 => fewest + small,
                2 => limit - small,
                _ => fewest.max(any.rotate_left(17) % limit),
            };
            Case { span: Span { lower, upper: lower + trips - 1 }, limit, size, chunk }
        },
    )
}

impl Case {
    fn members(self) -> impl Iterator<Item = Member> {
        (0..self.size).map(move |rank| Member { rank, size: self.size })
    }

    fn narrow(self) -> Option<(Span<u32>, u32, u32)> {
        let span = Span { lower: self.span.lower as u32, upper: self.span.upper as u32 };
        u32::try_from(self.limit).ok().map(|limit| (span, self.chunk as u32, limit))
    }

    /// Follows a share as clang's code does, in which no counter may pass the limit.
    fn follow<N: Count>(self, share: Share<N>) -> Vec<Span<u64>> {
        let [mut lower, mut upper, stride] =
            [share.first.lower, share.first.upper, share.stride].map(|it| u128::from(it.into()));
        let (end, mut chunks) = (u128::from(self.span.upper), Vec::new());
        while lower <= upper.min(end) {
            assert!(upper <= self.limit.into(), "the upper bound overflows");
            chunks.push(Span { lower: lower as u64, upper: upper.min(end) as u64 });
            (lower, upper) = (lower + stride, upper + stride);
            assert!(lower <= self.limit.into(), "the lower bound overflows");
        }
        assert_eq!(share.has_last, chunks.last().is_some_and(|last| last.upper == self.span.upper));
        chunks
    }

    /// Each member's chunks together must be the loop, with nothing left out or repeated.
    fn expect_partition(self, by_member: &[Vec<Span<u64>>]) {
        let mut chunks = by_member.concat();
        chunks.sort_by_key(|chunk| chunk.lower);
        let end = chunks.iter().fold(self.span.lower, |next, chunk| {
            assert_eq!(chunk.lower, next);
            chunk.upper + 1
        });
        assert_eq!(end, self.span.upper + 1);
    }

    fn expect_round_robin(self, by_member: &[Vec<Span<u64>>]) {
        for (rank, chunks) in by_member.iter().enumerate() {
            for chunk in chunks {
                let [first, last] =
                    [chunk.lower, chunk.upper].map(|it| (it - self.span.lower) / self.chunk);
                assert_eq!((first, first % u64::from(self.size)), (last, rank as u64));
            }
        }
    }
}

proptest! {
    #![proptest_config(seeded(600))]

    #[test]
    fn blocks_are_in_order_and_even(case in cases()) {
        let by_member: Vec<_> = case.members().map(|member| match case.narrow() {
            Some((span, ..)) => case.follow(span.block(member)),
            None => case.follow(case.span.block(member)),
        }).collect();
        case.expect_partition(&by_member);
        prop_assert!(by_member.concat().is_sorted_by_key(|block| block.lower));
        let sizes = by_member.iter().map(|it| it.iter().map(|block| block.extent() + 1).sum::<u64>());
        prop_assert!(sizes.clone().max().unwrap() - sizes.min().unwrap() <= 1);
    }

    #[test]
    fn dealt_chunks_never_overflow(case in cases()) {
        let by_member: Vec<_> = case.members().map(|member| match case.narrow() {
            Some((span, chunk, limit)) => case.follow(span.deal(member, chunk, limit)),
            None => case.follow(case.span.deal(member, case.chunk, case.limit)),
        }).collect();
        case.expect_partition(&by_member);
        if case.span.upper < case.limit / 4 {
            case.expect_round_robin(&by_member);
        }
    }

    #[test]
    fn the_team_with_the_last_thread_has_the_last_iteration(case in cases(), teams in 1..9u32) {
        for team in (0..teams).map(|rank| Member { rank, size: teams }) {
            let mut shares = case.members().map(|it| case.span.deal(it.across(team), 1, case.limit));
            let has_last = shares.any(|it| it.has_last);
            prop_assert_eq!(case.span.whole(team, case.size, case.limit).has_last, has_last);
        }
    }

    #[test]
    fn chunks_fetched_one_by_one_are_round_robin(case in cases()) {
        let widen = |it: Span<u32>| Span { lower: it.lower.into(), upper: it.upper.into() };
        let by_member: Vec<Vec<_>> = case.members().map(|member| match case.narrow() {
            Some((span, chunk, _)) => span.dealt(member, chunk).map(widen).collect(),
            None => case.span.dealt(member.counted_in(), case.chunk).collect(),
        }).collect();
        case.expect_partition(&by_member);
        case.expect_round_robin(&by_member);
    }

    #[test]
    fn dynamic_chunks_can_be_counted_in_32_bits(case in cases(), chunk in 1..9u64) {
        let grown = case.span.countable_chunk(chunk);
        prop_assert!(grown % chunk == 0 && case.span.chunk(1 << 31, grown).is_none());
        prop_assert!(grown == chunk || case.span.chunk(1 << 31, grown / 2).is_some());
    }

    #[test]
    fn single_iterations_go_round_or_to_the_first(lower in 0..99u64, trips in 1..999u64, size in 1..99u32) {
        let span = Span { lower, upper: lower + trips - 1 };
        let case = Case { span, limit: u64::MAX, size, chunk: 1 };
        let cycled: Vec<_> = case.members().map(|member| case.follow(span.cycle(member))).collect();
        case.expect_partition(&cycled);
        case.expect_round_robin(&cycled);
        for chunk in [1, 5] {
            let shares = case.members().map(|member| case.follow(span.all_to_first(member.rank, chunk)));
            let by_member: Vec<_> = shares.collect();
            case.expect_partition(&by_member[..1]);
            case.expect_partition(&by_member);
        }
    }
}

#[test]
fn a_grid_may_have_more_threads_than_32_bits_can_count() {
    let thread = |team| Member { rank: 5, size: 128 }.across(Member { rank: team, size: 1 << 26 });
    let (short, limit) = (Span { lower: 0, upper: 999 }, i32::MAX as u32);
    let first = short.deal(thread(1), 1, limit);
    assert!(first.first.lower == 133 && first.stride > 999);
    assert!(short.deal(thread(1 << 25), 1, limit).first.lower > short.upper);
    let long = Span { lower: 0, upper: 1u64 << 40 }.deal(thread(1 << 25), 1, u64::MAX);
    assert_eq!((long.first.lower, long.stride), ((1 << 32) + 5, 1 << 33));
}
