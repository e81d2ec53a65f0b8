//! Keeps the lanes of a warp together around `volatile` stores, in CUDA and HIP kernels.
//!
//! Much old code reduces through `volatile` shared memory, with no barrier. That is undefined since Volta, and
//! the checker says so, but it works on every card while a warp has not diverged.

use ferry_abi::kernel_language::PARAMETERS_SUFFIX;
use ferry_jit::llvm::Module;
use ferry_jit::llvm::ir::{Builder, Opcode};

use crate::card::Vendor;

pub fn insert(module: &Module<'_>, vendor: Vendor) {
    if !module.variables().iter().any(|it| it.name().ends_with(PARAMETERS_SUFFIX)) {
        return;
    }
    for store in
        module.instructions().into_iter().filter(|it| it.is(Opcode::STORE) && it.is_volatile())
    {
        for b in [Builder::before(module, store), Builder::after(module, store)] {
            match vendor {
                Vendor::Nvidia => b.intrinsic("llvm.nvvm.activemask", &[], &[]),
                Vendor::Amd => {
                    let yes = module.integer_type(1).integer(1);
                    b.intrinsic("llvm.amdgcn.ballot", &[module.integer_type(64)], &[yes])
                }
            };
        }
    }
}
