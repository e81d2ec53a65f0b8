//! flang runs a kernel on all threads whenever it has one parallel loop, whatever surrounds that
//! loop. Each thread then runs the surrounding statements, on its own copy of the team's variables.
//!
//! The repair makes such a kernel generic. [`super::workers`] then gives its regions their threads.

use ferry_llvm::ir::{Builder, Function, Value};

use super::fir::{self, Clause, Definition, Id};
use super::kernel::{Configuration, team_functions};
use crate::{FrontEnd, Refusal, Repair, Step};

pub const REPAIR: Repair = Repair {
    name: "sequential-code",
    front_end: FrontEnd::Flang,
    releases: &[22],
    steps: &[Step::Fir(mark_kernels), Step::Compile(make_generic)],
};

const MARKER: &str = "__ferry_generic_kernel";

fn mark_kernels(module: &mut fir::Module) -> Result<(), Refusal> {
    for target in module.all(&["omp.target"]) {
        let only_child = |id, name| module.children(id).find(|&it| module[it].name == name);
        let levels = Vec::from_iter([target].into_iter().chain(only_child(target, "omp.teams")));
        let team = levels[levels.len() - 1];
        let region = only_child(team, "omp.parallel");
        let has_loop = region.or(only_child(team, "omp.distribute")).is_some();
        let has_statements = has_loop && levels.iter().any(|&it| has_statements(module, it));
        let is_shared = region.is_some_and(|it| writes_team_variable(module, &levels, it));

        let mut code = module.code_at(target);
        if has_statements && !takes_loop_from_host(module, target) {
            // With a second directive in it, flang itself makes the kernel generic. Otherwise it
            // would also crash on the host, in search of a `distribute` loop's bounds.
            code.line("omp.flush");
        } else if (has_statements || is_shared) && module.is_for_device() {
            module.add_function(MARKER, "(i64)", None);
            // flang would give each thread a copy of a reduction variable that only the loop uses.
            let mut arguments = vec![code.value("arith.constant 0 : i64")];
            for fir::Item { inside, ty, .. } in module[team].items(Clause::Reduction) {
                if !ty.starts_with("!fir.ref<!fir.box<") {
                    arguments.push(code.value(&format!("fir.convert {inside} : ({ty}) -> i64")));
                }
            }
            for argument in arguments {
                code.line(&format!("fir.call @{MARKER}({argument}) : (i64) -> ()"));
            }
        } else {
            continue;
        }
        module.put_inside(team, code);
    }
    Ok(())
}

/// Whether the source has statements directly in the region of `construct`.
fn has_statements(module: &fir::Module, construct: Id) -> bool {
    let outside_directives = module.children(construct).filter(|&it| !is_directive(module, it));
    outside_directives.flat_map(|it| module.inside(it).chain([it])).any(|id| {
        let operation = &module[id];
        match &*operation.name {
            "hlfir.assign" | "fir.store" => {
                let [from, to] = [0, 1].map(|it| declared_name(module, &operation.operands[it]));
                let to_variable = to.is_some_and(|it| it.starts_with("_Q"));
                // A copy for `firstprivate` has the name of its original.
                to_variable && (from != to || !is_local(module, &operation.operands[1]))
            }
            "fir.call" | "fir.dispatch" | "hlfir.region_assign" => true,
            _ => false,
        }
    })
}

fn is_directive(module: &fir::Module, id: Id) -> bool {
    module[id].name.starts_with("omp.")
}

fn is_local(module: &fir::Module, address: &str) -> bool {
    let source = module.producer(module.variable(address));
    source.is_some_and(|it| ["fir.alloca", "fir.allocmem"].contains(&&*module[it].name))
}

/// The name of the variable that `value` is a part of, or is loaded from.
fn declared_name<'m>(module: &'m fir::Module, value: &str) -> Option<&'m str> {
    let source = &module[module.producer(value)?];
    match &*source.name {
        "hlfir.declare" => source.declared_name(),
        name if name == "fir.load" || source.names_its_operand() => {
            declared_name(module, &source.operands[0])
        }
        _ => None,
    }
}

/// flang accepts that only in a kernel that it takes for SPMD.
fn takes_loop_from_host(module: &fir::Module, target: Id) -> bool {
    let values = module[target].items(Clause::HostValues);
    let users = module.inside(target).filter(|&it| module[it].name != "omp.teams");
    users
        .flat_map(|it| &module[it].operands)
        .any(|it| values.iter().any(|value| value.inside == *it))
}

/// Whether the threads of `region` could tell that each has its own copy of a team's variable.
fn writes_team_variable(module: &fir::Module, levels: &[Id], region: Id) -> bool {
    let target = &module[levels[0]];
    let is_by_value =
        |it: &fir::Item| module.producer(&it.outside).is_some_and(|it| module[it].is_by_value());
    let by_value = target.items(Clause::Map).into_iter().filter(is_by_value);
    let copies = Vec::from_iter(by_value.chain(target.items(Clause::Private)).map(|it| it.inside));
    let is_reduced = |variable: &str| {
        levels
            .get(1)
            .is_some_and(|&it| module.definition(variable) == Some(Definition::Argument(it)))
    };
    let is_teams_own = |variable: &str| {
        let is_declared_here = || {
            let parent = module.producer(variable).and_then(|it| module[it].parent);
            is_local(module, variable) && parent.is_some_and(|it| levels.contains(&it))
        };
        copies.iter().any(|it| it == variable) || is_reduced(variable) || is_declared_here()
    };
    // With nothing in the region but its loop, no thread can wait for another's plain assignment.
    let is_one_loop = !has_statements(module, region);
    module.inside(region).chain([region]).any(|id| {
        let operation = &module[id];
        let mut reduced = operation.operands_of(Clause::Reduction).iter();
        let is_ordered = || {
            let orders =
                |it: Id| ["omp.critical", "omp.ordered.region"].contains(&&*module[it].name);
            is_directive(module, id) || module.around(id).any(orders)
        };
        (!is_one_loop && reduced.any(|it| is_teams_own(module.variable(it))))
            || operation.destination().map(|it| module.variable(it)).is_some_and(|variable| {
                is_teams_own(variable) && (!is_one_loop || is_reduced(variable) || is_ordered())
            })
    })
}

fn make_generic(module: &ferry_llvm::Module<'_>) -> Result<(), Refusal> {
    let markers = module.calls_of(MARKER);
    for kernel in module.definitions().into_iter().filter(|it| it.is_kernel()) {
        let Some(configuration) = Configuration::of(module, kernel) else { continue };
        let functions = team_functions(kernel);
        let is_marked = markers.iter().any(|it| functions.contains(&it.function()));
        if is_marked || configuration.claims_conversion() {
            configuration.make_generic(&Builder::at_end(module, kernel.blocks()[0]));
            expect_fewer_threads(module, kernel);
        }
    }
    markers.into_iter().for_each(|marker| marker.erase());
    module.function(MARKER).into_iter().for_each(|marker| marker.erase());
    Ok(())
}

/// Withdraws any promise to the runtime that the grid has a thread for each iteration.
fn expect_fewer_threads(module: &ferry_llvm::Module<'_>, kernel: Function<'_>) {
    let prefix = format!("{}..", kernel.name());
    let parts = module.definitions().into_iter().filter(|it| it.name().starts_with(&prefix));
    for call in parts.flat_map(Function::instructions) {
        if call.callee().map(Value::name).is_some_and(|it| it.contains("_static_loop_")) {
            let last = call.arguments().len() - 1;
            call.set_operand(last, call.arguments()[last].ty().zero());
        }
    }
}
