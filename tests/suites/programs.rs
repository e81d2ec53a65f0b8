//! Runs the programs under `tests/programs`, each as its directives say.

use std::collections::HashSet;
use std::env;
use std::process::ExitCode;

use anyhow::Result;
use ferry_tests::{Case, Device};
use libtest_mimic::{Arguments, Trial};

fn main() -> Result<ExitCode> {
    let seeds = env::var("FERRY_TEST_SEEDS").map_or(Ok(0), |count| count.parse())?;
    let mut cases = ferry_tests::cases()?;
    // Those need a driver, and the suite `amd_and_intel` has its stand-in.
    cases.retain(|case| case.build.device != Device::Spirv);
    let seeded = (1..=seeds).flat_map(|seed| cases.iter().filter_map(move |it| it.with_seed(seed)));
    cases.extend(seeded.collect::<Vec<_>>());
    let trials = builds_first(cases).map(trial).collect();
    Ok(libtest_mimic::run(&Arguments::from_args(), trials).exit_code())
}

/// Puts the first run of every binary first, so that no core idles while another compiles for it.
fn builds_first(cases: Vec<Case>) -> impl Iterator<Item = Case> {
    let mut seen = HashSet::new();
    let (first, rest): (Vec<_>, Vec<_>) = cases.into_iter().partition(|case| {
        let build = &case.build;
        let binary = (&build.sources, build.device.flag(), &build.optimisation, &build.flags);
        seen.insert(format!("{binary:?}"))
    });
    first.into_iter().chain(rest)
}

fn trial(case: Case) -> Trial {
    let name = match &case.skip {
        Some(reason) => format!("{} ({reason})", case.name),
        None => case.name.clone(),
    };
    let skipped = case.skip.is_some();
    Trial::test(name, move || case.run().map_err(|error| format!("{error:#}").into()))
        .with_ignored_flag(skipped)
}
