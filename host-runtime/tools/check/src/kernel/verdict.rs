//! Turns the evidence against a kernel that has ended into findings.

use std::mem;

use ferry_os::lock;

use crate::checker::{Checker, checker};
use crate::evidence::{Evidence, Launch, Problem, Suspect};
use crate::explain;
use crate::memory::{Subject, pages};

pub fn pass(launch: &Launch, failed: bool) {
    let mut evidence = mem::take(&mut *lock(&launch.evidence));
    evidence.sampled.iter().for_each(|site| site.disarm());
    if failed {
        convict_crashed_loads(&mut evidence);
    }
    let checker = &mut *checker();
    evidence.proven.iter().for_each(|&index| report(checker, launch, &evidence.suspects[index]));
    for &key in launch.blocks.iter().filter(|_| failed) {
        let mirrors = checker.memory.find_mut(key).into_iter().flat_map(|it| &mut it.mirrors);
        mirrors.for_each(|mirror| mirror.is_explained = true);
    }
    for divergence in &evidence.divergences {
        let key = (divergence.barriers(), &launch.kernel.symbol);
        checker
            .log
            .add(key, divergence.teams, || Some(explain::divergence(divergence, &launch.kernel)));
    }
}

/// A load that crashed never got to be used.
fn convict_crashed_loads(evidence: &mut Evidence) {
    for index in 0..evidence.suspects.len() {
        let latest = evidence.suspects[index].latest;
        if latest > isize::MAX as usize || !pages::is_readable(&(latest..latest + 1)) {
            evidence.convict(index);
        }
    }
}

fn report(checker: &mut Checker, launch: &Launch, suspect: &Suspect) {
    let Checker { memory, log, .. } = checker;
    if let Some(block) = memory.find_mut(suspect.address) {
        block.was_read_unset |= suspect.problem == Problem::Unset;
        block.was_read_stale |= suspect.problem == Problem::Stale;
        if matches!(suspect.problem, Problem::Stale | Problem::Unset) && block.is_explained() {
            return;
        }
    }
    let subject = suspect.subject.as_ref().map(Subject::identity);
    let key = (suspect.problem, suspect.site, subject, &launch.kernel.symbol);
    log.add(key, suspect.count, || Some(explain::access(suspect, launch, memory)));
}
