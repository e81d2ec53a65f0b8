//! What the kernels of one device share.

use std::sync::atomic::{AtomicU64, Ordering};

use ferry_plugin::{DeviceInfo, DeviceOptions, Limit};

use crate::heap::Heap;
use crate::settings::Settings;

/// Twice the local memory that an NVIDIA thread can have. Only what is touched costs memory.
const BASE_STACK_BYTES: u64 = 1 << 20;

pub struct Machine {
    pub settings: Settings,
    extra_stack_bytes: AtomicU64,
    pub heap: Heap,
}

impl Machine {
    pub fn new(settings: Settings, info: &DeviceInfo, options: &DeviceOptions) -> Self {
        let heap = Heap::new(options.heap_bytes.unwrap_or(info.default_heap_bytes()));
        Self { settings, extra_stack_bytes: options.stack_bytes.unwrap_or(0).into(), heap }
    }

    pub fn set_limit(&self, limit: Limit, bytes: u64) {
        match limit {
            Limit::Stack => self.extra_stack_bytes.store(bytes, Ordering::Relaxed),
            Limit::Heap => self.heap.resize(bytes),
        }
    }

    pub fn stack_bytes(&self) -> usize {
        // A frame is larger on x86-64, which has fewer registers.
        let extra = self.extra_stack_bytes.load(Ordering::Relaxed).saturating_mul(2);
        // AMDGPU code holds a stack address in 32 bits.
        BASE_STACK_BYTES.saturating_add(extra).min(1 << 31) as usize
    }
}
