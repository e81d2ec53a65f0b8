//! The faults that an option avoids.

use crate::{FrontEnd, Job, Repair, Step};

/// flang's default is OpenMP 3.1, which has no offloading. The front end is told, not the driver, so
/// that the user's own choice wins wherever it stands on the command line.
pub const OPENMP_VERSION: Repair = Repair {
    name: "openmp-version",
    front_end: FrontEnd::Flang,
    releases: &[22],
    steps: &[Step::Options(Job::FrontEnd, &["-fopenmp-version=52"])],
};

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

/// OpenMPOpt cannot see the regions inside flang's `distribute` loops, and a region in a procedure
/// has no function for workers. So it must neither make workers call regions directly, nor run a
/// generic kernel on all threads, each of which would have its own copy of the procedure's variables.
pub const GENERIC_LINK: Repair = Repair {
    name: "generic-link",
    front_end: FrontEnd::Flang,
    releases: &[22],
    steps: &[
        Step::Options(
            Job::Gpu,
            &[
                "-mllvm",
                "-openmp-opt-disable-state-machine-rewrite",
                "-mllvm",
                "-openmp-opt-disable-spmdization",
            ],
        ),
        Step::Options(
            Job::DeviceLink,
            &[
                "--plugin-opt=-openmp-opt-disable-state-machine-rewrite",
                "--plugin-opt=-openmp-opt-disable-spmdization",
            ],
        ),
    ],
};
