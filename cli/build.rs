//! `cargo install` installs nothing but the command. So in a release build the command carries the
//! rest of an installation, which this script builds. `FERRY_BUNDLE` overrides that: `no`, `yes`, or
//! the folder of an installation to carry.

use std::fmt::Write;
use std::path::PathBuf;
use std::process::ExitCode;
use std::{env, fs};

use anyhow::{Context, Result};
use ferry_builder::{BUNDLE_VARIABLE, Fingerprint, Prefix, Workspace, files};

fn main() -> ExitCode {
    match write_bundle() {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            eprintln!("error: {error:#}");
            ExitCode::FAILURE
        }
    }
}

fn write_bundle() -> Result<()> {
    let out = PathBuf::from(env::var_os("OUT_DIR").context("cargo sets OUT_DIR")?);
    println!("cargo::rerun-if-env-changed={BUNDLE_VARIABLE}");
    let default = if env::var("PROFILE")? == "release" { "yes" } else { "no" };
    let choice = env::var_os(BUNDLE_VARIABLE).filter(|it| !it.is_empty()).unwrap_or(default.into());
    let bundle = match choice.to_str() {
        Some("no") => "None".into(),
        Some("yes") => describe(&build(out.join("target"))?)?,
        _ => {
            println!("cargo::rerun-if-changed={}", choice.display());
            describe(&Prefix::new(fs::canonicalize(choice).context(BUNDLE_VARIABLE)?))?
        }
    };
    files::write(&out.join("bundle.rs"), bundle)
}

fn build(target: PathBuf) -> Result<Prefix> {
    let workspace = Workspace::locate().with_target(target);
    let folders = ["abi", "device-rtl", "host-runtime", "package", "repairs"];
    for sources in folders.into_iter().chain(["Cargo.lock", "Cargo.toml"]) {
        println!("cargo::rerun-if-changed={}", workspace.root().join(sources).display());
    }
    ferry_builder::build_libraries(&workspace)
}

/// The Rust expression for `bundle::BUNDLE`.
fn describe(prefix: &Prefix) -> Result<String> {
    let (mut entries, mut content) = (String::new(), Fingerprint::default());
    for file in files::walk(prefix.root())?.into_iter().filter(|file| *file != prefix.ferry()) {
        let name = file.strip_prefix(prefix.root())?;
        content.text(name);
        if let Ok(target) = fs::read_link(&file) {
            writeln!(entries, "({name:?}, Entry::Link({target:?})),")?;
        } else {
            content.content(&file)?;
            writeln!(entries, "({name:?}, Entry::File(include_bytes!({file:?}))),")?;
        }
    }
    Ok(format!("Some(Bundle {{ hash: \"{:.12}\", entries: &[{entries}] }})", content.finish()))
}
