//! Keeps the host's floating-point environment apart from a kernel's.
//!
//! A GPU rounds to nearest, keeps subnormal numbers and never traps, whatever the launching thread
//! has chosen through `<fenv.h>`, `-ffpe-trap` or `-ffast-math`. Nor does it raise the host's flags.

use std::arch::asm;

/// The control words with which a process starts.
const DEFAULT_SSE: u32 = 0x1f80;
const DEFAULT_X87: u16 = 0x37f;

/// While it lives, this thread computes as a GPU does.
pub struct DefaultArithmetic {
    sse: u32,
    /// Some of the C library's maths uses the x87 unit.
    x87: u16,
}

impl DefaultArithmetic {
    pub fn begin() -> Self {
        let mut host = Self { sse: 0, x87: 0 };
        // SAFETY: each instruction writes one field, of its own size.
        unsafe {
            asm!("stmxcsr [{}]", "fnstcw [{}]", in(reg) &raw mut host.sse, in(reg) &raw mut host.x87, options(nostack));
        }
        host.load(DEFAULT_SSE, DEFAULT_X87);
        host
    }

    fn load(&self, sse: u32, x87: u16) {
        // SAFETY: the word is the default, or the one that the host's own code was running with.
        unsafe { asm!("ldmxcsr [{}]", in(reg) &raw const sse, options(nostack)) };
        if self.x87 != DEFAULT_X87 {
            // SAFETY: likewise. A flag that was left raised would trap once it is unmasked.
            unsafe { asm!("fnclex", "fldcw [{}]", in(reg) &raw const x87, options(nostack)) };
        }
    }
}

impl Drop for DefaultArithmetic {
    fn drop(&mut self) {
        self.load(self.sse, self.x87);
    }
}
