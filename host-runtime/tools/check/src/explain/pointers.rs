//! Finds where a kernel got a host pointer from.

use ferry_runtime::abi::map_type::MapType;
use ferry_runtime::mapping::Variable;
use ferry_symbols::LoadedObject;

use super::names;
use crate::memory::state::READABLE;
use crate::memory::{Memory, Storage, Subject, shadow};
use crate::observations::{Candidate, Launch};
use crate::report::Entry;

/// Lower addresses are offsets from null.
const LOWEST_ADDRESS: usize = 1 << 16;
/// How far an access may lie from its pointer.
const MOST_DISTANCE: usize = 1 << 32;
/// The words of each block that are searched.
const MOST_WORDS: usize = 1 << 20;

enum Holder {
    Argument(&'static Variable),
    /// The pointer lies at this address in it.
    Memory(Subject, usize),
}

pub(super) fn unmapped(
    mut entry: Entry,
    verb: &str,
    candidate: &Candidate,
    launch: &Launch,
    memory: &Memory,
) -> Entry {
    let (address, written) = (candidate.address, names::accessed_at(&entry.finding.location));
    let label = format!("{verb} address {address:#x}");
    if address < LOWEST_ADDRESS {
        let name = written.as_ref().map(|it| format!(", `{it}`")).unwrap_or_default();
        // Two members of one null structure are one mistake, and two null pointers are two.
        entry.cause = written.iter().flat_map(|it| it.split(['.', '-', '%']).next()).collect();
        entry.finding.variable = written;
        let help = entry.choose(
            "give the pointer a value on the device, as mapping what it points to does",
            "allocate its memory before the launch",
        );
        return entry.says(format!("a kernel {verb} through a null pointer{name}"), label, help);
    }
    let (what, help) = match find_holder(candidate, launch, memory) {
        Some(Holder::Memory(subject, _)) if let Some(class) = class_of_table(address) => {
            return virtual_call(entry, &subject, &class);
        }
        Some(Holder::Memory(subject, at)) => held_in(&mut entry, &subject, at, written),
        Some(Holder::Argument(variable)) => {
            entry.name_after(variable);
            never_mapped(&mut entry, candidate, launch)
        }
        None => {
            entry.finding.variable = written;
            never_mapped(&mut entry, candidate, launch)
        }
    };
    let allocate =
        |it| format!("a kernel can use only memory from {it}, or memory that is managed or pinned");
    let help = entry.api_function("Malloc").map_or(help, allocate);
    entry.says(format!("a kernel {verb} through {what}"), label, help)
}

/// The class whose table of virtual functions lies at `address` on the host.
fn class_of_table(address: usize) -> Option<String> {
    let (symbol, _) = LoadedObject::at(address)?.variable_at(address)?;
    Some(ferry_symbols::demangle(&format!("_Z{}", symbol.strip_prefix("_ZTV")?)))
}

fn virtual_call(mut entry: Entry, object: &Subject, class: &str) -> Entry {
    let name = entry.about(object);
    entry.relate(
        &object.created,
        "this copies the object, with the host's table of virtual functions",
    );
    let help = format!(
        "make the `{class}` in a kernel, or call its function by its full name, as in \
         `static_cast<{class} *>(p)->{class}::f()`"
    );
    entry.says(
        format!("a kernel makes a virtual call on {name}, which the host has made"),
        "calls it here",
        help,
    )
}

pub(super) fn host_function(
    mut entry: Entry,
    candidate: &Candidate,
    launch: &Launch,
    memory: &Memory,
) -> Entry {
    let address = candidate.address;
    let pointer = match find_holder(candidate, launch, memory) {
        Some(Holder::Memory(subject, _)) => format!(" in {}", entry.about(&subject)),
        Some(Holder::Argument(variable)) if variable.is_known() => {
            entry.name_after(variable);
            format!(" `{}`", variable.expression)
        }
        _ => String::new(),
    };
    let frames = LoadedObject::at(address).map(|it| it.frames_of_call(address + 1));
    let Some(function) = frames.and_then(|mut it| it.pop()?.function) else {
        let message =
            format!("a kernel calls through a pointer{pointer} that leads to no device function");
        return entry.says(
            message,
            format!("calls address {address:#x}"),
            "give the pointer a value on the device",
        );
    };
    let name = function.split('(').next().unwrap_or(&function);
    entry.cause += name;
    let help = format!(
        "add `declare target to({name}) indirect` after its definition, so that its pointer works in kernels; \
         clang refuses that for a `static` function"
    );
    let help = entry.choose(
        help,
        "make it a `__device__` function, and take its address in device code".to_owned(),
    );
    entry.says(
        format!("a kernel calls the host's `{function}` through a pointer{pointer}"),
        "calls it here",
        help,
    )
}

/// The clause that would map what `pointer` points to.
fn clause_for(entry: &Entry, pointer: &str) -> String {
    let section = if entry.finding.location.is_fortran() { "" } else { "[0:n]" };
    format!("map({pointer}{section})")
}

/// The words for a pointer that lies `at` an address of `subject`, and the fix. The access has
/// `written` for it.
fn held_in(
    entry: &mut Entry,
    subject: &Subject,
    at: usize,
    written: Option<String>,
) -> (String, String) {
    let name = entry.about(subject);
    let offset = at.wrapping_sub(subject.origin) as isize;
    let label = format!("this copies the pointer at byte {offset}, but not what it points to");
    entry.relate(
        &subject.created,
        entry.choose(label, format!("byte {offset} of this holds the pointer")),
    );
    let holder = entry.finding.variable.as_deref().unwrap_or_default();
    let is_member =
        |it: &String| it.strip_prefix(holder).is_some_and(|it| it.starts_with(['.', '-', '%']));
    let how = match written.filter(is_member) {
        Some(member) => Some(format!("as in `{}`", clause_for(entry, &member))),
        None if subject.storage == Storage::Private => None,
        None => Some("by a section that starts at that pointer".to_owned()),
    };
    let help = match how {
        Some(how) => format!("map its target too, {how}, or declare a mapper"),
        None => "copy it only once its pointers are device pointers".to_owned(),
    };
    (format!("a host pointer in {name}"), help)
}

/// The same for a pointer that is in no mapped memory.
fn never_mapped(entry: &mut Entry, candidate: &Candidate, launch: &Launch) -> (String, String) {
    let name = entry.finding.variable.clone();
    entry.relate(
        &launch.kernel.position(),
        entry.choose("nothing here maps what it points to", "launched here"),
    );
    entry.cause = format!("{name:?} {:?}", name.is_none().then_some(candidate.base));
    let mut help =
        format!("map its target, as in `{}`", clause_for(entry, name.as_deref().unwrap_or("p")));
    if launch.is_deferred {
        help += "; if it was mapped, `nowait` let the kernel start after that ended: add `taskwait` first";
    }
    (name.map_or("a host pointer".to_owned(), |name| format!("the host pointer `{name}`")), help)
}

/// Whoever has the pointer that the address came from, or failing that the nearest below it.
fn find_holder(candidate: &Candidate, launch: &Launch, memory: &Memory) -> Option<Holder> {
    let distance = |pointer: usize| match pointer == candidate.base {
        true => Some(0),
        false => candidate
            .address
            .checked_sub(pointer)
            .filter(|&it| it < MOST_DISTANCE && pointer >= LOWEST_ADDRESS)
            .map(|it| it + 1),
    };
    let by_value = launch.items.iter().filter(|it| it.range.is_empty() || !it.names_storage());
    let by_value = by_value.filter(|it| it.kind.contains(MapType::KERNEL_PARAMETER));
    let arguments =
        by_value.filter_map(|it| Some((distance(it.base.0)?, Holder::Argument(it.variable))));
    let in_memory = launch.blocks.iter().filter_map(|&key| memory.get(key)).filter_map(|block| {
        let extent = &block.subject.extent;
        let words = (extent.start.next_multiple_of(8)..extent.end.saturating_sub(7))
            .step_by(8)
            .take(MOST_WORDS);
        // SAFETY: the block is live, the word is aligned and lies in it, and its kernel has ended.
        let near = words.filter_map(|at| Some((distance(unsafe { *(at as *const usize) })?, at)));
        let (distance, at) = near.filter(|&(_, at)| shadow::get(at) & READABLE != 0).min()?;
        Some((distance, Holder::Memory(block.subject_at(at), at)))
    });
    arguments.chain(in_memory).min_by_key(|&(distance, _)| distance).map(|(_, holder)| holder)
}
