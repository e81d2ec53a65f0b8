//! A stream's copies between host and device, and its fills.

use std::mem::MaybeUninit;

use ferry_plugin::{DeviceAddr, HostAddr};
use ferry_symbols::Variable;

use super::{Staging, Stream};
use crate::{Error, Operation, Purpose, Result, Transfer};

impl Stream {
    /// Copies to the device.
    ///
    /// # Safety
    /// Both ranges are valid until the stream has waited.
    #[inline(always)]
    pub unsafe fn send(&mut self, transfer: Transfer) -> Result<()> {
        let Transfer { host, device, bytes, .. } = transfer;
        // SAFETY: the same contract.
        let copy = |it: &mut Self| Ok(unsafe { it.queue().copy_to_device(device, host, bytes) }?);
        self.submit(|| Operation::CopyToDevice(transfer), copy)
    }

    /// Copies to the host.
    ///
    /// # Safety
    /// Both ranges are valid until the stream has waited.
    #[inline(always)]
    pub unsafe fn fetch(&mut self, transfer: Transfer) -> Result<()> {
        let Transfer { host, device, bytes, .. } = transfer;
        // SAFETY: the same contract.
        let copy = |it: &mut Self| Ok(unsafe { it.queue().copy_to_host(host, device, bytes) }?);
        self.submit(|| Operation::CopyToHost(transfer), copy)
    }

    /// Sets `bytes` bytes, which is not zero, to `value`.
    ///
    /// # Safety
    /// The range is valid until the stream has waited.
    pub unsafe fn fill(&mut self, to: DeviceAddr, value: u8, bytes: usize) -> Result<()> {
        // SAFETY: the same contract.
        let fill = |it: &mut Self| Ok(unsafe { it.queue().fill(to, value, bytes) }?);
        self.submit(|| Operation::Fill { to, value, bytes }, fill)
    }

    /// Host buffers for work inside [`Stream::submit_staged`].
    pub fn staging(&mut self) -> &mut Staging {
        &mut self.staging
    }

    /// As [`Stream::submit`], for work that uses [`Stream::staging`].
    pub fn submit_staged(
        &mut self,
        operation: impl FnOnce() -> Operation,
        work: impl FnOnce(&mut Self) -> Result<()>,
    ) -> Result<()> {
        self.submit(operation, |stream| {
            let outcome = work(stream);
            // A synchronous stream never waits, so its staged copies end here.
            if stream.synchronous {
                // SAFETY: its work is done.
                unsafe { stream.staging.finish(outcome.is_ok()) };
            }
            outcome
        })
    }

    /// Copies `bytes`, which need not outlive the call, to the device.
    ///
    /// # Safety
    /// The destination is valid until the stream has waited.
    pub unsafe fn upload(
        &mut self,
        device: DeviceAddr,
        bytes: &[u8],
        purpose: Purpose,
        variable: &'static Variable,
    ) -> Result<()> {
        let mut host = HostAddr::of(bytes);
        if !self.synchronous {
            let staged = self.staging.reserve(bytes.len());
            staged.copy_from_slice(bytes);
            host = HostAddr::of(staged);
        }
        // SAFETY: the source lasts as long as the copy does.
        unsafe { self.send(Transfer::new(host, device, bytes.len(), purpose, variable)) }
    }

    /// Reads a value of the runtime's own, unseen by tools.
    ///
    /// # Safety
    /// `from` holds a valid `T`.
    pub unsafe fn peek<T: Copy>(&mut self, from: DeviceAddr) -> Result<T> {
        let mut value = MaybeUninit::<T>::uninit();
        let to = HostAddr::of(value.as_mut_ptr());
        // SAFETY: both sides hold a `T`, and ours outlives the wait.
        let queued = unsafe { self.queue().copy_to_host(to, from, size_of::<T>()) };
        self.wait().and(queued.map_err(Error::from))?;
        // SAFETY: the copy has filled it with a valid value.
        Ok(unsafe { value.assume_init() })
    }

    /// Writes bytes of the runtime's own, unseen by tools.
    ///
    /// # Safety
    /// Both ranges are valid.
    pub unsafe fn poke(&mut self, to: DeviceAddr, from: HostAddr, bytes: usize) -> Result<()> {
        // SAFETY: the source is only needed until the wait.
        let queued = unsafe { self.queue().copy_to_device(to, from, bytes) };
        self.wait().and(queued.map_err(Error::from))
    }
}
