//! What data directives do wrong.

use std::ops::Range;

use ferry_runtime::abi::map_type::MapType;
use ferry_runtime::mapping::{
    HostRange, Item, Mapping, SourceLocation, Storage as Backing, Variable,
};

use super::{locate_in, names};
use crate::guard::Guard;
use crate::memory::state::{UNREAD, VALUELESS};
use crate::memory::{Block, Mirror, Writer, shadow};
use crate::position::Position;
use crate::report::{Entry, Kind};

/// The store that best stands for a block's unread results.
pub fn last_writer(block: &Block) -> Option<&Writer> {
    let is_unread = |writer: &&Writer| shadow::get(writer.address) & UNREAD != 0;
    block.writers.iter().rfind(is_unread).or(block.writers.last())
}

/// The size of a block's elements, as its stores show it.
fn stride_of(block: &Block) -> u32 {
    let strides = block.writers.iter().map(|writer| writer.stride);
    strides.filter(|&it| block.subject.extent.len().is_multiple_of(it as usize)).max().unwrap_or(0)
}

/// The map type of `mirror` with `to` added. Only a directive that copies back may have `tofrom`.
pub(super) fn type_with_to(mirror: Option<&Mirror>) -> &'static str {
    if mirror.is_some_and(|it| it.ends_with_copy) { "tofrom" } else { "to" }
}

const SCRATCH_HELP: &str = "; if it is scratch space, map it with `alloc`";

/// Makes a note of a lost result that later kernels have built on.
pub fn excuse_evolving_input(entry: &mut Entry) {
    entry.is_note = true;
    let help = entry.finding.help.trim_end_matches(SCRATCH_HELP);
    entry.finding.help = format!("if the host needs its last contents, {help}");
}

/// `None` if the results were read after all, in a way that optimised code does not show.
pub fn lost_result(
    block: &Block,
    mirror: &Mirror,
    lost: &Range<usize>,
    removed_at: &Position,
) -> Option<Entry> {
    let (subject, writer) = (block.subject_at(lost.start), last_writer(block));
    let kernel = writer.map(|it| &it.kernel).or(block.kernel.as_ref());
    let stores = Vec::from_iter(writer.map(|it| Position::Kernel(it.backtrace.clone())));
    let mut entry = Entry::new(
        Kind::LostResult,
        kernel.map_or_else(|| removed_at.locate(), |it| locate_in(it, &stores)),
    );
    entry.finding.kernel = kernel.map(|it| it.symbol.clone());
    writer.inspect(|it| entry.in_kernel(&it.kernel, it.team, it.thread));
    let name = entry.about(&subject);
    let label = format!("writes {}", entry.at_offsets(&subject.offsets(lost), stride_of(block)));
    let item = entry.clause_item();
    entry.is_note = !mirror.began_with_copy || mirror.is_implicit && mirror.is_transient;

    match writer.map_or(Some(false), |it| is_read_again(&entry, it)) {
        Some(true) => return None,
        Some(false) => {}
        None => entry.is_note = true,
    }

    if mirror.is_global {
        entry.is_note = true;
        entry.relate_directive(
            mirror.idle_from,
            "this copies nothing: a `declare target` variable stays present",
        );
        let help =
            format!("add `target update from({item})`, or write `map(always, from: {item})`");
        return Some(entry.says(
            format!("what a kernel wrote to {name} never reaches the host"),
            label,
            help,
        ));
    }
    entry.relate_directive(
        mirror.idle_from,
        "this copies nothing: an outer directive keeps the data present",
    );
    let partly = mirror
        .copied_at
        .filter(|&it| Position::directive(it).identity() != subject.created.identity());
    entry.relate_directive(partly, "the last copy between host and device was here");
    if removed_at.identity() == subject.created.identity() {
        entry.relate(removed_at, "mapped here, and unmapped at the end with no copy to the host");
    } else {
        entry.relate(&subject.created, "mapped here");
        entry.relate(removed_at, "unmapped here, with no copy to the host");
    }
    // Pointers may have traded places meanwhile, so only the directive's own name for it is sure.
    let mut help = if removed_at.identity() == subject.created.identity() {
        let has_gaps = shadow::some(mirror.extent()) & VALUELESS != 0;
        let kind = if mirror.began_with_copy || has_gaps { "tofrom" } else { "from" };
        format!("write `map({kind}: {item})` where it is mapped")
    } else {
        let item = mirror.released_as.map_or(&*item, |it| it.expression);
        format!("add `target update from({item})` just before it is unmapped")
    };
    if !entry.is_note {
        help += SCRATCH_HELP;
    }
    Some(entry.says(
        format!("what a kernel wrote to {name} is lost: nothing reads it or copies it back"),
        label,
        help,
    ))
}

/// Whether the source reads back what `writer` stored, where optimised code keeps using the value.
/// `None` if the source does not tell.
fn is_read_again(entry: &Entry, writer: &Writer) -> Option<bool> {
    let (line, location) = (writer.reused_at, &entry.finding.location);
    if line == 0 {
        return Some(false);
    }
    let name = names::accessed_at(location).or(entry.finding.variable.clone())?;
    let source = (line != Guard::SOMEWHERE).then(|| names::source_line(location, line))??;
    Some(Some(line) != location.line && names::is_read_in(&source, &name))
}

fn clobbered(block: &Block, bytes: &Range<usize>, place: &Position) -> (Entry, String, String) {
    let subject = block.subject_at(bytes.start);
    let mut entry = Entry::new(Kind::ClobberedHostData, place.locate());
    // Without `-g`, the only line to be had is that of a kernel.
    if let Some(kernel) = block.kernel.as_ref().filter(|_| entry.finding.location.line.is_none()) {
        entry.finding.location = locate_in(kernel, &[]);
    }
    let name = entry.about(&subject);
    entry.caused_by(place);
    let label =
        format!("copies back {}", entry.at_offsets(&subject.offsets(bytes), stride_of(block)));
    (entry, name, label)
}

pub fn clobbered_by_unset(block: &Block, bytes: &Range<usize>, place: &Position) -> Entry {
    let (mut entry, name, label) = clobbered(block, bytes, place);
    if place.identity() != block.subject.created.identity() {
        entry.relate(&block.subject.created, "allocated here, with no contents");
    }
    if let Some(writer) = block.writers.last() {
        entry.relate(&Position::Kernel(writer.backtrace.clone()), "this writes only the rest");
    }
    let help = match block.mirrors.first() {
        None => "copy back only what was written".to_owned(),
        mirror => format!(
            "map it with `{}`, or copy back only the section that the kernel writes",
            type_with_to(mirror)
        ),
    };
    entry.says(
        format!("a copy of {name} overwrites host data with device bytes that nothing wrote"),
        label,
        help,
    )
}

pub fn clobbered_by_stale(block: &Block, bytes: &Range<usize>, place: &Position) -> Entry {
    let (mut entry, name, label) = clobbered(block, bytes, place);
    entry.is_note = true;
    let help = format!(
        "to keep them, add `target update to({})` after the host's change",
        entry.clause_item()
    );
    entry.says(format!("a copy of {name} undoes the host's own changes"), label, help)
}

/// `holder` is the mapping that holds the part `partly_in`.
pub fn skipped_update(
    item: &Item,
    partly_in: Option<HostRange>,
    holder: Option<(&'static Variable, &'static SourceLocation)>,
    place: &Position,
) -> Entry {
    let mut entry = Entry::new(Kind::SkippedUpdate, place.locate());
    entry.name_after(item.variable);
    entry.caused_by(place);
    let offsets =
        |range: HostRange| (range.begin - item.base) as i64..(range.end - item.base) as i64;
    let direction = if item.kind.contains(MapType::TO) { "to" } else { "from" };
    let label = format!(
        "asks to copy {} {direction} the device",
        entry.at_offsets(&offsets(item.range), 0)
    );
    let name =
        entry.finding.variable.as_ref().map_or("the data".to_owned(), |it| format!("`{it}`"));
    let Some(held) = partly_in else {
        let help = "map it first, with `target enter data` or an enclosing `target data`";
        return entry.says(
            format!("`target update` copies nothing: {name} is not present"),
            label,
            help,
        );
    };
    let held = entry.describe(&offsets(held), 0);
    entry
        .relate_directive(holder.map(|(_, directive)| directive), format!("this maps only {held}"));
    let help = format!("update only what is mapped ({held}), or map it all");
    entry.says(
        format!("`target update` copies nothing: only part of {name} is present"),
        label,
        help,
    )
}

/// A mapping that a directive made, and that is still there.
pub struct LiveMapping {
    pub variable: &'static Variable,
    pub mapped_at: &'static SourceLocation,
    pub device: usize,
    pub bytes: usize,
}

impl LiveMapping {
    pub fn of(mapping: &Mapping) -> Option<Self> {
        let (Mapping { variable, mapped_at, .. }, bytes) = (mapping, mapping.host.bytes());
        let device = mapping.device.on_host().0;
        matches!(mapping.storage, Backing::Allocated { .. }).then_some(Self {
            variable,
            mapped_at,
            device,
            bytes,
        })
    }
}

pub fn still_mapped(mapping: &LiveMapping, has_results: bool) -> Entry {
    let place = Position::directive(mapping.mapped_at);
    let mut entry = Entry::new(Kind::StillMapped, place.locate());
    entry.is_note = true;
    entry.name_after(mapping.variable);
    entry.caused_by(&place);
    entry.cause += if has_results { " with results" } else { "" };
    let name = entry.finding.variable.as_ref().map_or("data".to_owned(), |it| format!("`{it}`"));
    let (results, kind) = if has_results {
        (", with results that the host never got", "from")
    } else {
        ("", "release")
    };
    let help =
        format!("end the mapping with `target exit data map({kind}: {})`", entry.clause_item());
    entry.says(
        format!("{name} is still mapped at exit{results}"),
        format!("maps {} bytes", mapping.bytes),
        help,
    )
}
