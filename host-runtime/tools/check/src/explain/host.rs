//! What the host's own code does wrong, and the failures that end a program.

use ferry_runtime::Error;
use ferry_runtime::mapping::{MapError, SourceLocation};

use super::locate_in;
use crate::host::{HostCopy, HostRace, StaleRead};
use crate::memory::{Storage, Subject};
use crate::position::Position;
use crate::report::{Entry, Kind};

/// An entry at `place`, which a call stack may lead to.
fn at(kind: Kind, place: &Position) -> Entry {
    let mut entry = Entry::new(kind, place.locate());
    entry.finding.callers = place.callers();
    entry
}

pub fn stale_host_read(read: &StaleRead) -> Entry {
    let mut entry = at(Kind::StaleHostRead, &read.position);
    let name = entry.about(&read.subject);
    let fits = read.subject.extent.len().is_multiple_of(read.stride as usize);
    let stride = read.writer.as_ref().map(|it| it.stride).filter(|_| !fits).unwrap_or(read.stride);
    let label = format!("reads {}", entry.at_offsets(&read.offsets, stride));
    if let Some(writer) = &read.writer {
        entry.finding.kernel = Some(writer.kernel.symbol.clone());
        let store = locate_in(&writer.kernel, &[Position::Kernel(writer.backtrace.clone())]);
        entry.relate_location(store, "a kernel writes it here", Vec::new());
    }
    let item = entry.clause_item();
    let (message, when) = match &read.removed_at {
        Some(place) => {
            entry.relate(place, "it is unmapped here, with no copy to the host");
            ("a kernel's results were never copied back", "before it is unmapped")
        }
        None => ("a device has newer ones", "before this read"),
    };
    let help = match read
        .removed_at
        .as_ref()
        .is_some_and(|it| it.identity() == read.subject.created.identity())
    {
        true => format!("write `map(tofrom: {item})` where it is mapped"),
        false => format!("add `target update from({item})` {when}"),
    };
    entry.says(format!("the host reads old contents of {name}: {message}"), label, help)
}

pub fn host_access(subject: &Subject, address: usize, writes: bool, place: &Position) -> Entry {
    let mut entry = at(Kind::HostAccess, place);
    let (name, verb) = (entry.about(subject), if writes { "writes" } else { "reads" });
    let label =
        format!("{verb} {}", entry.at_offsets(&subject.offsets(&(address..address + 1)), 0));
    let copy = entry.api_function("Memcpy").unwrap_or("`omp_target_memcpy`".to_owned());
    let by_copy = format!("copy it with {copy}, or touch it only in kernels");
    let (made, help) = match subject.storage {
        Storage::Explicit => ("allocated on the device here", &*by_copy),
        _ => (
            "mapped here",
            "give its device address only to kernels and to GPU libraries; the host's copy needs `target update`",
        ),
    };
    entry.relate(&subject.created, made);
    entry.says(format!("the host {verb} the device memory of {name}"), label, help)
}

/// Names the variable of `copy`, and returns the words for it.
fn about_copy(entry: &mut Entry, copy: &HostCopy) -> String {
    entry.name_after(copy.variable);
    entry.shape.clone_from(&copy.shape);
    entry.finding.variable.as_ref().map_or("the host's data".to_owned(), |it| format!("`{it}`"))
}

fn offset(copy: &HostCopy, address: usize) -> i64 {
    address.wrapping_sub(copy.origin) as i64
}

pub fn host_race(HostRace { copy, site, position, bytes }: &HostRace) -> Entry {
    let mut entry = at(Kind::DataRace, position);
    let name = about_copy(&mut entry, copy);
    let part =
        entry.at_offsets(&(offset(copy, bytes.start)..offset(copy, bytes.end)), site.stride());
    let direction = if copy.writes { "from" } else { "to" };
    entry.relate(
        &copy.position,
        format!("this copies it {direction} the device, at any time after the directive"),
    );
    entry.cause = format!("with the host {name} {}", copy.position.locate());
    entry.says(
        format!("the host and a `nowait` directive race on {name}: nothing orders them"),
        format!("{} {part}", if site.writes() { "writes" } else { "reads" }),
        "add `taskwait` before this, or take `nowait` off the directive",
    )
}

/// The memory in which `copy` starts has its `end` within the copy.
pub fn past_host_memory(copy: &HostCopy, end: usize) -> Entry {
    let mut entry = Entry::new(Kind::OutOfBounds, copy.position.locate());
    let name = about_copy(&mut entry, copy);
    entry.caused_by(&copy.position);
    let beyond = entry.at_offsets(&(offset(copy, end)..offset(copy, copy.range.end)), 0);
    let (verb, sequel) = if copy.writes {
        ("writes", "; the program was stopped before that")
    } else {
        ("reads", "")
    };
    entry.says(
        format!("a copy {verb} past the end of {name} on the host"),
        format!("{verb} {beyond}, but the host has only {} bytes{sequel}", offset(copy, end)),
        "shorten the section or allocate more; a section is `[first:length]` in C, and counts elements",
    )
}

/// See [`note_lost_scalar`](crate::hooks::note_lost_scalar).
pub fn lost_scalar(description: &str) -> Option<Entry> {
    let (name, rest) = description.split_once('\n')?;
    let [directive, store, file] = rest.rsplitn(3, '\n').collect::<Vec<_>>()[..] else {
        return None;
    };
    let place = |line: &str| {
        Some(Position::here(SourceLocation::intern(file, "unknown", line.parse().ok()?, 0)))
    };
    let (store, directive) = (place(store)?, place(directive)?);
    let mut entry = at(Kind::LostResult, &store);
    entry.finding.variable = Some(name.to_owned()).filter(|it| !it.is_empty());
    entry.relate(&directive, "no clause names it, so it is `firstprivate` here");
    entry.cause = description.to_owned();
    let subject = if name.is_empty() { "a scalar".to_owned() } else { format!("`{name}`") };
    let help = format!("add `map(tofrom: {})` to the `target` directive", entry.clause_item());
    let message =
        format!("what a kernel computes in {subject} is lost: the kernel has only a copy of it");
    Some(entry.says(message, "gives it a value that nothing reads", help))
}

/// The runtime's own words, which are a cause, some details and a `help:` line.
pub fn failure(error: &Error, place: &Position) -> Entry {
    let kind = if matches!(error, Error::Map(_)) { Kind::MappingError } else { Kind::Fault };
    let (mut entry, text) = (Entry::new(kind, place.locate()), error.to_string());
    let mut message = text.lines().next().unwrap_or_default().to_owned();
    match error {
        Error::Map(error) => match &**error {
            MapError::Overlap { wanted, held, .. } => {
                entry.name_after(wanted.variable);
                entry.relate_directive(Some(held.at), "this maps a part of it");
            }
            MapError::NotPresent { wanted, earlier, .. } => {
                entry.name_after(wanted.variable);
                entry.relate_directive(earlier.as_ref().map(|it| it.unmapped_at), "unmapped here");
            }
            _ => {}
        },
        Error::Kernel(failure) => {
            let (finding, fault) = (&mut entry.finding, &failure.fault);
            (finding.kernel, finding.team, finding.thread) =
                (Some(failure.kernel.clone()), fault.team, fault.thread);
            let reason = failure.reason.as_deref().and_then(|it| it.lines().next());
            message = format!(
                "a kernel {}{}",
                fault.what,
                reason.map(|it| format!(": {it}")).unwrap_or_default()
            );
        }
        _ => {}
    }
    entry.caused_by(place);
    let help = text.lines().find_map(|it| it.strip_prefix("help: "));
    entry.says(
        message,
        "the program ends here",
        help.unwrap_or("the runtime's own message, above, has the details"),
    )
}
