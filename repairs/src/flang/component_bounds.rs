//! For an array component whose lower bounds are not 1, flang makes a descriptor on the stack, and maps
//! that as if it lay in the structure. The mapping then reaches from the structure to the stack.
//!
//! The repair maps the component's own storage, as flang does where the bounds are 1.

use super::fir::{Clause, Id, Module};
use crate::{FrontEnd, Refusal, Repair, Step};

pub const REPAIR: Repair = Repair {
    name: "component-bounds",
    front_end: FrontEnd::Flang,
    releases: &[22],
    steps: &[Step::Fir(drop_descriptors)],
};

fn drop_descriptors(module: &mut Module) -> Result<(), Refusal> {
    for structure in module.all(&["omp.map.info"]) {
        while let Some((descriptor, data)) = false_member(module, structure) {
            map_data_in_place(module, descriptor, data);
            remove(module, structure, data);
        }
    }
    Ok(())
}

/// The mappings of such a descriptor and of its data. A real member's is of a pointer or an allocatable.
fn false_member(module: &Module, structure: Id) -> Option<(Id, Id)> {
    let members = module[structure].operands_of(Clause::Members).iter();
    let members = Vec::from_iter(members.filter_map(|it| module.producer(it)));
    let is_false = |&&id: &&Id| {
        module[id].property("var_type").is_some_and(|it| it.starts_with("!fir.box<!fir.array<"))
    };
    members.iter().filter(is_false).find_map(|&descriptor| {
        let is_data = |&&id: &&Id| {
            id != descriptor && module[id].operands[0] == module[descriptor].operands[0]
        };
        Some((descriptor, *members.iter().find(is_data)?))
    })
}

fn map_data_in_place(module: &mut Module, descriptor: Id, data: Id) {
    let (data, mut code) = (module[data].clone(), module.code_at(descriptor));
    let (pointer, types) = (data.range(Clause::DataPointer).start, data.operand_types());
    let address = code.value(&format!("fir.load {} : {}", data.operands[pointer], types[pointer]));
    let ty = &types[pointer]["!fir.llvm_ptr<".len()..types[pointer].len() - 1];
    let bounds = data.range(Clause::Bounds).map(|at| (&*data.operands[at], types[at]));
    module.put_before(descriptor, code);

    let mapping = module.edit(descriptor);
    mapping.set_first_operand(&address, ty);
    mapping.set_operands(Clause::Bounds, &Vec::from_iter(bounds));
    for key in ["var_type", "map_type", "mapper_id"] {
        mapping.set_property(key, data.property(key));
    }
}

/// Takes `member` out of its structure, and out of the directive.
fn remove(module: &mut Module, structure: Id, member: Id) {
    let name = module[member].results.clone();
    let place = |all: &[String]| all.iter().position(|it| *it == name);
    let index = place(module[structure].operands_of(Clause::Members)).expect("it is a member");
    module.edit(structure).remove_operand(Clause::Members, index);
    module.edit(structure).edit_list("members_index", |list| drop(list.remove(index)));

    let block = module[structure].parent.expect("it is in a function or a mapper");
    for directive in Vec::from_iter(module.children(block)) {
        match place(module[directive].operands_of(Clause::Map)) {
            Some(index) if module[directive].name == "omp.target" => {
                module.edit(directive).remove_item(Clause::Map, index);
            }
            Some(index) => module.edit(directive).remove_operand(Clause::Map, index),
            None => {}
        }
    }
}
