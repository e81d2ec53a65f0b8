//! An image's kernels, and what they say about the card.

use ferry_jit::llvm::Module;
use ferry_jit::llvm::ir::{AttributeIndex, Builder, Function};

use crate::card::{Card, MAX_THREADS, Vendor};
use crate::manifest::{CONSTRUCTORS, DESTRUCTORS};

/// What the steps learn about a kernel.
#[derive(Default)]
pub struct KernelFacts {
    /// Its name in the image.
    pub name: String,
    pub max_threads: u32,
    /// Its row in AMDGPU's table of shared addresses.
    pub id: u32,
    pub shared_bytes: u64,
    pub tracks_position: bool,
    /// Whether its threads can meet at a barrier or in a warp.
    pub synchronises: bool,
    /// Whether subscribers must be able to tell one thread's locals from another's.
    pub needs_stacks: bool,
    pub is_split: bool,
}

impl KernelFacts {
    pub fn function<'m>(&self, module: &'m Module<'_>) -> Function<'m> {
        module.function(&self.name).expect("kernels keep their names until they have entry points")
    }
}

/// Whether the program was built with `-O0`, and so wants to start fast and be debugged.
pub fn are_unoptimised(module: &Module<'_>) -> bool {
    let mut kernels = module.functions().into_iter().filter(|it| it.is_kernel());
    kernels.all(|kernel| kernel.has_attribute(AttributeIndex::Function, "optnone"))
}

pub fn card(module: &Module<'_>, vendor: Vendor) -> Card {
    let (kernels, others): (Vec<_>, Vec<_>) =
        module.functions().into_iter().partition(|it| it.is_kernel());
    let described = kernels.into_iter().chain(others).find_map(|function| {
        Some((function.setting("target-cpu")?, function.setting("target-features")))
    });
    let (processor, features) = described.unwrap_or_default();
    Card::new(vendor, processor, &features.unwrap_or_default())
}

/// Lists the kernels, after making one of the constructors and one of the destructors.
pub fn find(module: &Module<'_>) -> Vec<KernelFacts> {
    gather(module, "llvm.global_ctors", CONSTRUCTORS, false);
    gather(module, "llvm.global_dtors", DESTRUCTORS, true);
    let describe = |function: Function<'_>| KernelFacts {
        name: function.name(),
        max_threads: launch_bound(function).unwrap_or(MAX_THREADS).clamp(1, MAX_THREADS),
        id: kernel_id(function).unwrap_or(0) as u32,
        ..KernelFacts::default()
    };
    module.functions().into_iter().filter(|it| it.is_kernel()).map(describe).collect()
}

/// The optimiser has relied on this bound, and a card refuses to exceed it.
fn launch_bound(kernel: Function<'_>) -> Option<u32> {
    if let Some(range) = kernel.setting("amdgpu-flat-work-group-size") {
        return range.split_once(',')?.1.trim().parse().ok();
    }
    let extents = kernel.setting("nvvm.reqntid").or_else(|| kernel.setting("nvvm.maxntid"))?;
    extents.split(',').try_fold(1u32, |all, it| Some(all.saturating_mul(it.trim().parse().ok()?)))
}

fn kernel_id(kernel: Function<'_>) -> Option<u64> {
    (*kernel.metadata("llvm.amdgcn.lds.kernel.id")?.node_operands().first()?)?.as_integer()
}

/// Replaces a list of (priority, function) by a kernel that calls them.
fn gather(module: &Module<'_>, list: &str, kernel: &str, reversed: bool) {
    let Some(list) = module.variable(list) else { return };
    let entries = list.initialiser().map(|it| it.operands()).unwrap_or_default();
    let mut calls: Vec<_> = entries
        .into_iter()
        .filter_map(|entry| match entry.operands()[..] {
            [priority, function, ..] => Some((priority.as_integer()?, function.as_function()?)),
            _ => None,
        })
        .collect();
    list.erase();
    calls.sort_by_key(|&(priority, _)| priority);
    if reversed {
        calls.reverse();
    }
    let kernel = module.add_function(kernel, module.void_type().function(&[]));
    kernel.set_convention(Function::PTX_KERNEL_CONVENTION);
    // They run once.
    kernel.add_attribute(AttributeIndex::Function, "optnone", 0);
    kernel.add_attribute(AttributeIndex::Function, "noinline", 0);
    let b = Builder::at_end(module, kernel.append_block());
    for (_, function) in calls {
        b.call(function, &[]);
    }
    b.ret(None);
}
