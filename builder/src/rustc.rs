//! The device runtime ships as bitcode, and LLVM cannot read the bitcode of a later release.

use std::env;
use std::process::Command;

use anyhow::{Context, Result, ensure};
use ferry_toolchain::llvm::MAJOR_VERSION;

use crate::Run;

/// The compiler that cargo uses.
pub fn command() -> Command {
    Command::new(env::var_os("RUSTC").unwrap_or("rustc".into()))
}

/// Fails if clang could not read what that compiler writes.
pub fn check_llvm() -> Result<()> {
    check_banner(&banner()?)
}

/// What that compiler says of its version.
pub(crate) fn banner() -> Result<String> {
    command().arg("-vV").read()
}

pub(crate) fn llvm_major(banner: &str) -> Result<u32> {
    let version = banner.lines().find_map(|line| line.strip_prefix("LLVM version: "));
    let major = version.and_then(|version| version.split('.').next()?.parse().ok());
    major.context("`rustc -vV` names no LLVM version")
}

fn check_banner(banner: &str) -> Result<()> {
    const SUITABLE: &str = env!("CARGO_PKG_RUST_VERSION");
    let major = llvm_major(banner)?;
    ensure!(
        major <= MAJOR_VERSION,
        "this rustc uses LLVM {major}, whose bitcode clang {MAJOR_VERSION} cannot read\n\
         help: run `rustup toolchain install {SUITABLE}`, then repeat the command as \
         `cargo +{SUITABLE} ...`"
    );
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_newer_llvm_is_refused_with_the_remedy() {
        check_banner("rustc 1.95.0\nLLVM version: 22.1.2").unwrap();
        let error = check_banner("rustc 1.99.0\nLLVM version: 23.1.0").unwrap_err().to_string();
        assert!(error.contains("LLVM 23") && error.contains("toolchain install 1.95"), "{error}");
    }
}
