//! `ferry profile`: what it finds, what it leaves alone, and that its directives work.

use std::collections::BTreeSet;
use std::fs;
use std::process::Command;

use anyhow::{Context, Result};
use ferry_tests::{Binary, Build, Device, Execution, Finish, Outcome, Status, cache_folder, ferry};
use serde_json::Value;

use crate::timeline::{on_stand_in, read_json};

const JACOBI: &str = "../../examples/jacobi.c";

fn profiler() -> Command {
    let mut profile = ferry("profile");
    profile.args(["--json", "report.json", "--"]);
    profile
}

fn report_of(mut run: Execution) -> Result<(Value, Outcome)> {
    let outcome = run.succeed()?;
    Ok((read_json(&run.folder().join("report.json"))?, outcome))
}

fn profile(binary: &Binary) -> Result<(Value, Outcome)> {
    report_of(binary.run_under(profiler())?)
}

fn list<'a>(report: &'a Value, name: &str) -> &'a [Value] {
    report[name].as_array().unwrap()
}

/// Each piece of advice as its line, kind, variable and count.
fn advice(report: &Value) -> BTreeSet<String> {
    let describe = |it: &Value| {
        let fields = ["line", "kind", "variable", "count"].map(|key| &it[key]);
        let given = fields.iter().filter(|it| !it.is_null()).map(|it| it.to_string());
        Vec::from_iter(given).join(" ").replace('"', "")
    };
    list(report, "advice").iter().map(describe).collect()
}

fn bytes_moved(report: &Value) -> u64 {
    list(report, "transfers").iter().filter_map(|it| it["bytes"].as_u64()).sum()
}

/// Makes the insertions that the advice asks for. Checks that the program then prints the same,
/// draws no advice, and moves at most `percent` of the bytes. Returns the first report.
fn follow(build: Build, percent: u64) -> Result<Value> {
    let (before, first) = profile(&build.compile()?)?;
    let steps = list(&before, "advice").iter().flat_map(|advice| list(advice, "steps"));
    let insertions =
        steps.filter_map(|step| step["before_line"].as_u64().zip(step["code"].as_str()));
    let text = fs::read_to_string(&build.sources[0])?;
    let mut lines = Vec::from_iter(text.lines());
    for (line, code) in BTreeSet::from_iter(insertions).into_iter().rev() {
        lines.insert(line as usize - 1, code);
    }
    let folder = cache_folder().join("fixed");
    fs::create_dir_all(&folder)?;
    let fixed = folder.join(build.sources[0].file_name().context("no name")?);
    fs::write(&fixed, lines.join("\n") + "\n")?;

    let (after, second) = profile(&Build { sources: vec![fixed], ..build }.compile()?)?;
    assert!(!first.stdout.is_empty());
    let second = second.stdout_is(&first.stdout)?.stderr_has(&["^No needless transfers"])?;
    assert_eq!(advice(&after), [].into());
    assert!(bytes_moved(&after) * 100 <= bytes_moved(&before) * percent, "{first}\n{second}");
    Ok(before)
}

#[test]
fn following_the_advice_mends_jacobi() -> Result<()> {
    let report = follow(Build::new(JACOBI, Device::Host), 2)?;
    let expected = [
        "11 duplicate-transfer f 99",
        "11 repeated-allocation f 99",
        "11 repeated-allocation next 99",
        "11 repeated-allocation u 99",
        "11 round-trip next 99",
        "11 round-trip u 99",
    ];
    assert_eq!(advice(&report), expected.map(String::from).into());
    let directive =
        "#pragma omp target data map(tofrom: next[0:N * N], u[0:N * N]) map(to: f[0:N * N])";
    assert!(list(&report, "advice").iter().all(|it| it["directive"] == directive), "{report}");
    Ok(())
}

#[test]
fn following_the_advice_mends_routines_that_map_their_arguments() -> Result<()> {
    follow(Build::new("profile/support/gradient.cpp", Device::Host), 2).map(drop)
}

#[test]
fn following_the_advice_mends_fortran_that_prints_on_the_way() -> Result<()> {
    follow(Build::new("profile/support/heat.f90", Device::Amdgpu), 3).map(drop)
}

#[test]
fn following_the_advice_mends_do_concurrent() -> Result<()> {
    let build = Build::new("profile/support/concurrent.f90", Device::Amdgpu);
    follow(build.flags(["-fdo-concurrent-to-openmp=device"]), 11).map(drop)
}

#[test]
fn waste_that_no_directive_cures_is_only_described() -> Result<()> {
    for (source, words) in [
        ("profile/support/scratch.c", "Keep `w` mapped .* must first be allocated outside it"),
        ("profile/support/pushed_twice.c", r"pushed_twice\.c:15\b"),
    ] {
        let (_, outcome) = profile(&Build::new(source, Device::Host).compile()?)?;
        let outcome = outcome.stderr_has(&["^Advice$", words])?;
        assert!(!outcome.stderr.contains("#pragma"), "{outcome}");
    }
    Ok(())
}

#[test]
fn a_timeline_may_be_reformatted_before_it_is_merged() -> Result<()> {
    let mut profile = ferry("profile");
    profile.args(["--timeline", "t.json", "--json", "report.json", "--"]);
    let mut run = Build::new(JACOBI, Device::Host).compile()?.run_under(profile)?;
    run.succeed()?;
    let path = |name| run.folder().join(name);
    let (timeline, original) = (read_json(&path("t.json"))?, read_json(&path("report.json"))?);
    for text in [format!("{timeline:#}"), timeline.to_string()] {
        fs::write(path("t.json"), text)?;
        let mut merge = ferry("profile");
        merge.args(["--json", "again.json", "--merge", "t.json"]).current_dir(run.folder());
        merge.succeed()?;
        let again = read_json(&path("again.json"))?;
        assert_eq!(advice(&again), advice(&original));
        assert_eq!(bytes_moved(&again), bytes_moved(&original));
    }
    Ok(())
}

#[test]
fn each_kind_of_waste_is_found_and_nothing_else() -> Result<()> {
    let build = Build::new("profile/support/wasteful.c", Device::Host);
    let mut expected = BTreeSet::new();
    for (line, next) in fs::read_to_string(&build.sources[0])?.lines().zip(2..) {
        let list =
            line.trim().strip_prefix("// ADVICE: ").into_iter().flat_map(|it| it.split(", "));
        expected.extend(list.map(|it| format!("{next} {it}")));
    }
    let (report, outcome) = profile(&build.compile()?)?;
    assert_eq!(advice(&report), expected);
    assert!(
        list(&report, "advice")
            .iter()
            .all(|it| it["directive"] != "" && it["bytes"].as_u64() >= Some(8192))
    );
    let steps_for = |variable: &str| {
        let advice = list(&report, "advice").iter().find(|it| it["variable"] == variable).unwrap();
        Vec::from_iter(list(advice, "steps").iter().map(|step| step["code"].as_str().unwrap()))
            .join("; ")
    };
    assert_eq!(steps_for("weights"), "map(to: weights[0:N])");
    for refilled in ["buffer", "start"] {
        let steps = "#pragma omp target data map(alloc: X[0:N]); map(always, to: X[0:N])";
        assert_eq!(steps_for(refilled), steps.replace('X', refilled));
    }
    let by_hand = r"^Make the call at wasteful\.c:\d+ only after the host changes the data:$";
    let remedies = list(&report, "advice").iter().flat_map(|it| list(it, "steps"));
    let by_hand = regex_lite::Regex::new(by_hand)?;
    assert_eq!(
        remedies.filter(|it| it["text"].as_str().is_some_and(|it| by_hand.is_match(it))).count(),
        2
    );
    let outcome = outcome.stderr_has(&["^Kernels$", "^Transfers$", "^Advice$"])?;
    assert!(!outcome.stderr.contains("-g"), "{outcome}");
    Ok(())
}

#[test]
fn needed_copies_draw_no_advice() -> Result<()> {
    let binary = Build::new("profile/support/thrifty.c", Device::Host).compile()?;
    let (report, outcome) = profile(&binary)?;
    assert_eq!(advice(&report), [].into(), "{outcome}");
    assert!(bytes_moved(&report) > 1 << 20);
    Ok(())
}

#[test]
#[cfg_attr(feature = "no-vendor-tools", ignore = "needs the CUDA toolkit")]
fn without_debug_information_and_on_a_driver_the_same_is_found() -> Result<()> {
    let binary =
        Build::new("profile/support/gradient.cpp", Device::Nvptx).flags(["-g0"]).compile()?;
    let (report, outcome) = report_of(on_stand_in(&binary, Some(profiler()))?)?;
    outcome.stderr_has(&[
        "line 6 +axpby",
        "round-trip +line 20 +an array of 8000 bytes",
        "Compile with -g",
    ])?;
    let resent = list(&report, "advice").iter().filter(|it| it["kind"] == "round-trip");
    assert_eq!(resent.filter_map(|it| it["count"].as_u64()).sum::<u64>(), 497);
    Ok(())
}

#[test]
fn the_page_stands_alone_and_keeps_names_as_text() -> Result<()> {
    let mut profile = ferry("profile");
    profile.args(["--timeline", "t.json", "--"]);
    let mut run = Build::new(JACOBI, Device::Host).compile()?.run_under(profile)?;
    run.succeed()?;
    let timeline = run.folder().join("t.json");
    let renamed = fs::read_to_string(&timeline)?.replace("f[0:N * N]", "</script><b>[0:N]");
    fs::write(&timeline, renamed.replace('\n', "\r\n"))?;
    ferry("profile")
        .args(["--html", "page.html", "--merge", "t.json"])
        .current_dir(run.folder())
        .succeed()?;

    let page = fs::read_to_string(run.folder().join("page.html"))?;
    assert!(page.contains("&lt;/script&gt;&lt;b&gt;") && !page.contains("<b>"));
    assert!(["src=", "href=", "http", "url("].iter().all(|link| !page.contains(link)));
    let data = page.split_once("application/json\">").and_then(|it| it.1.split_once("</script>"));
    let data: Value = serde_json::from_str(data.context("the page has no data")?.0)?;
    let queue = list(&data, "tracks").iter().find(|track| track["name"] == "device 0 queue 0");
    assert_eq!(list(queue.context("no queue")?, "bars").len(), 800);
    Ok(())
}

#[test]
fn the_programs_status_is_kept_and_a_bad_name_is_refused_first() -> Result<()> {
    let failing = ferry("profile").args(["--", "sh", "-c", "exit 7"]).finish()?;
    failing.ended(Status::Code(7))?.stderr_has(&["Nothing ran on a device"])?;
    let refused =
        ferry("profile").args(["--json", "/dev/null/r.json", "--", "echo", "ran"]).finish()?;
    refused
        .ended(Status::Code(1))?
        .stdout_is("")?
        .stderr_has(&["cannot write /dev/null/r.json"])?;
    Ok(())
}
