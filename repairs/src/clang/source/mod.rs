//! The faults that leave no trace in clang's output, and so are repaired in the preprocessed source.
//! The command compiles the text that [`rewrite`] gives, in place of the user's.

pub(super) mod conditional_values;
mod directive;
pub(super) mod fused_loops;
pub(super) mod implied_maps;
pub(super) mod last_indices;
pub(super) mod row_pointers;
pub(super) mod strided_update;
pub(super) mod teams_loop;

use ferry_llvm::Module;
use ferry_llvm::ir::TypeKind;
pub use fused_loops::{generic_lines, needs_generic_lines};
use row_pointers::{RowPointers, SECTION};
use strided_update::RUN;

use crate::{Compiler, Refusal};

/// A source in which some directives have been replaced.
#[derive(Debug)]
pub struct Rewritten {
    /// Preprocessed, like the original.
    pub text: Vec<u8>,
    /// What to say if the text cannot take the original's place.
    pub refusal: Refusal,
    /// Whether the devices' code must be compiled again too.
    pub changes_kernels: bool,
    /// The sections that have been rewritten, as the user wrote them.
    sections: Vec<String>,
}

/// What takes the place of one directive.
pub(super) struct Replacement {
    lines: Vec<String>,
    /// Follows "clang would".
    fault: String,
    remedy: String,
}

/// Whether the source of the `host` code may have a directive that needs a repair.
pub fn may_apply(host: &Module<'_>) -> bool {
    let starts = ["__tgt_target_data_", "__tgt_target_kernel"];
    host.needed_functions().iter().any(|name| starts.iter().any(|it| name.starts_with(it)))
}

/// The symbols of the global pointers in the `host` code.
pub fn global_pointers(host: &Module<'_>) -> Vec<String> {
    let all = host.variables().into_iter();
    let pointers = all.filter(|it| matches!(it.content_type().kind(), TypeKind::Pointer(_)));
    pointers.map(|it| it.name()).collect()
}

/// What clang's first output for a source has shown.
#[derive(Debug, Default)]
pub struct Evidence {
    /// From [`global_pointers`].
    pub pointers: Vec<String>,
    /// From [`generic_lines`].
    pub generic_lines: Vec<u32>,
}

/// Rewrites the `preprocessed` source, unless `compiler` gets all its directives right. `version` is
/// that of OpenMP, such as 45.
pub fn rewrite(
    preprocessed: &[u8],
    compiler: Compiler,
    version: u32,
    evidence: &Evidence,
) -> Result<Option<Rewritten>, Refusal> {
    let [updates, maps, loops, rows, indices, fuses, conditions] = [
        &strided_update::REPAIR,
        &implied_maps::REPAIR,
        &teams_loop::REPAIR,
        &row_pointers::REPAIR,
        &last_indices::REPAIR,
        &fused_loops::REPAIR,
        &conditional_values::REPAIR,
    ]
    .map(|repair| repair.is_needed_by(compiler));
    let mut row_pointers = RowPointers::new(&evidence.pointers, compiler.release);
    let (mut text, mut sections, mut refusal) = (Vec::new(), Vec::new(), None);
    let (mut file, mut number, mut previous, mut changes_kernels) = ("", 1, "", false);
    let mut rest = preprocessed;
    for bytes in preprocessed.split_inclusive(|&byte| byte == b'\n') {
        let line = str::from_utf8(bytes).unwrap_or_default().trim();
        rest = &rest[bytes.len()..];
        let nest = &rest[..rest.len().min(last_indices::NEST_BYTES)];
        if let Some(index) = last_indices::find(line, nest).filter(|_| indices) {
            let cause = format!(
                "clang {} would give `{index}` a wrong last value, as its loop's bounds depend on an \
                 outer index",
                compiler.release
            );
            let remedy =
                format!("take `{index}` out of `lastprivate`, or its loop out of `collapse`");
            return Err(Refusal { file: file.to_owned(), line: number, cause, remedy });
        }
        if let Some(list) = conditions.then(|| conditional_values::find(line)).flatten() {
            let cause =
                format!("clang {} would give `{list}` a wrong last value", compiler.release);
            let remedy = "build with clang 22 or 23, which honour `conditional`".to_owned();
            return Err(Refusal { file: file.to_owned(), line: number, cause, remedy });
        }
        let of_kernel = (maps && version >= 50).then(|| implied_maps::replace(line)).flatten();
        let of_kernel = of_kernel.or_else(|| teams_loop::replace(previous, line).filter(|_| loops));
        let latest = of_kernel.as_ref().map_or(line, |it| &it.lines[0]);
        let unfused = || fused_loops::replace(latest, evidence.generic_lines.contains(&number));
        let of_kernel = fuses.then(unfused).flatten().or(of_kernel);
        changes_kernels |= of_kernel.is_some();
        let latest = of_kernel.as_ref().map_or(line, |it| &it.lines[0]);
        let of_rows = rows.then(|| row_pointers.replace(latest, &mut sections)).flatten();
        let of_update = || {
            updates
                .then(|| strided_update::replace(line, compiler.release, &mut sections))
                .flatten()
        };
        if let Some(Replacement { lines, fault, remedy }) = of_rows.or(of_kernel).or_else(of_update)
        {
            let cause = format!(
                "clang {} would {fault}, and Ferry cannot repair that here",
                compiler.release
            );
            refusal.get_or_insert(Refusal { file: file.to_owned(), line: number, cause, remedy });
            lines.iter().for_each(|line| text.extend(format!("#line {number}\n{line}\n").bytes()));
        } else {
            text.extend(bytes);
        }
        let marker = line_marker(line);
        if marker.is_none() && line.chars().any(|it| it != '{' && it != ' ') {
            previous = line;
        }
        (file, number) = marker.unwrap_or((file, number.saturating_add(1)));
    }
    Ok(refusal.map(|refusal| Rewritten { text, refusal, changes_kernels, sections }))
}

/// The file and line in a marker such as `# 12 "solver.c" 2`.
fn line_marker(line: &str) -> Option<(&str, u32)> {
    let (number, rest) = line.strip_prefix("# ")?.split_once(" \"")?;
    Some((rest.rsplit_once('"')?.0, number.parse().ok()?))
}

impl Rewritten {
    /// Makes `repaired`, the host's code for this text, fit to replace `original`: logs and reports
    /// are to name each section as the user did.
    pub fn finish(&self, repaired: &Module<'_>, original: &Module<'_>) -> Result<(), Refusal> {
        // A kernel is named after its line, which the new text must not have moved.
        if kernels(repaired) != kernels(original) {
            return Err(self.refusal.clone());
        }
        for variable in repaired.variables() {
            let text = variable.initialiser().and_then(|it| it.as_bytes()).unwrap_or_default();
            let text = String::from_utf8_lossy(&text);
            if !text.contains(RUN) && !text.contains(SECTION) {
                continue;
            }
            // Anything else is a literal of the user's, whose text looked like a directive.
            let Some(label) = self.label(text.trim_end_matches('\0')) else {
                return Err(self.refusal.clone());
            };
            let renamed = repaired.add_variable("", repaired.c_string(label.as_bytes()));
            renamed.set_constant(true);
            renamed.make_local();
            variable.replace_uses_with(renamed.value());
            variable.erase();
        }
        Ok(())
    }

    /// Turns `;__ferry_run0[0:__ferry_count];a.c;1;2;;` into the same for the section, and likewise a
    /// name with the mark of a section in it.
    fn label(&self, rewritten: &str) -> Option<String> {
        let name = rewritten.strip_prefix(';')?;
        let marked = name.strip_prefix(RUN).or_else(|| Some(name.split_once(SECTION)?.1))?;
        let (number, rest) = marked.split_once(['[', '"'])?;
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
    use crate::FrontEnd;

    #[test]
    fn a_replacement_keeps_the_line_of_its_directive() {
        let text = "# 7 \"a.c\" 2\n#pragma omp target\n{\n#pragma omp teams loop\nfor (;;);\n";
        let clang = Compiler { front_end: FrontEnd::Clang, release: 22 };
        let Rewritten { text, refusal, .. } =
            rewrite(text.as_bytes(), clang, 51, &Evidence::default()).unwrap().unwrap();
        assert_eq!((refusal.file.as_str(), refusal.line), ("a.c", 9));
        assert!(text.ends_with(b"{\n#line 9\n#pragma omp teams distribute \nfor (;;);\n"));
    }
}
