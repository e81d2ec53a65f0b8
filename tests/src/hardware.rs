//! What the suites and the bundle for real GPUs need of a build.

use std::path::PathBuf;

use anyhow::Result;
use ferry_builder::files;

use crate::{Binary, Build};

impl Build {
    /// The same build for `gpus`, such as `sm_80,sm_90`, in place of any that it names.
    pub fn for_gpus(&self, gpus: &str) -> Self {
        let mut build = self.clone();
        build.flags.retain(|flag| !flag.starts_with("--offload-arch"));
        build.flags([format!("--offload-arch={gpus}")])
    }
}

impl Binary {
    /// The executable and its own libraries.
    pub fn files(&self) -> Result<Vec<PathBuf>> {
        let mut found = files::walk(&self.path.with_file_name(""))?;
        found.retain(|file| *file == self.path || file.extension().is_some_and(|end| end == "so"));
        Ok(found)
    }
}
