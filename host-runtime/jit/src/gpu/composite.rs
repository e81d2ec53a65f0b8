//! Maths functions that give an integer or two results, built from those that give one number.

use ferry_plugin::Result;

use super::link_library;
use crate::llvm::{Context, Module, TargetMachine};

/// IR in which `$T` is `float` or `double`, `$F` is its name in intrinsics, and `$f` is C's suffix.
struct Composite {
    names: &'static [&'static str],
    result: &'static str,
    /// Those after `$T %x`.
    more_parameters: &'static str,
    body: &'static str,
}

const COMPOSITES: &[Composite] = &[
    Composite {
        names: &["lround$f", "llround$f", "llvm.lround.i64.$F", "llvm.llround.i64.$F"],
        result: "i64",
        more_parameters: "",
        body: "%r = call $T @llvm.round.$F($T %x)\n%i = fptosi $T %r to i64\nret i64 %i",
    },
    // Fortran's NINT.
    Composite {
        names: &["llvm.lround.i32.$F"],
        result: "i32",
        more_parameters: "",
        body: "%r = call $T @llvm.round.$F($T %x)\n%i = fptosi $T %r to i32\nret i32 %i",
    },
    Composite {
        names: &["lrint$f", "llrint$f", "llvm.lrint.i64.$F", "llvm.llrint.i64.$F"],
        result: "i64",
        more_parameters: "",
        body: "%r = call $T @llvm.rint.$F($T %x)\n%i = fptosi $T %r to i64\nret i64 %i",
    },
    Composite {
        names: &["llvm.modf.$F"],
        result: "{$T, $T}",
        more_parameters: "",
        // Selecting zero keeps an infinity from giving NaN.
        body: "%whole = call $T @llvm.trunc.$F($T %x)
               %is_whole = fcmp oeq $T %x, %whole
               %difference = fsub $T %x, %whole
               %size = select i1 %is_whole, $T 0.0, $T %difference
               %part = call $T @llvm.copysign.$F($T %size, $T %x)
               %first = insertvalue {$T, $T} poison, $T %part, 0
               %both = insertvalue {$T, $T} %first, $T %whole, 1
               ret {$T, $T} %both",
    },
    Composite {
        names: &["llvm.sincos.$F"],
        result: "{$T, $T}",
        more_parameters: "",
        body: "%sine = call $T @llvm.sin.$F($T %x)
               %cosine = call $T @llvm.cos.$F($T %x)
               %first = insertvalue {$T, $T} poison, $T %sine, 0
               %both = insertvalue {$T, $T} %first, $T %cosine, 1
               ret {$T, $T} %both",
    },
    Composite {
        names: &["sincos$f"],
        result: "void",
        more_parameters: ", ptr %to_sine, ptr %to_cosine",
        body: "%sine = call $T @llvm.sin.$F($T %x)
               %cosine = call $T @llvm.cos.$F($T %x)
               store $T %sine, ptr %to_sine
               store $T %cosine, ptr %to_cosine
               ret void",
    },
];

/// Defines those that `module` needs. They may need more of the plain functions in turn.
pub(super) fn link<'c>(
    context: &'c Context,
    module: &mut Module<'c>,
    machine: &TargetMachine,
) -> Result<()> {
    let (needed, mut text) = (module.needed_functions(), String::new());
    for (real, suffix, bits) in [("float", "f", "f32"), ("double", "", "f64")] {
        let fill = |text: &str| text.replace("$T", real).replace("$F", bits).replace("$f", suffix);
        for Composite { names, result, more_parameters, body } in COMPOSITES {
            for name in names.iter().map(|name| fill(name)).filter(|name| needed.contains(name)) {
                // An intrinsic cannot be given a body.
                let plain = name.replace("llvm.", "__ferry_").replace('.', "_");
                module.rename_function(&name, &plain);
                text += &fill(&format!(
                    "define {result} @{plain}($T %x{more_parameters}) alwaysinline nounwind {{\n\
                     {body}\n}}\n"
                ));
            }
        }
    }
    if text.is_empty() {
        return Ok(());
    }
    link_library(module, context.parse(text.as_bytes(), "composite maths")?, machine)
}
