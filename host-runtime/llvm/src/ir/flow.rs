//! The order and the loops of a function's blocks.

use std::collections::{HashMap, HashSet};

use super::{Block, Function};

/// The reachable blocks of a function, in reverse post-order.
pub struct Flow<'m> {
    /// The blocks. Everything else names one by its position here.
    pub blocks: Vec<Block<'m>>,
    /// The position of each.
    pub index: HashMap<Block<'m>, usize>,
    /// The blocks that branch to each.
    pub predecessors: Vec<Vec<usize>>,
    /// The immediate dominator of each block.
    dominators: Vec<usize>,
}

impl<'m> Flow<'m> {
    /// That of `function`.
    pub fn of(function: Function<'m>) -> Self {
        let blocks = function.reachable_blocks();
        let index: HashMap<_, _> = blocks.iter().copied().zip(0..).collect();
        let mut predecessors = vec![Vec::new(); blocks.len()];
        for (from, block) in blocks.iter().enumerate() {
            block.successors().iter().for_each(|to| predecessors[index[to]].push(from));
        }
        let dominators = dominators(&predecessors);
        Self { blocks, index, predecessors, dominators }
    }

    /// Whether every way to `block` leads through `dominator`.
    pub fn dominates(&self, dominator: usize, mut block: usize) -> bool {
        while block > dominator {
            block = self.dominators[block];
        }
        block == dominator
    }

    /// The blocks that branch back to `header`, from inside the loop that it starts.
    pub fn latches(&self, header: usize) -> impl Iterator<Item = usize> {
        self.predecessors[header].iter().copied().filter(move |&it| self.dominates(header, it))
    }

    /// The blocks of the loop that `header` starts; none if it starts no loop.
    pub fn loop_at(&self, header: usize) -> HashSet<usize> {
        let (mut body, mut pending) = (HashSet::new(), Vec::from_iter(self.latches(header)));
        while let Some(block) = pending.pop() {
            if body.insert(block) && block != header {
                pending.extend(&self.predecessors[block]);
            }
        }
        body
    }
}

/// Cooper, Harvey and Kennedy's iteration, on blocks numbered in reverse post-order.
fn dominators(predecessors: &[Vec<usize>]) -> Vec<usize> {
    const UNKNOWN: usize = usize::MAX;
    let mut dominators = vec![UNKNOWN; predecessors.len()];
    dominators[0] = 0;
    let mut changed = true;
    while std::mem::take(&mut changed) {
        for block in 1..predecessors.len() {
            let known = predecessors[block].iter().copied().filter(|&it| dominators[it] != UNKNOWN);
            let common = known.reduce(|mut one, mut other| {
                while one != other {
                    (one, other) = (dominators[one.max(other)], one.min(other));
                }
                one
            });
            let common = common.unwrap_or(0);
            changed |= std::mem::replace(&mut dominators[block], common) != common;
        }
    }
    dominators
}
