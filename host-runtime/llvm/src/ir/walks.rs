//! Ways through a module, a function and a type that several passes take.

use std::collections::HashSet;

use super::{
    AttributeIndex, Block, Function, Instruction, Layout, Opcode, Symbol, Type, TypeKind, Value,
};
use crate::Module;
use crate::enums;

impl Module<'_> {
    /// Its functions that have a body.
    pub fn definitions(&self) -> Vec<Function<'_>> {
        self.functions().into_iter().filter(|function| !function.is_declaration()).collect()
    }

    /// Its functions, variables and aliases.
    pub fn symbols(&self) -> impl Iterator<Item = Symbol<'_>> {
        let functions = self.functions().into_iter().map(|it| *it);
        functions.chain(self.variables().into_iter().map(|it| *it)).chain(self.aliases())
    }

    /// The calls of the function `name`.
    pub fn calls_of(&self, name: &str) -> Vec<Instruction<'_>> {
        self.function(name).map(Function::calls).unwrap_or_default()
    }

    /// The instructions of all its functions.
    pub fn instructions(&self) -> Vec<Instruction<'_>> {
        self.functions().into_iter().flat_map(Function::instructions).collect()
    }
}

impl<'m> Function<'m> {
    /// The instructions that call it by name, each once.
    pub fn calls(self) -> Vec<Instruction<'m>> {
        let mut seen = HashSet::new();
        let users = self.users().into_iter().filter_map(Value::as_instruction);
        users.filter(|&it| it.callee() == Some(self.value()) && seen.insert(it)).collect()
    }

    /// The calling convention of an NVPTX kernel.
    pub const PTX_KERNEL_CONVENTION: u32 = enums::PTXKernelCallConv;
    /// That of an AMDGPU kernel.
    pub const AMDGPU_KERNEL_CONVENTION: u32 = enums::AMDGPUKERNELCallConv;

    /// Whether it defines a GPU's kernel. LLVM's reader has already turned the `nvvm.annotations`
    /// of older images into conventions.
    pub fn is_kernel(self) -> bool {
        let conventions = [Self::PTX_KERNEL_CONVENTION, Self::AMDGPU_KERNEL_CONVENTION];
        !self.is_declaration() && conventions.contains(&self.convention())
    }

    /// The blocks that its entry can reach, in reverse post-order: each follows its dominators.
    pub fn reachable_blocks(self) -> Vec<Block<'m>> {
        let Some(&entry) = self.blocks().first() else { return Vec::new() };
        let (mut order, mut seen) = (Vec::new(), HashSet::from([entry]));
        let mut path = vec![(entry, entry.successors())];
        while let Some((block, successors)) = path.last_mut() {
            match successors.pop() {
                Some(next) if seen.insert(next) => path.push((next, next.successors())),
                Some(_) => {}
                None => {
                    order.push(*block);
                    path.pop();
                }
            }
        }
        order.reverse();
        order
    }
}

impl<'m> Block<'m> {
    /// The instruction that ends it, once it is complete.
    pub fn terminator(self) -> Instruction<'m> {
        self.instructions().pop().expect("a complete block has a terminator")
    }
}

impl Layout {
    /// The type and offset of one member of a structure, array or vector.
    pub fn member<'m>(&self, whole: Type<'m>, index: usize) -> (Type<'m>, u64) {
        let parts = whole.parts();
        match whole.kind() {
            TypeKind::Structure => (parts[index], self.offset(whole, index)),
            _ => (parts[0], index as u64 * self.size(parts[0])),
        }
    }

    /// The type and alignment of a structure that `kernel` takes in place of a pointer parameter.
    pub fn passed_in_memory<'m>(
        &self,
        kernel: Function<'m>,
        index: usize,
    ) -> Option<(Type<'m>, u64)> {
        let place = AttributeIndex::Parameter(index);
        let ty = kernel.type_attribute(place, "byval").or(kernel.type_attribute(place, "byref"))?;
        Some((ty, kernel.number_attribute(place, "align").unwrap_or(self.alignment(ty))))
    }

    /// Where each parameter of `kernel` lies among the arguments of a launch.
    pub fn parameters(&self, kernel: Function<'_>) -> Vec<std::ops::Range<u64>> {
        let mut end = 0u64;
        let place = |(index, parameter): (usize, Value<'_>)| {
            let in_memory = self.passed_in_memory(kernel, index).map(|it| (self.size(it.0), it.1));
            let (bytes, alignment) =
                in_memory.unwrap_or((self.size(parameter.ty()), self.alignment(parameter.ty())));
            let start = end.next_multiple_of(alignment);
            end = start + bytes;
            start..end
        };
        kernel.parameters().into_iter().enumerate().map(place).collect()
    }

    /// What each index adds to the address, if `element` is a `getelementptr`.
    pub fn steps<'m>(&self, element: Value<'m>) -> Vec<Step<'m>> {
        let Some(mut ty) = element.stepped_type().map(|ty| ty.array(0)) else { return Vec::new() };
        let step = |&index: &Value<'m>| match (ty.kind(), index.as_integer()) {
            (TypeKind::Structure, Some(member)) => {
                let offset;
                (ty, offset) = self.member(ty, member as usize);
                Step::Member { offset }
            }
            _ => {
                ty = ty.parts()[0];
                Step::Element { index, bytes: self.size(ty) }
            }
        };
        element.operands()[1..].iter().map(step).collect()
    }

    /// Follows `pointer` back through its offsets and casts.
    pub fn origin<'m>(&self, pointer: Value<'m>) -> Origin<'m> {
        let mut origin = Origin { base: pointer, offset: Some(0), stride: None };
        while let Some(Opcode::GET_ELEMENT_PTR | Opcode::ADDRSPACE_CAST) = origin.base.opcode() {
            self.steps(origin.base).into_iter().for_each(|step| origin.add(step));
            origin.base = origin.base.operands()[0];
        }
        origin
    }
}

/// One index of a `getelementptr`.
#[derive(Clone, Copy, Debug)]
pub enum Step<'m> {
    /// To a member of a structure.
    Member {
        /// Where the member starts.
        offset: u64,
    },
    /// Over elements.
    Element {
        /// How many, with a sign.
        index: Value<'m>,
        /// The size of each.
        bytes: u64,
    },
}

/// What a pointer is derived from.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct Origin<'m> {
    /// The pointer that it is an offset from.
    pub base: Value<'m>,
    /// That offset, if it is constant.
    pub offset: Option<i64>,
    /// The smallest step that a variable index takes.
    pub stride: Option<u64>,
}

impl<'m> Origin<'m> {
    fn add(&mut self, step: Step<'m>) {
        let distance = match step {
            Step::Member { offset } => Some(offset as i64),
            Step::Element { index, bytes } => {
                let constant = signed(index);
                if constant.is_none() && bytes != 0 {
                    self.stride = Some(self.stride.map_or(bytes, |stride| stride.min(bytes)));
                }
                constant.and_then(|index| index.checked_mul(bytes as i64))
            }
        };
        self.offset = self.offset.zip(distance).and_then(|(sum, more)| sum.checked_add(more));
    }
}

fn signed(constant: Value<'_>) -> Option<i64> {
    let (value, TypeKind::Integer(bits)) = (constant.as_integer()?, constant.ty().kind()) else {
        return None;
    };
    Some((value << (64 - bits)).cast_signed() >> (64 - bits))
}
