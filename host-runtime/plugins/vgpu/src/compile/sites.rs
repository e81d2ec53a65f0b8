//! Tells which instructions of a GPU's code are sites of events, and of what kind.

use ferry_abi::extension::marks::{
    COUNTED_ARRIVAL, MARK_OPERANDS, PLAIN_ANNOTATION, UNALIGNED_BARRIER,
};
use ferry_jit::llvm::ir::{
    AtomicOperation, AttributeIndex, Function, Instruction, Layout, Opcode, Ordering, TypeKind,
    Value,
};

use crate::events::{Access, Atomicity, Scope, SiteKind};

/// The memory of an access: the operand that points to it, and its size.
#[derive(Clone, Copy)]
pub struct Extent<'m> {
    pub operand: usize,
    pub bytes: Bytes<'m>,
}

#[derive(Clone, Copy)]
pub enum Bytes<'m> {
    Fixed(u64),
    Given(Value<'m>),
}

pub type Found<'m> = Vec<(SiteKind, Option<Extent<'m>>)>;

/// Both vendors' names. A name that AMD ends in `-one-as` is looked for too.
const SCOPES: [(&str, Scope); 7] = [
    ("singlethread", Scope::Thread),
    ("wavefront", Scope::Warp),
    ("block", Scope::Team),
    ("workgroup", Scope::Team),
    ("cluster", Scope::Team),
    ("device", Scope::Device),
    ("agent", Scope::Device),
];

const READ: Access = Access { reads: true, writes: false, is_volatile: false, atomicity: None };
const WRITE: Access = Access { reads: false, writes: true, ..READ };
const UPDATE: Access = Access { writes: true, ..READ };

fn access<'m>(access: Access, operand: usize, bytes: Bytes<'m>) -> (SiteKind, Option<Extent<'m>>) {
    (SiteKind::Access(access), Some(Extent { operand, bytes }))
}

pub fn classify<'m>(instruction: Instruction<'m>, layout: &Layout) -> Found<'m> {
    let Some(opcode) = instruction.opcode() else { return Vec::new() };
    let operand = |index: usize| instruction.operands()[index];
    let of_value = |how: Access, pointer: usize, value: Value<'m>| {
        let (is_volatile, atomicity) = (instruction.is_volatile(), atomicity(instruction));
        let bytes = Bytes::Fixed(layout.stored_size(value.ty()));
        vec![access(Access { is_volatile, atomicity, ..how }, pointer, bytes)]
    };
    let kind = match opcode {
        Opcode::ATOMIC_RMW if instruction.has_metadata(COUNTED_ARRIVAL) => {
            Some(SiteKind::Barrier { is_aligned: false })
        }
        Opcode::LOAD => return of_value(READ, 0, instruction.value()),
        Opcode::STORE => return of_value(WRITE, 1, operand(0)),
        // CUDA and HIP have no other atomic store.
        Opcode::ATOMIC_RMW
            if instruction.is_atomic_operation(AtomicOperation::Exchange)
                && !instruction.is_used()
                && instruction.ordering() == Some(Ordering::Relaxed) =>
        {
            return of_value(WRITE, 0, operand(1));
        }
        Opcode::ATOMIC_RMW | Opcode::CMPXCHG => return of_value(UPDATE, 0, operand(1)),
        Opcode::FENCE => atomicity(instruction).map(SiteKind::Fence),
        Opcode::BR | Opcode::SWITCH => {
            (instruction.operands().len() > 1).then_some(SiteKind::Branch)
        }
        Opcode::RET => instruction.function().is_kernel().then_some(SiteKind::ThreadEnd),
        _ => {
            let Some(callee) = instruction.callee() else { return Vec::new() };
            match callee.as_assembly() {
                Some(text) => (text.trim_start().starts_with("s_barrier"))
                    .then_some(SiteKind::Barrier { is_aligned: false }),
                None => return of_call(instruction, callee, layout),
            }
        }
    };
    kind.map(|kind| (kind, None)).into_iter().collect()
}

fn atomicity(instruction: Instruction<'_>) -> Option<Atomicity> {
    let ordering =
        instruction.ordering().filter(|_| !instruction.has_annotation(PLAIN_ANNOTATION))?;
    let has =
        |name| instruction.has_scope(name) || instruction.has_scope(&format!("{name}-one-as"));
    let scope = SCOPES.into_iter().find(|(name, _)| has(*name)).map_or(Scope::System, |it| it.1);
    Some(Atomicity {
        acquires: matches!(ordering, Ordering::Acquire | Ordering::Both),
        releases: matches!(ordering, Ordering::Release | Ordering::Both),
        scope,
    })
}

/// PTX's `membar`, `fence` or `atom`, by the words of its name.
fn ptx_atomicity(words: &[&str], is_fence: bool) -> Atomicity {
    let has = |word| words.contains(&word);
    let scope = match () {
        () if has("cta") || has("cluster") => Scope::Team,
        () if has("sys") => Scope::System,
        () => Scope::Device,
    };
    Atomicity {
        acquires: is_fence && !has("release"),
        releases: is_fence && !has("acquire"),
        scope,
    }
}

fn of_call<'m>(call: Instruction<'m>, callee: Value<'m>, layout: &Layout) -> Found<'m> {
    let Some(callee) = callee.as_function() else { return Vec::new() };
    let (name, arguments) = (callee.name(), call.arguments());
    let words = Vec::from_iter(name.split('.'));
    let size = |value: Value<'m>| Bytes::Fixed(layout.stored_size(value.ty()));
    let kind = match words[..] {
        ["llvm", "memset", ..] => return vec![access(WRITE, 0, Bytes::Given(arguments[2]))],
        ["llvm", "memcpy" | "memmove", ..] => {
            let bytes = Bytes::Given(arguments[2]);
            return vec![access(READ, 1, bytes), access(WRITE, 0, bytes)];
        }
        ["llvm", "nvvm", "atomic", ..] => {
            let atomicity = Some(ptx_atomicity(&words, false));
            return vec![access(Access { atomicity, ..UPDATE }, 0, size(call.value()))];
        }
        ["llvm", "nvvm", "ldu", ..] => return vec![access(READ, 0, size(call.value()))],
        ["llvm", "nvvm", "membar" | "fence", ..] => SiteKind::Fence(ptx_atomicity(&words, true)),
        ["llvm", "nvvm", "barrier", "cta", ..] => {
            SiteKind::Barrier { is_aligned: words.contains(&"aligned") }
        }
        ["llvm", "amdgcn", "s", "barrier"] | ["llvm", "amdgcn", "s", "barrier", "wait"] => {
            SiteKind::Barrier { is_aligned: !call.has_setting(UNALIGNED_BARRIER) }
        }
        ["llvm", "nvvm", "bar", "warp", "sync"] | ["llvm", "amdgcn", "wave", "barrier"] => {
            SiteKind::Warp { orders_memory: true }
        }
        ["llvm", "nvvm", "exit"] | ["llvm", "amdgcn", "endpgm"] => SiteKind::ThreadEnd,
        ["llvm", "nvvm" | "amdgcn", ..]
            if callee.has_attribute(AttributeIndex::Function, "convergent") =>
        {
            SiteKind::Warp { orders_memory: false }
        }
        ["llvm", "sideeffect"]
            if let operands = call.operands()
                && operands.len() == MARK_OPERANDS + 1
                && let Some(mark) = operands[0].as_integer() =>
        {
            SiteKind::Mark(mark as u32)
        }
        _ => return through_arguments(callee, &name, &arguments, layout),
    };
    vec![(kind, None)]
}

/// A call itself copies a structure that is passed by value. The maths functions that give a result
/// through a pointer are not part of an image, so their stores count as the call's too.
fn through_arguments<'m>(
    callee: Function<'m>,
    name: &str,
    arguments: &[Value<'m>],
    layout: &Layout,
) -> Found<'m> {
    let is_named =
        |stems: [&str; 2]| callee.is_declaration() && stems.iter().any(|it| name.contains(it));
    let result_bytes = match arguments.first() {
        Some(real) if is_named(["sincos", "modf"]) => Some(layout.stored_size(real.ty())),
        Some(_) if is_named(["frexp", "remquo"]) => Some(size_of::<i32>() as u64),
        _ => None,
    };
    let through = |(index, argument): (usize, &Value<'m>)| {
        let TypeKind::Pointer(_) = argument.ty().kind() else { return None };
        match callee.type_attribute(AttributeIndex::Parameter(index), "byval") {
            Some(ty) => Some(access(READ, index, Bytes::Fixed(layout.size(ty)))),
            None => Some(access(WRITE, index, Bytes::Fixed(result_bytes?))),
        }
    };
    arguments.iter().enumerate().filter_map(through).collect()
}
