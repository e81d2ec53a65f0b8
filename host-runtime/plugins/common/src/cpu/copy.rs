//! Copies between a CPU device's memory and the host's.

use std::arch::x86_64::{
    __m128i, _MM_HINT_T1, _mm_loadu_si128, _mm_prefetch, _mm_sfence, _mm_stream_si128,
};
use std::{ptr, thread};

use ferry_plugin::HostAddr;

/// A copy gets a thread for each part of this size, as one core cannot fill the memory bus.
const PART_BYTES: usize = 16 << 20;
const MAX_THREADS: usize = 4;
const LINE_BYTES: usize = 64;
const PREFETCH_BYTES: usize = 2048;

/// # Safety
/// Both ranges are valid. They may overlap.
#[inline]
pub(super) unsafe fn copy(to: HostAddr, from: HostAddr, bytes: usize) {
    // SAFETY: the same contract; a large copy is checked not to overlap.
    unsafe {
        if bytes < 2 * PART_BYTES || to.0.abs_diff(from.0) < bytes {
            ptr::copy(from.as_ptr::<u8>(), to.as_ptr(), bytes);
        } else {
            copy_in_parts(to, from, bytes);
        }
    }
}

/// # Safety
/// Both ranges are valid, and do not overlap.
unsafe fn copy_in_parts(to: HostAddr, from: HostAddr, bytes: usize) {
    let cores = thread::available_parallelism().map_or(1, usize::from);
    let share = bytes.div_ceil(cores.min(MAX_THREADS).min(bytes / PART_BYTES));
    // SAFETY: each part lies within the caller's ranges, and no two threads get the same one.
    let copy_part = |at| unsafe { stream(to + at, from + at, share.min(bytes - at)) };
    thread::scope(|scope| {
        for at in (share..bytes).step_by(share) {
            if thread::Builder::new().spawn_scoped(scope, move || copy_part(at)).is_err() {
                copy_part(at);
            }
        }
        copy_part(0);
    });
}

/// Copies past the cache. glibc does too, but not where the destination lies just above the source
/// within a page, as an aligned copy of a `malloc` block often does; then it takes thrice the time.
///
/// # Safety
/// Both ranges are valid, and do not overlap.
unsafe fn stream(to: HostAddr, from: HostAddr, bytes: usize) {
    let head = (to.0.wrapping_neg() % LINE_BYTES).min(bytes);
    let tail = bytes - (bytes - head) % LINE_BYTES;
    // SAFETY: every access is within the caller's ranges, the stores are aligned, a prefetch may
    // name any address, and the fence orders the stores before anything that follows.
    unsafe {
        for line in (head..tail).step_by(LINE_BYTES) {
            _mm_prefetch::<_MM_HINT_T1>((from + line + PREFETCH_BYTES).as_ptr());
            for at in [0, 1, 2, 3].map(|index| line + index * size_of::<__m128i>()) {
                _mm_stream_si128((to + at).as_ptr(), _mm_loadu_si128((from + at).as_ptr()));
            }
        }
        _mm_sfence();
        for (at, bytes) in [(0, head), (tail, bytes - tail)] {
            ptr::copy_nonoverlapping((from + at).as_ptr::<u8>(), (to + at).as_ptr(), bytes);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_large_copy_moves_just_its_bytes() {
        let bytes = 2 * PART_BYTES + 77;
        let source = Vec::from_iter(1..=251u8).repeat(bytes / 251 + 2);
        let mut target = vec![0u8; bytes + 6];
        // SAFETY: both buffers are large enough.
        unsafe { copy(HostAddr::of(target.as_mut_ptr()) + 3, HostAddr::of(&source[5..]), bytes) };
        assert!(target[3..][..bytes] == source[5..][..bytes]);
        assert_eq!([&target[..3], &target[3 + bytes..]], [[0; 3]; 2]);
    }
}
