//! The `LIBOMPTARGET_AMDGPU_*` variables.

use std::time::Duration;

use ferry_plugin_common::default_grid;
use ferry_settings::{ByteSize, read, reject};

/// Each signal that can wake a thread takes one of the 4096 events that a process may have.
const MAX_INITIAL_SIGNALS: u32 = 2048;

pub struct Settings {
    pub queues: u32,
    pub queue_packets: u32,
    pub tracks_busy_queues: bool,
    pub initial_signals: u32,
    pub busy_wait: Duration,
    pub max_staged_bytes: usize,
    pub uses_all_copy_engines: bool,
}

impl Settings {
    pub fn from_environment() -> Self {
        let staged = read("LIBOMPTARGET_AMDGPU_MAX_ASYNC_COPY_BYTES");
        let signals = read("LIBOMPTARGET_AMDGPU_NUM_INITIAL_HSA_SIGNALS").unwrap_or(0u32);
        let microseconds = read("LIBOMPTARGET_AMDGPU_STREAM_BUSYWAIT").unwrap_or(2_000_000);
        Self {
            queues: count("LIBOMPTARGET_AMDGPU_NUM_HSA_QUEUES", 4),
            queue_packets: count("LIBOMPTARGET_AMDGPU_HSA_QUEUE_SIZE", 512),
            tracks_busy_queues: read("LIBOMPTARGET_AMDGPU_HSA_QUEUE_BUSY_TRACKING").unwrap_or(true),
            initial_signals: signals.min(MAX_INITIAL_SIGNALS),
            busy_wait: Duration::from_micros(microseconds),
            max_staged_bytes: staged.map_or(1 << 20, |ByteSize(bytes)| bytes as usize),
            uses_all_copy_engines: read("LIBOMPTARGET_AMDGPU_USE_MULTIPLE_SDMA_ENGINES")
                .unwrap_or(false),
        }
    }
}

pub fn teams_per_compute_unit() -> u32 {
    count("LIBOMPTARGET_AMDGPU_TEAMS_PER_CU", default_grid::AMD_TEAMS_PER_UNIT)
}

fn count(name: &str, default: u32) -> u32 {
    let value = read(name);
    if value == Some(0) {
        reject(name, "0", "a whole number from 1 up");
    }
    value.filter(|&value| value > 0).unwrap_or(default)
}
