//! The faults of flang.

mod array_reduction;
mod character;
mod common_blocks;
mod component_bounds;
mod component_sections;
mod concurrent;
mod critical;
mod device_descriptors;
pub mod fir;
mod hidden_regions;
pub mod ieee_module;
mod implicit_structures;
mod kernel;
mod loop_barriers;
pub mod map_names;
pub(crate) mod mismatched_calls;
mod options;
mod schedules;
pub mod sections;
mod sequential_code;
mod simd_reduction;
pub(crate) mod stray_locations;
mod workers;

use crate::Repair;

pub(crate) const REPAIRS: &[&Repair] = &[
    &options::OPENMP_VERSION,
    &options::TARGET_PRIVATE,
    &options::COMPLEX_DIVISION,
    &options::GENERIC_LINK,
    &ieee_module::REPAIR,
    &map_names::REPAIR,
    &implicit_structures::REPAIR,
    &component_bounds::REPAIR,
    &sections::STEP,
    &sections::OFFSET,
    &sections::GLOBAL,
    // After the offsets, because it needs each array's extents.
    &sections::GAPS,
    &character::REPAIR,
    &concurrent::REPAIR,
    // After those two, which leave fewer variables to a team.
    &sequential_code::REPAIR,
    &array_reduction::REPAIR,
    &schedules::REPAIR,
    &critical::REPAIR,
    &loop_barriers::REPAIR,
    // After all that read mappings, as they cannot follow new code.
    &common_blocks::REPAIR,
    &component_sections::REPAIR,
    &device_descriptors::REPAIR,
    // After every kernel has its final mode.
    &workers::REPAIR,
    &hidden_regions::REPAIR,
    &stray_locations::REPAIR,
    &mismatched_calls::REPAIR,
    &simd_reduction::REPAIR,
];
