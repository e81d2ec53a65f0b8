//! The CUDA plugin against its stand-in, `cuda.h`, and the output of NVIDIA's own tools.

use std::ffi::c_void;
use std::path::{Path, PathBuf};
use std::{fs, ptr};

use anyhow::{Context, Result, ensure};
use ferry_builder::files;
use ferry_jit::gpu::{CudaVersion, PtxTarget};
use ferry_plugin::{DeviceOptions, Grid, HostAddr, Image, MemoryKind};
use ferry_setup::vendor;
use ferry_tests::{Finish, cache_folder, command};
use ferry_toolchain::{cuda, llvm};

use crate::maths::{libdevice_has_code_under_each_name, undefined_symbols_are_named};
use crate::rig::{
    Buffer, Driver, QueueExt, Rig, Subject, call, capturing_stderr, refusal, same, set_variable,
};
use crate::{checks, code, images, stand_in};

pub const SUBJECT: Subject = Subject {
    name: "cuda",
    // SAFETY: the stand-in implements the driver API.
    discover: |stand_in| unsafe { ferry_plugin_cuda::discover_in(stand_in) },
    image: images::nvptx,
    is_gpu: true,
    stand_in: Some(Driver {
        package: "ferry-stand-in-cuda",
        prepare: || vendor::cuda().and_then(|_| images::nvptx()),
        failure: 999,
        // The version is asked for again once the driver has started.
        dispensable_calls: &[0],
        lacks: &[],
        own_checks: checks![
            declarations_match_the_header,
            the_stand_in_is_strict,
            an_absent_driver_is_explained,
            native_images_are_matched_to_the_card,
            ptx_is_matched_to_the_driver,
            a_rejected_image_comes_with_the_log,
            libdevice_has_code_under_each_name,
            undefined_symbols_are_named,
            refused_limits_name_their_variable,
            what_the_driver_would_refuse_is_explained,
            the_image_for_the_very_card_is_preferred,
            only_recursion_gets_a_larger_stack,
            the_programs_own_context_stays_current,
        ],
    }),
};

fn declarations_match_the_header(_: &Rig) -> Result<()> {
    let folder = vendor::cuda()?.join("include");
    stand_in::check_header(&folder, &["cuda.h"], &ferry_plugin_cuda::header_check())
}

fn the_stand_in_is_strict(rig: &Rig) -> Result<()> {
    let plugin = rig.discover()?;
    let open = |index| plugin.open(index, &DeviceOptions::default());
    let (first, second) = (open(0)?.into(), open(1)?);
    let buffer = Buffer::new(&first, 1, MemoryKind::Device)?;
    let (mut queue, foreign) = (first.create_queue()?, second.create_queue()?);
    let dropped = first.create_queue()?.native_handle();
    let (address, stream) = (buffer.address.0 as usize, queue.native_handle());
    // SAFETY: the buffer outlives the queue.
    unsafe { queue.fill(buffer.address, 0, 8) }?;
    let misuses = [
        ("cuStreamQuery", [foreign.native_handle(), 0, 0, 0], "wrong context"),
        ("cuStreamQuery", [dropped, 0, 0, 0], "no live Stream"),
        ("cuMemsetD8Async", [address, 0, 9, stream], "overrun"),
        ("cuMemFree_v2", [address, 0, 0, 0], "unfinished work"),
        ("cuMemFreeHost", [address, 0, 0, 0], "is Device(0) memory"),
    ];
    for (function, arguments, rule) in misuses {
        let (status, text) = capturing_stderr(|| call(rig, function, arguments))?;
        ensure!(status != 0 && text.contains(rule), "{function} returned {status}: {text}");
    }
    Ok(())
}

fn an_absent_driver_is_explained(rig: &Rig) -> Result<()> {
    let open = |library: &str| {
        // SAFETY: one does not exist, and the other is already loaded and lacks every function.
        unsafe { ferry_plugin_cuda::discover_in(Path::new(library)) }
    };
    refusal(open("/nonexistent/libcuda.so.1"), &["there is no NVIDIA driver", "help:"])?;
    refusal(open("libc.so.6"), &["too old: it lacks cuInit", "help:"])?;
    let causes = [(100, "sees no GPU"), (34, "link stub"), (803, "differ"), (999, "ERROR_UNKNOWN")];
    for (status, cause) in causes {
        rig.stand_in().fail(c"cuInit", 0, status);
        refusal(rig.discover(), &[cause, "help:"])?;
    }
    set_variable("STAND_IN_CUDA", "10020");
    refusal(rig.discover(), &["too old: it has CUDA 10.2", "help:"]).map(drop)
}

/// `kernels.c` as PTX 8.0 for `processor`.
fn ptx(processor: &str) -> Result<PathBuf> {
    let target = PtxTarget::new(processor, CudaVersion { major: 12, minor: 0 });
    let path = cache_folder().join(format!("plugins/kernels-{processor}.ptx"));
    files::write(&path, target.compile_ahead(&fs::read(images::nvptx()?)?)?)?;
    Ok(path)
}

fn cubin(processor: &str) -> Result<PathBuf> {
    let ptxas = cuda::toolkit()?.join("bin/ptxas");
    let name = format!("kernels-{processor}.cubin");
    images::made_by(&ptxas, &["-arch", processor], &ptx(processor)?, &name)
}

fn fatbin(parts: &[(&str, &str, PathBuf)]) -> Result<Vec<u8>> {
    let output = tempfile::NamedTempFile::new()?;
    let mut fatbinary = command(cuda::toolkit()?.join("bin/fatbinary"));
    fatbinary.args(["-64", "--compress=false", "--create"]).arg(output.path());
    for (kind, sm, file) in parts {
        fatbinary.arg(format!("--image3=kind={kind},sm={sm},file={}", file.display()));
    }
    fatbinary.succeed()?;
    Ok(fs::read(output)?)
}

fn native_images_are_matched_to_the_card(rig: &Rig) -> Result<()> {
    const CARDS: [&str; 5] = ["75", "80", "86", "90", "120"];
    set_variable("STAND_IN_GPUS", &CARDS.join(","));
    let plugin = rig.discover()?;
    let images = [
        (fs::read(cubin("sm_80")?)?, "80 86"),
        (fs::read(cubin("sm_90a")?)?, "90"),
        (fs::read(ptx("sm_86")?)?, "86 90 120"),
        (fs::read(ptx("sm_90a")?)?, "90"),
        (fatbin(&[("elf", "80", cubin("sm_80")?), ("ptx", "90", ptx("sm_90")?)])?, "80 86 90 120"),
    ];
    for (bytes, suited) in &images {
        let image = Image::identify(bytes)?;
        for (index, card) in CARDS.into_iter().enumerate() {
            let accepted = plugin.accepts(index, &image);
            if suited.split(' ').any(|it| it == card) {
                accepted?;
                let device = plugin.open(index, &DeviceOptions::default())?;
                code::run_both_lists(&*device, &*device.load(&image)?)
                    .with_context(|| format!("{image} on sm_{card}"))?;
            } else {
                refusal(accepted, &["the image is for sm_", &format!("--offload-arch=sm_{card}")])?;
            }
        }
    }
    let cubin = Image::identify(&images[0].0)?;
    let cut_short = Image { bytes: &cubin.bytes[..cubin.bytes.len() - 1], ..cubin };
    refusal(plugin.accepts(1, &cut_short), &["cut short"]).map(drop)
}

fn ptx_is_matched_to_the_driver(rig: &Rig) -> Result<()> {
    set_variable("STAND_IN_GPUS", "86");
    set_variable("STAND_IN_CUDA", "11040");
    let (device, newer) = (rig.device()?, fs::read(ptx("sm_80")?)?);
    refusal(device.load(&Image::identify(&newer)?), &["PTX 8.0", "at most 7.4", "help:"])?;
    let module = rig.load(&device)?;
    let text = str::from_utf8(module.compiled_image().context("no PTX")?)?;
    ensure!(text.contains(".version 7.4\n.target sm_86\n"), "{text}");
    Ok(())
}

fn a_rejected_image_comes_with_the_log(rig: &Rig) -> Result<()> {
    let text = b".version 8.0\n.target sm_80\n.address_size 64\n.entry k() { nonsense; }";
    let loaded = rig.device()?.load(&Image::identify(text)?);
    refusal(loaded, &["CUDA_ERROR_INVALID_PTX", "line 4"]).map(drop)
}

fn refused_limits_name_their_variable(rig: &Rig) -> Result<()> {
    let plugin = rig.discover()?;
    let open = |stack, heap| {
        plugin
            .open(0, &DeviceOptions { number: 0, stack_bytes: Some(stack), heap_bytes: Some(heap) })
    };
    open(8 << 10, 1 << 20)?;
    refusal(open(1 << 30, 1 << 20), &["LIBOMPTARGET_STACK_SIZE", "help:"])?;
    refusal(open(8 << 10, 1 << 50), &["LIBOMPTARGET_HEAP_SIZE", "help:"]).map(drop)
}

fn what_the_driver_would_refuse_is_explained(rig: &Rig) -> Result<()> {
    static CONSTANT: [u64; 2] = [1, 2];
    const OUT_OF_MEMORY: u32 = 2;
    rig.stand_in().fail(c"cuDevicePrimaryCtxRetain", 0, OUT_OF_MEMORY);
    refusal(rig.device(), &["too little free memory to start", "help:"])?;

    let device = rig.device()?;
    // SAFETY: a static stays mapped.
    refusal(unsafe { device.pin(HostAddr::of(&CONSTANT), 16) }, &["writable", "help:"])?;
    let (module, mut queue) = (rig.load(&device)?, device.create_queue()?);
    for (teams, threads) in
        [([1, 1 << 16, 1], [1; 3]), ([1, 1, 1 << 16], [1; 3]), ([1; 3], [1, 1, 65])]
    {
        let launched = queue.start_on(&*module, c"double_total", Grid { teams, threads }, 0, &[]);
        refusal(launched, &["has no grid", "help:"])?;
    }
    Ok(())
}

fn the_image_for_the_very_card_is_preferred(rig: &Rig) -> Result<()> {
    set_variable("STAND_IN_GPUS", "80,86");
    let plugin = rig.discover()?;
    for file in [images::nvptx()?, cubin("sm_80")?] {
        let bytes = fs::read(file)?;
        let image = Image::identify(&bytes)?;
        plugin.accepts(1, &image)?;
        same(&[0, 1].map(|card| plugin.prefers(card, &image)), &[true, false])?;
    }
    Ok(())
}

fn only_recursion_gets_a_larger_stack(rig: &Rig) -> Result<()> {
    let (plugin, tools) = (rig.discover()?, cuda::toolkit()?.join("bin"));
    let stack_after = |image: &Path, stack_bytes| {
        let device = plugin.open(0, &DeviceOptions { stack_bytes, ..DeviceOptions::default() })?;
        device.load(&Image::identify(&fs::read(image)?)?)?;
        let mut bytes = 0usize;
        ensure!(call(rig, "cuCtxGetLimit", [(&raw mut bytes).expose_provenance(), 0, 0, 0]) == 0);
        Ok(bytes)
    };
    for (variant, expected) in
        [("CHAIN", 1024), ("CIRCLE", 4096), ("POINTER", 4096), ("ARRAY", 4096 + (9 << 10))]
    {
        let source = ferry_tests::source_path("tests/suites/plugins/calls.c");
        let flags = ["--target=nvptx64-nvidia-cuda", "-march=sm_90", "--cuda-feature=+ptx80"];
        let flags = [&flags[..], &["-nogpulib", "-O0", "-S", "-D", variant]].concat();
        let make = |tool: &Path, flags: &[&str], input: &Path, end: &str| {
            images::made_by(tool, flags, input, &format!("calls-{variant}.{end}"))
        };
        let text = make(&llvm::tool("clang")?, &flags, &source, "ptx")?;
        let object = make(&tools.join("ptxas"), &["-c", "-arch", "sm_90"], &text, "o")?;
        let cubin = make(&tools.join("nvlink"), &["-arch", "sm_90"], &object, "cubin")?;
        let sizes =
            [stack_after(&text, None)?, stack_after(&cubin, None)?, stack_after(&text, Some(512))?];
        same(&sizes, &[expected, expected, 512]).context(variant)?;
    }
    Ok(())
}

fn the_programs_own_context_stays_current(rig: &Rig) -> Result<()> {
    let device = rig.device()?;
    let (mut own, mut current) = (ptr::null_mut::<c_void>(), ptr::null_mut::<c_void>());
    let out = |context: &mut *mut c_void| ptr::from_mut(context).expose_provenance();
    ensure!(call(rig, "cuDevicePrimaryCtxRetain", [out(&mut own), 1, 0, 0]) == 0);
    ensure!(call(rig, "cuCtxSetCurrent", [own.addr(), 0, 0, 0]) == 0);
    let buffer = Buffer::new(&device, 1, MemoryKind::Device)?;
    device.create_queue()?.write(buffer.address, &[1])?;
    ensure!(call(rig, "cuCtxGetCurrent", [out(&mut current), 0, 0, 0]) == 0);
    ensure!(call(rig, "cuDevicePrimaryCtxRelease_v2", [1, 0, 0, 0]) == 0);
    same(&[current], &[own])
}
