//! clang loses much of a `target update` of a section that is not contiguous: a step that is a
//! variable, the bounds of an inner dimension, a subscript before the section.
//!
//! Each such section becomes a loop that updates its contiguous runs, with the directive's other
//! clauses. OpenMP leaves open how often the expressions of a clause are evaluated.

use super::Replacement;
use super::directive::{Dimension, Directive, Item};
use crate::{FrontEnd, Repair};

pub const REPAIR: Repair = Repair {
    name: "strided-update",
    front_end: FrontEnd::Clang,
    releases: &[21, 22, 23],
    steps: &[],
};

/// As the preprocessor prints it.
const DIRECTIVE: &str = "#pragma omp target update";

/// With a number, names the pointer to the current run of a section.
pub const RUN: &str = "__ferry_run";

/// What takes the place of `line`, unless clang gets all its sections right. Those that it does not
/// are added to `sections`.
pub fn replace(line: &str, release: u32, sections: &mut Vec<String>) -> Option<Replacement> {
    let directive = Directive::parse(line.strip_prefix(DIRECTIVE)?);
    let item = directive.items.iter().find(|item| is_at_risk(item, release))?;
    Some(Replacement {
        fault: format!("update the wrong elements for `{}`", item.text),
        remedy: "update each contiguous part in a loop, or use `omp_target_memcpy_rect`".to_owned(),
        lines: block(&directive, release, sections),
    })
}

fn is_at_risk(item: &Item<'_>, release: u32) -> bool {
    let is_name = item.base.chars().all(|it| it.is_alphanumeric() || it == '_');
    match &item.dimensions[..] {
        [] | [Dimension { step: "1", .. }] => false,
        // The runtime can read the descriptor of this one, which clang 21 does not pass.
        [Dimension { step, .. }] => release < 22 || !is_name || step.parse::<u32>().is_err(),
        _ => true,
    }
}

/// The lines of a block that does what `directive` says. Its other items come last, as they may change
/// the bounds of the sections.
fn block(directive: &Directive<'_>, release: u32, sections: &mut Vec<String>) -> Vec<String> {
    let clauses = directive.other_clauses.join(" ");
    let (mut lines, mut plain) = (vec!["{".to_owned()], String::new());
    for item in &directive.items {
        if is_at_risk(item, release) {
            lines.extend(loop_nest(item, &format!("{RUN}{}", sections.len()), &clauses));
            sections.push(item.text.to_owned());
        } else {
            plain += &format!(" {} {})", item.opening, item.text);
        }
    }
    lines.extend((!plain.is_empty()).then(|| format!("{DIRECTIVE}{plain} {clauses}")));
    lines.push("}".to_owned());
    lines
}

/// Code that walks `item`, and updates the `run` of elements that it has gathered at each gap.
fn loop_nest(item: &Item<'_>, run: &str, clauses: &str) -> [String; 5] {
    let base = format!("({})", item.base);
    let (mut bounds, mut loops, mut is_invalid) = (String::new(), String::new(), "0".to_owned());
    let (mut first, mut element, mut is_array) = (base.clone(), base, "1".to_owned());
    for (depth, dimension) in item.dimensions.iter().enumerate() {
        let [lower, length, step, index] =
            ["lower", "length", "step", "index"].map(|name| format!("__ferry_{name}{depth}"));
        let extent = format!("(long)(sizeof {first} / sizeof {first}[0])");
        let rest = format!("({extent} - {lower} + {step} - 1) / {step}");
        bounds += &format!(
            "const long {lower} = ({}), {step} = ({}), {length} = ({}); ",
            dimension.lower,
            dimension.step,
            dimension.length.unwrap_or(&rest)
        );
        is_invalid += &format!(" || {length} < 0 || {step} < 1");
        if depth > 0 {
            // Rows behind pointers are mapped one by one, even if they are adjacent.
            is_array += &format!(" && (const volatile void *)&{element} == &{element}[0]");
        }
        let mut advance = "1";
        if depth + 1 == item.dimensions.len() {
            bounds += &format!("const long __ferry_piece = {step} == 1 ? {length} : 1; ");
            advance = "__ferry_piece";
        }
        loops += &format!("for (long {index} = 0; {index} < {length}; {index} += {advance}) ");
        first += &format!("[{lower}]");
        element += &format!("[{lower} + {index} * {step}]");
    }
    let update = format!("{DIRECTIVE} {} {run}[0:__ferry_count]) {clauses}", item.opening);
    [
        // The runtime refuses a negative length, by the section's name.
        format!(
            "{{ {bounds} __typeof__({first}) *{run} = __builtin_addressof({first}); \
             long __ferry_count = -({is_invalid}); if (__ferry_count == 0) {loops} {{ \
             __typeof__({run}) __ferry_next = __builtin_addressof({element}); \
             if (__ferry_count > 0 && !(__ferry_next == {run} + __ferry_count && {is_array})) {{"
        ),
        update.clone(),
        format!("{run} = __ferry_next; __ferry_count = 0; }} __ferry_count += __ferry_piece; }}"),
        update,
        "}".to_owned(),
    ]
}

#[cfg(test)]
mod tests {
    use super::*;

    fn first_at_risk(list: &str) -> Option<String> {
        let replacement = replace(&format!("{DIRECTIVE} to({list})"), 22, &mut Vec::new())?;
        replacement.fault.split('`').nth(1).map(str::to_owned)
    }

    #[test]
    fn sections_that_clang_gets_right_are_left_alone() {
        assert_eq!(first_at_risk("n, a[0:n], s.p[i][:], a[1:n:1], a[1:n:3], ([n][m])p"), None);
        for section in ["a[0:n:k]", "a[0:n][0:m]", "a[2][0:2:2]", "s.a[0:2:2]", "a[0:n][1]"] {
            assert_eq!(first_at_risk(&format!("n, {section}")).as_deref(), Some(section));
        }
    }
}
