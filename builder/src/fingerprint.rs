//! Skipping work whose inputs have not changed.

use std::ffi::OsStr;
use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::Path;

use anyhow::{Context, Result};
use twox_hash::XxHash3_128;

use crate::files;

/// A hash of everything that a step depends on.
#[derive(Clone, Default)]
pub struct Fingerprint(XxHash3_128);

impl Fingerprint {
    /// Adds a flag, name or other text.
    pub fn text(&mut self, text: impl AsRef<OsStr>) -> &mut Self {
        self.bytes(text.as_ref().as_encoded_bytes())
    }

    /// Adds the content of a file.
    pub fn content(&mut self, path: &Path) -> Result<&mut Self> {
        let content = fs::read(path).with_context(|| format!("cannot read {}", path.display()))?;
        Ok(self.bytes(&content))
    }

    /// Adds the path, size and time of a file that is too large to read on every run.
    pub fn metadata(&mut self, path: &Path) -> Result<&mut Self> {
        let file = fs::metadata(path).with_context(|| format!("cannot read {}", path.display()))?;
        Ok(self.text(path).text(format!("{} {} {}", file.len(), file.mtime(), file.mtime_nsec())))
    }

    /// The hash, as 32 hex digits.
    pub fn finish(&self) -> String {
        format!("{:032x}", self.0.finish_128())
    }

    /// Runs `make`, unless all `outputs` exist and `stamp` shows that these inputs made them.
    pub fn refresh(
        &self,
        stamp: &Path,
        outputs: &[&Path],
        make: impl FnOnce() -> Result<()>,
    ) -> Result<()> {
        let hash = self.finish();
        let unchanged = fs::read_to_string(stamp).is_ok_and(|recorded| recorded == hash);
        if unchanged && outputs.iter().all(|output| output.exists()) {
            return Ok(());
        }
        // A step that fails halfway must not leave the old stamp on new outputs.
        files::write(stamp, "")?;
        make()?;
        files::write(stamp, hash)
    }

    fn bytes(&mut self, bytes: &[u8]) -> &mut Self {
        self.0.write(&bytes.len().to_le_bytes());
        self.0.write(bytes);
        self
    }
}
