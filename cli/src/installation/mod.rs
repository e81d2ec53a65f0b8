//! Finds the libraries that belong to this `ferry`.

mod bundle;

use std::env;

use anyhow::{Context, Result};
use ferry_toolchain::{Prefix, SONAME};

/// The installation that the running command carries, or else the one that holds it.
pub fn locate() -> Result<Prefix> {
    let command = env::current_exe().context("cannot tell where `ferry` is installed")?;
    if let Some(bundle) = &bundle::BUNDLE {
        return bundle.install(&command);
    }
    let prefix = command.ancestors().nth(2).map(Prefix::new);
    prefix.filter(|prefix| prefix.host_library().exists()).with_context(|| {
        format!(
            "there is no ../lib/{SONAME} beside {}\n\
             help: move `bin` and `lib` together, or link to the command instead of copying it; \
             in a checkout, run `cargo xtask build` and use target/ferry/bin/ferry",
            command.display()
        )
    })
}
