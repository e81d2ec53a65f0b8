//! The faults of flang.

pub mod ieee_module;
pub mod map_names;
mod mismatched_calls;
mod options;
mod simd_reduction;

use crate::Repair;

pub(crate) const REPAIRS: &[&Repair] = &[
    &options::TARGET_PRIVATE,
    &options::COMPLEX_DIVISION,
    &options::GENERIC_LINK,
    &ieee_module::REPAIR,
    &map_names::REPAIR,
    &mismatched_calls::REPAIR,
    &simd_reduction::REPAIR,
];
