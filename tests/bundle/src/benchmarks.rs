//! The benchmarks of a bundle, and what Ferry is compared with.

use std::path::Path;
use std::process::Command;

use anyhow::Result;
use ferry_builder::{Run, files, status};
use ferry_setup::llvm19::Llvm19;
use ferry_setup::vendor;
use ferry_tests::{Build, Device, source_path};
use ferry_toolchain::llvm;

use crate::bundle::Bundle;
use crate::plan::{Benchmark, CXX_LIBRARY, Contender, PEER_FOLDER, Program};

const KERNELS: [&str; 4] = ["triad", "dot", "rows", "dynamic"];

/// Arrays of 2^24 doubles are larger than any GPU's cache.
const KERNEL_SIZE: &str = "24";

const OVERHEADS: [&str; 11] = [
    "launch_empty",
    "launch_8_present",
    "launch_8_tofrom",
    "enter_exit_1e3",
    "enter_exit_1e5",
    "update_small",
    "is_present",
    "mapper_deep",
    "launch_2_threads",
    "nowait_chain",
    "copy_256m",
];

/// Each row runs by itself, so that one that is slow or fails costs only its own cell.
pub fn add(bundle: &Bundle<'_>) -> Result<Vec<Benchmark>> {
    let peer = add_peer(bundle)?;
    let run = |program: &Program, arguments: &[&str], rows: &[&str], unit: &str| Benchmark {
        program: program.clone(),
        arguments: arguments.iter().map(ToString::to_string).collect(),
        rows: rows.iter().map(ToString::to_string).collect(),
        unit: unit.into(),
    };
    let mut runs = Vec::new();
    for program in contenders(bundle, &peer, "kernels")? {
        runs.extend(KERNELS.map(|kernel| run(&program, &[KERNEL_SIZE, kernel], &[kernel], "µs")));
    }
    if bundle.device == Device::Nvptx {
        runs.push(run(&plain_cuda(bundle)?, &[KERNEL_SIZE], &KERNELS[..2], "µs"));
    }
    // LLVM's come last, since they are the ones that may use up the time.
    for program in contenders(bundle, &peer, "overheads")? {
        // They measure the host's side, which does not depend on how the image was made.
        if program.contender != Contender::Jit {
            runs.extend(OVERHEADS.map(|case| run(&program, &[case], &[case], "ns")));
        }
    }
    Ok(runs)
}

/// Puts in LLVM's own runtimes, and all that they load.
fn add_peer(bundle: &Bundle<'_>) -> Result<Llvm19> {
    let (peer, folder) = (Llvm19::install()?, bundle.root.join(PEER_FOLDER));
    // Its libomptarget opens the last by name, and must not find the machine's own.
    for name in ["libomptarget.so.19.1", "libomp.so.5", "libomp.so"] {
        files::copy(&peer.lib().join(name), &folder.join(name))?;
    }
    files::copy(&peer.small_libllvm()?, &folder.join("libLLVM.so.19.1"))?;
    forward_to_driver(bundle)?;
    let mut clang = Command::new(llvm::tool("clang")?);
    let system = clang.arg(format!("-print-file-name={CXX_LIBRARY}")).read()?;
    bundle.add_library(Path::new(&system), CXX_LIBRARY)?;
    Ok(peer)
}

/// LLVM opens the driver by its unversioned name, which only machines for development have. This
/// makes an empty library of that name, which depends on the driver.
fn forward_to_driver(bundle: &Bundle<'_>) -> Result<()> {
    let name = if bundle.device == Device::Nvptx { "libcuda.so" } else { "libhsa-runtime64.so" };
    let scratch = tempfile::tempdir()?;
    let link = || {
        let mut clang = Command::new(llvm::tool("clang")?);
        clang.args(["-shared", "-nostdlib", "-Wl,--no-as-needed", "-xc", "/dev/null"]);
        anyhow::Ok(clang)
    };
    let driver = scratch.path().join("driver.so");
    link()?.arg(format!("-Wl,-soname,{name}.1")).arg("-o").arg(&driver).run()?;
    link()?.arg("-xnone").arg(driver).arg("-o").arg(bundle.root.join(PEER_FOLDER).join(name)).run()
}

fn contenders(bundle: &Bundle<'_>, peer: &Llvm19, name: &str) -> Result<Vec<Program>> {
    let (source, folder) = (source_path(&format!("bench/{name}.c")), Path::new("bench").join(name));
    let build = Build { optimisation: "-O3".into(), ..Build::new(&source, bundle.device) };
    let mut programs = bundle.add_build(&build, &folder)?;
    status("Compiling", format!("{name}.c with clang 19"));
    let path = folder.join("llvm19");
    let mut clang = peer.clang(&bundle.gpus.join(","))?;
    clang
        .args(["-O3", "-foffload-lto"])
        .arg(source)
        .arg("-o")
        .arg(bundle.root.join(&path))
        .run()?;
    programs.push(Program { contender: Contender::Llvm, path, compiled: None });
    Ok(programs)
}

/// The kernels go in as PTX, which the driver compiles for whatever card there is.
fn plain_cuda(bundle: &Bundle<'_>) -> Result<Program> {
    status("Compiling", "triad and dot in plain CUDA");
    let (scratch, path) = (tempfile::tempdir()?, Path::new("bench/cuda"));
    let mut device = Command::new(llvm::tool("clang")?);
    device.args(["-O3", "-S", "--cuda-device-only", "-nocudainc", "-nocudalib"]);
    device.args([&format!("--offload-arch={}", bundle.gpus[0]), "--cuda-feature=+ptx80"]);
    device.arg(source_path("bench/cuda/kernels.cu")).arg("-o");
    device.arg(scratch.path().join("kernels.ptx")).run()?;
    let mut host = Command::new(llvm::tool("clang")?);
    host.args(["-O3", "-std=c23", "-isystem"]).arg(vendor::cuda()?.join("include"));
    host.arg(format!("--embed-dir={}", scratch.path().display()));
    host.arg(source_path("bench/cuda/main.c")).arg("-o").arg(bundle.root.join(path)).run()?;
    Ok(Program { contender: Contender::Cuda, path: path.into(), compiled: None })
}
