//! Whole programs for NVIDIA GPUs, as far as they go without one: through the real `ptxas` and
//! `nvlink`, and on the stand-in driver.

mod vendors;

use std::ffi::OsString;
use std::fs;
use std::path::Path;
use std::process::ExitCode;

use anyhow::{Result, ensure};
use ferry_jit::gpu::{CudaVersion, PtxTarget};
use ferry_plugin::{Image, ImageFormat};
use ferry_setup::vendor;
use ferry_tests::{
    Binary, Build, Case, Device, Finish, Launches, Status, command, ferry, prefix, programs_folder,
};
use ferry_toolchain::llvm;
use libtest_mimic::{Arguments, Trial};

use crate::vendors::{StandIn, case, check, for_each_image, is_refused, is_worth_assembling};

/// Its cards are not the one that the programs are built for, so the JIT has to retarget them.
const CUDA: StandIn = StandIn {
    library: "libcuda.so.1",
    package: "ferry-stand-in-cuda",
    plugin: "cuda",
    gpus: "86,86",
};

const GPUS: [&str; 2] = ["sm_80", "sm_90"];

/// The older GPU costs a second compilation, so only these get it unless `--include-ignored` asks.
const FOR_EVERY_GPU: [&str; 3] = ["hardware/", "cases/", "vgpu/"];

/// Building ahead of time costs three times what the JIT's check does, and runs the same steps on
/// the same bitcode. So it is done for one program of each language, and by `gpu-bundle` for all.
const RUN_AHEAD_OF_TIME: [&str; 3] =
    ["hardware/driver::", "cases/jacobi::nvptx-O0", "fortran/output::"];

/// Only a driver runs work asynchronously, hides device memory and shuts down at exit. So these
/// try paths of the host runtime that no other device does.
const RUN_ON_STAND_IN: [&str; 9] = [
    "device/group_private::",
    "cuda/runtime::",
    "cuda/with_openmp::",
    "hardware/",
    "host/deferred::",
    "host/lifetime::nvptx-O2::exit-w",
    "host/lifetime::nvptx-O2::fork-while",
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
            // CUDA's headers choose instructions that only the GPU of the build has.
            for gpu in GPUS.into_iter().skip(case.build.has_kernel_language().into()) {
                let is_chosen = is_worth_assembling(&case)
                    && (gpu == GPUS[1] || FOR_EVERY_GPU.iter().any(|it| case.name.starts_with(it)));
                let build = case.build.clone();
                let trial =
                    trial(format!("jit::{gpu}::{}", case.name), move || assemble(&build, gpu));
                trials.push(if is_chosen { trial } else { trial.with_ignored_flag(true) });
            }
        }
        let ways: [(_, fn(&_) -> _, &[_]); 2] = [
            ("stand-in", |case| CUDA.run(case), &RUN_ON_STAND_IN),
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
        trial("kernels_are_profiled".into(), || CUDA.profiles_kernels(&driver_case("whole")?)),
        trial("kernels_are_replayed".into(), || {
            CUDA.replays_kernel(&driver_case("recorded")?, "other_results")
        }),
        trial("a_fault_names_its_region".into(), || {
            CUDA.names_the_faulting_region(&driver_case("fault")?, "touched invalid memory")
        }),
        trial("an_unusable_gpu_is_explained".into(), an_unusable_gpu_is_explained),
    ]);
    Ok(libtest_mimic::run(&Arguments::from_args(), trials).exit_code())
}

fn trial(name: String, check: impl FnOnce() -> Result<()> + Send + 'static) -> Trial {
    let run = move || vendor::cuda().and_then(|_| check());
    Trial::test(format!("nvidia::{name}"), move || Ok(run().map_err(|error| format!("{error:#}"))?))
        .with_ignored_flag(ferry_tests::lacks_vendor_tools())
}

/// Takes every image of a program through the JIT, `ptxas` and `nvlink`.
fn assemble(build: &Build, gpu: &str) -> Result<()> {
    let (tools, folder) = (vendor::cuda()?.join("bin"), tempfile::tempdir()?);
    for_each_image(build, |image| {
        let target = PtxTarget::new(gpu, CudaVersion { major: 12, minor: 0 });
        fs::write(folder.path().join("a.ptx"), target.compile_ahead(image.bytes)?)?;
        for (tool, files) in [("ptxas", "-c a.ptx -o a.o"), ("nvlink", "a.o -o a.cubin")] {
            let mut tool = command(tools.join(tool));
            tool.current_dir(&folder).args(["-arch", gpu]).args(files.split(' ')).succeed()?;
        }
        Ok(())
    })
}

fn native(build: &Build) -> Result<Binary> {
    let binary = build.for_gpus(&GPUS.join(",")).flags(["--aot"]).compile()?;
    ensure!(cubins(&binary.path)? == GPUS.len());
    Ok(binary)
}

fn run_native(case: &Case) -> Result<()> {
    check(case, CUDA.execution(case, &native(&case.build)?)?.env("STAND_IN_GPUS", "90,80"))
}

fn cubins(binary: &Path) -> Result<usize> {
    let file = fs::read(binary)?;
    Ok(Image::embedded_in(&file).iter().filter(|image| image.format == ImageFormat::Elf).count())
}

fn driver_case(run: &str) -> Result<Case> {
    case(&format!("hardware/driver::nvptx-O2::{run}"))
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
    let mut execution = CUDA.execution(&case, &binary)?;
    check(&case, execution.env("STAND_IN_GPUS", "90,90").launches(Launches::None))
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

fn an_unusable_gpu_is_explained() -> Result<()> {
    let case = driver_case("whole")?;
    let binary = native(&case.build)?;
    let causes = [
        ("STAND_IN_GPUS", "75", "image is for sm_.*this GPU is sm_75"),
        ("STAND_IN_GPUS", "none", "driver sees no GPU"),
        ("STAND_IN_CUDA", "10020", "driver is too old"),
    ];
    for (variable, value, cause) in causes {
        is_refused(CUDA.execution(&case, &binary)?.env(variable, value), cause)?;
    }
    let devices = |version: &str| CUDA.ferry("devices")?.env("STAND_IN_CUDA", version).succeed();
    devices("12090")?.stdout_has(&["Stand-in GPU"])?;
    devices("10020")?.stdout_has(&["driver is too old"]).map(drop)
}
