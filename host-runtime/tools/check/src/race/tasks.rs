//! The order that OpenMP promises between the tasks of one thread, which in fact runs each at once.
//!
//! A task that has ended stays apart from the one that made it, until something waits for it. Only then
//! do its times count as that one's own.

use rustc_hash::{FxHashMap, FxHashSet};

use super::time::Time;

/// The most tasks that are kept apart, and that are searched for a chain of dependences.
const MOST_TASKS: usize = 1 << 16;
const MOST_STEPS: usize = 256;

type TaskId = usize;

/// One item of a `depend` clause.
#[derive(Clone, Copy)]
pub struct Dependence {
    pub address: usize,
    pub writes: bool,
}

struct Task {
    /// The task that has waited for it, or else itself.
    owner: TaskId,
    predecessors: Vec<TaskId>,
}

/// A task that is running.
#[derive(Default)]
struct Frame {
    id: TaskId,
    is_undeferred: bool,
    children: Vec<TaskId>,
    /// For each address, the latest child that writes it and those that have read it since.
    dependences: FxHashMap<usize, (Option<TaskId>, Vec<TaskId>)>,
}

pub struct Tasks {
    all: Vec<Task>,
    /// The implicit task comes first.
    running: Vec<Frame>,
    /// Which task ran from which time on.
    segments: Vec<(Time, TaskId)>,
    /// The first task of each open `taskgroup`.
    groups: Vec<TaskId>,
    /// The dependences of the next task or wait.
    announced: Vec<Dependence>,
}

impl Tasks {
    pub fn new() -> Self {
        let (all, running) =
            (vec![Task { owner: 0, predecessors: Vec::new() }], vec![Frame::default()]);
        Self { all, running, segments: Vec::new(), groups: Vec::new(), announced: Vec::new() }
    }

    fn current(&mut self) -> &mut Frame {
        self.running.last_mut().expect("the implicit task never ends")
    }

    fn owner(&self, mut id: TaskId) -> TaskId {
        while self.all[id].owner != id {
            id = self.all[id].owner;
        }
        id
    }

    /// Whether what the thread did at `time` is ordered before the running task.
    pub fn sees(&self, time: Time) -> bool {
        let segment = self.segments[..self.segments.partition_point(|it| it.0 <= time)].last();
        let wanted = self.owner(segment.map_or(0, |it| it.1));
        let (mut pending, mut seen) =
            (Vec::from_iter(self.running.iter().map(|it| it.id)), FxHashSet::default());
        while let Some(id) = pending.pop() {
            if id == wanted || seen.len() > MOST_STEPS {
                return true;
            }
            let earlier = self.all[id].predecessors.iter().copied();
            pending.extend(earlier.filter(|&it| it >= wanted && seen.insert(it)));
        }
        false
    }

    pub fn announce(&mut self, dependence: Dependence) {
        self.announced.push(dependence);
    }

    /// The children that the announced dependences wait for. With `next`, that task has them.
    fn resolve(&mut self, next: Option<TaskId>) -> Vec<TaskId> {
        let mut found = Vec::new();
        for Dependence { address, writes } in std::mem::take(&mut self.announced) {
            let (writer, readers) = self.current().dependences.entry(address).or_default();
            found.extend(writer.iter().chain(readers.iter().filter(|_| writes)));
            match next {
                Some(_) if writes => (*writer, *readers) = (next, Vec::new()),
                _ => readers.extend(next),
            }
        }
        found.retain(|&it| Some(it) != next);
        found
    }

    pub fn begin(&mut self, now: Time, is_undeferred: bool) {
        if self.all.len() > MOST_TASKS && self.running.len() == 1 {
            *self = Self { groups: vec![0; self.groups.len()], ..Self::new() };
        }
        let id = self.all.len();
        let predecessors = self.resolve(Some(id));
        self.all.push(Task { owner: id, predecessors });
        self.current().children.push(id);
        self.running.push(Frame { id, is_undeferred, ..Frame::default() });
        self.segments.push((now, id));
    }

    /// The running task counts on running at once, or on no other running meanwhile.
    pub fn serialise(&mut self) {
        self.running.iter_mut().for_each(|it| it.is_undeferred = true);
    }

    pub fn end(&mut self, now: Time) {
        // A barrier inside a task has ended all that was known of it.
        let has_begun = self.running.len() > 1;
        let Some(Frame { id, is_undeferred, .. }) = self.running.pop_if(|_| has_begun) else {
            return;
        };
        let parent = self.current().id;
        self.segments.push((now, parent));
        if is_undeferred {
            self.absorb(vec![id]);
        }
    }

    /// The running task has waited for `tasks`, and so for all that they depend on.
    fn absorb(&mut self, mut tasks: Vec<TaskId>) {
        let owner = self.current().id;
        while let Some(id) = tasks.pop() {
            let task = &mut self.all[id];
            if task.owner == id && id > owner {
                task.owner = owner;
                tasks.extend(&task.predecessors);
            }
        }
    }

    pub fn wait_for_children(&mut self) {
        let children = std::mem::take(&mut self.current().children);
        self.absorb(children);
    }

    pub fn wait_for_announced(&mut self) {
        let tasks = self.resolve(None);
        self.absorb(tasks);
    }

    pub fn begin_group(&mut self) {
        self.groups.push(self.all.len());
    }

    pub fn end_group(&mut self) {
        let first = self.groups.pop().unwrap_or(0);
        self.absorb((first..self.all.len()).collect());
    }

    /// Waits for every task that the running one has led to.
    pub fn wait_for_all(&mut self) {
        let first = self.current().id;
        self.absorb((first..self.all.len()).collect());
        if self.running.len() == 1 && self.groups.is_empty() {
            *self = Self::new();
        }
    }
}
