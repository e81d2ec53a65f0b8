//! Which bytes of a value come from which bytes of a load, and how each instruction moves them.

use ferry_jit::llvm::ir::{Instruction, Layout, Opcode, Type, TypeKind, Value};

use crate::guard::Label;

/// A value's dependence on one label.
#[derive(Clone)]
pub struct Term<'m> {
    pub label: Value<'m>,
    /// For each byte of the value, the bits of the label that make it bad.
    pub bytes: Vec<u32>,
    /// Bits of which any label but zero has one.
    pub whole: u32,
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

    pub fn computed(label: Value<'m>, bytes: usize) -> Self {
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
    pub fn rearranged<I: IntoIterator<Item = usize>>(
        mut self,
        length: usize,
        from: impl Fn(usize) -> I,
    ) -> Self {
        let bits =
            |at| from(at).into_iter().filter_map(|it| self.bytes.get(it)).fold(0, |a, b| a | b);
        self.bytes = (0..length).map(bits).collect();
        self
    }

    /// For the result of `instruction`, whose operand `index` is the value.
    pub fn through(self, instruction: Instruction<'m>, index: usize, layout: &Layout) -> Self {
        use Opcode as O;
        let (mut term, size) = (self, |ty| register_bytes(ty, layout));
        let (operands, ty) = (instruction.operands(), instruction.ty());
        let (length, own_length) = (size(ty), term.bytes.len());
        let constant = |at: usize| operands.get(at).and_then(|it| it.as_integer());
        let lane =
            |ty: Type<'m>| matches!(ty.kind(), TypeKind::Vector(_)).then(|| size(ty.parts()[0]));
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
                let start = member_offset(operands[0].ty(), instruction, layout);
                term.rearranged(length, |at| Some(start + at))
            }
            (O::INSERT_VALUE, _) => {
                replace(term, member_offset(ty, instruction, layout), size(operands[1].ty()))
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
}

fn union(bytes: &[u32]) -> u32 {
    bytes.iter().fold(0, |all, bits| all | bits)
}

/// The bytes of a value in a register, where each lane of a vector has whole bytes.
pub fn register_bytes(ty: Type<'_>, layout: &Layout) -> usize {
    match ty.kind() {
        TypeKind::Vector(lanes) => lanes as usize * register_bytes(ty.parts()[0], layout),
        _ => layout.stored_size(ty) as usize,
    }
}

/// Where the member that an `extractvalue` or `insertvalue` names starts in `whole`.
fn member_offset<'m>(whole: Type<'m>, instruction: Instruction<'m>, layout: &Layout) -> usize {
    let step = |(ty, start): (Type<'m>, u64), index: u32| {
        let (member, offset) = layout.member(ty, index as usize);
        (member, start + offset)
    };
    instruction.member_path().into_iter().fold((whole, 0), step).1 as usize
}
