//! `ferry nvcc` and `ferry hipcc` under build systems, and the tools on what they build.
//!
//! No kernel of theirs can run on the host, so a right result proves that it ran on the device.

use anyhow::Result;
use ferry_setup::vendor;
use ferry_tests::Outcome;

use crate::compiler::in_copy_of;

const RESULT: &str = "^first: 363$";

fn in_project(script: &str) -> Result<Outcome> {
    vendor::cuda().and(vendor::hip())?;
    let script = format!("unset FERRY_OFFLOAD_ARCH\n{script}");
    in_copy_of("tests/programs/cuda/support/project", &script)
}

#[test]
#[cfg_attr(feature = "no-vendor-tools", ignore = "needs the CUDA toolkit")]
fn make_builds_with_nvccs_options() -> Result<()> {
    in_project("make NVCC=ferry-nvcc; ./reverse; cat reverse.d")?
        .quiet()?
        .stdout_has(&[RESULT, "^reverse.o: reverse.cu"])
        .map(drop)
}

#[test]
#[cfg_attr(feature = "no-vendor-tools", ignore = "needs the CUDA toolkit")]
fn cmake_builds_in_both_languages() -> Result<()> {
    for (language, compiler) in [("CUDA", "CUDACXX=ferry-nvcc"), ("HIP", "HIPCXX=ferry-hip")] {
        in_project(&format!(
            "{compiler} cmake -B build -DLANGUAGE={language}; cmake --build build; build/reverse"
        ))?
        .stdout_has(&[RESULT])?;
    }
    Ok(())
}

#[test]
#[cfg_attr(feature = "no-vendor-tools", ignore = "needs the CUDA toolkit")]
fn what_is_absent_is_refused_by_name() -> Result<()> {
    in_project(
        r"echo 'int main() { cudaGraph_t it; return cudaGraphCreate(&it, 0); }' > graph.cu
          echo '__global__ void k(float *x, cudaTextureObject_t t) { *x = tex1Dfetch<float>(t, 0); }' > texture.cu
          echo '__global__ void k(int n) { if (n) k<<<1, 1>>>(n - 1); }' > nested.cu
          echo '__device__ int f(); __global__ void k(int *x) { *x = f(); }' > apart.cu
          for words in graph.cu '-c texture.cu' '-c nested.cu' '-c apart.cu' '-ptx apart.cu' 'main.c -lcublas'; do
              if ferry nvcc $words; then exit 1; fi
          done",
    )?
    .stderr_has(&[
        "calls `cudaGraphCreate`, and Ferry does not have graphs",
        "Ferry has no textures",
        "dynamic parallelism",
        r"f\(\).*\nhelp: .*-rdc=true",
        "`-ptx` is not supported",
        "`-lcublas` is a library of the vendor's",
    ])
    .map(drop)
}

#[test]
#[cfg_attr(feature = "no-vendor-tools", ignore = "needs the CUDA toolkit")]
fn every_tool_applies() -> Result<()> {
    for compiler in ["nvcc -G", "hipcc -g -O0"] {
        in_project(&format!(
            "cc -c main.c; ferry {compiler} --check reverse.cu main.o -o reverse; exec 2>&1
             ferry check -- ./reverse; ferry profile -- ./reverse
             ferry record -o records -- ./reverse; ferry replay --verify records/*.json
             FERRY_VGPU_CORES=1 gdb -nx -batch -ex 'break reverse.cu:12 -force-condition if mine == 5' \
                 -ex run -ex 'print mine' -ex delete -ex continue ./reverse"
        ))?
        .stdout_has(&[
            RESULT,
            "no findings in 3 kernel launches",
            r" 3 .* 1 x 64 .* reverse\(int\*\)$",
            r"to device +reverse.cu:23 ",
            r"launch 1 of reverse\(int\*\)",
            "device memory verified",
            r"^\$1 = 5$",
        ])?;
    }
    Ok(())
}

/// A program may link `libomptarget` beside the vendor's own runtime.
#[test]
fn the_host_runtime_exports_no_name_of_a_vendor() -> Result<()> {
    let script = "nm -D --defined-only -j \"$(ferry prefix)/lib/libomptarget.so\"";
    let names =
        in_copy_of("examples/project", script)?.stdout_has(&["^__ferry_cudart_cudaMalloc"])?.stdout;
    let is_vendors = |name: &&str| {
        ["cu", "__cuda", "hip", "__hip", "nvml"].iter().any(|it| name.starts_with(it))
    };
    assert_eq!(names.lines().find(is_vendors), None);
    Ok(())
}
