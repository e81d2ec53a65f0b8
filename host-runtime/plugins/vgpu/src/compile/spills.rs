//! Keeps what a thread of a split kernel needs after a stop, in arrays by thread.
//!
//! Every stop leads back to the head of the loop over threads. So a value crosses a stop exactly where its
//! definition no longer dominates its use. If it is cheap it is computed again. Otherwise it becomes a
//! variable that is saved before such stops and restored after them, and that LLVM turns back into values.

use std::collections::{HashMap, HashSet};

use ferry_jit::llvm::Module;
use ferry_jit::llvm::ir::{Block, Builder, Flow, Instruction, Layout, Opcode, TypeKind, Value};

use super::emit::{self, register};
use super::entry::register_reads;
use crate::registers::ADDRESS_SPACE;

const LINE_BYTES: u64 = 64;
/// The number of the block that starts the loop over threads.
const HEADER: usize = 1;
/// The most instructions and restored values that computing a value again may take.
const MOST_COST: u32 = 4;

/// Deals out the arrays that follow the contexts.
pub struct Arrays<'m> {
    pub contexts: Value<'m>,
    /// The running one's index, and how many there may be.
    pub thread: Value<'m>,
    pub threads: u64,
    pub end: u64,
}

/// Where an array starts, and the size of an element.
type Array = (u64, u64);

impl<'m> Arrays<'m> {
    fn add(&mut self, bytes: u64, alignment: u64) -> Array {
        let (start, bytes) = (
            self.end.next_multiple_of(alignment.max(LINE_BYTES)),
            bytes.next_multiple_of(alignment),
        );
        // The gap keeps neighbouring arrays in different sets of the cache.
        self.end = start + bytes * self.threads + 5 * LINE_BYTES;
        (start, bytes)
    }

    fn element(&self, b: &Builder<'m>, (start, bytes): Array) -> Value<'m> {
        let element =
            b.element(b.module.integer_type(8).array(bytes), self.contexts, &[self.thread]);
        b.offset(element, b.i64(start))
    }
}

/// The size of an `alloca`, if that is fixed.
pub fn local_bytes(local: Instruction<'_>, layout: &Layout) -> Option<u64> {
    layout.size(local.allocated_type()?).checked_mul(local.operands()[0].as_integer()?)
}

/// An operand of an instruction, and the instruction before which it is needed.
struct Use<'m> {
    user: Instruction<'m>,
    operand: usize,
    place: Instruction<'m>,
}

struct Spiller<'m> {
    module: &'m Module<'m>,
    flow: Flow<'m>,
}

/// A thread starts in `body`. Each of `resumptions` is the block of a stop, and the one that follows it.
/// Returns the end of the arrays.
pub fn keep<'m>(
    module: &'m Module<'m>,
    body: Block<'m>,
    resumptions: &[(Block<'m>, Block<'m>)],
    mut arrays: Arrays<'m>,
) -> u64 {
    let (function, layout) = (body.function(), module.layout());
    for local in body.instructions().into_iter().filter(|it| it.is(Opcode::ALLOCA)) {
        let array =
            arrays.add(local_bytes(local, &layout).expect("it was measured"), local.alignment());
        let b = Builder::before(module, local);
        local.replace_with(b.resize(arrays.element(&b, array), local.ty()));
    }
    for (load, offset) in register_reads(&function.instructions(), &layout) {
        if offset == register!(contexts) && load.value() != arrays.contexts {
            load.replace_with(arrays.contexts);
        } else {
            load.set_operand(0, emit::register_address(&Builder::before(module, load), offset));
        }
    }
    let spiller = Spiller { module, flow: Flow::of(function) };
    let mut copies = HashMap::new();
    for (value, uses) in spiller.crossing() {
        for Use { user, operand, place } in uses {
            user.set_operand(operand, spiller.compute_again(value.value(), place, &mut copies));
        }
    }
    let index = |block| spiller.flow.index[block];
    let stops = HashMap::from_iter(
        resumptions
            .iter()
            .map(|(stop, resumed)| (index(resumed), spiller.flow.index.get(stop).copied())),
    );
    for (value, uses) in spiller.crossing() {
        let array = arrays.add(layout.size(value.ty()), layout.alignment(value.ty()));
        spiller.spill(value, &uses, &stops, &|b| arrays.element(b, array));
    }
    arrays.end
}

impl<'m> Spiller<'m> {
    fn is_available(&self, value: Instruction<'m>, place: Instruction<'m>) -> bool {
        let [from, to] = [value, place].map(|it| self.flow.index.get(&it.block()));
        from.zip(to).is_none_or(|(&from, &to)| self.flow.dominates(from, to))
    }

    /// The values that cross a stop, in the order of the code, with the uses beyond it.
    fn crossing(&self) -> Vec<(Instruction<'m>, Vec<Use<'m>>)> {
        let code = Vec::from_iter(self.flow.blocks.iter().flat_map(|it| it.instructions()));
        let mut all = HashMap::<_, Vec<_>>::new();
        for &user in &code {
            let edges = if user.is(Opcode::PHI) { user.incoming() } else { Vec::new() };
            for (operand, value) in user.operands().into_iter().enumerate() {
                let place = edges.get(operand).map_or(user, |it| it.1.terminator());
                if let Some(value) =
                    value.as_instruction().filter(|&it| !self.is_available(it, place))
                {
                    all.entry(value).or_default().push(Use { user, operand, place });
                }
            }
        }
        code.into_iter().filter_map(|it| Some((it, all.remove(&it)?))).collect()
    }

    /// What it takes to have `value` at `place`, unless it is better restored. `depth` bounds the search.
    fn cost(&self, value: Instruction<'m>, place: Instruction<'m>, depth: u32) -> Option<u32> {
        let (opcode, operands) = (value.opcode()?, value.operands());
        let is_offset = opcode == Opcode::GET_ELEMENT_PTR
            && operands[1..].iter().all(|it| it.as_integer().is_some());
        let simple = [
            Opcode::GET_ELEMENT_PTR,
            Opcode::ADD,
            Opcode::SUB,
            Opcode::AND,
            Opcode::OR,
            Opcode::XOR,
            Opcode::SHL,
            Opcode::LSHR,
            Opcode::ICMP,
        ];
        let own = match opcode {
            // No stop changes a register that the kernel still reads.
            Opcode::LOAD if operands[0].ty().kind() == TypeKind::Pointer(ADDRESS_SPACE) => {
                return Some(1);
            }
            _ if depth == 0 => return None,
            Opcode::ZEXT | Opcode::TRUNC | Opcode::ADDRSPACE_CAST | Opcode::BITCAST => 0,
            _ if is_offset => 0,
            _ if simple.contains(&opcode) => 1,
            _ => return None,
        };
        let missing = operands
            .into_iter()
            .filter_map(Value::as_instruction)
            .filter(|&it| !self.is_available(it, place));
        let costs = Vec::from_iter(missing.map(|it| self.cost(it, place, depth - 1)));
        // Restoring two operands is never better than restoring their result.
        let restored = costs.iter().filter(|it| it.is_none()).count();
        let all = own + costs.iter().map(|it| it.unwrap_or(1)).sum::<u32>();
        (restored <= 1 && all <= MOST_COST || own == 0).then_some(all)
    }

    /// A copy of `value` before `place`, if that is needed and cheap, or else `value`.
    fn compute_again(
        &self,
        value: Value<'m>,
        place: Instruction<'m>,
        copies: &mut HashMap<[Instruction<'m>; 2], Value<'m>>,
    ) -> Value<'m> {
        let is_wanted = |&it: &Instruction<'m>| {
            !self.is_available(it, place) && self.cost(it, place, 2 * MOST_COST).is_some()
        };
        let Some(original) = value.as_instruction().filter(is_wanted) else { return value };
        if let Some(&copy) = copies.get(&[original, place]) {
            return copy;
        }
        let operands = Vec::from_iter(
            original.operands().into_iter().map(|it| self.compute_again(it, place, copies)),
        );
        let copy = Builder::before(self.module, place).repeat(original);
        operands.into_iter().enumerate().for_each(|(index, it)| copy.set_operand(index, it));
        *copies.entry([original, place]).or_insert(copy.value())
    }

    /// The blocks from which `blocks` are reached without passing `end`. The search goes on from a block that
    /// resumes a thread to that of its stop, if it `passes_stops`.
    fn before(
        &self,
        blocks: Vec<usize>,
        end: usize,
        stops: &Stops,
        passes_stops: bool,
    ) -> HashSet<usize> {
        let (mut found, mut pending) = (HashSet::new(), blocks);
        while let Some(block) = pending.pop() {
            if found.insert(block) && block != end && block != HEADER {
                match stops.get(&block) {
                    Some(stop) => pending.extend(stop.filter(|_| passes_stops)),
                    None => pending.extend(&self.flow.predecessors[block]),
                }
            }
        }
        found
    }

    fn spill(
        &self,
        value: Instruction<'m>,
        uses: &[Use<'m>],
        stops: &Stops,
        element: &dyn Fn(&Builder<'m>) -> Value<'m>,
    ) {
        let (blocks, ty, home) = (&self.flow.blocks, value.ty(), self.flow.index[&value.block()]);
        let variable = Builder::at_start(self.module, blocks[0]).alloca(ty).value();
        let mut rest = std::iter::successors(value.next(), |it| it.next());
        let defined = Builder::before(
            self.module,
            rest.find(|it| !it.is(Opcode::PHI)).expect("a block has an end"),
        );
        defined.store(value.value(), variable);
        let mut loads = HashMap::new();
        for &Use { user, operand, place } in uses {
            let load = || Builder::before(self.module, place).load(ty, variable).value();
            user.set_operand(operand, *loads.entry(place).or_insert_with(load));
        }
        let mut needy = Vec::from_iter(uses.iter().map(|it| self.flow.index[&it.place.block()]));
        let live = self.before(needy.clone(), home, stops, true);
        let crossed =
            Vec::from_iter(stops.iter().filter(|it| live.contains(it.0)).filter_map(|it| *it.1));
        // A value of a loop is saved only as the thread stops, and any other once and for all.
        let again = self.flow.predecessors[home].clone();
        if !stops.contains_key(&home) && self.before(again, home, stops, false).contains(&home) {
            for stop in crossed
                .into_iter()
                .filter(|&it| self.before(vec![it], home, stops, false).contains(&home))
            {
                let b = Builder::before(self.module, blocks[stop].terminator());
                b.store(b.load(ty, variable).value(), element(&b));
                needy.push(stop);
            }
        } else {
            defined.store(value.value(), element(&defined));
        }
        let mut resumed = Vec::from_iter(self.before(needy, home, stops, false));
        resumed.retain(|it| *it != home && stops.contains_key(it));
        for block in resumed {
            let b = Builder::at_start(self.module, blocks[block]);
            b.store(b.load(ty, element(&b)).value(), variable);
        }
    }
}

/// By the number of a block that resumes a thread, that of the block in which it stopped.
type Stops = HashMap<usize, Option<usize>>;
