//! What a kernel needs of a device, and how many of its blocks fit one.

use std::collections::BTreeMap;
use std::ffi::{c_int, c_void};
use std::sync::{Arc, Mutex};

use ferry_core::{Device, Kernel, Lease, PluginKind};
use ferry_os::lock;
use ferry_plugin_vgpu::{Card, Demand};
use ferry_runtime::plugin::HostAddr;

use super::properties::{self, MOST_THREADS};
use super::{Call, Out, Outcome, Status, devices, int, require, size};
use crate::kernel_language;

/// The dynamic shared memory that the program has asked to be allowed, by device number and kernel.
static ALLOWED: Mutex<BTreeMap<(usize, HostAddr), u64>> = Mutex::new(BTreeMap::new());

/// A kernel on one device.
pub struct Function {
    pub kernel: Arc<Kernel>,
    pub card: Card,
    device: &'static Device,
    key: HostAddr,
}

impl Function {
    pub fn on(call: Call, device: &'static Device, key: HostAddr) -> Outcome<Self> {
        let kernel = kernel_language::find_kernel(key, &mut *Lease::take(device)?)?;
        Ok(Self { kernel, card: properties::card(call, device), device, key })
    }

    fn current(call: Call, key: HostAddr) -> Outcome<Self> {
        Self::on(call, devices::current(call)?, key)
    }

    fn static_shared_bytes(&self) -> u64 {
        self.card
            .shared_bytes()
            .saturating_sub(self.kernel.limits().max_dynamic_shared_bytes.into())
    }

    /// On NVIDIA's cards, a kernel gets more than its static limit only if the program asks.
    pub fn most_dynamic_shared_bytes(&self) -> u64 {
        let asked = lock(&ALLOWED).get(&(self.device.number(), self.key)).copied();
        asked.unwrap_or(self.card.static_shared_bytes().saturating_sub(self.static_shared_bytes()))
    }

    /// Of a real card's registers it is only known that they suffice for the kernel's largest block.
    fn resident_threads(&self) -> u32 {
        match self.device.kind() {
            PluginKind::Vgpu => self.card.residents().0,
            _ => self.kernel.limits().max_threads.next_multiple_of(self.card.warp_size),
        }
    }

    /// How many blocks one multiprocessor keeps resident.
    fn resident_blocks(&self, threads: u32, dynamic_shared_bytes: u64) -> u32 {
        let (card, most) = (&self.card, self.kernel.limits().max_threads);
        if threads > most || dynamic_shared_bytes > self.most_dynamic_shared_bytes() {
            return 0;
        }
        let shared_bytes = self.static_shared_bytes() + dynamic_shared_bytes;
        let blocks = card.occupancy(Demand { threads, shared_bytes, ..Demand::default() }).teams;
        blocks.min(self.resident_threads() / threads.next_multiple_of(card.warp_size))
    }

    /// The same, for the whole device.
    pub fn resident_grid(&self, threads: u32, dynamic_shared_bytes: u64) -> u32 {
        self.resident_blocks(threads, dynamic_shared_bytes)
            * properties::multiprocessors(self.device, &self.card)
    }
}

calls! {
    /// Only a card's own compiler knows registers and local memory. The first are the most that agree
    /// with the occupancy, and the second is zero.
    [cudaFuncGetAttributes hipFuncGetAttributes]
    fn func_get_attributes(call, attributes: Out<c_void>, key: HostAddr) {
        let function = Function::current(call, key)?;
        let [major, minor] = properties::capability(&function.card);
        let (version, threads) = (u64::from(10 * major + minor), function.kernel.limits().max_threads.into());
        let (fixed, dynamic) = (function.static_shared_bytes(), function.most_dynamic_shared_bytes());
        let registers = ((1 << 16) / u64::from(function.resident_threads()) / 8 * 8).min(255);
        match call.is_hip() {
            true => attributes.set_fields(56, [int(0, version), int(24, dynamic), int(28, threads), int(32, registers), int(40, version), size(48, fixed)]),
            false => attributes.set_fields(144, [size(0, fixed), int(24, threads), int(28, registers), int(32, version), int(36, version), int(44, dynamic)]),
        }
    }

    [cudaFuncSetAttribute hipFuncSetAttribute]
    fn func_set_attribute(call, key: HostAddr, attribute: c_int, value: c_int) {
        const DYNAMIC_SHARED: c_int = 8;
        const CARVE_OUT: c_int = 9;
        let function = Function::current(call, key)?;
        match (attribute, u32::try_from(value)) {
            (DYNAMIC_SHARED, Ok(bytes)) if bytes <= function.kernel.limits().max_dynamic_shared_bytes => {
                lock(&ALLOWED).insert((function.device.number(), key), bytes.into());
                Ok(())
            }
            _ => require(attribute == CARVE_OUT && (-1..=100).contains(&value), Status::INVALID_VALUE),
        }
    }

    /// These only tune a card.
    [cudaFuncSetCacheConfig cudaFuncSetSharedMemConfig hipFuncSetCacheConfig hipFuncSetSharedMemConfig]
    fn func_set_config(call, key: HostAddr, preference: u32) {
        Function::current(call, key).and(require(preference <= 3, Status::INVALID_VALUE))
    }

    [cudaOccupancyMaxActiveBlocksPerMultiprocessor hipOccupancyMaxActiveBlocksPerMultiprocessor]
    fn occupancy(call, blocks: Out<u32>, key: HostAddr, threads: c_int, shared_bytes: u64) {
        require(threads > 0, Status::INVALID_VALUE)?;
        blocks.set(Function::current(call, key)?.resident_blocks(threads as u32, shared_bytes))
    }

    [cudaOccupancyMaxActiveBlocksPerMultiprocessorWithFlags hipOccupancyMaxActiveBlocksPerMultiprocessorWithFlags]
    fn occupancy_with_flags(call, blocks: Out<u32>, key: HostAddr, threads: c_int, shared_bytes: u64, flags: u32) {
        require(flags <= 1, Status::INVALID_VALUE).and_then(|()| occupancy(call, blocks, key, threads, shared_bytes))
    }

    /// CUDA's headers work this out themselves.
    [hipOccupancyMaxPotentialBlockSize]
    fn best_block(call, blocks: Out<u32>, threads: Out<u32>, key: HostAddr, shared_bytes: u64, limit: u32) {
        let function = Function::current(call, key)?;
        let most = if limit == 0 { MOST_THREADS } else { limit.min(MOST_THREADS) };
        let sizes = (1..=most).filter(|&it| it == most || it.is_multiple_of(function.card.warp_size));
        let best = sizes.max_by_key(|&it| it * function.resident_blocks(it, shared_bytes)).unwrap_or(most);
        blocks.set(function.resident_grid(best, shared_bytes)).and(threads.set(best))
    }
}
