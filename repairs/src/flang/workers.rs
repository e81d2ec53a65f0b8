//! In a generic kernel, flang gives workers no function through which to enter a parallel region, and
//! leaves the team's variables on the main thread's stack, which they cannot reach.
//!
//! The repair adds that function, and moves those variables to shared memory. It can do so only for
//! regions that are written in the kernel. The runtime runs any other on one thread.

use ferry_llvm::Module;
use ferry_llvm::ir::{Builder, Function, Instruction, Opcode, Type, TypeKind, Value};

use super::kernel::{Configuration, entered_function, team_functions};
use crate::{FrontEnd, Refusal, Repair, Step};

pub const REPAIR: Repair = Repair {
    name: "generic-workers",
    front_end: FrontEnd::Flang,
    releases: &[22],
    steps: &[Step::Compile(employ_workers)],
};

// Arguments of `__kmpc_parallel_60`.
const BODY: usize = 5;
const WRAPPER: usize = 6;

const SHARED_SPACE: u32 = 3;
const AMD_STACK_SPACE: u32 = 5;

/// The shared memory that one kernel's variables may take. Larger ones come from the runtime.
const SHARED_BYTES: u64 = 8 << 10;
/// At least that of any Fortran type.
const ALIGNMENT: u64 = 16;

fn employ_workers(module: &Module<'_>) -> Result<(), Refusal> {
    for kernel in module.definitions().into_iter().filter(|it| it.is_kernel()) {
        let Some(configuration) = Configuration::of(module, kernel) else { continue };
        let functions = team_functions(kernel);
        let calls_of = |name| {
            let calls = module.calls_of(name).into_iter();
            Vec::from_iter(calls.filter(|it| functions.contains(&it.function())))
        };
        let escaping = || {
            let all = functions.iter().flat_map(|it| it.instructions());
            Vec::from_iter(all.filter(|it| it.is(Opcode::ALLOCA) && escapes(it.value())))
        };
        let regions = calls_of("__kmpc_parallel_60");
        // A task's captures are copied by their size, which `widen_captures` would change.
        let mut code = functions.iter().flat_map(|it| it.instructions());
        let can_widen =
            calls_of("__kmpc_omp_task_alloc").is_empty() || !code.any(|it| has_short_captures(&it));
        let can_share = can_widen && escaping().into_iter().all(|it| bytes(module, it).is_some());
        if !configuration.is_generic() || regions.is_empty() || !can_share {
            continue;
        }

        for function in &functions {
            // Each change erases other instructions too.
            while let Some(next) = function.instructions().into_iter().find(has_short_captures) {
                widen_captures(module, next);
            }
        }
        for region in regions {
            let body = region.arguments()[BODY].as_function().expect("flang names the body");
            for context in body.parameters().into_iter().skip(2) {
                let members = context.users().into_iter().filter_map(Value::as_instruction);
                Vec::from_iter(members.filter(has_short_captures))
                    .into_iter()
                    .for_each(|member| widen_captures(module, member));
            }
            region.set_operand(WRAPPER, wrapper(module, body).value());
        }
        let mut variables = escaping();
        variables.sort_by_key(|&it| bytes(module, it));
        let mut used = 0;
        for variable in variables {
            let bytes = bytes(module, variable).expect("its size is constant");
            used += bytes.next_multiple_of(ALIGNMENT);
            share(module, variable, bytes, used <= SHARED_BYTES);
        }
        make_room_for_main_thread(module, kernel, configuration);
    }
    Ok(())
}

fn bytes(module: &Module<'_>, variable: Instruction<'_>) -> Option<u64> {
    Some(module.layout().size(variable.allocated_type()?) * variable.operands()[0].as_integer()?)
}

fn is_on_amd_stack(ty: Type<'_>) -> bool {
    ty.kind() == TypeKind::Pointer(AMD_STACK_SPACE)
}

/// Whether `address` could become known to another thread.
fn escapes(address: Value<'_>) -> bool {
    address.users().into_iter().filter_map(Value::as_instruction).any(|user| match user.opcode() {
        Some(Opcode::LOAD) => false,
        Some(Opcode::STORE) => user.operands()[0] == address,
        Some(Opcode::ADDRSPACE_CAST | Opcode::GET_ELEMENT_PTR) => escapes(user.value()),
        Some(Opcode::CALL) => {
            let is_intrinsic = user.callee().is_some_and(|it| it.name().starts_with("llvm."));
            !is_intrinsic && !is_on_amd_stack(address.ty()) && entered_function(user).is_none()
        }
        _ => true,
    })
}

fn named_type(instruction: Instruction<'_>) -> Option<Type<'_>> {
    instruction.allocated_type().or(instruction.stepped_type())
}

/// On AMDGPU, the structure that takes variables into an outlined region can hold short pointers,
/// which can only point to a stack.
fn has_short_captures(instruction: &Instruction<'_>) -> bool {
    let structure = named_type(*instruction).filter(|it| it.kind() == TypeKind::Structure);
    structure.is_some_and(|it| it.parts().into_iter().any(is_on_amd_stack))
}

/// Makes an instruction that names such a structure name one with full pointers.
fn widen_captures<'m>(module: &'m Module<'m>, instruction: Instruction<'m>) {
    let ty = named_type(instruction).expect("it names a structure");
    let (builder, pointer) = (Builder::before(module, instruction), module.pointer_type(0));
    let members = ty.parts().into_iter().map(|it| if is_on_amd_stack(it) { pointer } else { it });
    let wide = module.structure_type(&Vec::from_iter(members));
    if instruction.is(Opcode::ALLOCA) {
        return instruction.replace_with(builder.alloca(wide).value());
    }
    let operands = instruction.operands();
    let member = builder.element(wide, operands[0], &operands[1..]);
    for user in instruction.users().into_iter().filter_map(Value::as_instruction) {
        let builder = Builder::before(module, user);
        if user.is(Opcode::STORE) && is_on_amd_stack(user.operands()[0].ty()) {
            builder.store(builder.resize(user.operands()[0], pointer), member);
            user.erase();
        } else if user.is(Opcode::LOAD) && is_on_amd_stack(user.ty()) {
            redirect(module, user, builder.load(pointer, member).value());
        }
    }
    instruction.replace_with(member);
}

/// Replaces the address `old` by `new`, which is in the generic address space.
fn redirect<'m>(module: &'m Module<'m>, old: Instruction<'m>, new: Value<'m>) {
    if old.ty() == new.ty() {
        return old.replace_with(new);
    }
    while let Some(user) = old.users().first().and_then(|it| it.as_instruction()) {
        let builder = Builder::before(module, user);
        let swap = |it| if it == old.value() { new } else { it };
        let operands = Vec::from_iter(user.operands().into_iter().map(swap));
        if user.is(Opcode::ADDRSPACE_CAST) {
            user.replace_with(new);
        } else if let Some(ty) = user.stepped_type() {
            redirect(module, user, builder.element(ty, new, &operands[1..]));
        } else if let Some(callee) = user.callee() {
            let (name, arguments) = (callee.name(), &operands[..user.arguments().len()]);
            if name.starts_with("llvm.memcpy.") {
                builder.copy(arguments[0], arguments[1], arguments[2]);
            } else if !name.starts_with("llvm.lifetime.") {
                user.replace_uses_with(builder.call_named(&name, user.ty(), arguments));
            }
            user.erase();
        } else {
            operands.into_iter().enumerate().for_each(|(at, it)| user.set_operand(at, it));
        }
    }
    // Only debug records can still name it.
    old.replace_with(old.ty().poison());
}

/// Only the main thread runs the function of `variable`, and never twice at once. So one copy in
/// shared memory serves the team.
fn share<'m>(module: &'m Module<'m>, variable: Instruction<'m>, bytes: u64, fits: bool) {
    let (function, pointer) = (variable.function(), module.pointer_type(0));
    let call_here = |name| module.calls_of(name).into_iter().filter(|it| it.function() == function);
    // Workers leave the kernel's own function early, so there it lives from `init` to `deinit`.
    let init = call_here("__kmpc_target_init").next();
    let start = init.map_or(function.blocks()[0], |it| it.block().successors()[0]);
    let entry = Builder::before(module, start.instructions()[0]);
    let address = if fits {
        let room = module.integer_type(8).array(bytes).poison();
        let name = format!("{}.team_variable", function.name());
        let shared = module.add_variable_in(SHARED_SPACE, &name, room);
        shared.make_local();
        shared.set_alignment(ALIGNMENT);
        shared.address_as(pointer)
    } else {
        let arguments = [entry.i64(bytes)];
        let address = entry.call_named("__kmpc_alloc_shared", pointer, &arguments);
        let returns = function.instructions().into_iter().filter(|it| it.is(Opcode::RET));
        let ends: Vec<_> = if function.is_kernel() {
            call_here("__kmpc_target_deinit").collect()
        } else {
            returns.collect()
        };
        for end in ends {
            let arguments = [address, arguments[0]];
            Builder::before(module, end).call_named(
                "__kmpc_free_shared",
                module.void_type(),
                &arguments,
            );
        }
        address
    };
    // Every thread stores the kernel's parameters, and a late one would undo the main thread's changes.
    let layout = module.layout();
    for store in init.into_iter().flat_map(|it| it.block().instructions()) {
        if store.is(Opcode::STORE) && layout.origin(store.operands()[1]).base == variable.value() {
            entry.adopt(store);
        }
    }
    for marker in variable.users().into_iter().filter_map(Value::as_instruction) {
        if marker.callee().is_some_and(|it| it.name().starts_with("llvm.lifetime.")) {
            marker.erase();
        }
    }
    redirect(module, variable, address);
}

/// What a worker calls, with its level and its number.
fn wrapper<'m>(module: &'m Module<'m>, body: Function<'m>) -> Function<'m> {
    let (pointer, number) = (module.pointer_type(0), module.integer_type(32));
    let ty = module.void_type().function(&[module.integer_type(16), number]);
    let (wrapper, builder) = module.add_helper(&format!("{}_wrapper", body.name()), ty);
    for key in ["target-cpu", "target-features"] {
        wrapper.set_setting(key, body.setting(key).as_deref());
    }
    let [thread, zero, list] =
        [number, number, pointer].map(|ty| builder.resize(builder.alloca(ty).value(), pointer));
    builder.store(wrapper.parameters()[1], thread);
    builder.store(number.zero(), zero);
    builder.call_named("__kmpc_get_shared_variables", module.void_type(), &[list]);
    let captures = builder.load(pointer, list).value();
    let mut arguments = vec![thread, zero];
    for index in 0..body.parameters().len() as u64 - 2 {
        let capture = builder.element(pointer, captures, &[builder.i64(index)]);
        arguments.push(builder.load(pointer, capture).value());
    }
    builder.call(body, &arguments);
    builder.ret(None);
    wrapper
}

/// The main thread has a warp to itself, which flang leaves out of the kernel's limit. Nor does it
/// tell the launch of `num_threads` on `target parallel`.
fn make_room_for_main_thread<'m>(
    module: &'m Module<'m>,
    kernel: Function<'m>,
    configuration: Configuration<'m>,
) {
    const BLOCK_LIMIT: u64 = 1024;
    let warp = if kernel.convention() == Function::PTX_KERNEL_CONVENTION { 32 } else { 64 };
    let Some(old) = configuration.max_threads().filter(|it| (1..BLOCK_LIMIT).contains(it)) else {
        return;
    };
    let new = (old + warp).min(BLOCK_LIMIT);
    configuration.set_threads(&Builder::at_end(module, kernel.blocks()[0]), new);
    let prefix = format!("{}..", kernel.name());
    let parts = module.definitions().into_iter().filter(|it| it.name().starts_with(&prefix));
    for function in parts.chain([kernel]) {
        for key in ["amdgpu-flat-work-group-size", "nvvm.maxntid", "omp_target_thread_limit"] {
            let setting = function.setting(key);
            let start = setting.as_ref().and_then(|it| it.strip_suffix(&old.to_string()));
            start.inspect(|start| function.set_setting(key, Some(&format!("{start}{new}"))));
        }
    }
}
