//! How many teams and threads a launch gets. The rules are LLVM's, so programs keep their shape.

use ferry_abi::environment::{ExecutionMode, KernelConfiguration};
use ferry_core::GridRequest;
use ferry_plugin::{Grid, KernelLimits};

/// What the environment says about every grid.
#[derive(Clone, Copy)]
pub struct GridPolicy {
    pub max_teams: Option<u32>,
    pub max_threads: Option<u32>,
    pub min_threads: Option<u32>,
    pub reuse_teams: bool,
}

/// What a kernel and its device say about its grids.
pub struct Shape {
    pub mode: ExecutionMode,
    pub limits: KernelLimits,
}

impl Shape {
    pub fn of(kernel: &KernelConfiguration, mut limits: KernelLimits, policy: &GridPolicy) -> Self {
        if kernel.mode.is_empty() {
            return Self { mode: kernel.mode, limits };
        }
        let positive = |count: i32| u32::try_from(count).ok().filter(|&count| count > 0);
        let lower =
            |limit: &mut u32, to: Option<u32>| *limit = to.map_or(*limit, |n| n.min(*limit));
        lower(&mut limits.max_threads, positive(kernel.max_threads));
        lower(&mut limits.max_threads, policy.max_threads);
        lower(&mut limits.max_teams, policy.max_teams);
        let preferred = limits.default_threads.max(positive(kernel.min_threads).unwrap_or(0));
        limits.default_threads = preferred.min(limits.max_threads);
        limits.min_default_threads = policy.min_threads.unwrap_or(limits.min_default_threads);
        Self { mode: kernel.mode, limits }
    }

    /// The grid for `request`. Only an exact one can exceed the limits.
    #[inline]
    pub fn choose(&self, request: &GridRequest, policy: &GridPolicy) -> Grid {
        if request.exact || self.mode.is_empty() {
            let [teams, threads] = [request.teams, request.threads].map(|it| it.map(|n| n.max(1)));
            return Grid { teams, threads };
        }
        let limits = &self.limits;
        // A negative clause arrives as a huge number, and is no request.
        let asked = |count: u32| (count.cast_signed() > 0).then_some(count);
        let main_warp = if self.mode == ExecutionMode::GENERIC { limits.warp_size } else { 0 };
        let asked_threads = asked(request.threads[0]);
        let mut threads = asked_threads
            .map_or(limits.default_threads, |n| (n + main_warp).min(limits.max_threads));

        let (trips, default_teams) = (request.trip_count, u64::from(limits.default_teams));
        let teams = match asked(request.teams[0]) {
            Some(teams) => teams.into(),
            None if self.mode.contains(ExecutionMode::NO_LOOP) => {
                trips.div_ceil(threads.into()).max(1)
            }
            None if trips == 0 => default_teams,
            None => {
                let (mut needed, mut enough) = (trips, default_teams);
                if self.mode == ExecutionMode::SPMD {
                    if asked_threads.is_none() {
                        // A short loop runs sooner on many small teams than on a few full ones.
                        let share = trips.div_ceil(default_teams).min(threads.into()) as u32;
                        threads =
                            threads.min(share.next_power_of_two().max(limits.min_default_threads));
                    }
                    needed = trips.div_ceil(threads.into());
                    if let Some(most) = limits.max_iterations_per_thread {
                        enough = enough.max(needed.div_ceil(most.into()));
                    }
                }
                if policy.reuse_teams { needed.min(enough) } else { needed }
            }
        };
        Grid::linear(teams.min(limits.max_teams.into()) as u32, threads)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const POLICY: GridPolicy =
        GridPolicy { max_teams: None, max_threads: None, min_threads: None, reuse_teams: true };

    fn grid(mode: u8, teams: u32, threads: u32, trip_count: u64) -> Result<(u32, u32), String> {
        let limits = KernelLimits {
            warp_size: 32,
            default_threads: 128,
            min_default_threads: 32,
            max_threads: 1024,
            default_teams: 3200,
            max_iterations_per_thread: None,
            max_teams: i32::MAX as u32,
            max_dynamic_shared_bytes: 0,
        };
        let request = GridRequest {
            teams: [teams, 0, 0],
            threads: [threads, 0, 0],
            trip_count,
            exact: false,
        };
        let shape = Shape { mode: ExecutionMode::from_bits_retain(mode), limits };
        let grid = shape.choose(&request, &POLICY);
        ferry_core::LaunchLimit::check(&limits, grid, 0).map_err(|it| it.to_string())?;
        Ok((grid.teams[0], grid.threads[0]))
    }

    #[test]
    fn spmd_loops_spread_over_teams_before_threads() {
        assert_eq!(grid(2, 0, 0, 100), Ok((4, 32)));
        assert_eq!(grid(2, 0, 0, 3200 * 33), Ok((1650, 64)));
        assert_eq!(grid(2, 0, 0, u64::MAX), Ok((3200, 128)));
        assert_eq!(grid(2, 0, 100, 1000), Ok((10, 100)));
        assert_eq!(grid(2, 0, 0, 0), Ok((3200, 128)));
    }

    #[test]
    fn generic_kernels_get_a_main_warp_and_a_team_per_iteration() {
        assert_eq!(grid(1, 0, 64, 10), Ok((10, 96)));
        assert_eq!(grid(1, 7, 1024, 10), Ok((7, 1024)));
        assert_eq!(grid(3, 0, 64, 10), Ok((10, 64)));
        assert_eq!(grid(1, 1, u32::MAX, 0), Ok((1, 128)));
    }

    #[test]
    fn a_grid_without_a_loop_covers_every_iteration() {
        assert_eq!(grid(6, 0, 0, 1_000_000), Ok((7813, 128)));
    }

    #[test]
    fn bare_kernels_get_what_they_ask_or_an_error() {
        assert_eq!(grid(0, 5, 1000, 0), Ok((5, 1000)));
        let refusal = "[1025, 1, 1] threads per team, but it can have at most 1024";
        assert_eq!(grid(0, 5, 1025, 0), Err(refusal.to_owned()));
    }
}
