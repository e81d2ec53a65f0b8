//! Switching stacks.
//!
//! A thread hands over directly to the next, which is suspended in the same calls, so every return
//! is predicted. Coroutine crates go through a parent stack, which doubles the switches.

use std::arch::naked_asm;

/// The stack pointer of suspended code, whose registers lie on that stack.
#[derive(Clone, Copy, Debug, Default)]
#[repr(transparent)]
pub struct Suspended(pub usize);

macro_rules! save_registers {
    () => {
        "push rbp; push rbx; push r12; push r13; push r14; push r15; mov [rdi], rsp"
    };
}

macro_rules! restore_registers {
    () => {
        "pop r15; pop r14; pop r13; pop r12; pop rbx; pop rbp; ret"
    };
}

/// Suspends the caller into `from`, and resumes `to`.
///
/// # Safety
/// `from` is writable. `to` was suspended on this thread, and has not been resumed since.
#[unsafe(naked)]
pub unsafe extern "C" fn switch(from: *mut Suspended, to: Suspended) {
    naked_asm!(save_registers!(), "mov rsp, rsi", restore_registers!())
}

/// Resumes `to`, and abandons the caller's stack without dropping anything on it.
///
/// # Safety
/// As for `to` in [`switch`].
#[unsafe(naked)]
pub unsafe extern "C" fn resume(to: Suspended) -> ! {
    naked_asm!("mov rsp, rdi", restore_registers!())
}

/// Suspends the caller into `from`, and runs `body` on the stack that ends at `top`.
///
/// # Safety
/// `from` is writable. `top` is the end, aligned to 16, of a stack that nothing else will use.
#[unsafe(naked)]
pub unsafe extern "C" fn start(
    from: *mut Suspended,
    top: usize,
    body: unsafe extern "C" fn() -> !,
) {
    naked_asm!(
        ".cfi_startproc",
        // Backtraces end here.
        ".cfi_undefined rip",
        save_registers!(),
        "mov rsp, rsi",
        "xor ebp, ebp",
        "call rdx",
        "ud2",
        ".cfi_endproc",
    )
}
