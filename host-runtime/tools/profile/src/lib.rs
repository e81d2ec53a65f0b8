//! `LIBOMPTARGET_PROFILE`: a timeline in Chrome's trace format, written while the program runs.
//!
//! - The file is mapped, and is whole JSON after every event. So there is nothing to flush, no
//!   signal to catch, and even `SIGKILL` loses no finished event.
//! - Each event is one line. What repeats from one run of a directive to the next is formatted once.
//! - This crate only records. With `FERRY_PROFILE_ADVICE` it adds the evidence that `ferry-advice`
//!   needs, and that crate draws the conclusions from the file. With `FERRY_PROFILE_COUNTERS` it adds
//!   the counts of `ferry-counters`.

mod evidence;
mod file;
mod line;
mod timeline;
mod writer;

use ferry_counters::{Counter, Coverage};
use ferry_os::lock;
use ferry_runtime::attach_profiler;
use ferry_settings::{Setting, stderr};

use evidence::Evidence;
use timeline::Timeline;

const FILE_VARIABLE: &str = "LIBOMPTARGET_PROFILE";

/// How closely copies are compared, or kernels counted.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Effort {
    Off,
    /// In full while that is cheap, and otherwise by a sample.
    On,
    /// In full.
    Exact,
}

impl Setting for Effort {
    fn forms() -> String {
        "on, off or exact".to_owned()
    }

    fn parse(text: &str) -> Option<Self> {
        match text {
            "exact" => Some(Self::Exact),
            _ => bool::parse(text).map(|on| if on { Self::On } else { Self::Off }),
        }
    }
}

/// Starts the timeline, if the environment names a file.
pub fn attach_from_environment() {
    let Some(pattern) = ferry_settings::read_path(FILE_VARIABLE) else { return };
    let advice = ferry_settings::read("FERRY_PROFILE_ADVICE").unwrap_or(Effort::Off);
    let granularity = ferry_settings::read::<u64>("LIBOMPTARGET_PROFILE_GRANULARITY");
    let granularity = granularity.map(|microseconds| microseconds.saturating_mul(1000));
    let counter = match ferry_settings::read("FERRY_PROFILE_COUNTERS").unwrap_or(Effort::Off) {
        Effort::Off => None,
        Effort::On => Some(Counter::attach(Coverage::Sampled)),
        Effort::Exact => Some(Counter::attach(Coverage::Exact)),
    };
    match Timeline::start(pattern, granularity, advice != Effort::Off, counter) {
        Ok(timeline) if advice == Effort::Off => attach_profiler(Box::leak(Box::new(timeline))),
        Ok(timeline) => {
            attach_profiler(Box::leak(Box::new(Evidence::new(timeline, advice == Effort::Exact))));
        }
        Err(error) => stderr::warn(error),
    }
}
