//! What compiled code, the signal handler and subscribers reach through GS.

use std::arch::asm;
use std::ffi::c_int;
use std::io;
use std::sync::Arc;

use super::fiber::{self, Suspended};
use super::memory::{Guarded, Stacks};
use super::subscribers::Subscribers;
use crate::library::Library;
use crate::registers::Registers;

#[derive(Default)]
#[repr(C)]
pub struct Processor {
    pub registers: Registers,
    /// The running team, counted through the grid.
    pub team: u64,
    pub stacks: Stacks,
    /// The one in use.
    pub stack: u16,
    pub shared: Option<Guarded>,
    /// The code that started the first fiber.
    pub home: Suspended,
    pub failure: Option<Failure>,
    /// The running kernel's library, and the size of its arguments.
    pub library: Option<Arc<Library>>,
    pub argument_bytes: usize,
    pub subscribers: Subscribers,
}

/// How a kernel can end abnormally.
#[derive(Debug)]
pub enum Failure {
    /// The kernel asked a service to end it, or misused one. The text follows the kernel's name.
    Raised(String),
    Crash(Crash),
    Deadlock,
    NoStack(io::Error),
    /// Another team failed.
    Cancelled,
}

/// What a signal handler saw.
#[derive(Clone, Copy, Debug)]
pub struct Crash {
    pub signal: c_int,
    /// Absent where the processor does not tell.
    pub address: Option<usize>,
    pub is_write: bool,
    pub instruction: usize,
    pub stack: usize,
    pub frame: usize,
}

impl Processor {
    /// Makes GS, which nothing else in a Linux program uses, start at `processor` on this thread.
    pub fn install(processor: *mut Self) -> io::Result<()> {
        const ARCH_SET_GS: c_int = 0x1001;
        // SAFETY: the call only stores the address.
        match unsafe { libc::syscall(libc::SYS_arch_prctl, ARCH_SET_GS, processor) } {
            0 => Ok(()),
            _ => Err(io::Error::last_os_error()),
        }
    }

    /// The one that is installed.
    ///
    /// # Safety
    /// The caller runs on a fiber.
    #[inline(always)]
    pub unsafe fn current() -> *mut Self {
        let processor;
        // SAFETY: GS starts at the registers, whose first field is their own address.
        unsafe {
            asm!("mov {}, gs:[0]", out(reg) processor, options(nostack, readonly, preserves_flags))
        };
        processor
    }

    /// The running thread's stack.
    pub fn stack(&self) -> &Guarded {
        self.stacks.get(self.stack)
    }

    /// Makes a free stack the current one, and returns its top.
    pub fn take_stack(&mut self) -> io::Result<usize> {
        self.stack = self.stacks.take()?;
        self.registers.stack = self.stack().window;
        Ok(self.stacks.top(self.stack))
    }
}

/// Ends the launch.
///
/// # Safety
/// The caller runs on a fiber, and holds no lock. Nothing on its stack is dropped.
#[cold]
pub unsafe fn fail(failure: Failure) -> ! {
    // SAFETY: the caller's promise. Its own borrows of the processor are abandoned with its stack.
    let processor = unsafe { &mut *Processor::current() };
    processor.failure = Some(failure);
    // SAFETY: home is suspended for as long as fibers run.
    unsafe { fiber::resume(processor.home) }
}

/// Ends the launch as a fault. `what` follows the kernel's name in the message.
///
/// # Safety
/// As for [`fail`].
#[cold]
pub unsafe fn raise(what: String) -> ! {
    // SAFETY: the same contract.
    unsafe { fail(Failure::Raised(what)) }
}
