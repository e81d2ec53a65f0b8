//! Array sections in `map` and `target update`.

use super::fir::{Clause, Code, Id, Module};
use crate::{Compiler, FrontEnd, Refusal, Repair, Step};

/// flang finds the start of a section from the array's extents. But it takes the extent to be 1
/// wherever the section has a single subscript, as in `a(:, j, k)`.
pub const OFFSET: Repair = Repair {
    name: "section-offset",
    front_end: FrontEnd::Flang,
    releases: &[22],
    steps: &[Step::Fir(restore_extents)],
};

/// flang takes every section of a `declare target` array to start where the array does.
pub const GLOBAL: Repair = Repair {
    name: "global-sections",
    front_end: FrontEnd::Flang,
    releases: &[22],
    steps: &[Step::Fir(hide_globals)],
};

/// flang updates a section such as `a(1:2, :)` as if its elements lay side by side.
pub const GAPS: Repair = Repair {
    name: "section-gaps",
    front_end: FrontEnd::Flang,
    releases: &[22],
    steps: &[Step::Fir(update_each_run)],
};

/// flang calls a section's step an error, and then compiles the program without the section.
pub const STEP: Repair =
    Repair { name: "section-step", front_end: FrontEnd::Flang, releases: &[22], steps: &[] };

/// Refuses the section that flang's `messages` complain of. Nothing of it is left in the IR.
pub fn refuse_step(messages: &str, compiler: Compiler) -> Result<(), Refusal> {
    let place = |line: &str| {
        let (start, _) = line.split_once("): stride cannot be specified")?;
        let (file, position) = start.split_once("loc(\"")?.1.rsplit_once("\":")?;
        Some((file.to_owned(), position.split(':').next()?.parse().ok()?))
    };
    match messages.lines().find_map(place).filter(|_| STEP.is_needed_by(compiler)) {
        None => Ok(()),
        Some((file, line)) => Err(Refusal {
            file,
            line,
            cause: "flang drops the bounds and step of this array section, and would copy other \
                    elements than it names"
                .into(),
            remedy: "name a section without a step, or update its elements in a loop".into(),
        }),
    }
}

// The operands of `omp.map.bounds`. The first two count from zero.
const LOWER: usize = 0;
const UPPER: usize = 1;
const EXTENT: usize = 2;
const STRIDE: usize = 3;

const BOUNDS_TYPE: &str = "!omp.map_bounds_ty";

/// The bounds of each dimension of a mapping, if there are several.
fn dimensions(module: &Module, mapping: Id) -> Vec<Id> {
    let bounds = module[mapping].operands_of(Clause::Bounds);
    let all = bounds.iter().filter_map(|it| module.producer(it)).filter(|_| bounds.len() > 1);
    all.collect()
}

fn is_single_subscript(module: &Module, bounds: Id) -> bool {
    module[bounds].operands[LOWER] == module[bounds].operands[UPPER]
}

fn restore_extents(module: &mut Module) -> Result<(), Refusal> {
    if module.is_for_device() {
        return Ok(());
    }
    for mapping in module.all(&["omp.map.info"]) {
        let mut dimensions = dimensions(module, mapping);
        // No offset depends on the last extent, and an assumed-size array has none.
        dimensions.pop();
        for (dimension, bounds) in dimensions.into_iter().enumerate() {
            if is_single_subscript(module, bounds) {
                let mut code = module.code_at(bounds);
                let extent =
                    extent(module, &mut code, mapping, bounds, dimension).ok_or_else(|| {
                        let cause = "flang maps this array section at the wrong offset";
                        module.refuse(mapping, cause, "write each single subscript `i` as `i:i`")
                    })?;
                module.put_before(bounds, code);
                module.edit(bounds).operands[EXTENT] = extent;
            }
        }
    }
    Ok(())
}

/// The array's own extent: from its descriptor, its type, or its declaration.
fn extent(module: &Module, code: &mut Code, mapping: Id, bounds: Id, at: usize) -> Option<String> {
    let stride = &module[bounds].operands[STRIDE];
    if module.producer(stride).is_some_and(|it| module[it].name == "fir.box_dims") {
        return Some(format!("{}#1", stride.strip_suffix("#2")?));
    }
    let (_, shape) = module[mapping].operand_types()[0].split_once("!fir.array<")?;
    if let Ok(extent) = shape.split('x').nth(at)?.parse() {
        return Some(code.constant(extent));
    }
    let declaration = &module[module.producer(&module[mapping].operands[0])?];
    let shape = &module[module.producer(declaration.operands.get(1)?)?];
    match &*shape.name {
        "fir.shape" => shape.operands.get(at).cloned(),
        "fir.shape_shift" => shape.operands.get(2 * at + 1).cloned(),
        _ => None,
    }
}

/// Makes flang map such an array as it does any other, which the runtime then finds present. That gives
/// a kernel another parameter, so the device's code changes too.
fn hide_globals(module: &mut Module) -> Result<(), Refusal> {
    for mapping in module.all(&["omp.map.info"]) {
        let Some(kind) = declared_target(module, mapping) else { continue };
        let bounds = module[mapping].operands_of(Clause::Bounds).iter();
        let mut bounds = bounds.filter_map(|it| module.producer(it));
        if kind.contains("(link)") {
            // Procedures reach it through a pointer that only flang's own mapping sets.
            if bounds.all(|it| is_constant(module, &module[it].operands[LOWER], "0")) {
                continue;
            }
            let cause = "flang maps this section of a `link` array at the wrong offset";
            return Err(module.refuse(mapping, cause, "map the whole array"));
        } else if bounds.all(|it| is_whole(module, it)) {
            continue;
        }
        let (mut code, address) = (module.code_at(mapping), &module[mapping].operands[0]);
        let ty = module[mapping].operand_types()[0];
        let number = code.value(&format!("fir.convert {address} : ({ty}) -> i64"));
        let hidden = code.value(&format!("llvm.inttoptr {number} : i64 to !llvm.ptr"));
        let hidden = code.value(&format!("fir.convert {hidden} : (!llvm.ptr) -> {ty}"));
        module.put_before(mapping, code);
        module.edit(mapping).operands[0] = hidden;
    }
    Ok(())
}

/// How the variable of `mapping` is `declare target`, if it is an array without a descriptor.
fn declared_target(module: &Module, mapping: Id) -> Option<&str> {
    let global = module.global(&module[mapping].operands[0])?;
    global.property("type").filter(|it| it.starts_with("!fir.array<"))?;
    global.attribute("omp.declare_target")
}

fn update_each_run(module: &mut Module) -> Result<(), Refusal> {
    if module.is_for_device() {
        return Ok(());
    }
    for update in module.all(&["omp.target_update"]) {
        for operand in module[update].operands_of(Clause::Map).to_vec() {
            let mapping = module.producer(&operand).filter(|&it| may_have_gaps(module, it));
            mapping.into_iter().for_each(|mapping| split(module, update, mapping));
        }
    }
    Ok(())
}

fn is_constant(module: &Module, value: &str, number: &str) -> bool {
    let value = module.producer(value).and_then(|it| module[it].property("value"));
    value.and_then(|it| it.split(' ').next()) == Some(number)
}

fn is_whole(module: &Module, bounds: Id) -> bool {
    let operands = &module[bounds].operands;
    let upper = module.producer(&operands[UPPER]).map(|it| &module[it]);
    is_constant(module, &operands[LOWER], "0")
        && upper.is_some_and(|it| {
            it.name == "arith.subi"
                && it.operands[0] == operands[EXTENT]
                && is_constant(module, &it.operands[1], "1")
        })
}

fn may_have_gaps(module: &Module, mapping: Id) -> bool {
    let dimensions = dimensions(module, mapping).into_iter();
    let mut later = dimensions.skip_while(|&it| is_whole(module, it)).skip(1);
    later.any(|it| !is_single_subscript(module, it))
}

/// Leaves `update` with the section's first run of adjacent elements, and adds a loop for the others.
fn split(module: &mut Module, update: Id, mapping: Id) {
    let mut code = module.code_at(mapping);
    let (zero, one) = (code.constant(0), code.constant(1));
    // Once a dimension is not whole, each later subscript starts a run.
    let mut is_broken = code.value("arith.constant false");
    let (mut runs, mut firsts, mut names) = (one.clone(), Vec::new(), Vec::new());
    for bounds in dimensions(module, mapping) {
        let mut first = module[bounds].clone();
        let [lower, upper, extent] = [LOWER, UPPER, EXTENT].map(|it| first.operands[it].clone());
        let span = code.index("subi", &upper, &lower);
        let count = code.index("addi", &span, &one);
        let count = code.index("maxsi", &count, &zero);
        let steps = code.value(&format!("arith.select {is_broken}, {count}, {one} : index"));
        runs = code.index("muli", &runs, &steps);
        let least = code.index("minsi", &lower, &upper);
        first.operands[UPPER] =
            code.value(&format!("arith.select {is_broken}, {least}, {upper} : index"));
        let is_part = code.value(&format!("arith.cmpi ne, {count}, {extent} : index"));
        is_broken = code.value(&format!("arith.ori {is_broken}, {is_part} : i1"));
        names.push(code.add(first.clone()));
        firsts.push((first, steps));
    }
    module.put_before(mapping, code);
    let range = module[mapping].range(Clause::Bounds);
    module.edit(mapping).operands.splice(range, names);

    let mut code = module.code_at(update);
    let mut data = module[mapping].clone();
    // The first update has seen to any descriptor, so the others name only the data.
    if let Some(at) = data.range(Clause::DataPointer).next() {
        let ty = data.operand_types()[at].to_owned();
        let address = code.value(&format!("fir.load {} : {ty}", data.operands[at]));
        data.set_operands(Clause::DataPointer, &[]);
        data.set_first_operand(&address, &ty["!fir.llvm_ptr<".len()..ty.len() - 1]);
    }
    data.set_operands(Clause::Members, &[]);
    data.set_property("members_index", None);
    let last = code.index("subi", &runs, &one);
    code.repeat(&one, &last, |code, run| {
        let (mut rest, mut names) = (run.to_owned(), Vec::new());
        for (mut bounds, steps) in firsts {
            let step = code.index("remui", &rest, &steps);
            rest = code.index("divui", &rest, &steps);
            for end in [LOWER, UPPER] {
                bounds.operands[end] = code.index("addi", &bounds.operands[end], &step);
            }
            names.push(code.add(bounds));
        }
        data.set_operands(
            Clause::Bounds,
            &Vec::from_iter(names.iter().map(|it| (&**it, BOUNDS_TYPE))),
        );
        let (ty, mut again) = (data.result_type().to_owned(), module[update].clone());
        again.set_operands(Clause::Map, &[(&code.add(data), &ty)]);
        code.add(again);
    });
    module.put_after(update, code);
}
