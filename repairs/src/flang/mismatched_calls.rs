//! Calls in which flang disagrees with the device runtime, whose signatures are clang's.
//!
//! flang passes private pointers to `__atomic_load`, and a pair of floats where clang passes their
//! bits. Left alone, the callee would read other registers than the caller wrote.

use ferry_llvm::Module;
use ferry_llvm::ir::{
    AttributeIndex, Builder, Function, Instruction, Opcode, Type, TypeKind, Value,
};

use crate::clang::odd_reductions::narrow_shuffles;
use crate::{FrontEnd, Repair, Step};

pub const REPAIR: Repair = Repair {
    name: "mismatched-calls",
    front_end: FrontEnd::Flang,
    releases: &[22],
    steps: &[Step::Compile(narrow_shuffles), Step::Load(fix_atomic_sizes), Step::Load(fix_calls)],
};

/// On AMDGPU, clang takes the result of `__mulsc3` and `__divsc3` as two integers, and flang as two
/// floats. The device runtime can define only one form.
pub const COMPLEX_RESULTS: Repair = Repair {
    name: "complex-results",
    front_end: FrontEnd::Clang,
    releases: &[21, 22, 23],
    steps: &[Step::Load(fix_calls)],
};

/// Converts the arguments and results of each such call, where their meaning is plain.
fn fix_calls(module: &Module<'_>) {
    for callee in module.definitions() {
        for call in callee.calls().into_iter().filter(|&call| can_fix(call, callee)) {
            fix(&Builder::before(module, call), call, callee);
        }
    }
}

/// flang gives every complex number the size of a pointer, and so would update half of one. Its
/// temporary for the value has the right type.
fn fix_atomic_sizes(module: &Module<'_>) {
    let names = ["load", "store", "exchange", "compare_exchange"];
    for call in names.iter().flat_map(|name| module.calls_of(&format!("__atomic_{name}"))) {
        if let [size, _object, temporary, ..] = call.arguments()[..]
            && size.as_integer() == Some(8)
            && types_at(temporary).into_iter().any(|ty| pair(ty) == Some([module.double_type(); 2]))
        {
            call.set_operand(0, size.ty().integer(16));
        }
    }
}

/// The types with which `address` is allocated, loaded or stored.
fn types_at(address: Value<'_>) -> Vec<Type<'_>> {
    let users = address.users().into_iter().filter_map(Value::as_instruction);
    let accessed = users.filter_map(|user| match user.opcode()? {
        Opcode::LOAD => Some(user.ty()),
        Opcode::STORE => Some(user.operands()[0].ty()),
        _ => None,
    });
    let is_cast = address.opcode() == Some(Opcode::ADDRSPACE_CAST);
    let origin = if is_cast { address.operands()[0] } else { address };
    accessed.chain(origin.as_instruction().and_then(Instruction::allocated_type)).collect()
}

fn can_fix<'m>(call: Instruction<'m>, callee: Function<'m>) -> bool {
    let is_mismatched = call.is(Opcode::CALL) && call.called_type() != Some(callee.content_type());
    is_mismatched && {
        let (arguments, parameters) = (call.arguments(), callee.parameters());
        let is_in_memory = |index| {
            ["byval", "byref", "sret"]
                .iter()
                .any(|it| callee.has_attribute(AttributeIndex::Parameter(index), it))
        };
        arguments.len() == parameters.len()
            && !(0..parameters.len()).any(is_in_memory)
            && arguments.iter().zip(parameters).all(|(from, to)| converts(from.ty(), to.ty()))
            && (!call.is_used() || converts(callee.result_type(), call.ty()))
    }
}

fn fix<'m>(builder: &Builder<'m>, call: Instruction<'m>, callee: Function<'m>) {
    let pairs = call.arguments().into_iter().zip(callee.parameters());
    let arguments = Vec::from_iter(pairs.map(|(from, to)| convert(builder, from, to.ty())));
    let result = builder.call(callee, &arguments);
    result.as_instruction().inspect(|fixed| fixed.set_convention(callee.convention()));
    if call.is_used() {
        call.replace_uses_with(convert(builder, result, call.ty()));
    }
    call.erase();
}

/// The members of a pair, of whichever kind.
fn pair(ty: Type<'_>) -> Option<[Type<'_>; 2]> {
    match ty.kind() {
        TypeKind::Structure => ty.parts().try_into().ok(),
        TypeKind::Array(2) | TypeKind::Vector(2) => Some([ty.parts()[0]; 2]),
        _ => None,
    }
}

fn converts<'m>(from: Type<'m>, to: Type<'m>) -> bool {
    use TypeKind::{Float, Integer, Pointer};
    match (from.kind(), to.kind()) {
        _ if from == to => true,
        (Pointer(_), Pointer(0)) => true,
        (Integer(wide), Integer(narrow)) => wide > narrow,
        (Integer(a), Float(b)) | (Float(a), Integer(b)) => a == b,
        _ => pair(from)
            .zip(pair(to))
            .is_some_and(|([a, b], [c, d])| converts(a, c) && converts(b, d)),
    }
}

fn convert<'m>(builder: &Builder<'m>, value: Value<'m>, to: Type<'m>) -> Value<'m> {
    use TypeKind::{Float, Integer};
    match (value.ty().kind(), to.kind(), pair(to)) {
        _ if value.ty() == to => value,
        (_, _, Some(members)) => {
            let member = |index: u32| {
                convert(builder, builder.extract(value, index), members[index as usize])
            };
            builder.assemble(to, &[member(0), member(1)])
        }
        (Integer(_), Float(_), _) | (Float(_), Integer(_), _) => {
            builder.cast(Opcode::BITCAST, value, to)
        }
        _ => builder.resize(value, to),
    }
}

#[cfg(test)]
mod tests {
    use ferry_llvm::Context;

    #[test]
    fn only_calls_with_a_plain_meaning_are_fixed() {
        let text = "
            define [2 x i32] @callee(ptr %p, i32 %n) { ret [2 x i32] zeroinitializer }
            define [2 x float] @caller(ptr addrspace(5) %p, i64 %n) {
              call void @callee(double 1.0)
              %pair = call [2 x float] @callee(ptr addrspace(5) %p, i64 %n)
              ret [2 x float] %pair
            }";
        let context = Context::new().unwrap();
        let module = context.parse(text.as_bytes(), "test").unwrap();
        super::fix_calls(&module);
        module.verify().unwrap();
        let text = module.to_text();
        for expected in [
            "addrspacecast",
            "trunc i64",
            "call [2 x i32] @callee(ptr %",
            "call void @callee(double",
        ] {
            assert!(text.contains(expected), "`{expected}` is not in:\n{text}");
        }
    }
}
