//! What `ferry replay` and `ferry tune` share: which record, on which device, and what counts as equal.

use std::path::{Path, PathBuf};
use std::{env, fs};

use anyhow::{Result, bail};
use clap::{Args, ValueEnum, ValueHint};
use ferry_plugin::Grid;
use ferry_record::{FloatType, Record, Replay, ReplayOptions, Tolerance};
use ferry_settings::Setting;

use crate::launch::RuntimeOptions;

#[derive(Args)]
pub struct Setup {
    /// The record's JSON file, or a folder that holds just one
    #[arg(value_name = "FILE.json", value_hint = ValueHint::FilePath)]
    file: PathBuf,
    /// Allow numbers of teams and threads that the program's clauses do not
    #[arg(long)]
    ignore_limits: bool,
    /// The device's index within its plugin; -1 is as recorded
    #[arg(long, value_name = "N", default_value = "-1", value_parser = number::<i32>)]
    #[arg(allow_negative_numbers = true)]
    device_id: i32,
    /// Compile the recorded bitcode again, in place of loading the recorded native code
    #[arg(long)]
    load_bitcode: bool,
    /// Let floating-point numbers differ by this fraction, such as 1e-12, as reordered sums do
    #[arg(long, value_name = "FRACTION", value_parser = fraction)]
    tolerance: Option<f64>,
    /// The type of those numbers [default: told from each variable's contents]
    #[arg(long, value_name = "TYPE", ignore_case = true)]
    float_type: Option<Precision>,
    /// Go on although memory holds addresses of device functions or globals, which have moved
    #[arg(long)]
    ignore_addresses: bool,
    #[command(flatten, next_help_heading = "Runtime options")]
    runtime: RuntimeOptions,
}

#[derive(Clone, Copy, ValueEnum)]
enum Precision {
    #[value(alias = "f32", alias = "single")]
    Float,
    #[value(alias = "f64")]
    Double,
}

/// Reads a number as a variable would be read, in decimal or hex.
pub fn number<T: Setting>(text: &str) -> Result<T, String> {
    ferry_settings::parse(text).ok_or_else(|| format!("use {}", T::forms()))
}

/// Takes Fortran's `1d-12` too.
fn fraction(text: &str) -> Result<f64, &'static str> {
    let fraction = text.trim().replace(['d', 'D'], "e").parse().ok();
    fraction.filter(|it| (0.0..1.0).contains(it)).ok_or("use a fraction below 1, such as 1e-12")
}

impl Setup {
    pub fn open(&self) -> Result<Record> {
        let file = if self.file.is_dir() { &only_record(&self.file)? } else { &self.file };
        Ok(Record::open(file)?)
    }

    pub fn check_limits(&self, record: &Record, grid: Grid) -> Result<()> {
        if !self.ignore_limits {
            record.description().check_limits(grid)?;
        }
        Ok(())
    }

    pub fn tolerance(&self) -> Tolerance {
        let mut tolerance = self.tolerance.map_or(Tolerance::EXACT, Tolerance::relative);
        tolerance.float_type = self.float_type.map(|precision| match precision {
            Precision::Float => FloatType::Single,
            Precision::Double => FloatType::Double,
        });
        tolerance
    }

    /// Gives this process the variables of the options, and those of the record that it lacks.
    /// Call it while there is one thread, and before the runtime starts.
    fn set_variables(&self, record: &Record) {
        let recorded = record.description().environment.iter();
        let recorded = recorded.map(|(name, value)| (name.as_str(), value.as_str()));
        let missing = recorded.filter(|(name, _)| ferry_settings::read_text(name).is_none());
        for (name, value) in Vec::from_iter(missing.chain(self.runtime.variables())) {
            // SAFETY: no other thread exists to read the environment.
            unsafe { env::set_var(name, value) };
        }
    }

    /// Loads `record` on its device. Call it before any thread is started.
    pub fn start<'r>(&self, record: &'r Record) -> Result<Replay<'r>> {
        self.set_variables(record);
        crate::check::attach_to_replay(record.description());
        let mut options = ReplayOptions::default();
        options.device = self.device_id.try_into().ok();
        options.load_bitcode = self.load_bitcode;
        options.ignore_addresses = self.ignore_addresses;
        // SAFETY: the user has asked for this code to be run, and the process does nothing else.
        Ok(unsafe { Replay::new(record, &options) }?)
    }
}

fn only_record(folder: &Path) -> Result<PathBuf> {
    let files = fs::read_dir(folder).into_iter().flatten().flatten().map(|entry| entry.path());
    let is_record = |file: &PathBuf| {
        file.extension().is_some_and(|end| end == "json")
            && file.with_extension("record_input").exists()
    };
    let mut records: Vec<_> = files.filter(is_record).collect();
    if let [only] = &records[..] {
        return Ok(only.clone());
    }
    records.sort();
    let line = |path: &PathBuf| {
        let kernel = Record::open(path).map(|record| record.description().kernel.clone());
        format!("\n{}: {}", path.display(), kernel.unwrap_or("damaged".into()))
    };
    bail!(
        "failed read the kernel info JSON file\n{} is a folder with {} records, not one{}",
        folder.display(),
        records.len(),
        String::from_iter(records.iter().take(20).map(line))
    )
}
