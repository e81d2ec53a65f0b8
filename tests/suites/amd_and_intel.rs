//! Whole programs for AMD and Intel GPUs, as far as they go without one: to real code objects and
//! SPIR-V, on the virtual GPU with waves of 32, and on the stand-in drivers.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::sync::Mutex;

use anyhow::{Context, Result, ensure};
use ferry_builder::{files, vendor};
use ferry_jit::gpu::{AmdTarget, TargetId};
use ferry_plugin::{Architecture, Image, ImageFormat};
use ferry_tests::{
    Binary, Build, Case, Device, Execution, Finish, Launches, Status, cache_folder, ferry,
};
use libtest_mimic::{Arguments, Trial};

/// Each further target costs a compilation, so only these get them unless `--include-ignored` asks.
const FOR_EVERY_TARGET: [&str; 3] = ["hardware/", "cases/kernels::", "host/bare::"];

const RUN_AHEAD_OF_TIME: [&str; 1] = ["hardware/"];

const RUN_ON_STAND_IN: [&str; 3] = ["hardware/", "host/deferred::", "host/routines::"];

/// The name under which each stand-in is found, with its package and plugin.
type StandIn = (&'static str, &'static str, &'static str);
const HSA: StandIn = ("libhsa-runtime64.so.1", "ferry-stand-in-hsa", "amdgpu");
const LEVEL_ZERO: StandIn = ("libze_loader.so.1", "ferry-stand-in-level-zero", "level-zero");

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
            add("amd::gfx90a", case, |case| link(&case.build, "gfx90a"), &[""]);
            add("amd::gfx942", case, |case| link(&case.build, "gfx942"), &FOR_EVERY_TARGET);
            add(
                "amd::gfx1100",
                case,
                |case| link(&narrow(case).build, "gfx1100"),
                &FOR_EVERY_TARGET,
            );
        }
        add("amd::wave32", case, |case| narrow(case).run(), &FOR_EVERY_TARGET);
        add("amd::stand-in", case, |case| run_on(HSA, case, &case.build), &RUN_ON_STAND_IN);
        add("amd::stand-in-aot", case, run_native, &RUN_AHEAD_OF_TIME);
    }
    for case in cases.iter().filter(|case| case.suits_hardware(Device::Spirv)) {
        add("intel::stand-in", case, |case| run_on(LEVEL_ZERO, case, &case.build), &[""]);
    }
    trials.extend([
        trial("amd::aot_needs_rocm_only_for_maths", aot_needs_rocm_only_for_maths),
        trial("amd::a_fault_names_its_region", a_fault_names_its_region),
        trial("amd::an_unusable_gpu_is_explained", an_unusable_gpu_is_explained),
        trial("amd::the_real_runtime_is_asked", the_real_runtime_is_asked),
        trial("amd::kernels_are_profiled", || kernels_are_profiled(HSA, &driver_case("whole")?)),
        trial("amd::kernels_are_replayed", || kernels_are_replayed(HSA, &driver_case("recorded")?)),
        trial("intel::kernels_are_replayed", || {
            kernels_are_replayed(LEVEL_ZERO, &case("intel/bare::spirv-O2")?)
        }),
        trial("intel::the_real_loader_is_asked", the_real_loader_is_asked),
        trial("intel::other_regions_are_refused", other_regions_are_refused),
        trial("intel::kernels_are_profiled", || {
            kernels_are_profiled(LEVEL_ZERO, &case("intel/bare::spirv-O2")?)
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

fn case(name: &str) -> Result<Case> {
    ferry_tests::cases()?.into_iter().find(|case| case.name == name).context(name.to_owned())
}

fn driver_case(run: &str) -> Result<Case> {
    case(&format!("hardware/driver::amdgpu-O2::{run}"))
}

fn for_gpus(build: &Build, gpus: &str) -> Build {
    let mut build = build.clone();
    build.flags.retain(|flag| !flag.starts_with("--offload-arch"));
    build.flags([format!("--offload-arch={gpus}")])
}

/// The case for a GPU whose waves have 32 threads.
fn narrow(case: &Case) -> Case {
    Case { build: for_gpus(&case.build, "gfx1100"), ..case.clone() }
}

/// Takes every image of a program through the JIT, to a linked code object for `gpu`.
fn link(build: &Build, gpu: &str) -> Result<()> {
    let binary = build.compile()?;
    let mut binaries = files::walk(&binary.path.with_file_name(""))?;
    binaries.retain(|file| *file == binary.path || file.extension().is_some_and(|end| end == "so"));
    let contents = binaries.iter().map(fs::read).collect::<Result<Vec<_>, _>>()?;
    let images = Vec::from_iter(contents.iter().flat_map(|file| Image::embedded_in(file)));
    ensure!(!images.is_empty(), "the program has no image");
    for image in images {
        let target = AmdTarget::for_card(&TargetId::parse(gpu), image.bytes)?;
        same_targets(&[&target.compile_ahead(image.bytes)?], &[gpu])?;
    }
    Ok(())
}

/// Checks that they are code objects, one for each of `targets`.
fn same_targets(images: &[&[u8]], targets: &[&str]) -> Result<()> {
    ensure!(images.len() == targets.len(), "there are {} images for {targets:?}", images.len());
    for target in targets {
        let id = format!("amdgcn-amd-amdhsa--{target}");
        let names_it = |bytes: &&&[u8]| bytes.windows(id.len()).any(|it| it == id.as_bytes());
        let image = Image::identify(images.iter().find(names_it).context(id.clone())?)?;
        ensure!((image.architecture, image.format) == (Architecture::Amdgpu, ImageFormat::Elf));
    }
    Ok(())
}

fn has_code_objects(binary: &Path, targets: &[&str]) -> Result<()> {
    let file = fs::read(binary)?;
    same_targets(&Vec::from_iter(Image::embedded_in(&file).iter().map(|it| it.bytes)), targets)
}

/// A folder in which the stand-in has the driver's name.
fn driver_folder((library, package, plugin): StandIn) -> Result<PathBuf> {
    static ONE_AT_A_TIME: Mutex<()> = Mutex::new(());
    let (folder, _guard) = (cache_folder().join("stand-ins").join(plugin), ONE_AT_A_TIME.lock());
    files::symlink(&ferry_tests::stand_in(package)?, &folder.join(library))?;
    Ok(folder)
}

/// Where the bitcode is that does the work of a case's kernels behind a stand-in.
fn twin_folder(case: &Case) -> Result<PathBuf> {
    let device = if case.build.device == Device::Spirv { Device::Nvptx } else { case.build.device };
    Ok(Build { device, ..case.build.clone() }.compile()?.path.with_file_name(""))
}

fn on_stand_in(stand_in: StandIn, case: &Case, binary: &Binary) -> Result<Execution> {
    let mut execution = case.execution(binary)?;
    execution.env("LD_LIBRARY_PATH", driver_folder(stand_in)?).env("FERRY_DEVICE", stand_in.2);
    execution.env("STAND_IN_BITCODE", twin_folder(case)?);
    Ok(execution)
}

fn check(case: &Case, execution: &mut Execution) -> Result<()> {
    let outcome = execution.finish_within(case.timeout)?;
    ensure!(!outcome.stderr.contains("stand-in: "), "a rule of the driver was broken\n{outcome}");
    case.check(outcome)
}

fn run_on(stand_in: StandIn, case: &Case, build: &Build) -> Result<()> {
    check(case, &mut on_stand_in(stand_in, case, &build.compile()?)?)
}

fn native(case: &Case) -> Result<Binary> {
    let binary = for_gpus(&case.build, "gfx90a,gfx942:xnack-").flags(["--aot"]).compile()?;
    has_code_objects(&binary.path, &["gfx90a", "gfx942:xnack-"]).map(|()| binary)
}

/// The two cards have no link, and each must find its own image.
fn run_native(case: &Case) -> Result<()> {
    let mut execution = on_stand_in(HSA, case, &native(case)?)?;
    check(case, execution.env("STAND_IN_GPUS", "gfx942:sramecc+:xnack-,gfx90a:sramecc+:xnack-"))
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

/// The fault surfaces when the copy after the kernel is waited for.
fn a_fault_names_its_region() -> Result<()> {
    let case = driver_case("fault")?;
    let source = fs::read_to_string(&case.build.sources[0])?;
    let line = source.lines().position(|it| it.contains("is_device_ptr")).context("no region")?;
    let outcome = on_stand_in(HSA, &case, &case.build.compile()?)?.finish()?;
    let outcome = outcome.ended(Status::Failure)?;
    let outcome = outcome.stderr_has(&[&format!(r"driver\.cpp:{}\b", line + 1)])?;
    outcome.stderr_has(&["kernel.*touched invalid memory at address", "help:"]).map(drop)
}

fn is_refused(mut run: Execution, cause: &str) -> Result<()> {
    run.env("OMP_TARGET_OFFLOAD", "mandatory").launches(Launches::None);
    run.finish()?.ended(Status::Failure)?.stderr_has(&[cause, "help:"]).map(drop)
}

fn an_unusable_gpu_is_explained() -> Result<()> {
    let case = driver_case("whole")?;
    for (gpus, cause) in [("gfx1100", "image is for gfx9.*this GPU is gfx1100"), ("none", "no GPU")]
    {
        let mut run = on_stand_in(HSA, &case, &native(&case)?)?;
        run.env("STAND_IN_GPUS", gpus);
        is_refused(run, cause)?;
    }
    let listed = ferry("devices").env("LD_LIBRARY_PATH", driver_folder(HSA)?).succeed()?;
    listed.stdout_has(&["amdgpu +Stand-in GPU +gfx90a"]).map(drop)
}

/// Only a library that has loaded, with every function that we need, gives these reasons.
fn the_real_runtime_is_asked() -> Result<()> {
    vendor::rocm_runtime()?;
    let listed = ferry("devices").env("ROCR_VISIBLE_DEVICES", "-1").succeed()?;
    listed.stdout_has(&["the ROCm runtime (does not start|sees no GPU)", "help:"]).map(drop)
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
    run.env("LD_LIBRARY_PATH", driver_folder(LEVEL_ZERO)?);
    is_refused(run, "call `__kmpc_target_.*no device runtime for Intel GPUs")
}

/// The timeline has kernels, at times that came from the stand-in's own clock.
fn kernels_are_profiled(stand_in: StandIn, case: &Case) -> Result<()> {
    let mut run = on_stand_in(stand_in, case, &case.build.compile()?)?;
    let outcome = run.env("LIBOMPTARGET_PROFILE", "timeline.json").succeed()?;
    ensure!(!outcome.stderr.contains("stand-in: "), "a rule of the driver was broken\n{outcome}");
    let timeline: serde_json::Value =
        serde_json::from_slice(&fs::read(run.folder().join("timeline.json"))?)?;
    let events = timeline["traceEvents"].as_array().or(timeline.as_array()).context("no events")?;
    let span = |it: &serde_json::Value| Some((it["ts"].as_f64()?, it["dur"].as_f64()?));
    let (kernels, others): (Vec<_>, Vec<_>) = events.iter().partition(|it| it["cat"] == "kernel");
    let on_host = || others.iter().filter_map(|it| it["ts"].as_f64());
    let (first, last) = (on_host().fold(f64::MAX, f64::min), on_host().fold(f64::MIN, f64::max));
    let within = |(start, length): (f64, f64)| length > 0.0 && (first..last).contains(&start);
    ensure!(kernels.len() >= 4, "{timeline}");
    ensure!(
        kernels.iter().all(|it| span(it).is_some_and(within)),
        "{first} to {last}: {kernels:?}"
    );
    Ok(())
}

/// This takes the driver's virtual memory, at the address of the recording.
fn kernels_are_replayed(stand_in: StandIn, case: &Case) -> Result<()> {
    let mut run = on_stand_in(stand_in, case, &case.build.compile()?)?;
    run.env("LIBOMPTARGET_RECORD", "1").env("LIBOMPTARGET_RECORD_OUTPUT", "1").succeed()?;
    let is_record = |file: &PathBuf| {
        let names_kernel =
            |text: String| text.contains("other_results") || text.contains("scalars");
        file.extension().is_some_and(|end| end == "json")
            && fs::read_to_string(file).is_ok_and(names_kernel)
    };
    let record = files::walk(run.folder())?.into_iter().find(is_record).context("no record")?;
    let mut replay = ferry("replay");
    replay.env("LD_LIBRARY_PATH", driver_folder(stand_in)?).env("FERRY_DEVICE", stand_in.2);
    replay.env("STAND_IN_BITCODE", twin_folder(case)?).arg("--verify").arg(record);
    replay.succeed().map(drop)
}
