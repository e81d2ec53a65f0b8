//! When `teams loop` is a directive of its own inside `target`, clang shares its iterations out among
//! teams only, but starts the kernel on all threads. So every thread of a team runs every iteration.

use super::Replacement;
use super::directive::Directive;
use crate::{FrontEnd, Repair};

pub const REPAIR: Repair =
    Repair { name: "teams-loop", front_end: FrontEnd::Clang, releases: &[21, 22, 23], steps: &[] };

/// The `teams distribute` that clang makes of `line`, if that is such a directive.
pub fn replace(previous: &str, line: &str) -> Option<Replacement> {
    let outer = previous.strip_prefix("#pragma omp target")?;
    let clauses = distribute_clauses(line.strip_prefix("#pragma omp teams loop")?);
    (!outer.starts_with(" data")).then(|| Replacement {
        lines: vec![format!("#pragma omp teams distribute {clauses}")],
        fault: "run each iteration of this loop on every thread of a team".to_owned(),
        remedy: "write `target teams loop` as one directive".to_owned(),
    })
}

/// Those clauses of a `loop` that `distribute` takes too.
pub fn distribute_clauses(text: &str) -> String {
    let mut clauses = Directive::parse(text).other_clauses;
    clauses.retain(|it| !it.starts_with("bind") && !it.starts_with("order"));
    clauses.join(" ")
}
