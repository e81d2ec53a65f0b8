//! The Intel plugin against its stand-in, `ze_api.h`, and SPIR-V that clang built.

use std::fs;
use std::path::Path;
use std::sync::Arc;

use anyhow::{Context, Result, ensure};
use ferry_plugin::{Device, Error, HostAddr, Image, MemoryKind, Module};
use ferry_plugin_level_zero::api;
use ferry_setup::vendor;
use ferry_toolchain::llvm;

use crate::rig::{
    Buffer, Driver, QueueExt, Rig, Subject, call, capturing_stderr, refusal, same, set_variable,
};
use crate::{checks, images, stand_in};

const FLAGS: [&str; 2] = ["--target=spirv64-intel", "-c"];

pub const SUBJECT: Subject = Subject {
    name: "level-zero",
    // SAFETY: the stand-in implements Level Zero.
    discover: |stand_in| unsafe { ferry_plugin_level_zero::discover_in(stand_in) },
    image: || images::kernels("kernels.spv", &FLAGS),
    is_gpu: true,
    stand_in: Some(Driver {
        package: "ferry-stand-in-level-zero",
        prepare: images::nvptx,
        failure: api::ZE_RESULT_ERROR_UNKNOWN,
        dispensable_calls: &[],
        // `what_it_cannot_do_is_refused` takes their place.
        lacks: &[
            "a_copy_may_be_partly_pinned",
            "devices_share_what_they_pin",
            "what_others_pinned_stays_so",
            "all_shared_memory_can_be_had",
            "constructors_and_destructors_run_by_priority",
        ],
        own_checks: checks![
            declarations_match_the_header,
            the_stand_in_is_strict,
            an_absent_driver_is_explained,
            what_it_cannot_do_is_refused,
            a_failed_build_comes_with_its_log,
            native_code_loads_again,
            events_outnumber_their_pools,
        ],
    }),
};

fn declarations_match_the_header(_: &Rig) -> Result<()> {
    stand_in::check_header(&vendor::level_zero()?, &["ze_api.h"], &api::header_check())
}

fn the_stand_in_is_strict(rig: &Rig) -> Result<()> {
    let device = rig.device()?;
    let buffer = Buffer::new(&device, 1, MemoryKind::Device)?;
    let (mut queue, handles) = (device.create_queue()?, device.native_handles());
    // SAFETY: the buffer outlives the queue.
    unsafe { queue.fill(buffer.address, 0, 8) }?;
    let mut untagged = api::ze_device_properties_t::default();
    let misuses = [
        ("zeCommandListDestroy", [queue.native_handle(), 0], "has not run"),
        ("zeMemFree", [handles.context, buffer.address.0 as usize], "unfinished work"),
        ("zeEventHostReset", [handles.context, 0], "no live Event"),
        ("zeDeviceGetProperties", [handles.device, HostAddr::of(&raw mut untagged).0], "it is no"),
    ];
    for (function, [first, second], rule) in misuses {
        let (result, text) = capturing_stderr(|| call(rig, function, [first, second, 0, 0]))?;
        ensure!(result != 0 && text.contains(rule), "{function} returned {result}: {text}");
    }
    Ok(())
}

fn an_absent_driver_is_explained(rig: &Rig) -> Result<()> {
    // SAFETY: one does not exist, and the other is already loaded and lacks every function.
    let open = |library: &str| unsafe { ferry_plugin_level_zero::discover_in(Path::new(library)) };
    refusal(open("/nonexistent/libze_loader.so.1"), &["there is no Level Zero loader", "help:"])?;
    refusal(open("libc.so.6"), &["too old: it lacks zeInit", "help:"])?;
    rig.stand_in().fail(c"zeInit", 0, api::ZE_RESULT_ERROR_UNINITIALIZED);
    refusal(rig.discover(), &["finds no GPU driver", "help:"])?;
    set_variable("STAND_IN_GPUS", "0");
    refusal(rig.discover(), &["sees no GPU", "help:"])?;
    set_variable("STAND_IN_LEVEL_ZERO", "1");
    refusal(rig.discover(), &["driver is too old", "help:"]).map(drop)
}

/// The SPIR-V of a kernel that calls `function`, which nothing defines.
fn calling(function: &str) -> Result<Vec<u8>> {
    let folder = tempfile::tempdir()?;
    let source = folder.path().join("k.c");
    fs::write(
        &source,
        format!(
            "int {function}(void);\n\
        __attribute__((device_kernel)) void k(int *p) {{ *p = {function}(); }}\n"
        ),
    )?;
    let made = images::made_by(&llvm::tool("clang")?, &FLAGS, &source, &format!("{function}.spv"))?;
    Ok(fs::read(made)?)
}

fn what_it_cannot_do_is_refused(rig: &Rig) -> Result<()> {
    let (plugin, device, word) = (rig.discover()?, rig.device()?, 0u64);
    // SAFETY: it is refused.
    let pinned = unsafe { device.pin(HostAddr::of(&word), 8) };
    ensure!(matches!(refusal(pinned, &["cannot pin", "help:"])?, Error::Unsupported(_)));
    let kernel = rig.load(&device)?.kernel(c"add")?.context("the kernel is missing")?;
    ensure!(kernel.limits.max_dynamic_shared_bytes == 0 && kernel.limits.max_threads == 512);

    let flags = [&FLAGS[..], &["-DWITH_CONSTRUCTORS"]].concat();
    let images = [
        (fs::read(images::kernels("constructors.spv", &flags)?)?, "constructors or destructors"),
        (calling("__kmpc_target_init")?, "`__kmpc_target_init`, and Ferry has no device runtime"),
    ];
    for (bytes, cause) in images {
        refusal(plugin.accepts(0, &Image::identify(&bytes)?), &[cause, "help:"])?;
    }
    Ok(())
}

fn a_failed_build_comes_with_its_log(rig: &Rig) -> Result<()> {
    let device = rig.device()?;
    let loaded = device.load(&Image::identify(&calling("solve")?)?);
    refusal(loaded, &["MODULE_BUILD_FAILURE", "\nerror: unresolved external symbol \"solve\""])?;
    set_variable("LIBOMPTARGET_LEVEL_ZERO_COMPILATION_OPTIONS", "-cl-mad-enable -nonsense");
    refusal(rig.load(&device), &["Unrecognized build option: -nonsense"]).map(drop)
}

fn doubles_total(device: &Arc<dyn Device>, module: &dyn Module) -> Result<()> {
    let mut queue = device.create_queue()?;
    queue.start(module, c"double_total", &[])?;
    same(&queue.read(module.global(c"total")?.context("no variable")?.address, 1)?, &[14])
}

fn native_code_loads_again(rig: &Rig) -> Result<()> {
    let device = rig.device()?;
    let module = rig.load(&device)?;
    let native =
        device.load(&Image::identify(module.compiled_image().context("no native code")?)?)?;
    ensure!(native.compiled_image().is_none());
    doubles_total(&device, &*native)
}

fn events_outnumber_their_pools(rig: &Rig) -> Result<()> {
    let mut queue = rig.device()?.create_queue()?;
    let events = (0..150).map(|_| queue.record()).collect::<Result<Vec<_>, _>>()?;
    let times = events.iter().rev().map(|event| event.time()).collect::<Result<Vec<_>, _>>()?;
    ensure!(times.iter().rev().is_sorted() && times[0] > times[149], "{times:?}");
    Ok(())
}
