//! Recording, `ferry replay` and `ferry tune`.

mod damage;
mod recording;
mod replaying;
mod tuning;

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Result, bail};
use ferry_builder::files;
use ferry_tests::{
    Binary, Build, Device, Execution, Finish, Outcome, Status, command, ferry, prefix,
};
use serde_json::Value;
use tempfile::TempDir;

const PREFIX: &str = "[llvm-omp-kernel-replay] ";
const VERIFIED: &str = r"^\[llvm-omp-kernel-replay\] Replay done, device memory verified$";

fn scenes(device: Device) -> Result<Binary> {
    Build::new("record/support/scenes.c", device).compile()
}

/// A run of one scene under `ferry record` with `options`.
fn recording(device: Device, scene: &str, options: &str) -> Result<Execution> {
    let mut record = ferry("record");
    record.args(options.split_whitespace()).arg("--");
    let mut run = scenes(device)?.run_under(record)?;
    run.args([scene]);
    Ok(run)
}

/// The `N` records of a scene, and the run whose folder holds them.
fn record<const N: usize>(
    device: Device,
    scene: &str,
    options: &str,
) -> Result<(Execution, [Record; N])> {
    let mut run = recording(device, scene, options)?;
    run.succeed()?;
    let records = Record::all_in(run.folder())?;
    Ok((run, records))
}

/// The JSON file of a record.
#[derive(Debug)]
struct Record(PathBuf);

impl Record {
    /// In order of source line, and then of launch.
    fn all_in<const N: usize>(folder: &Path) -> Result<[Self; N]> {
        let mut files = files::walk(folder)?;
        files.retain(|file| file.extension().is_some_and(|end| end == "json"));
        let mut records: Vec<_> = files.into_iter().map(Self).collect();
        records.sort_by_cached_key(|record| {
            let keys = record.keys();
            let line = keys["Name"].as_str().and_then(|it| it.rsplit_once("_l")?.1.parse().ok());
            (line.unwrap_or(0u32), keys["Launch"].as_u64())
        });
        records.try_into().or_else(|found| bail!("expected {N} records, but found {found:?}"))
    }

    /// A copy of the committed record.
    fn fixture() -> Result<(TempDir, Self)> {
        let folder = tempfile::tempdir()?;
        for file in files::walk(&ferry_tests::source_path("tests/fixtures/record-v1"))? {
            fs::copy(&file, folder.path().join(file.file_name().unwrap_or_default()))?;
        }
        let record = Self(folder.path().join("record.json"));
        Ok((folder, record))
    }

    fn keys(&self) -> Value {
        serde_json::from_slice(&fs::read(&self.0).expect("it is there")).expect("it is JSON")
    }

    fn part(&self, extension: &str) -> PathBuf {
        self.0.with_extension(extension)
    }

    fn edit(&self, extension: &str, change: impl FnOnce(&mut Vec<u8>)) -> Result<()> {
        let mut bytes = fs::read(self.part(extension))?;
        change(&mut bytes);
        Ok(fs::write(self.part(extension), bytes)?)
    }

    fn edit_keys(&self, change: impl FnOnce(&mut Value)) -> Result<()> {
        let mut keys = self.keys();
        change(&mut keys);
        Ok(fs::write(&self.0, keys.to_string())?)
    }

    /// Where the variable called `name` is in the snapshot.
    fn offset_of(&self, name: &str) -> usize {
        let keys = self.keys();
        let found =
            keys["Variables"].as_array().into_iter().flatten().find(|it| it["Name"] == name);
        found.and_then(|it| it["Offset"].as_u64()).expect("the record has it") as usize
    }

    /// The `int` called `count` in a snapshot.
    fn count(&self, extension: &str) -> Result<i32> {
        Ok(i32::from_ne_bytes(
            fs::read(self.part(extension))?[self.offset_of("count")..][..4].try_into()?,
        ))
    }

    /// Adds `options` and the record to a command, and picks the device that needs no driver.
    fn with(&self, mut command: Command, options: &str) -> Command {
        let plugin = if self.part("bc").exists() { "vgpu" } else { "host" };
        command.env("FERRY_DEVICE", plugin).args(options.split_whitespace()).arg(&self.0);
        command
    }

    fn replay(&self, options: &str) -> Command {
        self.with(command(prefix().bin().join("llvm-omp-kernel-replay")), options)
    }

    fn verifies(&self, options: &str) -> Result<Outcome> {
        self.replay(&format!("--verify {options}")).succeed()?.stdout_has(&[VERIFIED])
    }

    /// Checks that replay fails with these patterns, and that every line has the prefix.
    fn fails(&self, options: &str, patterns: &[&str]) -> Result<Outcome> {
        let outcome =
            self.replay(options).finish()?.ended(Status::Code(1))?.stderr_has(patterns)?;
        assert!(outcome.stderr.lines().all(|line| line.starts_with(PREFIX)), "{outcome}");
        Ok(outcome)
    }

    /// Checks the whole of the message for a grid that is out of limits.
    fn refuses(&self, what: &str, count: u32, [min, max]: [u32; 2]) -> Result<()> {
        let expected = format!(
            "{PREFIX}Error: number of {what} ({count}) is out of the allowed limits \
             (min,max: {min},{max})\n"
        );
        assert_eq!(self.fails(&format!("--num-{what}={count}"), &[])?.stderr, expected);
        Ok(())
    }

    /// What holds for any `teams distribute parallel for` without clauses, on sm_90.
    fn verifies_on_other_grids(&self) -> Result<()> {
        for (teams, threads) in [(0, 0), (1, 1), (2, 32), (32, 64)] {
            self.verifies(&format!("--num-teams={teams} --num-threads={threads}"))?.quiet()?;
        }
        self.refuses("threads", 129, [1, 128])
    }
}
