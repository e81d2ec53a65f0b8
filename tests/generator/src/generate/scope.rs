//! What the code at one point of a program may touch without a race.

use crate::model::{Expr, Operator, Place, Range, Var};

#[derive(Clone)]
pub struct Scope {
    /// What nothing writes while this code runs.
    pub inputs: Vec<Place>,
    /// What only this code reads and writes. In a `teams` or `parallel` region, it belongs to all
    /// the threads together, and only the constructs in that region use it.
    pub outputs: Vec<Place>,
    pub accumulators: Vec<Accumulator>,
    /// The rows of outputs that may be written.
    pub rows: Range,
    /// The indices of the enclosing loops.
    pub indices: Vec<Var>,
    /// What the next loop runs over: 0 is rows, 1 is columns, and more is no dimension.
    pub dimension: usize,
    /// How many iterations the enclosing loops have in all.
    pub iterations: i32,
    /// Is 1 in just one of those iterations, and 0 in the rest.
    pub once: Expr,
    /// In a `simd` region, which may hold no construct but `atomic`.
    pub in_simd: bool,
    /// In a `loop` region, which may hold none but `parallel`, `simd` and `loop`.
    pub in_loop: bool,
}

impl Scope {
    pub fn new(rows: Range, inputs: Vec<Place>) -> Self {
        Self {
            inputs,
            outputs: Vec::new(),
            accumulators: Vec::new(),
            rows,
            indices: Vec::new(),
            dimension: 0,
            iterations: 1,
            once: 1.into(),
            in_simd: false,
            in_loop: false,
        }
    }
}

/// A variable that gathers contributions. Nothing reads it until all of them have been made.
#[derive(Clone)]
pub struct Accumulator {
    pub var: Var,
    /// Without one, the order of the iterations decides its value, by `lastprivate` or `ordered`.
    pub operator: Option<Operator>,
    pub access: Access,
    /// Whether it is a reduction's copy here, which no explicit task may touch.
    pub is_copy: bool,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Access {
    /// This thread has the variable, or a reduction's copy of it, to itself.
    Exclusive,
    /// The threads share it, and each construct in their region chooses how to update it.
    Undecided,
    Atomic,
    Critical,
}
