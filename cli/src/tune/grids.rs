//! Which grids to try.

use std::collections::BTreeSet;

use ferry_plugin::Grid;
use ferry_record::Description;

use super::worker::Machine;

/// How far below and above the recorded number of teams to look, as factors.
const FEWER_TEAMS: u32 = 64;
const MORE_TEAMS: u32 = 16;

/// Teams and threads: the recorded grid, then the others. An empty list leaves the choice to us.
pub fn choose(
    about: &Description,
    machine: &Machine,
    teams: &[u32],
    threads: &[u32],
    is_allowed: impl Fn(Grid) -> bool,
) -> Vec<(u32, u32)> {
    let recorded = (
        about.grid.teams[0].min(machine.max_teams),
        about.grid.threads[0].min(machine.max_threads),
    );
    let ours = |given: &[u32], choose: &dyn Fn() -> Vec<u32>| match given {
        [] => choose(),
        given => given.to_vec(),
    };
    let mut grids = BTreeSet::new();
    for threads in ours(threads, &|| team_sizes(about, machine, recorded.1)) {
        let counts = || team_counts(about.trip_count, machine, recorded.0, threads);
        grids.extend(ours(teams, &counts).into_iter().map(|teams| (teams, threads)));
    }
    grids.remove(&recorded);
    grids.retain(|&(teams, threads)| is_allowed(about.grid_with(Some(teams), Some(threads))));
    [recorded].into_iter().chain(grids).collect()
}

fn team_sizes(about: &Description, machine: &Machine, recorded: u32) -> Vec<u32> {
    // The first warp of a generic kernel runs no parallel region.
    let least = if machine.is_generic { 2 * machine.warp_size } else { machine.warp_size };
    let limit = about.thread_limits.map(|limits| limits.max.min(machine.max_threads));
    powers_of_two(least, machine.max_threads).chain([recorded]).chain(limit).collect()
}

fn team_counts(trip_count: u64, machine: &Machine, recorded: u32, threads: u32) -> Vec<u32> {
    // Beyond one iteration for each thread, or for each team of a generic kernel, teams only idle.
    let per_team = if machine.deals_to_threads { threads } else { 1 };
    let enough = u32::try_from(trip_count.div_ceil(per_team.into())).ok().filter(|&it| it > 0);
    let enough = enough.filter(|&count| count <= machine.max_teams);
    let card = machine.card_teams.map(|it| it.min(enough.unwrap_or(it)));
    let most = recorded
        .saturating_mul(MORE_TEAMS)
        .max(card.unwrap_or(0))
        .min(enough.unwrap_or(machine.max_teams));
    powers_of_two(recorded / FEWER_TEAMS, most)
        .chain([recorded])
        .chain(enough)
        .chain(card)
        .collect()
}

fn powers_of_two(least: u32, most: u32) -> impl Iterator<Item = u32> {
    (0..u32::BITS).map(|exponent| 1 << exponent).filter(move |count| (least..=most).contains(count))
}
