//! For `map(s.rows[0:n][0:m])`, where `rows` points to arrays, clang maps the data but does not attach
//! the pointer. The device's copy of `s` then keeps the host's address.
//!
//! clang does attach it if only the last subscript is a section. So the repair names the same elements
//! by one long section of the first row.

use std::collections::HashSet;

use super::Replacement;
use super::directive::{Directive, Item, split};
use crate::{FrontEnd, Repair};

pub const REPAIR: Repair = Repair {
    name: "row-pointers",
    front_end: FrontEnd::Clang,
    releases: &[21, 22, 23],
    steps: &[],
};

/// With a number, marks a section that has been rewritten.
pub const SECTION: &str = "__ferry_section";

/// Rewrites the directives of one source, in order.
pub struct RowPointers<'a> {
    /// The symbols of the source's global pointers, any of which may be `declare target`.
    globals: &'a [String],
    /// What directives have mapped by its name alone so far.
    mapped: HashSet<String>,
    release: u32,
}

impl<'a> RowPointers<'a> {
    pub fn new(globals: &'a [String], release: u32) -> Self {
        Self { globals, mapped: HashSet::new(), release }
    }

    /// What takes the place of `line`, if it has such sections. They are added to `sections`.
    pub fn replace(&mut self, line: &str, sections: &mut Vec<String>) -> Option<Replacement> {
        let clauses = Directive::parse(line.strip_prefix("#pragma omp target")?).other_clauses;
        let lists = clauses.iter().filter_map(|clause| {
            let arguments = clause.strip_prefix("map")?.trim_start().strip_prefix('(')?;
            split(arguments.strip_suffix(')')?, ':').pop()
        });
        let texts = lists.flat_map(|list| split(list, ','));
        let mut items = Vec::from_iter(texts.map(|text| Item::parse("", text.trim())));
        let whole = items.iter().filter(|item| item.dimensions.is_empty());
        self.mapped.extend(whole.map(|item| item.text.to_owned()));
        items.retain(|item| item.dimensions.len() > 1 && self.may_be_on_device(item.base));

        let (mut text, mut done) = (String::new(), 0);
        for item in &items {
            let start = item.text.as_ptr().addr() - line.as_ptr().addr();
            text.extend([&line[done..start], &flatten(item, sections.len())]);
            sections.push(item.text.to_owned());
            done = start + item.text.len();
        }
        let item = items.first()?;
        Some(Replacement {
            lines: vec![text + &line[done..]],
            fault: format!("leave `{}` with the host's address, if it is a pointer", item.base),
            remedy: "map whole rows, by a section of the first dimension alone".to_owned(),
        })
    }

    /// Only a pointer that is on the device can be attached. Sparing the others saves compiling again.
    fn may_be_on_device(&self, base: &str) -> bool {
        let name = base.rsplit("::").next().unwrap_or(base);
        let mangled = format!("{}{name}", name.len());
        let is_known = self.mapped.contains(base)
            || self.globals.iter().any(|it| it == name || it.contains(&mangled));
        // clang 21 attaches a plain variable as it is written, and not as it would be rewritten.
        !name.chars().all(|it| it.is_alphanumeric() || it == '_') || is_known && self.release > 21
    }
}

/// A section is contiguous, so it is either within one row or made of whole rows.
fn flatten(item: &Item<'_>, number: usize) -> String {
    let mut array = item.base.to_owned();
    let extent = |array: &str| format!("(long)(sizeof {array} / sizeof {array}[0])");
    let mut outer: Option<(String, String)> = None;
    for dimension in &item.dimensions {
        array.extend(outer.as_ref().map(|(lower, _)| format!("[{lower}]")));
        let (lower, extent) = (format!("({})", dimension.lower), extent(&array));
        let length = format!("({})", dimension.length.unwrap_or(&format!("{extent} - {lower}")));
        outer = Some(match outer {
            None => (lower, length),
            // clang makes invalid code of `?:` in a section.
            Some((_, rows)) => (
                format!("(({rows} == 1) * {lower})"),
                format!("({rows} * {extent} + ({rows} == 1) * ({length} - {extent}))"),
            ),
        });
    }
    let (lower, length) = outer.expect("it has dimensions");
    format!("{array}[{lower} + 0 * (long)sizeof \"{SECTION}{number}\" : {length}]")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_sections_of_pointers_that_may_be_on_the_device_are_rewritten() {
        let globals = ["_ZN1n1gE".to_owned()];
        let (mut rewriter, mut sections) = (RowPointers::new(&globals, 22), Vec::new());
        for clauses in [
            "map(a[0:n][0:m], s.p[0:n], s.r[1][0:m]) map(always, to: q, s.r[:n][:])",
            "map(q[1:1][2:3], n::g[:n][:m])",
        ] {
            rewriter.replace(&format!("#pragma omp target data {clauses}"), &mut sections);
        }
        assert_eq!(sections, ["s.r[:n][:]", "q[1:1][2:3]", "n::g[:n][:m]"]);
    }
}
