//! The first build on a machine, where both GPU targets want Rust's source at the same moment.

use std::os::unix::fs::PermissionsExt;
use std::process::Command;
use std::{env, fs, thread};

use ferry_builder::setup;

const RUSTC: &str = r#"#!/bin/sh
if [ "$1" = --print ]; then echo "$HOME"; else echo rustc 1.95.0; fi
"#;

/// Like the real one, it fails if another is at work, and its folder is there before its files.
const RUSTUP: &str = r#"#!/bin/sh
mkdir "$HOME/download" || exit 1
sleep 0.2
mkdir -p "$HOME/lib/rustlib/src/rust/library"
sleep 0.2
touch "$HOME/lib/rustlib/src/rust/library/core"
"#;

#[test]
fn rust_src_is_installed_once() {
    const INNER: &str = "FERRY_TEST_HAS_MOCK_RUSTUP";
    if env::var_os(INNER).is_some() {
        let wants = || assert!(setup::rust_src().unwrap().join("core").exists());
        return thread::scope(|scope| (0..2).for_each(|_| _ = scope.spawn(wants)));
    }
    let home = tempfile::tempdir().unwrap();
    for (name, script) in [("rustc", RUSTC), ("rustup", RUSTUP)] {
        fs::write(home.path().join(name), script).unwrap();
        fs::set_permissions(home.path().join(name), PermissionsExt::from_mode(0o755)).unwrap();
    }
    let mut inner = Command::new(env::current_exe().unwrap());
    inner.env_clear().env(INNER, "1").env("HOME", home.path());
    let output =
        inner.env("PATH", format!("{}:/usr/bin:/bin", home.path().display())).output().unwrap();
    let said = String::from_utf8_lossy(&[output.stdout, output.stderr].concat()).into_owned();
    assert!(output.status.success(), "{said}");
    assert!(home.path().join("download").exists());
}
