//! The AMD plugin against its stand-in, the HSA headers, and code objects that clang built.

use std::ffi::c_void;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::{fs, mem, ptr};

use anyhow::{Context, Result, ensure};
use ferry_builder::vendor;
use ferry_jit::gpu::{AmdTarget, TargetId};
use ferry_plugin::{Device, DeviceAddr, DeviceOptions, Error, Grid, HostAddr, Image, MemoryKind};
use ferry_plugin_amdgpu::api::{self, hsa_kernel_dispatch_packet_t, hsa_queue_t};
use ferry_tests::{Finish, command};
use ferry_toolchain::{llvm, rocm};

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
            maths_has_code_under_each_of_its_names,
            a_full_queue_wraps_around,
            streams_keep_their_order_on_any_number_of_queues,
            recursion_gets_a_stack,
            a_grid_has_32_bits_an_axis,
            memory_that_cannot_be_locked_is_copied,
            devices_share_what_they_pin,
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

/// Goes round the plugin, to announce a packet for `add` with one thing wrong at a time.
fn the_stand_in_refuses_wrong_packets(rig: &Rig) -> Result<()> {
    type Packet = hsa_kernel_dispatch_packet_t;
    type Flaw = fn(&mut Packet, &mut [u32]);
    const HEADER: u16 = 2 | 2 << 9 | 2 << 11;
    rig.allow_leaks();
    let (plugin, code) = (rig.discover()?, rig.image()?);
    let hsa = api::Api::load(&rig.stand_in().library).map_err(anyhow::Error::msg)?;
    let (gpu, argument_pool) = (api::hsa_agent_t { handle: 0x200 }, 0x10101);
    let (mut reader, mut executable, mut symbol) = Default::default();
    let (mut kernel_object, mut block, mut ring) = (0u64, ptr::null_mut(), ptr::null_mut());
    extern "C" fn ignore(_: u32, _: *mut hsa_queue_t, _: *mut c_void) {}
    // SAFETY: each call is given what the header asks for, and the handles are the stand-in's.
    let statuses = unsafe {
        let (pool, name) =
            (api::hsa_amd_memory_pool_t { handle: argument_pool }, c"add.kd".as_ptr());
        let (no_options, object) = (ptr::null(), api::HSA_EXECUTABLE_SYMBOL_INFO_KERNEL_OBJECT);
        [
            hsa.hsa_code_object_reader_create_from_memory(
                code.as_ptr().cast(),
                code.len(),
                &mut reader,
            ),
            hsa.hsa_executable_create_alt(1, 0, no_options, &mut executable),
            hsa.hsa_executable_load_agent_code_object(
                executable,
                gpu,
                reader,
                no_options,
                ptr::null_mut(),
            ),
            hsa.hsa_executable_freeze(executable, no_options),
            hsa.hsa_executable_get_symbol_by_name(executable, name, &gpu, &mut symbol),
            hsa.hsa_executable_symbol_get_info(symbol, object, (&raw mut kernel_object).cast()),
            hsa.hsa_amd_memory_pool_allocate(pool, 4096, 0, &mut block),
            hsa.hsa_amd_agents_allow_access(1, &gpu, ptr::null(), block),
            hsa.hsa_queue_create(gpu, 64, 0, ignore, ptr::null_mut(), 0, 0, &mut ring),
        ]
    };
    same(&statuses.map(|status| status.value), &[0; 9])?;
    let flaws: [(Flaw, &str); 9] = [
        (|packet, _| packet.header ^= 3, "type 1 was announced"),
        (|packet, _| packet.header = 2 | 1 << 9 | 2 << 11, "fences of scopes [1, 2]"),
        (|packet, _| packet.grid_size_x = 100, "no whole teams"),
        (|packet, _| packet.group_segment_size = 1 << 20, "bytes of shared memory"),
        (|packet, _| packet.kernarg_address = ptr::without_provenance_mut(4096), "lie in None"),
        (|_, words| words[6] = 192, "hidden_block_count_x is 0xc0, and should be 0x3"),
        (|_, words| words[16] = 1, "hidden_global_offset_x"),
        (|_, words| words[22] = 3, "hidden_grid_dims"),
        (|_, _| {}, ""),
    ];
    // SAFETY: the queue is live.
    let _ = unsafe { hsa.hsa_queue_add_write_index_relaxed(ring, 1) };
    for (flaw, complaint) in flaws {
        // Three teams of 64, after three arguments.
        let mut words = [0; 70];
        words[6..11].copy_from_slice(&[3, 1, 1, 64 | 1 << 16, 1]);
        words[22] = 1;
        let mut packet = Packet { header: HEADER, setup: 1, kernel_object, ..Default::default() };
        (packet.workgroup_size_x, packet.workgroup_size_y, packet.workgroup_size_z) = (64, 1, 1);
        (packet.grid_size_x, packet.grid_size_y, packet.grid_size_z) = (192, 1, 1);
        packet.kernarg_address = block;
        flaw(&mut packet, &mut words);
        // SAFETY: the block and the ring have room, and the doorbell is the queue's.
        let (_, text) = capturing_stderr(|| unsafe {
            block.cast::<[u32; 70]>().write(words);
            (*ring).base_address.cast::<Packet>().write(packet);
            hsa.hsa_signal_store_screlease((*ring).doorbell_signal, 0)
        })?;
        ensure!(text.contains(complaint) && text.is_empty() == complaint.is_empty(), "{text}");
    }
    // That packet never runs, and the runtime must not be shut down under it.
    mem::forget(plugin);
    Ok(())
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

/// Compiles a kernel that applies each function to a value in memory, and returns its assembly.
fn compile_calls(functions: &[(&str, &str)]) -> Result<String> {
    let (mut declarations, mut body) = (String::new(), String::new());
    for (index, (real, function)) in functions.iter().enumerate() {
        let exponent = if function.ends_with(".i32") { ", i32 %n" } else { "" };
        declarations += &format!("declare {real} @{function}({real}{exponent})\n");
        body += &format!(
            "%in{index} = load volatile {real}, ptr %p\n\
             %out{index} = call {real} @{function}({real} %in{index}{exponent})\n\
             store volatile {real} %out{index}, ptr %p\n"
        );
    }
    let folder = tempfile::tempdir()?;
    let kernel = format!("define amdgpu_kernel void @k(ptr %p, i32 %n) {{\n{body}ret void\n}}");
    let text = format!("target triple = \"amdgcn-amd-amdhsa\"\n{declarations}{kernel}");
    fs::write(folder.path().join("k.ll"), text)?;
    command(llvm::tool("llvm-as")?).current_dir(&folder).arg("k.ll").succeed()?;
    let bitcode = fs::read(folder.path().join("k.bc"))?;
    let code =
        AmdTarget::for_card(&TargetId::parse("gfx90a"), &bitcode)?.compile_ahead(&bitcode)?;
    fs::write(folder.path().join("k.co"), code)?;
    let mut objdump = command(llvm::tool("llvm-objdump")?);
    Ok(objdump.current_dir(&folder).args(["-d", "k.co"]).succeed()?.stdout)
}

fn maths_has_code_under_each_of_its_names(_: &Rig) -> Result<()> {
    let from_library = [
        ("double", "__ocml_erf_f64"),
        ("double", "cos"),
        ("float", "tanf"),
        ("double", "llvm.exp.f64"),
        ("double", "llvm.powi.f64.i32"),
        ("<2 x float>", "llvm.sin.v2f32"),
    ];
    let text = compile_calls(&from_library)?;
    // That instruction is the sine which loses its digits.
    ensure!(text.contains("v_trig_preop_f64") && !text.contains("v_sin_f32"), "{text}");

    set_variable(rocm::ROOT_VARIABLE, "/nonexistent");
    refusal(compile_calls(&from_library), &["a kernel calls `__ocml_", "ocml.bc", "help:"])?;
    let exact = [("double", "__ocml_sqrt_f64"), ("double", "fabs"), ("float", "llvm.exp.f32")];
    let text = compile_calls(&exact)?;
    ensure!(text.contains("v_rsq_f64") && text.contains("v_exp_f32"), "{text}");
    Ok(())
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

/// The runtime knows nothing of who locked a range, so the first to unpin must not unlock it.
fn devices_share_what_they_pin(rig: &Rig) -> Result<()> {
    let plugin = rig.discover()?;
    let open = |index| plugin.open(index, &DeviceOptions::default()).map(Arc::<dyn Device>::from);
    let (first, second) = (open(0)?, open(1)?);
    let mut words = pattern((2 << 20) / 8);
    let (start, bytes) = (HostAddr::of(words.as_mut_ptr()), size_of_val(&*words));
    let buffer = Buffer::new(&second, words.len(), MemoryKind::Device)?;
    // SAFETY: the words outlive each pin, and each copy is waited for.
    unsafe {
        first.pin(start, bytes)?;
        // To the second device this is pageable memory, which it would lock for the copy.
        second.create_queue()?.write(buffer.address, &words[1..])?;
        refusal(second.pin(start + 8, bytes), &["overlaps", "help:"])?;
        let seen_at = second.pin(start, bytes)?;
        first.unpin(start)?;
        same(&second.create_queue()?.read(seen_at, 2)?, &words[..2])?;
        second.unpin(start)?;
    }
    same(&second.create_queue()?.read(buffer.address, words.len() - 1)?, &words[1..])?;

    // Nor may it unlock what was pinned by others, as what `hipHostMalloc` returns is.
    let theirs = Buffer::new(&first, words.len(), MemoryKind::Host)?;
    let mut queue = second.create_queue()?;
    // SAFETY: both buffers outlive the queue.
    unsafe { queue.copy_to_host(theirs.address.on_host(), buffer.address, bytes) }?;
    queue.wait()?;
    same(&[theirs.peek()], &words[1..2])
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
