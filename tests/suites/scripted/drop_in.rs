//! Ferry's library stands in for LLVM's under binaries that know nothing of it.

use std::collections::BTreeSet;
use std::fs;
use std::io::{BufRead, BufReader};
use std::path::Path;
use std::process::Stdio;

use anyhow::Result;
use ferry_tests::{Build, Device, Finish, Launches, Status, command, ferry, prefix};
use ferry_toolchain::llvm;

/// Each function that `library` exports, as `name@@version`.
fn exports(library: &Path) -> Result<BTreeSet<String>> {
    let mut nm = command(llvm::tool("llvm-nm")?);
    let listing = nm.args(["--dynamic", "--defined-only"]).arg(library).succeed()?.stdout;
    Ok(listing.lines().filter_map(|line| Some(line.split_once(" T ")?.1.to_owned())).collect())
}

#[test]
fn every_export_of_llvm_is_there_with_its_version() -> Result<()> {
    let (theirs, ours) = (exports(&llvm::libomptarget()?)?, exports(&prefix().host_library())?);
    assert_eq!(theirs.len(), 81);
    assert_eq!(Vec::from_iter(theirs.difference(&ours)), [""; 0]);
    let is_stray = |name: &&String| name.starts_with("_ZN") || name.contains("rust");
    assert_eq!(ours.iter().find(is_stray), None);
    Ok(())
}

#[test]
fn no_heavy_library_is_a_dependency() -> Result<()> {
    let mut readelf = command(llvm::tool("llvm-readelf")?);
    let needed = readelf.arg("--needed-libs").arg(prefix().host_library()).succeed()?.stdout;
    for heavy in ["LLVM", "cuda", "hsa", "ze_loader", "stdc++"] {
        assert!(!needed.contains(heavy), "{needed}");
    }
    Ok(())
}

#[test]
fn ferry_run_beats_an_rpath_to_llvms_library() -> Result<()> {
    let folder = tempfile::tempdir()?;
    let program = folder.path().join("devices");
    let mut clang = command(llvm::tool("clang")?);
    clang.args(["-fopenmp", &Device::Host.flag(), "-Wl,--disable-new-dtags", "-rpath"]);
    clang.arg(llvm::libomptarget()?.with_file_name(""));
    let programs = ferry_tests::programs_folder();
    clang.arg("-I").arg(programs.join("include")).arg(programs.join("host/devices.c"));
    clang.arg("-o").arg(&program).succeed()?;

    let mut alone = command(&program);
    alone.arg("where").env("LD_LIBRARY_PATH", prefix().lib());
    alone.succeed()?.stdout_is("4 devices; mapped on 0; ran on a device\n")?;

    // Only Ferry knows the flags by name.
    let mut wrapped = ferry("run");
    let outcome =
        wrapped.args(["--info", "transfers", "--"]).arg(&program).arg("where").succeed()?;
    let survey = ferry("devices").succeed()?.stdout;
    let count = survey.lines().filter(|line| line.starts_with("host ")).count();
    let expected = format!("{count} devices; mapped on 0; ran on a device\n");
    outcome.stdout_is(&expected)?.stderr_has(&["Copying data from device to host"])?;
    Ok(())
}

#[test]
fn ferry_run_ends_as_the_program_does() -> Result<()> {
    ferry("run").args(["--", "sh", "-c", "exit 7"]).finish()?.ended(Status::Code(7))?;
    let missing = ferry("run").arg("./no-such-program").finish()?.ended(Status::Code(127))?;
    missing.stderr_has(&["cannot start `./no-such-program`"])?;
    Ok(())
}

#[test]
fn a_program_with_a_shared_address_sanitizer_starts_and_is_still_checked() -> Result<()> {
    let folder = tempfile::tempdir()?;
    let (source, program) = (folder.path().join("overrun.c"), folder.path().join("overrun"));
    let code =
        "#include <stdlib.h>\nint main(int n, char **v) { return ((char *)calloc(2, 1))[n]; }";
    fs::write(&source, code)?;
    let mut clang = command(llvm::tool("clang")?);
    let runtime = llvm::shared_asan_runtime()?;
    clang.arg(format!("-Wl,-rpath,{}", runtime.parent().unwrap().display()));
    clang.args(["-fsanitize=address", "-shared-libasan", "-o"]);
    clang.args([&program, &source]).succeed()?;

    let run = |words: &[&str]| {
        let mut run = ferry("run");
        run.env("ASAN_OPTIONS", "detect_leaks=0:exitcode=9").current_dir(folder.path());
        run.arg("--").args(words).finish()
    };
    run(&["./overrun"])?.success()?.quiet()?;
    let through_script = run(&["sh", "-c", "./overrun further"])?.ended(Status::Code(9))?;
    through_script.stderr_has(&["heap-buffer-overflow"]).map(drop)
}

#[test]
fn killing_ferry_ends_its_program() -> Result<()> {
    for name in ["check", "profile", "record"] {
        let (mut ferry, folder) = (ferry(name), tempfile::tempdir()?);
        // The program says whether it outlived its parent, for whose end its input waits.
        ferry.args(["--", "sh", "-c", "echo started; read line; echo survived"]);
        ferry.env("TMPDIR", folder.path()).stdin(Stdio::piped()).stdout(Stdio::piped());
        let mut ferry = ferry.spawn()?;
        let (input, output) = (ferry.stdin.take(), ferry.stdout.take().unwrap());
        let mut lines = BufReader::new(output).lines();
        assert_eq!(lines.next().transpose()?.as_deref(), Some("started"));
        ferry.kill()?;
        ferry.wait()?;
        drop(input);
        assert_eq!(lines.next().transpose()?, None, "{name}");
    }
    Ok(())
}

#[test]
fn the_virtual_gpu_never_stands_in_silently() -> Result<()> {
    let binary = Build::new("host/devices.c", Device::Amdgpu).compile()?;
    let mut run = binary.run()?;
    run.args(["where"]).env("FERRY_DEVICE", "").env("ROCR_VISIBLE_DEVICES", "");
    run.succeed()?.stderr_has(&[r"\Aferry: .*virtual GPU.*\n\z"])?;
    Ok(())
}

#[test]
fn a_kernel_in_cudas_language_is_launched() -> Result<()> {
    let build = Build::new("host/support/triple_chevron.cu", Device::Nvptx);
    let binary = build.flags(["-foffload-via-llvm", "-nogpuinc"]).compile()?;
    // Such a launch passes the witness by, but it has no host version to fall back to.
    binary.run()?.launches(Launches::None).succeed()?.quiet()?.stdout_is("45\n")?;
    Ok(())
}

#[test]
fn a_damaged_image_is_refused() -> Result<()> {
    const CONTAINER_MAGIC: [u8; 4] = [0x10, 0xff, 0x10, 0xad];
    const ELF_HEADER_BYTES: usize = 64;

    let mut binary = Build::new("host/devices.c", Device::Host).compile()?;
    let mut bytes = fs::read(&binary.path)?;
    let find = |from: usize, magic: &[u8]| {
        from + bytes[from..].windows(magic.len()).position(|window| window == magic).unwrap()
    };
    let image = find(find(0, &CONTAINER_MAGIC), b"\x7fELF");
    // From the entry point on: every offset and count.
    bytes[image + 24..image + ELF_HEADER_BYTES].fill(0xee);

    let folder = tempfile::tempdir()?;
    let (content, damaged) = (folder.path().join("content"), folder.path().join("damaged"));
    fs::write(&content, bytes)?;
    // A file that this process wrote could still be open in another test's child, and so not run.
    command("install").arg(&content).arg(&damaged).succeed()?;
    binary.path = damaged;
    let mut run = binary.run()?;
    run.args(["where"]).env("OMP_TARGET_OFFLOAD", "mandatory").launches(Launches::None);
    run.finish()?.ended(Status::Failure)?.stderr_has(&["image"])?;
    Ok(())
}
