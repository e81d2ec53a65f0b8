//! The functions of `<complex.h>`, which flang calls too. They run in double precision.

use ferry_jit::llvm::ir::{Type, TypeKind, Value};

use super::Body;

const UNARY: &str = "cacos cacosh casin casinh catan catanh ccos ccosh cexp clog cproj csin csinh \
                     csqrt ctan ctanh";

/// The complex arguments of a function of the host's library, and whether its result is complex.
fn shape(name: &str) -> Option<(usize, bool)> {
    match name {
        "cabs" | "carg" | "creal" | "cimag" => Some((1, false)),
        "conj" => Some((1, true)),
        "cpow" => Some((2, true)),
        _ => UNARY.split(' ').any(|it| it == name).then_some((1, true)),
    }
}

pub fn is_library_function(name: &str) -> bool {
    shape(name).is_some()
}

pub fn lower<'m>(b: &Body<'m>, name: &str) -> Option<Value<'m>> {
    let double = b.module.double_type();
    let (name, real) =
        name.strip_suffix('f').map_or((name, double), |it| (it, b.module.float_type()));
    let (count, gives_complex) = shape(name)?;
    let parts: Vec<_> = b
        .arguments
        .iter()
        .flat_map(|&it| parts(b, it, real))
        .map(|it| b.resize(it, double))
        .collect();
    let layout = b.module.layout();
    let fits = |reals| {
        b.result.kind() != TypeKind::Void && layout.size(b.result) == reals * layout.size(real)
    };
    if parts.len() != 2 * count || !fits(1 + u64::from(gives_complex)) {
        return None;
    }
    if !gives_complex {
        return Some(b.resize(b.call_named(name, double, &parts), real));
    }
    // x86-64 passes and returns a complex number as two of its parts.
    let result = b.call_named(name, double.array(2), &parts);
    let pair = b.assemble(real.array(2), &[0, 1].map(|it| b.resize(b.extract(result, it), real)));
    Some(reinterpret(b, pair, b.result))
}

/// The real numbers in an argument. Targets and compilers pass a complex number in many ways.
fn parts<'m>(b: &Body<'m>, argument: Value<'m>, real: Type<'m>) -> Vec<Value<'m>> {
    let pair = match argument.ty().kind() {
        TypeKind::Float(_) => return vec![argument],
        TypeKind::Pointer(_) => b.load(real.array(2), argument).value(),
        _ => reinterpret(b, argument, real.array(2)),
    };
    vec![b.extract(pair, 0), b.extract(pair, 1)]
}

/// The bytes of `value`, of which there are at most 16, as a `ty`.
fn reinterpret<'m>(b: &Body<'m>, value: Value<'m>, ty: Type<'m>) -> Value<'m> {
    let slot = b.alloca(b.module.double_type().vector(2)).value();
    b.store(value, slot);
    b.load(ty, slot).value()
}
