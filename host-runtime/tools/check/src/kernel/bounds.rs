//! Whether a kernel may touch some memory at all, and if not, what it meant to touch.

use std::ops::Range;

use ferry_plugin_vgpu::events::Core;
use ferry_runtime::Runtime;
use ferry_runtime::mapping::Variable;
use ferry_runtime::plugin::HostAddr;

use super::thread::Thread;
use crate::checker::checker;
use crate::guard::Guard;
use crate::instrument::RUNTIME_CRATE;
use crate::memory::state::{VALID, WRITABLE};
use crate::memory::{Block, Memory, Storage, Subject, overlap, pages, shadow};
use crate::observations::{BadAccess, Problem};
use crate::{explain, race};

/// No access that the program means is this large.
const MOST_BYTES: usize = 1 << 40;

impl Thread<'_> {
    /// What is wrong with touching `range` at all, if anything.
    pub fn check_bounds(
        &self,
        range: &Range<usize>,
        base: usize,
        site: &Guard,
        is_write: bool,
    ) -> Option<BadAccess> {
        let access = |problem, subject, bytes| BadAccess {
            problem,
            is_write,
            subject,
            bytes,
            base,
            site: site.address(),
            stride: site.stride,
        };
        if site.extent != 0 {
            let extent = base..base + site.extent as usize;
            if range.is_empty() || extent.start <= range.start && range.end <= extent.end {
                return None;
            }
            let bytes = outside(range, &extent);
            let shared = self
                .core
                .shared_surroundings()
                .contains(&base)
                .then(|| shared_subject(self.core, base, base));
            let subject =
                shared.flatten().unwrap_or(Subject::new(Storage::Local, Variable::UNKNOWN, extent));
            return Some(access(Problem::Outside, Some(subject), bytes));
        }
        let mut rest = range.start..range.end.min(range.start.saturating_add(MOST_BYTES));
        let stray = loop {
            let stray = shadow::first_without(rest.clone(), WRITABLE)?;
            match self.allow(stray) {
                Some(end) => rest.start = end,
                None => break stray,
            }
        };
        let subject = if self.core.shared_surroundings().contains(&stray) {
            shared_subject(self.core, stray, base)
        } else {
            self.intended_block(&checker().memory, stray, base).map(|block| block.subject_at(stray))
        };
        Some(match subject {
            Some(subject) if subject.freed.is_some() => {
                access(Problem::Freed, Some(subject), range.clone())
            }
            Some(subject) => {
                let bytes = outside(range, &subject.extent);
                access(Problem::Outside, Some(subject), bytes)
            }
            None => access(Problem::Unmapped, None, stray..range.end),
        })
    }

    /// Makes the shadow of memory that kernels may use freely. Returns how far that reaches.
    fn allow(&self, address: usize) -> Option<usize> {
        let mut page = pages::around(&(address..address.saturating_add(1)));
        if self.core.is_launch_data(address) {
            return Some(address + 1);
        }
        if self.core.is_stack(address) {
            race::mark_stack(page.clone());
        } else {
            let memory = &checker().memory;
            if self.core.shared_surroundings().contains(&address) || memory.find(address).is_some()
            {
                return None;
            }
            let pinned = || {
                let mut devices = Runtime::get().devices();
                let range = devices.find_map(|device| device.pinned_around(HostAddr(address)))?;
                Some(range.begin.0..range.end.0)
            };
            match memory.buffer_at(address).or_else(pinned) {
                Some(buffer) => page = overlap(&page, &buffer),
                None if Runtime::get().has_unified_memory()
                    && !page.is_empty()
                    && pages::is_readable(&page) => {}
                None => return None,
            }
        }
        shadow::fill(page.clone(), VALID);
        Some(page.end)
    }

    /// The block that a stray `address` was meant for.
    fn intended_block<'a>(
        &self,
        memory: &'a Memory,
        address: usize,
        base: usize,
    ) -> Option<&'a Block> {
        let of_base = memory
            .find(base)
            .filter(|it| it.subject.origin == base || it.subject.extent.contains(&base));
        // The base of a section may lie anywhere.
        let given = || {
            self.state
                .launch
                .blocks
                .iter()
                .filter_map(|&key| memory.get(key))
                .find(|it| it.subject.origin == base)
        };
        of_base.or_else(|| memory.find(address)).or_else(given).or_else(|| memory.find(base))
    }
}

/// `range`, less any part at one of its ends that lies in `extent`.
fn outside(range: &Range<usize>, extent: &Range<usize>) -> Range<usize> {
    if extent.contains(&range.start) && range.end > extent.end {
        extent.end..range.end
    } else if range.start < extent.start && range.end <= extent.end {
        range.start..range.end.min(extent.start)
    } else {
        range.clone()
    }
}

/// The shared variable or dynamic shared memory that `address`, derived from `base`, was meant for.
pub fn shared_subject(core: Core<'_>, address: usize, base: usize) -> Option<Subject> {
    let distance = |extent: &Range<usize>| match extent.start == base || extent.contains(&base) {
        true => 0,
        false => 1 + extent.start.saturating_sub(address).max(address.saturating_sub(extent.end)),
    };
    let (ordinal, (name, extent)) =
        core.shared_memory().enumerate().min_by_key(|(_, (_, it))| distance(it))?;
    let subject = match name {
        Some(name)
            if name.contains("_shared")
                || name.starts_with("__omp_")
                || name.contains(RUNTIME_CRATE) =>
        {
            Subject::new(Storage::Shared, Variable::UNKNOWN, extent)
        }
        Some(name) => Subject::new(Storage::Shared, explain::variable_named(name), extent),
        None => Subject::new(Storage::DynamicShared, Variable::UNKNOWN, extent),
    };
    Some(Subject { ordinal, ..subject })
}
