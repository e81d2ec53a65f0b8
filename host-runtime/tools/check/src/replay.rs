//! Checks a replayed kernel. Its memory comes from a record, and no directive maps it.

use std::ops::Range;

use ferry_runtime::Runtime;
use ferry_runtime::mapping::{SourceLocation, Variable};
use ferry_runtime::plugin::DeviceAddr;

use crate::checker::checker;
use crate::memory::state::VALID;
use crate::memory::{Block, Storage, Subject, shadow};
use crate::position::Position;
use crate::{attach_from_environment, explain};

/// How far outside a record's memory an access is still blamed on its first or last variable.
const MARGIN_BYTES: usize = 64 << 10;

/// A block of a record's memory.
#[derive(Clone, Debug)]
pub struct RecordedBlock<'a> {
    /// Its addresses.
    pub extent: Range<DeviceAddr>,
    /// As its clause has it.
    pub name: Option<&'a str>,
    /// The directive that mapped it.
    pub mapped_at: &'static SourceLocation,
}

/// As [`attach_from_environment`], for a process that replays a record with these `blocks`, which
/// are in order of address. All their bytes count as written.
pub fn attach_to_replay(blocks: &[RecordedBlock<'_>]) {
    extern "C" fn shut_down() {
        Runtime::get().shut_down(false);
    }

    if !attach_from_environment() {
        return;
    }
    // SAFETY: the handler is an ordinary function.
    unsafe { libc::atexit(shut_down) };
    let checker = &mut *checker();
    checker.host.is_replay = true;
    let extents: Vec<_> =
        blocks.iter().map(|it| it.extent.start.on_host().0..it.extent.end.on_host().0).collect();
    for (index, (block, extent)) in blocks.iter().zip(&extents).enumerate() {
        let before = index.checked_sub(1).map(|it| extents[it].end.midpoint(extent.start));
        let after = extents.get(index + 1).map(|next| extent.end.midpoint(next.start));
        let reach = before.unwrap_or(extent.start.saturating_sub(MARGIN_BYTES))
            ..after.unwrap_or(extent.end.saturating_add(MARGIN_BYTES));
        let variable = block.name.map_or(Variable::UNKNOWN, explain::variable_named);
        let mut subject = Subject::new(Storage::Mapped, variable, extent.clone());
        (subject.created, subject.ordinal) = (Position::directive(block.mapped_at), index);
        shadow::prepare(extent.clone(), VALID);
        checker.memory.insert(Block::new(subject, reach));
    }
}
