//! What the device runtime leaves in an image, and what OpenMPOpt can make of it.

use std::fs;
use std::path::Path;

use anyhow::Result;
use ferry_jit::gpu::{CudaVersion, PtxTarget};
use ferry_plugin::Image;
use ferry_tests::{Build, Device, Finish, command, ferry, programs_folder};
use ferry_toolchain::llvm;

const GPUS: [Device; 2] = [Device::Nvptx, Device::Amdgpu];

/// The bitcode of the image in `program`.
fn image(program: &Path) -> Result<Vec<u8>> {
    Ok(Image::embedded_in(&fs::read(program)?)[0].bytes.to_vec())
}

/// The IR of that image.
fn image_text(program: &Path) -> Result<String> {
    let folder = tempfile::tempdir()?;
    let path = folder.path().join("image.bc");
    fs::write(&path, image(program)?)?;
    Ok(command(llvm::tool("llvm-dis")?).arg(path).args(["-o", "-"]).succeed()?.stdout)
}

/// The body of the kernel of `function`.
fn kernel<'a>(image: &'a str, function: &str) -> &'a str {
    let name = format!("_{function}_l");
    let is_wanted = |text: &&str| text.lines().next().is_some_and(|head| head.contains(&name));
    let definition = image.split("\ndefine weak_odr ").skip(1).find(is_wanted).unwrap();
    definition.split("\n}").next().unwrap()
}

#[test]
fn only_the_debug_bits_that_were_asked_for_leave_text_in_an_image() -> Result<()> {
    const TRACE: &str = "__kmpc_target_init::here";
    const ASSERTION: &str = "self.is_mine()";
    for device in GPUS {
        let text = |flags: &[&str]| {
            image_text(
                &Build::new("debug/levels.c", device).flags(flags.iter().copied()).compile()?.path,
            )
        };
        let all = text(&["-fopenmp-target-debug=7"])?;
        assert!(all.contains(TRACE) && all.contains(ASSERTION));
        let none = text(&[])?;
        for word in [TRACE, ASSERTION, "device-rtl/", "::here", "6report", "5trace"] {
            assert!(!none.contains(word), "{word} is in the image for {}", device.name());
        }
    }
    Ok(())
}

#[test]
fn openmp_opt_transforms_kernels_that_use_this_runtime() -> Result<()> {
    for device in GPUS {
        let folder = tempfile::tempdir()?;
        let [object, program] = ["program.o", "program"].map(|name| folder.path().join(name));
        // All the work is left to the link, where the runtime's code is in sight.
        let mut cc = ferry("cc");
        cc.arg(programs_folder().join("device/support/optimised.c")).arg(device.flag());
        cc.args(["-c", "-O2", "-Xclang", "-mllvm", "-Xclang", "-openmp-opt-disable", "-o"]);
        cc.arg(&object).succeed()?;
        let mut link = ferry("cc");
        let outcome =
            link.arg(object).args(["-O2", "-Rpass=openmp-opt", "-o"]).arg(&program).succeed()?;
        let remarks = outcome.stderr + &outcome.stdout;
        for remark in [
            "Transformed generic-mode kernel to SPMD-mode",
            "Replaced globalized variable with 8 bytes of shared memory",
            "Rewriting generic-mode kernel with a customized state machine",
        ] {
            assert!(remarks.contains(remark), "`{remark}` is not in:\n{remarks}");
        }

        let image = image_text(&program)?;
        assert!(!image.contains("malloc") && !image.contains("@__kmpc_"), "{image}");
        for code in ["triad", "grid"].map(|it| kernel(&image, it)) {
            for cost in ["barrier", "addrspace(3)", "alloca", "call void", "atomic"] {
                assert!(!code.contains(cost), "`{cost}` is in:\n{code}");
            }
        }
        assert!(kernel(&image, "queries").contains("store i32 1010,"), "{image}");
    }
    Ok(())
}

#[test]
fn only_images_that_can_use_the_services_ask_for_them() -> Result<()> {
    let target = PtxTarget::new("sm_90", CudaVersion { major: 12, minor: 0 });
    for (source, flags, asks) in [
        ("device/support/optimised.c", &[][..], false),
        ("debug/levels.c", &["-fopenmp-target-debug=7"], true),
    ] {
        let binary = Build::new(source, Device::Nvptx).flags(flags.iter().copied()).compile()?;
        let ptx = String::from_utf8(target.compile_ahead(&image(&binary.path)?)?)?;
        assert_eq!(ptx.contains("__ferry_uses_services"), asks, "{source}");
    }
    Ok(())
}
