//! The HSA stand-in's own reading of packets, on which the checks of the AMD plugin rest.

use std::ffi::c_void;
use std::{mem, ptr};

use anyhow::{Result, ensure};
use ferry_plugin_amdgpu::api::{self, hsa_kernel_dispatch_packet_t, hsa_queue_t};

use crate::rig::{Rig, capturing_stderr, same};

/// Goes round the plugin, to announce a packet for `add` with one thing wrong at a time.
pub fn the_stand_in_refuses_wrong_packets(rig: &Rig) -> Result<()> {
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
