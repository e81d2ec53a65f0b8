//! What instructions hold beside their operands.

use super::function::attribute_kind;
use super::{AtomicOperation, AttributeIndex, Block, Instruction, Opcode, Type, Value, non_null};
use crate::enums;

/// What an atomic access or a fence orders. Sequential consistency counts as `Both`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[expect(missing_docs, reason = "these are the terms of C++")]
pub enum Ordering {
    Relaxed,
    Acquire,
    Release,
    Both,
}

impl<'m> Instruction<'m> {
    /// That of an access or a fence, unless it is a plain access. For `cmpxchg` it is that of success.
    pub fn ordering(self) -> Option<Ordering> {
        let ordering = match self.opcode()? {
            Opcode::CMPXCHG => llvm!(GetCmpXchgSuccessOrdering(self.raw())),
            Opcode::LOAD | Opcode::STORE | Opcode::ATOMIC_RMW | Opcode::FENCE => {
                llvm!(GetOrdering(self.raw()))
            }
            _ => return None,
        };
        Some(match ordering {
            enums::AtomicOrderingNotAtomic => return None,
            enums::AtomicOrderingAcquire => Ordering::Acquire,
            enums::AtomicOrderingRelease => Ordering::Release,
            enums::AtomicOrderingAcquireRelease | enums::AtomicOrderingSequentiallyConsistent => {
                Ordering::Both
            }
            _ => Ordering::Relaxed,
        })
    }

    /// Lets an `atomicrmw` or `cmpxchg` order no other access.
    pub fn relax(self) {
        let relaxed = enums::AtomicOrderingMonotonic;
        if self.is(Opcode::ATOMIC_RMW) {
            llvm!(SetOrdering(self.raw(), relaxed));
        } else if self.is(Opcode::CMPXCHG) {
            llvm!(SetCmpXchgSuccessOrdering(self.raw(), relaxed));
            llvm!(SetCmpXchgFailureOrdering(self.raw(), relaxed));
        }
    }

    /// Whether its `!annotation` lists `text`.
    pub fn has_annotation(self, text: &str) -> bool {
        let node = non_null(llvm!(GetMetadata(self.raw(), self.metadata_kind("annotation"))));
        let mut entries = node.into_iter().flat_map(|it| Value::new(it).node_operands()).flatten();
        entries.any(|it| it.as_text().is_some_and(|it| it == text))
    }

    /// Makes `text` its `!annotation`, which the optimiser passes on to whatever replaces it.
    pub fn annotate(self, text: &str) {
        let mut text =
            llvm!(MDStringInContext(self.context(), text.as_ptr().cast(), text.len() as u32));
        let node = llvm!(MDNodeInContext(self.context(), &raw mut text, 1));
        llvm!(SetMetadata(self.raw(), self.metadata_kind("annotation"), node));
    }

    /// The alignment that an access states; for a call, that of its first argument.
    pub fn alignment(self) -> u64 {
        if self.callee().is_some() {
            let (place, kind) = (AttributeIndex::Parameter(0).index(), attribute_kind("align"));
            let attribute = non_null(llvm!(GetCallSiteEnumAttribute(self.raw(), place, kind)));
            return attribute.map_or(1, |it| llvm!(GetEnumAttributeValue(it)));
        }
        let accesses =
            [Opcode::ALLOCA, Opcode::LOAD, Opcode::STORE, Opcode::ATOMIC_RMW, Opcode::CMPXCHG];
        assert!(accesses.into_iter().any(|opcode| self.is(opcode)));
        llvm!(GetAlignment(self.raw())).into()
    }

    /// What it makes room for, if it is an `alloca`.
    pub fn allocated_type(self) -> Option<Type<'m>> {
        self.is(Opcode::ALLOCA).then(|| Type::new(llvm!(GetAllocatedType(self.raw()))))
    }

    /// Whether it is an `atomicrmw` that does this.
    pub fn is_atomic_operation(self, operation: AtomicOperation) -> bool {
        self.is(Opcode::ATOMIC_RMW) && llvm!(GetAtomicRMWBinOp(self.raw())) == operation as u32
    }

    /// The way to the member that an `extractvalue` or `insertvalue` names.
    pub fn member_path(self) -> Vec<u32> {
        assert!(self.is(Opcode::EXTRACT_VALUE) || self.is(Opcode::INSERT_VALUE));
        let (start, count) = (llvm!(GetIndices(self.raw())), llvm!(GetNumIndices(self.raw())));
        // SAFETY: the instruction holds that many indices, and at least one.
        unsafe { std::slice::from_raw_parts(start, count as usize) }.to_vec()
    }

    /// The lane from which a `shufflevector` takes each of its own, if any.
    pub fn shuffled_lanes(self) -> Vec<Option<usize>> {
        assert!(self.is(Opcode::SHUFFLE_VECTOR));
        let lane = |index| usize::try_from(llvm!(GetMaskValue(self.raw(), index))).ok();
        (0..llvm!(GetNumMaskElements(self.raw()))).map(lane).collect()
    }

    /// The value of a `phi` on each edge, and the block that the edge leaves.
    pub fn incoming(self) -> Vec<(Value<'m>, Block<'m>)> {
        assert!(self.is(Opcode::PHI));
        let edge = |(value, index)| (value, Block::new(llvm!(GetIncomingBlock(self.raw(), index))));
        self.operands().into_iter().zip(0..).map(edge).collect()
    }

    /// Whether a node is attached as `!kind`.
    pub fn has_metadata(self, kind: &str) -> bool {
        !llvm!(GetMetadata(self.raw(), self.metadata_kind(kind))).is_null()
    }

    /// Whether it is a call with the attribute `"key"`.
    pub fn has_setting(self, key: &str) -> bool {
        let (place, start) = (AttributeIndex::Function.index(), key.as_ptr().cast());
        self.callee().is_some()
            && !llvm!(GetCallSiteStringAttribute(self.raw(), place, start, key.len() as u32))
                .is_null()
    }

    /// Whether it has a source location, if only one with no line.
    pub fn has_location(self) -> bool {
        !llvm!(InstructionGetDebugLoc(self.raw())).is_null()
    }

    /// Gives it the source location of `other`, or none.
    pub fn locate_at(self, other: Option<Self>) {
        let location = other.map(|it| llvm!(InstructionGetDebugLoc(it.raw())));
        llvm!(InstructionSetDebugLoc(self.raw(), location.unwrap_or(std::ptr::null_mut())));
    }

    /// Its line in the source, or zero.
    pub fn line(self) -> u32 {
        llvm!(GetDebugLocLine(self.raw()))
    }
}
