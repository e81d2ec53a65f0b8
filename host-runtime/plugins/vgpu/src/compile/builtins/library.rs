//! What a name in NVIDIA's libdevice, AMD's OCML or C's maths library stands for.

use ferry_jit::llvm::ir::Value;

use super::{Body, integers, maths, rounding};

pub fn lower<'m>(b: &Body<'m>, name: &str) -> Option<Value<'m>> {
    let vendor = name
        .strip_prefix("__nv_")
        .or_else(|| Some(name.strip_prefix("__ocml_")?.rsplit_once("_f")?.0));
    let base = vendor.unwrap_or(name).trim_start_matches("fast_").trim_start_matches("native_");
    if vendor.is_some() || ["abs", "labs", "llabs"].contains(&name) {
        let directed = base
            .rsplit_once('_')
            .and_then(|(it, mode)| Some((it, rounding::Mode::of_function(mode)?)));
        if let Some((operation, mode)) = directed {
            return rounding::lower(b, operation, mode);
        }
        if let Some(value) = integers::lower(b, base) {
            return Some(value);
        }
    }
    maths::function(b, base, &b.arguments)
        .or_else(|| maths::function(b, base.strip_suffix(['f', 'd'])?, &b.arguments))
}
