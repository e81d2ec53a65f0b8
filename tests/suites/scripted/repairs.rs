//! Each repair is still needed: a test program that passes with it fails without it.

use std::fs;

use anyhow::{Context, Result, ensure};
use ferry_tests::source_path;
use ferry_toolchain::llvm::Release;

/// Makes a test for each repair and its case, and the list of those repairs.
macro_rules! needed {
    ($($repair:ident $(in $release:literal)?: $case:literal,)*) => {
        const SHOWN: &[&str] = &[$(stringify!($repair)),*];
        $(#[test]
        #[ignore = "it tests the compilers more than Ferry, so only `.ci/run` asks for it"]
        fn $repair() -> Result<()> {
            fails_without(&stringify!($repair).replace('_', "-"), $case, None$(.or(Some(Release($release))))?)
        })*
    };
}

needed! {
    debug_aliasing: "repairs/debug_information::amdgpu-O2::critical",
    chunk_reductions: "repairs/chunk_reductions::amdgpu-O2::debug",
    chunk_loops: "repairs/chunk_loops::amdgpu-O2",
    spmd_heap: "device/full_grid::amdgpu-O2::small-heap",
    spmd_team_variables: "repairs/team_variables::amdgpu-O2::plain",
    copyprivate_sizes: "device/full_grid::amdgpu-O2::small-heap",
    local_statics: "repairs/local_statics::nvptx-O2",
    maths_outputs: "repairs/maths_outputs::nvptx-O2",
    thread_forwarding: "repairs/broadcast::amdgpu-O2",
    complex_results: "device/library::amdgpu-O2::values",
    implied_maps: "repairs/directives::amdgpu-O2::last-values",
    teams_loop: "repairs/directives::amdgpu-O2::teams-loop",
    strided_update: "host/strided::host-O2::variable-steps",
    section_descriptor: "host/strided::host-O2::with-offsets",
    indirect_calls: "host/indirect::amdgpu-O2::in-data",
    target_private: "repairs/flang_options::amdgpu-O2",
    complex_division: "repairs/flang_options::nvptx-O2",
    ieee_module: "repairs/flang_options::nvptx-O2",
    map_names: "repairs/flang_options::amdgpu-O2",
    mismatched_calls: "fortran/data::amdgpu-O2",
    generic_link: "fortran/sequential_code::amdgpu-O2",
    simd_reduction: "fortran/nested_reductions::amdgpu-O2::openmp-4.5",
    openmp_version: "fortran/openmp_version::amdgpu-O2::default",
    array_reduction: "fortran/array_reduction::amdgpu-O2",
    concurrent_results: "fortran/doconc_reduce::amdgpu-O2",
    sequential_code: "fortran/sequential_code::amdgpu-O2",
    generic_workers: "fortran/sequential_code::amdgpu-O2",
    hidden_regions: "fortran/sequential_code::amdgpu-O2",
    section_offset: "fortran/sections::amdgpu-O2",
    section_gaps: "fortran/sections::amdgpu-O2",
    character_mapping: "fortran/character::amdgpu-O2::default",
    schedules: "fortran/schedules::amdgpu-O2",
    stray_locations: "fortran/rare_reductions::nvptx-O2",
    row_pointers: "repairs/row_pointers::amdgpu-O2::values",
    global_sections: "fortran/global_sections::amdgpu-O2",
    component_bounds: "fortran/component_bounds::amdgpu-O2",
    critical_turns: "fortran/critical::amdgpu-O2::turns",
    component_sections: "fortran/components_in_part::amdgpu-O2",
    loop_barriers: "fortran/loop_barriers::amdgpu-O2",
    stack_captures: "repairs/stack_captures::amdgpu-O2::teams-loop",
    common_blocks: "fortran/common_blocks::amdgpu-O2",
    task_regions: "repairs/stack_captures::amdgpu-O2::tasks",
    odd_reductions: "repairs/odd_reductions::amdgpu-O2",
    simd_arrays: "repairs/simd_arrays::amdgpu-O2",
    implicit_structures: "fortran/implicit_structure::amdgpu-O2",
    device_descriptors: "fortran/device_addresses::amdgpu-O2",
    pointer_regions: "repairs/pointer_regions::amdgpu-O2",
    allocated_locals: "repairs/allocated_locals::amdgpu-O2",
    helper_locations in 21: "repairs/odd_reductions::amdgpu-O2",
    call_locations in 23: "debug/failures::amdgpu-O2::assert",
    converted_reductions in 23: "repairs/converted_reductions::nvptx-O2",
    fused_loops in 23: "repairs/stack_captures::amdgpu-O2::teams-loop",
    static_variables: "cuda/runtime::amdgpu-O2::symbols",
}

/// The suite `amd_and_intel` shows the first, with Intel's compiler, `check` the second,
/// `releases` the last, and `compiler` the others.
const SHOWN_ELSEWHERE: &[&str] =
    &["spirv_calls", "atomic_ordering", "section_step", "last_indices", "conditional_values"];

fn fails_without(repair: &str, name: &str, release: Option<Release>) -> Result<()> {
    let found = ferry_tests::cases()?.into_iter().find(|case| case.name == name);
    let mut case = found.with_context(|| format!("there is no case {name}"))?;
    case.build.release = release;
    case.run()?;
    case.build.skipped_repairs = repair.into();
    case.variables.push((ferry_repairs::SKIP_VARIABLE.into(), repair.into()));
    ensure!(case.run().is_err(), "{name} passes without the repair {repair}");
    Ok(())
}

#[test]
fn every_repair_has_a_test_and_a_row_in_the_manual() -> Result<()> {
    let manual = fs::read_to_string(source_path("docs/compiler-repairs.md"))?;
    let rows = manual.lines().filter_map(|line| line.strip_prefix("| `")?.split('`').next());
    let sorted = |names: &mut dyn Iterator<Item = &str>| {
        let mut names = Vec::from_iter(names.map(|name| name.replace('_', "-")));
        names.sort();
        names
    };
    let repairs = sorted(&mut ferry_repairs::all().map(|repair| repair.name));
    assert_eq!(repairs, sorted(&mut SHOWN.iter().chain(SHOWN_ELSEWHERE).copied()));
    assert_eq!(repairs, sorted(&mut { rows }));
    Ok(())
}
