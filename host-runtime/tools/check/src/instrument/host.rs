//! Builds the host's loads and stores into a source's code, for `ferry cc --check`.
//!
//! It comes before the optimiser has had a chance to load what the program would not. Each access tests
//! [`filter`]'s table inline. A function fetches that table as it starts and after each call, since only a call
//! can be a directive.

use std::hash::BuildHasher;

use ferry_jit::llvm::Module;
use ferry_jit::llvm::ir::{
    AttributeIndex, Block, Builder, Function, Instruction, Layout, Opcode, TypeKind, Value,
};
use ferry_runtime::plugin::Result;
use rustc_hash::{FxBuildHasher, FxHashMap};

use super::host_calls::{self, Memory};
use crate::host::{HostSite, filter};

/// Small functions are inlined first, so that a loop which calls them fetches the table only once.
const SIMPLIFY: &str = "function(sroa,early-cse),cgscc(inline,function(sroa,early-cse))";

const HELPERS: [&str; 2] = ["ferry.check.fetch", "ferry.check.test"];

/// The hooks only look at memory, so the optimiser may keep the program's values in registers across them.
const DEFINITIONS: &str = r#"
@__ferry_check_filter = external constant ptr
@llvm.global_ctors = appending global [1 x { i32, ptr, ptr }] [{ i32, ptr, ptr } { i32 101, ptr @ferry.check.start, ptr null }]

declare void @__ferry_check_host()
declare void @__ferry_check_access(ptr readonly captures(none), i64, i64) nounwind willreturn nomerge memory(argmem: read, inaccessiblemem: readwrite)

define internal void @ferry.check.start() nounwind {
  call void @__ferry_check_host()
  ret void
}

define void @ferry.check.fetch(ptr %slot) alwaysinline nounwind {
  %filter = load ptr, ptr @__ferry_check_filter
  %table = load atomic ptr, ptr %filter unordered, align 8
  %words = load { ptr, i64 }, ptr %table
  store { ptr, i64 } %words, ptr %slot
  ret void
}

define void @ferry.check.test(ptr %slot, ptr %pointer, i64 %bytes, i64 %site) alwaysinline nounwind {
  %table = load { ptr, i64 }, ptr %slot
  %flags = extractvalue { ptr, i64 } %table, 0
  %mask = extractvalue { ptr, i64 } %table, 1
  %address = ptrtoint ptr %pointer to i64
  %granule = udiv i64 %address, $GRANULE_BYTES
  %index = and i64 %granule, %mask
  %at = getelementptr i8, ptr %flags, i64 %index
  %flag = load i8, ptr %at
  %usual = icmp eq i8 %flag, 0
  br i1 %usual, label %done, label %slow, !prof !{!"branch_weights", i32 100000, i32 1}
slow:
  call void @__ferry_check_access(ptr %pointer, i64 %bytes, i64 %site) cold
  br label %done
done:
  ret void
}
"#;

/// Instruments the host's `module`, which no optimiser has seen, though one may follow if `is_optimised`.
pub fn instrument_host(module: &mut Module<'_>, is_optimised: bool) -> Result<()> {
    if is_optimised {
        module.run_passes(SIMPLIFY, None)?;
    }
    let (layout, mut number) = (module.layout(), FxBuildHasher.hash_one(module.source_name()) >> 8);
    module.link_text(&DEFINITIONS.replace("$GRANULE_BYTES", &filter::GRANULE_BYTES.to_string()))?;
    for function in module.definitions() {
        if !function.name().starts_with("ferry.check.")
            && !function.has_attribute(AttributeIndex::Function, "naked")
        {
            Instrumenter::new(module, &layout, function, &mut number).run(function);
        }
    }
    HELPERS.iter().filter_map(|it| module.function(it)).for_each(|it| it.make_local());
    module.verify()
}

struct Instrumenter<'a, 'm> {
    module: &'m Module<'m>,
    layout: &'a Layout,
    /// Holds the table.
    slot: Value<'m>,
    number: &'a mut u64,
    escaping: FxHashMap<Value<'m>, bool>,
}

/// Whether anything but loads and stores of it could know `address`.
fn escapes(address: Value<'_>) -> bool {
    address.users().into_iter().filter_map(Value::as_instruction).any(|user| match user.opcode() {
        Some(Opcode::LOAD) => false,
        Some(Opcode::STORE) => user.operands()[0] == address,
        Some(Opcode::GET_ELEMENT_PTR) => escapes(user.value()),
        _ => !user.callee().is_some_and(|it| it.name().starts_with("llvm.")),
    })
}

impl<'a, 'm> Instrumenter<'a, 'm> {
    fn new(
        module: &'m Module<'m>,
        layout: &'a Layout,
        function: Function<'m>,
        number: &'a mut u64,
    ) -> Self {
        let table = module.structure_type(&[module.pointer_type(0), module.integer_type(64)]);
        let slot = Builder::at_start(module, function.blocks()[0]).alloca(table).value();
        Self { module, layout, slot, number, escaping: FxHashMap::default() }
    }

    fn run(mut self, function: Function<'m>) {
        let instructions = function.instructions();
        let locals =
            Vec::from_iter(instructions[1..].iter().copied().filter(|it| it.is(Opcode::ALLOCA)));
        // This comes first, as the tests would count as escapes.
        self.escaping = locals.iter().map(|it| (it.value(), escapes(it.value()))).collect();
        // Code between two of the first `alloca`s would make the later ones dynamic.
        let entry = function.blocks()[0].instructions();
        let is_fixed =
            |it: &Instruction<'m>| it.is(Opcode::ALLOCA) && it.operands()[0].as_integer().is_some();
        let first = *entry.iter().find(|it| !is_fixed(it)).expect("a block has a terminator");
        let start = Builder::before(self.module, first);
        entry
            .iter()
            .skip_while(|&&it| it != first)
            .filter(|it| is_fixed(it))
            .for_each(|&it| start.adopt(it));
        self.fetch(&start);
        for local in
            locals.iter().filter(|it| self.escaping[&it.value()]).copied().collect::<Vec<_>>()
        {
            let b = if is_fixed(&local) && entry.contains(&local) {
                Builder::before(self.module, first)
            } else {
                Builder::after(self.module, local)
            };
            let (count, ty) = (
                b.resize(local.operands()[0], self.module.integer_type(64)),
                local.allocated_type(),
            );
            let bytes =
                b.with_constant(Opcode::MUL, count, ty.map_or(0, |it| self.layout.size(it)));
            self.report(&b, local.value(), bytes, HostSite::ALLOCATES, 0);
        }
        instructions.into_iter().for_each(|it| self.visit(it));
    }

    fn visit(&mut self, instruction: Instruction<'m>) {
        let operands = instruction.operands();
        let (pointer, ty, flags) = match instruction.opcode() {
            Some(Opcode::LOAD) => (operands[0], instruction.ty(), 0),
            Some(Opcode::STORE) => (operands[1], operands[0].ty(), HostSite::WRITES),
            Some(Opcode::ATOMIC_RMW | Opcode::CMPXCHG) => (operands[0], operands[1].ty(), 0),
            _ => {
                return instruction
                    .callee()
                    .into_iter()
                    .for_each(|it| self.call(instruction, &it.name()));
            }
        };
        let (b, bytes) = (Builder::before(self.module, instruction), self.layout.stored_size(ty));
        let stride = self.layout.origin(pointer).stride.unwrap_or(bytes);
        self.report(&b, pointer, b.i64(bytes), flags, stride);
    }

    fn call(&mut self, call: Instruction<'m>, name: &str) {
        let (b, (reads, writes)) = (Builder::before(self.module, call), host_calls::effects(name));
        // Nothing may follow a call that ends its function.
        let after = match call.next() {
            Some(next) => Some(next).filter(|it| !it.is(Opcode::RET)),
            None => call.block().successors()[0]
                .instructions()
                .into_iter()
                .find(|it| !it.is(Opcode::PHI)),
        };
        let after = after.map(|it| Builder::before(self.module, it));
        if let Some(after) = after.as_ref().filter(|_| !name.starts_with("llvm.")) {
            self.fetch(after);
        }
        let effects =
            reads.iter().map(|it| (it, 0)).chain(writes.iter().map(|it| (it, HostSite::WRITES)));
        for (&memory, flags) in effects {
            // An `invoke` may share the block that follows it.
            let is_own = |it: &&Builder<'m>| {
                let leads_there = |block: &Block<'m>| block.successors().contains(&it.block());
                call.next().is_some()
                    || call.function().blocks().iter().filter(|it| leads_there(it)).count() == 1
            };
            let after =
                after.as_ref().filter(|it| matches!(memory, Memory::Result(_)) && is_own(it));
            self.effect([Some(&b), after], call, memory, flags);
        }
    }

    /// `None` if the function is not the library's after all.
    fn effect(
        &mut self,
        [before, after]: [Option<&Builder<'m>>; 2],
        call: Instruction<'m>,
        memory: Memory,
        flags: u64,
    ) -> Option<()> {
        let (b, arguments, word) = (before?, call.arguments(), self.module.integer_type(64));
        let pointer = |at: usize| {
            arguments.get(at).copied().filter(|it| it.ty().kind() == TypeKind::Pointer(0))
        };
        let number = |at: &usize| {
            let is_word = |it: &Value<'m>| {
                matches!(it.ty().kind(), TypeKind::Integer(_) | TypeKind::Pointer(0))
            };
            let argument = arguments.get(*at).copied().filter(is_word)?;
            Some(if pointer(*at).is_some() {
                b.cast(Opcode::PTR_TO_INT, argument, word)
            } else {
                b.resize(argument, word)
            })
        };
        let product = |factors: &[usize]| {
            factors.iter().try_fold(b.i64(1), |all, at| {
                Some(b.binary(Opcode::MUL, all, number(at).filter(|_| pointer(*at).is_none())?))
            })
        };
        match memory {
            Memory::Bytes(at, factors) => self.report(b, pointer(at)?, product(factors)?, flags, 0),
            Memory::Result(factors) => {
                self.report(after?, call.value(), product(factors)?, HostSite::ALLOCATES, 0)
            }
            Memory::Array(at) => {
                b.call_named(
                    "__ferry_check_array",
                    self.module.void_type(),
                    &[pointer(at)?, self.site(b, flags, 0)],
                );
            }
            Memory::Message([buffer, count, datatype]) => {
                let is_fortran = b.i64(pointer(count).is_some().into());
                let words = [
                    pointer(buffer)?,
                    number(&count)?,
                    number(&datatype)?,
                    is_fortran,
                    self.site(b, flags, 0),
                ];
                b.call_named("__ferry_check_message", self.module.void_type(), &words);
            }
        }
        Some(())
    }

    fn site(&mut self, b: &Builder<'m>, flags: u64, stride: u64) -> Value<'m> {
        *self.number += 1;
        b.i64(HostSite::new(*self.number, flags).with_stride(stride).word())
    }

    fn fetch(&self, b: &Builder<'m>) {
        b.call_named(HELPERS[0], self.module.void_type(), &[self.slot]);
    }

    fn report(
        &mut self,
        b: &Builder<'m>,
        pointer: Value<'m>,
        bytes: Value<'m>,
        flags: u64,
        stride: u64,
    ) {
        let base = self.layout.origin(pointer).base;
        let is_constant = base.as_variable().is_some_and(|it| it.is_read_only());
        if pointer.ty().kind() != TypeKind::Pointer(0)
            || is_constant
            || self.escaping.get(&base) == Some(&false)
        {
            return;
        }
        let (site, void) = (self.site(b, flags, stride), self.module.void_type());
        match bytes.as_integer().is_some_and(|it| it <= filter::WIDEST_BYTES as u64) {
            true => b.call_named(HELPERS[1], void, &[self.slot, pointer, bytes, site]),
            false => b.call_named("__ferry_check_access", void, &[pointer, bytes, site]),
        };
    }
}
