//! Page-locking of the program's own memory.

use std::ptr;

use ferry_plugin::{DeviceAddr, HostAddr, Result};
use ferry_plugin_common::{Calls, address, partly_pinned};

use crate::agent::Agent;
use crate::runtime::Lock;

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
        let ours = self.card().agent.handle;
        let suits = |lock: &Lock| !matches!(lock, Lock::For(gpu) if gpu.handle != ours);
        // SAFETY: the same contract.
        self.runtime
            .page_locks
            .share(host, bytes, suits, || unsafe { self.lock_anew(host, bytes, by) })
    }

    /// # Safety
    /// `host` was given to [`Agent::lock`], and no unfinished work relies on that call.
    pub unsafe fn unlock(&self, host: HostAddr) -> Result<()> {
        self.runtime.page_locks.release(host, |start, lock| match lock {
            Lock::Borrowed => Ok(()),
            // SAFETY: we locked the range, and its last user has finished.
            _ => self.call(|hsa| unsafe { hsa.hsa_amd_memory_unlock(start.as_ptr()) }),
        })
    }

    /// # Safety
    /// The range stays mapped while it is locked.
    unsafe fn lock_anew(
        &self,
        host: HostAddr,
        bytes: usize,
        by: Audience,
    ) -> Result<(DeviceAddr, Lock)> {
        if let Some(known) = self.describe_memory(host.as_ptr())? {
            let offset = host - HostAddr::of(known.hostBaseAddress);
            if offset.checked_add(bytes).is_none_or(|end| end > known.sizeInBytes) {
                return Err(partly_pinned(host));
            }
            return Ok((address(known.agentBaseAddress) + offset, Lock::Borrowed));
        }
        let mut ours = self.card().agent;
        let (lock, agents, count) = match by {
            Audience::ThisGpu => (Lock::For(ours), &raw mut ours, 1),
            Audience::AllGpus => (Lock::ForAllGpus, ptr::null_mut(), 0),
        };
        // SAFETY: the caller vouches for the range, the list is as long as we say, and `out` is
        // writable.
        let start = self.get(|hsa, out| unsafe {
            hsa.hsa_amd_memory_lock(host.as_ptr(), bytes, agents, count, out)
        })?;
        Ok((address(start), lock))
    }
}
