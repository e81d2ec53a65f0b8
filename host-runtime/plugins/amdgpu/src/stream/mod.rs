//! Streams, launches and events.

mod copies;

use std::slice;
use std::sync::Arc;

use ferry_plugin::{DeviceAddr, Event, Launch, Result};
use ferry_plugin_common::{Anchor, Calls, Chain, Direction, HostBuffer, Lease, Stream, pointer};

use self::copies::End;
use crate::api::*;
use crate::function::Function;
use crate::gpu::Gpu;
use crate::memory::Block;
use crate::queue::{HardwareQueue, Packet};
use crate::signal::{Engine, Operation};

pub struct HsaStream {
    chain: Chain<Operation>,
    queue: Option<Arc<HardwareQueue>>,
    anchor: Option<Arc<Anchor<u64>>>,
    gpu: Arc<Gpu>,
}

impl HsaStream {
    pub fn new(gpu: &Arc<Gpu>) -> Self {
        Self { chain: Chain::default(), queue: None, anchor: None, gpu: Arc::clone(gpu) }
    }

    fn queue(&mut self) -> Result<Arc<HardwareQueue>> {
        let queue = self.queue.take().map_or_else(|| self.gpu.queues.choose(), Ok)?;
        Ok(Arc::clone(self.queue.insert(queue)))
    }

    /// Submits a kernel, or else a packet that only completes its signal.
    ///
    /// # Safety
    /// All that the kernel uses lives until it has run.
    unsafe fn submit(
        &mut self,
        queue: &HardwareQueue,
        kernel: Option<(hsa_kernel_dispatch_packet_t, Lease<Block>)>,
    ) -> Result<&Arc<Operation>> {
        let (engine, (dispatch, block)) = (Engine::Queue(queue.address()), kernel.unzip());
        let operation = self.gpu.signals.operation(engine, block)?;
        self.chain.append(|previous| {
            // Within one queue a bit of the header gives the order, which saves a packet.
            let after_queue = previous.is_some_and(|it| it.engine == engine);
            let after = previous.filter(|_| !after_queue).map(Operation::signal);
            let completion_signal = operation.signal();
            let kernel = dispatch.map(|packet| {
                let packet = hsa_kernel_dispatch_packet_t { completion_signal, ..packet };
                Packet::dispatch(packet, after_queue)
            });
            let packets: &[Packet] = match (kernel, after) {
                (Some(kernel), None) => &[kernel],
                (Some(kernel), Some(_)) => &[Packet::barrier(after, None, false), kernel],
                (None, _) => &[Packet::barrier(after, Some(completion_signal), after_queue)],
            };
            // SAFETY: the chain keeps both signals and the arguments; the caller vouches for the rest.
            unsafe { queue.submit(packets) }.map(|()| operation)
        })
    }
}

impl Stream for HsaStream {
    type Kernel = Function;

    unsafe fn transfer(
        &mut self,
        direction: Direction,
        host: HostBuffer,
        device: DeviceAddr,
        bytes: usize,
    ) -> Result<()> {
        // SAFETY: the contracts are the same.
        unsafe {
            match host.pinned_at {
                Some(pinned) => self.transfer_pinned(direction, pinned, device, bytes, None),
                None => self.transfer_pageable(direction, host.address, device, bytes),
            }
        }
    }

    unsafe fn copy_from_device(
        &mut self,
        to: DeviceAddr,
        peer: Option<usize>,
        from: DeviceAddr,
        bytes: usize,
    ) -> Result<()> {
        let agent = &self.gpu.agent;
        let ours = agent.card().agent;
        let theirs = peer.map_or(ours, |peer| agent.cards[peer].agent);
        if theirs.handle != ours.handle {
            agent.open_to_peers(to).and_then(|()| agent.open_to_peers(from))?;
        }
        // SAFETY: the two contracts are the same.
        unsafe { self.copy(End(ours, to), End(theirs, from), bytes, None) }
    }

    unsafe fn fill(&mut self, to: DeviceAddr, value: u8, bytes: usize) -> Result<()> {
        // SAFETY: the two contracts are the same.
        unsafe { self.fill_by_copying(to, value, bytes) }
    }

    unsafe fn launch(&mut self, kernel: &Function, launch: &Launch<'_>) -> Result<()> {
        let mut packet = kernel.packet(launch)?;
        let (queue, block) = (self.queue()?, self.gpu.argument_block(kernel.layout.bytes)?);
        self.gpu.agent.check_usable()?;
        packet.kernarg_address = pointer(block.address);
        // SAFETY: the block is host memory of at least this size, and ours alone.
        let arguments = unsafe {
            slice::from_raw_parts_mut(packet.kernarg_address.cast(), kernel.layout.bytes)
        };
        kernel.layout.write(arguments, launch, queue.address())?;
        // SAFETY: the two contracts are the same.
        unsafe { self.submit(&queue, Some((packet, block))) }.map(drop)
    }

    fn record(&mut self) -> Result<Box<dyn Event>> {
        let (gpu, queue) = (Arc::clone(&self.gpu), self.queue()?);
        // SAFETY: the attribute is a `uint64_t`.
        let read_clock = |hsa: &Api, out: *mut u64| unsafe {
            hsa.hsa_system_get_info(HSA_SYSTEM_INFO_TIMESTAMP, out.cast())
        };
        let anchor = gpu.clock.anchor(&mut self.anchor, || gpu.agent.get(read_clock))?;
        // SAFETY: there is no kernel.
        let operation = unsafe { self.submit(&queue, None) }?;
        Ok(anchor.marker(operation, move |operation, &reading| {
            let ticks = operation.end_tick()?.wrapping_sub(reading).cast_signed();
            Ok(ticks as f64 * 1e9 / gpu.signals.ticks_per_second as f64)
        }))
    }

    fn is_idle(&mut self) -> Result<bool> {
        self.chain.is_idle()
    }

    fn wait(&mut self) -> Result<()> {
        self.chain.wait()?;
        (self.queue, self.anchor) = (None, None);
        Ok(())
    }

    /// A stream is no object of the runtime's, and moves from queue to queue.
    fn native_handle(&self) -> usize {
        0
    }
}
