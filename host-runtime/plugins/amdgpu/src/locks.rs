//! The program's memory that we have page-locked, for all devices together.
//!
//! The runtime unlocks a range by its start alone, whoever else relies on it. So no two locks of ours
//! overlap, and each is shared by all who need a part of it.

use std::collections::BTreeMap;
use std::ptr;
use std::sync::Mutex;

use ferry_plugin::{DeviceAddr, Error, HostAddr, Result};
use ferry_plugin_common::lock;

use crate::agent::Agent;
use crate::api::hsa_agent_t;
use crate::memory::address;

#[derive(Default)]
pub struct Locks(Mutex<BTreeMap<HostAddr, Locked>>);

struct Locked {
    bytes: usize,
    device: DeviceAddr,
    /// The one GPU that reaches it, unless all do.
    only_for: Option<hsa_agent_t>,
    /// The runtime knew it already, as it does what `hipHostMalloc` returns.
    borrowed: bool,
    users: usize,
}

/// Which GPUs are to reach a range. Each costs a page table update.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Audience {
    ThisGpu,
    AllGpus,
}

impl Agent {
    /// Returns where the GPU reaches the range, which need not be where the host does.
    ///
    /// # Safety
    /// The range stays mapped until [`Agent::unlock`].
    pub unsafe fn lock(&self, host: HostAddr, bytes: usize, by: Audience) -> Result<DeviceAddr> {
        let mut locks = lock(&self.runtime.locks.0);
        let mut ours = self.card().agent;
        if let Some((&start, locked)) = locks.range_mut(..host + bytes).next_back()
            && start + locked.bytes > host
        {
            let covers = start <= host && host + bytes <= start + locked.bytes;
            if !covers || locked.only_for.is_some_and(|gpu| gpu.handle != ours.handle) {
                return Err(overlap(host));
            }
            locked.users += 1;
            return Ok(locked.device + (host - start));
        }
        let mut locked =
            Locked { bytes, device: DeviceAddr::NULL, only_for: None, borrowed: false, users: 1 };
        if let Some(known) = self.describe_memory(host.as_ptr())? {
            let offset = host - HostAddr::of(known.hostBaseAddress);
            if offset.checked_add(bytes).is_none_or(|end| end > known.sizeInBytes) {
                return Err(overlap(host));
            }
            (locked.device, locked.borrowed) = (address(known.agentBaseAddress) + offset, true);
        } else {
            let (agents, count) = match by {
                Audience::ThisGpu => (&raw mut ours, 1),
                Audience::AllGpus => (ptr::null_mut(), 0),
            };
            // SAFETY: the caller vouches for the range, the list is as long as we say, and `out`
            // is writable.
            locked.device = address(self.get(|hsa, out| unsafe {
                hsa.hsa_amd_memory_lock(host.as_ptr(), bytes, agents, count, out)
            })?);
            locked.only_for = (by == Audience::ThisGpu).then_some(ours);
        }
        Ok(locks.entry(host).or_insert(locked).device)
    }

    /// # Safety
    /// `host` was given to [`Agent::lock`], and no unfinished work relies on that call.
    pub unsafe fn unlock(&self, host: HostAddr) -> Result<()> {
        let mut locks = lock(&self.runtime.locks.0);
        let Some((&start, locked)) = locks.range_mut(..=host).next_back() else { return Ok(()) };
        locked.users -= 1;
        if locked.users > 0 || locks.remove(&start).is_some_and(|locked| locked.borrowed) {
            return Ok(());
        }
        // SAFETY: we locked the range, and its last user has finished.
        self.call(|hsa| unsafe { hsa.hsa_amd_memory_unlock(start.as_ptr()) })
    }
}

fn overlap(host: HostAddr) -> Error {
    Error::Driver(format!(
        "cannot pin the memory at {host}: a range that overlaps it is pinned already\n\
         help: pin the same range for every device"
    ))
}
