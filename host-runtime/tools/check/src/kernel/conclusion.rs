//! Turns the observations of a kernel that has ended into findings.

use std::mem;

use ferry_os::lock;

use super::COMMON;
use crate::checker::{Checker, checker};
use crate::memory::{Storage, Subject, pages};
use crate::observations::{Candidate, Launch, Observations, Problem, Race};
use crate::report::Kind;
use crate::{explain, hooks};

pub fn conclude(launch: &Launch, failed: bool) {
    let mut observations = mem::take(&mut *lock(&launch.observations));
    observations.sampled.iter().for_each(|site| site.disarm());
    if failed {
        confirm_crashed_loads(&mut observations);
    }
    let checker = &mut *checker();
    let (races, errors) = (racing_groups(&observations), checker.log.errors);
    let confirmed = || observations.confirmed.iter().map(|&index| &observations.candidates[index]);
    let overrun = confirmed()
        .filter(|it| it.problem == Problem::Outside && it.is_write)
        .flat_map(|it| &it.subject);
    let explained =
        Vec::from_iter(races.iter().map(|it| &it[0].subject).chain(overrun).map(Subject::identity));
    for candidate in confirmed() {
        // A shared variable is unset where its store comes too late, or has gone astray.
        let is_sequel = |it: &Subject| {
            matches!(it.storage, Storage::Shared | Storage::DynamicShared | Storage::Local)
                && explained.contains(&it.identity())
        };
        if candidate.problem != Problem::Unset || !candidate.subject.as_ref().is_some_and(is_sequel)
        {
            report(checker, launch, candidate);
        }
    }
    races.iter().for_each(|group| report_races(checker, launch, &observations, group));
    for hazard in &observations.hazards {
        let key = (Kind::HardwareHazard, hazard.site, &launch.kernel.symbol);
        checker
            .log
            .add(key, hazard.count, || Some(explain::lock_in_lock_step(hazard, &launch.kernel)));
    }
    if let Some(stamp) = launch.stamp.as_ref().filter(|_| !failed) {
        checker.end_kernel(stamp, launch);
    }
    let horizon = COMMON.end_launch(launch.times());
    checker
        .host
        .overlapping
        .retain(|it| horizon.is_some_and(|horizon| it.times().start >= horizon));
    for &key in &launch.blocks {
        let Some(block) = checker.memory.get_mut(key) else { continue };
        block.running_kernels = block.running_kernels.saturating_sub(1);
        if failed {
            block.mirrors.iter_mut().for_each(|mirror| mirror.is_explained = true);
        }
    }
    checker.memory.note_rows(&launch.blocks);
    if hooks::has_instrumented_code() {
        checker.watch_results(launch);
    }
    for divergence in &observations.divergences {
        let key = (divergence.barriers(), &launch.kernel.symbol);
        checker
            .log
            .add(key, divergence.teams, || Some(explain::divergence(divergence, &launch.kernel)));
    }
    checker.host.is_failure_explained |= failed && checker.log.errors != errors;
}

/// The races of each variable, which have one cause.
fn racing_groups(observations: &Observations) -> Vec<Vec<&Race>> {
    let mut groups: Vec<Vec<&Race>> = Vec::new();
    for race in observations.races.iter().filter(|it| it.is_certain) {
        let key = |it: &Race| (it.subject.identity(), it.other_kernel.is_some());
        match groups.iter_mut().find(|it| key(it[0]) == key(race)) {
            Some(group) => group.push(race),
            None => groups.push(vec![race]),
        }
    }
    groups
}

fn report_races(
    checker: &mut Checker,
    launch: &Launch,
    observations: &Observations,
    group: &[&Race],
) {
    let (first, count) = (group[0], group.iter().map(|it| it.count).sum());
    if let Some((other, position)) = &first.other_kernel {
        return checker.report_overlap(first, [&launch.kernel, other], position);
    }
    let is_note = group.iter().all(|it| it.is_same_value);
    // Whatever else is wrong with its contents follows from this.
    let block = checker
        .memory
        .find_mut(first.bytes.start)
        .filter(|_| !is_note && checker.log.settings.checks.has(Kind::DataRace));
    block.into_iter().flat_map(|it| &mut it.mirrors).for_each(|it| it.is_explained = true);
    let key = (Kind::DataRace, first.subject.identity(), is_note, &launch.kernel.symbol);
    checker.log.add(key, count, || explain::race(group, launch, observations));
}

/// A load that crashed never got to be used.
fn confirm_crashed_loads(observations: &mut Observations) {
    for index in 0..observations.candidates.len() {
        let Candidate { latest, problem, .. } = observations.candidates[index];
        if problem == Problem::UnsetLocal {
            continue;
        }
        if latest > isize::MAX as usize || !pages::is_readable(&(latest..latest + 1)) {
            observations.confirm(index);
        }
    }
}

fn report(checker: &mut Checker, launch: &Launch, candidate: &Candidate) {
    let Checker { memory, log, .. } = checker;
    if let Some(block) = memory.find_mut(candidate.address) {
        block.was_read_unset |= candidate.problem == Problem::Unset;
        block.was_read_stale |= candidate.problem == Problem::Stale;
        if matches!(candidate.problem, Problem::Stale | Problem::Unset) && block.is_explained() {
            return;
        }
    }
    let subject = candidate.subject.as_ref().map(Subject::identity);
    let key = (candidate.problem, candidate.site, subject, &launch.kernel.symbol);
    log.add(key, candidate.count, || Some(explain::access(candidate, launch, memory)));
}
