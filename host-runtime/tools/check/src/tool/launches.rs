//! What is done before a kernel runs on the virtual GPU.

use std::slice;
use std::sync::Arc;

use ferry_runtime::abi::environment::ExecutionMode;
use ferry_runtime::mapping::Item;
use ferry_runtime::{Context, KernelLaunch};

use crate::checker::Checker;
use crate::memory::{Memory, Storage};
use crate::observations::Launch;
use crate::position::KernelName;

/// A private copy up to this size is searched for pointers, as a descriptor or a lambda has.
const SEARCHED_PRIVATE_BYTES: usize = 1024;

impl Checker {
    pub(super) fn before_launch(&mut self, context: &Context, launch: &KernelLaunch) {
        let (mode, warp_size) = (launch.kernel.mode(), launch.kernel.limits().warp_size);
        let main_thread = launch.grid.threads[0].saturating_sub(1) & !(warp_size - 1);
        let kernel = Arc::new(KernelName {
            symbol: launch.kernel.name().to_owned(),
            location: context.location(),
            main_thread: (mode == ExecutionMode::GENERIC).then_some(main_thread),
        });
        let (construct, memory) = (self.host.construct(context), &mut self.memory);
        name_explicit_blocks(memory, &construct.items);
        let in_private_copies =
            construct.roots.iter().flat_map(|&root| private_words(memory, root));
        let roots = construct.roots.iter().copied().chain(in_private_copies);
        let blocks = memory.reachable(roots.chain(words(&launch.arguments)));
        memory.mark_host_changes(context.device.number(), &blocks);
        for (ordinal, &key) in blocks.iter().enumerate() {
            let Some(block) = memory.find_mut(key) else { continue };
            (block.kernel, block.subject.ordinal) = (Some(Arc::clone(&kernel)), ordinal);
            block.running_kernels += 1;
        }
        let described = Launch {
            device: context.device.number(),
            is_short_loop: mode.contains(ExecutionMode::SPMD)
                && !mode.contains(ExecutionMode::GENERIC)
                && launch.request.teams[0] != 1
                && (2..=launch.kernel.limits().max_threads.into())
                    .contains(&launch.request.trip_count),
            stamp: construct.stamp.take(),
            is_deferred: context.construct.is_some_and(|it| it.nowait),
            ..Launch::new(kernel, mode.is_empty(), construct.items.clone(), blocks)
        };
        self.host.launches.insert(launch.id, described);
    }
}

/// The only name that memory from `omp_target_alloc` ever gets is a kernel's.
fn name_explicit_blocks(memory: &mut Memory, items: &[Item]) {
    for item in items {
        if let Some(block) = memory.find_mut(item.base.0)
            && block.subject.storage == Storage::Explicit
        {
            block.subject.adopt_name(item.variable);
        }
    }
}

fn words(bytes: &[u8]) -> impl Iterator<Item = usize> {
    bytes.as_chunks().0.iter().map(|&word| usize::from_ne_bytes(word))
}

/// What could be pointers in the block at `address`, if that is a private copy.
fn private_words(memory: &Memory, address: usize) -> impl Iterator<Item = usize> {
    let block =
        memory.find(address).filter(|it| it.subject.storage == Storage::Private && it.is_live());
    words(block.map_or(&[][..], |block| {
        let extent = &block.subject.extent;
        // SAFETY: the block is live, and the one kernel that uses it has yet to start.
        unsafe {
            slice::from_raw_parts(
                extent.start as *const u8,
                extent.len().min(SEARCHED_PRIVATE_BYTES),
            )
        }
    }))
}
