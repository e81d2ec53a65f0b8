//! What kernels do wrong.

use ferry_runtime::abi::map_type::MapType;
use ferry_runtime::mapping::{HostRange, Variable};
use ferry_runtime::plugin::HostAddr;

use super::blocks::{self, freed, outside};
use super::{directives, locate_in, names, pointers};
use crate::memory::{Block, Memory, Mirror, Storage, Subject};
use crate::observations::{Candidate, Divergence, Launch, Problem};
use crate::position::{KernelName, Position};
use crate::report::{Entry, Kind};

pub fn access(candidate: &Candidate, launch: &Launch, memory: &Memory) -> Entry {
    let kind = match candidate.problem {
        Problem::Stale => Kind::StaleData,
        Problem::Unset | Problem::UnsetLocal => Kind::UninitializedRead,
        Problem::ForeignStack => Kind::PrivateAccess,
        Problem::Outside => Kind::OutOfBounds,
        Problem::Freed => Kind::UseAfterFree,
        Problem::Unmapped | Problem::HostFunction => Kind::UnmappedPointer,
        Problem::FreedTwice => Kind::DoubleFree,
        Problem::NeverAllocated => Kind::InvalidFree,
    };
    // A load that the optimiser has moved has no line, but its use has.
    let is_nameless = candidate.problem == Problem::UnsetLocal && candidate.offsets.is_empty();
    let places: Vec<_> = (!is_nameless)
        .then_some(&candidate.backtrace)
        .into_iter()
        .chain(&candidate.used_at)
        .cloned()
        .map(Position::Kernel)
        .collect();
    let mut entry = Entry::new(kind, locate_in(&launch.kernel, &places));
    entry.in_kernel(&launch.kernel, candidate.team, candidate.thread);
    let verb = if candidate.is_write { "writes" } else { "reads" };
    let subject = match (&candidate.subject, candidate.problem) {
        (_, Problem::NeverAllocated) => return blocks::invalid_free_in_kernel(entry),
        (_, Problem::HostFunction) => {
            return pointers::host_function(entry, candidate, launch, memory);
        }
        (_, Problem::ForeignStack) => return foreign_stack(entry, verb),
        (Some(subject), Problem::UnsetLocal) => return unset_local(entry, subject),
        (Some(subject), Problem::FreedTwice) => return blocks::freed_twice(entry, subject),
        (Some(subject), _) => subject,
        (None, _) => return pointers::unmapped(entry, verb, candidate, launch, memory),
    };
    let block = memory.find(candidate.address);
    if candidate.problem == Problem::Outside
        && let Some(whole) = block.and_then(|it| partly_present(it, candidate.address, launch))
    {
        return beyond_present_part(entry, verb, candidate, &whole, launch);
    }
    let mirrors = block.map_or(&[][..], |block| &block.mirrors);
    let mirror = mirrors.iter().find(|it| it.extent().contains(&candidate.address));
    let mut name = entry.about(subject);
    if candidate.problem == Problem::Stale
        && let Some((_, variable)) = mirror.and_then(|it| it.idle_to)
    {
        name = renamed(&mut entry, variable, subject).unwrap_or(name);
    }
    let stride = if subject.extent.len().is_multiple_of(candidate.stride as usize) {
        candidate.stride
    } else {
        0
    };
    let label = match mirror.is_some_and(|it| it.is_descriptor) {
        true => format!("{verb} its address or bounds"),
        false => format!("{verb} {}", entry.at_offsets(&candidate.offsets, stride)),
    };
    let (message, help) = match candidate.problem {
        Problem::Stale if mirror.is_some_and(|it| has_moved_pointer(it, candidate, subject)) => {
            moved_pointer(&mut entry, &name)
        }
        Problem::Stale => stale(&mut entry, &name, subject, mirror),
        Problem::Unset => unset(&mut entry, &name, subject, mirror),
        Problem::Freed => freed(&mut entry, &format!("a kernel {verb} {name}"), subject),
        _ => outside(&mut entry, &format!("a kernel {verb}"), &name, subject, stride),
    };
    entry.says(message, label, help)
}

fn foreign_stack(mut entry: Entry, verb: &str) -> Entry {
    entry.finding.variable = names::accessed_at(&entry.finding.location);
    let through =
        entry.finding.variable.as_ref().map(|it| format!(" through `{it}`")).unwrap_or_default();
    entry.cause.clone_from(&through);
    let help = "a GPU thread's stack is its own; keep what threads exchange in shared, mapped or heap memory";
    entry.says(
        format!("a thread {verb} another thread's stack{through}"),
        format!("{verb} it here"),
        help,
    )
}

/// In optimised code `subject` is empty, and all that is known is where the value was used.
fn unset_local(mut entry: Entry, subject: &Subject) -> Entry {
    let is_named = !subject.extent.is_empty();
    let name = if is_named { entry.about(subject) } else { "a local variable".to_owned() };
    let help = entry.choose(
        "give it a value first; `private` makes a copy with no value, unlike `firstprivate` and `reduction`",
        "give it a value first",
    );
    let label = if is_named { "reads it here" } else { "its value is used here" };
    entry.says(format!("a kernel reads {name} before anything sets it"), label, help)
}

/// The variable that `address` lies in, if the kernel maps it implicitly and `block` holds only a part.
fn partly_present(block: &Block, address: usize, launch: &Launch) -> Option<Subject> {
    let mirror = block.mirrors.first().filter(|_| block.subject.storage == Storage::Mapped)?;
    let shift = mirror.device.wrapping_sub(mirror.host.begin.0);
    let on_host = HostRange::new(HostAddr(address.wrapping_sub(shift)), 1);
    let item = launch.items.iter().find(|it| {
        it.kind.contains(MapType::IMPLICIT)
            && it.range.contains(mirror.host)
            && it.range.contains(on_host)
    })?;
    let origin = item.range.begin.0.wrapping_add(shift);
    let whole = Subject { variable: item.variable, origin, ..block.subject.clone() };
    Some(whole).filter(|_| !mirror.host.contains(on_host))
}

fn beyond_present_part(
    mut entry: Entry,
    verb: &str,
    candidate: &Candidate,
    whole: &Subject,
    launch: &Launch,
) -> Entry {
    let name = entry.about(whole);
    let shift =
        candidate.subject.as_ref().map_or(0, |it| it.origin.wrapping_sub(whole.origin) as i64);
    let touched = candidate.offsets.start + shift..candidate.offsets.end + shift;
    let label = format!("{verb} {}", entry.at_offsets(&touched, 0));
    let present = entry.describe(&whole.offsets(&whole.extent), 0);
    entry.relate(&whole.created, format!("this maps only {present}"));
    entry.relate_directive(
        Some(launch.kernel.location),
        "its implicit map adds nothing to what is partly present",
    );
    let item = entry.clause_item();
    let help = format!(
        "map all of it at first, as in `map({item})`; a section such as `s.p[0:n]` maps what a \
         pointer member points to, and not the member"
    );
    entry.says(format!("a kernel {verb} a part of {name} that is not mapped"), label, help)
}

/// Memory that was freed while mapped comes back as another `variable`, which is the one to name.
fn renamed(entry: &mut Entry, variable: &Variable, subject: &Subject) -> Option<String> {
    let (old, new) = (entry.finding.variable.clone()?, names::bare(variable.expression));
    if !variable.is_known() || new == old || subject.storage != Storage::Mapped {
        return None;
    }
    entry.relate(&subject.created, format!("the same memory is mapped here, as `{old}`"));
    entry.finding.expression = Some(variable.expression.to_owned());
    Some(format!("`{}`", entry.finding.variable.insert(new)))
}

/// Whether the stale bytes are those of a descriptor, or of a pointer that is attached.
fn has_moved_pointer(mirror: &Mirror, candidate: &Candidate, subject: &Subject) -> bool {
    let start = subject.origin.wrapping_add_signed(candidate.offsets.start as isize);
    mirror.is_descriptor
        || !mirror.attachments_in(&(start..candidate.latest.max(start) + 1)).is_empty()
}

fn moved_pointer(entry: &mut Entry, name: &str) -> (String, String) {
    let clause = match entry.finding.location.is_fortran() {
        true => format!("`target enter data map(always, to: {})`", entry.clause_item()),
        false => {
            "`target enter data map(always, to: ...)`, for a section that starts at that pointer,"
                .to_owned()
        }
    };
    let help = format!(
        "add {clause} after the host's change; `target update` never changes an attached pointer"
    );
    (format!("a kernel uses an old target of {name}: the host has pointed it elsewhere"), help)
}

fn stale(
    entry: &mut Entry,
    name: &str,
    subject: &Subject,
    mirror: Option<&Mirror>,
) -> (String, String) {
    let (item, is_global) = (entry.clause_item(), subject.storage == Storage::Global);
    let mut help = format!("add `target update to({item})` after the host's change");
    let message = format!("a kernel reads old contents of {name}: the host has changed its copy");
    let idle = mirror.and_then(|it| it.idle_to);
    match idle {
        Some((directive, _)) if is_global => {
            entry.relate_directive(
                Some(directive),
                "this copies nothing: a `declare target` variable is always present",
            );
        }
        Some((directive, variable)) => {
            let subject = if variable.is_known() {
                format!("`{}`", variable.expression)
            } else {
                "the data".to_owned()
            };
            entry.relate_directive(
                Some(directive),
                format!("this copies nothing: {subject} is already present"),
            );
        }
        None => {}
    }
    if let Some((_, variable)) = idle {
        let item = if variable.is_known() { variable.expression } else { &item };
        help += &format!(", or write `map(always, to: {item})`");
        if !is_global {
            help +=
                "; if the memory was freed and reused, release it first with `target exit data`";
        }
    }
    match mirror.and_then(|it| it.copied_at) {
        None if is_global => {
            entry.relate_directive(Some(&subject.variable.declared), "declared here")
        }
        copied => entry.relate_directive(copied, "the last copy between host and device was here"),
    }
    (message, help)
}

fn unset(
    entry: &mut Entry,
    name: &str,
    subject: &Subject,
    mirror: Option<&Mirror>,
) -> (String, String) {
    let item = entry.clause_item();
    let help = match subject.storage {
        Storage::Shared | Storage::DynamicShared | Storage::Local => {
            let (team, barrier) = (entry.team(), entry.choose("a barrier", "`__syncthreads()`"));
            format!(
                "it starts with no value in each {team}; set all that is read, and add {barrier} before the first read"
            )
        }
        Storage::Explicit | Storage::Heap => {
            entry.relate(&subject.created, "allocated here, with no contents");
            let how = match (subject.storage, entry.api_function("Memset")) {
                (Storage::Heap, None) => "use `calloc`".to_owned(),
                (Storage::Heap, _) => "clear it with `memset`".to_owned(),
                (_, fill) => {
                    format!("fill it with {}", fill.as_deref().unwrap_or("`omp_target_memcpy`"))
                }
            };
            format!("write each byte before reading it, or {how}")
        }
        _ => {
            let copied = mirror.and_then(|it| it.copied_at);
            if copied
                .is_none_or(|it| Position::directive(it).identity() != subject.created.identity())
            {
                entry.relate(&subject.created, "mapped here, with no copy to the device");
            }
            entry.relate_directive(copied, "this copy left those bytes out");
            let idle = mirror.and_then(|it| it.idle_to).map(|(directive, _)| directive);
            entry.relate_directive(idle, "this copies nothing: the data is already present");
            format!(
                "map it with `{}`, or add `target update to({item})` for all that the kernel reads",
                directives::type_with_to(mirror)
            )
        }
    };
    (format!("a kernel reads bytes of {name} that nothing wrote"), help)
}

pub fn divergence(divergence: &Divergence, kernel: &KernelName) -> Entry {
    let Divergence { waiting, other, absent, team, .. } = divergence;
    let mut entry = Entry::new(
        Kind::DivergentBarrier,
        locate_in(kernel, &[Position::Kernel(waiting.backtrace.clone())]),
    );
    entry.in_kernel(kernel, *team, waiting.thread);
    let mut label = format!("thread {} waits here", waiting.thread);
    let message = match other {
        Some(other) => {
            entry.relate(
                &Position::Kernel(other.backtrace.clone()),
                format!("but thread {} waits here", other.thread),
            );
            entry.choose(
                "the threads of a team wait at different barriers",
                "the threads of a block wait at different `__syncthreads()`",
            )
        }
        None => {
            label += &format!(", but thread {absent} has gone on without it");
            // Such a kernel runs on every card, which counts the threads that have ended as arrived.
            entry.is_note = kernel.api.is_some();
            entry.choose(
                "only some threads of a team reach a barrier",
                "some threads of a block end without reaching a `__syncthreads()`",
            )
        }
    };
    let help = "every thread must reach the same barrier: move it out of the branch or loop that \
                they take differently";
    entry.says(message, label, help)
}
