//! Reads a JSON file, however an editor or a script has rewritten it.

use std::collections::BTreeMap;
use std::path::Path;

use ferry_runtime::plugin::{DeviceAddr, Grid};
use serde::Deserialize;
use serde_json::{Map, Value};

use super::{Document, VERSION};
use crate::description::{Indirect, KERNEL_VARIABLES};
use crate::hex::Hex;
use crate::memory::WORD_BYTES;
use crate::{Description, Error, Limits, Result, Variable};

/// The addresses of an x86-64 process, and more than any device has.
const MAX_ARENA_BYTES: usize = 1 << 47;

/// No driver takes more than 32 KiB.
const MAX_ARGUMENTS: usize = 1 << 13;

/// Each word of a virtual table costs memory at replay.
const MAX_TABLE_BYTES: usize = 16 << 20;

pub fn read(path: &Path, bytes: &[u8]) -> Result<Document> {
    let invalid = |cause: &dyn ToString| Error::read("invalid JSON file", path, cause.to_string());
    let value = match utf16(bytes) {
        Some(text) => serde_json::from_str(&text),
        None => serde_json::from_slice(bytes.strip_prefix(b"\xef\xbb\xbf").unwrap_or(bytes)),
    };
    let Value::Object(keys) = value.map_err(|cause| invalid(&cause))? else {
        return Err(invalid(&"it holds no JSON object"));
    };
    let object = Object { path, keys };
    let version = object.version()?;
    let description = object.description()?;
    object.check(&description)?;
    Ok(Document { version, description, seals: object.extra("Files")? })
}

/// The text, if its BOM says that it is UTF-16, as PowerShell writes it.
fn utf16(bytes: &[u8]) -> Option<String> {
    let (mark, units) = bytes.as_chunks::<2>().0.split_first()?;
    let unit = match mark {
        [0xff, 0xfe] => u16::from_le_bytes,
        [0xfe, 0xff] => u16::from_be_bytes,
        _ => return None,
    };
    Some(String::from_utf16_lossy(&Vec::from_iter(units.iter().copied().map(unit))))
}

struct Object<'a> {
    path: &'a Path,
    keys: Map<String, Value>,
}

impl Object<'_> {
    fn version(&self) -> Result<u32> {
        if self.keys.contains_key("BumpAllocVAStart") {
            return Err(self.invalid(
                "it is a record of LLVM 22 or older, which does not hold the kernel's arguments\n\
                 help: record the kernel again with `ferry record`",
            ));
        }
        match self.keys.get("FormatVersion").map_or(Ok(0), |_| self.integer("FormatVersion"))? {
            version @ 0..=VERSION => Ok(version),
            version => Err(self.invalid(format_args!(
                "its FormatVersion is {version}, and this Ferry reads up to {VERSION}\n\
                 help: replay it with the Ferry that recorded it, or a newer one"
            ))),
        }
    }

    /// Keys are read in the order of LLVM's tool, so that the first complaint is the same.
    fn description(&self) -> Result<Description> {
        let (teams, threads) = (self.integer("NumTeams")?, self.integer("NumThreads")?);
        let dynamic_shared_bytes = self.integer("SharedMemorySize")?;
        let device_index = self.integer("DeviceId")?;
        let argument_count = self.integer("NumArgs")?;
        let arena_bytes = self.integer("VAllocSize")?;
        let trip_count = self.word("LoopTripCount")?;
        let arena = DeviceAddr(self.word("VAllocAddr")?);
        let kernel = self.required("string", "Name", |name| Some(name.as_str()?.to_owned()))?;
        let [team_limits, thread_limits] = self.limits()?;
        let extents = |x, key| -> Result<[u32; 3]> {
            let [y, z] = self.extra::<Option<_>>(key)?.unwrap_or([1, 1]);
            Ok([x, y, z])
        };
        let mut environment: BTreeMap<String, String> = self.extra("Environment")?;
        environment.retain(|name, value| {
            KERNEL_VARIABLES.contains(&name.as_str()) && !value.contains('\0')
        });
        Ok(Description {
            kernel,
            arguments: self.arguments(argument_count)?,
            source: self.extra("Source")?,
            launch: self.extra("Launch")?,
            origin: self.extra("Origin")?,
            device_index,
            grid: Grid {
                teams: extents(teams, "TeamsYZ")?,
                threads: extents(threads, "ThreadsYZ")?,
            },
            team_limits,
            thread_limits,
            dynamic_shared_bytes,
            trip_count,
            arena,
            arena_bytes,
            snapshot_bytes: 0,
            variables: self.extra("Variables")?,
            globals: self.extra("Globals")?,
            statics: self.extra("Statics")?,
            environment,
            outcome: self.extra("Outcome")?,
            nanoseconds: self.extra("TimeNs")?,
            indirect: self.extra("Indirect")?,
            unsaved: self.extra("Unsaved")?,
        })
    }

    fn limits(&self) -> Result<[Option<Limits>; 2]> {
        let count = |value: &Value| u32::try_from(integer(value)?).ok();
        let (teams, threads) =
            (self.array("TeamsLimits", count)?, self.array("ThreadsLimits", count)?);
        let (Ok(teams), Ok(threads)) = (teams[..].try_into(), threads[..].try_into()) else {
            let summary = "TeamsLimits and ThreadsLimits must have a min and max";
            return Err(self.error(summary, format_args!("they are {teams:?} and {threads:?}")));
        };
        let limits = |key, [min, max]: [u32; 2]| match (min, max) {
            (0, 0) => Ok(None),
            (1.., _) if min <= max => Ok(Some(Limits { min, max })),
            _ => Err(self.error(
                format_args!("{key} min and max are inconsistent"),
                format_args!("they are {min} and {max}"),
            )),
        };
        Ok([limits("TeamsLimits", teams)?, limits("ThreadsLimits", threads)?])
    }

    fn arguments(&self, count: usize) -> Result<Vec<u8>> {
        let (values, offsets) = (self.array("ArgPtrs", integer)?, self.array("ArgOffsets", word)?);
        if count > MAX_ARGUMENTS || values.len() != count || offsets.len() != count {
            return Err(self.invalid(format_args!(
                "NumArgs is {count}, ArgPtrs has {} and ArgOffsets {}; they must agree, and be at \
                 most {MAX_ARGUMENTS}",
                values.len(),
                offsets.len()
            )));
        }
        let exact: Vec<Hex> = self.extra("ArgWords")?;
        let mut bytes = Vec::new();
        for (index, (value, offset)) in values.into_iter().zip(offsets).enumerate() {
            // Many JSON tools round each number to a double, which would change a `double` argument.
            let was_rounded = |Hex(word): &&Hex| word.cast_signed() as f64 == value as f64;
            let is_small = value.unsigned_abs() < 1 << f64::MANTISSA_DIGITS;
            let exact = exact.get(index).filter(was_rounded).filter(|_| !is_small);
            let value = exact.map_or(value as u64, |Hex(word)| *word);
            bytes.extend(value.wrapping_add(offset).to_ne_bytes());
        }
        match self.extra::<Option<usize>>("ArgSize")? {
            Some(size) if size.div_ceil(WORD_BYTES) == count => bytes.truncate(size),
            Some(size) => {
                return Err(self.invalid(format_args!("ArgSize is {size}, for {count} arguments")));
            }
            None => {}
        }
        Ok(bytes)
    }

    /// Checks what the description can check by itself.
    fn check(&self, it: &Description) -> Result<()> {
        let Description { arena, arena_bytes, grid, .. } = *it;
        let in_range = arena.0.checked_add(arena_bytes as u64).is_some();
        let mut names = it.indirect.iter().map(|entry| &entry.name).chain([&it.kernel]);
        let tables = it.indirect.iter().filter_map(|entry| entry.table_size);
        let is_tangled = |pair: &[Variable]| pair[0].range().end > pair[1].offset;
        let wraps = |entry: &Indirect| entry.host_address.0.checked_add(MAX_TABLE_BYTES).is_none();
        Err(self.invalid(if arena.is_null() {
            "VAddr cannot be null when replaying, and VAllocAddr is 0".to_owned()
        } else if !(1..=MAX_ARENA_BYTES).contains(&arena_bytes) || !in_range {
            format!("VAllocSize is {arena_bytes}, which no device can reserve at {arena}")
        } else if grid.teams.contains(&0) || grid.threads.contains(&0) {
            format!("its grid is empty: {:?} teams of {:?} threads", grid.teams, grid.threads)
        } else if names.any(|name| name.is_empty() || name.contains('\0')) {
            "a Name is empty, or holds a NUL".to_owned()
        } else if tables.fold(0, usize::saturating_add) > MAX_TABLE_BYTES {
            format!("the tables in Indirect have more than {MAX_TABLE_BYTES} bytes")
        } else if it.indirect.iter().any(wraps) {
            "a HostAddress in Indirect is none that a process can have".to_owned()
        } else if it.variables.windows(2).any(is_tangled) {
            "its Variables overlap, or are not in order of Offset".to_owned()
        } else {
            return Ok(());
        }))
    }

    fn integer<T: TryFrom<i128>>(&self, key: &str) -> Result<T> {
        self.required("integer", key, |value| integer(value)?.try_into().ok())
    }

    fn word(&self, key: &str) -> Result<u64> {
        self.required("integer", key, word)
    }

    fn array<T>(&self, key: &str, element: impl Fn(&Value) -> Option<T>) -> Result<Vec<T>> {
        let read = |value| {
            let summary = format!("failed to read an integer from JSON array {key}");
            element(value).ok_or_else(|| self.error(summary, found(value)))
        };
        self.required("array", key, Value::as_array)?.iter().map(read).collect()
    }

    fn required<'s, T>(
        &'s self,
        kind: &str,
        key: &str,
        convert: impl FnOnce(&'s Value) -> Option<T>,
    ) -> Result<T> {
        let value = self.keys.get(key);
        value.and_then(convert).ok_or_else(|| {
            let cause = value.map_or("it has no such key".to_owned(), found);
            self.error(format_args!("failed to read JSON {kind} {key}"), cause)
        })
    }

    /// One of our own keys, any of which may be absent.
    fn extra<T: for<'de> Deserialize<'de> + Default>(&self, key: &str) -> Result<T> {
        let Some(value) = self.keys.get(key) else { return Ok(T::default()) };
        let summary = format_args!("failed to read JSON value {key}");
        T::deserialize(value).map_err(|cause| self.error(summary, format_args!("{cause}")))
    }

    fn invalid(&self, cause: impl ToString) -> Error {
        self.error("invalid JSON file", cause)
    }

    fn error(&self, summary: impl ToString, cause: impl ToString) -> Error {
        Error::read(summary, self.path, cause)
    }
}

fn found(value: &Value) -> String {
    format!("{:.60} is of the wrong type, or out of range", value.to_string())
}

/// A whole number that fits 64 bits, signed or not. It may be written as `1e3` or `128.0`.
fn integer(value: &Value) -> Option<i128> {
    let number = value.as_number()?;
    let whole = || number.as_f64().filter(|float| float.fract() == 0.0).map(|float| float as i128);
    let range = i128::from(i64::MIN)..=i128::from(u64::MAX);
    number.as_i128().or_else(whole).filter(|whole| range.contains(whole))
}

fn word(value: &Value) -> Option<u64> {
    integer(value).map(|whole| whole as u64)
}
