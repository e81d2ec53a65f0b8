//! With a `reduction`, clang 23 leaves out the loop over teams, and lets the loop over threads span the
//! whole grid. It does so even where no such inner loop exists, as in a `teams loop` that calls a function,
//! whose body then runs once. The team's part of `lastprivate` is lost too, and teams of different
//! widths would miss iterations.

use ferry_llvm::Module;
use ferry_symbols::origin_of_kernel;

use super::Replacement;
use super::directive::Directive;
use super::teams_loop::distribute_clauses;
use crate::clang::regions;
use crate::{Compiler, FrontEnd, Repair};

pub const REPAIR: Repair =
    Repair { name: "fused-loops", front_end: FrontEnd::Clang, releases: &[23], steps: &[] };

/// Whether the source of the `host` code needs its [`generic_lines`].
pub fn needs_generic_lines(host: &Module<'_>) -> bool {
    Compiler::all_in(host).into_iter().any(|it| REPAIR.is_needed_by(it))
}

/// The lines of the generic kernels in a `device`'s code.
pub fn generic_lines(device: &Module<'_>) -> Vec<u32> {
    let is_generic = |it: &_| regions::is_main_threads(device, *it);
    let kernels = device.definitions().into_iter().filter(|it| it.is_kernel()).filter(is_generic);
    kernels.filter_map(|it| Some(origin_of_kernel(&it.name())?.1)).collect()
}

/// A directive that clang does not fuse, if `line` needs one. A `teams loop` has no inner loop if its
/// kernel `is_generic`.
pub fn replace(line: &str, is_generic: bool) -> Option<Replacement> {
    let text = line.strip_prefix("#pragma omp ")?;
    let clauses = Directive::parse(text).other_clauses;
    let has = |name: &str| clauses.iter().any(|it| it.split(['(', ' ']).next() == Some(name));
    if !has("reduction") {
        return None;
    }
    let (new, fault, remedy) = match text.strip_prefix("target teams loop") {
        Some(rest) if is_generic || has("lastprivate") => (
            format!("#pragma omp target teams distribute {}", distribute_clauses(rest)),
            "run only one iteration of this loop",
            "write `distribute` in place of `loop`",
        ),
        _ if text.contains("distribute parallel for")
            && ["lastprivate", "simd", "num_threads", "if"].into_iter().any(has)
            && !has("schedule")
            && !has("dist_schedule") =>
        {
            let fault = "lose iterations or last values of this loop";
            (format!("{line} schedule(static, 1)"), fault, "add `schedule(static, 1)`")
        }
        _ => return None,
    };
    Some(Replacement { lines: vec![new], fault: fault.to_owned(), remedy: remedy.to_owned() })
}
