//! flang maps the components of a structure as one range. It takes the last of them to have its full size
//! even if it is a section, so the range can run past the structure's end into another variable.
//!
//! The repair adds that whole component as a further last member, which copies nothing.

use super::fir::{Clause, Id, Module, split_list};
use crate::{FrontEnd, Refusal, Repair, Step};

pub const REPAIR: Repair = Repair {
    name: "component-sections",
    front_end: FrontEnd::Flang,
    releases: &[22],
    steps: &[Step::Fir(end_at_component)],
};

/// Members are sorted by their paths, and this one is to come last.
const LAST_PATH: &str = "[1000000]";

/// Members are no parameters of a kernel, so the device's code can stay as it is.
fn end_at_component(module: &mut Module) -> Result<(), Refusal> {
    if module.is_for_device() {
        return Ok(());
    }
    let names = ["omp.target", "omp.target_data", "omp.target_enter_data", "omp.target_exit_data"];
    for directive in module.all(&names) {
        let mappings = module[directive].operands_of(Clause::Map).iter();
        for structure in Vec::from_iter(mappings.filter_map(|it| module.producer(it))) {
            if let Some(section) = last_section(module, structure) {
                add_whole(module, directive, structure, section);
            }
        }
    }
    Ok(())
}

/// The last member, if it is a section of an array that lies in the structure, and not the only member.
fn last_section(module: &Module, structure: Id) -> Option<Id> {
    let structure = &module[structure];
    let members = structure.operands_of(Clause::Members);
    let path = |text: &str| {
        Vec::from_iter(split_list(text.trim_matches(['[', ']'])).iter().map(|it| it.parse().ok()))
    };
    let paths = structure.list("members_index").into_iter().map(path);
    let (_, last): (Vec<Option<u32>>, _) = paths.zip(members).max()?;
    let (last, is_partial) = (module.producer(last)?, structure.property("partial_map")?);
    let is_section = !module[last].range(Clause::Bounds).is_empty()
        && module[last].range(Clause::DataPointer).is_empty();
    (is_partial == "true" && members.len() > 1 && is_section).then_some(last)
}

fn add_whole(module: &mut Module, directive: Id, structure: Id, section: Id) {
    let (mut whole, mut code) = (module[section].clone(), module.code_at(section));
    let kept = whole.map_flags().filter(|it| !["to", "from", "always"].contains(it));
    let flags = Vec::from_iter(kept).join("|");
    whole.map_by_reference(if flags.is_empty() { "storage" } else { &flags });
    whole.set_operands(Clause::Bounds, &[]);
    let ty = whole.result_type().to_owned();
    let name = code.add(whole);
    module.put_before(structure, code);
    module.edit(structure).add_operand(Clause::Members, &name, &ty);
    module.edit(structure).edit_list("members_index", |paths| paths.push(LAST_PATH.into()));
    module.edit(directive).add_mapping(&name, &ty);
}
