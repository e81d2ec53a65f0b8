//! The code with which an image reads its registers and calls services.

use ferry_jit::llvm::Module;
use ferry_jit::llvm::ir::{
    AttributeIndex, Builder, Comparison, Function, Instruction, Opcode, Type, Value,
};

use crate::manifest::PREFIX;
use crate::registers::{ADDRESS_SPACE, SERVICE_STACK_BYTES};
use crate::services;

/// Starts the name of the variable that holds a service's address.
pub const IMPORT: &str = "vgpu.import.";
/// Starts the name of the function that calls it.
const THUNK: &str = "vgpu.service.";

/// The offset of a field of the registers.
macro_rules! register {
    ($($field:ident).+) => {
        std::mem::offset_of!($crate::registers::Registers, $($field).+)
    };
}
pub(super) use register;

pub fn register_address<'m>(b: &Builder<'m>, offset: usize) -> Value<'m> {
    b.module.pointer_type(ADDRESS_SPACE).pointer(b.i64(offset as u64))
}

pub fn read<'m>(b: &Builder<'m>, offset: usize, bits: u32) -> Value<'m> {
    b.load(b.module.integer_type(bits), register_address(b, offset)).value()
}

pub fn read_pointer<'m>(b: &Builder<'m>, offset: usize) -> Value<'m> {
    b.load(b.module.pointer_type(0), register_address(b, offset)).value()
}

pub fn write<'m>(b: &Builder<'m>, offset: usize, value: Value<'m>) {
    b.store(value, register_address(b, offset));
}

/// Adds a function of ours, and a builder for its body.
pub fn helper<'m>(module: &'m Module<'m>, name: &str, ty: Type<'m>) -> (Function<'m>, Builder<'m>) {
    module.add_helper(&format!("{PREFIX}{name}"), ty)
}

/// The function through which the image calls `service`, if it does.
pub fn thunk<'m>(module: &'m Module<'_>, service: &str) -> Option<Function<'m>> {
    module.function(&format!("{THUNK}{service}"))
}

/// The service that `call` calls, if any.
pub fn service_of(call: Instruction<'_>) -> Option<String> {
    Some(call.callee()?.name().strip_prefix(THUNK)?.to_owned())
}

pub fn is_thunk(function: Function<'_>) -> bool {
    function.name().starts_with(THUNK)
}

/// Calls a service. Every call of one service has the same types.
///
/// The call goes through a thunk, whose frame is where backtraces start.
pub fn call<'m>(
    b: &Builder<'m>,
    service: &str,
    result: Type<'m>,
    arguments: &[Value<'m>],
) -> Value<'m> {
    b.call_helper(&format!("{THUNK}{service}"), result, arguments, |thunk, b| {
        let pointer = b.module.pointer_type(0);
        let import = b.module.add_variable(&format!("{IMPORT}{service}"), pointer.zero());
        import.make_local();
        thunk.add_attribute(AttributeIndex::Function, "noinline", 0);
        let frame = b.intrinsic("llvm.frameaddress", &[pointer], &[b.i32(0)]);
        write(b, register!(frame), frame);
        require_service_stack(b, frame);
        let address = b.load(pointer, import.value()).value();
        b.ret(Some(b.call_pointer(thunk.content_type(), address, &thunk.parameters())));
    })
}

/// Overflows now, by writing to the guard page, if a service might do so later.
fn require_service_stack<'m>(b: &Builder<'m>, frame: Value<'m>) {
    let start = read_pointer(b, register!(stack.start));
    let limit = b.offset(start, b.i64(SERVICE_STACK_BYTES as u64));
    let is_short = b.compare(Comparison::Below, frame, limit);
    let seldom = b.intrinsic("llvm.expect", &[is_short.ty()], &[is_short, is_short.ty().zero()]);
    b.when(seldom, || _ = b.store(b.i64(0), b.offset(start, b.i64(8u64.wrapping_neg()))));
}

/// Says that `service` is seldom called, if it is at all.
pub fn mark_rare(module: &Module<'_>, service: &str) {
    thunk(module, service).inspect(|it| it.add_attribute(AttributeIndex::Function, "cold", 0));
}

/// Keeps the calls of `service` from being merged, which would leave them no one source line.
pub fn keep_calls_apart(module: &Module<'_>, service: &str) {
    thunk(module, service).inspect(|it| it.add_attribute(AttributeIndex::Function, "nomerge", 0));
}

/// Makes the thunk of each rare service save registers itself, so that the loops around its calls
/// keep their values in them.
pub fn spare_registers(module: &Module<'_>) {
    const PRESERVE_MOST: u32 = 14;
    let is_rare =
        |it: &Function<'_>| is_thunk(*it) && it.has_attribute(AttributeIndex::Function, "cold");
    for thunk in module.definitions().into_iter().filter(is_rare) {
        thunk.set_convention(PRESERVE_MOST);
        let calls = thunk.users().into_iter().filter_map(Value::as_instruction);
        calls.for_each(|call| call.set_convention(PRESERVE_MOST));
    }
}

/// Calls a service that takes and gives nothing.
pub fn signal<'m>(b: &Builder<'m>, service: &str) -> Value<'m> {
    call(b, service, b.module.void_type(), &[])
}

/// If `condition` holds, takes one from `register`, and calls `service` once nothing is left.
pub fn count_down<'m>(
    b: &Builder<'m>,
    condition: Value<'m>,
    weight: u32,
    register: usize,
    service: &str,
) -> Value<'m> {
    let name = format!("{PREFIX}count_down.{service}.{weight}");
    b.call_helper(&name, b.module.void_type(), &[condition], |function, b| {
        function.add_attribute(AttributeIndex::Function, "alwaysinline", 0);
        b.when(function.parameters()[0], || {
            let left = b.with_constant(Opcode::SUB, read(b, register, 32), weight.into());
            write(b, register, left);
            let is_gone = b.compare(Comparison::Less, left, b.i32(0));
            let seldom =
                b.intrinsic("llvm.expect", &[is_gone.ty()], &[is_gone, is_gone.ty().zero()]);
            b.when(seldom, || _ = signal(b, service));
        });
        b.ret(None);
        mark_rare(b.module, service);
    })
}

/// Counts a poll if `condition` holds, and gives other threads a turn after enough of them.
pub fn poll<'m>(b: &Builder<'m>, condition: Value<'m>) -> Value<'m> {
    count_down(b, condition, 1, register!(polls), services::YIELD)
}

/// Counts a poll.
pub fn always_poll<'m>(b: &Builder<'m>) -> Value<'m> {
    poll(b, b.module.integer_type(1).integer(1))
}
