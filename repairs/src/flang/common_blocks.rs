//! The address of a variable in a common block, or in an `equivalence`, is a constant. flang is to replace
//! it in a kernel by the kernel's parameter, but misses each use that it has folded into another constant.
//!
//! The device never runs the code around a kernel. So there, any address that is no constant will do.

use super::fir::{Clause, Id, Module};
use crate::{FrontEnd, Refusal, Repair, Step};

pub const REPAIR: Repair = Repair {
    name: "common-blocks",
    front_end: FrontEnd::Flang,
    releases: &[22],
    steps: &[Step::Fir(hide_addresses)],
};

fn hide_addresses(module: &mut Module) -> Result<(), Refusal> {
    if !module.is_for_device() {
        return Ok(());
    }
    for target in module.all(&["omp.target"]) {
        let mappings = module[target].operands_of(Clause::Map).iter();
        for mapping in Vec::from_iter(mappings.filter_map(|it| module.producer(it))) {
            if is_in_block(module, mapping) {
                let mut code = module.code_at(mapping);
                let (byte, ty) = (code.value("fir.alloca i8"), module[mapping].operand_types()[0]);
                let address = code.value(&format!("fir.convert {byte} : (!fir.ref<i8>) -> {ty}"));
                module.put_before(mapping, code);
                module.edit(mapping).operands[0] = address;
            }
        }
    }
    Ok(())
}

/// A block that is `declare target` has the same constants on the device, so there nothing is missed.
fn is_in_block(module: &Module, mapping: Id) -> bool {
    let address = &module[mapping].operands[0];
    let declared = module.producer(address).filter(|&it| module[it].name == "hlfir.declare");
    let source = declared.and_then(|it| module.producer(&module[it].operands[0]));
    source.is_some_and(|it| module[it].name != "fir.address_of")
        && module.global(address).is_some_and(|it| it.attribute("omp.declare_target").is_none())
}
