//! Arithmetic and conversions with a stated direction of rounding.

use ferry_jit::llvm::ir::{Opcode, TypeKind, Value};

use super::{Body, maths};

/// The values are those of x86-64's `<fenv.h>`.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Mode {
    Nearest = 0,
    Down = 0x400,
    Up = 0x800,
    TowardZero = 0xc00,
}

impl Mode {
    /// From a modifier of a PTX instruction.
    pub fn of_instruction(word: &str) -> Option<Self> {
        Self::among(["rn", "rm", "rp", "rz"], word)
    }

    /// From the end of a name in NVIDIA's or AMD's library.
    pub fn of_function(word: &str) -> Option<Self> {
        Self::among(["rn", "rd", "ru", "rz"], word)
            .or(Self::among(["rte", "rtn", "rtp", "rtz"], word))
    }

    fn among(names: [&str; 4], word: &str) -> Option<Self> {
        let index = names.iter().position(|&name| name == word)?;
        Some([Self::Nearest, Self::Down, Self::Up, Self::TowardZero][index])
    }
}

/// `name` is an operation such as `add` or `dadd`, or a conversion such as `f2ui` or `ll2float`.
pub fn lower<'m>(b: &Body<'m>, name: &str, mode: Mode) -> Option<Value<'m>> {
    let x = b.argument(0)?;
    if let Some((from, to)) = name.split_once('2') {
        let convert = |opcode| rounded(b, mode, |it| Some(b.cast(opcode, it[0], b.result)));
        return match (x.ty().kind(), b.result.kind()) {
            (TypeKind::Float(_), TypeKind::Float(_)) => {
                rounded(b, mode, |it| Some(b.resize(it[0], b.result)))
            }
            (TypeKind::Integer(_), TypeKind::Float(_)) if from.starts_with('u') => {
                convert(Opcode::UI_TO_FP)
            }
            (TypeKind::Integer(_), TypeKind::Float(_)) => convert(Opcode::SI_TO_FP),
            (TypeKind::Float(_), TypeKind::Integer(32 | 64)) => {
                let whole = match mode {
                    Mode::Nearest => "roundeven",
                    Mode::Down => "floor",
                    Mode::Up => "ceil",
                    Mode::TowardZero => "trunc",
                };
                let name = if to.starts_with('u') { "llvm.fptoui.sat" } else { "llvm.fptosi.sat" };
                Some(b.intrinsic(name, &[b.result, x.ty()], &[b.llvm(whole, &[x])]))
            }
            _ => None,
        };
    }
    let known = ["add", "sub", "mul", "div", "fma", "rcp", "rsqrt", "sqrt"];
    let operation = known.into_iter().find(|operation| name.contains(operation))?;
    rounded(b, mode, |arguments| match (operation, arguments) {
        ("add", &[x, y]) => Some(b.binary(Opcode::FADD, x, y)),
        ("sub", &[x, y]) => Some(b.binary(Opcode::FSUB, x, y)),
        ("mul", &[x, y]) => Some(b.binary(Opcode::FMUL, x, y)),
        ("div", &[x, y]) => Some(b.binary(Opcode::FDIV, x, y)),
        _ => maths::function(b, operation, arguments),
    })
}

/// Computes with the processor set to `mode`. LLVM assumes the default, so the values pass through
/// volatile memory, which keeps the work from being folded or moved.
fn rounded<'m>(
    b: &Body<'m>,
    mode: Mode,
    compute: impl Fn(&[Value<'m>]) -> Option<Value<'m>>,
) -> Option<Value<'m>> {
    if mode == Mode::Nearest {
        return compute(&b.arguments);
    }
    let set = |mode: Mode| b.call_named("fesetround", b.i32(0).ty(), &[b.i32(mode as u32)]);
    let pin = |value: Value<'m>| {
        let slot = b.alloca(value.ty()).value();
        let (store, load) = (b.store(value, slot), b.load(value.ty(), slot));
        store.set_volatile();
        load.set_volatile();
        load.value()
    };
    set(mode);
    let result = pin(compute(&b.arguments.iter().copied().map(pin).collect::<Vec<_>>())?);
    set(Mode::Nearest);
    Some(result)
}
