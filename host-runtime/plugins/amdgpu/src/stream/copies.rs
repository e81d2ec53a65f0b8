//! Copies and fills. The copy engines reach no pageable memory.

use std::ptr;

use ferry_plugin::{DeviceAddr, Error, HostAddr, Result};
use ferry_plugin_common::{Calls, Direction, Lease, Stream, pointer};

use super::HsaStream;
use crate::api::*;
use crate::gpu::Gpu;
use crate::locks::Audience;
use crate::memory::Block;
use crate::signal::{Engine, Operation};

/// One end of a copy, and the agent whose memory it is. The pair decides which engine is used.
#[derive(Clone, Copy)]
pub struct End(pub hsa_agent_t, pub DeviceAddr);

/// # Safety
/// Each method asks that its ranges be valid until the work has finished.
impl HsaStream {
    /// `block` is kept until the copy has finished.
    pub unsafe fn copy(
        &mut self,
        to: End,
        from: End,
        bytes: usize,
        block: Option<Lease<Block>>,
    ) -> Result<()> {
        let gpu = &self.gpu;
        let operation = gpu.signals.operation(Engine::Copier, block)?;
        let submit = |previous: Option<&Operation>| {
            let signals = (previous.map(Operation::signal), operation.signal());
            // SAFETY: the caller vouches for the ranges, and the chain keeps the signals.
            unsafe { gpu.start_copy(to, from, bytes, signals) }.map(|()| operation)
        };
        self.chain.append(submit).map(drop)
    }

    pub unsafe fn transfer_pinned(
        &mut self,
        direction: Direction,
        pinned: DeviceAddr,
        device: DeviceAddr,
        bytes: usize,
        block: Option<Lease<Block>>,
    ) -> Result<()> {
        let card = self.gpu.agent.card();
        let (to, from) =
            direction.to_and_from(End(card.host.agent, pinned), End(card.agent, device));
        // SAFETY: the two contracts are the same.
        unsafe { self.copy(to, from, bytes, block) }
    }

    /// Locks the memory for as long as the copy takes, and so waits for that.
    pub unsafe fn transfer_pageable(
        &mut self,
        direction: Direction,
        host: HostAddr,
        device: DeviceAddr,
        bytes: usize,
    ) -> Result<()> {
        // SAFETY: the caller vouches for the range, and the lock ends before this returns.
        let pinned = match unsafe { self.gpu.agent.lock(host, bytes, Audience::ThisGpu) } {
            // Such as constants, which lie in read-only pages. The queue then stages the copy.
            Err(Error::Driver(cause)) => return Err(Error::Unsupported(cause)),
            other => other?,
        };
        // SAFETY: the caller vouches for the device's range, and the host's is locked.
        let started = unsafe { self.transfer_pinned(direction, pinned, device, bytes, None) };
        let finished = started.and(self.wait());
        // SAFETY: the stream is idle, or its device has stopped.
        finished.and(unsafe { self.gpu.agent.unlock(host) })
    }

    /// Sends a first piece and doubles it. The runtime's own fill blocks, and takes only whole words.
    pub unsafe fn fill_by_copying(
        &mut self,
        to: DeviceAddr,
        value: u8,
        bytes: usize,
    ) -> Result<()> {
        const FIRST_BYTES: usize = 64 << 10;
        let mut filled = bytes.min(FIRST_BYTES);
        self.gpu.agent.check_usable()?;
        let block = self.gpu.pattern_block(filled)?;
        // SAFETY: the block is host memory of at least this size, and ours alone.
        unsafe { pointer(block.address).cast::<u8>().write_bytes(value, filled) };
        // SAFETY: the copy keeps the block, and writes the start of the caller's range.
        unsafe {
            self.transfer_pinned(Direction::ToDevice, block.address, to, filled, Some(block))
        }?;
        while filled < bytes {
            let more = filled.min(bytes - filled);
            // SAFETY: both are parts of the caller's range.
            unsafe { self.copy_from_device(to + filled, None, to, more) }?;
            filled += more;
        }
        Ok(())
    }
}

impl Gpu {
    /// # Safety
    /// The ranges and signals live until the copy has finished.
    unsafe fn start_copy(
        &self,
        End(to_agent, to): End,
        End(from_agent, from): End,
        bytes: usize,
        (after, completion): (Option<hsa_signal_t>, hsa_signal_t),
    ) -> Result<()> {
        let (to, from) = (pointer(to), pointer(from));
        // The runtime refuses an empty list that is not null.
        let (count, after) = after.as_ref().map_or((0, ptr::null()), |it| (1, ptr::from_ref(it)));
        if let Some(engine) = self.idle_engine(to_agent, from_agent)?
            // SAFETY: the caller's promise.
            && let Some(returned) = unsafe {
                self.agent.runtime.api.hsa_amd_memory_async_copy_on_engine(
                    to, to_agent, from, from_agent, bytes, count, after, completion, engine, false,
                )
            }
        {
            return self.agent.runtime.call(|_| returned);
        }
        // SAFETY: likewise.
        self.agent.call(|hsa| unsafe {
            hsa.hsa_amd_memory_async_copy(
                to, to_agent, from, from_agent, bytes, count, after, completion,
            )
        })
    }

    /// `None` leaves the choice to the runtime, which has one engine for each direction.
    fn idle_engine(&self, to: hsa_agent_t, from: hsa_agent_t) -> Result<Option<u32>> {
        if !self.settings.uses_all_copy_engines || to.handle == from.handle {
            return Ok(None);
        }
        let (runtime, mut idle) = (&self.agent.runtime, 0u32);
        // SAFETY: `idle` is writable.
        let asked =
            unsafe { runtime.api.hsa_amd_memory_copy_engine_status(to, from, &raw mut idle) };
        let Some(returned) = asked else { return Ok(None) };
        let any = runtime.attempt(&[HSA_STATUS_ERROR_OUT_OF_RESOURCES], |_| returned)? && idle != 0;
        Ok(any.then(|| 1 << idle.trailing_zeros()))
    }
}
