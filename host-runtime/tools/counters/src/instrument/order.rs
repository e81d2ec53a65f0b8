//! An order of a function's blocks in which lanes that have parted meet again as early as they can.

use ferry_jit::llvm::ir::Flow;

pub struct Nest {
    /// Each loop lies together, so that lanes which have left it wait for the rest.
    pub order: Vec<usize>,
    /// For each block that starts a loop, the last block of that.
    pub last_of_loop: Vec<Option<usize>>,
}

impl Nest {
    pub fn of(flow: &Flow<'_>) -> Self {
        // A block sorts by the headers around it, from the outermost, and then by itself.
        let mut keys = vec![Vec::new(); flow.blocks.len()];
        for header in 0..keys.len() {
            flow.loop_at(header).into_iter().for_each(|block| keys[block].push(header));
        }
        let mut order = Vec::from_iter(0..keys.len());
        order.sort_by_cached_key(|&block| [&keys[block][..], &[block]].concat());
        let mut last_of_loop = vec![None; keys.len()];
        for &block in &order {
            keys[block].iter().for_each(|&header| last_of_loop[header] = Some(block));
        }
        Self { order, last_of_loop }
    }
}
