//! A pointer to an `indirect` function holds the host's address, which clang calls as it is. The
//! runtime translates a kernel's own parameters, but cannot find such pointers in mapped data.
//!
//! So each pointer that is called, or compared with a function, is first looked up in the table that
//! the host gives the image. A linked image shows whether it has `indirect` functions, so no other GPU
//! code pays for this. The `host` device's images are native code, and are repaired source by source.

use std::mem::offset_of;

use ferry_abi::environment::{DEVICE_ENVIRONMENT_SYMBOL, DeviceEnvironment, IndirectCall};
use ferry_llvm::Module;
use ferry_llvm::ir::{
    Builder, Comparison, Function, Instruction, Opcode, TypeKind, Value, Variable,
};

use crate::{FrontEnd, Refusal, Repair, Step};

pub const REPAIR: Repair = Repair {
    name: "indirect-calls",
    front_end: FrontEnd::Clang,
    releases: &[21, 22, 23],
    steps: &[Step::Compile(translate_on_processor), Step::Load(translate_on_gpu)],
};

fn translate_on_processor(module: &Module<'_>) -> Result<(), Refusal> {
    if module.triple().starts_with("x86_64") {
        // clang 23 asks for this at each virtual call, and only a GPU's runtime defines it.
        for call in module.calls_of("__llvm_omp_indirect_call_lookup") {
            call.replace_with(device_function(&Builder::before(module, call), call.arguments()[0]));
        }
        translate_pointers(module);
    }
    Ok(())
}

fn translate_on_gpu(module: &Module<'_>) {
    // The host reads the device's address of each such function from a variable.
    let is_entry = |variable: Variable<'_>| {
        variable.name().starts_with("__omp_offloading_")
            && variable.initialiser().is_some_and(|it| it.as_function().is_some())
    };
    if module.variables().into_iter().any(is_entry) {
        translate_pointers(module);
    }
}

fn translate_pointers(module: &Module<'_>) {
    for instruction in module.instructions() {
        let Some(index) = function_pointer(instruction) else { continue };
        let (b, pointer) = (Builder::before(module, instruction), instruction.operands()[index]);
        instruction.set_operand(index, device_function(&b, pointer));
    }
}

fn device_function<'m>(b: &Builder<'m>, pointer: Value<'m>) -> Value<'m> {
    let generic = b.resize(pointer, b.module.pointer_type(0));
    b.resize(
        b.call_helper("ferry.device_function", generic.ty(), &[generic], look_up),
        pointer.ty(),
    )
}

/// The operand of `instruction` that may hold the host's address of a function.
fn function_pointer(instruction: Instruction<'_>) -> Option<usize> {
    let operands = instruction.operands();
    let is_function = |value: Value<'_>| value.as_function().is_some();
    if let Some(callee) = instruction.callee() {
        return (!is_function(callee) && callee.as_assembly().is_none())
            .then(|| operands.len() - 1);
    }
    // Only a comparison makes a truth value of two pointers.
    match operands[..] {
        [left, right] if instruction.ty().kind() == TypeKind::Integer(1) => {
            (is_function(left) != is_function(right)).then(|| is_function(left).into())
        }
        _ => None,
    }
}

/// Builds a binary search of the table. A pointer that is not in it is the device's already.
fn look_up<'m>(function: Function<'m>, b: &Builder<'m>) {
    let (pointer, word) = (function.parameters()[0], b.module.integer_type(64));
    let field = |ty, base, offset: usize| b.load(ty, b.offset(base, b.i64(offset as u64))).value();
    let entry = b.block();
    let [search, probe, narrow, found, absent] = [(); 5].map(|()| function.append_block());
    let environment = environment(b.module).value();
    let table = field(pointer.ty(), environment, offset_of!(DeviceEnvironment, indirect_calls));
    let count = field(word, environment, offset_of!(DeviceEnvironment, indirect_call_count));
    b.jump(search);

    b.move_to_end(search);
    let (low, high) = (b.phi(word), b.phi(word));
    low.add_incoming(b.i64(0), entry);
    high.add_incoming(count, entry);
    b.branch(b.compare(Comparison::Below, low.value(), high.value()), probe, absent);

    b.move_to_end(probe);
    let middle = b.with_constant(Opcode::LSHR, b.binary(Opcode::ADD, low.value(), high.value()), 1);
    let row =
        b.offset(table, b.with_constant(Opcode::MUL, middle, size_of::<IndirectCall>() as u64));
    let host = field(pointer.ty(), row, offset_of!(IndirectCall, host));
    b.branch(b.compare(Comparison::Equal, host, pointer), found, narrow);

    b.move_to_end(narrow);
    let (is_later, next) =
        (b.compare(Comparison::Below, host, pointer), b.with_constant(Opcode::ADD, middle, 1));
    low.add_incoming(b.select(is_later, next, low.value()), narrow);
    high.add_incoming(b.select(is_later, high.value(), middle), narrow);
    b.jump(search);

    b.move_to_end(found);
    b.ret(Some(field(pointer.ty(), row, offset_of!(IndirectCall, device))));
    b.move_to_end(absent);
    b.ret(Some(pointer));
}

/// The variable that the host fills. A GPU's is part of the device runtime.
fn environment<'m>(module: &'m Module<'m>) -> Variable<'m> {
    let name = DEVICE_ENVIRONMENT_SYMBOL.to_string_lossy();
    module.variable(&name).unwrap_or_else(|| {
        let word = module.integer_type(64);
        let zeros =
            word.array_of(&[word.zero(); size_of::<DeviceEnvironment>() / size_of::<u64>()]);
        let variable = module.add_variable(&name, zeros);
        variable.link_on_demand();
        variable
    })
}
