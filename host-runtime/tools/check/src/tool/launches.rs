//! What is done before a kernel runs on the virtual GPU.

use std::slice;
use std::sync::Arc;

use ferry_runtime::abi::environment::ExecutionMode;
use ferry_runtime::mapping::Item;
use ferry_runtime::{Context, KernelLaunch};
use ferry_symbols::CallStack;

use crate::checker::Checker;
use crate::hooks;
use crate::memory::pages::Readable;
use crate::memory::{Block, Memory, Storage, protection};
use crate::observations::Launch;
use crate::position::KernelName;
use crate::report::{Kind, Skipped};

/// A private copy up to this size is searched for pointers, as a descriptor or a lambda has.
const SEARCHED_PRIVATE_BYTES: usize = 1024;

impl Checker {
    pub(super) fn before_launch(&mut self, context: &Context, launch: &KernelLaunch) {
        let (mode, warp_size) = (launch.kernel.mode(), launch.kernel.limits().warp_size);
        let main_thread = launch.grid.threads[0].saturating_sub(1) & !(warp_size - 1);
        let (construct, memory) = (self.host.construct(context), &mut self.memory);
        let kernel = Arc::new(KernelName {
            symbol: launch.kernel.name().to_owned(),
            location: context.location(),
            main_thread: (mode == ExecutionMode::GENERIC).then_some(main_thread),
            calls: context.construct.map_or_else(CallStack::capture, |_| construct.calls.clone()),
        });
        name_explicit_blocks(memory, &construct.items);
        let in_private_copies =
            construct.roots.iter().flat_map(|&root| private_words(memory, root));
        let roots = construct.roots.iter().copied().chain(in_private_copies);
        let roots = Vec::from_iter(roots.chain(words(&launch.arguments)));
        let (device, mut readable) = (context.device.number(), Readable::default());
        let blocks = memory.reachable(roots, |ordinal, block| {
            if block.is_exposed {
                protection::open(block.subject.extent.start);
            }
            mark_host_changes(block, device, &mut readable);
            (block.kernel, block.subject.ordinal) = (Some(Arc::clone(&kernel)), ordinal);
            block.running_kernels += 1;
        });
        memory.visit_other_small_blocks(|block| mark_host_changes(block, device, &mut readable));
        if !hooks::has_instrumented_code() {
            self.log.skip(Skipped::HOST_CODE, |it| it == Kind::StaleHostRead);
        }
        let described = Launch {
            device,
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

/// A block that another kernel is using keeps its states, since that kernel changes them too.
fn mark_host_changes(block: &mut Block, device: usize, readable: &mut Readable) {
    let is_idle = block.running_kernels == 0;
    for mirror in block.mirrors.iter_mut().filter(|it| is_idle && it.owner == device) {
        mirror.mark_changes(&mirror.extent(), readable);
        if hooks::has_instrumented_code() && !mirror.is_transient {
            mirror.look_at_host();
        }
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
