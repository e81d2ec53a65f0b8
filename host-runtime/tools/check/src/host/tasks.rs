//! Which of the host's operations each of its tasks is ordered after.
//!
//! This is the model of Archer (Atzeni and others, IPDPS 2016), with sets of operations for vector clocks. It
//! follows the program's dependences, waits and barriers, and never the order in which things happened to run.

use std::ops::Range;
use std::sync::{Arc, Mutex};
use std::thread::{self, ThreadId};

use ferry_os::lock;
use ferry_runtime::StreamApi;
use rustc_hash::FxHashMap;

use super::accesses::HostSite;
use super::deferred::{Deferred, HostRace};

/// A set with more gaps than this closes its oldest, and so assumes more order.
const MOST_RANGES: usize = 256;

/// The number of a task or a parallel region.
pub type Id = u64;

/// Operations, by their numbers.
#[derive(Clone, Default)]
pub struct Known(Vec<Range<u64>>);

impl Known {
    pub fn contains(&self, number: u64) -> bool {
        self.0
            .get(self.0.partition_point(|it| it.end <= number))
            .is_some_and(|it| it.start <= number)
    }

    pub fn add(&mut self, other: &Self) {
        self.join(&other.0);
    }

    pub fn insert(&mut self, number: u64) {
        self.join(std::slice::from_ref(&(number..number + 1)));
    }

    fn join(&mut self, other: &[Range<u64>]) {
        self.0.extend_from_slice(other);
        self.0.sort_by_key(|it| it.start);
        let mut excess = self.0.len().saturating_sub(2 * MOST_RANGES);
        self.0.dedup_by(|next, kept| {
            let is_merged = next.start <= kept.end || excess != 0;
            excess = excess.saturating_sub(1);
            kept.end = if is_merged { kept.end.max(next.end) } else { kept.end };
            is_merged
        });
    }
}

/// A point at which tasks leave what they know, for others to pick up.
#[derive(Clone, Default)]
struct Handover(Arc<Mutex<Known>>);

impl Handover {
    fn give(&self, known: &Known) {
        lock(&self.0).join(&known.0);
    }

    fn take(&self, known: &mut Known) {
        known.join(&lock(&self.0).0);
    }
}

/// An operation's place in the program.
#[derive(Clone)]
pub struct Stamp {
    pub number: u64,
    /// Those that come before it.
    pub known: Known,
    /// The initial task that led to it. Nothing is known of the order between two of those.
    pub root: Id,
    /// The task whose code has the directive.
    pub owner: Id,
    pub thread: ThreadId,
    /// Whose call it is, unless it is OpenMP's.
    pub api: Option<StreamApi>,
}

#[derive(Clone, Copy)]
pub enum Dependence {
    In(usize),
    Out(usize),
    AllMemory,
}

#[derive(Default)]
struct Task {
    known: Known,
    root: Id,
    /// Of an explicit task.
    parent: Option<Id>,
    is_undeferred: bool,
    /// Its team's barriers take turns, since a fast thread reaches the next before a slow one has left this.
    barriers: [Handover; 2],
    children: Handover,
    groups: Vec<Handover>,
    /// By address: what its children that write, and that read, have left.
    dependences: FxHashMap<usize, [Handover; 2]>,
    /// What its children that depend on all memory have left.
    all_memory: Handover,
    /// It picks these up as it starts, and leaves what it knows at the others as it ends.
    waits_for: Vec<Handover>,
    releases: Vec<Handover>,
}

#[derive(Default)]
pub struct Graph {
    tasks: FxHashMap<Id, Task>,
    /// What the implicit tasks of each parallel region start as.
    regions: FxHashMap<Id, Task>,
    /// By lock: what its earlier holders knew, and its latest.
    locks: FxHashMap<u64, (Known, Id)>,
    /// By root, the explicit tasks and parallel regions that have not ended.
    pending: FxHashMap<Id, usize>,
    last_id: Id,
    operations: u64,
    pub deferred: Deferred,
}

impl Graph {
    fn next_id(&mut self) -> Id {
        self.last_id += 1;
        self.last_id
    }

    fn inherit(from: &Task) -> Task {
        Task {
            known: from.known.clone(),
            root: from.root,
            barriers: from.barriers.clone(),
            ..Task::default()
        }
    }

    fn count_pending(&mut self, root: Id, change: isize) {
        let count = self.pending.entry(root).or_default();
        *count = count.saturating_add_signed(change);
    }

    pub fn begin_region(&mut self, parent: Id) -> Id {
        let id = self.next_id();
        if let Some(region) = self.tasks.get(&parent).map(Self::inherit) {
            self.count_pending(region.root, 1);
            self.regions.insert(id, Task { barriers: Default::default(), ..region });
        }
        id
    }

    pub fn end_region(&mut self, id: Id, parent: Id) {
        let Some(region) = self.regions.remove(&id) else { return };
        self.count_pending(region.root, -1);
        if let Some(parent) = self.tasks.get_mut(&parent) {
            region.barriers.iter().for_each(|it| it.take(&mut parent.known));
        }
    }

    /// One that is in no known `region` is an initial task.
    pub fn begin_implicit_task(&mut self, region: Id) -> Id {
        let id = self.next_id();
        let task =
            self.regions.get(&region).map_or(Task { root: id, ..Task::default() }, Self::inherit);
        self.tasks.insert(id, task);
        id
    }

    /// A region with one thread has no barrier at its end.
    pub fn end_implicit_task(&mut self, id: Id) {
        self.tasks.remove(&id).inspect(|task| task.barriers[0].give(&task.known));
    }

    pub fn create_task(&mut self, parent: Id, is_undeferred: bool) -> Id {
        let id = self.next_id();
        if let Some(from) = self.tasks.get(&parent) {
            let groups = Vec::from_iter(from.groups.last().cloned());
            let releases = [from.children.clone(), from.barriers[0].clone()]
                .into_iter()
                .chain(groups.clone())
                .collect();
            let task = Task {
                parent: Some(parent),
                is_undeferred,
                groups,
                releases,
                ..Self::inherit(from)
            };
            self.count_pending(task.root, 1);
            self.tasks.insert(id, task);
        }
        id
    }

    /// As [`Graph::create_task`], for the task of a `nowait` directive whose copies may race with the host's code.
    pub fn create_target_task(&mut self, parent: Id) -> Id {
        let start = self.number(parent);
        let id = self.create_task(parent, false);
        start.inspect(|&start| self.deferred.create(id, start));
        id
    }

    /// See [`Deferred::access`].
    pub fn access(
        &mut self,
        id: Id,
        site: HostSite,
        range: &Range<usize>,
    ) -> Option<Vec<HostRace>> {
        let task = self.tasks.get(&id)?;
        if self.pending.get(&task.root).is_none_or(|&it| it == 0) {
            self.deferred.settle(&task.known);
        }
        self.deferred.access((id, &task.known), site, range)
    }

    /// Numbers a step of the task `id`.
    fn number(&mut self, id: Id) -> Option<u64> {
        let (task, number) = (self.tasks.get_mut(&id)?, self.operations);
        self.operations += 1;
        task.known.insert(number);
        Some(number)
    }

    pub fn add_dependence(&mut self, id: Id, dependence: Dependence) -> Option<()> {
        let parent = self.tasks.get(&id)?.parent?;
        let [Some(task), Some(parent)] = self.tasks.get_disjoint_mut([&id, &parent]) else {
            return None;
        };
        task.waits_for.push(parent.all_memory.clone());
        let (Dependence::In(address) | Dependence::Out(address)) = dependence else {
            task.waits_for.extend(parent.dependences.values().flatten().cloned());
            task.releases.push(parent.all_memory.clone());
            return Some(());
        };
        let [written, read] = parent.dependences.entry(address).or_default().clone();
        task.waits_for.push(written.clone());
        if let Dependence::In(_) = dependence {
            task.releases.push(read);
        } else {
            task.waits_for.push(read);
            task.releases.push(written);
        }
        Some(())
    }

    /// The task starts, or goes on.
    pub fn run_task(&mut self, id: Id) -> Option<()> {
        let task = self.tasks.get_mut(&id)?;
        task.waits_for.drain(..).for_each(|it| it.take(&mut task.known));
        Some(())
    }

    pub fn end_task(&mut self, id: Id) -> Option<()> {
        self.tasks.get(&id)?.parent?;
        self.run_task(id);
        if let Some(end) = self.deferred.has(id).then(|| self.number(id)).flatten() {
            self.deferred.end(id, end);
        }
        let task = self.tasks.remove(&id)?;
        self.count_pending(task.root, -1);
        task.releases.iter().for_each(|it| it.give(&task.known));
        let parent = self.tasks.get_mut(&task.parent.filter(|_| task.is_undeferred)?)?;
        parent.known.join(&task.known.0);
        Some(())
    }

    pub fn barrier(&mut self, id: Id, is_end: bool) -> Option<()> {
        let task = self.tasks.get_mut(&id)?;
        task.barriers[0].give(&task.known);
        if is_end {
            task.barriers[0].take(&mut task.known);
            task.barriers.swap(0, 1);
            task.dependences.clear();
        }
        Some(())
    }

    pub fn end_taskwait(&mut self, id: Id) -> Option<()> {
        let task = self.tasks.get_mut(&id)?;
        task.children.take(&mut task.known);
        task.dependences.clear();
        Some(())
    }

    pub fn taskgroup(&mut self, id: Id, is_end: bool) -> Option<()> {
        let task = self.tasks.get_mut(&id)?;
        match is_end {
            true => task.groups.pop()?.take(&mut task.known),
            false => task.groups.push(Handover::default()),
        }
        Some(())
    }

    /// libomp tells of a release only afterwards, when another task may have the lock already.
    pub fn take_lock(&mut self, name: u64, id: Id) -> Option<()> {
        self.release_lock(name, None);
        let (known, holder) = self.locks.entry(name).or_default();
        *holder = id;
        self.tasks.get_mut(&id)?.known.join(&known.0);
        Some(())
    }

    /// With `id`, only if that task is still taken to hold it.
    pub fn release_lock(&mut self, name: u64, id: Option<Id>) -> Option<()> {
        let (known, holder) =
            self.locks.get_mut(&name).filter(|it| id.is_none_or(|id| id == it.1))?;
        known.join(&self.tasks.get(&std::mem::take(holder))?.known.0);
        Some(())
    }

    /// Numbers an operation of the task `id`. Also tells whether any later one could be unordered with it.
    pub fn stamp(&mut self, id: Id, has_nowait: bool) -> Option<(Stamp, bool)> {
        let (number, task) = (self.number(id)?, self.tasks.get_mut(&id)?);
        // The compiler wraps a directive with `nowait` or `depend` in a task. Whether libomp defers that is luck.
        let owner = task.parent.filter(|_| has_nowait || task.is_undeferred).unwrap_or(id);
        task.is_undeferred &= !has_nowait;
        let stamp = Stamp {
            number,
            known: task.known.clone(),
            root: task.root,
            owner,
            thread: thread::current().id(),
            api: None,
        };
        Some((stamp, self.pending.get(&task.root).is_some_and(|&it| it != 0)))
    }
}
