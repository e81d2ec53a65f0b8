//! One event of a timeline.

use std::borrow::Cow;

use ferry_counters::Counters;
use serde::Deserialize;

use crate::{Place, Process};

/// One event. Fields that it lacks are empty.
#[derive(Debug, Default, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct Event<'a> {
    /// `X` if it lasts, `i` for a moment, `C` for a counter, `M` for a name.
    #[serde(rename = "ph")]
    pub phase: &'a str,
    /// Such as `kernel` or `copy`.
    #[serde(rename = "cat")]
    pub category: &'a str,
    /// What it is called.
    #[serde(borrow)]
    pub name: Cow<'a, str>,
    /// Tells its process from the others in the file.
    #[serde(rename = "pid")]
    pub process: u64,
    /// Tells its track from the others of the process.
    #[serde(rename = "tid")]
    pub track: u64,
    /// When it began, in microseconds.
    #[serde(rename = "ts")]
    pub start: f64,
    /// How long it lasted, in microseconds.
    #[serde(rename = "dur")]
    pub duration: f64,
    /// Its details.
    #[serde(borrow, rename = "args")]
    pub arguments: Arguments<'a>,
}

/// The details of an event.
#[derive(Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
#[non_exhaustive]
pub struct Arguments<'a> {
    /// The name that a track, process or device gets.
    #[serde(borrow)]
    pub name: Cow<'a, str>,
    /// The device's number.
    pub device: u32,
    /// The directive's file.
    #[serde(borrow)]
    pub file: Cow<'a, str>,
    /// Its line.
    pub line: u32,
    /// Its function.
    #[serde(borrow)]
    pub function: Cow<'a, str>,
    /// What is copied, as its clause has it.
    #[serde(borrow)]
    pub variable: Cow<'a, str>,
    /// Such as `to-device`.
    pub direction: &'a str,
    /// The size of a copy, or the value of a counter.
    pub bytes: u64,
    /// A kernel's teams.
    pub teams: u64,
    /// The threads in each.
    pub threads: u64,
    #[serde(borrow)]
    pub(crate) declared: Cow<'a, str>,
    #[serde(borrow)]
    pub(crate) caller_file: Cow<'a, str>,
    pub(crate) caller_line: u32,
    pub(crate) construct: &'a str,
    pub(crate) purpose: &'a str,
    pub(crate) plugin: &'a str,
    pub(crate) address: OnDevice,
    pub(crate) host: Host,
    pub(crate) source: Option<OnDevice>,
    pub(crate) source_device: u32,
    pub(crate) sample: Option<u64>,
    pub(crate) before: Option<u64>,
    pub(crate) hash: Option<u64>,
    pub(crate) uses: Vec<OnDevice>,
    pub(crate) ns: u64,
    pub(crate) deleted: u8,
    #[serde(borrow)]
    pub(crate) program: Cow<'a, str>,
    #[serde(borrow)]
    pub(crate) host_name: Cow<'a, str>,
    pub(crate) rank: Option<u32>,
    pub(crate) id: u32,
    pub(crate) evidence: bool,
    pub(crate) failed: bool,
    pub(crate) counts: Option<Box<Counters>>,
}

/// An address in the profiled program.
#[derive(Clone, Copy, Debug, Default, Deserialize, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct Host(pub u64);

/// An address on one of its devices.
#[derive(Clone, Copy, Debug, Default, Deserialize, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct OnDevice(pub u64);

impl Host {
    pub fn plus(self, bytes: u64) -> Self {
        Self(self.0.saturating_add(bytes))
    }
}

impl OnDevice {
    pub fn plus(self, bytes: u64) -> Self {
        Self(self.0.saturating_add(bytes))
    }
}

impl Event<'_> {
    pub(crate) fn nanoseconds(&self) -> u64 {
        (self.duration * 1e3).round() as u64
    }

    /// Even without `-g`, a kernel's name has its function and line.
    pub(crate) fn place_of_kernel(&self) -> Place {
        let place = self.arguments.place();
        match self.name.rsplit_once("_l").filter(|_| place.line.is_none()) {
            Some((symbol, line)) => {
                let function = given(&ferry_symbols::demangle(symbol));
                Place { file: None, line: line.parse().ok(), function }
            }
            None => place,
        }
    }
}

impl Arguments<'_> {
    pub(crate) fn place(&self) -> Place {
        let line = Some(self.line).filter(|&line| line != 0);
        Place { file: given(&self.file), line, function: given(&self.function) }
    }

    /// What the event that names a process says of it.
    pub(crate) fn process(&self) -> Process {
        Process {
            program: self.program.to_string(),
            rank: self.rank,
            host: self.host_name.to_string(),
            id: self.id,
            has_evidence: self.evidence,
            ..Process::default()
        }
    }
}

/// The text of a field, unless the event lacks it.
pub(crate) fn given(text: &str) -> Option<String> {
    (!text.is_empty()).then(|| text.to_owned())
}
