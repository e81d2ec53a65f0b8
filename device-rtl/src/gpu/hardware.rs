//! Direct access to the GPU, for compiled code and for the kernel language of `ompx.h`.
//! None of it needs the runtime's state, so it works in bare kernels too.

use super::Location;
use crate::arch::{self, Axis};

forward! {
    fn __kmpc_get_hardware_num_threads_in_block() -> u32 = arch::block_size();
    fn __kmpc_get_hardware_num_blocks() -> u32 = arch::grid_size();
    fn __kmpc_get_warp_size() -> u32 = arch::warp_size();
    fn __kmpc_warp_active_thread_mask() -> u64 = arch::active_lanes();
    fn __kmpc_syncwarp(lanes: u64) = arch::sync_lanes(lanes);
    #[cold]
    fn __kmpc_barrier_simple_spmd(_: Location, _: i32) = arch::aligned_barrier();
    #[cold]
    fn __kmpc_barrier_simple_generic(_: Location, _: i32) = arch::barrier();

    fn __kmpc_get_dynamic_shared() -> *mut u8 = arch::dynamic_shared_memory();
    fn llvm_omp_get_dynamic_shared() -> *mut u8 = arch::dynamic_shared_memory();
    fn llvm_omp_target_dynamic_shared_alloc() -> *mut u8 = arch::dynamic_shared_memory();

    fn ompx_thread_id(dimension: i32) -> u32 = arch::thread_along(axis(dimension));
    fn ompx_block_dim(dimension: i32) -> u32 = arch::block_size_along(axis(dimension));
    fn ompx_block_id(dimension: i32) -> u32 = arch::block_along(axis(dimension));
    fn ompx_grid_dim(dimension: i32) -> u32 = arch::grid_size_along(axis(dimension));
    fn ompx_sync_block(_ordering: i32) = arch::aligned_barrier();
    fn ompx_sync_block_acq_rel() = arch::aligned_barrier();
    fn ompx_sync_block_divergent(_ordering: i32) = arch::barrier();
    fn ompx_ballot_sync(lanes: u64, vote: i32) -> u64 = arch::ballot(lanes, vote != 0);
    fn ompx_shfl_down_sync_i(lanes: u64, value: u32, distance: u32, width: u32) -> u32 =
        arch::shuffle_down(lanes, value, distance, width);
    fn ompx_shfl_down_sync_f(lanes: u64, value: f32, distance: u32, width: u32) -> f32 =
        f32::from_bits(arch::shuffle_down(lanes, value.to_bits(), distance, width));
    fn ompx_shfl_down_sync_l(lanes: u64, value: u64, distance: u32, width: u32) -> u64 =
        shuffle_down_wide(lanes, value, distance, width);
    fn ompx_shfl_down_sync_d(lanes: u64, value: f64, distance: u32, width: u32) -> f64 =
        f64::from_bits(shuffle_down_wide(lanes, value.to_bits(), distance, width));
}

fn axis(dimension: i32) -> Axis {
    check!((0..3).contains(&dimension));
    match dimension {
        0 => Axis::X,
        1 => Axis::Y,
        _ => Axis::Z,
    }
}

pub fn shuffle_down_wide(lanes: u64, value: u64, distance: u32, width: u32) -> u64 {
    let low = arch::shuffle_down(lanes, value as u32, distance, width);
    let high = arch::shuffle_down(lanes, (value >> 32) as u32, distance, width);
    u64::from(high) << 32 | u64::from(low)
}
