//! The caller's line and a slice's name, in the lasting form that logs and profiles keep.

use std::collections::HashSet;
use std::hash::Hash;
use std::panic::Location;
use std::sync::{LazyLock, Mutex, PoisonError};

use ferry_runtime::mapping::{SourceLocation, Variable};
use ferry_runtime::{Construct, ConstructInfo, ConstructKind, Result};

use crate::Device;

type Known<T> = LazyLock<Mutex<HashSet<&'static T>>>;

/// One copy of each distinct value.
fn intern<T: Eq + Hash>(known: &Known<T>, value: T) -> &'static T {
    let mut known = known.lock().unwrap_or_else(PoisonError::into_inner);
    known.get(&value).copied().unwrap_or_else(|| {
        let value = &*Box::leak(Box::new(value));
        known.insert(value);
        value
    })
}

#[track_caller]
pub fn caller() -> &'static SourceLocation {
    static KNOWN: Known<SourceLocation> = LazyLock::new(Mutex::default);
    let caller = Location::caller();
    let (file, line, column) = (caller.file(), caller.line(), caller.column());
    intern(&KNOWN, SourceLocation { file, line, column, ..*SourceLocation::UNKNOWN })
}

pub fn variable(name: &'static str, declared: &SourceLocation) -> &'static Variable {
    static KNOWN: Known<Variable> = LazyLock::new(Mutex::default);
    intern(&KNOWN, Variable { declared: *declared, ..Variable::named(name) })
}

/// The construct for a call at `location`.
pub fn construct(
    device: Device,
    kind: ConstructKind,
    location: &'static SourceLocation,
) -> Result<Construct> {
    device.0.construct(ConstructInfo { kind, location, nowait: false })
}
