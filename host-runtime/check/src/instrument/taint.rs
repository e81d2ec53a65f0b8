//! Follows loaded values through one function.
//!
//! Most of the work is done here, not at run time: a value's taint is a list of the loads that it
//! depends on, byte by byte, and only a choice between values takes an instruction.

use ferry_jit::llvm::Module;
use ferry_jit::llvm::ir::{
    Block, Builder, Comparison, Function, Instruction, Layout, Opcode, Place, Type, TypeKind, Value,
};
use rustc_hash::{FxHashMap, FxHashSet};

use crate::site::Label;

/// A value that depends on more loads keeps one label for them all.
const MOST_TERMS: usize = 8;

/// A value's dependence on one label.
#[derive(Clone)]
pub struct Term<'m> {
    pub label: Value<'m>,
    /// For each byte of the value, the bits of the label that make it bad.
    bytes: Vec<u32>,
    /// Bits of which any label but zero has one.
    whole: u32,
    /// Whether the bytes were only moved about, as in the copy of a structure.
    pub is_moved: bool,
    /// Where they were loaded from.
    pub source: Option<Value<'m>>,
    /// Whether they could be the neighbours of a bit-field that is being set.
    pub may_be_bit_field: bool,
}

impl<'m> Term<'m> {
    /// A value of `bytes` as it was loaded.
    pub fn loaded(label: Value<'m>, bytes: usize) -> Self {
        let bytes: Vec<_> = (0..bytes).map(Label::bit).collect();
        Self {
            label,
            whole: union(&bytes),
            bytes,
            is_moved: true,
            source: None,
            may_be_bit_field: false,
        }
    }

    fn computed(label: Value<'m>, bytes: usize) -> Self {
        Self {
            bytes: vec![u32::MAX; bytes],
            whole: u32::MAX,
            is_moved: false,
            ..Self::loaded(label, 0)
        }
    }

    /// The bits of the label that matter to the value.
    pub fn mask(&self) -> u32 {
        union(&self.bytes)
    }

    /// Whether each byte is where it was loaded.
    pub fn is_unshifted(&self) -> bool {
        self.is_moved && self.bytes.iter().enumerate().all(|(at, &bits)| bits == Label::bit(at))
    }

    /// For a result of `length` bytes, each of which comes from the bytes that `from` names.
    fn rearranged<I: IntoIterator<Item = usize>>(
        mut self,
        length: usize,
        from: impl Fn(usize) -> I,
    ) -> Self {
        let bits =
            |at| from(at).into_iter().filter_map(|it| self.bytes.get(it)).fold(0, |a, b| a | b);
        self.bytes = (0..length).map(bits).collect();
        self
    }
}

fn union(bytes: &[u32]) -> u32 {
    bytes.iter().fold(0, |all, bits| all | bits)
}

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
        let is_convergent = |it: Function<'_>| it.has_attribute(Place::Function, "convergent");
        if name.starts_with("llvm.") && callee.as_function().is_some_and(is_convergent) {
            return false;
        }
        ["llvm.", "__nv_", "__ocml_"].iter().any(|start| name.starts_with(start))
            || callee
                .as_function()
                .is_some_and(|it| it.has_attribute(Place::Function, "speculatable"))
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
                    let last = block.instructions().pop().expect("a block has a terminator");
                    self.merge(&Builder::before(self.module, last), &self.of(value), keeps_bytes)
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

    /// The bytes of a value in a register, where each lane of a vector has whole bytes.
    pub fn size(&self, ty: Type<'m>) -> usize {
        match ty.kind() {
            TypeKind::Vector(lanes) => lanes as usize * self.size(ty.parts()[0]),
            _ => self.layout.stored_size(ty) as usize,
        }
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
                let term = self.transform(instruction, index, Term { is_moved, ..term });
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

    /// Where the bytes of operand `index` go.
    fn transform(
        &self,
        instruction: Instruction<'m>,
        index: usize,
        mut term: Term<'m>,
    ) -> Term<'m> {
        use Opcode as O;
        let (operands, ty) = (instruction.operands(), instruction.ty());
        let (length, own_length) = (self.size(ty), term.bytes.len());
        let constant = |at: usize| operands.get(at).and_then(|it| it.as_integer());
        let lane = |ty: Type<'m>| {
            matches!(ty.kind(), TypeKind::Vector(_)).then(|| self.size(ty.parts()[0]))
        };
        let (result_lane, own_lane) = (lane(ty), lane(operands[index].ty()));
        let replace = |term: Term<'m>, start: usize, bytes: usize| match index {
            0 => term.rearranged(length, |at| {
                Some(at).filter(|it| !(start..start + bytes).contains(it))
            }),
            _ => term.rearranged(length, |at| at.checked_sub(start)),
        };
        match (instruction.opcode().unwrap_or(O::CALL), index) {
            (O::SELECT, 1 | 2) | (O::FREEZE | O::XOR, _) => term,
            (O::AND | O::OR, _) => {
                let absorbing = if instruction.is(O::AND) { 0 } else { 0xff };
                let Some(other) = constant(1 - index).map(u64::to_le_bytes) else { return term };
                term.may_be_bit_field |= instruction.is(O::AND);
                term.rearranged(length, |at| Some(at).filter(|&it| other[it] != absorbing))
            }
            (O::BITCAST | O::ADDRSPACE_CAST | O::PTR_TO_INT | O::INT_TO_PTR, _)
                if length == own_length =>
            {
                term
            }
            (O::TRUNC | O::ZEXT, _) if result_lane.is_none() => term.rearranged(length, Some),
            (O::SHL, 0) if let Some(bits) = constant(1) => term.rearranged(length, |at| {
                [8 * at, 8 * at + 7]
                    .map(|bit| bit.checked_sub(bits as usize).map_or(usize::MAX, |it| it / 8))
            }),
            (O::LSHR | O::ASHR, 0) if let Some(bits) = constant(1) => {
                let last = if instruction.is(O::ASHR) { length - 1 } else { usize::MAX };
                let source = |bit: usize| (bit.saturating_add(bits as usize) / 8).min(last);
                term.rearranged(length, |at| [8 * at, 8 * at + 7].map(source))
            }
            (O::ADD | O::SUB | O::MUL, _) if result_lane.is_none() => {
                term.rearranged(length, |at| 0..=at)
            }
            (O::EXTRACT_ELEMENT, 0) if let Some(lane) = constant(1) => {
                term.rearranged(length, |at| (lane as usize).checked_mul(length).map(|it| it + at))
            }
            (O::INSERT_ELEMENT, 0 | 1)
                if let Some((lane, bytes)) = constant(2).zip(result_lane) =>
            {
                replace(term, (lane as usize).min(length) * bytes, bytes)
            }
            (O::EXTRACT_VALUE, _) => {
                let start = self.member_offset(operands[0].ty(), instruction);
                term.rearranged(length, |at| Some(start + at))
            }
            (O::INSERT_VALUE, _) => {
                replace(term, self.member_offset(ty, instruction), self.size(operands[1].ty()))
            }
            (O::SHUFFLE_VECTOR, _) if let Some(bytes) = result_lane => {
                let lanes = instruction.shuffled_lanes();
                term.rearranged(length, |at| {
                    (lanes[at / bytes]? * bytes + at % bytes).checked_sub(index * own_length)
                })
            }
            _ => match result_lane
                .zip(own_lane)
                .filter(|(to, from)| length / to == own_length / from)
            {
                Some((to, from)) => {
                    term.rearranged(length, |at| at / to * from..(at / to + 1) * from)
                }
                None => Term { bytes: vec![term.mask(); length], ..term },
            },
        }
    }

    fn member_offset(&self, whole: Type<'m>, instruction: Instruction<'m>) -> usize {
        let step = |(ty, offset): (Type<'m>, u64), index: u32| match ty.kind() {
            TypeKind::Structure => {
                (ty.parts()[index as usize], offset + self.layout.offset(ty, index as usize))
            }
            _ => (ty.parts()[0], offset + u64::from(index) * self.layout.size(ty.parts()[0])),
        };
        instruction.member_path().into_iter().fold((whole, 0), step).1 as usize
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
