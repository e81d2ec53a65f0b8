//! `ferry profile --baseline`.

use std::fs;

use anyhow::Result;
use ferry_tests::{Build, Device, Finish, Status, ferry};
use serde_json::Value;

use super::{HABITS, count, under_profiler};

#[test]
fn a_run_fails_if_it_does_more_than_its_baseline() -> Result<()> {
    let (build, folder) = (Build::new(HABITS, Device::Amdgpu), tempfile::tempdir()?);
    let (report, _) = count(&build)?;
    let path = folder.path().join("baseline.json");
    let against = |edit: &dyn Fn(&mut Value), options: &[&str]| {
        let mut baseline = report.clone();
        edit(&mut baseline);
        fs::write(&path, baseline.to_string())?;
        // The baseline has counts, which is what turns them on.
        under_profiler(&build, &[&["--baseline", &*path.to_string_lossy()], options].concat())?
            .finish()
    };
    let drop_first = |list: &'static str| {
        move |it: &mut Value| _ = it[list].as_array_mut().map(|it| it.remove(0))
    };
    against(&|_| {}, &["--tolerance", "0"])?
        .success()?
        .stderr_has(&[r"^ +(\d+ +){2}\+0.0%  Sectors$"])?;
    against(&drop_first("kernels"), &[])?.ended(Status::Code(1))?.stderr_has(&[
        r"^ +14 +15 +\+7.1%  Launches$",
        r"^ferry: error: launches grew by more than 5%: 1 more for the kernels of `\w+`$",
        "^ferry: error: sectors grew by more than 5%",
    ])?;
    against(&drop_first("kernels"), &["--tolerance", " 90 %"])?.success()?;
    let copies =
        against(&|it| it["transfers"] = Value::Array(Vec::new()), &["--tolerance", "0.5"])?;
    copies
        .ended(Status::Code(1))?
        .stderr_has(&["copied bytes grew by more than 50%: 2097152 more for `particles`"])?;
    let uncounted = against(&|_| {}, &["--counters=off"])?.ended(Status::Code(1))?;
    uncounted.stderr_has(&["has counts for gfx90a, and this run has none"])?;

    let idle = ferry("profile").arg("--baseline").arg(&path).args(["--", "true"]).finish()?;
    idle.ended(Status::Code(1))?.stderr_has(&["no kernel ran"])?;
    let missing =
        ferry("profile").args(["--baseline", "/nowhere", "--", "echo", "ran"]).finish()?;
    missing.ended(Status::Code(1))?.stdout_is("")?.stderr_has(&["cannot read /nowhere"]).map(drop)
}
