//! Follows loaded values through one function.
//!
//! Most of the work is done here, not at run time: a value's taint is a list of the loads that it
//! depends on, byte by byte, and only a choice between values takes an instruction.

use ferry_jit::llvm::Module;
use ferry_jit::llvm::ir::{
    AttributeIndex, Block, Builder, Comparison, Function, Instruction, Layout, Opcode, Type,
    TypeKind, Value,
};
use rustc_hash::{FxHashMap, FxHashSet};

use super::term::{Term, register_bytes};

/// A value that depends on more loads keeps one label for them all.
const MOST_TERMS: usize = 8;

pub struct Taints<'a, 'm> {
    module: &'m Module<'m>,
    layout: &'a Layout,
    of_value: FxHashMap<Value<'m>, Vec<Term<'m>>>,
    /// Each tainted `phi`, and the one that chooses its label.
    phis: Vec<(Instruction<'m>, Instruction<'m>)>,
}

/// Whether the result of `instruction` carries its operands' taint on. Otherwise it uses them.
pub fn passes_on(instruction: Instruction<'_>) -> bool {
    let accesses = [Opcode::LOAD, Opcode::ALLOCA, Opcode::ATOMIC_RMW, Opcode::CMPXCHG];
    let is_pure = |callee: Value<'_>| {
        let name = callee.name();
        // Such an intrinsic hands a value to another thread.
        let is_convergent =
            |it: Function<'_>| it.has_attribute(AttributeIndex::Function, "convergent");
        if name.starts_with("llvm.") && callee.as_function().is_some_and(is_convergent) {
            return false;
        }
        ["llvm.", "__nv_", "__ocml_"].iter().any(|start| name.starts_with(start))
            || callee
                .as_function()
                .is_some_and(|it| it.has_attribute(AttributeIndex::Function, "speculatable"))
    };
    instruction.ty().kind() != TypeKind::Void
        && !accesses.into_iter().any(|opcode| instruction.is(opcode))
        && instruction.callee().is_none_or(is_pure)
}

/// Whether `instruction` leaves the bits of its `operand` as they are.
fn moves(instruction: Instruction<'_>, operand: Value<'_>) -> bool {
    use Opcode as O;
    match instruction.opcode() {
        Some(O::SELECT) => instruction.operands()[0] != operand,
        Some(O::SHL | O::LSHR) => instruction.operands()[1].as_integer().is_some(),
        Some(O::PHI | O::FREEZE | O::AND | O::OR | O::TRUNC | O::ZEXT | O::BITCAST) => true,
        Some(O::ADDRSPACE_CAST | O::PTR_TO_INT | O::INT_TO_PTR) => true,
        Some(O::EXTRACT_VALUE | O::INSERT_VALUE | O::SHUFFLE_VECTOR) => true,
        Some(O::EXTRACT_ELEMENT | O::INSERT_ELEMENT) => true,
        _ => false,
    }
}

impl<'a, 'm> Taints<'a, 'm> {
    /// Starts on a function in which `loads` can be bad.
    pub fn new(module: &'m Module<'m>, layout: &'a Layout, loads: &[Instruction<'m>]) -> Self {
        let mut taints = Self { module, layout, of_value: FxHashMap::default(), phis: Vec::new() };
        // A loop's `phi` is met before the values that it takes, so these are found beforehand.
        let (mut seen, mut phis) = (FxHashSet::default(), Vec::new());
        let mut pending: Vec<_> = loads.iter().map(|load| (load.value(), true)).collect();
        while let Some((value, is_moved)) = pending.pop() {
            let users = value.users().into_iter().filter_map(Value::as_instruction);
            for user in users.filter(|&user| passes_on(user)) {
                let reached = (user.value(), is_moved && moves(user, value));
                if seen.insert(reached) {
                    pending.push(reached);
                    phis.extend(user.is(Opcode::PHI).then_some(user));
                }
            }
        }
        for phi in phis {
            if taints.of_value.contains_key(&phi.value()) {
                continue;
            }
            let (label, bytes) =
                (Builder::before(module, phi).phi(module.integer_type(64)), taints.size(phi.ty()));
            let is_computed = seen.contains(&(phi.value(), false));
            let term = if is_computed { Term::computed } else { Term::loaded };
            taints.set(phi.value(), vec![term(label.value(), bytes)]);
            taints.phis.push((phi, label));
        }
        taints
    }

    pub fn of(&self, value: Value<'m>) -> Vec<Term<'m>> {
        self.of_value.get(&value).cloned().unwrap_or_default()
    }

    pub fn set(&mut self, value: Value<'m>, terms: Vec<Term<'m>>) {
        self.of_value.insert(value, terms);
    }

    /// Completes the labels of the `phi`s, once every other instruction has been seen.
    pub fn finish(self) {
        for &(phi, label) in &self.phis {
            let keeps_bytes = self.of(phi.value())[0].is_moved;
            let mut on_edge: FxHashMap<Block<'m>, Value<'m>> = FxHashMap::default();
            for (value, block) in phi.incoming() {
                let merge = || {
                    self.merge(
                        &Builder::before(self.module, block.terminator()),
                        &self.of(value),
                        keeps_bytes,
                    )
                };
                label.add_incoming(*on_edge.entry(block).or_insert_with(merge), block);
            }
        }
    }

    /// One label for all `terms`. If it `keeps_bytes`, its bits stand for the bytes of the value.
    fn merge(&self, b: &Builder<'m>, terms: &[Term<'m>], keeps_bytes: bool) -> Value<'m> {
        let single = |term: &Term<'m>| {
            let mask = term.mask();
            if mask == term.whole && (!keeps_bytes || term.is_unshifted()) {
                return term.label;
            }
            let relevant = b.with_constant(Opcode::AND, term.label, mask.into());
            let label = match keeps_bytes && !term.is_unshifted() {
                true => b.with_constant(Opcode::OR, term.label, u32::MAX.into()),
                false => term.label,
            };
            b.select(b.compare(Comparison::Equal, relevant, b.i64(0)), b.i64(0), label)
        };
        let larger = |one: Value<'m>, other| b.intrinsic("llvm.umax", &[one.ty()], &[one, other]);
        terms.iter().map(single).reduce(larger).unwrap_or(b.i64(0))
    }

    pub fn size(&self, ty: Type<'m>) -> usize {
        register_bytes(ty, self.layout)
    }

    /// Gives the result of `instruction`, which [`passes_on`] taint, that of its operands.
    pub fn propagate(&mut self, instruction: Instruction<'m>) {
        let operands = instruction.operands();
        if instruction.is(Opcode::PHI) || !operands.iter().any(|it| self.of_value.contains_key(it))
        {
            return;
        }
        let (b, mut terms) = (Builder::before(self.module, instruction), Vec::<Term<'m>>::new());
        for (index, &operand) in operands.iter().enumerate() {
            for term in self.of(operand) {
                let is_moved = term.is_moved && moves(instruction, operand);
                let term = Term { is_moved, ..term }.through(instruction, index, self.layout);
                terms.extend(self.gate(&b, instruction, index, term));
            }
        }
        let mut distinct = Vec::<Term<'m>>::new();
        for term in terms.into_iter().filter(|term| term.mask() != 0) {
            match distinct.iter_mut().find(|it| it.label == term.label) {
                Some(same) => {
                    same.is_moved &= term.is_moved;
                    same.bytes.iter_mut().zip(term.bytes).for_each(|(bits, more)| *bits |= more);
                }
                None => distinct.push(term),
            }
        }
        if distinct.len() > MOST_TERMS && !distinct.iter().all(|term| term.is_moved) {
            let label = self.merge(&b, &distinct, false);
            distinct = vec![Term::computed(label, self.size(instruction.ty()))];
        }
        self.set(instruction.value(), distinct);
    }

    /// Drops a term at run time where the other operands decide the result, as for the arm that a
    /// `select` does not take. That is how optimised code discards what it loaded just in case.
    fn gate(
        &self,
        b: &Builder<'m>,
        instruction: Instruction<'m>,
        index: usize,
        term: Term<'m>,
    ) -> Vec<Term<'m>> {
        let operands = instruction.operands();
        let is_flag =
            |ty: Type<'m>| *ty.parts().first().unwrap_or(&ty) == self.module.integer_type(1);
        let is_integer = matches!(instruction.ty().kind(), TypeKind::Integer(_));
        let (decider, drops_if_zero) = match instruction.opcode() {
            Some(Opcode::SELECT) if index > 0 => (operands[0], index == 1),
            Some(Opcode::AND) if is_integer || is_flag(instruction.ty()) => {
                (operands[1 - index], true)
            }
            Some(Opcode::OR) if is_flag(instruction.ty()) => (operands[1 - index], false),
            _ => return vec![term],
        };
        if decider.as_integer().is_some() {
            return vec![term];
        }
        // If both sides of an `and` are bad, each must not excuse the other.
        let deciders_own = if index == 0 && !instruction.is(Opcode::SELECT) {
            self.of(decider)
        } else {
            Vec::new()
        };
        let if_dropped = match &deciders_own[..] {
            [] => b.i64(0),
            terms => {
                let is_good = b.compare(Comparison::Equal, self.merge(b, terms, false), b.i64(0));
                b.select(is_good, b.i64(0), term.label)
            }
        };
        let gated = |decider: Value<'m>, term: Term<'m>| {
            let how = if drops_if_zero { Comparison::Equal } else { Comparison::NotEqual };
            let drops = b.compare(how, decider, decider.ty().zero());
            Term { label: b.select(drops, if_dropped, term.label), ..term }
        };
        let TypeKind::Vector(lanes) = decider.ty().kind() else {
            return vec![gated(decider, term)];
        };
        let (length, lane_bytes) = (term.bytes.len(), term.bytes.len() / lanes as usize);
        let one_lane = |lane: u32| {
            let keep = |at: usize| Some(at).filter(|it| it / lane_bytes == lane as usize);
            gated(b.extract(decider, lane), term.clone().rearranged(length, keep))
        };
        (0..lanes).map(one_lane).collect()
    }
}
