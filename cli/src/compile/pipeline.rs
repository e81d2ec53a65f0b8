//! The optimisation passes of the device link.
//!
//! LLVM's own pipeline inlines once. That turns the runtime's call of a region's body into a direct
//! call, but with pointers where the body takes integers; by the time that is mended, nothing inlines
//! any more. The body then stays a call, and the runtime's state stays in shared memory. So we inline
//! the runtime, mend the calls and inline the bodies first.

use std::ffi::OsString;
use std::fs;
use std::io::Write;
use std::path::Path;

use anyhow::{Context, Result};
use tempfile::NamedTempFile;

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

    fn passes(self) -> String {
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

    /// The linker's option, in a response file in `folder`, because no shell would pass its
    /// punctuation through `$(ferry flags)`.
    pub fn linker_option(self, folder: &Path) -> Result<OsString> {
        let text = format!("--lto-newpm-passes={}\n", self.passes());
        let path = folder.join(format!("passes-{self:?}"));
        let write = || -> Result<()> {
            fs::create_dir_all(folder)?;
            let mut draft = NamedTempFile::new_in(folder)?;
            draft.write_all(text.as_bytes())?;
            Ok(draft.persist(&path).map(drop)?)
        };
        write().with_context(|| format!("cannot write {}", path.display()))?;
        Ok(OsString::from_iter(["@".as_ref(), path.as_os_str()]))
    }
}
