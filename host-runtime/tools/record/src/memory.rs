//! Device memory as a stream of chunks, so that no snapshot is ever held twice.

use std::slice;

use ferry_runtime::plugin::{self, DeviceAddr, HostAddr, Queue};
use ferry_runtime::{Device, PluginKind};

use crate::Result;

/// Small enough to stay in the cache between the copy, the checksum and the write.
pub const CHUNK_BYTES: usize = 1 << 20;

pub const WORD_BYTES: usize = size_of::<u64>();

/// One device's memory, through a queue that no tool sees.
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
        let compare = |offset: usize, chunk: &[u8]| {
            is_equal &= contents[offset..].starts_with(chunk);
            Ok(())
        };
        // SAFETY: the same contract.
        unsafe { self.read(to, contents.len(), compare)? };
        let fill = |offset: usize, chunk: &mut [u8]| {
            chunk.copy_from_slice(&contents[offset..][..chunk.len()]);
            Ok(())
        };
        // SAFETY: the same contract, and only what can be written has come to differ.
        if is_equal { Ok(()) } else { unsafe { self.write(to, contents.len(), fill) } }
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
