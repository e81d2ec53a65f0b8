//! Compares a device with a record's outputs, and holds neither in memory.

use std::ops::Range;

use super::difference::{Allowance, Comparison, Differ};
use super::global::LiveGlobal;
use crate::format::PartFile;
use crate::memory::Memory;
use crate::record::Saved;
use crate::{Description, Record, Result, VariableKind};

/// # Safety
/// The snapshot and the globals are on the device, and no work is using them.
pub unsafe fn compare(
    record: &Record,
    memory: &mut Memory,
    globals: &[LiveGlobal<'_>],
    allowance: &Allowance<'_>,
) -> Result<Comparison> {
    let (about, outputs) = (record.description(), record.outputs()?);
    let mut totals = Comparison::default();
    let mut walk = |file: &PartFile, range: Range<usize>, address, visit: Visit<'_>| {
        let mut recorded = Vec::new();
        // SAFETY: each range that is walked is part of the snapshot, or a global.
        unsafe {
            memory.read(address, range.len(), |offset, replayed| {
                recorded.resize(replayed.len(), 0);
                file.read_at(range.start + offset, &mut recorded)?;
                visit(offset, &mut recorded, replayed);
                Ok(())
            })
        }
    };

    // There may be a million variables, so only those in chunks that differ get a look of their own.
    let mut suspects: Vec<Range<usize>> = Vec::new();
    walk(&outputs.snapshot, 0..about.snapshot_bytes, about.arena, &mut |start, a, b| {
        suspects.extend((a != b).then_some(start..start + a.len()));
    })?;
    for (range, piece) in pieces(about) {
        let next = suspects.get(suspects.partition_point(|it| it.end <= range.start));
        if next.is_some_and(|suspect| suspect.start < range.end) {
            let (start, mut differ) =
                (range.start, Differ::new(allowance, &mut totals, range.len()));
            let address = about.arena + start;
            walk(&outputs.snapshot, range, address, &mut |at, a, b| differ.chunk(at, a, b))?;
            differ.finish(Some(start), || piece.name(about));
        }
    }
    for global in globals {
        let Saved { about, start, is_static, .. } = global.saved;
        let (file, noun) =
            if is_static { (&outputs.statics, "static") } else { (&outputs.globals, "global") };
        let Some(file) = file else { continue };
        let mut differ = Differ::new(allowance, &mut totals, about.bytes);
        walk(file, start..start + about.bytes, global.address, &mut |at, recorded, replayed| {
            global.translate(at, recorded);
            differ.chunk(at, recorded, replayed);
        })?;
        differ.finish(None, || format!("the {noun} `{}`", about.name));
    }
    Ok(totals)
}

/// Takes an offset, and the recorded and the replayed bytes there.
type Visit<'a> = &'a mut dyn FnMut(usize, &mut [u8], &[u8]);

/// A stretch of the snapshot. Gaps are compared too, since a kernel may write out of bounds.
#[derive(Clone, Copy)]
pub(super) enum Piece {
    Variable(usize),
    /// What lies before the variable at this index, or before the end.
    Gap(usize),
}

impl Piece {
    fn name(self, about: &Description) -> String {
        match self {
            Self::Variable(index) => about.name_of(&about.variables[index]),
            Self::Gap(_) if about.variables.is_empty() => "device memory".to_owned(),
            Self::Gap(0) => format!("the memory before {}", Self::Variable(0).name(about)),
            Self::Gap(next) => format!("the memory after {}", Self::Variable(next - 1).name(about)),
        }
    }
}

/// All of the snapshot but the runtime's scratch memory.
pub(super) fn pieces(about: &Description) -> impl Iterator<Item = (Range<usize>, Piece)> {
    let variables = &about.variables;
    let with_gap = move |index: usize| {
        let start = index.checked_sub(1).map_or(0, |before| variables[before].range().end);
        let variable = variables.get(index);
        let gap = start..variable.map_or(about.snapshot_bytes, |it| it.offset);
        let compared = variable.filter(|it| it.kind != VariableKind::Scratch);
        [Some((gap, Piece::Gap(index))), compared.map(|it| (it.range(), Piece::Variable(index)))]
    };
    (0..=variables.len()).flat_map(with_gap).flatten().filter(|(range, _)| !range.is_empty())
}
