//! What is done before a kernel runs on the virtual GPU.

use std::slice;
use std::sync::Arc;

use ferry_runtime::abi::environment::ExecutionMode;
use ferry_runtime::mapping::Variable;
use ferry_runtime::{Context, KernelLaunch, StreamApi};
use ferry_symbols::CallStack;

use crate::checker::Checker;
use crate::hooks;
use crate::memory::pages::Readable;
use crate::memory::{Block, Memory, Storage, protection};
use crate::observations::Launch;
use crate::position::KernelName;
use crate::report::{Kind, Skipped};

/// So much of a private copy, or of CUDA's memory, is searched for pointers, as a descriptor or a lambda has.
const SEARCHED_PRIVATE_BYTES: usize = 1024;

impl Checker {
    pub(super) fn before_launch(&mut self, context: &Context, launch: &KernelLaunch) {
        let (mode, warp_size) = (launch.kernel.mode(), launch.kernel.limits().warp_size);
        let main_thread = launch.grid.threads[0].saturating_sub(1) & !(warp_size - 1);
        let on_stream = context.api.and_then(|_| self.stamp(context));
        let (construct, memory) = (self.host.construct(context), &mut self.memory);
        construct.stamp = on_stream.or(construct.stamp.take());
        let parameters = launch.kernel.parameters();
        let kernel = Arc::new(KernelName {
            symbol: launch.kernel.name().to_owned(),
            location: context.location(),
            main_thread: (mode == ExecutionMode::GENERIC).then_some(main_thread),
            calls: context.construct.map_or_else(CallStack::capture, |_| construct.calls.clone()),
            // A record does not say which of the two it is.
            api: context.api.or(parameters.map(|_| StreamApi::Cuda)),
        });
        let pointers = parameters.unwrap_or_default().iter().filter_map(|it| {
            Some((
                usize::from_ne_bytes(launch.arguments.get(it.bytes.clone())?.try_into().ok()?),
                it.variable,
            ))
        });
        name_explicit_blocks(
            memory,
            construct.items.iter().map(|it| (it.base.0, it.variable)).chain(pointers),
        );
        let in_private_copies =
            construct.roots.iter().flat_map(|&root| private_words(memory, root));
        let roots = construct.roots.iter().copied().chain(in_private_copies);
        let mut roots = Vec::from_iter(roots.chain(words(&launch.arguments)));
        if parameters.is_some() {
            roots.extend(launch.kernel.image().globals().iter().map(|it| it.device.on_host().0));
            roots
                .extend(Vec::from_iter(roots.iter().flat_map(|&root| private_words(memory, root))));
        }
        let (device, mut readable) = (context.device.number(), Readable::default());
        let (blocks, rows) =
            memory.reachable(roots, construct.stamp.is_none(), |ordinal, block| {
                if block.is_exposed {
                    protection::open(block.subject.extent.start);
                }
                mark_host_changes(block, device, &mut readable);
                (block.kernel, block.subject.ordinal) = (Some(Arc::clone(&kernel)), ordinal);
                block.running_kernels += 1;
            });
        memory.visit_other_small_blocks(|block| mark_host_changes(block, device, &mut readable));
        // Only mappings leave the host with a copy that can be stale.
        if !hooks::has_instrumented_code() && parameters.is_none() {
            self.log.skip(Skipped::HOST_CODE, |it| it == Kind::StaleHostRead);
        }
        let described = Launch {
            device,
            is_short_loop: mode.contains(ExecutionMode::SPMD)
                && !mode.contains(ExecutionMode::GENERIC)
                && launch.request.teams[0] != 1
                && (2..=launch.kernel.limits().max_threads.into())
                    .contains(&launch.request.trip_count),
            rows,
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
fn name_explicit_blocks(
    memory: &mut Memory,
    pointers: impl Iterator<Item = (usize, &'static Variable)>,
) {
    for (pointer, variable) in pointers {
        if let Some(block) = memory.find_mut(pointer)
            && block.subject.storage == Storage::Explicit
        {
            block.subject.adopt_name(variable);
        }
    }
}

fn words(bytes: &[u8]) -> impl Iterator<Item = usize> {
    bytes.as_chunks().0.iter().map(|&word| usize::from_ne_bytes(word))
}

/// What could be pointers in the block at `address`, if no clause could say what those point to.
fn private_words(memory: &Memory, address: usize) -> impl Iterator<Item = usize> {
    let is_searched = |it: &Block| match it.subject.storage {
        Storage::Global => it.mirrors.is_empty(),
        other => other == Storage::Private || it.subject.api.is_some(),
    };
    let block = memory.find(address).filter(|it| is_searched(it) && it.is_live());
    words(block.map_or(&[][..], |block| {
        let extent = &block.subject.extent;
        protection::open(extent.start);
        // SAFETY: the block is live. A word that another kernel is changing counts as old or as new.
        unsafe {
            slice::from_raw_parts(
                extent.start as *const u8,
                extent.len().min(SEARCHED_PRIVATE_BYTES),
            )
        }
    }))
}
