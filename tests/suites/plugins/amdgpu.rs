//! The AMD plugin against its stand-in, the HSA headers, and code objects that clang built.

use std::fs;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::{Context, Result, ensure};
use ferry_plugin::{Device, DeviceAddr, DeviceOptions, Error, Grid, Image, MemoryKind};
use ferry_plugin_amdgpu::api;
use ferry_setup::vendor;

use crate::hsa_packets::the_stand_in_refuses_wrong_packets;
use crate::maths::ocml_has_code_under_each_name;
use crate::rig::{
    Buffer, Driver, QueueExt, Rig, Subject, capturing_stderr, pattern, refusal, same, set_variable,
};
use crate::{checks, code, images, memory, stand_in};

pub const SUBJECT: Subject = Subject {
    name: "amdgpu",
    // SAFETY: the stand-in implements HSA.
    discover: |stand_in| unsafe { ferry_plugin_amdgpu::discover_in(stand_in) },
    image: || native("gfx90a", 6),
    is_gpu: true,
    stand_in: Some(Driver {
        package: "ferry-stand-in-hsa",
        prepare: || vendor::rocm().and_then(|_| images::amdgpu()),
        failure: api::HSA_STATUS_ERROR,
        dispensable_calls: &[],
        lacks: &[],
        own_checks: checks![
            declarations_match_the_headers,
            the_stand_in_refuses_wrong_packets,
            an_absent_runtime_is_explained,
            code_objects_are_matched_to_the_card,
            version_6_is_version_5_but_for_one_byte,
            an_old_runtime_runs_new_code_objects,
            bitcode_keeps_its_wave_size,
            ocml_has_code_under_each_name,
            a_full_queue_wraps_around,
            streams_keep_their_order_on_any_number_of_queues,
            recursion_gets_a_stack,
            a_grid_has_32_bits_an_axis,
            memory_that_cannot_be_locked_is_copied,
            a_large_fill_has_exact_ends,
            unlinked_cards_are_no_peers,
            the_variables_choose_other_ways_to_copy,
        ],
    }),
};

/// `kernels.c` as a code object of `version` for the target ID `target`.
fn native(target: &str, version: u32) -> Result<PathBuf> {
    let (processor, format) =
        (format!("-mcpu={target}"), format!("-mcode-object-version={version}"));
    let flags = ["--target=amdgcn-amd-amdhsa", "-nogpulib", &processor, &format];
    images::kernels(&format!("kernels-{target}-v{version}.co"), &flags)
}

fn open(rig: &Rig, options: &DeviceOptions) -> Result<Arc<dyn Device>> {
    Ok(rig.discover()?.open(0, options)?.into())
}

fn declarations_match_the_headers(_: &Rig) -> Result<()> {
    let (folder, headers) = (vendor::rocm()?.join("include/hsa"), ["hsa.h", "hsa_ext_amd.h"]);
    stand_in::check_header(&folder, &headers, &api::header_check())
}

fn an_absent_runtime_is_explained(rig: &Rig) -> Result<()> {
    // SAFETY: one does not exist, and the other is already loaded and lacks every function.
    let open = |library: &str| unsafe { ferry_plugin_amdgpu::discover_in(Path::new(library)) };
    refusal(open("/nonexistent/libhsa-runtime64.so.1"), &["there is no ROCm runtime", "help:"])?;
    refusal(open("libc.so.6"), &["too old: it lacks hsa_init", "help:"])?;
    rig.stand_in().fail(c"hsa_init", 0, api::HSA_STATUS_ERROR_OUT_OF_RESOURCES);
    refusal(rig.discover(), &["does not start", "0x1008", "help:"])?;
    set_variable("STAND_IN_GPUS", "none");
    refusal(rig.discover(), &["sees no GPU", "help:"]).map(drop)
}

fn code_objects_are_matched_to_the_card(rig: &Rig) -> Result<()> {
    const CARDS: [&str; 5] = [
        "gfx90a:sramecc+:xnack-",
        "gfx90a:sramecc-:xnack+",
        "gfx942:sramecc+:xnack-",
        "gfx1100",
        "gfx1101",
    ];
    set_variable("STAND_IN_GPUS", &CARDS.join(","));
    let plugin = rig.discover()?;
    let images: [(_, _, &[_]); 6] = [
        ("gfx90a", 5, &[0, 1]),
        ("gfx90a:xnack+", 6, &[1]),
        ("gfx90a:sramecc+", 6, &[0]),
        ("gfx942", 6, &[2]),
        ("gfx1100", 6, &[3]),
        ("gfx11-generic", 6, &[3, 4]),
    ];
    for (target, version, suited) in images {
        let bytes = fs::read(native(target, version)?)?;
        let image = Image::identify(&bytes)?;
        for (index, card) in CARDS.into_iter().enumerate() {
            let accepted = plugin.accepts(index, &image);
            if suited.contains(&index) {
                accepted?;
                ensure!(plugin.prefers(index, &image) != target.contains("generic"));
                let device = plugin.open(index, &DeviceOptions::default())?;
                code::run_both_lists(&*device, &*device.load(&image)?)
                    .with_context(|| format!("{target} on {card}"))?;
            } else {
                let error = refusal(accepted, &[&format!("for {target}, and this GPU is {card}")])?;
                let xnack_would_help = (target, index) == ("gfx90a:xnack+", 0);
                ensure!(error.to_string().contains("HSA_XNACK=1") == xnack_would_help, "{error}");
            }
        }
    }
    let unified = Vec::from_iter(plugin.devices().iter().map(|info| info.reaches_host_memory));
    same(&unified, &[false, true, false, false, false])?;
    let older = fs::read(native("gfx90a", 4)?)?;
    refusal(plugin.accepts(0, &Image::identify(&older)?), &["version 4", "help:"]).map(drop)
}

/// The plugin relies on this to run version 6 on runtimes from before it.
fn version_6_is_version_5_but_for_one_byte(_: &Rig) -> Result<()> {
    const EI_ABIVERSION: usize = 8;
    let (old, mut new) = (fs::read(native("gfx90a", 5)?)?, fs::read(native("gfx90a", 6)?)?);
    new[EI_ABIVERSION] -= 1;
    same(&new, &old)
}

fn an_old_runtime_runs_new_code_objects(rig: &Rig) -> Result<()> {
    set_variable("STAND_IN_ROCM", "5");
    code::kernels_run_in_order(rig)?;
    let error = refusal(rig.device()?.reserve(DeviceAddr::NULL, 1), &["cannot reserve", "help:"])?;
    ensure!(matches!(error, Error::Unsupported(_)));
    Ok(())
}

fn bitcode_keeps_its_wave_size(rig: &Rig) -> Result<()> {
    set_variable("STAND_IN_GPUS", "gfx942:sramecc+:xnack+,gfx1100,gfx803");
    let flags = ["--target=amdgcn-amd-amdhsa", "-mcpu=gfx1100", "-nogpulib", "-emit-llvm", "-c"];
    let (wide, narrow) = (images::amdgpu()?, images::kernels("kernels-gfx1100.bc", &flags)?);
    let (plugin, wide, narrow) = (rig.discover()?, fs::read(wide)?, fs::read(narrow)?);
    let (wide, narrow) = (Image::identify(&wide)?, Image::identify(&narrow)?);
    for (card, image, wave_size) in [(0, &wide, 64), (1, &wide, 64), (1, &narrow, 32)] {
        let device = plugin.open(card, &DeviceOptions::default())?;
        let module = device.load(image)?;
        let limits = module.kernel(c"add")?.context("the kernel is missing")?.limits;
        same(&[limits.warp_size], &[wave_size])?;
        code::run_both_lists(&*device, &*module)?;
        // A record holds this, and is replayed where there may be no LLVM.
        let compiled = Image::identify(module.compiled_image().context("no code object")?)?;
        code::run_both_lists(&*device, &*device.load(&compiled)?)?;
    }
    ensure!(plugin.prefers(1, &narrow) && !plugin.prefers(1, &wide));
    refusal(plugin.accepts(0, &narrow), &["waves of 32", "--offload-arch=gfx942"])?;
    refusal(plugin.accepts(2, &wide), &["gfx900 or newer", "help:"]).map(drop)
}

/// Kernels and the barriers before them outnumber the slots several times, with no wait between.
fn a_full_queue_wraps_around(rig: &Rig) -> Result<()> {
    const LAUNCHES: u64 = 150;
    set_variable("LIBOMPTARGET_AMDGPU_HSA_QUEUE_SIZE", "3");
    set_variable("LIBOMPTARGET_AMDGPU_NUM_HSA_QUEUES", "1");
    let device = rig.device()?;
    let (module, buffer) = (rig.load(&device)?, Buffer::new(&device, 2, MemoryKind::Device)?);
    let mut queues = Vec::new();
    queues.resize_with(LAUNCHES as usize / 10, || device.create_queue());
    let mut queues = queues.into_iter().collect::<Result<Vec<_>, _>>()?;
    queues[0].write(buffer.address, &[0, 0])?;
    // Each stream stays so short that it hardly looks at what has finished.
    for (amount, index) in (1..=LAUNCHES).zip((0..queues.len()).cycle()) {
        let queue = &mut queues[index];
        if amount % 3 == 0 {
            // SAFETY: the buffer outlives the queue.
            unsafe { queue.fill(buffer.address + 8, 1, 8) }?;
        }
        queue.start_on(&*module, c"add", Grid::linear(1, 1), 0, &[buffer.address.0, 1, amount])?;
    }
    queues.iter_mut().try_for_each(|queue| queue.wait())?;
    same(&queues[0].read(buffer.address, 1)?, &[LAUNCHES * (LAUNCHES + 1) / 2])
}

/// Each step of a stream needs the one before, and the streams are waited for last first.
fn streams_keep_their_order_on_any_number_of_queues(rig: &Rig) -> Result<()> {
    for (queues, tracking) in [("1", "on"), ("2", "on"), ("2", "off")] {
        set_variable("LIBOMPTARGET_AMDGPU_NUM_HSA_QUEUES", queues);
        set_variable("LIBOMPTARGET_AMDGPU_HSA_QUEUE_BUSY_TRACKING", tracking);
        let device = rig.device()?;
        let (module, buffer) = (rig.load(&device)?, Buffer::new(&device, 6, MemoryKind::Device)?);
        let mut streams = [device.create_queue()?, device.create_queue()?, device.create_queue()?];
        let pair = |index: usize| buffer.address + index * 16;
        for round in 0..10 {
            for (index, stream) in streams.iter_mut().enumerate() {
                // SAFETY: every range lies in the buffer, which outlives the stream.
                unsafe {
                    if round == 0 {
                        stream.fill(pair(index), 0, 16)?;
                    }
                    stream.start(&*module, c"add", &[pair(index).0, 1, 1])?;
                    stream.start(&*module, c"add", &[pair(index).0, 1, index as u64])?;
                    stream.copy_within(pair(index) + 8, pair(index), 8)?;
                }
            }
        }
        for (index, stream) in streams.iter_mut().enumerate().rev() {
            same(&stream.read(pair(index), 2)?, &[10 * (1 + index as u64); 2])?;
        }
    }
    Ok(())
}

fn recursion_gets_a_stack(rig: &Rig) -> Result<()> {
    let with_stack = |bytes| DeviceOptions { stack_bytes: Some(bytes), ..Default::default() };
    let recurse = |options: &DeviceOptions| {
        let device = open(rig, options)?;
        let (module, buffer) = (rig.load(&device)?, Buffer::new(&device, 1, MemoryKind::Device)?);
        let mut queue = device.create_queue()?;
        queue.write(buffer.address, &[10])?;
        queue.start(&*module, c"recurse", &[buffer.address.0])?;
        same(&queue.read(buffer.address, 1)?, &[55])
    };
    recurse(&DeviceOptions::default())?;
    recurse(&with_stack(100_000))?;
    refusal(open(rig, &with_stack(1 << 20)), &["LIBOMPTARGET_STACK_SIZE", "131056", "help:"])
        .map(drop)
}

fn a_grid_has_32_bits_an_axis(rig: &Rig) -> Result<()> {
    let device = rig.device()?;
    let module = rig.load(&device)?;
    let limits = module.kernel(c"add")?.context("the kernel is missing")?.limits;
    ensure!(limits.max_teams.checked_mul(limits.max_threads).is_some(), "{limits:?}");
    let mut queue = device.create_queue()?;
    let grid = Grid { teams: [1, 1 << 31, 1], threads: [1, 2, 1] };
    refusal(queue.start_on(&*module, c"add", grid, 0, &[0; 3]), &["along one axis", "help:"])?;
    refusal(queue.start(&*module, c"add", &[0; 2]), &["takes 24 bytes", "help:"]).map(drop)
}

fn memory_that_cannot_be_locked_is_copied(rig: &Rig) -> Result<()> {
    let device = rig.device()?;
    let words = pattern((9 << 20) / 8);
    let buffer = Buffer::new(&device, words.len(), MemoryKind::Device)?;
    let mut queue = device.create_queue()?;
    rig.stand_in().fail(c"hsa_amd_memory_lock", 0, api::HSA_STATUS_ERROR);
    queue.write(buffer.address, &words)?;
    rig.stand_in().fail(c"hsa_amd_memory_lock", 0, api::HSA_STATUS_ERROR_OUT_OF_RESOURCES);
    same(&queue.read(buffer.address, words.len())?, &words)?;
    same(&[rig.stand_in().tally().injected], &[2])
}

fn a_large_fill_has_exact_ends(rig: &Rig) -> Result<()> {
    let device = rig.device()?;
    let mut words = pattern(40_000);
    let buffer = Buffer::new(&device, words.len(), MemoryKind::Device)?;
    let mut queue = device.create_queue()?;
    queue.write(buffer.address, &words)?;
    // SAFETY: the range lies in the buffer.
    unsafe { queue.fill(buffer.address + 7, 0xff, buffer.bytes - 14) }?;
    words[1..39_999].fill(!0);
    (words[0], words[39_999]) = (words[0] | 0xff << 56, words[39_999] | 0xff);
    same(&queue.read(buffer.address, words.len())?, &words)
}

fn unlinked_cards_are_no_peers(rig: &Rig) -> Result<()> {
    set_variable("STAND_IN_GPUS", "gfx90a,gfx1100,gfx90a");
    let device = rig.device()?;
    same(&[0, 1, 2, 3].map(|peer| device.reaches_peer(peer)), &[true, false, true, false])?;
    memory::peers_copy_directly(rig)
}

fn the_variables_choose_other_ways_to_copy(rig: &Rig) -> Result<()> {
    let is_called = |function, variable: &str, value| {
        set_variable(&format!("LIBOMPTARGET_AMDGPU_{variable}"), value);
        memory::every_kind_of_memory_holds_data(rig)?;
        let before = rig.stand_in().tally().injected;
        rig.stand_in().fail(function, 0, api::HSA_STATUS_ERROR_NOT_INITIALIZED);
        let failed = memory::every_kind_of_memory_holds_data(rig).is_err();
        rig.stand_in().fail(c"", 0, 0);
        ensure!(failed == (rig.stand_in().tally().injected > before));
        Ok(failed)
    };
    let called = [
        is_called(c"hsa_amd_memory_async_copy_on_engine", "USE_MULTIPLE_SDMA_ENGINES", "off")?,
        is_called(c"hsa_amd_memory_async_copy_on_engine", "USE_MULTIPLE_SDMA_ENGINES", "TRUE")?,
        is_called(c"hsa_amd_memory_lock", "MAX_ASYNC_COPY_BYTES", "1K")?,
        is_called(c"hsa_amd_memory_lock", "MAX_ASYNC_COPY_BYTES", "0x8")?,
    ];
    same(&called, &[false, true, false, true])?;

    let live_after_start = || rig.device().map(|_device| rig.stand_in().tally().live);
    let usual = live_after_start()?;
    set_variable("LIBOMPTARGET_AMDGPU_NUM_INITIAL_HSA_SIGNALS", "5");
    same(&[live_after_start()?], &[usual + 5])?;

    set_variable("LIBOMPTARGET_AMDGPU_STREAM_BUSYWAIT", "0");
    set_variable("LIBOMPTARGET_AMDGPU_TEAMS_PER_CU", "10");
    set_variable("LIBOMPTARGET_AMDGPU_NUM_HSA_QUEUES", "0");
    let (ran, warning) = capturing_stderr(|| code::kernels_run_in_order(rig))?;
    ensure!(warning.contains("NUM_HSA_QUEUES") && warning.contains("from 1 up"), "{warning}");
    let kernel = rig.load(&rig.device()?)?.kernel(c"add")?.context("the kernel is missing")?;
    ran.and(same(&[kernel.limits.default_teams], &[60]))
}
