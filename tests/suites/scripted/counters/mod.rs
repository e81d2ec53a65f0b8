//! `ferry profile --counters`.

mod advice;
mod baseline;
mod occupancy;
mod page;

use std::fs;

use anyhow::{Context, Result};
use ferry_tests::{Build, Device, Execution, Finish, Outcome, Status, ferry};
use serde_json::Value;

use crate::timeline::read_json;

const HABITS: &str = "profile/support/habits.c";

fn under_profiler(build: &Build, options: &[&str]) -> Result<Execution> {
    let mut profile = ferry("profile");
    profile.args(["--json", "report.json"]).args(options).arg("--");
    build.compile()?.run_under(profile)
}

fn finish(run: &mut Execution) -> Result<(Value, Outcome)> {
    let outcome = run.succeed()?;
    Ok((read_json(&run.folder().join("report.json"))?, outcome))
}

fn count(build: &Build) -> Result<(Value, Outcome)> {
    finish(&mut under_profiler(build, &["--counters"])?)
}

fn list(value: &Value) -> &[Value] {
    value.as_array().expect("it is a list")
}

fn kernel<'a>(report: &'a Value, name: &str) -> &'a Value {
    let is_named = |it: &&Value| [&it["function"], &it["name"]].iter().any(|it| *it == name);
    list(&report["kernels"]).iter().find(is_named).unwrap_or_else(|| panic!("no {name}: {report}"))
}

/// Checks each line whose comment gives `counts:`, and returns how many there are.
fn check_lines(build: &Build, report: &Value) -> Result<usize> {
    let (source, mut wrong) = (fs::read_to_string(&build.sources[0])?, Vec::new());
    let notes = source
        .lines()
        .zip(1..)
        .filter_map(|(it, line)| Some((it.split_once(" counts: ")?.1, line)));
    for (note, line) in notes.clone() {
        let mut lines = list(&report["kernels"]).iter().flat_map(|it| list(&it["lines"]));
        let is_here = |it: &&Value| {
            it["line"] == line && build.sources[0].ends_with(it["file"].as_str().unwrap_or("?"))
        };
        let counts = lines.find(is_here).with_context(|| format!("line {line} has no counts"))?;
        for [field, values] in Vec::from_iter(note.split(' ')).as_chunks().0 {
            let (nvidia, amd) = values.split_once('|').unwrap_or((values, values));
            let expected: f64 = if build.device == Device::Nvptx { nvidia } else { amd }.parse()?;
            if counts[field].as_f64() != Some(expected) {
                wrong.push(format!("line {line} has {} {field}, not {expected}", counts[field]));
            }
        }
    }
    assert!(wrong.is_empty(), "{:?}:\n{}", build.device, wrong.join("\n"));
    Ok(notes.count())
}

#[test]
#[cfg_attr(feature = "no-vendor-tools", ignore = "needs CUDA's headers")]
fn counts_are_those_that_the_rules_give_on_paper() -> Result<()> {
    for device in [Device::Nvptx, Device::Amdgpu] {
        let build = Build::new("profile/support/patterns.cu", device);
        let (report, _) = count(&build)?;
        assert!(check_lines(&build, &report)? > 40);
        let totals = &kernel(&report, "one_bank")["counters"];
        assert_eq!([&totals["barriers"], &totals["distinct_bytes"]], [1, 256], "{totals}");
        assert_eq!(totals["resources"]["shared_bytes"], 8448, "{totals}");
        assert!(totals["resources"]["registers"].as_u64() > Some(0), "{totals}");
        assert_eq!(totals["occupancy"]["limit"], "shared-memory", "{totals}");
    }
    Ok(())
}

/// All but the times.
fn counts_of(report: &Value) -> Vec<[&Value; 3]> {
    list(&report["kernels"]).iter().map(|it| [&it["name"], &it["lines"], &it["counters"]]).collect()
}

#[test]
fn counts_do_not_depend_on_cores_fibers_or_merging() -> Result<()> {
    let build = Build::new(HABITS, Device::Amdgpu);
    let mut run = under_profiler(&build, &["--counters", "--timeline", "timeline.json"])?;
    let (first, _) = finish(run.env("FERRY_VGPU_CORES", "1"))?;
    let (on_fibers, _) = finish(run.env("FERRY_VGPU_FIBERS", "1"))?;
    let (second, _) = finish(run.env("FERRY_VGPU_CORES", "5").env("FERRY_VGPU_FIBERS", "0"))?;
    assert_eq!(counts_of(&first), counts_of(&second));
    // Fibers call `malloc` in another order, which gives the blocks other addresses.
    let [split, on_fibers] = [&first, &on_fibers].map(|report| {
        Vec::from_iter(counts_of(report).into_iter().filter(|it| it[2]["heap_allocations"] == 0))
    });
    assert_eq!(split, on_fibers);

    for (file, merged) in [("timeline.json", "a.json"), ("report.json", "b.json")] {
        ferry("profile")
            .args(["--json", merged, "--merge", file])
            .current_dir(run.folder())
            .succeed()?;
        let merged = read_json(&run.folder().join(merged))?;
        assert_eq!((counts_of(&merged), &merged["advice"]), (counts_of(&first), &first["advice"]));
    }
    Ok(())
}

#[test]
#[cfg_attr(feature = "no-vendor-tools", ignore = "needs CUDA's headers")]
fn a_large_grid_is_sampled_and_says_so() -> Result<()> {
    let build = Build::new("profile/support/habits.cu", Device::Nvptx);
    let (sampled, outcome) = count(&build)?;
    outcome.stderr_has(&["^note: To stay fast, 1 launch was sampled by team"])?;
    let mut run = under_profiler(&build, &["--counters=EXACT"])?;
    let (exact, _) = finish(run.env("FERRY_VGPU_CORES", "7"))?;
    for (report, launches) in [(&sampled, 1), (&exact, 0)] {
        let totals = &kernel(report, "large")["counters"];
        assert_eq!([&totals["sampled_launches"], &totals["sectors"]], [launches, 8192 * 64]);
        assert_eq!(totals["distinct_bytes"], 2 * 4 * 256 * 256);
        // Those bytes at an H100's 3350 a nanosecond.
        assert_eq!(totals["lower_bounds"]["H100"], 156);
    }
    assert_eq!(kernel(&sampled, "append")["lines"], kernel(&exact, "append")["lines"]);
    assert_eq!(kernel(&exact, "sized_for_the_card")["teams"], 132);
    Ok(())
}

#[test]
fn what_cannot_be_counted_is_said() -> Result<()> {
    let refused =
        ferry("profile").args(["--counters", "--device", "host", "--", "echo", "ran"]).finish()?;
    refused.ended(Status::Code(1))?.stdout_is("")?.stderr_has(&["only on the virtual GPU"])?;

    let mut run = under_profiler(&Build::new(HABITS, Device::Nvptx), &["--counters"])?;
    let (report, outcome) = finish(run.env("CUDA_PATH", "/nowhere"))?;
    outcome.stderr_has(&["^note: Registers are unknown.*ptxas"])?;
    assert!(kernel(&report, "arrays")["counters"]["resources"].is_null());
    Ok(())
}
