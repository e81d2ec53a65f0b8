//! Calls a function whose number of parameters is only known at run time.

use std::arch::naked_asm;

const REGISTER_ARGUMENTS: usize = 6;

/// # Safety
/// `function` takes no more integer or pointer parameters than `arguments` holds 8-byte words, and
/// may be called with them.
#[inline]
pub unsafe fn call(function: usize, arguments: &[u8]) {
    let mut padded = [[0; 8]; REGISTER_ARGUMENTS];
    let mut words = arguments.as_chunks::<8>().0;
    if words.len() < REGISTER_ARGUMENTS {
        padded[..words.len()].copy_from_slice(words);
        words = &padded;
    }
    // SAFETY: there are at least six words, and a function ignores those that it does not take.
    unsafe { spread(function, words.as_ptr(), words.len()) }
}

/// # Safety
/// `function` takes an array of pointers to the 8-byte words in `arguments`.
pub unsafe fn call_with_pointers(function: usize, arguments: &[u8]) {
    let words = Vec::from_iter(arguments.as_chunks().0.iter().copied().map(u64::from_ne_bytes));
    let pointers = Vec::from_iter(words.iter().map(std::ptr::from_ref));
    // SAFETY: the caller's promise, and both lists outlive the call.
    unsafe { call(function, &pointers.as_ptr().expose_provenance().to_ne_bytes()) }
}

/// Passes `count` words, at least six, as the System V ABI has it.
#[unsafe(naked)]
unsafe extern "C" fn spread(function: usize, words: *const [u8; 8], count: usize) {
    naked_asm!(
        ".cfi_startproc",
        "push rbp",
        ".cfi_def_cfa_offset 16",
        ".cfi_offset rbp, -16",
        "mov rbp, rsp",
        ".cfi_def_cfa_register rbp",
        "mov r11, rdi",
        "mov r10, rsi",
        // An odd number of stack arguments would leave the stack misaligned.
        "test dl, 1",
        "jz 2f",
        "push 0",
        "2:",
        "cmp rdx, 6",
        "jbe 3f",
        "dec rdx",
        "push qword ptr [r10 + 8 * rdx]",
        "jmp 2b",
        "3:",
        "mov rdi, [r10]",
        "mov rsi, [r10 + 8]",
        "mov rdx, [r10 + 16]",
        "mov rcx, [r10 + 24]",
        "mov r8, [r10 + 32]",
        "mov r9, [r10 + 40]",
        "call r11",
        "leave",
        ".cfi_def_cfa rsp, 8",
        "ret",
        ".cfi_endproc",
    )
}

#[cfg(test)]
mod tests {
    use super::*;

    #[repr(align(16))]
    struct Aligned(u8);

    extern "C" fn digits(out: &mut u64, a: u64, b: u64, c: u64, d: u64, e: u64, f: u64, g: u64) {
        let local = std::hint::black_box(Aligned(0));
        let misalignment = std::hint::black_box(&raw const local.0).addr() as u64 % 16;
        *out = [misalignment, a, b, c, d, e, f, g].iter().fold(0, |all, digit| all * 10 + digit);
    }

    #[test]
    fn arguments_arrive_in_order_on_an_aligned_stack() {
        for spare in 0..2 {
            let mut out = 0u64;
            let words = [(&raw mut out).expose_provenance() as u64].into_iter().chain(1..8 + spare);
            let bytes: Vec<u8> = words.flat_map(u64::to_ne_bytes).collect();
            // SAFETY: the words are a pointer and at least seven integers.
            unsafe { call(digits as *const () as usize, &bytes) };
            assert_eq!(out, 1234567);
        }
    }
}
