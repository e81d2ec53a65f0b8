//! PTX defines atomic operations only on global and shared memory, but a program may apply one to a
//! variable on its stack. No other thread can reach that, so a plain load and store do the same.

use ferry_plugin::Result;

use super::link_library;
use crate::llvm::ir::{AttributeIndex, Builder, Instruction, Opcode, TypeKind, Value};
use crate::llvm::{Context, Module, TargetMachine};

const STACK_SPACE: u32 = 5;

/// Makes each atomic operation that may be on the stack test its address first.
pub(super) fn guard<'c>(
    context: &'c Context,
    module: &mut Module<'c>,
    machine: &TargetMachine,
) -> Result<()> {
    // Each operation moves to a function of its own in here. LLVM makes the plain form from a copy.
    let atomic = context.parse(b"", "atomic operations")?;
    let layout = module.layout();
    let suspects =
        module.instructions().into_iter().filter_map(|it| Some((it, address_index(it)?)));
    let suspects = Vec::from_iter(
        suspects
            .filter(|&(it, index)| may_be_on_stack(it, layout.origin(it.operands()[index]).base)),
    );
    if suspects.is_empty() {
        return Ok(());
    }
    for (number, (operation, index)) in suspects.into_iter().enumerate() {
        outline(module, &atomic, &format!("__ferry_atomic{number}"), operation, index);
    }
    let mut plain = context.parse(&atomic.to_bitcode(), "plain operations")?;
    plain.run_passes("function(lower-atomic)", None)?;
    plain.functions().into_iter().for_each(|it| it.set_name(&plain_name(&it.name())));
    link_library(module, atomic, machine)?;
    link_library(module, plain, machine)?;
    module.run_passes("always-inline,globaldce", Some(machine))
}

fn plain_name(name: &str) -> String {
    format!("{name}_plain")
}

/// Which operand is the address, if `instruction` is atomic.
fn address_index(instruction: Instruction<'_>) -> Option<usize> {
    match instruction.opcode()? {
        Opcode::ATOMIC_RMW | Opcode::CMPXCHG => Some(0),
        opcode => instruction.is_atomic().then_some(usize::from(opcode == Opcode::STORE)),
    }
}

/// The host cannot pass a kernel the address of a thread's stack, but it can pass a structure by value.
fn may_be_on_stack<'m>(operation: Instruction<'m>, base: Value<'m>) -> bool {
    let function = operation.function();
    let parameter = function.parameters().iter().position(|&it| it == base);
    let is_from_host = function.is_kernel()
        && parameter
            .is_some_and(|it| !function.has_attribute(AttributeIndex::Parameter(it), "byval"));
    matches!(base.ty().kind(), TypeKind::Pointer(0 | STACK_SPACE))
        && base.as_variable().is_none()
        && !is_from_host
}

/// Moves `operation` to the function `name` of `library`, and leaves a choice between its two forms.
fn outline<'m>(
    module: &'m Module<'m>,
    library: &'m Module<'m>,
    name: &str,
    operation: Instruction<'m>,
    address: usize,
) {
    let (result, operands) = (operation.ty(), operation.operands());
    let b = Builder::before(module, operation);
    let choice = b.call_helper(&format!("{name}_choice"), result, &operands, |choice, b| {
        choice.add_attribute(AttributeIndex::Function, "alwaysinline", 0);
        let arguments = choice.parameters();
        let generic = b.resize(arguments[address], module.pointer_type(0));
        let (stack, elsewhere) = (choice.append_block(), choice.append_block());
        // The code generator would keep the other branch, and `ptxas` refuse it.
        let is_on_stack = match arguments[address].ty().kind() {
            TypeKind::Pointer(STACK_SPACE) => module.integer_type(1).integer(1),
            _ => b.intrinsic("llvm.nvvm.isspacep.local", &[], &[generic]),
        };
        b.branch(is_on_stack, stack, elsewhere);
        for (block, name) in [(stack, &*plain_name(name)), (elsewhere, name)] {
            b.move_to_end(block);
            b.ret(Some(b.call_named(name, result, &arguments)));
        }
    });
    if operation.is_used() {
        operation.replace_uses_with(choice);
    }

    let types = Vec::from_iter(operands.iter().map(|it| it.ty()));
    let function = library.add_function(name, result.function(&types));
    function.add_attribute(AttributeIndex::Function, "alwaysinline", 0);
    let b = Builder::at_end(library, function.append_block());
    b.adopt(operation);
    operation.remove_metadata("dbg");
    for (index, parameter) in function.parameters().into_iter().enumerate() {
        operation.set_operand(index, parameter);
    }
    b.ret(Some(operation.value()));
}

#[cfg(test)]
mod tests {
    use crate::gpu::{CudaVersion, PtxTarget};

    /// How many tests of an address, and how many atomic operations, the PTX of `function` has.
    fn count(function: &str) -> [usize; 2] {
        let target = PtxTarget::new("sm_90", CudaVersion { major: 12, minor: 0 });
        let ptx = String::from_utf8(target.compile_ahead(function.as_bytes()).unwrap()).unwrap();
        let all = |words: &[&str]| words.iter().map(|word| ptx.matches(word).count()).sum();
        [all(&["isspacep.local"]), all(&["atom.", "ld.acquire", "st.release"])]
    }

    #[test]
    fn a_variable_that_is_known_to_be_on_the_stack_gets_no_atomic_operation() {
        for (address, space) in [
            ("select i1 %c, ptr %a, ptr %b", ""),
            ("getelementptr i32, ptr %a, i32 %i", ""),
            ("addrspacecast ptr %a to ptr addrspace(5)", "addrspace(5)"),
        ] {
            let function = format!(
                "declare void @malloc(ptr, ptr)
                define i32 @f(i1 %c, i32 %i) {{
                  %a = alloca [4 x i32]
                  %b = alloca i32
                  call void @malloc(ptr %a, ptr %b)
                  %p = {address}
                  %old = atomicrmw add ptr {space} %p, i32 1 monotonic
                  ret i32 %old
                }}"
            );
            assert_eq!(count(&function), [0, 0], "{address}");
        }
    }

    #[test]
    fn only_addresses_that_may_be_on_the_stack_are_tested() {
        for operation in [
            "atomicrmw add ptr %p, i32 1 monotonic",
            "atomicrmw fadd ptr %p, double 1.0 monotonic",
            "cmpxchg ptr %p, i64 1, i64 2 monotonic monotonic",
            "load atomic volatile i32, ptr %p acquire, align 4",
            "store atomic i32 1, ptr %p release, align 4",
        ] {
            let function =
                |kind| format!("define {kind} void @f(ptr %p) {{\n{operation}\nret void }}");
            assert_eq!(count(&function("")), [1, 1], "{operation}");
            assert_eq!(count(&function("ptx_kernel")), [0, 1], "{operation}");
        }
    }
}
