//! The harness notices what it is there to notice.

use std::time::Duration;

use anyhow::Result;
use ferry_tests::{Build, Device, Finish, Status, command, source_path};

#[test]
fn a_right_answer_from_the_host_fails() -> Result<()> {
    let binary = Build::new(source_path("examples/jacobi.c"), Device::Llvm).compile()?;
    binary.run()?.succeed()?;
    let error = binary.run()?.env("OMP_TARGET_OFFLOAD", "disabled").succeed().unwrap_err();
    assert!(error.to_string().starts_with("a target region fell back to the host"), "{error}");
    Ok(())
}

#[test]
fn a_hang_fails() {
    let error = command("sleep").arg("600").finish_within(Duration::from_millis(10)).unwrap_err();
    assert!(error.to_string().starts_with("still running"), "{error}");
}

#[test]
fn a_crash_is_not_a_reported_failure() -> Result<()> {
    let outcome = command("sh").args(["-c", "kill -SEGV $$"]).finish()?;
    assert!(outcome.ended(Status::Failure).is_err());
    Ok(())
}
