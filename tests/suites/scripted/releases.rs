//! Programs from clang 21 and 23. `FERRY_LLVM_DIR` has any suite use one of them; these are a sample.

use std::fs;
use std::path::Path;
use std::process::Command;

use anyhow::{Context, Result};
use ferry_setup::clang;
use ferry_tests::{Build, Device, Finish, Status, command, ferry, source_path};
use ferry_toolchain::llvm::{self, ROOT_VARIABLE, Release};

const OTHERS: [u32; 2] = [21, 23];

fn cc(release: u32, folder: &Path) -> Result<Command> {
    let mut cc = ferry("cc");
    cc.env(ROOT_VARIABLE, clang::install(Release(release))?).current_dir(folder);
    cc.args(["-g", "-O2", &Device::Amdgpu.flag()]);
    Ok(cc)
}

/// `main.c` prints 4950 from a kernel that calls into `part.c`, and 7 from a kernel of that file.
fn two_sources() -> Result<tempfile::TempDir> {
    let folder = tempfile::tempdir()?;
    let main = "#include <omp.h>\n#include <stdio.h>\nint same(int), seven(void);\nint main(void) { int sum = 0;\n\
        #pragma omp target teams distribute parallel for reduction(+ : sum)\n\
        for (int i = 0; i < 100; i++) sum += omp_is_initial_device() ? 0 : SAME(i);\n\
        printf(\"%d %d\\n\", sum, seven()); }\n";
    let part = "#include <omp.h>\nint same(int i) { return i; }\n#pragma omp declare target(same)\n\
        int seven(void) { int n = 0;\n#pragma omp target parallel num_threads(7) reduction(+ : n)\n\
        n += !omp_is_initial_device(); return n; }\n";
    fs::write(folder.path().join("main.c"), main)?;
    fs::write(folder.path().join("part.c"), part)?;
    Ok(folder)
}

fn run(folder: &Path) -> Result<()> {
    let outcome = command(folder.join("a.out")).env("FERRY_DEVICE", "vgpu").succeed()?;
    outcome.stdout_is("4950 7\n").map(drop)
}

#[test]
#[cfg_attr(feature = "no-vendor-tools", ignore = "needs clang 21 and 23")]
fn a_sample_of_the_programs_passes() -> Result<()> {
    let names = [
        "cases/valid_maps::host-O3",
        "host/indirect::nvptx-O2::in-data",
        "repairs/team_variables::amdgpu-O2::debug",
        "repairs/row_pointers::nvptx-O2::values",
    ];
    let cases = ferry_tests::cases()?;
    for (release, name) in OTHERS.into_iter().flat_map(|it| names.map(|name| (it, name))) {
        let mut case = cases.iter().find(|it| it.name == name).context(name)?.clone();
        case.build.release = Some(Release(release));
        case.run().with_context(|| format!("{name}, with clang {release}"))?;
    }
    Ok(())
}

#[test]
#[cfg_attr(feature = "no-vendor-tools", ignore = "needs clang 21 and 23")]
fn every_tool_takes_a_program_from_clang_23() -> Result<()> {
    for device in [Device::Nvptx, Device::Host] {
        let mut build = Build::new(source_path("examples/bugs.c"), device);
        build.release = Some(Release(23));
        let (binary, folder) = (build.compile()?.path, tempfile::tempdir()?);
        let tool = |words: &[&str]| {
            let mut tool = ferry(words[0]);
            tool.env("FERRY_DEVICE", device.plugin()).current_dir(&folder).args(&words[1..]);
            tool.arg("--").arg(&binary).arg("stale").finish()
        };
        tool(&["record", "-o", "records"])?.success()?;
        let mut files = fs::read_dir(folder.path().join("records"))?.flatten().map(|it| it.path());
        let record = files.find(|it| it.extension().is_some_and(|it| it == "json"));
        ferry("replay").arg("--verify").arg(record.context("no record")?).succeed()?;
        if device == Device::Nvptx {
            tool(&["check"])?.ended(Status::Failure)?.stderr_has(&["stale-data.*`a`"])?;
            tool(&["profile", "--counters"])?.success()?.stderr_has(&["Sectors", "bugs.c:16"])?;
        }
    }
    Ok(())
}

#[test]
#[cfg_attr(feature = "no-vendor-tools", ignore = "needs clang 21 and 23")]
fn objects_mix_within_a_generation_and_through_shared_libraries() -> Result<()> {
    let folder = two_sources()?;
    let folder = folder.path();
    cc(21, folder)?.args(["-c", "part.c"]).succeed()?;
    command(llvm::tool("llvm-ar")?)
        .current_dir(folder)
        .args(["rc", "libpart.a", "part.o"])
        .succeed()?;
    cc(22, folder)?.args(["-DSAME=same", "main.c", "-L.", "-lpart"]).succeed()?;
    run(folder)?;

    // SCons gives its objects this ending.
    fs::rename(folder.join("part.o"), folder.join("part.os"))?;
    let refusal = cc(23, folder)?.args(["-DSAME=same", "main.c", "part.os"]).finish()?;
    refusal
        .ended(Status::Code(1))?
        .stderr_has(&["part.os was compiled by LLVM 21 and .* by LLVM 23", "help:"])?;

    // The two images need two releases of libLLVM in one process.
    cc(22, folder)?.args(["-shared", "-fPIC", "part.c", "-o", "libpart.so"]).succeed()?;
    cc(23, folder)?
        .args(["-DSAME=", "main.c", "./libpart.so", "-Wl,-rpath,$ORIGIN"])
        .current_dir(folder)
        .succeed()?;
    command(folder.join("a.out")).current_dir(folder).succeed()?.stdout_is("4950 7\n").map(drop)
}

#[test]
#[cfg_attr(feature = "no-vendor-tools", ignore = "needs clang 21 and 23")]
fn printed_flags_suit_each_compiler() -> Result<()> {
    let folder = two_sources()?;
    let flags = ferry("flags")
        .env("XDG_DATA_HOME", folder.path())
        .arg(Device::Nvptx.flag())
        .succeed()?
        .stdout;
    for release in OTHERS {
        let mut clang = command(clang::install(Release(release))?.join("bin/clang"));
        clang.args(shlex::split(&flags).context("bad quotes")?).current_dir(&folder);
        clang.args(["-O2", "-DSAME=same", "main.c", "part.c"]).succeed()?;
        run(folder.path())?;
    }
    Ok(())
}

/// conda-forge has no `libomptarget`, so a library that only fails stands in for each release's.
#[test]
#[cfg_attr(feature = "no-vendor-tools", ignore = "needs clang 21 and 23")]
fn ferry_run_takes_the_place_of_known_runtimes_only() -> Result<()> {
    let folder = two_sources()?;
    let folder = folder.path();
    let names = ["register_lib", "unregister_lib", "target_kernel"];
    let trap = |name| format!("void __tgt_{name}(void) {{ __builtin_trap(); }}\n");
    fs::write(folder.join("other.c"), String::from_iter(names.map(trap)))?;
    fs::write(folder.join("versions"), "VERS1.0 { global: *; };")?;
    for (release, compiler) in [(21, 21), (23, 23), (20, 22), (24, 22)] {
        let name = Release(release).soname();
        let mut clang = command(llvm::tool("clang")?);
        clang.current_dir(folder).args([
            "-shared",
            "other.c",
            "-Wl,--version-script=versions",
            "-o",
            &name,
        ]);
        clang.arg(format!("-Wl,-soname,{name}")).succeed()?;
        let mut link = cc(compiler, folder)?;
        link.args(["-DSAME=same", "main.c", "part.c", &name, "-Wl,--as-needed"]);
        link.succeed()?;
        let alone = command(folder.join("a.out")).env("LD_LIBRARY_PATH", folder).finish()?;
        assert!(alone.stdout.is_empty(), "{alone}");
        for start in [&["./a.out"][..], &["env", "./a.out"]] {
            let outcome = ferry("run")
                .env("LD_LIBRARY_PATH", folder)
                .current_dir(folder)
                .arg("--")
                .args(start)
                .finish()?;
            match release == compiler {
                true => outcome.success()?.stdout_is("4950 7\n")?,
                false => outcome
                    .ended(Status::Failure)?
                    .stdout_is("")?
                    .stderr_has(&[&format!("runtime of LLVM {release}")])?,
            };
        }
    }
    Ok(())
}

#[test]
#[cfg_attr(feature = "no-vendor-tools", ignore = "needs clang 21")]
fn clang_21_is_refused_a_conditional_last_value() -> Result<()> {
    let folder = tempfile::tempdir()?;
    let text = "int main(void) { int last = 0;\n\
        #pragma omp target parallel for lastprivate(conditional : last) map(last)\n\
        for (int i = 0; i < 1000; i++) if (i == 123) last = i;\nreturn last != 123; }\n";
    fs::write(folder.path().join("last.c"), text)?;
    let compile = || cc(21, folder.path());
    compile()?
        .arg("last.c")
        .finish()?
        .ended(Status::Code(1))?
        .stderr_has(&["last.c:2: .*`last`"])?;
    compile()?
        .args(["-O0", "last.c"])
        .env(ferry_repairs::SKIP_VARIABLE, "conditional-values")
        .succeed()?;
    command(folder.path().join("a.out")).finish()?.ended(Status::Code(1)).map(drop)
}
