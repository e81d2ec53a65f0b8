//! AQL packets, read by the offsets of the HSA specification, and their argument blocks.

use std::slice;

use ferry_plugin::Grid;
use ferry_stand_in::calls::number;
use ferry_stand_in::{Misuse, Work, require};

use super::agents::{MAX_THREADS, Pool, SHARED_BYTES};
use super::queues::{PACKET_BYTES, Slot};
use super::*;
use crate::code_object::Kernel;

/// Less than any recursion needs.
const MIN_DYNAMIC_STACK_BYTES: u64 = 1024;

impl Runtime {
    /// Takes in a packet that the doorbell has announced.
    pub fn accept(&mut self, packet: &[u8; PACKET_BYTES], mut slot: Slot) -> Outcome {
        const SYSTEM_SCOPE: u64 = 2;
        let (header, gpu) = (number(packet, 0, 2), self.queues[&slot.queue].gpu);
        let (kind, after_queue) = (header & 0xff, header >> 8 & 1 == 1);
        require!(header >> 13 == 0 && number(packet, 48, 8) == 0, "reserved bits are set");
        let fences = [header >> 9 & 3, header >> 11 & 3];
        require!(
            fences == [SYSTEM_SCOPE; 2],
            "fences of scopes {fences:?} hide data from the host"
        );
        let signal = |at| Some(number(packet, at, 8) as usize).filter(|&handle| handle != 0);
        let (work, watches) = match kind {
            2 => (self.dispatch(gpu, packet, &mut slot)?, Vec::new()),
            3 => {
                require!(number(packet, 2, 6) == 0, "reserved bits are set");
                slot.holds_up_queue = true;
                (Work::new(|| Ok(())), (8..48).step_by(8).filter_map(signal).collect())
            }
            _ => return Err(Misuse(format!("a packet of type {kind} was announced")).into()),
        };
        let earlier =
            self.unfinished(slot.queue).filter(|(_, it)| after_queue || it.holds_up_queue);
        let after = earlier.map(|(node, _)| node).collect();
        self.submit(gpu, Some(slot), after, watches, signal(56), work)
    }

    fn dispatch(&mut self, gpu: usize, packet: &[u8], slot: &mut Slot) -> Outcome<Work> {
        let (kernel, twin) = self.kernel(gpu, number(packet, 32, 8) as usize)?;
        let grid = grid(packet, &kernel)?;
        let (stack, shared) = (number(packet, 24, 4), number(packet, 28, 4));
        let least = if kernel.has_dynamic_stack { MIN_DYNAMIC_STACK_BYTES } else { 0 };
        require!(stack >= kernel.stack_bytes.max(least), "{stack} bytes of stack are too few");
        require!(kernel.has_dynamic_stack || stack == kernel.stack_bytes, "stack memory is wasted");
        let fits = (kernel.shared_bytes..=SHARED_BYTES as u64).contains(&shared);
        require!(fits, "{shared} bytes of shared memory, where {} are static", kernel.shared_bytes);
        let dynamic_shared = shared - kernel.shared_bytes;

        let start = number(packet, 40, 8) as usize;
        let pool = self.region(self.translate(gpu, start)?).and_then(|(_, region)| region.pool);
        require!(pool == Some(Pool::HostArguments), "the arguments lie in {pool:?}");
        require!(start.is_multiple_of(kernel.argument_alignment.max(16)), "they are misaligned");
        let block_claim = self.memory.claim(start, kernel.argument_bytes.max(1))?;
        // SAFETY: it has just been claimed.
        let block =
            unsafe { slice::from_raw_parts(pointer(start), kernel.argument_bytes) }.to_vec();
        let dimensions = number(packet, 2, 2);
        check_hidden(&kernel, &block, grid, [dimensions, dynamic_shared, slot.queue as u64])?;

        let mut arguments = block[..kernel.explicit_bytes].to_vec();
        for word in arguments.as_chunks_mut().0 {
            *word = self.translate(gpu, usize::from_le_bytes(*word))?.to_le_bytes();
        }
        let claims = self.memory.claim_arguments(&arguments);
        slot.contents.push((start, block));
        let work = match kernel.name.to_bytes() {
            b"amdgcn.device.init" | b"amdgcn.device.fini" => {
                require!(
                    grid == Grid::linear(1, 1),
                    "more than one thread would run each function"
                );
                let constructs = kernel.name.to_bytes().ends_with(b"init");
                Work::new(move || twin.run_list(constructs))
            }
            // SAFETY: the arguments are those that the metadata lists; the rest is the caller's word.
            _ => unsafe { twin.launch(&kernel.name, grid, dynamic_shared as u32, arguments) }?,
        };
        Ok(work.claiming(claims).claiming(block_claim))
    }
}

fn grid(packet: &[u8], kernel: &Kernel) -> Outcome<Grid> {
    let dimensions = number(packet, 2, 2) as usize;
    require!((1..=3).contains(&dimensions), "it has {dimensions} dimensions");
    require!(number(packet, 10, 2) == 0, "reserved bits are set");
    let threads = [4, 6, 8].map(|at| number(packet, at, 2) as u32);
    let extents = [12, 16, 20].map(|at| number(packet, at, 4) as u32);
    let team: u64 = threads.iter().map(|&it| u64::from(it)).product();
    let most = kernel.max_threads.min(MAX_THREADS.into());
    require!((1..=most).contains(&team), "{threads:?} threads, where {most} is the most");
    let whole = (0..3).all(|axis| extents[axis] > 0 && extents[axis].is_multiple_of(threads[axis]));
    require!(whole, "a grid of {extents:?} is no whole teams of {threads:?}");
    require!(
        extents[dimensions..].iter().all(|&it| it == 1),
        "an axis that does not count is used"
    );
    Ok(Grid { teams: [0, 1, 2].map(|axis| extents[axis] / threads[axis]), threads })
}

/// Each hidden argument must say what the packet does. It must also lie where LLVM's guide puts it,
/// since the device runtime reads it from there.
fn check_hidden(
    kernel: &Kernel,
    block: &[u8],
    Grid { teams, threads }: Grid,
    [dimensions, dynamic_shared, queue]: [u64; 3],
) -> Outcome {
    let first = kernel.explicit_bytes.next_multiple_of(8);
    for (kind, offset, bytes) in &kernel.hidden {
        let (stem, last) = kind.rsplit_once('_').unwrap_or((kind, ""));
        let axis = "xyz".find(last).unwrap_or(0);
        let (place, expected) = match (stem, last) {
            ("block_count", _) => (4 * axis, teams[axis].into()),
            ("group_size", _) => (12 + 2 * axis, threads[axis].into()),
            ("remainder", _) => (18 + 2 * axis, 0),
            ("global_offset", _) => (40 + 8 * axis, 0),
            ("grid", "dims") => (64, dimensions),
            ("dynamic_lds", "size") => (120, dynamic_shared),
            ("queue", "ptr") => (200, queue),
            ("private" | "shared", "base") => {
                return Err(Misuse("it is not modelled".into()).into());
            }
            _ => (offset - first, 0),
        };
        require!(*offset == first + place, "hidden_{kind} is at {offset}, not {}", first + place);
        let value = number(block, *offset, *bytes);
        require!(value == expected, "hidden_{kind} is {value:#x}, and should be {expected:#x}");
    }
    Ok(())
}
