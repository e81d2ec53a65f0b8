//! Where a thread is in its launch: a grid of teams, each of the same number of threads.

unsafe extern "C" {
    safe fn ompx_thread_id(axis: Axis) -> u32;
    safe fn ompx_block_dim(axis: Axis) -> u32;
    safe fn ompx_block_id(axis: Axis) -> u32;
    safe fn ompx_grid_dim(axis: Axis) -> u32;
    safe fn ompx_sync_block_divergent(ordering: i32);
}

/// A direction in the grid and in each team. A launch of one dimension has only `X`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[repr(i32)]
pub enum Axis {
    /// The first dimension, along which the lanes of a warp lie.
    X,
    /// The second dimension.
    Y,
    /// The third dimension.
    Z,
}

/// This thread's number in its team.
pub fn thread(axis: Axis) -> usize {
    ompx_thread_id(axis) as usize
}

/// The number of threads in a team.
pub fn team_size(axis: Axis) -> usize {
    ompx_block_dim(axis) as usize
}

/// This team's number in the grid.
pub fn team(axis: Axis) -> usize {
    ompx_block_id(axis) as usize
}

/// The number of teams in the grid.
pub fn team_count(axis: Axis) -> usize {
    ompx_grid_dim(axis) as usize
}

/// This thread's part of `0..count`, when all threads along [`Axis::X`] share it out. Neighbouring
/// threads get neighbouring indices, which is what GPU memory is fastest at.
pub fn grid_stride(count: usize) -> impl Iterator<Item = usize> {
    let size = team_size(Axis::X);
    let (mut next, stride) = (team(Axis::X) * size + thread(Axis::X), team_count(Axis::X) * size);
    core::iter::from_fn(move || {
        let index = next;
        next = next.saturating_add(stride);
        (index < count).then_some(index)
    })
}

/// Waits until every thread of the team has called this or finished. What each wrote before is then
/// visible to all.
pub fn barrier() {
    const ACQUIRE_RELEASE: i32 = 4;
    ompx_sync_block_divergent(ACQUIRE_RELEASE);
}
