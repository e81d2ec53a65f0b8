//! The JSON file: LLVM's keys, then ours.

mod read;

use std::collections::BTreeMap;

pub use read::read;
use serde::ser::SerializeMap;
use serde::{Deserialize, Serialize, Serializer};

use crate::hex::Hex;
use crate::{Description, Limits};

/// The format that this release writes. It changes only if an older release would misread a record.
pub const VERSION: u32 = 1;

/// What an input file was when it was written.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "PascalCase")]
pub struct Seal {
    pub size: usize,
    pub checksum: Hex,
}

/// By extension.
pub type Seals = BTreeMap<String, Seal>;

/// All that a JSON file holds.
#[derive(Debug)]
pub struct Document {
    /// 0 for a record of LLVM's.
    pub version: u32,
    /// The size of its snapshot is yet to be filled in.
    pub description: Description,
    pub seals: Seals,
}

pub fn write(description: &Description, seals: &Seals) -> Vec<u8> {
    let mut text = Vec::new();
    entries(description, seals, &mut serde_json::Serializer::pretty(&mut text))
        .expect("every key is a string, and a vector takes any bytes");
    text.push(b'\n');
    text
}

fn entries<S: Serializer>(it: &Description, seals: &Seals, json: S) -> Result<S::Ok, S::Error> {
    let pair = |limits: Option<Limits>| limits.map_or([0, 0], |limits| [limits.min, limits.max]);
    let words: Vec<u64> = it.argument_words().collect();
    let signed: Vec<i64> = words.iter().map(|word| word.cast_signed()).collect();
    let mut map = json.serialize_map(None)?;
    map.serialize_entry("Name", &it.kernel)?;
    map.serialize_entry("NumArgs", &words.len())?;
    map.serialize_entry("NumTeams", &it.grid.teams[0])?;
    map.serialize_entry("NumThreads", &it.grid.threads[0])?;
    map.serialize_entry("SharedMemorySize", &it.dynamic_shared_bytes)?;
    map.serialize_entry("LoopTripCount", &it.trip_count)?;
    map.serialize_entry("DeviceId", &it.device_index)?;
    map.serialize_entry("VAllocAddr", &it.arena.0.cast_signed())?;
    map.serialize_entry("VAllocSize", &it.arena_bytes)?;
    map.serialize_entry("TeamsLimits", &pair(it.team_limits))?;
    map.serialize_entry("ThreadsLimits", &pair(it.thread_limits))?;
    map.serialize_entry("ArgPtrs", &signed)?;
    map.serialize_entry("ArgOffsets", &vec![0; words.len()])?;

    map.serialize_entry("FormatVersion", &VERSION)?;
    map.serialize_entry("Origin", &it.origin)?;
    map.serialize_entry("Source", &it.source)?;
    map.serialize_entry("Launch", &it.launch)?;
    map.serialize_entry("Outcome", &it.outcome)?;
    map.serialize_entry("TimeNs", &it.nanoseconds)?;
    map.serialize_entry("TeamsYZ", &it.grid.teams[1..])?;
    map.serialize_entry("ThreadsYZ", &it.grid.threads[1..])?;
    map.serialize_entry("ArgSize", &it.arguments.len())?;
    map.serialize_entry("ArgWords", &Vec::from_iter(words.into_iter().map(Hex)))?;
    map.serialize_entry("Environment", &it.environment)?;
    map.serialize_entry("Files", seals)?;
    map.serialize_entry("Globals", &it.globals)?;
    map.serialize_entry("Statics", &it.statics)?;
    map.serialize_entry("Indirect", &it.indirect)?;
    map.serialize_entry("Unsaved", &it.unsaved)?;
    map.serialize_entry("Variables", &it.variables)?;
    map.end()
}
