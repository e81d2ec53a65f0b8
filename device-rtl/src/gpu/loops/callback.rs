//! Static schedules, as flang asks for them: the runtime runs the loop, and calls its body.
//!
//! A chunk size of 0 leaves the schedule to us, and the largest count asks for one block each. If
//! `at_most_once` is set, the launch has a thread for each iteration.

use ferry_abi::extension::marks::{LOOP_IS_ORDERED, Mark};

use super::league;
use crate::arch;
use crate::gpu::team::Width;
use crate::gpu::{Location, Opaque, replica};
use crate::portable::count::Count;
use crate::portable::schedule::{Member, Span};

struct Loop<N> {
    body: unsafe extern "C" fn(iteration: N, context: Opaque),
    context: Opaque,
    trips: N,
    at_most_once: bool,
}

impl<N: Count> Loop<N> {
    /// Deals chunks of `outer_chunk` to `outer`, and chunks of those to `inner`.
    #[inline(always)]
    fn run_chunked(&self, outer: Member<N>, outer_chunk: N, inner: Member, inner_chunk: N) {
        if self.trips == N::ZERO {
            return;
        }
        let all = Span { lower: N::ZERO, upper: self.trips - N::ONE };
        for part in deal(all, outer, outer_chunk) {
            deal(part, inner.counted_in(), inner_chunk).for_each(|chunk| self.call_each(chunk));
        }
    }

    /// Each thread runs its chunk while the others wait, so every iteration finds all earlier ones finished.
    #[inline(always)]
    fn run_in_turn(&self, width: Width, chunk: N) {
        if self.trips == N::ZERO {
            return;
        }
        let (all, member) = (Span { lower: N::ZERO, upper: self.trips - N::ONE }, width.member());
        let mut turn = 0;
        for part in
            all.dealt(Member::ALONE.counted_in(), chunk_size(all, member.counted_in(), chunk))
        {
            if turn == member.rank {
                self.call_each(part);
            }
            turn = if turn + 1 == member.size { 0 } else { turn + 1 };
            arch::mark(Mark::OwnWork, 1);
            width.barrier();
            arch::mark(Mark::OwnWork, 0);
        }
    }

    #[inline(always)]
    fn run(&self, member: Member<impl Count>, chunk: N) {
        let member = member.counted_in::<N>();
        if chunk > N::ONE {
            return self.run_chunked(member, chunk, Member::ALONE, chunk);
        }
        let mut iteration = member.rank;
        while iteration < self.trips {
            self.call(iteration);
            if self.at_most_once {
                return;
            }
            iteration = iteration.saturating_add(member.size);
        }
    }

    /// With no chunk size each team gets one block, as `dist_schedule(static)` requires.
    #[inline(always)]
    fn run_on_teams(&self, chunk: N) {
        replica::note_distribute_loop();
        if chunk != N::ZERO || self.trips == N::ZERO {
            return self.run(league(), chunk);
        }
        let all = Span { lower: N::ZERO, upper: self.trips - N::ONE };
        let Span { mut lower, upper } = all.block(league()).first;
        let end = upper.wrapping_add(N::ONE);
        while lower < end {
            self.call(lower);
            lower = lower + N::ONE;
        }
    }

    #[inline(always)]
    fn run_on_grid(&self, team_chunk: N, thread_chunk: N) {
        let member = Width::current().member();
        if team_chunk == N::ZERO {
            self.run(member.across(league()), thread_chunk);
        } else {
            self.run_chunked(league().counted_in(), team_chunk, member, thread_chunk.max(N::ONE));
        }
    }

    #[inline(always)]
    fn call_each(&self, Span { mut lower, upper }: Span<N>) {
        while lower <= upper {
            self.call(lower);
            lower = lower + N::ONE;
        }
    }

    #[inline(always)]
    fn call(&self, iteration: N) {
        // SAFETY: the compiler made the body for this context.
        unsafe { (self.body)(iteration, self.context) }
    }
}

#[inline(always)]
fn chunk_size<N: Count>(span: Span<N>, member: Member<N>, chunk: N) -> N {
    let block = || (span.upper - span.lower) / member.size.max(N::ONE) + N::ONE;
    if chunk == N::MAX { block() } else { chunk }
}

#[inline(always)]
fn deal<N: Count>(span: Span<N>, member: Member<N>, chunk: N) -> impl Iterator<Item = Span<N>> {
    span.dealt(member, chunk_size(span, member, chunk))
}

/// The signed forms differ only in name, as no count is negative.
macro_rules! static_loops {
    ($($for:ident, $distribute:ident, $both:ident: $count:ty;)*) => {$(
        #[unsafe(no_mangle)]
        unsafe extern "C" fn $for(
            _: Location,
            body: unsafe extern "C" fn($count, Opaque),
            context: Opaque,
            trips: $count,
            _threads: $count,
            chunk: $count,
            once: u8,
        ) {
            trace!();
            let (work, width) = (Loop { body, context, trips, at_most_once: once == 1 }, Width::current());
            if once == LOOP_IS_ORDERED {
                work.run_in_turn(width, chunk.max(1));
            } else {
                work.run(width.member(), chunk);
            }
        }

        #[unsafe(no_mangle)]
        unsafe extern "C" fn $distribute(
            _: Location,
            body: unsafe extern "C" fn($count, Opaque),
            context: Opaque,
            trips: $count,
            chunk: $count,
            once: u8,
        ) {
            trace!();
            Loop { body, context, trips, at_most_once: once != 0 }.run_on_teams(chunk);
        }

        #[unsafe(no_mangle)]
        unsafe extern "C" fn $both(
            _: Location,
            body: unsafe extern "C" fn($count, Opaque),
            context: Opaque,
            trips: $count,
            _threads: $count,
            team_chunk: $count,
            thread_chunk: $count,
            once: u8,
        ) {
            trace!();
            Loop { body, context, trips, at_most_once: once != 0 }.run_on_grid(team_chunk, thread_chunk);
        }
    )*};
}

static_loops! {
    __kmpc_for_static_loop_4, __kmpc_distribute_static_loop_4, __kmpc_distribute_for_static_loop_4: u32;
    __kmpc_for_static_loop_4u, __kmpc_distribute_static_loop_4u, __kmpc_distribute_for_static_loop_4u: u32;
    __kmpc_for_static_loop_8, __kmpc_distribute_static_loop_8, __kmpc_distribute_for_static_loop_8: u64;
    __kmpc_for_static_loop_8u, __kmpc_distribute_static_loop_8u, __kmpc_distribute_for_static_loop_8u: u64;
}

hide_callers!(__kmpc_for_static_loop_4u);
hide_callers!(__kmpc_for_static_loop_8u);
