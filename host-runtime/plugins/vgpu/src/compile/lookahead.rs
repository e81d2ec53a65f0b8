//! Works out the address that a load in a loop will have some iterations later.
//!
//! The result is only a guess for a prefetch, so it need not be right. It must not trap.

use std::collections::{HashMap, HashSet};

use ferry_jit::llvm::ir::{Block, Builder, Instruction, Opcode, TypeKind, Value};

/// The most steps from a loop's counter to an address.
const LONGEST_CHAIN: u32 = 12;

pub struct Lookahead<'a, 'm> {
    pub header: Block<'m>,
    pub blocks: &'a HashSet<Block<'m>>,
}

/// The values that have been computed again, for so many iterations later.
pub type Copies<'m> = HashMap<(Value<'m>, u64), Value<'m>>;

impl<'m> Lookahead<'_, 'm> {
    /// Code for `value` after `iterations`, if that is arithmetic on the loop's counters. What is left of
    /// a failed attempt is dead.
    pub fn value(
        &self,
        b: &Builder<'m>,
        (value, iterations): (Value<'m>, u64),
        copies: &mut Copies<'m>,
    ) -> Option<Value<'m>> {
        self.copy(b, (value, iterations), copies, LONGEST_CHAIN)
    }

    fn in_loop(&self, value: Value<'m>) -> Option<Instruction<'m>> {
        value.as_instruction().filter(|it| self.blocks.contains(&it.block()))
    }

    fn copy(
        &self,
        b: &Builder<'m>,
        (value, iterations): (Value<'m>, u64),
        copies: &mut Copies<'m>,
        steps: u32,
    ) -> Option<Value<'m>> {
        let Some(original) = self.in_loop(value) else { return Some(value) };
        if let Some(&copy) = copies.get(&(value, iterations)) {
            return Some(copy);
        }
        let (opcode, steps) = (original.opcode()?, steps.checked_sub(1)?);
        let (TypeKind::Integer(_) | TypeKind::Pointer(_)) = value.ty().kind() else { return None };
        let copy = match opcode {
            Opcode::PHI if original.block() == self.header => {
                let TypeKind::Integer(8..) = value.ty().kind() else { return None };
                if iterations == 0 {
                    return Some(value);
                }
                let (next, _) =
                    original.incoming().into_iter().find(|it| self.blocks.contains(&it.1))?;
                let stride = b.binary(Opcode::SUB, self.copy(b, (next, 0), copies, steps)?, value);
                b.binary(Opcode::ADD, value, b.with_constant(Opcode::MUL, stride, iterations))
            }
            // Dividing twice costs more than a prefetch gains, and it might trap.
            Opcode::SDIV | Opcode::UDIV | Opcode::SREM | Opcode::UREM => return None,
            _ if opcode.is_binary()
                || opcode.is_cast()
                || [Opcode::GET_ELEMENT_PTR, Opcode::FREEZE].contains(&opcode) =>
            {
                let later = |it| self.copy(b, (it, iterations), copies, steps);
                let operands: Vec<_> =
                    original.operands().into_iter().map(later).collect::<Option<_>>()?;
                let copy = b.repeat(original);
                operands
                    .into_iter()
                    .enumerate()
                    .for_each(|(index, it)| copy.set_operand(index, it));
                copy.value()
            }
            _ => return None,
        };
        Some(*copies.entry((value, iterations)).or_insert(copy))
    }
}
