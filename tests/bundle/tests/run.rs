//! The bundle's script, on programs that crash and hang.

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::Path;

use anyhow::Result;
use ferry_builder::files;
use ferry_tests::{Finish, Status, command, source_path};
use serde_json::json;

#[test]
fn every_ending_gets_its_cell() -> Result<()> {
    let folder = tempfile::Builder::new().prefix("a bundle ").tempdir()?;
    let root = folder.path();
    files::copy(Path::new(env!("CARGO_BIN_EXE_ferry-bundle")), &root.join("bin/ferry-bundle"))?;
    files::copy(&source_path("tests/bundle/run"), &root.join("run"))?;
    let program = |name: &str, script: &str| {
        files::write(&root.join(name), format!("#!/bin/sh\n{script}\n")).unwrap();
        fs::set_permissions(root.join(name), fs::Permissions::from_mode(0o755)).unwrap();
        json!({"contender": "Aot", "path": name})
    };
    let test = |name: &str, script: &str| {
        let source =
            if name == "unified" { "#pragma omp requires unified_shared_memory" } else { "" };
        files::write(&root.join(format!("sources/topic/{name}.c")), source).unwrap();
        json!({"case": format!("topic/{name}::nvptx-O2"), "program": program(name, script)})
    };
    let plan = json!({
        "plugin": "cuda",
        "gpus": "sm_90",
        "tests": [
            test("hangs", "exec /bin/sleep 600"),
            test("crashes", "echo tr > $FERRY_TEST_WITNESS; kill -SEGV $$"),
            test("falls_back", "echo tf > $FERRY_TEST_WITNESS"),
            test("unified", "echo device 0 cannot reach ordinary host memory >&2; exit 1"),
            test("passes", "[ $FERRY_DEVICE = cuda ] && echo tr > $FERRY_TEST_WITNESS"),
        ],
        "benchmarks": [
            {"program": program("a", "exit 1"), "arguments": [], "rows": ["dot"], "unit": "ns"},
            {"program": program("b", "printf 'triad\\t%s' $1"), "arguments": ["7.5"], "rows": ["triad"], "unit": "ns"},
        ],
    });
    files::write(&root.join("plan.json"), plan.to_string())?;

    let mut run = command(root.join("run"));
    run.env_clear().current_dir("/").args(["--timeout", "5", "--log"]).arg(root.join("log"));
    run.finish()?.ended(Status::Code(1))?.stdout_has(&[
        r"^4 failures ",
        r"^\| tests: topic +\| 1/5 ",
        r"^\| topic/hangs::nvptx-O2 +\| HUNG ",
        r"^\| topic/crashes::nvptx-O2 +\| FAILED ",
        r"^\| topic/falls_back::nvptx-O2 +\| FAILED ",
        r"^\| dot \(ns\) +\| FAILED ",
        r"^\| triad \(ns\) +\| 7.5 ",
        r"^\| topic/unified::nvptx-O2 +\| skipped ",
    ])?;
    let log = fs::read_to_string(root.join("log"))?;
    assert!(log.contains("SIGSEGV"));
    assert!(log.rsplit("\n--- ").next().is_some_and(|last| last.starts_with("topic/unified")));

    // What the end of the whole run cuts short has not been shown to hang.
    let mut short = command(root.join("run"));
    short.args(["hangs", "--limit", "2", "--jobs", "1", "--log"]).arg(root.join("log"));
    short.finish()?.ended(Status::Code(1))?.stdout_has(&[r"^\| topic/hangs.* \| no time "])?;
    Ok(())
}
