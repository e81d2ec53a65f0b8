//! Builds real OpenMP programs with `ferry cc`, runs them on each device, and checks what they do.
//!
//! - [`cases`] lists every run that the programs under `tests/programs` ask for in their comments.
//! - A [`Build`] makes one [`Binary`], once, and keeps it until its inputs change.
//! - [`Finish`] runs any command under a timeout. Its [`Outcome`] has the checks.
//!
//! A program that falls back to the host would pass most tests. So every binary is linked with a
//! witness of its launches, and [`Execution::finish`] fails unless they all ran on the device.

mod build;
mod case;
mod device;
mod directives;
mod discovery;
mod execution;
mod hardware;
mod manual;
mod outcome;
mod pattern;
mod process;

use std::env;
use std::path::PathBuf;
use std::process::Command;
use std::sync::LazyLock;

pub use build::{Build, build_once};
pub use case::Case;
pub use device::Device;
pub use discovery::{cases, cases_in};
pub use execution::{Binary, Execution, Launches};
use ferry_builder::{Prefix, Profile, Workspace};
pub use manual::Page;
pub use outcome::{Outcome, Status};
pub use pattern::Pattern;
pub use process::{Finish, TIMEOUT, command};

/// The installation under test. Under a plain `cargo test`, the first call builds it.
pub fn prefix() -> &'static Prefix {
    static PREFIX: LazyLock<Prefix> = LazyLock::new(|| match env::var_os("FERRY_TEST_PREFIX") {
        Some(root) => Prefix::new(root),
        None => ferry_builder::build(&Workspace::locate(), Profile::Dev)
            .unwrap_or_else(|error| panic!("cannot build Ferry: {error:#}")),
    });
    &PREFIX
}

/// `ferry <subcommand>`, as [`command`] sets it up.
pub fn ferry(subcommand: &str) -> Command {
    let mut ferry = command(prefix().ferry());
    ferry.arg(subcommand);
    ferry
}

/// The library of the stand-in driver in `package`, which cargo has built beside the running test.
pub fn stand_in(package: &str) -> std::io::Result<PathBuf> {
    Ok(env::current_exe()?.with_file_name(format!("lib{}.so", package.replace('-', "_"))))
}

/// Whether the tests that need a GPU vendor's tools or headers must be counted as skipped. A
/// `#[test]` function cannot decide that as it runs, and goes by the feature `no-vendor-tools`.
pub fn lacks_vendor_tools() -> bool {
    ferry_builder::setup::conda_client().is_none()
}

/// The path of a file in the source tree, such as `examples/jacobi.c`.
pub fn source_path(relative: &str) -> PathBuf {
    Workspace::locate().root().join(relative)
}

/// The folder of the test programs.
pub fn programs_folder() -> PathBuf {
    source_path("tests/programs")
}

/// Where binaries and compiled images are kept between test runs.
pub fn cache_folder() -> PathBuf {
    Workspace::locate().target().join("test-cache")
}
