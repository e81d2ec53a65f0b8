//! Work on many states at once, while other cores use the same ones.
//!
//! Rust's atomics cannot mix sizes, and are never vectorised. So the wide accesses are assembly, each
//! of which does what a relaxed access to every one of its bytes would.

use std::arch::asm;
use std::arch::x86_64::__m128i;
use std::sync::atomic::AtomicU8;
use std::sync::atomic::Ordering::Relaxed;
use std::{array, mem};

const WIDTH: usize = size_of::<__m128i>();

#[inline(always)]
fn load(states: &[AtomicU8; WIDTH]) -> [u8; WIDTH] {
    let vector: __m128i;
    // SAFETY: it reads just these atomics, and any bytes are valid as either type.
    unsafe {
        asm!(
            "movdqu {}, [{}]", out(xmm_reg) vector, in(reg) states,
            options(nostack, readonly, preserves_flags),
        );
        mem::transmute(vector)
    }
}

#[inline(always)]
fn store(states: &[AtomicU8; WIDTH], values: [u8; WIDTH]) {
    // SAFETY: it writes just these atomics, and any bytes are valid as either type.
    unsafe {
        let vector: __m128i = mem::transmute(values);
        asm!("movdqu [{}], {}", in(reg) states, in(xmm_reg) vector, options(nostack, preserves_flags));
    }
}

pub fn fill(states: &[AtomicU8], state: u8) {
    /// From here on the string instruction makes up for its slow start.
    const LONG: usize = 512;
    if states.len() < LONG {
        let (wide, rest) = states.as_chunks();
        wide.iter().for_each(|states| store(states, [state; WIDTH]));
        return rest.iter().for_each(|it| it.store(state, Relaxed));
    }
    // SAFETY: it writes just these atomics.
    unsafe {
        asm!(
            "rep stosb", inout("rdi") states.as_ptr() => _, inout("rcx") states.len() => _,
            in("al") state, options(nostack, preserves_flags),
        );
    }
}

/// A change that another core makes meanwhile may be lost.
pub fn update(states: &[AtomicU8], change: impl Fn(u8) -> u8) {
    let (wide, rest) = states.as_chunks();
    wide.iter().for_each(|states| store(states, load(states).map(&change)));
    rest.iter().for_each(|it| it.store(change(it.load(Relaxed)), Relaxed));
}

/// The bits that some state has.
pub fn union(states: &[AtomicU8]) -> u8 {
    fold(states, 0, |all, state| all | state)
}

/// The bits that every state has.
pub fn common(states: &[AtomicU8]) -> u8 {
    fold(states, u8::MAX, |all, state| all & state)
}

#[inline(always)]
fn fold(states: &[AtomicU8], identity: u8, combine: impl Fn(u8, u8) -> u8) -> u8 {
    let (wide, rest) = states.as_chunks();
    let step =
        |all: [u8; WIDTH], next: [u8; WIDTH]| array::from_fn(|at| combine(all[at], next[at]));
    let columns = wide.iter().map(load).fold([identity; WIDTH], step);
    rest.iter()
        .map(|it| it.load(Relaxed))
        .fold(columns.into_iter().fold(identity, &combine), &combine)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_length_reaches_its_last_state_and_no_further() {
        for length in (2..50).chain(510..515) {
            let all = Vec::from_iter((0..length + 2).map(|_| AtomicU8::new(0x80)));
            let states = &all[1..=length];
            fill(states, 3);
            update(states, |state| state << 1);
            assert_eq!((union(states), common(states)), (6, 6));
            states[length - 1].store(3, Relaxed);
            assert_eq!((union(states), common(states)), (7, 2));
            assert_eq!([&all[0], &all[length + 1]].map(|it| it.load(Relaxed)), [0x80; 2]);
        }
    }
}
