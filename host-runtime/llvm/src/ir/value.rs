//! What all values have in common.

use super::{Function, Instruction, Opcode, Type, TypeKind, Variable, bytes, list, non_null, text};
use crate::enums;
use crate::sys::{Ref, api};

handle! {
    /// A constant, parameter, instruction, function, variable or piece of metadata.
    Value
}

impl<'m> Value<'m> {
    pub(super) fn raw(self) -> Ref {
        self.0
    }

    fn kind(self) -> u32 {
        enums::value_kind(api().release, llvm!(GetValueKind(self.0)))
    }

    /// This handle, for when one of a more special class is at hand.
    pub fn value(self) -> Self {
        self
    }

    /// Its type.
    pub fn ty(self) -> Type<'m> {
        Type::new(llvm!(TypeOf(self.0)))
    }

    pub(super) fn context(self) -> Ref {
        llvm!(GetTypeContext(self.ty().0))
    }

    /// The number by which its context knows the metadata `!name`.
    pub(super) fn metadata_kind(self, name: &str) -> u32 {
        llvm!(GetMDKindIDInContext(self.context(), name.as_ptr().cast(), name.len() as u32))
    }

    /// Its name, which may be empty.
    pub fn name(self) -> String {
        let mut length = 0;
        text(llvm!(GetValueName2(self.0, &raw mut length)), length)
    }

    /// Renames it. LLVM adds a suffix if the name is taken.
    pub fn set_name(self, name: &str) {
        llvm!(SetValueName2(self.0, name.as_ptr().cast(), name.len()));
    }

    /// Makes every user use `other`, which has the same type.
    pub fn replace_uses_with(self, other: Self) {
        assert_eq!(self.ty(), other.ty());
        llvm!(ReplaceAllUsesWith(self.0, other.0));
    }

    /// Whatever has it as an operand, once for each use.
    pub fn users(self) -> Vec<Self> {
        let user = |it| Self::new(llvm!(GetUser(it)));
        list(llvm!(GetFirstUse(self.0)), |it| llvm!(GetNextUse(it)), user)
    }

    /// Whether anything has it as an operand.
    pub fn is_used(self) -> bool {
        !llvm!(GetFirstUse(self.0)).is_null()
    }

    /// The operands of an instruction or constant.
    pub fn operands(self) -> Vec<Self> {
        if llvm!(IsAUser(self.0)).is_null() {
            return Vec::new();
        }
        self.slots().into_iter().flatten().collect()
    }

    /// The operands of a metadata node, some of which may be empty.
    pub fn node_operands(self) -> Vec<Option<Self>> {
        if llvm!(IsAMDNode(self.0)).is_null() { Vec::new() } else { self.slots() }
    }

    fn slots(self) -> Vec<Option<Self>> {
        let operand = |index| non_null(llvm!(GetOperand(self.0, index as u32))).map(Self::new);
        (0..llvm!(GetNumOperands(self.0))).map(operand).collect()
    }

    /// What an instruction or constant expression does.
    pub fn opcode(self) -> Option<Opcode> {
        match self.kind() {
            enums::InstructionValueKind => {
                Some(Opcode(enums::opcode(api().release, llvm!(GetInstructionOpcode(self.0)))))
            }
            enums::ConstantExprValueKind => Some(Opcode(llvm!(GetConstOpcode(self.0)))),
            _ => None,
        }
    }

    /// The type that a `getelementptr` steps through.
    pub fn stepped_type(self) -> Option<Type<'m>> {
        (self.opcode() == Some(Opcode::GET_ELEMENT_PTR))
            .then(|| Type::new(llvm!(GetGEPSourceElementType(self.0))))
    }

    /// Whether it is a constant made of other constants: an expression or an aggregate.
    pub fn is_compound_constant(self) -> bool {
        matches!(
            self.kind(),
            enums::ConstantExprValueKind | enums::ConstantArrayValueKind
                ..=enums::ConstantVectorValueKind
        )
    }

    /// Itself, if it is an instruction.
    pub fn as_instruction(self) -> Option<Instruction<'m>> {
        (self.kind() == enums::InstructionValueKind).then(|| Instruction::new(self.0))
    }

    /// The function that it is, or is an alias of.
    pub fn as_function(self) -> Option<Function<'m>> {
        match self.kind() {
            enums::FunctionValueKind => Some(Function::new(self.0)),
            enums::GlobalAliasValueKind => self.operands()[0].as_function(),
            _ => None,
        }
    }

    /// Itself, if it is a global variable.
    pub fn as_variable(self) -> Option<Variable<'m>> {
        (self.kind() == enums::GlobalVariableValueKind).then(|| Variable::new(self.0))
    }

    /// The value of an integer constant of up to 64 bits.
    pub fn as_integer(self) -> Option<u64> {
        (self.kind() == enums::ConstantIntValueKind
            && matches!(self.ty().kind(), TypeKind::Integer(..=64)))
        .then(|| llvm!(ConstIntGetZExtValue(self.0)))
    }

    /// The content of a constant array of bytes.
    pub fn as_bytes(self) -> Option<Vec<u8>> {
        (self.kind() == enums::ConstantDataArrayValueKind && llvm!(IsConstantString(self.0)) != 0)
            .then(|| {
                let mut length = 0;
                bytes(llvm!(GetAsString(self.0, &raw mut length)), length)
            })
    }

    /// The elements of a constant array of integers, unless they are all zero.
    pub fn as_words(self) -> Option<Vec<u64>> {
        let element = |index| non_null(llvm!(GetAggregateElement(self.0, index))).map(Self::new);
        let elements =
            (self.kind() == enums::ConstantDataArrayValueKind).then(|| (0..).map_while(element))?;
        elements.map(Self::as_integer).collect()
    }

    /// Whether it is a function's parameter.
    pub fn is_parameter(self) -> bool {
        self.kind() == enums::ArgumentValueKind
    }

    /// The text of a constant array of bytes or of a metadata string.
    pub fn as_text(self) -> Option<String> {
        match self.kind() {
            enums::ConstantDataArrayValueKind => {
                self.as_bytes().map(|it| String::from_utf8_lossy(&it).into())
            }
            enums::MetadataAsValueValueKind => {
                let mut length = 0;
                let start = llvm!(GetMDString(self.0, &raw mut length));
                (!start.is_null()).then(|| text(start, length as usize))
            }
            _ => None,
        }
    }

    /// Whether it is `undef` or `poison`.
    pub fn is_undefined(self) -> bool {
        llvm!(IsUndef(self.0)) != 0
    }

    /// The text of inline assembly.
    pub fn as_assembly(self) -> Option<String> {
        let mut length = 0;
        (self.kind() == enums::InlineAsmValueKind)
            .then(|| text(llvm!(GetInlineAsmAsmString(self.0, &raw mut length)), length))
    }

    /// The constraints of inline assembly, such as `=r,r,0`.
    pub fn assembly_constraints(self) -> Option<String> {
        let mut length = 0;
        (self.kind() == enums::InlineAsmValueKind)
            .then(|| text(llvm!(GetInlineAsmConstraintString(self.0, &raw mut length)), length))
    }
}
