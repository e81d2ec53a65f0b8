//! Since OpenMP 5.0, a variable in `lastprivate` or `linear` on a combined `target` construct is mapped
//! `tofrom`. clang passes a scalar by value all the same, so its last value is lost.

use super::Replacement;
use super::directive::{Directive, split};
use crate::{FrontEnd, Repair};

pub const REPAIR: Repair = Repair {
    name: "implied-maps",
    front_end: FrontEnd::Clang,
    releases: &[21, 22, 23],
    steps: &[],
};

/// `line` with the maps that it implies, if it lacks any.
pub fn replace(line: &str) -> Option<Replacement> {
    let directive = Directive::parse(line.strip_prefix("#pragma omp target ")?);
    // A modifier comes before the colon, except in `linear`.
    let list = |name: &'static str| {
        directive.arguments(name).flat_map(move |arguments| {
            let parts = split(arguments, ':');
            let list = parts[if name == "linear" { 0 } else { parts.len() - 1 }].trim();
            let bare = list.strip_prefix("val(").and_then(|it| it.strip_suffix(')'));
            split(bare.unwrap_or(list), ',').into_iter().map(str::trim)
        })
    };
    let placed = ["map", "is_device_ptr", "has_device_addr"].into_iter().flat_map(list);
    let placed = Vec::from_iter(placed.filter_map(|item| item.split(['[', '.']).next()));
    let wanted = list("lastprivate").chain(list("linear"));
    let missing = Vec::from_iter(wanted.filter(|it| !placed.contains(it))).join(", ");
    (!missing.is_empty()).then(|| Replacement {
        lines: vec![format!("{line} map(tofrom: {missing})")],
        fault: format!("lose the last value of `{missing}`"),
        remedy: format!("add `map(tofrom: {missing})`"),
    })
}

#[cfg(test)]
mod tests {
    #[test]
    fn only_variables_that_no_clause_maps_are_added() {
        let added = |clauses: &str| {
            let line = format!("#pragma omp target simd {clauses}");
            super::replace(&line).map(|it| it.lines[0][line.len()..].to_owned())
        };
        assert_eq!(added("lastprivate(a) map(always, from: a[0:2], b) private(c)"), None);
        assert_eq!(
            added("lastprivate(conditional: a, n::b) linear (val(c, d) : 2) map(d)").as_deref(),
            Some(" map(tofrom: a, n::b, c)")
        );
    }
}
