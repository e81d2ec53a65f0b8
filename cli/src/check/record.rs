//! Checking a recorded kernel.

use std::ops::Range;

use ferry_check::RecordedBlock;
use ferry_record::{Description, Source, Variable};
use ferry_runtime::mapping::SourceLocation;

/// Lets the checker, if it is asked for, watch this process replay the record `about`.
pub fn attach_to_replay(about: &Description) {
    let addresses = |bytes: Range<usize>| about.arena + bytes.start..about.arena + bytes.end;
    let mut blocks: Vec<_> = about
        .variables
        .iter()
        .map(|it: &Variable| RecordedBlock {
            extent: addresses(it.range()),
            name: it.name.as_deref(),
            mapped_at: it.mapped_at.as_ref().map_or(SourceLocation::UNKNOWN, lasting),
        })
        .collect();
    // LLVM's records do not say where one allocation ends and the next begins.
    if blocks.is_empty() {
        let extent = addresses(0..about.snapshot_bytes);
        blocks.push(RecordedBlock { extent, name: None, mapped_at: SourceLocation::UNKNOWN });
    }
    ferry_check::attach_to_replay(&blocks);
}

fn lasting(source: &Source) -> &'static SourceLocation {
    SourceLocation::intern(&source.file, &source.function, source.line, source.column)
}
