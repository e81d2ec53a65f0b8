//! What a CI job relies on: the status, baselines, SARIF, and how each process ended.

use std::fs;

use anyhow::{Context, Result};
use ferry_tests::{Device, Finish, Launches, Status, command, ferry};
use serde_json::{Value, json};

use super::{build, check, compare, promised, settings, summarise};
use crate::timeline::{read_json, two_ranks};

#[test]
fn strict_fails_a_run_that_proves_nothing() -> Result<()> {
    let plain = build("endings.c", Device::Nvptx, "-O2", &[])?;
    let checked = build("endings.c", Device::Nvptx, "-O2", &["--check"])?;
    let (outcome, _) = check(&plain, &[], ["", ""])?;
    assert_eq!(outcome.success()?.stderr.matches("build with `--check`").count(), 1);
    assert!(!check(&checked, &["--strict"], ["", ""])?.0.success()?.stderr.contains("--check"));
    check(&plain, &["--strict", "--checks", "no-stale-host-read"], ["", ""])?.0.success()?;

    let failure = Status::Code(1);
    check(&plain, &["--strict"], ["", ""])?
        .0
        .ended(failure)?
        .stderr_has(&["a check was skipped"])?;
    let unused = ["--suppress", "stale-data:nosuch.c"];
    let (outcome, report) = check(&checked, &unused, ["", ""])?;
    outcome.success()?.stderr_has(&["the suppression `stale-data:nosuch.c` matched nothing"])?;
    assert_eq!(report["unused_suppressions"], json!([unused[1]]));
    check(&checked, &["--strict", unused[0], unused[1]], ["", ""])?.0.ended(failure)?;

    let mut strict = ferry("check");
    strict.args(["--strict", "--"]).env("OMP_TARGET_OFFLOAD", "disabled");
    let mut run = checked.run_under(strict)?;
    let outcome = run.env("OMP_TARGET_OFFLOAD", "disabled").launches(Launches::None).finish()?;
    outcome
        .ended(failure)?
        .stderr_has(&["--strict fails this run: no kernel was checked"])
        .map(drop)
}

#[test]
fn a_failure_that_ends_the_program_is_a_finding() -> Result<()> {
    let binary = build("endings.c", Device::Nvptx, "-O2", &[])?;
    for run in ["mapping", "trap"] {
        let (outcome, report) = check(&binary, &[], [run, ""])?;
        compare(&summarise(&report["findings"]), &promised("endings.c", "FINDS", run)?, &outcome)?;
        assert!(!outcome.ended(Status::Code(1))?.stderr.contains("no findings"));
    }
    let (outcome, report) = check(&binary, &[], ["signal", ""])?;
    assert!(!outcome.stderr.contains("no findings"), "{outcome}");
    let process = &report["processes"][0];
    assert_eq!([&process["ended"], &process["signal"]], [&json!("signal"), &json!(9)]);
    Ok(())
}

#[test]
fn a_baseline_excuses_its_findings_wherever_they_move() -> Result<()> {
    let binary = build("mapping.c", Device::Nvptx, "-O2", &[])?;
    let (_, mut report) = check(&binary, &[], ["all", "bug"])?;
    let file = tempfile::NamedTempFile::new()?;
    let options = ["--baseline", file.path().to_str().context("a name is not text")?];
    for finding in report["findings"].as_array_mut().context("no findings")? {
        finding["line"] = (finding["line"].as_u64().unwrap_or(0) + 3).into();
    }
    fs::write(&file, report.to_string())?;
    check(&binary, &options, ["all", "bug"])?.0.success()?.stderr_has(&["no new findings, 1"])?;

    let gone = report["findings"].as_array_mut().context("no findings")?.remove(0);
    fs::write(&file, format!("\u{feff}{report:#}"))?;
    let (outcome, report) = check(&binary, &options, ["all", "bug"])?;
    let outcome = outcome.ended(Status::Code(1))?.stderr_has(&["^ferry check: 1 finding, 1"])?;
    assert_eq!(outcome.stderr.matches("error[").count(), 1, "{outcome}");
    let new =
        report["findings"].as_array().into_iter().flatten().find(|it| it["in_baseline"] == false);
    assert_eq!(new.map(|it| &it["message"]), Some(&gone["message"]));

    fs::write(&file, "[1]")?;
    let refused = ferry("check").args(options).args(["--", "echo", "ran"]).finish()?;
    refused.stdout_is("")?.stderr_has(&["is no report of `ferry check`"]).map(drop)
}

#[test]
fn sarif_has_each_finding_and_errors_come_first() -> Result<()> {
    let binary = build("mapping.c", Device::Nvptx, "-O2", &[])?;
    let file = tempfile::NamedTempFile::new()?;
    let name = file.path().to_str().context("a name is not text")?;
    let (outcome, report) = check(&binary, &["--sarif", name], ["all", "bug"])?;
    assert!(outcome.stderr.rfind("error[") < outcome.stderr.find("note["), "{outcome}");
    let sarif = read_json(file.path())?;
    let list = |it: &Value| it.as_array().cloned().unwrap_or_default();
    let found = list(&sarif["runs"][0]["results"]).into_iter().map(|it| {
        let place = &it["locations"][0]["physicalLocation"];
        let uri = place["artifactLocation"]["uri"].as_str().unwrap_or_default();
        assert!(uri.ends_with("check/support/mapping.c"), "{it}");
        json!([it["level"], it["ruleId"], place["region"]["startLine"]])
    });
    let expected =
        [("findings", "error"), ("notes", "note")].into_iter().flat_map(|(key, level)| {
            list(&report[key]).into_iter().map(move |it| json!([level, it["kind"], it["line"]]))
        });
    assert_eq!(Vec::from_iter(found), Vec::from_iter(expected));
    Ok(())
}

#[test]
fn a_rule_may_name_a_variable() -> Result<()> {
    let binary = build("mapping.c", Device::Nvptx, "-O2", &[])?;
    let (outcome, report) = check(&binary, &["--suppress", "*:variable=large"], ["all", "bug"])?;
    let mut left = promised("mapping.c", "FINDS", "all")?;
    left.retain(|it| it.2 != "large");
    assert_eq!(report["suppressed"], 1);
    compare(&summarise(&report["findings"]), &left, &outcome)
}

#[test]
fn a_stale_message_is_found_with_its_rank() -> Result<()> {
    let flags = command("mpicc.mpich").arg("-show").succeed()?.stdout;
    let wanted = flags.split_whitespace().filter(|it| it.starts_with("-I") || *it == "-lmpich");
    let binary = settings("halo.c", Device::Nvptx, "-O2", &["--check"]).flags(wanted).compile()?;
    let (mut check, mpirun) = (ferry("check"), two_ranks());
    check.args(["--json", "report.json", "--"]).arg(mpirun.get_program()).args(mpirun.get_args());
    let mut run = binary.run_under(check)?;
    let (outcome, report) = (run.finish()?, read_json(&run.folder().join("report.json"))?);
    compare(&summarise(&report["findings"]), &promised("halo.c", "FINDS", "all")?, &outcome)?;
    let finding = &report["findings"][0];
    assert_eq!([&finding["rank"], &finding["elements"]["start"]], [1, 5]);
    assert!(finding["command"][0].as_str().is_some_and(|it| it.ends_with("halo")), "{finding}");
    let processes = report["processes"].as_array().context("no processes")?;
    assert_eq!(processes.iter().filter(|it| it["ended"] == "exit").count(), 3, "{report}");
    Ok(())
}

#[test]
fn each_tool_looks_through_wrappers() -> Result<()> {
    let binary = build("wrappers.cpp", Device::Nvptx, "-O2", &[])?;
    check(&binary, &[], ["bug", ""])?.0.stderr_has(&[
        "a kernel writes past the end of `y`",
        r"wrappers.cpp:6 is called from \S*wrappers.cpp:22$",
    ])?;
    let mut profile = ferry("profile");
    profile.arg("--");
    binary.run_under(profile)?.succeed()?.stderr_has(&[r"wrappers.cpp:25\b"])?;
    let mut record = ferry("record");
    record.args(["--dir", "saved", "--line", "wrappers.cpp:26", "--"]);
    let mut run = binary.run_under(record)?;
    run.succeed()?;
    let mut files = run.folder().join("saved").read_dir()?.flatten();
    assert!(files.any(|it| it.path().extension().is_some_and(|it| it == "json")));
    Ok(())
}
