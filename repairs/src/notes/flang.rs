//! The notes on Fortran, from flang's own IR.

use std::collections::{HashMap, HashSet};

use super::{LostScalar, SHAPE};
use crate::flang::fir::{Clause, Definition, Id, Item, Module, Operation};

/// Adds the notes to the host's code.
pub fn in_fir(module: &mut Module) {
    if module.is_for_device() {
        return;
    }
    module.all(&["omp.map.info"]).into_iter().for_each(|it| _ = note_shape(module, it));
    for target in module.all(&["omp.target"]) {
        for marker in lost_scalars(module, target).iter().map(LostScalar::marker) {
            let mut code = module.code_at(target);
            code.line(&format!("fir.call @{marker}() : () -> ()"));
            module.declare_for_host(&marker, "()");
            module.put_before(target, code);
        }
    }
}

/// An array of explicit shape has no descriptor, so this makes one.
fn note_shape(module: &mut Module, mapping: Id) -> Option<()> {
    let (address, ty) =
        (module[mapping].operands.first()?.clone(), module[mapping].operand_types()[0].to_owned());
    let array = ty
        .strip_prefix("!fir.ref<")?
        .strip_suffix('>')
        .filter(|it| it.starts_with("!fir.array<"))?;
    let declaration = &module[module.producer(&address)?];
    let mut operands = declaration.operands.iter().zip(declaration.operand_types());
    let (shape, shape_type) = operands
        .find(|it| it.1.starts_with("!fir.shape"))
        .filter(|_| declaration.name == "hlfir.declare")?;
    let is_plain =
        !array.contains("!fir.char") && !array.contains("!fir.type") && !array.contains('*');
    let is_in_code = module.around(mapping).any(|it| module[it].name == "func.func");
    let text = format!("fir.embox {address}({shape}) : ({ty}, {shape_type}) -> !fir.box<{array}>");
    let mut code = (is_plain && is_in_code).then(|| module.code_at(mapping))?;
    let boxed = code.value(&text);
    let descriptor =
        code.value(&format!("fir.convert {boxed} : (!fir.box<{array}>) -> !fir.box<none>"));
    code.line(&format!("fir.call @{SHAPE}({descriptor}) : (!fir.box<none>) -> ()"));
    module.declare_for_host(SHAPE, "(!fir.box<none>)");
    module.put_before(mapping, code);
    Some(())
}

fn lost_scalars(module: &Module, target: Id) -> Vec<LostScalar> {
    let mut users = HashMap::<&str, Vec<Id>>::new();
    for id in module.inside(target).filter(|&it| !module[it].names_its_operand()) {
        module[id]
            .operands
            .iter()
            .for_each(|it| users.entry(module.variable(it)).or_default().push(id));
    }
    let recipes = module[target].list("private_syms");
    let describe = |item: &Item| {
        let recipe = &module[module.symbol(recipes.get(item.index)?)?];
        recipe.property("data_sharing_type").filter(|it| it.contains("firstprivate"))?;
        let symbol = module[module.producer(&item.outside)?].declared_name()?;
        let name = symbol.rsplit(char::is_uppercase).next()?;
        let store = unused_result(module, &users, &item.inside)?;
        let ((file, store_line), (directive_file, directive_line)) =
            (module[store].place()?, module[target].place()?);
        let is_lost = is_read_after(module, target, module.variable(&item.outside))
            && !asks_for_copy(&directive_file, directive_line, name)?;
        is_lost.then(|| LostScalar { name: name.to_owned(), file, store_line, directive_line })
    };
    module[target].items(Clause::Private).iter().filter_map(describe).collect()
}

/// Whether the directive at `line` has `firstprivate` for `name`. FIR is the same with the clause as without.
fn asks_for_copy(file: &str, line: u32, name: &str) -> Option<bool> {
    let source = String::from_utf8_lossy(&std::fs::read(file).ok()?).to_ascii_lowercase();
    let mut directive = String::new();
    for text in source.lines().skip(line.checked_sub(1)? as usize) {
        let is_fixed_continuation =
            text.get(1..5) == Some("$omp") && !text[5..].starts_with([' ', '0']);
        if !(directive.is_empty() || directive.contains('&') || is_fixed_continuation) {
            break;
        }
        directive = directive.replace('&', " ") + text;
    }
    let names = || directive.split(|it: char| !it.is_alphanumeric() && it != '_');
    Some(
        names().any(|it| it == "firstprivate")
            && names().any(|it| it == name || it == "defaultmap"),
    )
}

fn assigns(module: &Module, operation: &Operation, variable: &str) -> bool {
    operation.destination().is_some_and(|it| module.variable(it) == variable)
}

/// An operation that gives `variable` a value, if that value serves only to work out its next one.
fn unused_result(module: &Module, users: &HashMap<&str, Vec<Id>>, variable: &str) -> Option<Id> {
    let (mut pending, mut seen, mut store) = (vec![variable], HashSet::new(), None);
    let is_pure = |it: &Operation| {
        let is_arithmetic = ["arith.", "math.", "fir.load", "hlfir.no_reassoc"]
            .iter()
            .any(|start| it.name.starts_with(start));
        is_arithmetic || it.names_its_operand()
    };
    while let Some(value) = pending.pop() {
        for &id in users.get(value).into_iter().flatten() {
            let user = &module[id];
            let is_listed =
                |clause| user.operands_of(clause).iter().any(|it| module.variable(it) == variable);
            let guards_only_it = || {
                let mut inside = module.inside(id).map(|it| &module[it]);
                inside.all(|it| {
                    is_pure(it)
                        || it.name == "fir.result" && it.operands.is_empty()
                        || assigns(module, it, variable)
                })
            };
            if assigns(module, user, variable) || is_listed(Clause::Reduction) {
                store = store.or(Some(id));
            } else if is_pure(user) {
                pending.extend(seen.insert(id).then_some(&*user.results));
            } else if user.name != "fir.if" || !guards_only_it() {
                return None;
            }
        }
    }
    store
}

/// Whether the host's next use of `variable` is no assignment. With no use in sight, a caller may have one.
fn is_read_after(module: &Module, target: Id, variable: &str) -> bool {
    let Some(function) = module.around(target).find(|&it| module[it].name == "func.func") else {
        return false;
    };
    let mut later = module.inside(function).skip_while(|&it| it != target).map(|it| &module[it]);
    let uses = |it: &&Operation| {
        !it.names_its_operand()
            && !["omp.map.info", "omp.target"].contains(&&*it.name)
            && it.operands.iter().any(|it| module.variable(it) == variable)
    };
    match later.find(uses) {
        Some(next) => !assigns(module, next, variable) && !next.name.starts_with("omp."),
        None => {
            let is_of_module = module
                .global(variable)
                .and_then(|it| it.text("sym_name"))
                .is_some_and(|it| it.starts_with("_QM"));
            is_of_module || matches!(module.definition(variable), Some(Definition::Argument(_)))
        }
    }
}
