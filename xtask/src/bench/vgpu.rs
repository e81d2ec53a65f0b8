//! The virtual GPU against LLVM's runtime, which runs the same source as native x86-64 code, and against
//! PoCL, which runs the same kernels in OpenCL.

use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::Result;
use ferry_builder::setup::Need;
use ferry_builder::{Run, status};
use ferry_setup::apt;
use ferry_toolchain::llvm;

use super::measure::{alternate, figure, milliseconds};
use super::report::{Goal, Table, number};
use super::{Bench, GPUS, host_target, offloaded};

/// The kernels of kernels.c, each with its size as a power of two and how many times LLVM's time it
/// may take. Two are smaller, as LLVM needs seconds for them at full size.
const KERNELS: [(&str, &str, Option<f64>); 4] = [
    ("triad", "22", Some(1.5)),
    ("dot", "22", Some(2.0)),
    ("rows", "18", Some(5.0)),
    ("dynamic", "18", None),
];

/// The kernels of teams.c, each with how many times PoCL's time it may take.
const TEAM_KERNELS: [(&str, f64); 3] = [("matmul", 1.0), ("tree", 3.0), ("stencil", 3.0)];

/// A start takes milliseconds and varies much, so it gets this many turns in each round.
const STARTS_PER_ROUND: usize = 10;

pub fn run(bench: &Bench) -> Result<()> {
    apt::install(&[Need::LlvmLibrary(llvm::libomptarget)])?;
    let mut figures = Table::new("Virtual GPU", &["Case", "Unit", "Peer", GPUS[0], GPUS[1]]);
    let mut goals = Table::of_goals("Virtual GPU: goals");
    let mut row = |name: &str, unit: &str, times: [f64; 3]| {
        figures.row(name, [unit.to_owned()].into_iter().chain(times.map(number)));
    };
    let programs = compile(bench, "kernels")?;
    // Fills the cache.
    runs(&programs, &["8"])?.iter_mut().try_for_each(|run| run.read().map(drop))?;
    for (kernel, size, most) in KERNELS.into_iter().filter(|(kernel, ..)| bench.wants(kernel)) {
        status("Measuring", kernel);
        let times =
            alternate(bench.rounds, runs(&programs, &[size, kernel])?, |run| figure(run, kernel))?;
        row(&format!("{kernel}, 2^{size} elements"), "us", times);
        for ((gpu, time), most) in GPUS.iter().zip(&times[1..]).zip(most.iter().cycle()) {
            goals.goal(
                &format!("{kernel} on {gpu}, over native"),
                time / times[0],
                "x",
                Goal::AtMost(*most),
            );
        }
    }
    if TEAM_KERNELS.iter().any(|it| bench.wants(it.0)) {
        apt::install(&[Need::File("/etc/OpenCL/vendors/pocl.icd", "pocl-opencl-icd")])?;
        let [_, nvidia, amd] = compile(bench, "teams")?;
        let programs = [super::check::opencl_twin(bench)?, nvidia, amd];
        for (kernel, most) in TEAM_KERNELS.into_iter().filter(|it| bench.wants(it.0)) {
            status("Measuring", kernel);
            let times = alternate(bench.rounds, runs(&programs, &[])?, |run| figure(run, kernel))?;
            row(&format!("{kernel}, against PoCL"), "us", times);
            for (gpu, time) in GPUS.iter().zip(&times[1..]) {
                goals.goal(
                    &format!("{kernel} on {gpu}, over PoCL"),
                    time / times[0],
                    "x",
                    Goal::AtMost(most),
                );
            }
        }
    }
    if bench.wants("start") {
        status("Measuring", "start");
        let programs = compile(bench, "startup")?;
        let mut cold = runs(&programs, &[])?;
        cold.iter_mut().for_each(|run| _ = run.env("FERRY_CACHE_SIZE", "0"));
        row("start, nothing cached", "ms", alternate(bench.rounds, cold, milliseconds)?);
        let warm = alternate(bench.rounds * STARTS_PER_ROUND, runs(&programs, &[])?, milliseconds)?;
        row("start, image cached", "ms", warm);
        for (gpu, time) in GPUS.iter().zip(&warm[1..]) {
            goals.goal(&format!("Warm start to exit on {gpu}"), *time, " ms", Goal::AtMost(20.0));
        }
    }
    figures.print();
    goals.print();
    Ok(())
}

/// Builds `<name>.c` for the host, and for each GPU.
fn compile(bench: &Bench, name: &str) -> Result<[PathBuf; 3]> {
    let build = |label: &str, flag: String| {
        let output = format!("{name}-{label}");
        bench.compile(
            bench.ferry("cc").args(["-O3", "-fopenmp-extensions", &flag]),
            &format!("{name}.c"),
            &output,
        )
    };
    let [nvidia, amd] = GPUS.map(|gpu| build(gpu, format!("--offload-arch={gpu}")));
    Ok([build("native", host_target())?, nvidia?, amd?])
}

fn runs([native, nvidia, amd]: &[PathBuf; 3], arguments: &[&str]) -> Result<[Command; 3]> {
    let on_vgpu = |program: &Path| {
        let mut run = offloaded(program, arguments);
        run.env("FERRY_DEVICE", "vgpu");
        run
    };
    let mut on_llvm = offloaded(native, arguments);
    on_llvm.env("LD_LIBRARY_PATH", llvm::libomptarget()?.with_file_name(""));
    Ok([on_llvm, on_vgpu(nvidia), on_vgpu(amd)])
}
