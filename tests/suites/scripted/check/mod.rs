//! `ferry check`, on the programs in `tests/programs/check/support`.

mod gate;
mod help;

use std::collections::BTreeSet;
use std::fs;
use std::path::Path;

use anyhow::{Context, Result, ensure};
use ferry_tests::{
    Binary, Build, Device, Finish, Launches, Outcome, Status, ferry, programs_folder, source_path,
};
use regex_lite::Regex;
use serde_json::{Value, json};

/// A finding's line, kind and variable.
type Summary = (u64, String, String);

fn build(program: &str, device: Device, optimisation: &str, flags: &[&str]) -> Result<Binary> {
    settings(program, device, optimisation, flags).compile()
}

fn settings(program: &str, device: Device, optimisation: &str, flags: &[&str]) -> Build {
    let build = Build::new(Path::new("check/support").join(program), device);
    let needed = match program {
        "memory.c" => Some("-fopenmp-extensions"),
        "mapping.c" => Some("-lm"),
        _ => None,
    };
    Build { optimisation: optimisation.into(), ..build }.flags(flags.iter().copied().chain(needed))
}

fn check(binary: &Binary, options: &[&str], arguments: [&str; 2]) -> Result<(Outcome, Value)> {
    let mut command = ferry("check");
    command.args(["--json", "report.json"]).args(options).arg("--");
    let mut run = binary.run_under(command)?;
    let outcome = run.args(arguments).finish()?;
    let json = fs::read(run.folder().join("report.json")).with_context(|| outcome.to_string())?;
    Ok((outcome, serde_json::from_slice(&json)?))
}

/// What the comments of `program` that start with `word` promise for `run`.
fn promised(program: &str, word: &str, run: &str) -> Result<Vec<Summary>> {
    let source = fs::read_to_string(programs_folder().join("check/support").join(program))?;
    let comment = Regex::new(&format!(r"{word}\[{run}\](?:\+(\d))?: (\S+) (\S+)"))?;
    let promise = |(text, line): (&str, u64)| {
        let found = comment.captures(text)?;
        let below = found.get(1).map_or(Some(0), |it| it.as_str().parse().ok())?;
        Some((line + below, found[2].to_owned(), found[3].to_owned()))
    };
    Ok(source.lines().zip(1..).filter_map(promise).collect())
}

fn summarise(findings: &Value) -> Vec<Summary> {
    let text = |value: &Value| value.as_str().unwrap_or("-").to_owned();
    let summary =
        |it: &Value| (it["line"].as_u64().unwrap_or(0), text(&it["kind"]), text(&it["variable"]));
    let mut summaries: Vec<_> = findings.as_array().into_iter().flatten().map(summary).collect();
    summaries.sort();
    summaries
}

fn compare(found: &[Summary], promised: &[Summary], outcome: &Outcome) -> Result<()> {
    let beyond = |one: &[Summary], other: &[Summary]| {
        Vec::from_iter(one.iter().filter(|it| !other.contains(it)).cloned())
    };
    let (missed, extra) = (beyond(promised, found), beyond(found, promised));
    ensure!(
        found.len() == promised.len() && missed.is_empty(),
        "missed {missed:?}\nextra {extra:?}\n{outcome}"
    );
    Ok(())
}

fn gives_its_help(program: &str, findings: &Value) -> Result<()> {
    let source = fs::read_to_string(programs_folder().join("check/support").join(program))?;
    for finding in findings.as_array().into_iter().flatten() {
        let line = source.lines().nth(finding["line"].as_u64().unwrap_or(1) as usize - 1);
        let wanted = line.and_then(|it| it.split_once(" HELP ")).map_or("", |it| it.1);
        ensure!(
            finding["help"].as_str().is_some_and(|it| it.contains(wanted)),
            "no `{wanted}` in {finding}"
        );
    }
    Ok(())
}

/// Each run finds just its bugs, and its twin nothing.
fn finds_its_bugs(program: &str, runs: &[&str], device: Device, optimisation: &str) -> Result<()> {
    let binary = build(program, device, optimisation, &[])?;
    for run in runs {
        let (bugs, notes) = (promised(program, "FINDS", run)?, promised(program, "NOTES", run)?);
        ensure!(!bugs.is_empty(), "{program} promises nothing for {run}");
        for (variant, bugs, status) in [("bug", &bugs[..], 1), ("twin", &[], 0)] {
            let (outcome, report) = check(&binary, &[], [run, variant])?;
            compare(&summarise(&report["findings"]), bugs, &outcome)?;
            compare(&summarise(&report["notes"]), &notes, &outcome)?;
            gives_its_help(program, &report["findings"])?;
            outcome.ended(Status::Code(status))?;
        }
    }
    Ok(())
}

macro_rules! programs {
    ($($(#[$skip:meta])? $name:ident: $program:literal $runs:expr;)*) => {$(
        mod $name {
            programs!(@builds [$($skip)?] $program $runs, nvptx_o0 Nvptx "-O0", nvptx_o2 Nvptx "-O2", amdgpu_o0 Amdgpu "-O0", amdgpu_o2 Amdgpu "-O2");
        }
    )*};
    (@builds $skip:tt $program:literal $runs:expr, $($test:ident $device:ident $level:literal),*) => {
        $(programs!(@test $skip $program $runs, $test $device $level);)*
    };
    (@test [$($skip:meta)?] $program:literal $runs:expr, $test:ident $device:ident $level:literal) => {
        #[test]
        $(#[$skip])?
        fn $test() -> anyhow::Result<()> {
            super::finds_its_bugs($program, &$runs, ferry_tests::Device::$device, $level)
        }
    };
}

programs! {
    mapping: "mapping.c" ["all"];
    memory: "memory.c" ["all", "deadlock", "crash"];
    classes: "classes.cpp" ["all"];
    fortran: "mapping.f90" ["all"];
    races: "races.c" ["all"];
    fortran_races: "races.f90" ["all"];
    operations: "operations.c" ["all"];
    #[cfg_attr(feature = "no-vendor-tools", ignore = "needs the CUDA toolkit")]
    streams: "streams.cu" ["all"];
}

/// The tests above run whatever can be split as split kernels.
#[test]
fn fibers_give_the_findings_that_split_kernels_do() -> Result<()> {
    for (program, device) in [("races.c", Device::Nvptx), ("memory.c", Device::Amdgpu)] {
        let binary = build(program, device, "-O2", &[])?;
        for (fibers, is_split) in [("0", true), ("1", false)] {
            let mut command = ferry("check");
            command.args(["--json", "report.json", "--"]);
            let mut run = binary.run_under(command)?;
            let [image, report] = ["image.ll", "report.json"].map(|it| run.folder().join(it));
            run.env("FERRY_VGPU_FIBERS", fibers).env("LIBOMPTARGET_JIT_POST_OPT_IR_MODULE", &image);
            let outcome = run.args(["all", "bug"]).finish()?;
            assert_eq!(fs::read_to_string(image)?.contains("@vgpu.service.locate("), is_split);
            let report: Value = serde_json::from_slice(&fs::read(report)?)?;
            compare(
                &summarise(&report["findings"]),
                &promised(program, "FINDS", "all")?,
                &outcome,
            )?;
        }
    }
    Ok(())
}

#[test]
fn lanes_that_wait_for_one_lock_are_a_hazard_only_in_lock_step() -> Result<()> {
    for level in ["-O0", "-O2"] {
        finds_its_bugs("races.c", &["wave"], Device::Amdgpu, level)?;
    }
    let (outcome, _) = check(&build("races.c", Device::Nvptx, "-O2", &[])?, &[], ["wave", "bug"])?;
    outcome.ended(Status::Code(0)).map(drop)
}

#[test]
#[cfg_attr(feature = "no-vendor-tools", ignore = "needs the CUDA toolkit")]
fn clangs_own_atomics_would_hide_a_missing_fence() -> Result<()> {
    let build = Build {
        skipped_repairs: "atomic-ordering".into(),
        ..settings("streams.cu", Device::Nvptx, "-O2", &[])
    };
    let (outcome, report) = check(&build.compile()?, &[], ["all", "bug"])?;
    let mut expected = promised("streams.cu", "FINDS", "all")?;
    expected.retain(|(.., variable)| !["message", "guarded"].contains(&&**variable));
    compare(&summarise(&report["findings"]), &expected, &outcome)?;
    outcome.stderr_has(&[r"thread \d+ of block \d+ writes", r"`produce\(int\*\)` failed"]).map(drop)
}

#[test]
fn checks_are_chosen_by_group() -> Result<()> {
    let binary = build("races.c", Device::Nvptx, "-O2", &[])?;
    let kinds = |list: &str| -> Result<Vec<String>> {
        let (_, report) = check(&binary, &["--checks", list], ["all", "bug"])?;
        let kinds = summarise(&report["findings"]).into_iter().map(|(_, kind, _)| kind);
        Ok(BTreeSet::from_iter(kinds).into_iter().collect())
    };
    assert_eq!(kinds("Races")?, ["data-race"]);
    assert_eq!(kinds("no-races")?, ["hardware-hazard", "uninitialized-read"]);
    assert_eq!(kinds("mapping, memory")?, [""; 0]);
    let mut command = ferry("check");
    command.args(["--checks", "rases", "--"]);
    let outcome = command.arg("true").finish()?;
    outcome.stderr_has(&["there is no check `rases`", "help: list any of all, mapping"]).map(drop)
}

#[test]
fn a_report_has_the_range_the_thread_both_lines_and_the_fix() -> Result<()> {
    let binary = build("mapping.c", Device::Nvptx, "-O2", &[])?;
    let (outcome, report) = check(&binary, &[], ["all", "bug"])?;
    let first = &report["findings"][0];
    assert_eq!(first["bytes"], json!({"start": 28, "end": 40}));
    assert_eq!(first["elements"], json!({"start": 7, "end": 10}));
    assert_eq!([&first["team"], &first["thread"], &first["count"]], [0, 7, 6]);
    assert!(first["file"].as_str().is_some_and(|file| file.ends_with("support/mapping.c")));
    outcome.stderr_has(&[
        r"^error\[stale-data\]: a kernel reads old contents of `a`",
        r"\| #pragma omp target data map\(to : a\[0 : N\]\)$",
        r"\|       sum \+= a\[i\];",
        r"\^\^\^\^ reads elements 7 to 9 \(bytes 28 to 39\)$",
        r"note: 6 times, first seen in team 0, thread 7$",
        r"help: add `target update to\(a\[0:N\]\)`",
        r"^ferry check: 19 findings, 2 notes in \d+ kernel launches$",
    ])?;
    Ok(())
}

#[test]
fn without_debug_information_every_kind_is_still_found() -> Result<()> {
    for (program, device) in [("mapping.c", Device::Amdgpu), ("memory.c", Device::Nvptx)] {
        let binary = build(program, device, "-O2", &["-g0"])?;
        let (outcome, report) = check(&binary, &[], ["all", "bug"])?;
        let kinds = |summaries: Vec<Summary>| {
            let mut kinds: Vec<_> = summaries.into_iter().map(|(_, kind, _)| kind).collect();
            kinds.sort();
            kinds
        };
        assert_eq!(
            kinds(summarise(&report["findings"])),
            kinds(promised(program, "FINDS", "all")?),
            "{outcome}"
        );
        outcome.stderr_has(&[r"note: line \d+, in `\w+`: ", "build with -g"])?;
        check(&binary, &[], ["all", "twin"])?.0.success()?;
    }
    Ok(())
}

#[test]
fn suppressions_hide_findings_by_kind_and_line() -> Result<()> {
    let binary = build("mapping.c", Device::Nvptx, "-O2", &[])?;
    let all = promised("mapping.c", "FINDS", "all")?;
    let (line, ..) =
        all.iter().find(|(_, kind, _)| kind == "lost-result").context("no lost result")?;
    let rules = format!("stale-data,lost-result:mapping.c:{line}");
    let (outcome, report) = check(&binary, &["--suppress", &rules], ["all", "bug"])?;
    let left: Vec<_> =
        all.iter().filter(|it| it.1 != "stale-data" && it.0 != *line).cloned().collect();
    compare(&summarise(&report["findings"]), &left, &outcome)?;
    assert_eq!(report["suppressed"], all.len() - left.len());

    let file = tempfile::NamedTempFile::new()?;
    let name = file.path().to_str().context("a temporary file's name is not text")?;
    fs::write(name, "\u{feff}# Known\r\n\r\n*:mapping.c # all of them\r\n")?;
    check(&binary, &["--suppressions", name], ["all", "bug"])?.0.success()?;
    fs::write(name, "stale-data\nstale\n")?;
    let refused = ferry("check").args(["--suppressions", name, "--", "true"]).finish()?;
    refused
        .ended(Status::Failure)?
        .stderr_has(&[":2: `stale` is no kind", "help: .* stale-data"])?;
    Ok(())
}

#[test]
fn a_rule_for_one_line_of_a_finding_hides_all_of_it() -> Result<()> {
    let binary = build("processes.c", Device::Nvptx, "-O2", &[])?;
    let (outcome, _) = check(&binary, &["--suppress", "lost-result"], ["lines", ""])?;
    outcome.stderr_has(&[r"^25 \| ", r"^26 \| ", "1 finding, 1 suppressed"])?;
    for rules in ["lost-result,*:25", "lost-result,*:26"] {
        let (outcome, _) = check(&binary, &["--suppress", rules], ["lines", ""])?;
        outcome.success()?.stderr_has(&["no findings, 2 suppressed"])?;
    }
    Ok(())
}

#[test]
fn each_process_reports_its_own_findings_once() -> Result<()> {
    let binary = build("processes.c", Device::Nvptx, "-O2", &[])?;
    for (how, launches) in [("fork", 1), ("exec", 2)] {
        let (outcome, report) = check(&binary, &[], [how, ""])?;
        assert_eq!(report["findings"][0]["count"], 1, "{outcome}");
        assert_eq!(report["launches"], launches, "{outcome}");
    }
    let run = |variable: &str, value: &str| -> Result<Outcome> {
        binary.run()?.args(["fork"]).env(variable, value).finish()?.ended(Status::Code(1))
    };
    let alone = run("FERRY_CHECK_JSON", "-")?;
    let alone = alone.stdout_has(&[r#""kind": "lost-result""#])?.stdout_has(&["child 0"])?;
    assert_eq!(alone.stderr.matches("error[lost-result]").count(), 1, "{alone}");
    // As on another node of a job.
    run("FERRY_CHECK_JOURNAL", "absent")?.stderr_has(&[
        "cannot save",
        "TMPDIR",
        r"error\[lost-result",
    ])?;
    Ok(())
}

#[test]
fn an_earlier_report_stays_until_there_is_a_new_one() -> Result<()> {
    let file = tempfile::NamedTempFile::new()?;
    let earlier = "earlier ".repeat(100);
    fs::write(&file, &earlier)?;
    let check =
        |program| ferry("check").arg("--json").arg(file.path()).args(["--", program]).finish();
    check("./absent")?.ended(Status::Failure)?;
    let as_input =
        ferry("check").arg("--json").arg(file.path()).arg("cat").arg(file.path()).finish()?;
    as_input.ended(Status::Failure)?.stderr_has(&["both read and written"])?;
    assert_eq!(fs::read_to_string(&file)?, earlier);
    check("true")?.success()?;
    assert_eq!(serde_json::from_slice::<Value>(&fs::read(&file)?)?["launches"], 0);
    Ok(())
}

#[test]
fn a_variable_alone_turns_checking_on() -> Result<()> {
    let binary = build("mapping.c", Device::Nvptx, "-O2", &[])?;
    let mut run = binary.run()?;
    run.args(["all", "bug"])
        .env("FERRY_CHECK_JSON", "out.json")
        .env("FERRY_CHECK_SUPPRESS", "stale-data");
    let outcome = run.finish()?.ended(Status::Code(1))?;
    outcome.stderr_has(&[
        r"^ferry: error\[uninitialized-read\]: .* `total`",
        r"^  .*mapping.c:\d+: reads",
    ])?;
    let report: Value = serde_json::from_slice(&fs::read(run.folder().join("out.json"))?)?;
    assert_eq!(report["findings"][0]["variable"], "total");
    binary.run()?.args(["all", "twin"]).env("FERRY_CHECK", "1").succeed()?;
    binary.run()?.args(["all", "bug"]).succeed()?.quiet()?;
    Ok(())
}

#[test]
fn the_host_device_gets_the_checks_that_need_no_instrumentation() -> Result<()> {
    let binary = build("mapping.c", Device::Host, "-O0", &[])?;
    let (outcome, report) = check(&binary, &[], ["all", "bug"])?;
    let mut expected = promised("mapping.c", "FINDS", "all")?;
    expected.retain(|(_, kind, _)| kind == "skipped-update");
    compare(&summarise(&report["findings"]), &expected, &outcome)?;
    assert_eq!(report["skipped"][0]["device"], "host");
    outcome
        .stderr_has(&["checks were skipped: stale-data, uninitialized-read", "--device vgpu"])?;

    let binary = Build::new(source_path("examples/bugs.c"), Device::Host).compile()?;
    let (outcome, report) = check(&binary, &[], ["freed", ""])?;
    compare(
        &summarise(&report["findings"]),
        &[(63, "double-free".into(), "work".into())],
        &outcome,
    )?;
    Ok(())
}

#[test]
fn a_record_is_checked_as_it_is_replayed() -> Result<()> {
    let cases = [
        ("memory.c", "bug", 1, "past the end of `whole`"),
        ("memory.c", "twin", 0, "no findings in 1"),
        ("races.c", "bug", 1, "race on `sum`"),
    ];
    for (program, variant, status, said) in cases {
        let binary = build(program, Device::Nvptx, "-O2", &[])?;
        let (line, ..) = promised(program, "FINDS", "all")?[0];
        let mut record = ferry("record");
        record.args(["--dir", "saved", "--line", &(line - 2).to_string(), "--"]);
        let mut run = binary.run_under(record)?;
        run.args(["all", variant]).finish()?;
        let files = run.folder().join("saved").read_dir()?.flatten().map(|entry| entry.path());
        let mut records = files.filter(|it| it.extension().is_some_and(|it| it == "json"));
        let outcome =
            ferry("check").arg(records.next().context("nothing was recorded")?).finish()?;
        outcome.ended(Status::Code(status))?.stderr_has(&[said])?;
    }
    Ok(())
}

#[test]
fn with_no_findings_the_status_is_the_programs() -> Result<()> {
    let outcome = ferry("check").args(["--", "sh", "-c", "exit 7"]).finish()?;
    outcome.ended(Status::Code(7))?.stderr_has(&["no findings, but no kernel ran"])?;
    Ok(())
}

#[test]
fn a_run_that_is_cut_short_says_so() -> Result<()> {
    let outcome = ferry("check").args(["--", "sh", "-c", "kill -9 $$"]).finish()?;
    outcome.ended(Status::Signal(9))?.stderr_has(&["signal 9 ended the program"])?;
    Ok(())
}

#[test]
fn a_kernel_that_outlives_its_data_region_is_told_to_be_waited_for() -> Result<()> {
    let binary = build("deferred.c", Device::Nvptx, "-O2", &[])?;
    check(&binary, &[], ["", ""])?.0.stderr_has(&["host pointer `p`", "add `taskwait`"])?;
    Ok(())
}

#[test]
fn the_limit_that_stops_checking_is_named() -> Result<()> {
    let binary = build("deferred.c", Device::Nvptx, "-O2", &[])?;
    for limit in ["-d", "-v"] {
        let mut limited = ferry("check");
        limited.args(["--", "sh", "-c", &format!(r#"ulimit {limit} 4000000 && exec "$0""#)]);
        let outcome = binary.run_under(limited)?.launches(Launches::None).finish()?;
        outcome.stderr_has(&[&format!("the limit with `ulimit {limit} unlimited`")])?;
    }
    Ok(())
}

#[test]
fn a_member_that_is_not_mapped_is_blamed_on_its_structure() -> Result<()> {
    let binary = build("members.c", Device::Amdgpu, "-O2", &[])?;
    check(&binary, &[], ["twin", ""])?.0.success()?;
    check(&binary, &[], ["bug", ""])?.0.stderr_has(&[
        "a kernel reads a part of `grid` that is not mapped",
        "this maps only bytes 8 to 23",
        "its implicit map adds nothing",
        "reads bytes 0 to 7",
        r"as in `map\(grid\)`",
    ])?;
    Ok(())
}
