//! What tells the contents of one copy from those of another.
//!
//! Every copy gets a sample, which can prove two copies different. Only a hash of all bytes can show
//! them equal.

use std::hash::Hasher;

use ferry_runtime::Device;
use ferry_runtime::plugin::{DeviceAddr, HostAddr};
use twox_hash::XxHash3_64;

/// JavaScript, and so most tools for JSON, keep no more bits of a number.
const MASK: u64 = (1 << 53) - 1;

const SAMPLE_PIECES: usize = 32;
const PIECE_BYTES: usize = 32;

/// Bytes that are read back from a device at a time.
const READ_BYTES: usize = 1 << 20;

/// A hash of pieces from all over `bytes`, the first and the last among them. 0 if they are all zero.
pub fn sample(bytes: &[u8]) -> u64 {
    let mut pieces = [[0; PIECE_BYTES]; SAMPLE_PIECES];
    let last = bytes.len().saturating_sub(PIECE_BYTES);
    for (index, piece) in pieces.iter_mut().enumerate() {
        let start = (last as u128 * index as u128 / (SAMPLE_PIECES as u128 - 1)) as usize;
        *piece = bytes[start..].first_chunk().copied().unwrap_or_default();
    }
    let is_zero = pieces == [[0; PIECE_BYTES]; SAMPLE_PIECES];
    if is_zero { 0 } else { XxHash3_64::oneshot(pieces.as_flattened()) & MASK | 1 }
}

/// A hash of all of `bytes`.
pub fn hash(bytes: &[u8]) -> u64 {
    let mut hasher = rustc_hash::FxHasher::default();
    bytes.chunks(READ_BYTES).for_each(|chunk| hasher.write_u64(XxHash3_64::oneshot(chunk)));
    hasher.finish() & MASK
}

/// The [`hash`] of device memory, read behind the tools' backs.
///
/// # Safety
/// The range is allocated.
pub unsafe fn hash_on_device(
    device: &'static Device,
    address: DeviceAddr,
    bytes: usize,
) -> ferry_runtime::Result<u64> {
    let mut queue = device.driver()?.create_queue()?;
    let mut buffer = vec![0; bytes.min(READ_BYTES)];
    let mut hasher = rustc_hash::FxHasher::default();
    for offset in (0..bytes).step_by(READ_BYTES) {
        let chunk = &mut buffer[..READ_BYTES.min(bytes - offset)];
        let to = HostAddr::of(chunk.as_mut_ptr());
        // SAFETY: the chunk outlives the wait, and the caller vouches for the source.
        let queued = unsafe { queue.copy_to_host(to, address + offset, chunk.len()) };
        queue.wait().and(queued)?;
        hasher.write_u64(XxHash3_64::oneshot(chunk));
    }
    Ok(hasher.finish() & MASK)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_sample_sees_both_ends_and_a_hash_sees_everything() {
        let zeros = vec![0u8; READ_BYTES + 5];
        let changed = |at: usize| [&zeros[..at], &[1], &zeros[at + 1..]].concat();
        assert_eq!([&zeros, &changed(100)].map(|it| sample(it)), [0, 0]);
        assert!([0, zeros.len() - 1].iter().all(|&at| sample(&changed(at)) != 0));
        assert!([100, READ_BYTES + 2].iter().all(|&at| hash(&changed(at)) != hash(&zeros)));
    }
}
