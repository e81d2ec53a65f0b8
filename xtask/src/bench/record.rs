//! Recording a launch with 1 GiB on the device, against plain `write` calls for the same bytes.

use std::fs;
use std::path::Path;
use std::process::Command;

use anyhow::{Result, ensure};
use ferry_builder::{files, status};

use super::measure::{alternate, figure};
use super::report::{Goal, Table, number};
use super::{Bench, offloaded};

const SNAPSHOT_BYTES: u64 = 1 << 30;

/// Each row's name, and how many snapshots it saves.
const ROWS: [(&str, u64); 2] = [("input_and_output", 2), ("input_only", 1)];

pub fn run(bench: &Bench) -> Result<()> {
    let program = bench.compile(&mut bench.host_compiler(), "record.c", "record")?;
    let folder = program.with_file_name("records");
    let mut figures = Table::new("Recording 1 GiB", &["Case", "Writing, s", "Recording, s"]);
    let mut goals = Table::of_goals("Recording 1 GiB: goals");
    for (name, snapshots) in ROWS.into_iter().filter(|(name, _)| bench.wants(name)) {
        status("Measuring", name);
        let writing = offloaded(&program, ["write", &snapshots.to_string()]);
        let mut recording = offloaded(&program, ["launch"]);
        recording.env("LIBOMPTARGET_RECORD", "1");
        recording.env("LIBOMPTARGET_RECORD_OUTPUT", (snapshots - 1).to_string());
        let extra = sample(&mut recording, "extra_kib", &folder, snapshots)? / 1024.0;
        let seconds = |run: &mut Command| sample(run, "seconds", &folder, snapshots);
        let times = alternate(bench.rounds, [writing, recording], seconds)?;
        figures.row(name, times.map(number));
        let ratio = times[1] / times[0];
        goals.goal(&format!("{name}, time over writing"), ratio, "x", Goal::AtMost(2.0));
        let memory = format!("{name}, peak memory beyond the snapshot");
        goals.goal(&memory, extra, " MiB", Goal::AtMost(100.0));
    }
    figures.print();
    goals.print();
    Ok(())
}

/// Takes a figure from a run in an empty `folder`, and proves that it wrote its snapshots there.
fn sample(run: &mut Command, name: &str, folder: &Path, snapshots: u64) -> Result<f64> {
    files::create_folder(folder)?;
    let value = figure(run.current_dir(folder).env("FERRY_DEVICE", "host"), name);
    let sizes = files::walk(folder)?.into_iter().filter_map(|file| file.metadata().ok());
    let written = sizes.filter(|file| file.len() == SNAPSHOT_BYTES).count() as u64;
    fs::remove_dir_all(folder)?;
    ensure!(
        value.is_err() || written == snapshots,
        "{written} of {snapshots} snapshots were written"
    );
    value
}
