//! What kernels and the memory routines both do wrong: they overrun a block, or outlive it.

use crate::memory::{Storage, Subject};
use crate::position::Position;
use crate::report::Entry;

/// `deed` is who does what to which variable.
pub fn freed(entry: &mut Entry, deed: &str, subject: &Subject) -> (String, String) {
    let (made, ended, help) = match subject.storage {
        Storage::Mapped => {
            ("mapped", "unmapped", "keep it mapped for as long as any device pointer to it is used")
        }
        Storage::Private => (
            "copied",
            "freed",
            "a `firstprivate` copy ends with its kernel; map the variable instead",
        ),
        _ => ("allocated", "freed", "free it only after its last use"),
    };
    let end = subject.freed.as_ref().unwrap_or(&Position::Unknown);
    if end.identity() == subject.created.identity() {
        entry.relate(end, format!("{made} here, and {ended} at the end of this construct"));
    } else {
        entry.relate(end, format!("{ended} here"));
        entry.relate(&subject.created, format!("{made} here"));
    }
    (format!("{deed} after it was {ended}"), help.to_owned())
}

/// `deed` is who does what.
pub fn outside(
    entry: &mut Entry,
    deed: &str,
    name: &str,
    subject: &Subject,
    stride: u32,
) -> (String, String) {
    let (valid, touched) = (subject.offsets(&subject.extent), entry.finding.bytes);
    let side = match touched.map(|it| (it.start < valid.start, it.end > valid.end)) {
        Some((true, false)) => "before the start of",
        Some((false, true)) => "past the end of",
        _ => "outside",
    };
    let size = if valid.is_empty() {
        "no bytes".to_owned()
    } else {
        format!("only {}", entry.describe(&valid, stride))
    };
    let help = match subject.storage {
        Storage::Mapped => {
            entry.relate(&subject.created, format!("this maps {size}"));
            "correct the index, or map a section that holds all that the kernel touches".to_owned()
        }
        Storage::Explicit | Storage::Heap => {
            entry.relate(&subject.created, format!("this allocates {size}"));
            "correct the index, or allocate more; sizes are in bytes".to_owned()
        }
        Storage::DynamicShared => {
            let how = entry.choose(
                "with `ompx_dyn_cgroup_mem`",
                "in the third argument of `<<<...>>>`, which counts bytes",
            );
            format!("it has {size}: correct the index, or ask for more {how}")
        }
        _ => format!("it has {size}: correct the index, or make it larger"),
    };
    (format!("{deed} {side} {name}"), help)
}

pub fn freed_twice(mut entry: Entry, subject: &Subject) -> Entry {
    let name = entry.about(subject);
    entry.relate(subject.freed.as_ref().unwrap_or(&Position::Unknown), "first freed here");
    entry.relate(&subject.created, "allocated here");
    entry.says(format!("{name} is freed twice"), "freed again here", "free each allocation once")
}

pub fn invalid_free_in_kernel(entry: Entry) -> Entry {
    let message = "a kernel frees an address that no kernel allocated";
    entry.says(message, "freed here", "pass `free` only the very address that `malloc` returned")
}
