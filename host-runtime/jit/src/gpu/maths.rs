//! One maths function has three names: C's, LLVM's intrinsic, and the vendor library's.
//!
//! Clang's headers call the vendor's, but flang and `__builtin_sin` use the other two, for which a
//! GPU's code generator has nothing to call. Adapters lead each name to what can do the work.

use ferry_plugin::Result;

use super::{Vendor, link_library};
use crate::llvm::{Context, Module, TargetMachine};

/// What every GPU does exactly, with no library: C's name, the intrinsic, and the parameters.
/// `T` is `float` or `double`, as is the result.
const INSTRUCTIONS: &[(&str, &str, &str)] = &[
    ("ceil", "ceil", "T"),
    ("copysign", "copysign", "T T"),
    ("fabs", "fabs", "T"),
    ("floor", "floor", "T"),
    ("fma", "fma", "T T T"),
    ("fmax", "maxnum", "T T"),
    ("fmin", "minnum", "T T"),
    ("nearbyint", "nearbyint", "T"),
    ("rint", "rint", "T"),
    ("round", "round", "T"),
    ("roundeven", "roundeven", "T"),
    ("sqrt", "sqrt", "T"),
    ("trunc", "trunc", "T"),
];

/// What both vendors' libraries have, by parameters.
const LIBRARY: &[(&str, &str)] = &[
    (
        "T",
        "acos acosh asin asinh atan atanh cbrt cos cosh erf erfc exp exp10 exp2 expm1 j0 j1 lgamma \
         log log10 log1p log2 logb sin sinh tan tanh tgamma y0 y1",
    ),
    ("T T", "atan2 fdim fmod hypot nextafter pow remainder"),
    ("T i32", "ldexp powi scalbn"),
];

/// Defines those maths functions that `module` needs and the vendor's library does not have.
pub(super) fn link_adapters<'c>(
    vendor: &Vendor,
    context: &'c Context,
    module: &mut Module<'c>,
    machine: &TargetMachine,
) -> Result<()> {
    if module.needed_functions().iter().any(|name| is_vector_call(name)) {
        module.run_passes("function(scalarizer)", Some(machine))?;
    }
    let needed = module.needed_functions();
    let mut adapters = Vec::new();
    for (real, suffix, bits) in [("float", "f", "f32"), ("double", "", "f64")] {
        let in_library = |name| (vendor.maths_name)(name, real == "float");
        for (name, intrinsic, parameters) in INSTRUCTIONS {
            let callee = format!("llvm.{intrinsic}.{bits}");
            for caller in [format!("{name}{suffix}"), in_library(name)] {
                if needed.contains(&caller) {
                    adapters.push(Adapter { caller, callee: callee.clone(), real, parameters });
                }
            }
        }
        for (parameters, name) in library_functions() {
            let exponent = if parameters.ends_with("i32") { ".i32" } else { "" };
            for mut caller in [format!("{name}{suffix}"), format!("llvm.{name}.{bits}{exponent}")] {
                if !needed.contains(&caller) || vendor.exact_intrinsics.contains(&caller.as_str()) {
                    continue;
                }
                // An intrinsic cannot be given a body.
                if caller.starts_with("llvm.") {
                    let plain = format!("__ferry_{name}_{bits}");
                    module.rename_function(&caller, &plain);
                    caller = plain;
                }
                adapters.push(Adapter { caller, callee: in_library(name), real, parameters });
            }
        }
    }
    if adapters.is_empty() {
        return Ok(());
    }
    let mut text: Vec<_> = adapters.iter().flat_map(Adapter::text).collect();
    text.sort();
    text.dedup();
    link_library(module, context.parse(text.join("\n").as_bytes(), "maths adapters")?, machine)
}

fn library_functions() -> impl Iterator<Item = (&'static str, &'static str)> {
    LIBRARY.iter().flat_map(|(kind, names)| names.split(' ').map(move |name| (*kind, name)))
}

/// Whether `name` is like `llvm.sin.v2f64`.
fn is_vector_call(name: &str) -> bool {
    let call = name.strip_prefix("llvm.").and_then(|rest| rest.split_once(".v"));
    call.is_some_and(|(function, _)| library_functions().any(|(_, name)| name == function))
}

struct Adapter {
    caller: String,
    callee: String,
    real: &'static str,
    parameters: &'static str,
}

impl Adapter {
    /// The callee's declaration and the caller's definition, as IR.
    fn text(&self) -> [String; 2] {
        let Self { caller, callee, real, parameters } = self;
        let named = parameters.split(' ').enumerate().map(|(at, kind)| format!("{kind} %p{at}"));
        let list = named.collect::<Vec<_>>().join(", ").replace('T', real);
        [
            format!("declare {real} @{callee}({list})"),
            format!(
                "define {real} @{caller}({list}) alwaysinline nounwind {{\n\
                 %result = call {real} @{callee}({list})\nret {real} %result\n}}"
            ),
        ]
    }
}
