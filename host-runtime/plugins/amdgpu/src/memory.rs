//! Allocations, who may reach them, and reserved addresses.

use std::ffi::c_void;
use std::ptr;
use std::sync::Arc;

use ferry_plugin::{DeviceAddr, Error, MemoryKind, Result};
use ferry_plugin_common::interface::Returned;
use ferry_plugin_common::{Calls, VirtualMemory, address, pointer, released};

use crate::agent::Agent;
use crate::api::*;
use crate::discovery::pool_attribute;

/// The first is for a size beyond that of the whole pool.
const NO_MEMORY: [hsa_status_t; 2] =
    [HSA_STATUS_ERROR_INVALID_ALLOCATION, HSA_STATUS_ERROR_OUT_OF_RESOURCES];

impl Agent {
    pub fn allocate(&self, bytes: usize, kind: MemoryKind) -> Result<DeviceAddr> {
        match kind {
            MemoryKind::Device => self.allocate_in(self.card().memory, bytes),
            MemoryKind::Host | MemoryKind::Shared => {
                self.allocate_on_host(self.card().host.memory, bytes)
            }
        }
    }

    fn allocate_in(&self, pool: hsa_amd_memory_pool_t, bytes: usize) -> Result<DeviceAddr> {
        // SAFETY: `out` is writable.
        let start = self.find(&NO_MEMORY, |hsa, out| unsafe {
            hsa.hsa_amd_memory_pool_allocate(pool, bytes, 0, out)
        })?;
        start.map(address).ok_or(Error::OutOfMemory)
    }

    /// No GPU reaches the host's pools until it is given access.
    fn allocate_on_host(&self, pool: hsa_amd_memory_pool_t, bytes: usize) -> Result<DeviceAddr> {
        let start = self.allocate_in(pool, bytes)?;
        let gpus = Vec::from_iter(self.cards.iter().map(|card| card.agent));
        // SAFETY: nothing has used the allocation.
        self.allow(&gpus, start).inspect_err(|_| released(unsafe { self.free(start) }))?;
        Ok(start)
    }

    /// # Safety
    /// `start` is a live allocation that no unfinished work uses.
    pub unsafe fn free(&self, start: DeviceAddr) -> Result<()> {
        // SAFETY: the caller's promise.
        self.call(|hsa| unsafe { hsa.hsa_amd_memory_pool_free(pointer(start)) })
    }

    /// The list takes the place of any earlier one.
    fn allow(&self, agents: &[hsa_agent_t], allocation: DeviceAddr) -> Result<()> {
        let (count, start) = (agents.len() as u32, pointer(allocation));
        // SAFETY: the runtime is told the length of the list, and looks the allocation up.
        self.call(|hsa| unsafe {
            hsa.hsa_amd_agents_allow_access(count, agents.as_ptr(), ptr::null(), start)
        })
    }

    /// Opens the allocation around `inside` to its owner's peers. To do that for every allocation
    /// would cost a page table update on each GPU of the machine.
    pub fn open_to_peers(&self, inside: DeviceAddr) -> Result<()> {
        let info = self.describe_memory(pointer(inside))?;
        // Memory at reserved addresses is no such allocation, and is open from the start.
        let Some(info) = info.filter(|it| it.r#type == HSA_EXT_POINTER_TYPE_HSA) else {
            return Ok(());
        };
        match self.cards.iter().find(|card| card.agent.handle == info.agentOwner.handle) {
            Some(owner) => self.allow(&owner.reachable_from, address(info.agentBaseAddress)),
            None => Ok(()),
        }
    }

    /// The allocation or locked range around `inside`, if the runtime knows one.
    pub fn describe_memory(&self, inside: *mut c_void) -> Result<Option<hsa_amd_pointer_info_t>> {
        let size = size_of::<hsa_amd_pointer_info_t>() as u32;
        let mut info = hsa_amd_pointer_info_t { size, ..Default::default() };
        // SAFETY: `info` is as large as it says, and with no place for a list none is allocated.
        self.call(|hsa| unsafe {
            let (count, agents) = (ptr::null_mut(), ptr::null_mut());
            hsa.hsa_amd_pointer_info(inside, &raw mut info, libc::malloc, count, agents)
        })?;
        Ok((info.r#type != HSA_EXT_POINTER_TYPE_UNKNOWN).then_some(info))
    }

    /// Makes one of the virtual memory calls, which older runtimes lack.
    fn call_virtual(
        &self,
        call: impl FnOnce(&Api) -> Option<Returned<hsa_status_t>>,
    ) -> Result<()> {
        self.check_usable()?;
        let returned = call(&self.runtime.api).ok_or_else(no_virtual_memory)?;
        self.runtime.attempt(&NO_MEMORY, |_| returned)?.then_some(()).ok_or(Error::OutOfMemory)
    }
}

/// Host memory for what the device reads on behalf of one operation: its arguments, or a pattern.
pub struct Block {
    agent: Arc<Agent>,
    pub address: DeviceAddr,
    pub bytes: usize,
}

impl Block {
    pub fn new(agent: &Arc<Agent>, pool: hsa_amd_memory_pool_t, bytes: usize) -> Result<Self> {
        // The runtime allocates whole pages anyway.
        let bytes = bytes.max(1).next_multiple_of(ferry_os::page_bytes());
        Ok(Self { address: agent.allocate_on_host(pool, bytes)?, agent: Arc::clone(agent), bytes })
    }
}

impl Drop for Block {
    fn drop(&mut self) {
        // SAFETY: an operation holds its block until it has finished.
        released(unsafe { self.agent.free(self.address) });
    }
}

fn no_virtual_memory() -> Error {
    Error::Unsupported(
        "this ROCm runtime or its kernel driver cannot reserve addresses\nhelp: update ROCm".into(),
    )
}

impl VirtualMemory for Agent {
    type Handle = hsa_amd_vmem_alloc_handle_t;

    fn granularity(&self) -> Result<usize> {
        // SAFETY: the attribute is a `bool`.
        let supported = self.runtime.get_if_known(|hsa, out: *mut bool| unsafe {
            hsa.hsa_system_get_info(HSA_AMD_SYSTEM_INFO_VIRTUAL_MEM_API_SUPPORTED, out.cast())
        })?;
        if supported != Some(true) {
            return Err(no_virtual_memory());
        }
        let attribute = HSA_AMD_MEMORY_POOL_INFO_RUNTIME_ALLOC_REC_GRANULE;
        // SAFETY: the attribute is a `size_t`.
        unsafe { pool_attribute(&self.runtime, self.card().memory, attribute) }
    }

    fn reserve_addresses(&self, hint: DeviceAddr, bytes: usize) -> Result<DeviceAddr> {
        let mut start = ptr::null_mut();
        // SAFETY: `start` is writable.
        self.call_virtual(|hsa| unsafe {
            hsa.hsa_amd_vmem_address_reserve(&raw mut start, bytes, hint.0, 0)
        })?;
        Ok(address(start))
    }

    fn create_memory(&self, bytes: usize) -> Result<Self::Handle> {
        let (pool, mut memory) = (self.card().memory, Self::Handle::default());
        // SAFETY: `memory` is writable.
        self.call_virtual(|hsa| unsafe {
            hsa.hsa_amd_vmem_handle_create(pool, bytes, MEMORY_TYPE_PINNED, 0, &raw mut memory)
        })?;
        Ok(memory)
    }

    unsafe fn map(&self, at: DeviceAddr, bytes: usize, memory: Self::Handle) -> Result<()> {
        // SAFETY: the two contracts are the same.
        self.call_virtual(|hsa| unsafe { hsa.hsa_amd_vmem_map(pointer(at), bytes, 0, memory, 0) })
    }

    unsafe fn allow_access(&self, at: DeviceAddr, bytes: usize) -> Result<()> {
        let for_agent = |&agent_handle| hsa_amd_memory_access_desc_t {
            permissions: HSA_ACCESS_PERMISSION_RW,
            agent_handle,
        };
        let access = Vec::from_iter(self.card().reachable_from.iter().map(for_agent));
        // SAFETY: the two contracts are the same, and the list is as long as we say.
        self.call_virtual(|hsa| unsafe {
            hsa.hsa_amd_vmem_set_access(pointer(at), bytes, access.as_ptr(), access.len())
        })
    }

    unsafe fn unmap(&self, at: DeviceAddr, bytes: usize) -> Result<()> {
        // SAFETY: the two contracts are the same.
        self.call_virtual(|hsa| unsafe { hsa.hsa_amd_vmem_unmap(pointer(at), bytes) })
    }

    unsafe fn release_memory(&self, memory: Self::Handle) -> Result<()> {
        // SAFETY: the two contracts are the same.
        self.call_virtual(|hsa| unsafe { hsa.hsa_amd_vmem_handle_release(memory) })
    }

    unsafe fn free_addresses(&self, at: DeviceAddr, bytes: usize) -> Result<()> {
        // SAFETY: the two contracts are the same.
        self.call_virtual(|hsa| unsafe { hsa.hsa_amd_vmem_address_free(pointer(at), bytes) })
    }
}
