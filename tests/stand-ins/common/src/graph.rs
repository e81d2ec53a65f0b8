//! Asynchronous work that has only the order which it asks for.

use std::collections::BTreeMap;

use crate::Work;

/// One piece of work in a [`Graph`].
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct Node(usize);

/// Work that has not run yet, each piece with the driver's own notes `T`. Nothing runs unless what
/// is waited for depends on it, so a missing dependency gives wrong data.
pub struct Graph<T> {
    held: BTreeMap<Node, (Vec<Node>, Work, T)>,
    added: usize,
}

impl<T> Default for Graph<T> {
    fn default() -> Self {
        Self { held: BTreeMap::new(), added: 0 }
    }
}

impl<T> Graph<T> {
    /// Holds back `work`, which may run only `after` those others.
    pub fn add(&mut self, after: Vec<Node>, work: Work, notes: T) -> Node {
        self.added += 1;
        self.held.insert(Node(self.added), (after, work, notes));
        Node(self.added)
    }

    /// Whether `node` has yet to run.
    pub fn holds(&self, node: Node) -> bool {
        self.held.contains_key(&node)
    }

    /// All that is held back, oldest first.
    pub fn notes(&self) -> impl Iterator<Item = (Node, &T)> {
        self.held.iter().map(|(&node, (.., notes))| (node, notes))
    }

    /// Takes out the next piece that must run for `goal` to have run.
    pub fn next_for(&mut self, goal: Node) -> Option<(Work, T)> {
        let mut next = goal;
        while let Some(&earlier) = self.held.get(&next)?.0.iter().find(|&&it| self.holds(it)) {
            next = earlier;
        }
        self.held.remove(&next).map(|(_, work, notes)| (work, notes))
    }
}
