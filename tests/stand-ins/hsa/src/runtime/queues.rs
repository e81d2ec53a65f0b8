//! Rings of packets, their indices and their doorbells.

use std::ffi::c_void;
use std::slice;

use ferry_stand_in::{Kind, Misuse, Node, require};

use super::agents::{MAX_QUEUES, QUEUE_SIZES};
use super::*;

pub const PACKET_BYTES: usize = 64;

const HSA_PACKET_TYPE_INVALID: u16 = 1;

/// Its `hsa_queue_t` lies at its address, which is its doorbell's handle too. The ring follows.
pub struct Queue {
    address: usize,
    pub gpu: usize,
    size: u64,
    on_error: (queue_error_handler, usize),
    pub keeps_time: bool,
    write_index: u64,
    /// How many packets the doorbell has announced.
    announced: u64,
    full_polls: u32,
}

impl Queue {
    fn slot_address(&self, index: u64) -> usize {
        self.address + (1 + index % self.size) as usize * PACKET_BYTES
    }

    pub fn fail(&self, status: u32) {
        let (handle, data) = self.on_error;
        // SAFETY: the handler was registered with its data.
        unsafe { handle(status, pointer(self.address), pointer(data)) };
    }
}

/// The place of a packet that has yet to run.
pub struct Slot {
    pub queue: usize,
    index: u64,
    /// Whether later packets wait for it, whatever they say.
    pub holds_up_queue: bool,
    /// The packet and then any arguments: where each is, and what it held at the doorbell.
    pub contents: Vec<(usize, Vec<u8>)>,
}

impl Slot {
    /// A GPU reads a packet and its arguments only now.
    pub fn consume(&self) -> Outcome {
        for (address, bytes) in &self.contents {
            // SAFETY: the ring lives while it has packets, and the work has a claim on its arguments.
            let now = unsafe { slice::from_raw_parts(pointer::<u8>(*address), bytes.len()) };
            require!(now == bytes, "a packet or its arguments changed before it ran");
        }
        // SAFETY: likewise.
        unsafe { pointer::<u16>(self.contents[0].0).write(HSA_PACKET_TYPE_INVALID) };
        Ok(())
    }
}

impl Runtime {
    fn queue(&mut self, address: usize) -> Outcome<&mut Queue> {
        let queue = self.queues.get_mut(&address);
        Ok(queue.ok_or_else(|| Misuse(format!("{address:#x} is no live queue")))?)
    }

    /// The packets of `queue` that have yet to run, oldest first.
    pub fn unfinished(&self, queue: usize) -> impl Iterator<Item = (Node, &Slot)> {
        let slots = self.work.notes().filter_map(|(node, it)| Some((node, it.slot.as_ref()?)));
        slots.filter(move |(_, slot)| slot.queue == queue)
    }

    fn read_index(&self, queue: usize) -> u64 {
        self.unfinished(queue).next().map_or(self.queues[&queue].announced, |(_, slot)| slot.index)
    }
}

entry_points! {
    fn hsa_queue_create(
        runtime, agent: u64, size: u32, kind: u32, on_error: queue_error_handler, data: *mut c_void,
        _private_bytes: u32, _group_bytes: u32, out: Out<usize>,
    ) {
        let gpu = runtime.gpu(agent)?;
        let fits = size.is_power_of_two() && (QUEUE_SIZES[0]..=QUEUE_SIZES[1]).contains(&size);
        require!(fits, "a queue cannot have {size} packets");
        require!(kind == HSA_QUEUE_TYPE_MULTI, "only queues for many writers are modelled");
        if runtime.queues.values().filter(|it| it.gpu == gpu).count() >= MAX_QUEUES as usize {
            return Err(HSA_STATUS_ERROR_OUT_OF_RESOURCES.into());
        }
        let address = runtime.memory.allocate(Kind::Managed, (1 + size as usize) * PACKET_BYTES)?;
        let address = address.ok_or(HSA_STATUS_ERROR_OUT_OF_RESOURCES)?;
        let queue = Queue {
            address,
            gpu,
            size: size.into(),
            on_error: (on_error, data.expose_provenance()),
            keeps_time: false,
            write_index: 0,
            announced: 0,
            full_polls: 0,
        };
        let public = hsa_queue_t {
            base_address: pointer(queue.slot_address(0)),
            doorbell_signal: hsa_signal_t { handle: address as u64 },
            size,
            ..Default::default()
        };
        // SAFETY: all of it lies in the new allocation.
        unsafe {
            pointer::<hsa_queue_t>(address).write(public);
            for index in 0..queue.size {
                pointer::<u16>(queue.slot_address(index)).write(HSA_PACKET_TYPE_INVALID);
            }
        }
        runtime.queues.insert(address, queue);
        out.set(address)
    }

    fn hsa_queue_destroy(runtime, queue: usize) {
        let gpu = runtime.queue(queue)?.gpu;
        require!(!runtime.cards[gpu].stopped, "after a memory fault this never returns");
        require!(runtime.unfinished(queue).next().is_none(), "it has packets that have not run");
        runtime.queues.remove(&queue);
        Ok(runtime.memory.release(queue, &[Kind::Managed])?)
    }

    fn hsa_amd_profiling_set_profiler_enabled(runtime, queue: usize, on: i32) {
        let queue = runtime.queue(queue)?;
        require!(queue.write_index == 0, "the GPU has already read this setting");
        queue.keeps_time = on != 0;
        Ok(())
    }
}

entry_points! {
    value fn hsa_queue_add_write_index_relaxed(runtime, queue: usize, count: u64) -> u64 {
        let queue = runtime.queue(queue)?;
        queue.write_index += count;
        Ok(queue.write_index - count)
    }

    // The GPU makes room in a full ring, one packet at a time, and not at the first asking.
    value fn hsa_queue_load_read_index_scacquire(runtime, address: usize) -> u64 {
        runtime.queue(address)?;
        let read_index = runtime.read_index(address);
        let oldest = runtime.unfinished(address).next().map(|(node, _)| node);
        let queue = runtime.queue(address)?;
        if let Some(oldest) = oldest.filter(|_| queue.write_index - read_index > queue.size) {
            queue.full_polls += 1;
            if queue.full_polls.is_multiple_of(2) {
                runtime.run(oldest)?;
            }
        }
        Ok(runtime.read_index(address))
    }

    value fn hsa_signal_store_screlease(runtime, doorbell: usize, last: u64) -> () {
        let &mut Queue { announced, write_index, size, .. } = runtime.queue(doorbell)?;
        require!((announced..write_index).contains(&last), "packet {last} is old, or not reserved");
        require!(last - runtime.read_index(doorbell) < size, "the ring has overflowed");
        for index in announced..=last {
            let address = runtime.queue(doorbell)?.slot_address(index);
            // SAFETY: the slot lies in the ring.
            let packet = unsafe { pointer::<[u8; PACKET_BYTES]>(address).read() };
            let contents = vec![(address, packet.to_vec())];
            runtime.accept(&packet, Slot { queue: doorbell, index, holds_up_queue: false, contents })?;
            runtime.queue(doorbell)?.announced += 1;
        }
        Ok(())
    }
}
