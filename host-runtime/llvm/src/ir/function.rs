//! Functions, their attributes and their blocks.

use super::{Instruction, Symbol, Type, Value, list, non_null, text};
use crate::enums;
use crate::sys::Ref;

value_class! {
    /// A function.
    Function: Symbol
}

handle! {
    /// A basic block.
    Block
}

/// What an attribute is about.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum AttributeIndex {
    /// The function or call as a whole.
    Function,
    /// Its result.
    Result,
    /// The parameter with this index.
    Parameter(usize),
}

impl AttributeIndex {
    pub(super) fn index(self) -> u32 {
        match self {
            Self::Function => enums::AttributeFunctionIndex,
            Self::Result => enums::AttributeReturnIndex,
            Self::Parameter(index) => index as u32 + 1,
        }
    }
}

pub(super) fn attribute_kind(name: &str) -> u32 {
    let kind = llvm!(GetEnumAttributeKindForName(name.as_ptr().cast(), name.len()));
    assert_ne!(kind, 0, "LLVM has no attribute `{name}`");
    kind
}

impl<'m> Function<'m> {
    /// The calling convention of C.
    pub const C_CONVENTION: u32 = enums::CCallConv;

    /// Its parameters.
    pub fn parameters(self) -> Vec<Value<'m>> {
        let parameter = |index| Value::new(llvm!(GetParam(self.raw(), index)));
        (0..llvm!(CountParams(self.raw()))).map(parameter).collect()
    }

    /// The type of its result.
    pub fn result_type(self) -> Type<'m> {
        self.content_type().parts()[0]
    }

    /// Its calling convention, by LLVM's number.
    pub fn convention(self) -> u32 {
        llvm!(GetFunctionCallConv(self.raw()))
    }

    /// Changes that.
    pub fn set_convention(self, convention: u32) {
        llvm!(SetFunctionCallConv(self.raw(), convention));
    }

    /// Its blocks, the entry first.
    pub fn blocks(self) -> Vec<Block<'m>> {
        list(llvm!(GetFirstBasicBlock(self.raw())), |it| llvm!(GetNextBasicBlock(it)), Block::new)
    }

    /// The instructions of all its blocks.
    pub fn instructions(self) -> Vec<Instruction<'m>> {
        self.blocks().into_iter().flat_map(Block::instructions).collect()
    }

    /// Adds an empty block at the end.
    pub fn append_block(self) -> Block<'m> {
        Block::new(llvm!(AppendBasicBlockInContext(self.context(), self.raw(), c"".as_ptr())))
    }

    fn attribute(self, place: AttributeIndex, name: &str) -> Option<Ref> {
        non_null(llvm!(GetEnumAttributeAtIndex(self.raw(), place.index(), attribute_kind(name))))
    }

    /// Whether it has one of LLVM's own attributes, such as `optnone`.
    pub fn has_attribute(self, place: AttributeIndex, name: &str) -> bool {
        self.attribute(place, name).is_some()
    }

    /// The number in an attribute such as `align`.
    pub fn number_attribute(self, place: AttributeIndex, name: &str) -> Option<u64> {
        self.attribute(place, name).map(|it| llvm!(GetEnumAttributeValue(it)))
    }

    /// The type in an attribute such as `byval`.
    pub fn type_attribute(self, place: AttributeIndex, name: &str) -> Option<Type<'m>> {
        self.attribute(place, name).map(|it| Type::new(llvm!(GetTypeAttributeValue(it))))
    }

    /// Adds one of LLVM's own attributes.
    pub fn add_attribute(self, place: AttributeIndex, name: &str, number: u64) {
        let attribute = llvm!(CreateEnumAttribute(self.context(), attribute_kind(name), number));
        llvm!(AddAttributeAtIndex(self.raw(), place.index(), attribute));
    }

    /// Removes one of LLVM's own attributes, if it is there.
    pub fn remove_attribute(self, place: AttributeIndex, name: &str) {
        llvm!(RemoveEnumAttributeAtIndex(self.raw(), place.index(), attribute_kind(name)));
    }

    /// The value of a `"key"="value"` attribute.
    pub fn setting(self, key: &str) -> Option<String> {
        let (start, bytes) = (key.as_ptr().cast(), key.len() as u32);
        let attribute = llvm!(GetStringAttributeAtIndex(
            self.raw(),
            AttributeIndex::Function.index(),
            start,
            bytes
        ));
        let mut length = 0;
        let value = llvm!(GetStringAttributeValue(non_null(attribute)?, &raw mut length));
        Some(text(value, length as usize))
    }

    /// Sets or removes a `"key"="value"` attribute.
    pub fn set_setting(self, key: &str, value: Option<&str>) {
        let (start, bytes) = (key.as_ptr().cast(), key.len() as u32);
        llvm!(RemoveStringAttributeAtIndex(
            self.raw(),
            AttributeIndex::Function.index(),
            start,
            bytes
        ));
        if let Some(value) = value {
            let (value, length) = (value.as_ptr().cast(), value.len() as u32);
            let it = llvm!(CreateStringAttribute(self.context(), start, bytes, value, length));
            llvm!(AddAttributeAtIndex(self.raw(), AttributeIndex::Function.index(), it));
        }
    }

    /// The metadata node attached as `!kind`.
    pub fn metadata(self, kind: &str) -> Option<Value<'m>> {
        let kind = self.metadata_kind(kind);
        let mut count = 0;
        let entries = llvm!(GlobalCopyAllMetadata(self.raw(), &raw mut count));
        let node = (0..count as u32)
            .find(|&index| llvm!(ValueMetadataEntriesGetKind(entries, index)) == kind)
            .map(|index| llvm!(ValueMetadataEntriesGetMetadata(entries, index)));
        llvm!(DisposeValueMetadataEntries(entries));
        node.map(|node| Value::new(llvm!(MetadataAsValue(self.context(), node))))
    }

    /// Deletes it, and makes its users use poison.
    pub fn erase(self) {
        self.replace_uses_with(self.ty().poison());
        llvm!(DeleteFunction(self.raw()));
    }
}

impl<'m> Block<'m> {
    /// The function that holds it.
    pub fn function(self) -> Function<'m> {
        Function::new(llvm!(GetBasicBlockParent(self.0)))
    }

    /// Its instructions.
    pub fn instructions(self) -> Vec<Instruction<'m>> {
        let first = llvm!(GetFirstInstruction(self.0));
        list(first, |it| llvm!(GetNextInstruction(it)), Instruction::new)
    }

    /// The blocks that it can branch to, once for each edge.
    pub fn successors(self) -> Vec<Self> {
        let Some(last) = non_null(llvm!(GetBasicBlockTerminator(self.0))) else { return vec![] };
        let successor = |index| Self::new(llvm!(GetSuccessor(last, index)));
        (0..llvm!(GetNumSuccessors(last))).map(successor).collect()
    }

    /// Changes the order of blocks. The first is the function's entry.
    pub fn move_before(self, other: Self) {
        llvm!(MoveBasicBlockBefore(self.0, other.0));
    }
}
