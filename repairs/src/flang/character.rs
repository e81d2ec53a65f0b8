//! flang makes a `character` variable that no clause names `firstprivate` on `target`. OpenMP does not
//! count it as a scalar, and maps it `tofrom`.
//!
//! The IR is the same whether or not the clause was written, so this reads the directive itself.

use super::fir::{Clause, Id, Item, Module, split_list};
use crate::{FrontEnd, Refusal, Repair, Step};

pub const REPAIR: Repair = Repair {
    name: "character-mapping",
    front_end: FrontEnd::Flang,
    releases: &[22],
    steps: &[Step::Fir(map_characters)],
};

const FLAGS: &str = "to|from|implicit";

fn is_character(item: &Item) -> bool {
    item.ty.starts_with("!fir.ref<!fir.char<") || item.ty.starts_with("!fir.boxchar<")
}

fn map_characters(module: &mut Module) -> Result<(), Refusal> {
    for target in module.all(&["omp.target"]) {
        let mapped = module[target].items(Clause::Map);
        let mapping_of = |module: &Module, item: &Item| module.producer(&item.outside);
        // Before OpenMP 5.0, flang passes it by value in place of a private copy.
        let is_by_value = |&id: &Id| {
            module[id].is_by_value() && module[id].text("name").is_some_and(|it| !it.is_empty())
        };
        let characters = mapped.iter().filter(|it| is_character(it));
        let by_value = characters.filter_map(|it| mapping_of(module, it)).filter(is_by_value);
        let by_value = Vec::from_iter(by_value);
        let is_copied = |item: &Item| {
            is_character(item)
                && module[target].list("private_syms")[item.index].contains("_firstprivate_")
        };
        let copied =
            Vec::from_iter(module[target].items(Clause::Private).into_iter().filter(is_copied));
        if by_value.is_empty() && copied.is_empty() {
            continue;
        }
        let Some(named) = named_firstprivate(module, target)? else { continue };
        by_value.into_iter().for_each(|mapping| module.edit(mapping).map_by_reference(FLAGS));
        for item in copied.into_iter().rev() {
            let place = module[target].list("private_maps").get(item.index).map(|it| it.parse());
            let source = place.and_then(Result::ok).and_then(|at: usize| mapped.get(at));
            let Some(source) = source.filter(|_| !named.contains(&name(module, &item))) else {
                continue;
            };
            let mut code = module.code_at(target);
            if source.ty == item.ty {
                code.alias(&item.inside, &source.inside, &item.ty);
                let mapping = mapping_of(module, source).expect("a mapping gives it");
                module.edit(mapping).map_by_reference(FLAGS);
            } else {
                // Its length is not constant, and its data is already mapped both ways.
                code.line(&format!("{} = fir.load {} : {}", item.inside, source.inside, source.ty));
            }
            module.put_inside(target, code);
            module.edit(target).remove_item(Clause::Private, item.index);
        }
    }
    Ok(())
}

/// A variable's name in the source. In `_QFmainEname`, only the separators are capitals.
fn name(module: &Module, item: &Item) -> String {
    let mut value = &item.outside;
    while let Some(id) = module.producer(value) {
        if let Some(mangled) = module[id].declared_name() {
            return mangled.rsplit(char::is_uppercase).next().unwrap_or_default().into();
        }
        let Some(operand) = module[id].operands.first() else { break };
        value = operand;
    }
    String::new()
}

/// The variables in the directive's `firstprivate` clauses, or nothing if it makes that the default.
fn named_firstprivate(module: &Module, target: Id) -> Result<Option<Vec<String>>, Refusal> {
    let unclear = || {
        module.refuse(
            target,
            "flang makes a `character` variable of this region `firstprivate`, and Ferry cannot \
             tell whether the directive asks for that",
            "name each `character` variable in a `map` clause, or write the `firstprivate` clause \
             without macros and renamed variables",
        )
    };
    let (file, line) = module[target].place().ok_or_else(unclear)?;
    let source = std::fs::read(file).map_err(|_| unclear())?;
    let text = directive(&String::from_utf8_lossy(&source), line);
    let defaults = ["(firstprivate)", "(firstprivate:aggregate)", "(firstprivate:all)"];
    if defaults.iter().any(|it| text.contains(it)) {
        return Ok(None);
    }
    let lists = text.split("firstprivate(").skip(1).filter_map(|it| it.split(')').next());
    let named = Vec::from_iter(lists.flat_map(split_list).map(String::from));
    let private = module[target].items(Clause::Private);
    let is_known = |it: &String| private.iter().any(|item| name(module, item) == *it);
    if named.iter().all(is_known) { Ok(Some(named)) } else { Err(unclear()) }
}

/// The directive that starts at `line`, in lower case, and without sentinels, comments or blanks.
fn directive(source: &str, line: u32) -> String {
    let (mut text, mut is_continued) = (String::new(), true);
    for line in source.lines().skip((line as usize).saturating_sub(1)).map(str::to_lowercase) {
        let is_sentinel = |it: &(&str, &str)| ["!", "c", "*"].contains(&it.0.trim_start());
        let Some((start, rest)) = line.split_once("$omp").filter(is_sentinel) else {
            let is_comment = line.trim().is_empty() || line.trim_start().starts_with(['!', '#']);
            if is_continued || is_comment { continue } else { break }
        };
        // In fixed form, a mark in column 6 continues the line before.
        let is_marked = start.len() == 1 && rest.starts_with(|c: char| !" \t0".contains(c));
        if !is_continued && !is_marked {
            break;
        }
        let code = rest.split('!').next().unwrap_or_default().trim_end();
        let has_mark = is_marked && !is_continued;
        text.extend(code.chars().skip(has_mark.into()).filter(|it| !" \t&".contains(*it)));
        is_continued = code.ends_with('&');
    }
    text
}

#[cfg(test)]
mod tests {
    use super::directive;

    #[test]
    fn a_directive_is_read_to_its_end_in_both_forms() {
        let free =
            "x\n  !$OMP target & ! why\n! more\n  !$omp& firstprivate(a, &\n!$omp b)\n!$omp teams";
        assert_eq!(directive(free, 2), "targetfirstprivate(a,b)");
        let fixed = "C$OMP TARGET\nC$OMP1 FIRSTPRIVATE(A)\nC$OMP TEAMS\n";
        assert_eq!(directive(fixed, 1), "targetfirstprivate(a)");
    }
}
