//! Tells what the instructions of a block do, as far as it is counted.

use std::collections::HashMap;
use std::path::PathBuf;

use ferry_jit::llvm::ir::{
    AtomicOperation, AttributeIndex, Block, Instruction, Layout, Opcode, TypeKind, Value,
};
use ferry_plugin_vgpu::Vendor;
use ferry_plugin_vgpu::events::{self, Probe, Probes, SiteKind, SourceLine};
use ferry_runtime::abi::extension::marks::{
    Mark, OWN_ALLOCATION, RUNTIME_ANNOTATION, RUNTIME_CRATE,
};

use crate::segments::{Access, End, Operand, PlaceId, Segment, Work};

/// NVPTX and AMDGPU agree on the generic, global and shared address spaces.
const COUNTED_SPACES: [u32; 3] = [0, 1, SHARED_SPACE];
const SHARED_SPACE: u32 = 3;
/// The widest access of either vendor.
const WIDEST_BYTES: u64 = 16;

/// A segment, with what its record needs.
pub struct Piece<'m> {
    pub segment: Segment,
    /// The record goes before this.
    pub last: Instruction<'m>,
    /// One for each operand.
    pub words: Vec<Word<'m>>,
}

#[derive(Clone, Copy)]
pub enum Word<'m> {
    Value(Value<'m>),
    /// A generic pointer, which may lead to the thread's stack.
    MaybeLocal(Value<'m>),
    /// The size that the runtime's `malloc` has noted for this block.
    SizeOf(Value<'m>),
}

pub struct Describer<'p, 'm> {
    probes: &'p Probes<'m>,
    layout: Layout,
    files: HashMap<PathBuf, u32>,
    places: HashMap<(u32, u32), u32>,
    segment: Segment,
    words: Vec<Word<'m>>,
}

pub fn is_allocation(instruction: Instruction<'_>) -> bool {
    instruction.callee().is_some_and(|it| it.name().split('.').next() == Some("malloc"))
        && instruction.ty().kind() == TypeKind::Pointer(0)
}

impl<'p, 'm> Describer<'p, 'm> {
    pub fn new(probes: &'p Probes<'m>) -> Self {
        let (files, places, segment, words) = Default::default();
        Self { probes, layout: probes.module.layout(), files, places, segment, words }
    }

    pub fn into_places(self) -> (Vec<String>, Vec<(u32, u32)>) {
        fn by_number<T>(numbers: HashMap<T, u32>) -> impl Iterator<Item = T> {
            let mut all = Vec::from_iter(numbers);
            all.sort_by_key(|it| it.1);
            all.into_iter().map(|it| it.0)
        }
        let files = by_number(self.files).map(|it| it.to_string_lossy().into_owned());
        (files.collect(), by_number(self.places).collect())
    }

    pub fn pieces(&mut self, block: Block<'m>) -> Vec<Piece<'m>> {
        let mut pieces = Vec::new();
        for instruction in block.instructions() {
            let is_runtimes = instruction.has_annotation(RUNTIME_ANNOTATION);
            let place = self.place(instruction);
            self.add_work(instruction, place, is_runtimes);
            for probe in self.probes.at(instruction).iter().filter(|_| !is_runtimes) {
                if let SiteKind::Access(access) = probe.site.kind {
                    self.add_access(probe, access, place);
                }
            }
            let is_last = instruction.next().is_none();
            if let Some(end) = self.end_at(instruction, place).or(is_last.then_some(End::Plain)) {
                let (segment, words) = (&mut self.segment, std::mem::take(&mut self.words));
                let segment = Segment { end, ..std::mem::take(segment) };
                pieces.push(Piece { segment, last: instruction, words });
            }
            if is_allocation(instruction) {
                let bytes = instruction.arguments().first().map(|&it| Word::Value(it));
                let operand = Operand::Allocation(place, instruction.has_setting(OWN_ALLOCATION));
                self.push(operand, bytes.unwrap_or(Word::SizeOf(instruction.value())));
            }
        }
        pieces
    }

    fn push(&mut self, operand: Operand, word: Word<'m>) {
        self.segment.operands.push(operand);
        self.words.push(word);
    }

    fn place(&mut self, instruction: Instruction<'m>) -> PlaceId {
        let SourceLine { path, line, .. } = SourceLine::of(instruction)?;
        let (files, places) = (self.files.len() as u32, self.places.len() as u32);
        let file = *self.files.entry(path).or_insert(files);
        Some(*self.places.entry((file, line)).or_insert(places))
    }

    /// How a segment ends at `instruction`, if one does: wherever other code may run before the next.
    fn end_at(&mut self, instruction: Instruction<'m>, place: PlaceId) -> Option<End> {
        let site = self.probes.at(instruction).first().map(|it| &it.site);
        match site.map(|it| (it.kind, it.is_runtimes)) {
            Some((SiteKind::Branch, false)) => return Some(End::Branch(place)),
            Some((SiteKind::Barrier { .. }, _)) => return Some(End::Barrier),
            Some((SiteKind::Warp { .. }, _)) => return Some(End::Plain),
            Some((SiteKind::ThreadEnd, _)) => return Some(End::Exit),
            Some((SiteKind::Mark(number), _)) => {
                Mark::numbered(number).filter(|it| matches!(it, Mark::OwnWork | Mark::Combines))?;
                self.push(Operand::Number, Word::Value(instruction.operands()[2]));
                return Some(End::Handover);
            }
            _ => {}
        }
        if instruction.is(Opcode::RET) {
            return Some(End::Return);
        }
        let callee = instruction.callee().filter(|it| it.as_assembly().is_none())?;
        callee.as_function().is_none_or(|it| !it.is_declaration()).then_some(End::Plain)
    }

    fn add_work(&mut self, instruction: Instruction<'m>, place: PlaceId, is_runtimes: bool) {
        let name = instruction.callee().map(Value::name).unwrap_or_default();
        let words = Vec::from_iter(name.split('.'));
        let is_free =
            [Opcode::PHI, Opcode::ALLOCA, Opcode::FREEZE].iter().any(|&it| instruction.is(it));
        if is_free
            || matches!(
                words[..],
                ["llvm", "lifetime" | "assume" | "sideeffect" | "experimental", ..]
            )
        {
            return;
        }
        if is_runtimes {
            self.segment.runtime_instructions += 1;
            return;
        }
        let arithmetic =
            [Opcode::FADD, Opcode::FSUB, Opcode::FMUL, Opcode::FDIV, Opcode::ATOMIC_RMW];
        let each = match words[..] {
            ["llvm", "fma" | "fmuladd", ..] | ["llvm", "nvvm", "fma", ..] => 2,
            ["llvm", "sqrt", ..]
            | ["__nv_sqrt" | "__nv_sqrtf" | "__ocml_sqrt_f32" | "__ocml_sqrt_f64"] => 1,
            ["__nv_fma" | "__nv_fmaf" | "__ocml_fma_f32" | "__ocml_fma_f64"] => 2,
            _ => arithmetic.iter().any(|&it| instruction.is(it)).into(),
        };
        let (element, elements) = match instruction.ty().kind() {
            TypeKind::Vector(length) => (instruction.ty().parts()[0].kind(), length),
            scalar => (scalar, 1),
        };
        let all = &mut self.segment.work;
        let work = match all.iter().rposition(|it| it.place == place) {
            Some(known) => &mut all[known],
            None => all.push_mut(Work { place, ..Work::default() }),
        };
        work.instructions += 1;
        match element {
            TypeKind::Float(64) => work.double_operations += each * elements,
            TypeKind::Float(_) => work.float_operations += each * elements,
            _ => {}
        }
    }

    fn add_access(&mut self, probe: &Probe<'m>, how: events::Access, place: PlaceId) {
        let (Some((address, _)), Some(bytes)) = (probe.address, probe.bytes) else { return };
        let (instruction, base) = (probe.instruction, self.layout.origin(address).base);
        let space = |pointer: Value<'m>| match pointer.ty().kind() {
            TypeKind::Pointer(space) if COUNTED_SPACES.contains(&space) => Some(space),
            _ => None,
        };
        let Some((own_space, base_space)) = space(address).zip(space(base)) else { return };
        let function = instruction.function();
        let parameter = function.parameters().iter().position(|&it| it == base);
        let by_value = |it| function.has_attribute(AttributeIndex::Parameter(it), "byval");
        // The optimiser rewrites the accesses of the runtime's flags, and drops their annotation.
        let is_flag = base_space != SHARED_SPACE
            && base.as_variable().is_some_and(|it| it.name().contains(RUNTIME_CRATE));
        if is_flag || base.opcode() == Some(Opcode::ALLOCA) || parameter.is_some_and(by_value) {
            return;
        }
        let is_update = how.atomicity.is_some() && (how.reads && how.writes);
        // AMD's cards move up to four words from any word's address.
        let piece_bytes = match (instruction.alignment(), self.probes.card.vendor) {
            (4.., Vendor::Amd) => WIDEST_BYTES,
            _ if how.atomicity.is_some() => WIDEST_BYTES,
            (alignment, _) => alignment.clamp(1, WIDEST_BYTES),
        };
        let access = Access {
            reads: how.reads,
            writes: how.writes,
            bytes: bytes.as_integer(),
            piece_bytes,
            is_update,
            accumulates: is_update
                && !instruction.is_used()
                && !instruction.is(Opcode::CMPXCHG)
                && !instruction.is_atomic_operation(AtomicOperation::Exchange),
            structure_bytes: self.structure_bytes(address).unwrap_or(0),
        };
        let is_unknown =
            own_space == 0 && base_space == 0 && !(function.is_kernel() && parameter.is_some());
        let word = if is_unknown { Word::MaybeLocal(address) } else { Word::Value(address) };
        self.push(Operand::Access(place, access), word);
        if access.bytes.is_none() {
            self.push(Operand::Number, Word::Value(bytes));
        }
    }

    /// The size of the structures that a variable index steps over, on the way to `address`.
    fn structure_bytes(&self, mut address: Value<'m>) -> Option<u64> {
        while let Some(Opcode::GET_ELEMENT_PTR | Opcode::ADDRSPACE_CAST) = address.opcode() {
            let operands = address.operands();
            let structure = address.stepped_type().filter(|it| it.kind() == TypeKind::Structure);
            if let Some(ty) = structure.filter(|_| operands[1].as_integer().is_none()) {
                return Some(self.layout.size(ty));
            }
            address = operands[0];
        }
        None
    }
}
