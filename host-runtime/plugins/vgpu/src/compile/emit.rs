//! The code with which an image reads its registers and calls services.

use ferry_jit::llvm::Module;
use ferry_jit::llvm::ir::{Builder, Comparison, Function, Opcode, Place, Type, Value};

use crate::manifest::PREFIX;
use crate::registers::ADDRESS_SPACE;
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
    let function = module.add_function(&format!("{PREFIX}{name}"), ty);
    function.make_local();
    function.add_attribute(Place::Function, "nounwind", 0);
    (function, Builder::at_end(module, function.append_block()))
}

/// The function through which the image calls `service`, if it does.
pub fn thunk<'m>(module: &'m Module<'_>, service: &str) -> Option<Function<'m>> {
    module.function(&format!("{THUNK}{service}"))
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
    let module = b.module;
    let thunk = thunk(module, service).unwrap_or_else(|| {
        let ty = result.function(&arguments.iter().map(|it| it.ty()).collect::<Vec<_>>());
        let pointer = module.pointer_type(0);
        let import = module.add_variable(&format!("{IMPORT}{service}"), pointer.zero());
        import.make_local();
        let (thunk, b) = helper(module, &format!("{}{service}", &THUNK[PREFIX.len()..]), ty);
        thunk.add_attribute(Place::Function, "noinline", 0);
        write(&b, register!(frame), b.intrinsic("llvm.frameaddress", &[pointer], &[b.i32(0)]));
        let address = b.load(pointer, import.value()).value();
        b.ret(Some(b.call_pointer(ty, address, &thunk.parameters())));
        thunk
    });
    b.call(thunk, arguments)
}

/// Calls a service that takes and gives nothing.
pub fn signal<'m>(b: &Builder<'m>, service: &str) -> Value<'m> {
    call(b, service, b.module.void_type(), &[])
}

/// If `condition` holds, takes one from `register`, and calls `service` once nothing is left.
pub fn count_down<'m>(
    b: &Builder<'m>,
    condition: Value<'m>,
    register: usize,
    service: &str,
) -> Value<'m> {
    let (module, name) = (b.module, format!("count_down.{service}"));
    let function = module.function(&format!("{PREFIX}{name}")).unwrap_or_else(|| {
        let (function, b) = helper(module, &name, module.void_type().function(&[condition.ty()]));
        function.add_attribute(Place::Function, "alwaysinline", 0);
        b.when(function.parameters()[0], || {
            let left = b.with_constant(Opcode::SUB, read(&b, register, 32), 1);
            write(&b, register, left);
            let is_gone = b.compare(Comparison::Less, left, b.i32(0));
            let seldom =
                b.intrinsic("llvm.expect", &[is_gone.ty()], &[is_gone, is_gone.ty().zero()]);
            b.when(seldom, || _ = signal(&b, service));
        });
        b.ret(None);
        function
    });
    b.call(function, &[condition])
}

/// Counts a poll if `condition` holds, and gives other threads a turn after enough of them.
pub fn poll<'m>(b: &Builder<'m>, condition: Value<'m>) -> Value<'m> {
    count_down(b, condition, register!(patience), services::YIELD)
}

/// Counts a poll.
pub fn always_poll<'m>(b: &Builder<'m>) -> Value<'m> {
    poll(b, b.module.integer_type(1).integer(1))
}
