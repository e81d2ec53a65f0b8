//! What the kernels of one device share.

use ferry_plugin::{DeviceInfo, DeviceOptions};

use crate::heap::Heap;
use crate::settings::Settings;

/// Twice the local memory that an NVIDIA thread can have. Only what is touched costs memory.
const BASE_STACK_BYTES: u64 = 1 << 20;

pub struct Machine {
    pub settings: Settings,
    pub stack_bytes: usize,
    pub heap: Heap,
}

impl Machine {
    pub fn new(settings: Settings, info: &DeviceInfo, options: &DeviceOptions) -> Self {
        // A frame is larger on x86-64, which has fewer registers.
        let extra_stack = options.stack_bytes.unwrap_or(0).saturating_mul(2);
        // AMDGPU code holds a stack address in 32 bits.
        let stack_bytes = BASE_STACK_BYTES.saturating_add(extra_stack).min(1 << 31) as usize;
        let heap = Heap::new(options.heap_bytes.unwrap_or(info.default_heap_bytes()));
        Self { settings, stack_bytes, heap }
    }
}
