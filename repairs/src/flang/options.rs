//! The faults that an option avoids.

use crate::{FrontEnd, Job, Repair, Step};

/// flang refuses `private` and `firstprivate` on `target`, although its support for them works.
pub const TARGET_PRIVATE: Repair = Repair {
    name: "target-private",
    front_end: FrontEnd::Flang,
    releases: &[22],
    steps: &[Step::Options(Job::Driver, &["-mmlir", "--enable-delayed-privatization-staging"])],
};

/// flang cannot pass complex numbers to a function on NVPTX, so it must divide them in line.
pub const COMPLEX_DIVISION: Repair = Repair {
    name: "complex-division",
    front_end: FrontEnd::Flang,
    releases: &[22],
    steps: &[Step::Options(Job::Nvptx, &["-complex-range=improved"])],
};

/// flang gives a region no function for workers, so OpenMPOpt crashes when it makes a generic
/// kernel's workers call their regions directly.
pub const GENERIC_LINK: Repair = Repair {
    name: "generic-link",
    front_end: FrontEnd::Flang,
    releases: &[22],
    steps: &[Step::Options(
        Job::DeviceLink,
        &["--plugin-opt=-openmp-opt-disable-state-machine-rewrite"],
    )],
};
