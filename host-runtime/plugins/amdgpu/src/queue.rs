//! Rings of AQL packets, which the GPU reads by itself. It has room for few, so streams share them.

use std::sync::atomic::{AtomicU32, Ordering};
use std::sync::{Arc, Mutex};
use std::{mem, ptr, thread};

use ferry_plugin::Result;
use ferry_plugin_common::{Calls, lock, released};

use crate::agent::Agent;
use crate::api::*;
use crate::health;
use crate::settings::Settings;

/// A packet. Its first word, which holds the header, makes it valid.
#[derive(Clone, Copy)]
pub struct Packet([u32; 16]);

impl Packet {
    pub fn dispatch(mut packet: hsa_kernel_dispatch_packet_t, after_queue: bool) -> Self {
        packet.header = header(HSA_PACKET_TYPE_KERNEL_DISPATCH, after_queue);
        // SAFETY: it has this size, and no padding.
        Self(unsafe { mem::transmute::<hsa_kernel_dispatch_packet_t, [u32; 16]>(packet) })
    }

    /// Holds the queue up until `after` has completed, then completes `completion`.
    pub fn barrier(
        after: Option<hsa_signal_t>,
        completion: Option<hsa_signal_t>,
        after_queue: bool,
    ) -> Self {
        let mut packet = hsa_barrier_and_packet_t {
            header: header(HSA_PACKET_TYPE_BARRIER_AND, after_queue),
            completion_signal: completion.unwrap_or_default(),
            ..Default::default()
        };
        packet.dep_signal[0] = after.unwrap_or_default();
        // SAFETY: it has this size, and no padding.
        Self(unsafe { mem::transmute::<hsa_barrier_and_packet_t, [u32; 16]>(packet) })
    }
}

/// Both fences span the system: a kernel reads what the host and the copy engines wrote, and they
/// read what it writes. `after_queue` makes the packet wait for all earlier ones of its queue.
fn header(kind: u16, after_queue: bool) -> u16 {
    kind << HSA_PACKET_HEADER_TYPE
        | u16::from(after_queue) << HSA_PACKET_HEADER_BARRIER
        | HSA_FENCE_SCOPE_SYSTEM << HSA_PACKET_HEADER_SCACQUIRE_FENCE_SCOPE
        | HSA_FENCE_SCOPE_SYSTEM << HSA_PACKET_HEADER_SCRELEASE_FENCE_SCOPE
}

pub struct HardwareQueue {
    agent: Arc<Agent>,
    raw: *mut hsa_queue_t,
    /// Keeps one stream's packets together, and the doorbell's values rising.
    writer: Mutex<()>,
}

// SAFETY: the runtime's calls are thread-safe, and packets are written under the lock.
unsafe impl Send for HardwareQueue {}
// SAFETY: likewise.
unsafe impl Sync for HardwareQueue {}

impl HardwareQueue {
    fn new(agent: &Arc<Agent>, packets: u32) -> Result<Self> {
        /// Lets the runtime allocate stacks when a kernel turns out to need them.
        const UNKNOWN: u32 = u32::MAX;
        let (gpu, health) = (agent.card().agent, Arc::as_ptr(&agent.health).cast_mut().cast());
        // SAFETY: the health outlives the queue, and `out` is writable.
        let raw = agent.get(|hsa, out| unsafe {
            let (kind, on_error) = (HSA_QUEUE_TYPE_MULTI, health::on_queue_error);
            hsa.hsa_queue_create(gpu, packets, kind, on_error, health, UNKNOWN, UNKNOWN, out)
        })?;
        let queue = Self { agent: Arc::clone(agent), raw, writer: Mutex::new(()) };
        // SAFETY: the queue is live. The GPU reads this setting once, so it cannot wait for a profiler.
        agent.call(|hsa| unsafe { hsa.hsa_amd_profiling_set_profiler_enabled(raw, 1) })?;
        Ok(queue)
    }

    pub fn address(&self) -> usize {
        self.raw.expose_provenance()
    }

    /// Hands over `packets`, once there is room for them.
    ///
    /// # Safety
    /// All that they refer to lives until they have run.
    pub unsafe fn submit(&self, packets: &[Packet]) -> Result<()> {
        let (hsa, _writer) = (&self.agent.runtime.api, lock(&self.writer));
        // SAFETY: the queue is live, and these fields never change.
        let hsa_queue_t { base_address, doorbell_signal, size, .. } = unsafe { *self.raw };
        let (size, count) = (u64::from(size), packets.len() as u64);
        // SAFETY: the queue is live.
        let first = unsafe { hsa.hsa_queue_add_write_index_relaxed(self.raw, count) }.value;
        let end = first + count;
        // SAFETY: likewise.
        while end - unsafe { hsa.hsa_queue_load_read_index_scacquire(self.raw) }.value > size {
            self.agent.check_usable()?;
            thread::yield_now();
        }
        for (index, Packet(words)) in (first..).zip(packets) {
            // SAFETY: the GPU has finished with this slot, and reads no more of it than its first
            // word until that is valid again.
            unsafe {
                let slot = base_address.cast::<Packet>().add((index % size) as usize).cast::<u32>();
                ptr::copy_nonoverlapping(words[1..].as_ptr(), slot.add(1), words.len() - 1);
                AtomicU32::from_ptr(slot).store(words[0], Ordering::Release);
            }
        }
        // SAFETY: the doorbell lives as long as its queue.
        let _ = unsafe { hsa.hsa_signal_store_screlease(doorbell_signal, (end - 1).cast_signed()) };
        Ok(())
    }
}

impl Drop for HardwareQueue {
    fn drop(&mut self) {
        // SAFETY: we own the queue, and a stream holds on to it until it has been waited for.
        released(self.agent.call(|hsa| unsafe { hsa.hsa_queue_destroy(self.raw) }));
    }
}

/// The queues of one device, each made when it is first needed.
pub struct Queues {
    agent: Arc<Agent>,
    limit: usize,
    packets: u32,
    tracks_busy: bool,
    /// Those that have been made, and how many times one has been handed out.
    state: Mutex<(Vec<Arc<HardwareQueue>>, usize)>,
}

impl Queues {
    pub fn new(agent: &Arc<Agent>, settings: &Settings) -> Self {
        let card = agent.card();
        let wanted = settings.queue_packets.checked_next_power_of_two().unwrap_or(u32::MAX);
        Self {
            agent: Arc::clone(agent),
            limit: settings.queues.min(card.max_queues).max(1) as usize,
            packets: wanted.max(*card.queue_sizes.start()).min(*card.queue_sizes.end()),
            tracks_busy: settings.tracks_busy_queues,
            state: Mutex::default(),
        }
    }

    /// The queue for a stream to hold until it is next idle.
    pub fn choose(&self) -> Result<Arc<HardwareQueue>> {
        let (queues, turns) = &mut *lock(&self.state);
        let existing = if self.tracks_busy {
            let least_held = queues.iter().min_by_key(|queue| Arc::strong_count(queue));
            least_held.filter(|queue| Arc::strong_count(queue) == 1 || queues.len() == self.limit)
        } else {
            queues.get(*turns % self.limit)
        };
        let queue = match existing {
            Some(queue) => Arc::clone(queue),
            None => {
                let queue = HardwareQueue::new(&self.agent, self.packets)?;
                Arc::clone(queues.push_mut(Arc::new(queue)))
            }
        };
        *turns += 1;
        Ok(queue)
    }
}
