//! Calls of maths functions, through the JIT and each vendor's library.

use std::fs;

use anyhow::{Result, ensure};
use ferry_jit::gpu::{AmdTarget, CudaVersion, PtxTarget, TargetId};
use ferry_tests::{Finish, command};
use ferry_toolchain::{cuda, llvm, rocm};
use tempfile::NamedTempFile;

use crate::rig::{Rig, refusal, set_variable};

/// A type, and a function that takes and returns it.
type Call<'a> = (&'a str, &'a str);

/// The bitcode of a kernel, of this calling `convention`, that makes each call on a value in memory.
fn calling(triple: &str, convention: &str, calls: &[Call<'_>]) -> Result<Vec<u8>> {
    let (mut declarations, mut body) = (String::new(), String::new());
    for (index, (real, function)) in calls.iter().enumerate() {
        let exponent = if function.ends_with(".i32") { ", i32 %n" } else { "" };
        declarations += &format!("declare {real} @{function}({real}{exponent})\n");
        body += &format!(
            "%in{index} = load volatile {real}, ptr %p\n\
             %out{index} = call {real} @{function}({real} %in{index}{exponent})\n\
             store volatile {real} %out{index}, ptr %p\n"
        );
    }
    let (source, bitcode) = (NamedTempFile::new()?, NamedTempFile::new()?);
    let kernel = format!("define {convention} void @k(ptr %p, i32 %n) {{\n{body}ret void\n}}");
    fs::write(&source, format!("target triple = \"{triple}\"\n{declarations}{kernel}"))?;
    command(llvm::tool("llvm-as")?).arg(source.path()).arg("-o").arg(bitcode.path()).succeed()?;
    Ok(fs::read(bitcode)?)
}

fn ptx(calls: &[Call<'_>]) -> Result<String> {
    let bitcode = calling("nvptx64-nvidia-cuda", "ptx_kernel", calls)?;
    let target = PtxTarget::new("sm_90", CudaVersion { major: 12, minor: 0 });
    Ok(String::from_utf8(target.compile_ahead(&bitcode)?)?)
}

fn amd_assembly(calls: &[Call<'_>]) -> Result<String> {
    let bitcode = calling("amdgcn-amd-amdhsa", "amdgpu_kernel", calls)?;
    let target = AmdTarget::for_card(&TargetId::parse("gfx90a"), &bitcode)?;
    let code = NamedTempFile::new()?;
    fs::write(&code, target.compile_ahead(&bitcode)?)?;
    Ok(command(llvm::tool("llvm-objdump")?).arg("-d").arg(code.path()).succeed()?.stdout)
}

pub fn libdevice_has_code_under_each_name(_: &Rig) -> Result<()> {
    let from_libdevice = [
        ("double", "__nv_erf"),
        ("double", "cos"),
        ("float", "expf"),
        ("double", "llvm.cos.f64"),
        ("<2 x float>", "llvm.log.v2f32"),
    ];
    let text = ptx(&from_libdevice)?;
    ensure!(!text.contains(".extern") && text.contains("fma.rn.f64"), "{text}");

    set_variable(cuda::ROOT_VARIABLE, "/nonexistent");
    refusal(ptx(&from_libdevice), &["a kernel calls `__nv_", "libdevice", "help:"])?;
    let exact = ptx(&[("float", "__nv_sqrtf"), ("double", "fabs")])?;
    ensure!(exact.contains("sqrt.rn.f32") && !exact.contains(".extern"), "{exact}");
    Ok(())
}

pub fn undefined_symbols_are_named(_: &Rig) -> Result<()> {
    refusal(ptx(&[("i32", "solve")]), &["`solve`", "declare target"]).map(drop)
}

pub fn ocml_has_code_under_each_name(_: &Rig) -> Result<()> {
    let from_library = [
        ("double", "__ocml_erf_f64"),
        ("double", "cos"),
        ("float", "tanf"),
        ("double", "llvm.exp.f64"),
        ("double", "llvm.powi.f64.i32"),
        ("<2 x float>", "llvm.sin.v2f32"),
    ];
    let text = amd_assembly(&from_library)?;
    // That instruction is the sine which loses its digits.
    ensure!(text.contains("v_trig_preop_f64") && !text.contains("v_sin_f32"), "{text}");

    set_variable(rocm::ROOT_VARIABLE, "/nonexistent");
    refusal(amd_assembly(&from_library), &["a kernel calls `__ocml_", "ocml.bc", "help:"])?;
    let exact = [("double", "__ocml_sqrt_f64"), ("double", "fabs"), ("float", "llvm.exp.f32")];
    let text = amd_assembly(&exact)?;
    ensure!(text.contains("v_rsq_f64") && text.contains("v_exp_f32"), "{text}");
    Ok(())
}
