//! Static schedules, as clang asks for them: one call gives a thread or team all its chunks.

use core::intrinsics::is_val_statically_known;

use super::{is_doacross, kind, last, league};
use crate::gpu::Location;
use crate::gpu::team::Width;
use crate::portable::count::Count;
use crate::portable::schedule::{Share, Span};

/// Whether this is the inner loop of `distribute parallel for`, with a signed counter. clang compares
/// that one without its sign, so the commonest loop of all needs no guard against overflow. It is
/// also the only loop that does not start at a constant, which shows only if `sees_constants`.
#[inline(always)]
fn may_pass_limit<N: Count>(span: Span<N>, chunk: N, limit: N, sees_constants: bool) -> bool {
    let is_chunk_one = is_val_statically_known(chunk) && chunk == N::ONE;
    limit != N::MAX && is_chunk_one && sees_constants && !is_val_statically_known(span.lower)
}

#[inline(always)]
fn share_of_thread<N: Count>(
    span: Span<N>,
    schedule: i32,
    chunk: N,
    limit: N,
    sees_constants: bool,
) -> Share<N> {
    let member = Width::current().member();
    match kind::without_modifiers(schedule) {
        kind::STATIC if is_doacross() => span.all_to_first(member.rank, limit),
        _ if is_doacross() => span.all_to_first(member.rank, chunk),
        kind::STATIC_CHUNKED if may_pass_limit(span, chunk, limit, sees_constants) => {
            span.cycle(member)
        }
        kind::STATIC_CHUNKED | kind::STATIC_SIMD => span.deal(member, chunk, limit),
        kind::GRID_CHUNKED => span.deal(member.across(league()), chunk, limit),
        kind::DISTRIBUTE | kind::DISTRIBUTE_CHUNKED => {
            share_of_team(span, schedule, chunk, limit, sees_constants)
        }
        schedule => {
            check!(schedule == kind::STATIC);
            span.block(member)
        }
    }
}

#[inline(always)]
fn share_of_team<N: Count>(span: Span<N>, schedule: i32, chunk: N, limit: N, _: bool) -> Share<N> {
    match kind::without_modifiers(schedule) {
        kind::DISTRIBUTE_CHUNKED => span.deal(league(), chunk, limit),
        kind::DISTRIBUTE_WHOLE => span.whole(league(), Width::BLOCK.threads(), limit),
        _ => span.block(league()),
    }
}

macro_rules! static_init {
    ($($name:ident($share:ident, $set_last:ident, $index:ty, $signed:ty, $count:ty);)*) => {$(
        #[unsafe(no_mangle)]
        unsafe extern "C" fn $name(
            _: Location,
            _: i32,
            schedule: i32,
            is_last: *mut i32,
            lower: *mut $index,
            upper: *mut $index,
            stride: *mut $signed,
            step: $signed,
            chunk: $signed,
        ) {
            trace!();
            let limit = <$index>::MAX as $count;
            // SAFETY: the compiler passes four variables of its own, and bounds within the limit.
            unsafe {
                let span = Span { lower: *lower as $count, upper: *upper as $count };
                check!(step == 1 && span.lower <= limit && span.upper != limit);
                // clang sets this variable to 1, just as it sets the lower bound.
                let sees_constants = is_val_statically_known(*stride);
                let share = $share(span, schedule, chunk.max(1) as $count, limit, sees_constants);
                (*lower, *upper) = (share.first.lower as $index, share.first.upper as $index);
                *stride = share.stride as $signed;
                last::$set_last(is_last, share.has_last);
            }
        }
    )*};
}

static_init! {
    __kmpc_for_static_init_4(share_of_thread, set_for_thread, i32, i32, u32);
    __kmpc_for_static_init_4u(share_of_thread, set_for_thread, u32, i32, u32);
    __kmpc_for_static_init_8(share_of_thread, set_for_thread, i64, i64, u64);
    __kmpc_for_static_init_8u(share_of_thread, set_for_thread, u64, i64, u64);
    __kmpc_distribute_static_init_4(share_of_team, set_for_team, i32, i32, u32);
    __kmpc_distribute_static_init_4u(share_of_team, set_for_team, u32, i32, u32);
    __kmpc_distribute_static_init_8(share_of_team, set_for_team, i64, i64, u64);
    __kmpc_distribute_static_init_8u(share_of_team, set_for_team, u64, i64, u64);
}

forward! {
    fn __kmpc_for_static_fini(_: Location, _: i32) = ();
    fn __kmpc_distribute_static_fini(_: Location, _: i32) = ();
}
