//! Turns the observations of a kernel that has ended into findings.

use std::mem;

use ferry_os::lock;

use crate::checker::{Checker, checker};
use crate::explain;
use crate::memory::{Subject, pages};
use crate::observations::{Candidate, Launch, Observations, Problem};

pub fn conclude(launch: &Launch, failed: bool) {
    let mut observations = mem::take(&mut *lock(&launch.observations));
    observations.sampled.iter().for_each(|site| site.disarm());
    if failed {
        confirm_crashed_loads(&mut observations);
    }
    let checker = &mut *checker();
    observations
        .confirmed
        .iter()
        .for_each(|&index| report(checker, launch, &observations.candidates[index]));
    for &key in &launch.blocks {
        let Some(block) = checker.memory.find_mut(key) else { continue };
        block.running_kernels = block.running_kernels.saturating_sub(1);
        block.mirrors.iter_mut().for_each(|mirror| mirror.is_explained |= failed);
    }
    for divergence in &observations.divergences {
        let key = (divergence.barriers(), &launch.kernel.symbol);
        checker
            .log
            .add(key, divergence.teams, || Some(explain::divergence(divergence, &launch.kernel)));
    }
}

/// A load that crashed never got to be used.
fn confirm_crashed_loads(observations: &mut Observations) {
    for index in 0..observations.candidates.len() {
        let latest = observations.candidates[index].latest;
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
