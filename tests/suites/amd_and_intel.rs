//! Whole programs for AMD and Intel GPUs, as far as they go without one: to real code objects and
//! SPIR-V, on the virtual GPU with waves of 32, and on the stand-in drivers.

mod vendors;

use std::fs;
use std::path::Path;
use std::process::ExitCode;

use anyhow::{Context, Result, ensure};
use ferry_jit::gpu::{AmdTarget, TargetId};
use ferry_plugin::{Architecture, Image, ImageFormat};
use ferry_setup::vendor;
use ferry_tests::{Binary, Build, Case, Device, Finish, Status, command, ferry};
use ferry_toolchain::llvm;
use libtest_mimic::{Arguments, Trial};

use crate::vendors::{StandIn, case, check, for_each_image, is_refused, is_worth_assembling};

/// Each further target costs a compilation, so only these get them unless `--include-ignored` asks.
const FOR_EVERY_TARGET: [&str; 3] = ["hardware/", "cases/kernels::", "host/bare::"];

const RUN_AHEAD_OF_TIME: [&str; 1] = ["hardware/"];

const RUN_ON_STAND_IN: [&str; 5] =
    ["device/group_private::", "hardware/", "host/deferred::", "host/routines::", "cuda/kernels"];

const HSA: StandIn = StandIn {
    library: "libhsa-runtime64.so.1",
    package: "ferry-stand-in-hsa",
    plugin: "amdgpu",
    gpus: "gfx90a:sramecc+:xnack-,gfx90a:sramecc+:xnack-",
};

const LEVEL_ZERO: StandIn = StandIn {
    library: "libze_loader.so.1",
    package: "ferry-stand-in-level-zero",
    plugin: "level-zero",
    gpus: "2",
};

fn main() -> Result<ExitCode> {
    let (cases, mut trials, mut builds) = (ferry_tests::cases()?, Vec::new(), Vec::new());
    let mut add = |way: &str, case: &Case, run: fn(&Case) -> Result<()>, chosen: &[&str]| {
        let is_chosen = chosen.iter().any(|start| case.name.starts_with(start));
        let (name, case) = (format!("{way}::{}", case.name), case.clone());
        let trial = trial(&name, move || run(&case));
        trials.push(if is_chosen { trial } else { trial.with_ignored_flag(true) });
    };
    for case in cases.iter().filter(|case| case.suits_hardware(Device::Amdgpu)) {
        if !builds.contains(&&case.build) {
            builds.push(&case.build);
            let chosen = if is_worth_assembling(case) { &[""][..] } else { &[] };
            add("amd::gfx90a", case, |case| link(&case.build, "gfx90a"), chosen);
            add("amd::gfx942", case, |case| link(&case.build, "gfx942"), &FOR_EVERY_TARGET);
            add(
                "amd::gfx1100",
                case,
                |case| link(&narrow(case).build, "gfx1100"),
                &FOR_EVERY_TARGET,
            );
        }
        add("amd::wave32", case, |case| narrow(case).run(), &FOR_EVERY_TARGET);
        add("amd::stand-in", case, run_bitcode, &RUN_ON_STAND_IN);
        add("amd::stand-in-aot", case, run_native, &RUN_AHEAD_OF_TIME);
    }
    for case in cases.iter().filter(|case| case.suits_hardware(Device::Spirv)) {
        add("intel::stand-in", case, |case| LEVEL_ZERO.run(case), &[""]);
    }
    trials.extend([
        trial("amd::aot_needs_rocm_only_for_maths", aot_needs_rocm_only_for_maths),
        trial("amd::a_fault_names_its_region", || {
            HSA.names_the_faulting_region(
                &driver_case("fault")?,
                "touched invalid memory at address",
            )
        }),
        trial("amd::an_unusable_gpu_is_explained", an_unusable_gpu_is_explained),
        trial("amd::the_real_runtime_is_asked", the_real_runtime_is_asked),
        trial("amd::kernels_are_profiled", || HSA.profiles_kernels(&driver_case("whole")?)),
        trial("amd::kernels_are_replayed", || {
            HSA.replays_kernel(&driver_case("recorded")?, "other_results")
        }),
        trial("intel::kernels_are_replayed", || {
            LEVEL_ZERO.replays_kernel(&case("intel/bare::spirv-O2")?, "scalars")
        }),
        trial(
            "intel::the_real_compiler_takes_whole_kernels",
            the_real_compiler_takes_whole_kernels,
        ),
        trial("intel::the_real_loader_is_asked", the_real_loader_is_asked),
        trial("intel::other_regions_are_refused", other_regions_are_refused),
        trial("intel::kernels_are_profiled", || {
            LEVEL_ZERO.profiles_kernels(&case("intel/bare::spirv-O2")?)
        }),
    ]);
    Ok(libtest_mimic::run(&Arguments::from_args(), trials).exit_code())
}

fn trial(name: &str, check: impl FnOnce() -> Result<()> + Send + 'static) -> Trial {
    let install = if name.starts_with("amd") { vendor::rocm } else { vendor::level_zero };
    let run = move || install().and_then(|_| check());
    Trial::test(name, move || Ok(run().map_err(|error| format!("{error:#}"))?))
        .with_ignored_flag(name.starts_with("amd") && ferry_tests::lacks_vendor_tools())
}

fn driver_case(run: &str) -> Result<Case> {
    case(&format!("hardware/driver::amdgpu-O2::{run}"))
}

/// The case for a GPU whose waves have 32 threads.
fn narrow(case: &Case) -> Case {
    Case { build: case.build.for_gpus("gfx1100"), ..case.clone() }
}

/// Takes every image of a program through the JIT, to a linked code object for `gpu`.
fn link(build: &Build, gpu: &str) -> Result<()> {
    for_each_image(build, |image| {
        let target = AmdTarget::for_card(&TargetId::parse(gpu), image.bytes)?;
        same_targets(&[&target.compile_ahead(image.bytes)?], &[gpu])
    })
}

/// Checks that they are code objects, one for each of `targets`.
fn same_targets(images: &[&[u8]], targets: &[&str]) -> Result<()> {
    ensure!(images.len() == targets.len(), "there are {} images for {targets:?}", images.len());
    for target in targets {
        let ids = ["", "unknown"].map(|it| format!("amdgcn-amd-amdhsa-{it}-{target}"));
        let names_it = |bytes: &&&[u8]| {
            ids.iter().any(|id| bytes.windows(id.len()).any(|it| it == id.as_bytes()))
        };
        let image = Image::identify(images.iter().find(names_it).context(ids[0].clone())?)?;
        ensure!((image.architecture, image.format) == (Architecture::Amdgpu, ImageFormat::Elf));
    }
    Ok(())
}

fn has_code_objects(binary: &Path, targets: &[&str]) -> Result<()> {
    let file = fs::read(binary)?;
    same_targets(&Vec::from_iter(Image::embedded_in(&file).iter().map(|it| it.bytes)), targets)
}

fn native(case: &Case) -> Result<Binary> {
    let binary = case.build.for_gpus("gfx90a,gfx942:xnack-").flags(["--aot"]).compile()?;
    has_code_objects(&binary.path, &["gfx90a", "gfx942:xnack-"]).map(|()| binary)
}

/// The two cards have no link, and each must find its own image.
fn run_native(case: &Case) -> Result<()> {
    run_on(["gfx942", "gfx90a"], case, &native(case)?)
}

fn run_bitcode(case: &Case) -> Result<()> {
    run_on(["gfx90a"; 2], case, &case.build.compile()?)
}

/// The cards have XNACK on only for a program that needs it.
fn run_on(cards: [&str; 2], case: &Case, binary: &Binary) -> Result<()> {
    let is_unified = fs::read_to_string(&case.build.sources[0])?.contains("unified_shared_memory");
    let cards =
        cards.map(|it| format!("{it}:sramecc+:xnack{}", if is_unified { '+' } else { '-' }));
    check(case, HSA.execution(case, binary)?.env("STAND_IN_GPUS", cards.join(",")))
}

fn aot_needs_rocm_only_for_maths() -> Result<()> {
    let folder = tempfile::tempdir()?;
    let source = "#include <math.h>\nint main(int n, char **) {\ndouble x = n;\n\
                  #pragma omp target map(x)\nx = F(x);\nreturn x;\n}\n";
    fs::write(folder.path().join("a.c"), source)?;
    let without_rocm = |function: &str| {
        let mut cc = ferry("cc");
        cc.current_dir(&folder).env("ROCM_PATH", "/nonexistent").arg(format!("-DF={function}"));
        cc.args(["-std=c23", "-O1", "--aot", "--offload-arch=gfx90a", "a.c", "-lm"]).finish()
    };
    without_rocm("sqrt")?.success()?.quiet()?;
    has_code_objects(&folder.path().join("a.out"), &["gfx90a"])?;
    let refused = without_rocm("sin")?.ended(Status::Failure)?;
    refused.stderr_has(&["a kernel calls `__ocml_sin_f64`", "help:.*ROCM_PATH"]).map(drop)
}

fn an_unusable_gpu_is_explained() -> Result<()> {
    let case = driver_case("whole")?;
    for (gpus, cause) in [("gfx1100", "image is for gfx9.*this GPU is gfx1100"), ("none", "no GPU")]
    {
        let mut run = HSA.execution(&case, &native(&case)?)?;
        is_refused(run.env("STAND_IN_GPUS", gpus), cause)?;
    }
    let listed = HSA.ferry("devices")?.succeed()?;
    listed.stdout_has(&["amdgpu +Stand-in GPU +gfx90a"]).map(drop)
}

/// Only a library that has loaded, with every function that we need, gives these reasons.
fn the_real_runtime_is_asked() -> Result<()> {
    vendor::rocm_runtime()?;
    let listed = ferry("devices").env("ROCR_VISIBLE_DEVICES", "-1").succeed()?;
    listed.stdout_has(&["the ROCm runtime (does not start|sees no GPU)", "help:"]).map(drop)
}

/// The stand-in runs the NVPTX twin of a kernel, so only this looks at the SPIR-V itself.
fn the_real_compiler_takes_whole_kernels() -> Result<()> {
    let build = case("intel/bare::spirv-O2")?.build;
    for (optimisation, flags) in [("-O0", "-g0"), ("-O2", "-g")] {
        let build = Build { optimisation: optimisation.into(), ..build.clone() }.flags([flags]);
        ensure!(kernels_store(&build)?, "a kernel is empty at {optimisation}");
    }
    let stock = Build { skipped_repairs: "spirv-calls".into(), ..build };
    ensure!(!kernels_store(&stock)?, "clang no longer needs the repair spirv-calls");
    Ok(())
}

/// Validates the program's SPIR-V, compiles it for a card, and says whether it does any work.
fn kernels_store(build: &Build) -> Result<bool> {
    let folder = tempfile::tempdir()?;
    let tool = |program: &Path, arguments: &str| {
        command(program).current_dir(&folder).args(arguments.split(' ')).succeed()
    };
    for_each_image(build, |image| Ok(fs::write(folder.path().join("image"), image.bytes)?))?;
    let section = "--dump-section=__openmp_offload_spirv_0=kernels.spv image copy";
    tool(&llvm::tool("llvm-objcopy")?, section)?;
    tool("spirv-val".as_ref(), "kernels.spv")?;
    tool("ocloc".as_ref(), "compile -spirv_input -file kernels.spv -device dg2")?;
    let text = tool("spirv-dis".as_ref(), "kernels.spv")?.stdout;
    Ok(text.contains("OpStore") && !text.contains("OpUnreachable"))
}

fn the_real_loader_is_asked() -> Result<()> {
    let listed = ferry("devices").env("ZE_AFFINITY_MASK", "99").succeed()?;
    listed.stdout_has(&["Level Zero (finds|sees) no GPU", "help:"]).map(drop)
}

fn other_regions_are_refused() -> Result<()> {
    let folder = tempfile::tempdir()?;
    let source = "int main(void) {\nint x = 1;\n#pragma omp target map(x)\nx = 0;\nreturn x;\n}\n";
    fs::write(folder.path().join("a.c"), source)?;
    ferry("cc").current_dir(&folder).args([&Device::Spirv.flag(), "-O1", "a.c"]).succeed()?;
    let mut run = Binary { path: folder.path().join("a.out"), device: Device::Spirv }.run()?;
    run.env("LD_LIBRARY_PATH", LEVEL_ZERO.folder()?);
    is_refused(&mut run, "call `__kmpc_target_.*no device runtime for Intel GPUs")
}
