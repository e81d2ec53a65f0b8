//! Constructs that name the caller's line, as a directive names its own.

use std::panic::Location;

use ferry_runtime::mapping::SourceLocation;
use ferry_runtime::{Construct, ConstructInfo, ConstructKind, Device, Result};

#[track_caller]
pub fn caller() -> &'static SourceLocation {
    let (caller, function) = (Location::caller(), SourceLocation::UNKNOWN.function);
    SourceLocation::intern(caller.file(), function, caller.line(), caller.column())
}

/// The construct for a call at `location`.
pub fn construct(
    device: &'static Device,
    kind: ConstructKind,
    location: &'static SourceLocation,
) -> Result<Construct> {
    device.construct(ConstructInfo { kind, location, nowait: false })
}
