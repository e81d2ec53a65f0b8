//! Reads the code that clang makes of a directive, before it is optimised.

use ferry_llvm::Module;
use ferry_llvm::ir::{
    AttributeIndex, Block, Builder, Function, Instruction, Layout, Opcode, Type, Value,
};

pub(crate) use crate::releases::{is_parallel, parallel_calls, teams_list};

/// Places among the arguments of a call that [`is_parallel`].
pub const BODY: usize = 5;
pub const CAPTURES: usize = 7;

/// A place among the arguments of a call that starts a loop.
pub const SCHEDULE: usize = 2;

/// A region's body takes two thread numbers before its captures.
pub const FIRST_CAPTURE: usize = 2;

/// Whether `function` holds the code outside the parallel region of an SPMD kernel, which every
/// thread runs for itself.
pub fn is_spmd_prologue(module: &Module<'_>, function: Function<'_>) -> bool {
    const SPMD: u64 = 2;
    mode_around(module, function) == Some(SPMD)
}

/// Whether it holds the sequential code of a generic kernel, which only the main thread runs.
pub fn is_main_threads(module: &Module<'_>, function: Function<'_>) -> bool {
    const GENERIC: u64 = 1;
    mode_around(module, function) == Some(GENERIC)
}

/// The mode of the kernel from which plain calls, and nothing else, lead to `function`.
fn mode_around(module: &Module<'_>, function: Function<'_>) -> Option<u64> {
    let kernel = callers(function).find(|it| it.is_kernel())?;
    let environment = module.variable(&format!("{}_kernel_environment", kernel.name()))?;
    environment.initialiser()?.operands().first()?.operands().get(2)?.as_integer()
}

/// `function`, the only function that calls it, and so on.
pub fn callers(function: Function<'_>) -> impl Iterator<Item = Function<'_>> {
    std::iter::successors(Some(function), |it| Some(only_call(*it)?.function())).take(LONGEST_CHAIN)
}

/// Far more steps than clang's own code takes. Only a recursive function would take more.
const LONGEST_CHAIN: usize = 64;

/// The call by which `function` shares a loop out among teams.
pub fn distribution(function: Function<'_>) -> Option<Instruction<'_>> {
    let is_start = |callee: Value<'_>| callee.name().starts_with("__kmpc_distribute_static_init");
    function.instructions().into_iter().find(|it| it.callee().is_some_and(is_start))
}

/// Whether the loop that `start` begins has this `schedule`.
pub fn has_schedule(start: Instruction<'_>, schedule: i32) -> bool {
    start.arguments()[SCHEDULE].as_integer() == Some(schedule as u64)
}

/// The code inside `region`, if that is the one region of an SPMD kernel.
pub fn spmd_region_code<'m>(
    module: &Module<'_>,
    region: Instruction<'m>,
) -> Option<Vec<Instruction<'m>>> {
    let around = Some(region.function()).filter(|&it| is_spmd_prologue(module, it))?;
    only(around.instructions().into_iter().filter(|&it| is_parallel(it)))?;
    let body = region.arguments()[BODY].as_function()?;
    let debug_body = callees(body).find(|it| super::is_debug_body(&it.name()));
    Some(debug_body.unwrap_or(body).instructions())
}

/// What such a loop does only after its last iteration, as for a `lastprivate` clause.
pub fn last_code(distribution: Instruction<'_>) -> Vec<Instruction<'_>> {
    const IS_LAST: usize = 3;
    let users = distribution.arguments()[IS_LAST].users().into_iter();
    let tests = users.filter_map(Value::as_instruction).filter(|it| it.is(Opcode::LOAD));
    tests.flat_map(|test| guarded_code(test.block())).collect()
}

/// What runs only if the branch at the end of `test` is taken. clang puts it in consecutive blocks.
pub fn guarded_code(test: Block<'_>) -> Vec<Instruction<'_>> {
    let [then, done] = test.successors()[..] else { return Vec::new() };
    let blocks = test.function().blocks().into_iter();
    let blocks = blocks.skip_while(|&it| it != then).take_while(|&it| it != done);
    blocks.flat_map(Block::instructions).collect()
}

/// The variables that `code` names, in order.
pub fn variables_in<'m>(layout: &Layout, code: Vec<Instruction<'m>>) -> Vec<Value<'m>> {
    code.into_iter().flat_map(|it| it.operands()).map(|it| variable(layout, it)).collect()
}

/// A call of the device runtime's function `name`, which may wait for other threads.
pub fn call_runtime<'m>(
    b: &Builder<'m>,
    name: &str,
    result: Type<'m>,
    arguments: &[Value<'m>],
) -> Value<'m> {
    let call = b.call_named(name, result, arguments);
    let callee = call.as_instruction().and_then(|it| it.callee()?.as_function());
    callee.expect("it is a direct call").add_attribute(AttributeIndex::Function, "convergent", 0);
    call
}

/// The instruction that calls `function`, if nothing else can.
pub fn only_call(function: Function<'_>) -> Option<Instruction<'_>> {
    only_user(function).filter(|it| it.callee() == Some(function.value()))
}

fn only_user(function: Function<'_>) -> Option<Instruction<'_>> {
    let [user] = function.users()[..] else { return None };
    user.as_instruction().filter(|_| function.is_local())
}

pub fn is_call_of(instruction: Instruction<'_>, name: &str) -> bool {
    instruction.callee().is_some_and(|it| it.name() == name)
}

/// The stores into the object that `pointer` points into, by rising offset.
pub fn stores<'m>(layout: &Layout, pointer: Value<'m>) -> Vec<Instruction<'m>> {
    let (mut found, mut addresses) = (Vec::new(), vec![layout.origin(pointer).base]);
    while let Some(address) = addresses.pop() {
        for user in address.users().into_iter().filter_map(Value::as_instruction) {
            if user.is(Opcode::GET_ELEMENT_PTR) || user.is(Opcode::ADDRSPACE_CAST) {
                addresses.push(user.value());
            } else if user.is(Opcode::STORE) && user.operands()[1] == address {
                found.push(user);
            }
        }
    }
    found.sort_by_key(|store| layout.origin(store.operands()[1]).offset);
    found
}

/// The variables in a `list` of addresses that clang has filled for the runtime.
pub fn listed<'m>(layout: &Layout, list: Value<'m>) -> Vec<Value<'m>> {
    stores(layout, list).into_iter().map(|store| variable(layout, store.operands()[0])).collect()
}

/// The variable that `address` points into, or else the first value that cannot be followed back.
///
/// This follows an address through parameters, captures and the stack slots that hold them. It takes a
/// slot with one store to keep that value, as those do that clang makes for its own use.
pub fn variable<'m>(layout: &Layout, address: Value<'m>) -> Value<'m> {
    follow(layout, address, LONGEST_CHAIN)
}

fn follow<'m>(layout: &Layout, address: Value<'m>, steps: usize) -> Value<'m> {
    let base = layout.origin(address).base;
    let earlier = || match base.opcode() {
        Some(Opcode::PTR_TO_INT | Opcode::INT_TO_PTR) => Some(base.operands()[0]),
        Some(Opcode::LOAD) => {
            let slot = follow(layout, base.operands()[0], steps / 2).as_instruction()?;
            let [store] = stores(layout, slot.value())[..] else { return None };
            (slot.allocated_type() == Some(base.ty())).then(|| store.operands()[0])
        }
        _ => passed_for(layout, base),
    };
    match (steps > 0).then(earlier).flatten() {
        Some(earlier) => follow(layout, earlier, steps - 1),
        None => base,
    }
}

/// What the only caller passes, if `parameter` is a parameter.
fn passed_for<'m>(layout: &Layout, parameter: Value<'m>) -> Option<Value<'m>> {
    if parameter.opcode().is_some() || parameter.as_variable().is_some() {
        return None;
    }
    let function = parameter.users().into_iter().find_map(Value::as_instruction)?.function();
    let index = function.parameters().iter().position(|&it| it == parameter)?;
    let user = only_user(function)?;
    if is_parallel(user) {
        let captures = stores(layout, user.arguments()[CAPTURES]);
        return Some(captures.get(index.checked_sub(FIRST_CAPTURE)?)?.operands()[0]);
    }
    only_call(function)?.arguments().get(index).copied()
}

/// The size of `variable`, if it is a local one of constant size.
pub fn bytes_of(layout: &Layout, variable: Value<'_>) -> Option<u64> {
    let origin = variable.as_instruction()?;
    match origin.allocated_type() {
        Some(ty) => layout.size(ty).checked_mul(origin.operands()[0].as_integer()?),
        None if is_call_of(origin, "__kmpc_alloc_shared") => origin.arguments()[0].as_integer(),
        None => None,
    }
}

pub fn callees(function: Function<'_>) -> impl Iterator<Item = Function<'_>> {
    function.instructions().into_iter().filter_map(|it| it.callee()?.as_function())
}

pub fn only<T>(mut items: impl Iterator<Item = T>) -> Option<T> {
    items.next().filter(|_| items.next().is_none())
}
