//! The faults of clang.

mod allocated_locals;
mod atomic_ordering;
mod chunk_loops;
mod chunk_reductions;
mod converted_reductions;
mod copyprivate_sizes;
mod debug_aliasing;
mod flow;
mod indirect_calls;
mod local_statics;
mod maths_outputs;
pub(crate) mod odd_reductions;
mod pointer_regions;
pub(crate) mod regions;
pub mod section_descriptor;
mod simd_arrays;
pub mod source;
mod spirv_calls;
mod spmd_heap;
mod spmd_team_variables;
mod stack_captures;
mod static_variables;
mod task_regions;
mod thread_forwarding;

use crate::Repair;

pub(crate) const REPAIRS: &[&Repair] = &[
    &debug_aliasing::REPAIR,
    &crate::flang::stray_locations::HELPER_LOCATIONS,
    &crate::flang::stray_locations::CALL_LOCATIONS,
    // Before all that look for variables on a stack.
    &allocated_locals::REPAIR,
    &stack_captures::REPAIR,
    &task_regions::REPAIR,
    &pointer_regions::REPAIR,
    &source::strided_update::REPAIR,
    &source::implied_maps::REPAIR,
    &source::teams_loop::REPAIR,
    &source::fused_loops::REPAIR,
    &source::row_pointers::REPAIR,
    &source::last_indices::REPAIR,
    &source::conditional_values::REPAIR,
    &section_descriptor::REPAIR,
    &spirv_calls::REPAIR,
    &indirect_calls::REPAIR,
    &local_statics::REPAIR,
    &maths_outputs::REPAIR,
    // The third of these reads what the first two leave.
    &chunk_reductions::REPAIR,
    &spmd_heap::REPAIR,
    &spmd_team_variables::REPAIR,
    &chunk_loops::REPAIR,
    &converted_reductions::REPAIR,
    &copyprivate_sizes::REPAIR,
    &odd_reductions::REPAIR,
    &simd_arrays::REPAIR,
    &thread_forwarding::REPAIR,
    &atomic_ordering::REPAIR,
    &static_variables::REPAIR,
    &crate::flang::mismatched_calls::COMPLEX_RESULTS,
];

/// With full debug information, clang moves the body of each region into a function of its own, whose
/// name ends like this. A second region in the same function adds a number.
fn is_debug_body(name: &str) -> bool {
    name.trim_end_matches(|c: char| c.is_ascii_digit() || c == '.').ends_with("_debug__")
}
