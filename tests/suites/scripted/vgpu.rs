//! The virtual GPU's seeds, devices, cache and debugging.

use std::collections::BTreeSet;
use std::fs;

use anyhow::{Context, Result};
use ferry_tests::{Binary, Build, Device, Finish, Launches, Status, command};

const GPUS: [Device; 2] = [Device::Nvptx, Device::Amdgpu];

fn order_program(device: Device, optimisation: &str) -> Result<Binary> {
    let build = Build::new("vgpu/support/order.c", device);
    Build { optimisation: optimisation.into(), ..build }.compile()
}

#[test]
fn a_seed_shuffles_threads_and_teams_reproducibly() -> Result<()> {
    let binary = order_program(Device::Nvptx, "-O2")?;
    let order = |seed: &str, cores: &str| -> Result<Vec<u32>> {
        let mut run = binary.run()?;
        let outcome = run.env("FERRY_VGPU_SEED", seed).env("FERRY_VGPU_CORES", cores).succeed()?;
        let first_line = outcome.stdout.lines().next().unwrap_or_default();
        Ok(first_line.split_whitespace().map(str::parse).collect::<Result<_, _>>()?)
    };
    let plain = order("", "1")?;
    assert!(plain.len() == 4 * 64 && plain.is_sorted(), "{plain:?}");
    let mut first_teams = BTreeSet::new();
    for seed in ["0", "1", "2", "0xffffffffffffffff"] {
        let mut shuffled = order(seed, "1")?;
        assert_eq!(shuffled, order(seed, "8")?);
        assert!(!shuffled[..64].is_sorted());
        first_teams.insert(shuffled[0] / 100);
        shuffled.sort_unstable();
        assert_eq!(shuffled, plain);
    }
    assert!(first_teams.len() > 1);
    Ok(())
}

#[test]
fn each_device_has_its_own_variables() -> Result<()> {
    let binary = order_program(Device::Nvptx, "-O2")?;
    binary.run()?.succeed()?.stdout_has(&["launch 1\nlaunch 2\nlaunch 3"])?;
    let two = binary.run()?.env("FERRY_VGPU_DEVICES", "2").succeed()?;
    two.stdout_has(&["launch 1\nlaunch 1\nlaunch 2"]).map(drop)
}

#[test]
fn a_cached_image_needs_no_llvm_and_a_damaged_one_is_replaced() -> Result<()> {
    let (binary, cache) = (order_program(Device::Nvptx, "-O2")?, tempfile::tempdir()?);
    let run = |llvm: &str| -> Result<_> {
        let mut run = binary.run()?;
        run.env("FERRY_CACHE_DIR", cache.path()).env("FERRY_LLVM_DIR", llvm);
        Ok(run)
    };
    let configured = std::env::var("FERRY_LLVM_DIR").unwrap_or_default();
    let nowhere = cache.path().to_string_lossy();
    run(&configured)?.succeed()?.quiet()?;
    run(&nowhere)?.succeed()?.quiet()?;
    for entry in fs::read_dir(cache.path())? {
        fs::write(entry?.path(), "damaged")?;
    }
    let refused = run(&nowhere)?.launches(Launches::None).finish()?;
    refused.ended(Status::Failure)?.stderr_has(&["cannot find `libLLVM"])?;
    run(&configured)?.succeed()?.quiet().map(drop)
}

#[test]
fn gdb_stops_at_a_line_of_a_kernel_and_prints_its_variables() -> Result<()> {
    let debug = |binary: &Binary, cache_size: &str, commands: &[&str]| {
        let mut gdb = command("gdb");
        gdb.args(["-nx", "-batch", "-ex", "set breakpoint pending on"]);
        gdb.args(commands.iter().flat_map(|&it| ["-ex", it]))
            .args(["-ex", "delete", "-ex", "continue"]);
        // gdb 13 can lose track of a program whose other threads end with it.
        let mut run = binary.run_under(gdb)?;
        run.env("FERRY_VGPU_CORES", "1").env("FERRY_CACHE_SIZE", cache_size).succeed()
    };
    // One image comes from the cache's file, and the other from memory.
    for (device, cache_size) in GPUS.into_iter().zip(["", "0"]) {
        let commands =
            ["break order.c:12 if team == 2 && thread == 37", "run", "info locals", "backtrace"];
        debug(&order_program(device, "-O0")?, cache_size, &commands)?.stdout_has(&[
            r"name_of \(team=2, thread=37\) at .*order\.c:12",
            "^name = 237$",
            r"__omp_offloading_\w+_main_l18.* at .*order\.c:\d+",
            "exited normally",
        ])?;
    }
    let optimised = debug(&order_program(Device::Nvptx, "-O2")?, "", &["break order.c:28", "run"])?;
    optimised
        .stdout_has(&[r"Breakpoint 1.*__omp_offloading_\w+_main_l27.* at .*order\.c:28"])
        .map(drop)
}

#[test]
fn a_wave_of_32_lanes_and_code_object_version_5_run() -> Result<()> {
    let flags = ["--offload-arch=gfx1100", "-mcode-object-version=5", "-fopenmp-extensions"];
    Build::new("vgpu/threads.c", Device::Amdgpu)
        .flags(flags)
        .compile()?
        .run()?
        .succeed()?
        .quiet()
        .map(drop)
}

/// With debug records, and with the longer loops that checking makes of a spin lock.
#[test]
fn waves_converge_in_checked_code_with_debug_information() -> Result<()> {
    let build = Build::new("vgpu/threads.c", Device::Amdgpu).flags(["-fopenmp-extensions"]);
    let binary = build.compile()?;
    let mut run = binary.run()?;
    // Its threads leave early and poll with plain loads on purpose.
    run.env("FERRY_CHECK", "1").env("FERRY_CHECK_SUPPRESS", "divergent-barrier,data-race");
    run.env("FERRY_CHECK_CHECKS", "no-stale-host-read").succeed()?.quiet().map(drop)
}

#[test]
fn native_code_is_refused_with_the_way_to_rebuild_it() -> Result<()> {
    let binary = Build::new("vgpu/support/order.c", Device::Amdgpu).flags(["--aot"]).compile()?;
    let mut run = binary.run()?;
    let outcome = run.env("OMP_TARGET_OFFLOAD", "mandatory").launches(Launches::None).finish()?;
    outcome
        .ended(Status::Failure)?
        .stderr_has(&["AMDGPU native code", "help: .*without `--aot`"])
        .map(drop)
}

/// A split kernel calls the scheduler only to be found for a backtrace, and a fiber at each barrier.
#[test]
fn kernels_with_barriers_are_split_unless_fibers_are_asked_for() -> Result<()> {
    for device in GPUS {
        let name = format!("vgpu/threads::{}-O2::plain", device.name());
        let case = ferry_tests::cases()?.into_iter().find(|it| it.name == name);
        let binary = case.context("there is no such case")?.build.compile()?;
        for (fibers, is_split) in [("0", true), ("1", false)] {
            let mut run = binary.run()?;
            run.env("FERRY_VGPU_FIBERS", fibers).env("FERRY_CACHE_SIZE", "0");
            let path = run.folder().join("image.ll");
            run.env("LIBOMPTARGET_JIT_POST_OPT_IR_MODULE", &path).succeed()?;
            assert_eq!(fs::read_to_string(path)?.contains("@vgpu.service.locate("), is_split);
        }
    }
    Ok(())
}
