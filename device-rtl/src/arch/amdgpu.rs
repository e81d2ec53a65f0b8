//! AMD GPUs.

use super::Axis;

/// Whether the lanes of a warp can never overtake each other.
pub const LOCK_STEP: bool = true;

/// Whether `malloc` is ours. No driver supplies one here.
pub const OWN_HEAP: bool = true;

/// Whether each variadic argument is aligned to its size.
pub const PADS_ARGUMENTS: bool = false;

unsafe extern "unadjusted" {
    #[link_name = "llvm.amdgcn.workitem.id.x"]
    safe fn workitem_x() -> u32;
    #[link_name = "llvm.amdgcn.workitem.id.y"]
    safe fn workitem_y() -> u32;
    #[link_name = "llvm.amdgcn.workitem.id.z"]
    safe fn workitem_z() -> u32;
    #[link_name = "llvm.amdgcn.workgroup.id.x"]
    safe fn workgroup_x() -> u32;
    #[link_name = "llvm.amdgcn.workgroup.id.y"]
    safe fn workgroup_y() -> u32;
    #[link_name = "llvm.amdgcn.workgroup.id.z"]
    safe fn workgroup_z() -> u32;
    #[link_name = "llvm.amdgcn.wavefrontsize"]
    safe fn wavefrontsize() -> u32;
    #[link_name = "llvm.amdgcn.mbcnt.lo"]
    safe fn mbcnt_lo(mask: u32, base: u32) -> u32;
    #[link_name = "llvm.amdgcn.mbcnt.hi"]
    safe fn mbcnt_hi(mask: u32, base: u32) -> u32;
    #[link_name = "llvm.amdgcn.wave.barrier"]
    safe fn wave_barrier();
    #[link_name = "llvm.amdgcn.s.sleep"]
    safe fn s_sleep(periods: u32);
    #[link_name = "llvm.amdgcn.ballot.i64"]
    safe fn wave_ballot(vote: bool) -> u64;
    #[link_name = "llvm.amdgcn.ds.bpermute"]
    safe fn ds_bpermute(byte: u32, value: u32) -> u32;

    /// The steady clock.
    #[link_name = "llvm.readsteadycounter"]
    pub safe fn ticks() -> u64;
}

unsafe extern "C" {
    safe fn __ferry_block_size(axis: u32) -> u32;
    safe fn __ferry_grid_size(axis: u32) -> u32;

    /// A barrier for the whole block, which its threads may reach at different instructions.
    #[link_name = "__ferry_barrier"]
    pub safe fn barrier();
    /// Orders this thread's memory accesses as its block sees them.
    #[link_name = "__ferry_fence_block"]
    pub safe fn fence_block();
    /// Orders them as the whole device sees them.
    #[link_name = "__ferry_fence_device"]
    pub safe fn fence_device();
    /// The same, where the program counts on it.
    #[link_name = "__ferry_flush"]
    pub safe fn flush();
}

/// Orders this thread's memory accesses as the device and the host see them.
pub fn fence_system() {
    core::sync::atomic::fence(core::sync::atomic::Ordering::SeqCst);
}

pub fn thread_along(axis: Axis) -> u32 {
    match axis {
        Axis::X => workitem_x(),
        Axis::Y => workitem_y(),
        Axis::Z => workitem_z(),
    }
}

pub fn block_along(axis: Axis) -> u32 {
    match axis {
        Axis::X => workgroup_x(),
        Axis::Y => workgroup_y(),
        Axis::Z => workgroup_z(),
    }
}

pub fn block_size_along(axis: Axis) -> u32 {
    __ferry_block_size(axis as u32)
}

pub fn grid_size_along(axis: Axis) -> u32 {
    __ferry_grid_size(axis as u32)
}

pub fn warp_size() -> u32 {
    wavefrontsize()
}

/// Waits for the first `threads` of the block, if the hardware can count that many. It never can.
pub fn try_partial_barrier(_threads: u32) -> bool {
    false
}

/// Called in each round of a wait.
pub fn pause() {
    s_sleep(1);
}

/// As `pause`, for a lock. The length of a sleep is part of its instruction, so it does not grow.
pub fn back_off(_failures: u32) {
    pause();
}

pub fn active_lanes() -> u64 {
    wave_ballot(true)
}

pub fn sync_lanes(_lanes: u64) {
    wave_barrier();
}

pub fn ballot(lanes: u64, vote: bool) -> u64 {
    lanes & wave_ballot(vote)
}

fn lane() -> u32 {
    mbcnt_hi(u32::MAX, mbcnt_lo(u32::MAX, 0))
}

/// Runs `work`, in which no lane then waits for another of its wave. The barrier keeps the optimiser
/// from merging the turns.
#[inline(always)]
pub fn one_lane_at_a_time(mut work: impl FnMut()) {
    let mut waiting = active_lanes();
    while waiting != 0 {
        if waiting.trailing_zeros() == lane() {
            work();
        }
        wave_barrier();
        waiting &= waiting - 1;
    }
}

/// The `value` of the lane that is `distance` higher in this group of `width`, or else our own.
pub fn shuffle_down(_lanes: u64, value: u32, distance: u32, width: u32) -> u32 {
    let lane = lane();
    let source = if (lane & (width - 1)) + distance < width { lane + distance } else { lane };
    ds_bpermute(source * 4, value)
}
