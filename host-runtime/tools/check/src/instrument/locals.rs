//! Finds reads of local variables that nothing has set.
//!
//! A variable whose address stays in its function gets a twin, whose bytes are nonzero while its own are
//! unset. Each load passes its value through a marker, with the twin's bytes. The optimiser then puts both
//! in registers where it can, and most markers turn out to be of no use.

use ferry_jit::llvm::Module;
use ferry_jit::llvm::ir::{
    AttributeIndex, Builder, Function, Instruction, Layout, Opcode, TypeKind, Value,
};
use rustc_hash::{FxHashMap, FxHashSet};

const MARKER: &str = "check.marker.";
/// In optimised code, such a marker is of a value that is no variable any more.
const NAMELESS: &str = "nameless.";
/// A twin doubles a variable's share of the stack.
const LARGEST_BYTES: u64 = 16 << 10;

/// A marker's value, its unset bytes, and whether the source names a variable there.
pub fn as_marker(call: Instruction<'_>) -> Option<(Value<'_>, Value<'_>, bool)> {
    let name = call.callee()?.name();
    let is_named = !name.strip_prefix(MARKER)?.starts_with(NAMELESS);
    Some((call.arguments()[0], call.arguments()[1], is_named))
}

/// Removes the markers for which `is_spent` holds, given their unset bytes.
pub fn remove_markers(module: &Module<'_>, is_spent: impl Fn(Value<'_>) -> bool) {
    for function in module.functions().into_iter().filter(|it| it.name().starts_with(MARKER)) {
        let calls = function.users().into_iter().filter_map(Value::as_instruction);
        calls
            .filter(|it| is_spent(it.arguments()[1]))
            .for_each(|it| it.replace_with(it.arguments()[0]));
    }
}

struct Twins<'m> {
    module: &'m Module<'m>,
    layout: Layout,
    /// The number of each type's marker.
    markers: FxHashMap<Value<'m>, usize>,
}

pub fn add_twins(module: &Module<'_>) {
    let mut twins = Twins { module, layout: module.layout(), markers: FxHashMap::default() };
    for function in module.definitions() {
        let instructions = function.instructions();
        let set_at_once = set_at_once(function, &twins.layout);
        for &instruction in instructions.iter().filter(|it| !set_at_once.contains(&it.value())) {
            match instruction.opcode() {
                Some(Opcode::ALLOCA) => _ = twins.follow_variable(instruction),
                Some(Opcode::PHI) => twins.follow_value(instruction),
                _ => {}
            }
        }
    }
}

/// The variables that the first block sets whole before it reads them, as it does parameters.
fn set_at_once<'m>(function: Function<'m>, layout: &Layout) -> FxHashSet<Value<'m>> {
    let mut is_set = FxHashMap::default();
    for instruction in function.blocks()[0].instructions() {
        let (pointer, ty) = match (instruction.opcode(), &instruction.operands()[..]) {
            (Some(Opcode::LOAD), &[pointer]) => (pointer, None),
            (Some(Opcode::STORE), &[value, pointer]) => (pointer, Some(value.ty())),
            _ => continue,
        };
        let base = layout.origin(pointer).base;
        let whole = base.as_instruction().and_then(Instruction::allocated_type);
        is_set.entry(base).or_insert(ty.is_some() && ty == whole);
    }
    is_set.into_iter().filter_map(|(variable, is_set)| is_set.then_some(variable)).collect()
}

fn is_intrinsic(call: Instruction<'_>, stem: &str) -> bool {
    call.callee()
        .is_some_and(|it| it.name().strip_prefix("llvm.").is_some_and(|it| it.starts_with(stem)))
}

/// Each instruction that touches `variable`, and the pointer that it uses. `None` if the address escapes.
fn accesses(variable: Value<'_>) -> Option<Vec<(Instruction<'_>, Value<'_>)>> {
    let (mut found, mut pending) = (Vec::new(), vec![variable]);
    while let Some(pointer) = pending.pop() {
        for user in pointer.users() {
            let user = user.as_instruction()?;
            match user.opcode()? {
                Opcode::GET_ELEMENT_PTR | Opcode::ADDRSPACE_CAST => pending.push(user.value()),
                Opcode::LOAD => found.push((user, pointer)),
                Opcode::STORE if user.operands()[0] != pointer => found.push((user, pointer)),
                _ if is_intrinsic(user, "mem") || is_intrinsic(user, "lifetime") => {
                    found.push((user, pointer))
                }
                _ => return None,
            }
        }
    }
    Some(found)
}

impl<'m> Twins<'m> {
    fn follow_variable(&mut self, variable: Instruction<'m>) -> Option<()> {
        let count = variable.operands()[0].as_integer()?;
        let bytes = self.layout.size(variable.allocated_type()?) * count;
        let accesses =
            accesses(variable.value()).filter(|_| (1..=LARGEST_BYTES).contains(&bytes))?;
        accesses.iter().find(|(it, _)| it.is(Opcode::LOAD))?;
        let (module, b) = (self.module, Builder::after(self.module, variable));
        let twin = b.alloca(module.integer_type(8).array(bytes)).value();
        let fill = |b: &Builder<'m>, at: Value<'m>, length: Value<'m>, byte: u64| {
            let arguments =
                [at, module.integer_type(8).integer(byte), length, module.integer_type(1).zero()];
            b.intrinsic("llvm.memset", &[at.ty(), length.ty()], &arguments);
        };
        fill(&b, twin, b.i64(bytes), 0xff);
        for (access, pointer) in accesses {
            let (b, operands) = (Builder::before(module, access), access.operands());
            let length = match access.opcode()? {
                Opcode::LOAD => b.i64(self.layout.stored_size(access.ty())),
                Opcode::STORE => b.i64(self.layout.stored_size(operands[0].ty())),
                _ if is_intrinsic(access, "mem") && operands[0] == pointer => {
                    b.resize(operands[2], module.integer_type(64))
                }
                _ => {
                    is_intrinsic(access, "lifetime.start")
                        .then(|| fill(&b, twin, b.i64(bytes), 0xff));
                    continue;
                }
            };
            // An access out of bounds is reported for the variable, and stays inside the twin.
            let least =
                |one: Value<'m>, other: Value<'m>| match one.as_integer().zip(other.as_integer()) {
                    Some((one, other)) => b.i64(one.min(other)),
                    None => b.intrinsic("llvm.umin", &[one.ty()], &[one, other]),
                };
            let number = |it| {
                b.cast(
                    Opcode::PTR_TO_INT,
                    b.resize(it, module.pointer_type(0)),
                    module.integer_type(64),
                )
            };
            let offset = match self.layout.origin(pointer).offset {
                Some(offset) => b.i64(offset.cast_unsigned()),
                None => b.binary(Opcode::SUB, number(pointer), number(variable.value())),
            };
            let length = least(length, b.i64(bytes));
            let at = b.offset(twin, least(offset, b.binary(Opcode::SUB, b.i64(bytes), length)));
            match length.as_integer().filter(|_| access.is(Opcode::LOAD)) {
                None => fill(&b, at, length, 0),
                Some(length @ 1..=8) => {
                    let unset = b.load(module.integer_type(8 * length as u32), at);
                    unset.set_alignment(1);
                    let unset = b.resize(unset.value(), module.integer_type(64));
                    self.mark(&Builder::after(module, access), access.value(), unset, "");
                }
                Some(_) => {}
            }
        }
        Some(())
    }

    /// Optimised code starts the sum that nothing has set with `undef`. Its integers often start so for no fault.
    fn follow_value(&mut self, phi: Instruction<'m>) {
        let incoming = phi.incoming();
        if !matches!(phi.ty().kind(), TypeKind::Float(_))
            || !incoming.iter().any(|it| it.0.is_undefined())
        {
            return;
        }
        let b = Builder::before(self.module, phi);
        let unset = b.phi(self.module.integer_type(64));
        for (value, block) in incoming {
            unset.add_incoming(b.i64(if value.is_undefined() { u64::MAX } else { 0 }), block);
        }
        if let Some(first) = phi.block().instructions().into_iter().find(|it| !it.is(Opcode::PHI)) {
            self.mark(&Builder::before(self.module, first), phi.value(), unset.value(), NAMELESS);
        }
    }

    fn mark(&mut self, b: &Builder<'m>, value: Value<'m>, unset: Value<'m>, kind: &str) {
        let (count, users) = (self.markers.len(), value.users());
        let name =
            format!("{MARKER}{kind}{}", self.markers.entry(value.ty().poison()).or_insert(count));
        let marked = b.call_named(&name, value.ty(), &[value, unset]);
        self.module
            .function(&name)
            .inspect(|it| it.add_attribute(AttributeIndex::Function, "nounwind", 0));
        super::replace_in(users, value, marked);
    }
}
