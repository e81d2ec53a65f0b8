//! The `FERRY_VGPU_*` variables.

use std::ops::RangeInclusive;
use std::thread;

use ferry_settings::{read, reject};

#[derive(Clone, Copy, Debug)]
pub struct Settings {
    pub devices: usize,
    /// Teams that run at once.
    pub cores: usize,
    /// Shuffles the order of threads and teams.
    pub seed: Option<u64>,
    /// Whether no kernel is to be split at its stops.
    pub wants_fibers: bool,
}

impl Settings {
    pub fn from_environment() -> Self {
        Self {
            devices: read_within("FERRY_VGPU_DEVICES", 1..=64).unwrap_or(1),
            cores: read_within("FERRY_VGPU_CORES", 1..=1024)
                .unwrap_or_else(|| thread::available_parallelism().map_or(1, usize::from)),
            seed: read("FERRY_VGPU_SEED"),
            wants_fibers: read("FERRY_VGPU_FIBERS").unwrap_or(false),
        }
    }
}

fn read_within(name: &str, range: RangeInclusive<usize>) -> Option<usize> {
    let value = read(name)?;
    if !range.contains(&value) {
        let forms = format!("a number from {} to {}", range.start(), range.end());
        reject(name, &value.to_string(), &forms);
        return None;
    }
    Some(value)
}
