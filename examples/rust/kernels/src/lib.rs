//! GPU kernels in safe Rust. `ferry rust examples/rust/kernels` builds them.

#![no_std]

use ferry_device::Axis::X;
use ferry_device::{
    Output, barrier, check, grid_stride, kernel, team_array, team_size, thread, trace,
};

const MOST_THREADS: usize = 1024;

kernel! {
    /// y = a x + y
    fn saxpy(a: f32, x: &[f32], y: Output<f32>) {
        check!(x.len() == y.len());
        for i in grid_stride(x.len()) {
            y.set(i, a * x[i] + y.get(i));
        }
    }

    /// Adds all of `x` to `total[0]`, with one atomic operation for each team.
    fn sum(x: &[f64], total: Output<f64>) {
        let of_team = team_sum(grid_stride(x.len()).map(|i| x[i]).sum());
        if thread(X) == 0 {
            total.add(0, of_team);
        }
    }
}

/// The sum of each thread's `value`. Every thread of the team calls this.
fn team_sum(value: f64) -> f64 {
    trace!();
    let (partial, me) = (team_array![f64; MOST_THREADS], thread(X));
    partial.set(me, value);
    barrier();
    let mut left = team_size(X);
    while left > 1 {
        let kept = left.div_ceil(2);
        if me + kept < left {
            partial.set(me, partial.get(me) + partial.get(me + kept));
        }
        barrier();
        left = kept;
    }
    partial.get(0)
}
