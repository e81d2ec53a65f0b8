//! Races between kernels, copies and the ends of mappings.

use std::ops::Range;

use ferry_runtime::StreamApi;

use super::locate_in;
use crate::host::Role;
use crate::memory::Subject;
use crate::position::{KernelName, Position};
use crate::report::{Entry, Kind, Location};

/// One side of such a race.
pub struct Party<'a> {
    pub role: Role,
    pub writes: bool,
    pub kernel: Option<&'a KernelName>,
    /// A kernel's access, or a directive or call.
    pub position: &'a Position,
}

impl Party<'_> {
    fn noun(&self) -> &'static str {
        match self.role {
            Role::Kernel { .. } => "a kernel",
            Role::Copy => "a copy",
            Role::Entry => "the first copy",
            Role::Exit => "the unmapping",
        }
    }

    fn locate(&self) -> Location {
        match self.kernel {
            Some(kernel) => locate_in(kernel, std::slice::from_ref(self.position)),
            None => self.position.locate(),
        }
    }

    fn deed(&self, subject: &Subject, part: &str) -> String {
        match (self.role, self.writes) {
            (Role::Kernel { .. }, true) => format!("writes {part}"),
            (Role::Kernel { .. }, false) => format!("reads {part}"),
            (Role::Exit, _) => format!("unmaps {part}"),
            (_, true) if subject.is_host_visible => format!("overwrites {part}"),
            (_, false) if subject.is_host_visible => format!("copies {part}"),
            (_, true) => format!("copies {part} to the device"),
            (_, false) => format!("copies {part} from the device"),
        }
    }
}

/// `is_one_thread` if one task of the host met both directives.
pub fn unordered_operations(
    mut parties: [Party<'_>; 2],
    subject: &Subject,
    offsets: &Range<i64>,
    is_one_thread: bool,
    api: Option<StreamApi>,
) -> Entry {
    // Which of them ran first is luck.
    parties.sort_by_cached_key(|it| it.locate().line);
    let [earlier, later] = parties;
    let mut entry = Entry::new(Kind::DataRace, later.locate());
    entry.finding.kernel = later.kernel.or(earlier.kernel).map(|it| it.symbol.clone());
    entry.speak(api);
    let name = entry.about(subject);
    entry.cause = format!("between operations {name}");
    let mut label = later.deed(subject, &entry.at_offsets(offsets, 0));
    match earlier.locate().has_line_of(&entry.finding.location) {
        true => {
            label +=
                &format!(", and another run of the same line {}", earlier.deed(subject, "them"))
        }
        false => entry.relate(earlier.position, format!("this {}", earlier.deed(subject, "them"))),
    }
    for kernel in [later.kernel, earlier.kernel].into_iter().flatten() {
        entry.relate(&kernel.position(), "nothing orders this with the other");
    }
    let item = entry.clause_item();
    let help = match is_one_thread {
        _ if let Some(api) = api.map(StreamApi::prefix) => format!(
            "put both on one stream, or make the later wait with `{api}EventRecord` and `{api}StreamWaitEvent`, \
             or call `{api}StreamSynchronize` between them"
        ),
        true => {
            format!("add `depend(inout: {item})` to both directives, or a `taskwait` between them")
        }
        false => format!(
            "order the host's threads or tasks with a barrier, `critical` or `depend(inout: {item})`, or give each its own data"
        ),
    };
    let who = match (later.kernel, earlier.kernel) {
        (Some(_), Some(_)) => "two kernels".to_owned(),
        _ => format!("{} and {}", later.noun(), earlier.noun()),
    };
    entry.says(format!("{who} race on {name}: nothing orders them"), label, help)
}

/// The host touches `address` at `place`, while `work` may still be using it.
pub fn unfinished_work(
    work: &Party<'_>,
    api: Option<StreamApi>,
    subject: &Subject,
    address: usize,
    writes: bool,
    place: &Position,
) -> Entry {
    let mut entry = Entry::new(Kind::DataRace, place.locate());
    entry.speak(api);
    let (name, verb) = (entry.about(subject), if writes { "writes" } else { "reads" });
    entry.caused_by(place);
    entry.finding.kernel = work.kernel.map(|it| it.symbol.clone());
    let label =
        format!("{verb} {}", entry.at_offsets(&subject.offsets(&(address..address + 1)), 0));
    entry.relate_location(work.locate(), format!("this {}", work.deed(subject, "it")), Vec::new());
    work.kernel
        .inspect(|it| entry.relate(&it.position(), "this returns before the kernel has finished"));
    let [stream, device] = ["StreamSynchronize", "DeviceSynchronize"]
        .map(|it| entry.api_function(it).unwrap_or_default());
    let message =
        format!("the host and {} race on {name}: the host has not waited for it", work.noun());
    entry.says(message, label, format!("call {stream} or {device} before this"))
}
