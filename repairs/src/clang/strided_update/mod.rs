//! clang loses much of a `target update` of a section that is not contiguous: a step that is a
//! variable, the bounds of an inner dimension, a subscript before the section. What is lost is in none
//! of its output, so this repair works on the preprocessed source.
//!
//! Each such section becomes a loop that updates its contiguous runs, with the directive's other
//! clauses. OpenMP leaves open how often the expressions of a clause are evaluated.

mod directive;

use directive::{Dimension, Directive, Item};
use ferry_llvm::Module;

use crate::{FrontEnd, Refusal, Repair};

/// The command compiles the host's code again, from the text that [`rewrite`] gives.
pub const REPAIR: Repair =
    Repair { name: "strided-update", front_end: FrontEnd::Clang, releases: &[22], steps: &[] };

/// As the preprocessor prints it.
const DIRECTIVE: &str = "#pragma omp target update";

/// With a number, names the pointer to the current run of a section.
const RUN: &str = "__ferry_run";

/// A source in which sections have become loops.
#[derive(Debug)]
pub struct Rewritten {
    /// Preprocessed, like the original.
    pub text: Vec<u8>,
    /// What to say if the text cannot take the original's place.
    pub refusal: Refusal,
    /// The sections, as the user wrote them.
    sections: Vec<String>,
}

/// Whether the host's code may have a section that needs the repair.
pub fn may_apply(host: &Module<'_>) -> bool {
    host.needed_functions().iter().any(|name| name.starts_with("__tgt_target_data_update"))
}

/// Rewrites the `preprocessed` source, unless clang gets all its sections right.
pub fn rewrite(preprocessed: &[u8]) -> Option<Rewritten> {
    let (mut text, mut sections, mut refusal) = (Vec::new(), Vec::new(), None);
    let (mut file, mut number) = ("", 1);
    for bytes in preprocessed.split_inclusive(|&byte| byte == b'\n') {
        let line = str::from_utf8(bytes).unwrap_or_default().trim();
        let directive = line.strip_prefix(DIRECTIVE).map(Directive::parse).unwrap_or_default();
        if let Some(item) = directive.items.iter().find(|item| is_at_risk(item)) {
            refusal.get_or_insert_with(|| refuse(item, file, number));
            for line in replacement(&directive, &mut sections) {
                text.extend(format!("#line {number}\n{line}\n").bytes());
            }
        } else {
            text.extend(bytes);
        }
        (file, number) = line_marker(line).unwrap_or((file, number.saturating_add(1)));
    }
    Some(Rewritten { text, refusal: refusal?, sections })
}

/// The file and line in a marker such as `# 12 "solver.c" 2`.
fn line_marker(line: &str) -> Option<(&str, u32)> {
    let (number, rest) = line.strip_prefix("# ")?.split_once(" \"")?;
    Some((rest.rsplit_once('"')?.0, number.parse().ok()?))
}

fn is_at_risk(item: &Item<'_>) -> bool {
    let is_name = item.base.chars().all(|it| it.is_alphanumeric() || it == '_');
    match &item.dimensions[..] {
        [] | [Dimension { step: "1", .. }] => false,
        // The runtime can read the descriptor of this one.
        [Dimension { step, .. }] => !is_name || step.parse::<u32>().is_err(),
        _ => true,
    }
}

fn refuse(item: &Item<'_>, file: &str, line: u32) -> Refusal {
    Refusal {
        file: file.to_owned(),
        line,
        cause: format!(
            "clang 22 would update the wrong elements for `{}`, and Ferry cannot repair that here",
            item.text
        ),
        remedy: "update each contiguous part in a loop, or use `omp_target_memcpy_rect`".to_owned(),
    }
}

/// The lines of a block that does what `directive` says. Its other items come last, as they may change
/// the bounds of the sections.
fn replacement(directive: &Directive<'_>, sections: &mut Vec<String>) -> Vec<String> {
    let clauses = directive.other_clauses.join(" ");
    let (mut lines, mut plain) = (vec!["{".to_owned()], String::new());
    for item in &directive.items {
        if is_at_risk(item) {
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

impl Rewritten {
    /// Makes `repaired`, the host's code for this text, fit to replace `original`: logs and reports
    /// are to name each section as the user did.
    pub fn finish(self, repaired: &Module<'_>, original: &Module<'_>) -> Result<(), Refusal> {
        // The devices' code was compiled for the original's kernels.
        if kernels(repaired) != kernels(original) {
            return Err(self.refusal);
        }
        for variable in repaired.variables() {
            let text = variable.initialiser().and_then(|it| it.as_bytes()).unwrap_or_default();
            let text = String::from_utf8_lossy(&text);
            if !text.contains(RUN) {
                continue;
            }
            // Anything else is a literal of the user's, whose text looked like a directive.
            let Some(label) = self.label(text.trim_end_matches('\0')) else {
                return Err(self.refusal);
            };
            let renamed = repaired.add_variable("", repaired.c_string(label.as_bytes()));
            renamed.set_constant(true);
            renamed.make_local();
            variable.replace_uses_with(renamed.value());
            variable.erase();
        }
        Ok(())
    }

    /// Turns `;__ferry_run0[0:__ferry_count];a.c;1;2;;` into the same for the section.
    fn label(&self, of_run: &str) -> Option<String> {
        let (number, rest) = of_run.strip_prefix(';')?.strip_prefix(RUN)?.split_once('[')?;
        let section = self.sections.get(number.parse::<usize>().ok()?)?;
        Some(format!(";{section};{}", rest.split_once(';')?.1))
    }
}

fn kernels(host: &Module<'_>) -> Vec<String> {
    let names = host.variables().into_iter().map(|variable| variable.name());
    let mut names = Vec::from_iter(names.filter(|name| name.ends_with(".region_id")));
    names.sort();
    names
}

#[cfg(test)]
mod tests {
    use super::*;

    fn first_at_risk(list: &str) -> Option<String> {
        let text = format!("# 7 \"a.c\" 2\n\n{DIRECTIVE} to({list})\n");
        let refusal = rewrite(text.as_bytes())?.refusal;
        assert_eq!((refusal.file.as_str(), refusal.line), ("a.c", 8));
        refusal.cause.split('`').nth(1).map(str::to_owned)
    }

    #[test]
    fn sections_that_clang_gets_right_are_left_alone() {
        assert_eq!(first_at_risk("n, a[0:n], s.p[i][:], a[1:n:1], a[1:n:3], ([n][m])p"), None);
        for section in ["a[0:n:k]", "a[0:n][0:m]", "a[2][0:2:2]", "s.a[0:2:2]", "a[0:n][1]"] {
            assert_eq!(first_at_risk(&format!("n, {section}")).as_deref(), Some(section));
        }
    }
}
