//! Whole programs for NVIDIA GPUs, as far as they go without one: through the real `ptxas` and
//! `nvlink`, and on the stand-in driver.

use std::ffi::OsString;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use anyhow::{Context, Result, ensure};
use ferry_builder::{files, vendor};
use ferry_jit::gpu::{CudaVersion, PtxTarget};
use ferry_plugin::{Image, ImageFormat};
use ferry_tests::{
    Binary, Build, Case, Device, Execution, Finish, Launches, Status, cache_folder, command, ferry,
    prefix, programs_folder,
};
use ferry_toolchain::llvm;
use libtest_mimic::{Arguments, Trial};

const GPUS: [&str; 2] = ["sm_80", "sm_90"];

/// Building ahead of time costs three times what the JIT's check does, and runs the same steps on
/// the same bitcode. So it is done for one program of each language, and by `gpu-bundle` for all.
const RUN_AHEAD_OF_TIME: [&str; 3] =
    ["hardware/driver::", "cases/jacobi::nvptx-O0", "fortran/output::"];

/// Only a driver runs work asynchronously, hides device memory and shuts down at exit. So these
/// try paths of the host runtime that no other device does.
const RUN_ON_STAND_IN: [&str; 5] = [
    "hardware/",
    "host/deferred::",
    "host/lifetime::nvptx-O2::exit-w",
    "host/mapping::",
    "host/routines::",
];

fn main() -> Result<ExitCode> {
    let mut cases = ferry_tests::cases()?;
    cases.retain(|case| case.suits_hardware(Device::Nvptx));
    let (mut trials, mut builds) = (Vec::new(), Vec::new());
    for case in cases {
        if !builds.contains(&case.build) {
            builds.push(case.build.clone());
            let build = case.build.clone();
            trials.push(trial(format!("jit::{}", case.name), move || assemble(&build)));
        }
        let ways: [(_, fn(&_) -> _, &[_]); 2] = [
            ("stand-in", run_bitcode, &RUN_ON_STAND_IN),
            ("stand-in-aot", run_native, &RUN_AHEAD_OF_TIME),
        ];
        for (name, run, chosen) in ways {
            let is_chosen = chosen.iter().any(|start| case.name.starts_with(start));
            let case = case.clone();
            let trial = trial(format!("{name}::{}", case.name), move || run(&case));
            trials.push(if is_chosen { trial } else { trial.with_ignored_flag(true) });
        }
    }
    trials.extend([
        trial("plain_clang_links".into(), || plain_clang("-fno-offload-lto")),
        trial("plain_clang_links_with_lto".into(), || plain_clang("-foffload-lto")),
        trial("aot_carries_from_object_to_link".into(), aot_carries_from_object_to_link),
        trial("kernels_are_timed_and_replayed".into(), kernels_are_timed_and_replayed),
        trial("a_fault_names_its_region".into(), a_fault_names_its_region),
        trial("an_unusable_gpu_is_explained".into(), an_unusable_gpu_is_explained),
    ]);
    Ok(libtest_mimic::run(&Arguments::from_args(), trials).exit_code())
}

fn trial(name: String, check: impl FnOnce() -> Result<()> + Send + 'static) -> Trial {
    let run = move || vendor::cuda().and_then(|_| check());
    Trial::test(format!("nvidia::{name}"), move || Ok(run().map_err(|error| format!("{error:#}"))?))
        .with_ignored_flag(ferry_tests::lacks_vendor_tools())
}

/// Takes every image of a program through the JIT, `ptxas` and `nvlink`, for each GPU.
fn assemble(build: &Build) -> Result<()> {
    let (binary, tools, folder) =
        (build.compile()?, vendor::cuda()?.join("bin"), tempfile::tempdir()?);
    let mut binaries = files::walk(&binary.path.with_file_name(""))?;
    binaries.retain(|file| *file == binary.path || file.extension().is_some_and(|end| end == "so"));
    let contents = binaries.iter().map(fs::read).collect::<Result<Vec<_>, _>>()?;
    let images = Vec::from_iter(contents.iter().flat_map(|file| Image::embedded_in(file)));
    ensure!(!images.is_empty(), "the program has no image");
    for (image, gpu) in images.iter().flat_map(|image| GPUS.map(|gpu| (image, gpu))) {
        let target = PtxTarget::new(gpu, CudaVersion { major: 12, minor: 0 });
        fs::write(folder.path().join("a.ptx"), target.compile_ahead(image.bytes)?)?;
        for (tool, files) in [("ptxas", "-c a.ptx -o a.o"), ("nvlink", "a.o -o a.cubin")] {
            let mut tool = command(tools.join(tool));
            tool.current_dir(&folder).args(["-arch", gpu]).args(files.split(' ')).succeed()?;
        }
    }
    Ok(())
}

/// A folder in which the stand-in has the driver's name.
fn driver_folder() -> Result<PathBuf> {
    let folder = cache_folder().join("stand-ins/cuda");
    static ONE_AT_A_TIME: std::sync::Mutex<()> = std::sync::Mutex::new(());
    let _guard = ONE_AT_A_TIME.lock();
    files::symlink(&ferry_tests::stand_in("ferry-stand-in-cuda")?, &folder.join("libcuda.so.1"))?;
    Ok(folder)
}

/// Moves a run to the stand-in, where the bitcode beside `twin` does the work of its kernels.
fn on_stand_in(mut execution: Execution, twin: &Binary) -> Result<Execution> {
    execution.env("LD_LIBRARY_PATH", driver_folder()?).env("FERRY_DEVICE", "cuda");
    execution.env("STAND_IN_BITCODE", twin.path.with_file_name(""));
    Ok(execution)
}

fn run_on_stand_in(case: &Case, binary: &Binary, gpus: &str) -> Result<()> {
    let mut execution = on_stand_in(case.execution(binary)?, &case.build.compile()?)?;
    let outcome = execution.env("STAND_IN_GPUS", gpus).finish_within(case.timeout)?;
    ensure!(!outcome.stderr.contains("stand-in: "), "a rule of the driver was broken\n{outcome}");
    case.check(outcome)
}

fn run_bitcode(case: &Case) -> Result<()> {
    run_on_stand_in(case, &case.build.compile()?, "86,86")
}

fn native(build: &Build) -> Result<Binary> {
    let mut build = build.clone();
    build.flags.retain(|flag| !flag.starts_with("--offload-arch"));
    let binary =
        build.flags(["--aot".into(), format!("--offload-arch={}", GPUS.join(","))]).compile()?;
    ensure!(cubins(&binary.path)? == GPUS.len());
    Ok(binary)
}

fn run_native(case: &Case) -> Result<()> {
    run_on_stand_in(case, &native(&case.build)?, "90,80")
}

fn cubins(binary: &Path) -> Result<usize> {
    let file = fs::read(binary)?;
    Ok(Image::embedded_in(&file).iter().filter(|image| image.format == ImageFormat::Elf).count())
}

fn driver_case(run: &str) -> Result<Case> {
    let name = format!("hardware/driver::nvptx-O2::{run}");
    ferry_tests::cases()?.into_iter().find(|case| case.name == name).context(name)
}

/// The command of docs/nvidia.md.
fn plain_clang(lto: &str) -> Result<()> {
    let (case, folder, lib) = (driver_case("whole")?, tempfile::tempdir()?, prefix().lib());
    let joined = |flag: &str, path: &Path| OsString::from_iter([flag.as_ref(), path.as_os_str()]);
    let mut clang = command(llvm::tool("clang++")?);
    clang
        .args(["-O2", "-fopenmp", "--offload-arch=sm_90", "-DMATHS(name)=name", lto])
        .args(&case.build.sources);
    clang.arg(joined("-I", &programs_folder().join("include")));
    clang.arg(joined("--cuda-path=", &vendor::cuda()?)).arg(joined("-Wl,-rpath,", &lib));
    let search = std::env::join_paths([lib.clone(), lib.join("nvptx64-nvidia-cuda")])?;
    let binary = Binary { path: folder.path().join("plain"), device: Device::Nvptx };
    clang.env("LIBRARY_PATH", search).arg("-o").arg(&binary.path).succeed()?;
    ensure!(cubins(&binary.path)? == 1);

    // It has no witness, but only a device runs its constructor.
    let mut execution = on_stand_in(binary.run()?, &case.build.compile()?)?;
    case.check(execution.launches(Launches::None).finish()?)
}

fn aot_carries_from_object_to_link() -> Result<()> {
    let folder = tempfile::tempdir()?;
    fs::write(folder.path().join("a.c"), "int main(void) {\n#pragma omp target\n;\n}\n")?;
    let cc = |words: &str| {
        let mut cc = ferry("cc");
        cc.current_dir(&folder).args(words.split(' '));
        cc
    };
    cc("--aot --offload-arch=sm_80 -O1 -c a.c").env("CUDA_PATH", "/nonexistent").succeed()?;
    let refused = cc("a.o").env("CUDA_PATH", "/nonexistent").finish()?;
    refused.ended(Status::Failure)?.stderr_has(&["ptxas.* in /nonexistent", "help:"])?;
    cc("-O1 a.o").succeed()?.quiet()?;
    ensure!(cubins(&folder.path().join("a.out"))? == 1);
    Ok(())
}

/// These take the driver's events, and its virtual memory at the address of the recording.
fn kernels_are_timed_and_replayed() -> Result<()> {
    let case = driver_case("recorded")?;
    let binary = case.build.compile()?;
    let mut run = on_stand_in(case.execution(&binary)?, &binary)?;
    run.env("STAND_IN_GPUS", "86").env("LIBOMPTARGET_PROFILE", "timeline.json").succeed()?;
    let timeline = fs::read_to_string(run.folder().join("timeline.json"))?;
    ensure!(timeline.contains("maths_with_other_results"), "{timeline}");

    let is_record = |file: &PathBuf| {
        file.extension().is_some_and(|end| end == "json")
            && fs::read_to_string(file)
                .is_ok_and(|text| text != timeline && text.contains("other_results"))
    };
    let record = files::walk(run.folder())?.into_iter().find(is_record).context("no record")?;
    let mut replay = ferry("replay");
    replay.env("LD_LIBRARY_PATH", driver_folder()?).env("FERRY_DEVICE", "cuda");
    replay.env("STAND_IN_BITCODE", &binary.path).env("STAND_IN_GPUS", "86");
    replay.arg("--verify").arg(record).succeed().map(drop)
}

/// The fault surfaces when the copy after the kernel is waited for.
fn a_fault_names_its_region() -> Result<()> {
    let case = driver_case("fault")?;
    let source = fs::read_to_string(&case.build.sources[0])?;
    let line =
        source.lines().position(|line| line.contains("is_device_ptr")).context("no region")?;
    let binary = case.build.compile()?;
    let outcome =
        on_stand_in(case.execution(&binary)?, &binary)?.env("STAND_IN_GPUS", "86").finish()?;
    let outcome = outcome.ended(Status::Failure)?;
    let outcome = outcome.stderr_has(&[&format!(r"driver\.cpp:{}\b", line + 1)])?;
    outcome.stderr_has(&["kernel.*touched invalid memory", "help:"]).map(drop)
}

fn an_unusable_gpu_is_explained() -> Result<()> {
    let build = driver_case("whole")?.build;
    let (binary, twin) = (native(&build)?, build.compile()?);
    let causes = [
        ("STAND_IN_GPUS", "75", "image is for sm_.*this GPU is sm_75"),
        ("STAND_IN_GPUS", "none", "driver sees no GPU"),
        ("STAND_IN_CUDA", "10020", "driver is too old"),
    ];
    for (variable, value, cause) in causes {
        let mut run = on_stand_in(binary.run()?, &twin)?;
        run.env(variable, value).env("OMP_TARGET_OFFLOAD", "mandatory").launches(Launches::None);
        run.finish()?.ended(Status::Failure)?.stderr_has(&[cause, "help:"])?;
    }
    let devices = |version: &str| {
        let mut devices = ferry("devices");
        devices.env("LD_LIBRARY_PATH", driver_folder()?).env("STAND_IN_CUDA", version).succeed()
    };
    devices("12090")?.stdout_has(&["Stand-in GPU"])?;
    devices("10020")?.stdout_has(&["driver is too old"]).map(drop)
}
