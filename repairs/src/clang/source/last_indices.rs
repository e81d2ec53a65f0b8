//! In a collapsed nest, `lastprivate` gives a wrong value to the index of a loop whose bounds depend on an
//! outer index. clang takes those bounds with the outer index already past its end.

use super::directive::{Directive, groups, split};
use crate::{FrontEnd, Repair};

pub const REPAIR: Repair = Repair {
    name: "last-indices",
    front_end: FrontEnd::Clang,
    releases: &[21, 22, 23],
    steps: &[],
};

/// How much of the text after a directive may hold the headers of its loops.
pub const NEST_BYTES: usize = 4096;

/// Such an index, if `line` is a directive that has one in the loops that start `nest`.
pub fn find(line: &str, nest: &[u8]) -> Option<String> {
    let text = line.strip_prefix("#pragma omp ").filter(|it| it.contains("lastprivate"))?;
    let directive = Directive::parse(text);
    let depth = directive.arguments("collapse").next()?.trim().parse().ok()?;
    let listed = Vec::from_iter(directive.arguments("lastprivate").flat_map(words));
    let (nest, mut outer) = (String::from_utf8_lossy(nest), Vec::new());
    let starts = nest.match_indices("for").map(|(at, _)| nest[at + "for".len()..].trim_start());
    for start in starts.filter(|it| it.starts_with('(')).take(depth) {
        let header = &start[1..groups(start, '(').first()?.1];
        let index = words(split(header, '=')[0]).last()?;
        if listed.contains(&index) && words(header).any(|it| outer.contains(&it)) {
            return Some(index.to_owned());
        }
        outer.push(index);
    }
    None
}

fn words(text: &str) -> impl Iterator<Item = &str> {
    text.split(|it: char| !it.is_alphanumeric() && it != '_').filter(|it| !it.is_empty())
}

#[cfg(test)]
mod tests {
    #[test]
    fn only_a_listed_index_whose_bounds_vary_is_found() {
        let nest =
            b"for (i = 0; i < n; i++) {\n for (j = f(0); j < n; j++) for(k = 0; k < i; k++);";
        let find = |clauses: &str| super::find(&format!("#pragma omp for {clauses}"), nest);
        assert_eq!(find("collapse(3) lastprivate(i, k)").as_deref(), Some("k"));
        assert_eq!(find("collapse(3) lastprivate(i, j)"), None);
        assert_eq!(find("collapse(2) lastprivate(i, j, k)"), None);
    }
}
