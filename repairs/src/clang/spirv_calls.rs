//! For SPIR-V, clang gives a region's body C's calling convention, and calls it as a `spir_func`. The
//! optimiser takes such a call to be unreachable, and leaves an empty kernel.

use crate::{FrontEnd, Job, Repair, Step};

/// Intel's driver optimises the module anyway. The level only keeps clang from forbidding that.
pub const REPAIR: Repair = Repair {
    name: "spirv-calls",
    front_end: FrontEnd::Clang,
    releases: &[22],
    steps: &[Step::Options(Job::Spirv, &["-disable-llvm-passes", "-O2"])],
};
