//! Device memory as a stream of chunks, so that no snapshot is ever held twice.

use std::slice;

use ferry_runtime::plugin::{self, DeviceAddr, HostAddr, Queue, Reservation};
use ferry_runtime::{Device, PluginKind};

use crate::Result;

/// Small enough to stay in the cache between the copy, the checksum and the write.
pub const CHUNK_BYTES: usize = 1 << 20;

/// An arena gets its memory in steps of this size.
const COMMIT_BYTES: usize = 8 << 20;

pub const WORD_BYTES: usize = size_of::<u64>();

/// One device's memory, through a queue that no observer sees.
pub struct Memory {
    queue: Box<dyn Queue>,
    /// Whether it is the process's own, and needs no copy.
    is_direct: bool,
    buffer: Vec<u8>,
}

impl Memory {
    pub fn new(device: &Device, driver: &dyn plugin::Device) -> plugin::Result<Self> {
        let is_direct = is_cpu(device);
        Ok(Self { queue: driver.create_queue()?, is_direct, buffer: Vec::new() })
    }

    /// Shows `visit` each chunk of a range, with its offset there.
    ///
    /// # Safety
    /// The range is valid, and no work is using it.
    pub unsafe fn read(
        &mut self,
        from: DeviceAddr,
        bytes: usize,
        mut visit: impl FnMut(usize, &[u8]) -> Result<()>,
    ) -> Result<()> {
        for (offset, length) in chunks(bytes) {
            let chunk = if self.is_direct {
                // SAFETY: the caller vouches for the range, which is in this process.
                unsafe { slice::from_raw_parts((from + offset).on_host().as_ptr(), length) }
            } else {
                self.buffer.resize(length, 0);
                let to = HostAddr::of(self.buffer.as_mut_ptr());
                // SAFETY: the buffer is that long, and is left alone until the wait.
                let queued = unsafe { self.queue.copy_to_host(to, from + offset, length) };
                queued.and(self.queue.wait())?;
                &self.buffer
            };
            visit(offset, chunk)?;
        }
        Ok(())
    }

    /// Has `fill` make each chunk of a range, given its offset there.
    ///
    /// # Safety
    /// The range is valid to write, and no work is using it.
    pub unsafe fn write(
        &mut self,
        to: DeviceAddr,
        bytes: usize,
        mut fill: impl FnMut(usize, &mut [u8]) -> Result<()>,
    ) -> Result<()> {
        for (offset, length) in chunks(bytes) {
            if self.is_direct {
                let chunk = (to + offset).on_host().as_ptr();
                // SAFETY: the caller vouches for the range, which is in this process.
                fill(offset, unsafe { slice::from_raw_parts_mut(chunk, length) })?;
                continue;
            }
            self.buffer.resize(length, 0);
            fill(offset, &mut self.buffer)?;
            let from = HostAddr::of(self.buffer.as_ptr());
            // SAFETY: the buffer is that long, and is left alone until the wait.
            let queued = unsafe { self.queue.copy_to_device(to + offset, from, length) };
            queued.and(self.queue.wait())?;
        }
        Ok(())
    }

    /// Makes a range equal to `contents`. What is equal already is not written, since a constant
    /// may lie in read-only memory.
    ///
    /// # Safety
    /// The range is valid, and no work is using it.
    pub unsafe fn update(&mut self, to: DeviceAddr, contents: &[u8]) -> Result<()> {
        let mut is_equal = true;
        // SAFETY: the same contract.
        unsafe {
            self.read(to, contents.len(), |offset, chunk| {
                is_equal &= contents[offset..].starts_with(chunk);
                Ok(())
            })?;
            self.write(to, if is_equal { 0 } else { contents.len() }, |offset, chunk| {
                chunk.copy_from_slice(&contents[offset..][..chunk.len()]);
                Ok(())
            })
        }
    }

    /// # Safety
    /// As [`Memory::read`].
    pub unsafe fn read_word(&mut self, from: DeviceAddr) -> Result<u64> {
        let mut word = [0; WORD_BYTES];
        // SAFETY: the same contract.
        unsafe {
            self.read(from, WORD_BYTES, |_, chunk| {
                word.copy_from_slice(chunk);
                Ok(())
            })?;
        }
        Ok(u64::from_ne_bytes(word))
    }

    /// # Safety
    /// As [`Memory::write`], and `bytes` is not zero.
    pub unsafe fn zero(&mut self, to: DeviceAddr, bytes: usize) -> plugin::Result<()> {
        // SAFETY: the same contract.
        unsafe { self.queue.fill(to, 0, bytes) }.and(self.queue.wait())
    }
}

/// Whether the device's memory is the process's own.
pub fn is_cpu(device: &Device) -> bool {
    matches!(device.kind(), PluginKind::Host | PluginKind::Vgpu)
}

/// The offset and length of each chunk of `bytes`.
pub fn chunks(bytes: usize) -> impl Iterator<Item = (usize, usize)> {
    (0..bytes).step_by(CHUNK_BYTES).map(move |offset| (offset, CHUNK_BYTES.min(bytes - offset)))
}

/// The whole words of `bytes`, each with its offset.
pub fn words(bytes: &[u8]) -> impl Iterator<Item = (usize, u64)> {
    let words = bytes.as_chunks().0.iter().enumerate();
    words.map(|(index, word)| (index * WORD_BYTES, u64::from_ne_bytes(*word)))
}

/// How much of an arena has memory when `used` bytes of it are in use. Replay follows the same
/// rule as recording, so that a stray access faults in both or in neither.
pub fn backed_bytes(used: usize, arena_bytes: usize) -> usize {
    used.next_multiple_of(COMMIT_BYTES).min(arena_bytes)
}

/// Reserves `bytes` at just `base`.
pub fn reserve_at(
    driver: &dyn plugin::Device,
    base: DeviceAddr,
    bytes: usize,
) -> Result<Box<dyn Reservation>> {
    let cause = match driver.reserve(base, bytes) {
        Ok(reservation) if reservation.base() == base => return Ok(reservation),
        Ok(_) => "something else is there\n\
                  help: try again, since a process is laid out afresh each time; with an unlimited \
                  stack it is laid out nearby, which `ulimit -s 8192` prevents"
            .to_owned(),
        Err(error) => error.to_string(),
    };
    Err(crate::Error::Activation(format!(
        "could not reserve recorded virtual address {base} ({bytes} bytes): {cause}"
    )))
}
