//! What calls of the memory routines do wrong.

use std::ops::Range;

use ferry_runtime::Misuse;

use super::blocks::{freed, freed_twice, outside};
use crate::memory::Subject;
use crate::position::Position;
use crate::report::{Entry, Kind};

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Direction {
    Read,
    Write,
}

/// A copy or fill of `range` that is not wholly in a live block.
pub fn bad_copy(
    subject: &Subject,
    range: &Range<usize>,
    direction: Direction,
    place: &Position,
) -> Entry {
    let kind = if subject.freed.is_some() { Kind::UseAfterFree } else { Kind::OutOfBounds };
    let mut entry = Entry::new(kind, place.locate());
    let (name, verb) =
        (entry.about(subject), if direction == Direction::Read { "reads" } else { "writes" });
    entry.caused_by(place);
    let label = format!("{verb} {}", entry.at_offsets(&subject.offsets(range), 0));
    let (message, help) = match kind {
        Kind::UseAfterFree => freed(&mut entry, &format!("a copy {verb} {name}"), subject),
        _ => outside(&mut entry, &format!("a copy {verb}"), &name, subject, 0),
    };
    entry.says(message, label, help)
}

pub fn double_free(subject: &Subject, place: &Position) -> Entry {
    let mut entry = freed_twice(Entry::new(Kind::DoubleFree, place.locate()), subject);
    entry.caused_by(place);
    entry
}

/// `complaint` is the runtime's own, with its `help:` line.
pub fn invalid_free(complaint: &str, place: &Position) -> Entry {
    let (message, help) = complaint.split_once("\nhelp: ").unwrap_or((complaint, ""));
    let mut entry = Entry::new(Kind::InvalidFree, place.locate());
    entry.caused_by(place);
    entry.says(message, "freed here", help)
}

pub fn misuse(misuse: &Misuse, place: &Position) -> Entry {
    let mut entry = Entry::new(Kind::ApiError, place.locate());
    entry.caused_by(place);
    entry.says(&misuse.message, "called here", &misuse.help)
}

pub fn leak(subject: &Subject) -> Entry {
    let mut entry = Entry::new(Kind::MemoryLeak, subject.created.locate());
    let name = entry.about(subject);
    entry.caused_by(&subject.created);
    entry.is_note = true;
    let label = format!("this allocates {} bytes", subject.extent.len());
    entry.says(
        format!("{name} is never freed"),
        label,
        "free it after its last use; in a loop, this exhausts a card",
    )
}
