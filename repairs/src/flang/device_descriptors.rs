//! Inside `use_device_addr`, the host reads an array's descriptor from the device's memory, which is a crash beside
//! a card. For an array of assumed shape, that descriptor also holds the host's address.
//!
//! So the clause gets just the address of the data, and the region a copy of the descriptor on the host.

use super::fir::{Clause, Id, Item, Module};
use crate::{FrontEnd, Refusal, Repair, Step};

pub const REPAIR: Repair = Repair {
    name: "device-descriptors",
    front_end: FrontEnd::Flang,
    releases: &[22],
    steps: &[Step::Fir(copy_descriptors)],
};

const BYTES: &str = "!fir.ref<i8>";

fn copy_descriptors(module: &mut Module) -> Result<(), Refusal> {
    if module.is_for_device() {
        return Ok(());
    }
    for region in module.all(&["omp.target_data"]) {
        let mut members = Vec::new();
        for item in module[region].items(Clause::DeviceAddress) {
            let Some(mapping) = module.producer(&item.outside) else { continue };
            let ty = module[mapping].operand_types()[0];
            let descriptor = ty.strip_prefix("!fir.ref<").and_then(|it| it.strip_suffix('>'));
            let descriptor = descriptor
                .filter(|it| it.starts_with("!fir.box<") || it.starts_with("!fir.class<"))
                .filter(|_| module[mapping].operands_of(Clause::DataPointer).is_empty());
            if let Some(descriptor) = descriptor.map(str::to_owned) {
                members.extend_from_slice(module[mapping].operands_of(Clause::Members));
                replace(module, region, &item, mapping, &descriptor);
            }
        }
        for item in module[region].items(Clause::DeviceAddress).iter().rev() {
            if members.contains(&item.outside) {
                module.edit(region).remove_item(Clause::DeviceAddress, item.index);
            }
        }
    }
    Ok(())
}

/// The address is read and written as LLVM's pointer, of which the optimiser assumes no type.
fn replace(module: &mut Module, region: Id, item: &Item, mapping: Id, descriptor: &str) {
    let (original, place) =
        (module[mapping].operands[0].clone(), format!("!fir.ref<{descriptor}>"));
    let name = module[mapping].text("name").unwrap_or_default().to_owned();
    let mut code = module.code_at(mapping);
    let copy = code.value(&format!("fir.alloca {descriptor}"));
    let slot = code.value(&format!("fir.convert {copy} : ({place}) -> !llvm.ptr"));
    let value = code.value(&format!("fir.load {original} : {place}"));
    code.line(&format!("fir.store {value} to {copy} : {place}"));
    let host = code.value(&format!("llvm.load {slot} : !llvm.ptr -> !llvm.ptr"));
    let host = code.value(&format!("fir.convert {host} : (!llvm.ptr) -> {BYTES}"));
    let lookup = code.value(&format!(
        "omp.map.info var_ptr({host} : {BYTES}, i8) map_clauses(return_param) capture(ByRef) \
         -> {BYTES} {{name = \"{name}\"}}"
    ));
    module.put_before(region, code);

    let (device, inside) =
        module.edit(region).replace_item(Clause::DeviceAddress, item, &lookup, BYTES);
    let mut code = module.code_at(region);
    let device = code.value(&format!("fir.convert {device} : ({BYTES}) -> !llvm.ptr"));
    code.line(&format!("llvm.store {device}, {slot} : !llvm.ptr, !llvm.ptr"));
    if inside.starts_with("!fir.ref<") {
        code.alias(&item.inside, &copy, &place);
    } else {
        code.line(&format!("{} = fir.load {copy} : {place}", item.inside));
    }
    module.put_inside(region, code);
}
