//! Loops whose threads come back for each chunk: `dynamic`, `guided`, `runtime`, `auto`, `ordered`.
//!
//! A team describes its loop once, in shared memory. A thread's own progress stays in the variables
//! that compiled code passes to every call: it sets the bounds to those of the loop and the stride to
//! 1 beforehand, and never changes them. So threads need no memory here, however deeply they nest.

use core::sync::atomic::AtomicU64;
use core::sync::atomic::Ordering::Relaxed;

use ferry_abi::extension::marks::Mark;

use super::{is_doacross, kind, last};
use crate::arch;
use crate::gpu::Location;
use crate::gpu::icv::{Icvs, schedule};
use crate::gpu::storage::{Shared, shared};
use crate::gpu::team::Width;
use crate::portable::count::Count;
use crate::portable::schedule::{Member, Span};

shared! {
    static POLICY: Policy;
    static IS_ORDERED: bool;
    static NARROW_SPAN: Span<u32>;
    static NARROW_CHUNK: u32;
    static WIDE_SPAN: Span<u64>;
    static WIDE_CHUNK: u64;
    /// How many chunks of a dynamic loop have been asked for.
    static TAKEN: u32;
    /// How many chunks of an ordered loop have been finished.
    static FINISHED: u64;
}

/// Where a loop of this type is described. A kernel pays only for the types that it uses.
trait Described: Count + 'static {
    fn variables() -> (&'static Shared<Span<Self>>, &'static Shared<Self>);
}

impl Described for u32 {
    fn variables() -> (&'static Shared<Span<Self>>, &'static Shared<Self>) {
        (&NARROW_SPAN, &NARROW_CHUNK)
    }
}

impl Described for u64 {
    fn variables() -> (&'static Shared<Span<Self>>, &'static Shared<Self>) {
        (&WIDE_SPAN, &WIDE_CHUNK)
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Policy {
    /// One block for each thread.
    Blocks,
    /// Chunks dealt in turn.
    Dealt,
    /// Each chunk goes to the first thread that asks.
    OnDemand,
}

#[inline(always)]
fn policy<N: Count>(kind: i32, chunk: N) -> (Policy, N) {
    match kind {
        kind::STATIC => (Policy::Blocks, chunk),
        kind::STATIC_CHUNKED | kind::STATIC_SIMD => (Policy::Dealt, chunk),
        kind::AUTO => (Policy::Dealt, N::ONE),
        kind::RUNTIME | kind::RUNTIME_SIMD => {
            let icvs = Icvs::current();
            let policy = match icvs.schedule() {
                schedule::STATIC if icvs.chunk == 0 => Policy::Blocks,
                schedule::STATIC | schedule::AUTO => Policy::Dealt,
                _ => Policy::OnDemand,
            };
            (policy, icvs.chunk.max(1).into())
        }
        _ => (Policy::OnDemand, chunk),
    }
}

#[inline(always)]
fn begin<N: Described>(schedule: i32, span: Span<N>, chunk: N) {
    let width = Width::current();
    if width == Width::ONE {
        return;
    }
    let kind = kind::without_modifiers(schedule);
    let is_ordered = kind >= kind::STATIC_CHUNKED + kind::ORDERED;
    let (policy, chunk) = policy(if is_ordered { kind - kind::ORDERED } else { kind }, chunk);
    arch::mark(Mark::OwnWork, 1);
    // After `nowait`, some threads may still be in the loop before.
    width.barrier();
    POLICY.set(policy);
    IS_ORDERED.set(is_ordered || is_doacross());
    let (shared_span, shared_chunk) = N::variables();
    shared_span.set(span);
    shared_chunk.set(if policy == Policy::OnDemand { span.countable_chunk(chunk) } else { chunk });
    TAKEN.set(0);
    FINISHED.set(0);
    width.barrier();
    arch::mark(Mark::OwnWork, 0);
}

/// A chunk for this thread, and whether it ends the loop. `held` is what the previous call returned,
/// or the whole loop if this is the first.
#[inline(always)]
fn next<N: Described>(held: Span<N>, is_first: bool) -> Option<(Span<N>, bool)> {
    let width = Width::current();
    if width == Width::ONE {
        return is_first.then_some((held, true));
    }
    let member = width.member();
    let (span, chunk) = (N::variables().0.get(), N::variables().1.get());
    let found = match POLICY.get() {
        _ if IS_ORDERED.get() => in_turn(span, chunk, member, !is_first && !held.is_empty()),
        Policy::OnDemand => span.chunk(TAKEN.atomic().fetch_add(1, Relaxed).into(), chunk),
        Policy::Dealt if is_first => span.chunk(member.rank.into(), chunk),
        Policy::Dealt => span.chunk_after(held, member.size.into(), chunk),
        Policy::Blocks => is_first.then(|| span.block(member).first),
    }?;
    Some((found, !found.is_empty() && found.upper == span.upper))
}

/// The next chunk of an ordered loop, once all before it have been finished.
///
/// A thread whose turn has not come gets an empty chunk, and so asks again. Waiting in here would
/// hold up the lane of a lock-step wave whose turn it is.
#[inline(always)]
fn in_turn<N: Count>(span: Span<N>, chunk: N, member: Member, had_turn: bool) -> Option<Span<N>> {
    // SAFETY: it is aligned, and its plain store is a barrier away.
    let finished = unsafe { AtomicU64::from_ptr(FINISHED.as_ptr()) };
    let mut turn = N::truncate(finished.load(Relaxed));
    arch::fence_block();
    if had_turn {
        turn = turn + N::ONE;
        finished.store(turn.into(), Relaxed);
    }
    let size = N::from(member.size.max(1));
    let due = if POLICY.get() == Policy::Blocks {
        let owner = (turn < size).then(|| Member { rank: turn.into() as u32, ..member })?;
        Some(span.block(owner).first).filter(|block| !block.is_empty())?
    } else {
        span.chunk(turn, chunk)?
    };
    if turn % size == member.rank.into() {
        return Some(due);
    }
    arch::pause();
    Some(span.beyond())
}

macro_rules! dispatch {
    ($($init:ident, $next:ident, $fini:ident: $index:ty, $signed:ty, $count:ty;)*) => {$(
        #[unsafe(no_mangle)]
        extern "C" fn $init(
            _: Location,
            _: i32,
            schedule: i32,
            lower: $index,
            upper: $index,
            step: $signed,
            chunk: $signed,
        ) {
            trace!();
            check!(step == 1 && lower <= upper);
            let span = Span { lower: lower as $count, upper: upper as $count };
            last::pass_on(false);
            begin(schedule, span, chunk.max(1) as $count);
        }

        #[unsafe(no_mangle)]
        unsafe extern "C" fn $next(
            _: Location,
            _: i32,
            is_last: *mut i32,
            lower: *mut $index,
            upper: *mut $index,
            stride: *mut $signed,
        ) -> i32 {
            trace!();
            // SAFETY: the compiler passes four variables of its own.
            unsafe {
                let held = Span { lower: *lower as $count, upper: *upper as $count };
                let Some((chunk, ends_loop)) = next(held, *stride != 0) else { return 0 };
                (*lower, *upper) = (chunk.lower as $index, chunk.upper as $index);
                *stride = 0;
                last::set_for_thread(is_last, ends_loop);
            }
            1
        }

        forward! {
            fn $fini(_: Location, _: i32) = ();
        }
    )*};
}

dispatch! {
    __kmpc_dispatch_init_4, __kmpc_dispatch_next_4, __kmpc_dispatch_fini_4: i32, i32, u32;
    __kmpc_dispatch_init_4u, __kmpc_dispatch_next_4u, __kmpc_dispatch_fini_4u: u32, i32, u32;
    __kmpc_dispatch_init_8, __kmpc_dispatch_next_8, __kmpc_dispatch_fini_8: i64, i64, u64;
    __kmpc_dispatch_init_8u, __kmpc_dispatch_next_8u, __kmpc_dispatch_fini_8u: u64, i64, u64;
}

forward! {
    fn __kmpc_dispatch_deinit(_: Location, _: i32) = ();
}
