//! The optimisation passes of the device link.
//!
//! LLVM's own pipeline inlines once. That turns the runtime's call of a region's body into a direct
//! call, but with pointers where the body takes integers; by the time that is fixed, nothing inlines
//! any more. The body then stays a call, and the runtime's state stays in shared memory. So we inline
//! the runtime, fix the calls and inline the bodies first.

use std::ffi::OsString;
use std::path::Path;

use anyhow::Result;
use ferry_builder::files;

use super::response;

/// Turns off the loop vectoriser, and the warning that a `simd` loop was not vectorised.
///
/// At the link it finds next to nothing that compiling has left, and remarks on each `simd` directive.
pub const NO_VECTOR_LOOPS: &str = "-opt-disable=loop-vectorize,transform-warning";

/// Starts the linker's option that names them.
pub const PASSES: &str = "--lto-newpm-passes=";

/// What `-O` asks of the link.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Level {
    O0,
    O1,
    #[default]
    O2,
    O3,
}

impl Level {
    /// Reads what follows `-O`, as the driver does.
    pub fn parse(text: &[u8]) -> Self {
        match text {
            b"0" => Self::O0,
            b"" | b"1" | b"g" => Self::O1,
            b"3" | b"4" | b"fast" => Self::O3,
            _ => Self::O2,
        }
    }

    pub fn passes(self) -> String {
        // OpenMPOpt comes first: it adds calls to functions that are unused until then.
        let first = match self {
            Self::O0 => "globaldce",
            _ => {
                "openmp-opt-postlink,globaldce,always-inline,\
                 function(instcombine<no-verify-fixpoint>),always-inline"
            }
        };
        format!("{first},lto<{self:?}>")
    }

    /// Clang expands the file after one `-Xlinker`, so the second option brings its own.
    fn linker_options(self) -> String {
        format!("{PASSES}{}\n-Xlinker --plugin-opt={NO_VECTOR_LOOPS}\n", self.passes())
    }

    /// The linker's options, in a response file in `folder`, because no shell would pass their
    /// punctuation through `$(ferry flags)`.
    pub fn linker_option(self, folder: &Path) -> Result<OsString> {
        let path = folder.join(format!("passes-{self:?}"));
        files::write(&path, self.linker_options())?;
        Ok(response::naming(&path))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn pkg_config_links_with_the_default_passes() {
        let installed = include_str!("../../../package/lib/ferry/device-link.rsp");
        assert_eq!(installed, Level::default().linker_options());
    }
}
