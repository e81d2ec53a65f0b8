//! `ferry cc` on the command lines that build systems write.

use anyhow::Result;
use ferry_builder::files;
use ferry_tests::{Finish, Outcome, command, prefix, source_path};
use ferry_toolchain::llvm;

/// Runs `script` in a copy of the example project, with `ferry` on `PATH`.
fn in_project(script: &str) -> Result<Outcome> {
    let folder = tempfile::tempdir()?;
    files::copy_tree(&source_path("examples/project"), folder.path())?;
    let path = format!("{}:{}", prefix().bin().display(), std::env::var("PATH")?);
    let mut shell = command("sh");
    shell.args(["-ec", script]).current_dir(folder.path()).env("PATH", path);
    shell.env("CLANG", llvm::tool("clang")?).env("XDG_CACHE_HOME", folder.path());
    shell.env("FERRY_DEVICE", "vgpu").env("FERRY_OFFLOAD_ARCH", "sm_90").succeed()
}

const RESULT: &str = "^sum of squares: 338350$";
const TRACE: &str = "Thread 0 Entering __kmpc_target_init";

#[test]
fn the_link_learns_the_gpu_and_debug_bits_from_objects_and_archives() -> Result<()> {
    in_project(
        "ferry cc -O1 --offload-arch=gfx90a -fopenmp-target-debug=2 -c fill.c
         ar rcs libfill.a fill.o
         echo '-O1 --offload-arch=gfx90a -c \"main.c\"' > arguments
         ferry cc @arguments
         ferry cc -O1 --offload-arch=gfx90a -xc -c - -o sum.o < sum.c
         ferry cc -O1 main.o sum.o -L. -lfill -o squares
         LIBOMPTARGET_DEVICE_RTL_DEBUG=2 ./squares 2>&1",
    )?
    .stdout_has(&[TRACE, "Launching kernel", RESULT])?;
    Ok(())
}

#[test]
fn printed_flags_do_what_the_wrapper_does() -> Result<()> {
    in_project(
        r#"eval "\"\$CLANG\" $(ferry flags -fopenmp-target-debug=2) -O1 *.c -o squares"
           LIBOMPTARGET_DEVICE_RTL_DEBUG=2 ./squares 2>&1"#,
    )?
    .stdout_has(&[TRACE, RESULT])?;
    Ok(())
}

#[test]
fn probes_of_the_compiler_get_plain_answers() -> Result<()> {
    in_project("ferry cc -dumpversion; ferry cc -MM sum.c; echo _OPENMP | ferry cc -E -P -")?
        .quiet()?
        .stdout_has(&[r"\A22\.\S+\nsum.o: sum.c project.h\n\s*20\d{4}\s*\z"])?;
    Ok(())
}

#[test]
fn what_cannot_work_is_refused_with_a_remedy() -> Result<()> {
    in_project(
        "for flag in -static --offload-arch=a100 -fopenmp-target-debug=yes; do
             if ferry cc $flag sum.c; then exit 1; fi
         done",
    )?
    .stderr_has(&["-static\nhelp: ", "`a100`.*\nhelp: .*sm_90", "yes.*\nhelp: "])?;
    Ok(())
}
