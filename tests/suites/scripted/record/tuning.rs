//! `ferry tune`.

use std::fs;

use anyhow::Result;
use ferry_tests::{Device, Finish, Status, ferry};
use serde_json::{Value, json};

use super::{Record, record};

#[test]
fn a_sweep_keeps_to_the_limits_and_ranks_by_counts() -> Result<()> {
    let (folder, record) = Record::fixture()?;
    let mut tune = record.with(ferry("tune"), "--repetitions 3 --json=out.json");
    let outcome = tune.current_dir(&folder).succeed()?.quiet()?;
    let report: Value = serde_json::from_slice(&fs::read(folder.path().join("out.json"))?)?;
    let candidates = report["candidates"].as_array().expect("it is a list");
    let number = |value: &Value| value.as_u64().expect("it is a number");
    let mut grids =
        Vec::from_iter(candidates.iter().map(|it| [&it["threads"], &it["teams"]].map(number)));
    grids.sort_unstable();
    assert_eq!(grids, [[32, 1], [32, 2], [32, 4], [64, 1], [64, 2], [128, 1], [128, 2]]);
    assert!(candidates.iter().all(|it| it["status"] == "verified" && it["times_ns"][2].is_u64()));
    assert!(candidates.is_sorted_by_key(|it| number(&it["cost"])));
    // The fewest threads leave most of the card idle, however well they suit a CPU.
    let last = &candidates[candidates.len() - 1];
    assert_eq!([&last["teams"], &last["threads"]], [1, 32]);
    assert_eq!(report["ranked_by"], "counters");
    assert_eq!((&report["best"], &report["recorded"]["teams"]), (&candidates[0], &json!(2)));
    let best = &report["best"];
    outcome.stdout_has(&[
        "^Teams +Threads +Filled +Occupancy +Limit +Sectors +Instructions +Result$",
        r"^2 +64 .*% .* slots +\d+ +\d+ +verified \(recorded\)$",
        &format!(
            r"^Best for an \w+: num_teams\({}\) thread_limit\({}\)$",
            best["teams"], best["threads"]
        ),
    ])?;

    let beyond = record.with(ferry("tune"), "--threads 64,256").finish()?.ended(Status::Code(1))?;
    beyond.stderr_has(&[r"number of threads \(256\) is out of the allowed limits"])?;
    record.edit("record_output", |bytes| bytes[record.offset_of("sum")] ^= 1)?;
    let wrong = record.with(ferry("tune"), "--teams 1").finish()?.ended(Status::Code(1))?;
    wrong.stdout_has(&["`sum`: 1 byte differs", "^No grid verified"]).map(drop)
}

#[test]
fn reordered_sums_are_told_from_wrong_results() -> Result<()> {
    let (run, [record]) = record(Device::Nvptx, "rounding", "")?;
    // With this even the recorded grid differs, so that no time decides what is printed.
    record.edit("record_output", |bytes| bytes[record.offset_of("sum") + 1] ^= 1)?;
    let mut tune = record.with(ferry("tune"), "--teams 1 --threads 1 --repetitions 1 --json=out");
    tune.current_dir(run.folder()).finish()?.ended(Status::Code(1))?.stdout_has(&[
        "^1 +1 .* rounding$",
        r"^Best for an H100 if results may differ by \S+ \(--tolerance 1e-\d+\): num_teams\(\d+\) thread_limit",
    ])?;
    let report: Value = serde_json::from_slice(&fs::read(run.folder().join("out"))?)?;
    assert!(report["recorded"]["status"] == "wrong" && report["recorded"]["rounding"].is_f64());

    let refused = record.with(ferry("tune"), "--json=/dev/null/out").finish()?;
    refused.ended(Status::Code(1))?.stdout_is("")?.stderr_has(&["cannot write"]).map(drop)
}

#[test]
fn a_sweep_survives_grids_that_crash_hang_or_are_wrong() -> Result<()> {
    let (_run, [record]) = record(Device::Nvptx, "fragile", "")?;
    let statuses = |options: &str| -> Result<Vec<String>> {
        let options = format!("--json --threads 64 {options}");
        let report: Value =
            serde_json::from_str(&record.with(ferry("tune"), &options).succeed()?.stdout)?;
        let candidates = report["candidates"].as_array().into_iter().flatten();
        let mut statuses: Vec<_> = candidates
            .map(|it| {
                format!(
                    "{:02} {}",
                    it["teams"].as_u64().unwrap_or(0),
                    it["status"].as_str().unwrap_or("")
                )
            })
            .collect();
        statuses.sort();
        Ok(statuses)
    };
    assert_eq!(
        statuses("--teams 2,3,8")?,
        ["02 crashed", "03 verified", "08 wrong", "16 verified"]
    );
    assert_eq!(statuses("--teams 4,5 --timeout 3")?, ["04 timeout", "05 verified", "16 verified"]);
    Ok(())
}
