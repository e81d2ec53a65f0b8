//! Runs the programs under `tests/programs`, each as its directives say.

use std::collections::HashSet;
use std::process::ExitCode;
use std::{env, fs};

use anyhow::{Result, ensure};
use ferry_check::{Finding, Report, variables};
use ferry_tests::{Case, Device, Finish, Status, programs_folder};
use libtest_mimic::{Arguments, Trial};

fn main() -> Result<ExitCode> {
    let seeds = env::var("FERRY_TEST_SEEDS").map_or(Ok(0), |count| count.parse())?;
    let mut cases = ferry_tests::cases()?;
    // Those need a driver, and the suite `amd_and_intel` has its stand-in.
    cases.retain(|case| case.build.device != Device::Spirv);
    for case in
        cases.iter_mut().filter(|it| it.build.needs_conda() && ferry_tests::lacks_vendor_tools())
    {
        case.skip = Some("its compiler or headers need a conda client".into());
    }
    let seeded = (1..=seeds).flat_map(|seed| cases.iter().filter_map(move |it| it.with_seed(seed)));
    let wants_fibers = env::var("FERRY_TEST_FIBERS").is_ok_and(|it| it == "true");
    let on_fibers = cases.iter().filter(|_| wants_fibers).filter_map(Case::on_fibers);
    let variants: Vec<_> = seeded.chain(on_fibers).collect();
    let checks = env::var("FERRY_TEST_CHECKED").is_ok_and(|it| it == "true");
    let is_checked = |case: &&Case| checks && can_be_checked(case);
    let checked: Vec<_> = cases.iter().filter(is_checked).cloned().map(checked_trial).collect();
    cases.extend(variants);
    let trials = builds_first(cases).map(trial).chain(checked).collect();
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

fn can_be_checked(case: &Case) -> bool {
    let tools = ["LIBOMPTARGET_RECORD", "FERRY_CHECK"];
    let has_tool = case.variables.iter().any(|(name, _)| tools.contains(&name.as_str()));
    // The checker reports that stray write and drops it, so the fault that is expected never comes.
    let is_averted = case.name.starts_with("vgpu/faults") && case.name.ends_with("::shared");
    case.skip.is_none() && case.build.device.plugin() == "vgpu" && !has_tool && !is_averted
}

fn checked_trial(case: Case) -> Trial {
    let name = format!("{}::checked", case.name);
    Trial::test(name, move || run_checked(&case).map_err(|error| format!("{error:#}").into()))
}

/// Under the checker a program must do all that it does without, and have only known bugs.
fn run_checked(case: &Case) -> Result<()> {
    let journal = tempfile::tempdir()?;
    let mut execution = case.execution(&case.build.compile()?)?;
    let outcome = execution.env(variables::JOURNAL, journal.path()).finish_within(case.timeout)?;
    let known = fs::read_to_string(programs_folder().join("check/known.txt"))?;
    let program = case.name.split("::").next().unwrap_or_default();
    let mut findings = Report::collect(journal.path(), &[])?.findings;
    findings.retain(|it| {
        !known.lines().any(|line| line.split_whitespace().take(2).eq([program, it.kind.name()]))
    });
    // The checker also reports the end of a run that is meant to fail.
    findings.retain(|it| it.kind.name() != "fault" || case.status == Status::SUCCESS);
    let describe =
        |it: &Finding| format!("\n{}: {}: {}: {}", it.kind, it.location, it.message, it.label);
    ensure!(
        findings.is_empty(),
        "unknown findings:{}",
        findings.iter().map(describe).collect::<String>()
    );
    case.check(outcome)
}
