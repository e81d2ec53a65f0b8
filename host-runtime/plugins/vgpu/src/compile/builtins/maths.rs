//! Real functions. The work is done by LLVM, the host's C library, or a service, so the last bit can
//! differ from a card's.

use ferry_jit::llvm::ir::{Comparison, Opcode, Type, TypeKind, Value};

use super::{Body, complex};
use crate::compile::emit;
use crate::services;

/// Functions of the C library with their result and parameters: `x` is the floating-point type,
/// `i` an `int`, `l` a `long`, `p` a pointer and `v` nothing.
const LIBRARY: [(&str, &str); 11] = [
    (
        "xx",
        "acos acosh asin asinh atan atanh cbrt ceil cos cosh erf erfc exp exp10 exp2 expm1 fabs \
         floor j0 j1 lgamma log log10 log1p log2 logb nearbyint rint round roundeven sin sinh sqrt \
         tan tanh tgamma trunc y0 y1",
    ),
    ("xxx", "atan2 copysign fdim fmax fmin fmod hypot nextafter pow remainder"),
    ("xxxx", "fma"),
    ("xxi", "ldexp scalbn"),
    ("xxl", "scalbln"),
    ("xix", "jn yn"),
    ("xxp", "frexp modf"),
    ("xxxp", "remquo"),
    ("vxpp", "sincos"),
    ("ix", "ilogb"),
    ("lx", "llrint llround lrint lround"),
];

/// Those that are often one instruction, with LLVM's name for them.
const INTRINSICS: [(&str, &str); 13] = [
    ("ceil", "ceil"),
    ("copysign", "copysign"),
    ("fabs", "fabs"),
    ("floor", "floor"),
    ("fma", "fma"),
    ("fmax", "maxnum"),
    ("fmin", "minnum"),
    ("nearbyint", "nearbyint"),
    ("rint", "rint"),
    ("round", "round"),
    ("roundeven", "roundeven"),
    ("sqrt", "sqrt"),
    ("trunc", "trunc"),
];

fn signature(name: &str) -> Option<&'static str> {
    let listed = |names: &str| names.split(' ').any(|it| it == name);
    LIBRARY.iter().find(|(_, names)| listed(names)).map(|(signature, _)| *signature)
}

/// Whether compiled code may call the host's function of this name.
pub fn is_library_function(name: &str) -> bool {
    ["memcpy", "memmove", "memset", "fesetround"].contains(&name)
        || complex::is_library_function(name)
        || signature(name).or_else(|| signature(name.strip_suffix('f')?)).is_some()
}

/// The function `name`, in the precision of its arguments.
pub fn function<'m>(b: &Body<'m>, name: &str, arguments: &[Value<'m>]) -> Option<Value<'m>> {
    let is_real = |ty: &Type<'m>| matches!(ty.kind(), TypeKind::Float(_));
    let ty = arguments.iter().map(|it| it.ty()).chain([b.result]).find(is_real)?;
    let all_real = arguments.iter().all(|it| it.ty() == ty);
    if let Some(value) = composite(b, name, ty, arguments) {
        return Some(value);
    }
    if services::arity(name) == Some(arguments.len()) && all_real {
        let double = b.module.double_type();
        let arguments: Vec<_> = arguments.iter().map(|&it| b.resize(it, double)).collect();
        return Some(b.resize(emit::call(b, name, double, &arguments), ty));
    }
    let signature = signature(name).filter(|it| it.len() == arguments.len() + 1)?;
    if let Some((_, intrinsic)) = INTRINSICS.iter().find(|(it, _)| *it == name) {
        return all_real.then(|| b.llvm(intrinsic, arguments));
    }
    // C has no half precision, and a result through a pointer cannot be narrowed afterwards.
    let (real, suffix) = match ty.kind() {
        TypeKind::Float(64) => (ty, ""),
        TypeKind::Float(16) if signature.contains('p') => return None,
        _ => (b.module.float_type(), "f"),
    };
    let types: Vec<_> = signature
        .chars()
        .map(|letter| match letter {
            'x' => real,
            'i' => b.module.integer_type(32),
            'l' => b.module.integer_type(64),
            'p' => b.module.pointer_type(0),
            _ => b.module.void_type(),
        })
        .collect();
    let arguments: Vec<_> =
        arguments.iter().zip(&types[1..]).map(|(&it, &ty)| b.convert(it, ty)).collect();
    Some(b.call_named(&format!("{name}{suffix}"), types[0], &arguments))
}

/// Clamps to the range from 0 to 1, with 0 for NaN.
pub fn saturate<'m>(b: &Body<'m>, x: Value<'m>) -> Value<'m> {
    b.llvm("minnum", &[b.llvm("maxnum", &[x, x.ty().real(0.0)]), x.ty().real(1.0)])
}

/// The functions that are made of others.
fn composite<'m>(
    b: &Body<'m>,
    name: &str,
    ty: Type<'m>,
    arguments: &[Value<'m>],
) -> Option<Value<'m>> {
    const NAN: u32 = 0x3;
    const INFINITE: u32 = 0x204;
    const FINITE: u32 = 0x1f8;
    let reciprocal = |x| b.binary(Opcode::FDIV, ty.real(1.0), x);
    let is = |x, classes| b.llvm("is.fpclass", &[x, b.i32(classes)]);
    let sine_and_cosine = |x| {
        let half_turns = name.strip_prefix("sincos")?;
        let [sine, cosine] =
            ["sin", "cos"].map(|it| function(b, &format!("{it}{half_turns}"), &[x]));
        sine.zip(cosine)
    };
    Some(match (name, arguments) {
        ("rcp" | "recip", &[x]) => reciprocal(x),
        ("nan", &[_]) => ty.real(f64::NAN),
        ("rsqrt", &[x]) => reciprocal(b.llvm("sqrt", &[x])),
        ("fdivide", &[x, y]) => b.binary(Opcode::FDIV, x, y),
        ("saturate", &[x]) => saturate(b, x),
        ("isnan", &[x]) => is(x, NAN),
        ("isinf", &[x]) => is(x, INFINITE),
        ("isfinite" | "finite", &[x]) => is(x, FINITE),
        ("signbit", &[x]) => {
            let TypeKind::Float(bits) = ty.kind() else { return None };
            let number = b.convert(x, b.module.integer_type(bits));
            b.compare(Comparison::Less, number, number.ty().zero())
        }
        ("mad" | "fmuladd", &[_, _, _]) => b.llvm("fmuladd", arguments),
        ("powr", &[_, _]) => function(b, "pow", arguments)?,
        ("powi" | "pown", &[x, power]) if power.ty().kind() == TypeKind::Integer(32) => {
            let double = b.module.double_type();
            function(b, "pow", &[b.resize(x, double), b.cast(Opcode::SI_TO_FP, power, double)])?
        }
        ("sincos" | "sincospi", &[x, cosine_at]) => {
            let (sine, cosine) = sine_and_cosine(x)?;
            b.store(cosine, cosine_at);
            sine
        }
        ("sincospi", &[x, sine_at, cosine_at]) => {
            let (sine, cosine) = sine_and_cosine(x)?;
            b.store(sine, sine_at);
            b.store(cosine, cosine_at).value()
        }
        ("norm", &[count, elements]) => norm(b, ty, count, elements)?,
        ("rnorm", &[count, elements]) => reciprocal(norm(b, ty, count, elements)?),
        _ => return None,
    })
}

/// The length of a vector in memory.
fn norm<'m>(
    b: &Body<'m>,
    ty: Type<'m>,
    count: Value<'m>,
    elements: Value<'m>,
) -> Option<Value<'m>> {
    let TypeKind::Integer(_) = count.ty().kind() else { return None };
    let before = b.block();
    let [header, body, after] = [(); 3].map(|()| before.function().append_block());
    b.jump(header);
    b.move_to_end(header);
    let (index, length) = (b.phi(count.ty()), b.phi(ty));
    b.branch(b.compare(Comparison::Less, index.value(), count), body, after);
    b.move_to_end(body);
    let element = b.load(ty, b.element(ty, elements, &[index.value()])).value();
    length.add_incoming(function(b, "hypot", &[length.value(), element])?, body);
    index.add_incoming(b.with_constant(Opcode::ADD, index.value(), 1), body);
    b.jump(header);
    length.add_incoming(ty.zero(), before);
    index.add_incoming(count.ty().zero(), before);
    b.move_to_end(after);
    Some(length.value())
}
