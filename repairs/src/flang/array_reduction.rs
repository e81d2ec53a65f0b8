//! A reduction over an array or an allocatable works on descriptors. Between threads, flang moves
//! only a part of each, and it has no room for data whose size is not constant.
//!
//! The repair takes such a variable out of its clause. flang's own code still makes and frees the
//! private copy, and the device runtime combines the copies, element by element.
//!
//! In `do simd`, flang also has each thread add its lanes' copy to the original, and not to its own.

use super::fir::{Clause, Code, Id, Item, Module};
use crate::{FrontEnd, Refusal, Repair, Step};

pub const REPAIR: Repair = Repair {
    name: "array-reduction",
    front_end: FrontEnd::Flang,
    releases: &[22],
    steps: &[Step::Fir(reduce_in_runtime), Step::Convergent(ROUTINE)],
};

const ROUTINE: &str = "__ferry_reduce_array";
const PARAMETERS: &str = "(!fir.box<none>, !fir.box<none>, () -> (), i1, i1)";

// The regions of `omp.declare_reduction`.
const ALLOCATE: usize = 0;
const INITIALISE: usize = 1;
const COMBINE: usize = 2;
const CLEAN_UP: usize = 4;

fn reduce_in_runtime(module: &mut Module) -> Result<(), Refusal> {
    reduce_lanes_in_thread(module);
    if !module.is_for_device() {
        return Ok(());
    }
    // Where teams have no copy of their own, these names stand for the original variable.
    let mut shared_by_teams = Vec::new();
    for construct in module.all(&["omp.teams", "omp.parallel", "omp.wsloop", "omp.sections"]) {
        for item in module[construct].items(Clause::Reduction).into_iter().rev() {
            if !has_descriptor(&item) {
                continue;
            }
            let is_teams = module[construct].name == "omp.teams";
            if is_teams && is_only_reduced(module, construct, &item) {
                let mut code = module.code_at(construct);
                code.alias(&item.inside, &item.outside, &item.ty);
                module.put_inside(construct, code);
                shared_by_teams.push(item.inside.clone());
            } else {
                let original = module.variable(&item.outside);
                let is_contended = is_teams || shared_by_teams.iter().any(|it| it == original);
                replace(module, construct, &item, is_contended)?;
            }
            remove(module, construct, &item);
        }
    }
    Ok(())
}

fn has_descriptor(item: &Item) -> bool {
    item.ty.starts_with("!fir.ref<!fir.box<")
}

/// Lets the lanes of each `do simd` work on their thread's copy.
fn reduce_lanes_in_thread(module: &mut Module) {
    for simd in module.all(&["omp.simd"]) {
        let Some(outer) = module[simd].parent.filter(|&it| module[it].name == "omp.wsloop") else {
            continue;
        };
        let nest = module.children(simd).next().expect("a wrapper has its loop");
        let items = module[simd].items(Clause::Reduction).into_iter();
        let pairs = Vec::from_iter(items.zip(module[outer].items(Clause::Reduction)));
        for (lanes, threads) in pairs.into_iter().rev().filter(|(it, _)| has_descriptor(it)) {
            let mut code = module.code_at(simd);
            code.alias(&lanes.inside, &threads.inside, &lanes.ty);
            module.put_inside(nest, code);
            module.edit(simd).remove_item(Clause::Reduction, lanes.index);
        }
    }
}

/// Whether a team's copy would only collect the results of reductions inside it.
fn is_only_reduced(module: &Module, teams: Id, item: &Item) -> bool {
    module.inside(teams).all(|id| {
        let user = &module[id];
        let is_use = |(at, operand): (usize, &String)| {
            let is_reduced = user.name != "omp.simd" && user.range(Clause::Reduction).contains(&at);
            module.variable(operand) == item.inside && !is_reduced
        };
        user.name == "hlfir.declare" || !user.operands.iter().enumerate().any(is_use)
    })
}

fn remove(module: &mut Module, construct: Id, item: &Item) {
    // Each section has the same arguments again.
    for section in Vec::from_iter(module.children(construct)) {
        if module[section].name == "omp.section" {
            let count = module[construct].range(Clause::Reduction).len();
            let arguments = &mut module.edit(section).regions[0][0].arguments;
            let (name, _) = arguments.remove(arguments.len() - count + item.index);
            let mut code = module.code_at(section);
            code.alias(&name, &item.inside, &item.ty);
            module.put_inside(section, code);
        }
    }
    module.edit(construct).remove_item(Clause::Reduction, item.index);
}

fn replace(module: &mut Module, construct: Id, item: &Item, locks: bool) -> Result<(), Refusal> {
    let declaration = module.symbol(module[construct].list("reduction_syms")[item.index]);
    let found = declaration.and_then(|it| Some((it, element_combiner(module, it)?)));
    let Some((declaration, combiner)) = found else {
        return Err(module.refuse(
            construct,
            "flang gets this reduction wrong on a GPU, and Ferry can repair it only for arrays of \
             numbers or logicals",
            "reduce each component in a variable of its own",
        ));
    };
    let regions = module[declaration].regions.clone();
    let Item { outside: original, inside: copy, ty, .. } = item;

    let mut start = module.code_at(construct);
    let room = start.inline(module, &regions[ALLOCATE][0], &[], ty);
    let made = start.inline(module, &regions[INITIALISE][0], &[original, &room], ty);
    start.alias(copy, &made, ty);

    module.add_function(ROUTINE, PARAMETERS, None);
    let is_teams = module[construct].name == "omp.teams";
    let finish = |module: &mut Module| {
        let mut code = module.code_at(construct);
        let [original, private] = [original, copy].map(|it| descriptor(&mut code, it, ty));
        let (name, signature) = &combiner;
        let combine = code.value(&format!("fir.address_of(@{name}) : {signature}"));
        let combine = code.value(&format!("fir.convert {combine} : ({signature}) -> (() -> ())"));
        let flags = [is_teams, locks].map(|it| code.value(&format!("arith.constant {it}")));
        let arguments = format!("{original}, {private}, {combine}, {}", flags.join(", "));
        code.line(&format!("fir.call @{ROUTINE}({arguments}) : {PARAMETERS} -> ()"));
        if let Some(block) = regions[CLEAN_UP].first() {
            code.inline(module, block, &[copy], ty);
        }
        code
    };
    if is_teams || module[construct].name == "omp.parallel" {
        module.put_inside(construct, start);
        for end in Vec::from_iter(module.children(construct)) {
            if module[end].name == "omp.terminator" {
                let code = finish(module);
                module.put_before(end, code);
            }
        }
    } else {
        let (whole, code) = (module.outermost_wrapper(construct), finish(module));
        module.put_before(whole, start);
        module.put_after(whole, code);
    }
    Ok(())
}

fn descriptor(code: &mut Code, address: &str, ty: &str) -> String {
    let boxed = &ty["!fir.ref<".len()..ty.len() - 1];
    let loaded = code.value(&format!("fir.load {address} : {ty}"));
    code.value(&format!("fir.convert {loaded} : ({boxed}) -> !fir.box<none>"))
}

/// Makes a function of the heart of a reduction's combiner, which loads two elements and stores
/// over the first. Returns its name and type.
fn element_combiner(module: &mut Module, declaration: Id) -> Option<(String, String)> {
    let regions = &module[declaration].regions;
    let ([_], [_], [block]) = (&*regions[ALLOCATE], &*regions[INITIALISE], &*regions[COMBINE])
    else {
        return None;
    };
    let mut operations = &block.operations;
    while let Some(&inner) = operations.iter().find(|&&it| module[it].name == "fir.do_loop") {
        operations = &module[inner].entry().operations;
    }
    let loads_element = |&id: &Id| {
        module[id].name == "fir.load" && !module[id].result_type().starts_with("!fir.box<")
    };
    let heart =
        operations[operations.iter().position(loads_element)?..operations.len() - 1].to_vec();
    let &[first, second, .., store] = &*heart else { return None };
    let [left, right] = [first, second].map(|it| module[it].operands.first().cloned());
    let (left, right, element) = (left?, right?, module[first].result_type());
    let is_intrinsic = !element.starts_with('!') || element.starts_with("!fir.logical<");
    if !is_intrinsic || !loads_element(&second) || module[store].destination() != Some(&left) {
        return None;
    }

    let ty = module[first].operand_types()[0].to_owned();
    let name = format!("__ferry_combine_{}", module[declaration].text("sym_name")?);
    let mut body = module.code_at(declaration);
    body.copy(module, &heart, &[[&left, "%left", &ty], [&right, "%right", &ty]]);
    body.line("func.return");
    let at = module[declaration].location();
    let signature = format!("(%left: {ty} {at}, %right: {ty} {at})");
    module.add_function(&name, &signature, Some(body));
    Some((name, format!("({ty}, {ty}) -> ()")))
}
