//! Replaces a variable by an address that is not constant.

use std::collections::{HashMap, HashSet};

use super::{Builder, Instruction, Value, Variable};

impl<'m> Value<'m> {
    /// The instructions that have this constant in an operand, however deep.
    pub fn instructions_using(self) -> Vec<Instruction<'m>> {
        let (mut found, mut seen, mut pending) = (Vec::new(), HashSet::new(), self.users());
        while let Some(user) = pending.pop() {
            if seen.insert(user) {
                found.extend(user.as_instruction());
                pending.extend(if user.is_compound_constant() { user.users() } else { Vec::new() });
            }
        }
        found
    }
}

impl<'m> Builder<'m> {
    /// Makes `instructions` use the `address` that is given for a variable. The constants that depend
    /// on it are computed here, which must come before them all.
    pub fn replace_variables(
        &self,
        instructions: &[Instruction<'m>],
        address: impl Fn(Variable<'m>) -> Option<Value<'m>>,
    ) {
        let mut rewriter = Rewriter { b: self, address: &address, done: HashMap::new() };
        for instruction in instructions {
            for (index, operand) in instruction.operands().into_iter().enumerate() {
                instruction.set_operand(index, rewriter.rewrite(operand));
            }
        }
    }
}

struct Rewriter<'a, 'm> {
    b: &'a Builder<'m>,
    address: &'a dyn Fn(Variable<'m>) -> Option<Value<'m>>,
    done: HashMap<Value<'m>, Value<'m>>,
}

impl<'m> Rewriter<'_, 'm> {
    fn rewrite(&mut self, value: Value<'m>) -> Value<'m> {
        if let Some(&known) = self.done.get(&value) {
            return known;
        }
        let rewritten = match value.as_variable().and_then(self.address) {
            Some(address) => address,
            None if value.is_compound_constant() => self.rebuild(value),
            None => return value,
        };
        self.done.insert(value, rewritten);
        rewritten
    }

    fn rebuild(&mut self, constant: Value<'m>) -> Value<'m> {
        let operands = constant.operands();
        let new: Vec<_> = operands.iter().map(|&operand| self.rewrite(operand)).collect();
        match (constant.opcode(), constant.stepped_type()) {
            _ if new == operands => constant,
            (_, Some(ty)) => self.b.element(ty, new[0], &new[1..]),
            (Some(opcode), _) if opcode.is_cast() => self.b.cast(opcode, new[0], constant.ty()),
            (Some(opcode), _) if opcode.is_binary() => self.b.binary(opcode, new[0], new[1]),
            _ => self.b.assemble(constant.ty(), &new),
        }
    }
}
