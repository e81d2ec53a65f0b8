//! NVIDIA GPUs.

use super::Axis;

/// Whether the lanes of a warp can never overtake each other.
pub const LOCK_STEP: bool = false;

/// Whether `malloc` is ours. Here it is the driver's.
pub const OWN_HEAP: bool = false;

/// Whether each variadic argument is aligned to its size.
pub const PADS_ARGUMENTS: bool = true;

const BLOCK_BARRIER: u32 = 0;
const REGION_BARRIER: u32 = ferry_abi::extension::marks::REGION_BARRIER;

unsafe extern "unadjusted" {
    #[link_name = "llvm.nvvm.read.ptx.sreg.tid.x"]
    safe fn tid_x() -> u32;
    #[link_name = "llvm.nvvm.read.ptx.sreg.tid.y"]
    safe fn tid_y() -> u32;
    #[link_name = "llvm.nvvm.read.ptx.sreg.tid.z"]
    safe fn tid_z() -> u32;
    #[link_name = "llvm.nvvm.read.ptx.sreg.ntid.x"]
    safe fn ntid_x() -> u32;
    #[link_name = "llvm.nvvm.read.ptx.sreg.ntid.y"]
    safe fn ntid_y() -> u32;
    #[link_name = "llvm.nvvm.read.ptx.sreg.ntid.z"]
    safe fn ntid_z() -> u32;
    #[link_name = "llvm.nvvm.read.ptx.sreg.ctaid.x"]
    safe fn ctaid_x() -> u32;
    #[link_name = "llvm.nvvm.read.ptx.sreg.ctaid.y"]
    safe fn ctaid_y() -> u32;
    #[link_name = "llvm.nvvm.read.ptx.sreg.ctaid.z"]
    safe fn ctaid_z() -> u32;
    #[link_name = "llvm.nvvm.read.ptx.sreg.nctaid.x"]
    safe fn nctaid_x() -> u32;
    #[link_name = "llvm.nvvm.read.ptx.sreg.nctaid.y"]
    safe fn nctaid_y() -> u32;
    #[link_name = "llvm.nvvm.read.ptx.sreg.nctaid.z"]
    safe fn nctaid_z() -> u32;
    #[link_name = "llvm.nvvm.barrier.cta.sync.all"]
    safe fn barrier_sync(barrier: u32);
    #[link_name = "llvm.nvvm.barrier.cta.sync.count"]
    safe fn barrier_sync_count(barrier: u32, threads: u32);
    #[link_name = "llvm.nvvm.bar.warp.sync"]
    safe fn bar_warp_sync(lanes: u32);
    #[link_name = "llvm.nvvm.activemask"]
    safe fn activemask() -> u32;
    #[link_name = "llvm.nvvm.vote.ballot.sync"]
    safe fn vote_ballot(lanes: u32, vote: bool) -> u32;
    #[link_name = "llvm.nvvm.shfl.sync.down.i32"]
    safe fn shfl_down(lanes: u32, value: u32, distance: u32, control: u32) -> u32;
    #[link_name = "llvm.nvvm.nanosleep"]
    safe fn nanosleep(nanoseconds: u32);

    /// The steady clock.
    #[link_name = "llvm.nvvm.read.ptx.sreg.globaltimer"]
    pub safe fn ticks() -> u64;
    /// Orders this thread's memory accesses as its block sees them.
    #[link_name = "llvm.nvvm.membar.cta"]
    pub safe fn fence_block();
    /// Orders them as the whole device sees them.
    #[link_name = "llvm.nvvm.membar.gl"]
    pub safe fn fence_device();
    /// Orders them as the host sees them too.
    #[link_name = "llvm.nvvm.membar.sys"]
    pub safe fn fence_system();
}

/// A fence that the program counts on.
pub use fence_device as flush;

pub fn thread_along(axis: Axis) -> u32 {
    match axis {
        Axis::X => tid_x(),
        Axis::Y => tid_y(),
        Axis::Z => tid_z(),
    }
}

pub fn block_size_along(axis: Axis) -> u32 {
    match axis {
        Axis::X => ntid_x(),
        Axis::Y => ntid_y(),
        Axis::Z => ntid_z(),
    }
}

pub fn block_along(axis: Axis) -> u32 {
    match axis {
        Axis::X => ctaid_x(),
        Axis::Y => ctaid_y(),
        Axis::Z => ctaid_z(),
    }
}

pub fn grid_size_along(axis: Axis) -> u32 {
    match axis {
        Axis::X => nctaid_x(),
        Axis::Y => nctaid_y(),
        Axis::Z => nctaid_z(),
    }
}

pub fn warp_size() -> u32 {
    32
}

/// A barrier for the whole block, which its threads may reach at different instructions.
pub fn barrier() {
    barrier_sync(BLOCK_BARRIER);
}

/// Waits for the first `threads` of the block, if the hardware can count that many.
pub fn try_partial_barrier(threads: u32) -> bool {
    let whole_warps = threads.is_multiple_of(warp_size());
    if whole_warps {
        barrier_sync_count(REGION_BARRIER, threads);
    }
    whole_warps
}

/// Called in each round of a wait.
pub fn pause() {
    back_off(0);
}

/// As `pause`, for a lock that has been found taken `failures` times. The sleep doubles from 32 ns to
/// 65 µs, or a full grid of waiting threads would leave its holder no share of the memory system.
pub fn back_off(failures: u32) {
    nanosleep(32 << failures.min(11));
}

pub fn active_lanes() -> u64 {
    activemask().into()
}

pub fn sync_lanes(lanes: u64) {
    bar_warp_sync(lanes as u32);
}

pub fn ballot(lanes: u64, vote: bool) -> u64 {
    vote_ballot(lanes as u32, vote).into()
}

/// Runs `work`. Here lanes can wait for each other, so they need not take turns.
#[inline(always)]
pub fn one_lane_at_a_time(mut work: impl FnMut()) {
    work();
}

/// The `value` of the lane that is `distance` higher in this group of `width`, or else our own.
pub fn shuffle_down(lanes: u64, value: u32, distance: u32, width: u32) -> u32 {
    shfl_down(lanes as u32, value, distance, (warp_size() - width) << 8 | (warp_size() - 1))
}
