//! If a kernel uses an allocatable component of a structure that no clause names, flang maps only that component.
//! The kernel then reads and writes the others outside any mapping.

use super::fir::Module;
use crate::{FrontEnd, Refusal, Repair, Step};

pub const REPAIR: Repair = Repair {
    name: "implicit-structures",
    front_end: FrontEnd::Flang,
    releases: &[22],
    steps: &[Step::Fir(map_whole)],
};

fn map_whole(module: &mut Module) -> Result<(), Refusal> {
    for id in module.all(&["omp.map.info"]) {
        let mapping = &module[id];
        if mapping.property("partial_map") == Some("true")
            && mapping.map_flags().any(|it| it == "implicit")
        {
            module.edit(id).set_property("partial_map", Some("false"));
        }
    }
    Ok(())
}
