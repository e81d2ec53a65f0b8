//! Races between kernels, copies and the ends of mappings.

use std::ops::Range;

use super::locate_in;
use crate::host::Role;
use crate::memory::Subject;
use crate::position::{KernelName, Position};
use crate::report::{Entry, Kind};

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

    fn deed(&self, part: &str) -> String {
        match (self.role, self.writes) {
            (Role::Kernel { .. }, true) => format!("writes {part}"),
            (Role::Kernel { .. }, false) => format!("reads {part}"),
            (Role::Exit, _) => format!("unmaps {part}"),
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
) -> Entry {
    let locate = |it: &Party<'_>| match it.kernel {
        Some(kernel) => locate_in(kernel, std::slice::from_ref(it.position)),
        None => it.position.locate(),
    };
    // Which of them ran first is luck.
    parties.sort_by_cached_key(|it| locate(it).line);
    let [earlier, later] = parties;
    let mut entry = Entry::new(Kind::DataRace, locate(&later));
    entry.finding.kernel = later.kernel.or(earlier.kernel).map(|it| it.symbol.clone());
    let name = entry.about(subject);
    entry.cause = format!("between operations {name}");
    let mut label = later.deed(&entry.at_offsets(offsets, 0));
    match locate(&earlier).has_line_of(&entry.finding.location) {
        true => label += &format!(", and another run of the same line {}", earlier.deed("them")),
        false => entry.relate(earlier.position, format!("this {}", earlier.deed("them"))),
    }
    for kernel in [later.kernel, earlier.kernel].into_iter().flatten() {
        entry.relate_directive(Some(kernel.location), "nothing orders this with the other");
    }
    let item = entry.clause_item();
    let help = match is_one_thread {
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
