//! Finds where a kernel got a host pointer from.

use ferry_runtime::mapping::Variable;

use super::names;
use crate::kernel::{Launch, Suspect};
use crate::memory::state::READABLE;
use crate::memory::{Memory, Storage, Subject, shadow};
use crate::place::Place;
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
    suspect: &Suspect,
    launch: &Launch,
    memory: &Memory,
) -> Entry {
    let (address, written) = (suspect.address, names::accessed_at(&entry.finding.location));
    let label = format!("{verb} address {address:#x}");
    if address < LOWEST_ADDRESS {
        let name = written.as_ref().map(|it| format!(", `{it}`")).unwrap_or_default();
        entry.finding.variable = written;
        let help = "give the pointer a value on the device, as mapping what it points to does";
        return entry.says(format!("a kernel {verb} through a null pointer{name}"), label, help);
    }
    let section = if entry.is_fortran() { "" } else { "[0:n]" };
    let (what, help) = match find_holder(suspect, launch, memory) {
        Some(Holder::Memory(subject, at)) => {
            let name = entry.about(&subject);
            let offset = at.wrapping_sub(subject.origin) as isize;
            entry.relate(
                &subject.created,
                format!("this copies the pointer at byte {offset}, but not what it points to"),
            );
            let holder = entry.finding.variable.clone().unwrap_or_default();
            let is_member = |it: &String| {
                it.strip_prefix(&holder).is_some_and(|it| it.starts_with(['.', '-', '%']))
            };
            let help = match written.filter(is_member) {
                Some(member) => format!("map its target too, as in `map({member}{section})`, or declare a mapper"),
                None if subject.storage == Storage::Private => "copy it only once its pointers are device pointers".to_owned(),
                None => "map its target too, by a section that starts at that pointer, or declare a mapper".to_owned(),
            };
            (format!("a host pointer in {name}"), help)
        }
        holder => {
            match holder {
                Some(Holder::Argument(variable)) => entry.name_after(variable),
                _ => entry.finding.variable = written,
            }
            let name = entry.finding.variable.clone();
            let item = name.as_deref().unwrap_or("p");
            entry.relate(
                &Place::directive(launch.kernel.location),
                "nothing here maps what it points to",
            );
            entry.cause = format!("{name:?} {:?}", name.is_none().then_some(suspect.base));
            let help = format!("map its target, as in `map({item}{section})`");
            (
                name.map_or("a host pointer".to_owned(), |name| {
                    format!("the host pointer `{name}`")
                }),
                help,
            )
        }
    };
    entry.says(format!("a kernel {verb} through {what}"), label, help)
}

/// Whoever has the pointer that the address came from, or failing that the nearest below it.
fn find_holder(suspect: &Suspect, launch: &Launch, memory: &Memory) -> Option<Holder> {
    let distance = |pointer: usize| match pointer == suspect.base {
        true => Some(0),
        false => suspect
            .address
            .checked_sub(pointer)
            .filter(|&it| it < MOST_DISTANCE && pointer >= LOWEST_ADDRESS)
            .map(|it| it + 1),
    };
    let by_value = launch.items.iter().filter(|it| it.range.is_empty() || !it.names_storage());
    let by_value = by_value
        .filter(|it| it.kind.contains(ferry_runtime::abi::map_type::MapType::KERNEL_PARAMETER));
    let arguments =
        by_value.filter_map(|it| Some((distance(it.base.0)?, Holder::Argument(it.variable))));
    let in_memory = launch.blocks.iter().filter_map(|&key| memory.find(key)).filter_map(|block| {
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
