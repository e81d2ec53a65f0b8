//! Copies that the program asks for by address.

use std::{iter, ptr};

use ferry_plugin::{DeviceAddr, HostAddr};
use ferry_symbols::Variable;

use crate::{Device, Lease, Operation, Purpose, Result, Stream, Transfer};

/// Bytes that pass through the host at a time, between devices that cannot reach each other.
const RELAY_BYTES: usize = 16 << 20;

/// An address, and whose it is.
#[derive(Clone, Copy)]
pub enum Address {
    /// The host's.
    Host(HostAddr),
    /// A device's.
    Device(&'static Device, DeviceAddr),
}

impl Address {
    /// The address `bytes` further on.
    pub fn offset(self, bytes: usize) -> Self {
        match self {
            Self::Host(address) => Self::Host(address + bytes),
            Self::Device(device, address) => Self::Device(device, address + bytes),
        }
    }
}

impl Stream {
    /// Copies `bytes`, which is not zero.
    ///
    /// # Safety
    /// 1. Both ranges are valid until the stream has waited.
    /// 2. The destination is on the stream's device and the source within its reach, or the source is
    ///    on it and the destination on the host.
    pub unsafe fn copy(&mut self, to: Address, from: Address, bytes: usize) -> Result<()> {
        let (purpose, variable) = (Purpose::Explicit, Variable::UNKNOWN);
        let transfer = |host, device| Transfer::new(host, device, bytes, purpose, variable);
        // SAFETY: the same contract.
        unsafe {
            match (to, from) {
                (Address::Device(_, to), Address::Host(from)) => self.send(transfer(from, to)),
                (Address::Host(to), Address::Device(_, from)) => self.fetch(transfer(to, from)),
                (Address::Device(device, to), Address::Device(from_device, from)) => self.submit(
                    || Operation::CopyBetween { from_device, from, to, bytes },
                    |it| match ptr::eq(device, from_device) {
                        true => Ok(it.queue().copy_within(to, from, bytes)?),
                        false => {
                            Ok(it.queue().copy_from_peer(to, from_device.index(), from, bytes)?)
                        }
                    },
                ),
                (Address::Host(_), Address::Host(_)) => unreachable!("one side is a device's"),
            }
        }
    }
}

/// Copies `bytes` at each pair of offsets from `to` and `from`, and waits for that.
///
/// # Safety
/// Both ranges of each run are valid.
pub unsafe fn copy_runs(
    to: Address,
    from: Address,
    bytes: usize,
    mut runs: &mut dyn Iterator<Item = [usize; 2]>,
) -> Result<()> {
    let mut stream = match (to, from) {
        _ if bytes == 0 => return Ok(()),
        (Address::Device(a, _), Address::Device(b, _)) if !can_copy_between(a, b)? => {
            // SAFETY: the caller vouches for each run.
            return (&mut runs)
                .try_for_each(|[a, b]| unsafe { relay(to.offset(a), from.offset(b), bytes) });
        }
        (Address::Device(device, _), _) | (_, Address::Device(device, _)) => Lease::take(device)?,
        (Address::Host(to), Address::Host(from)) => {
            // SAFETY: the caller vouches for each run.
            runs.for_each(|[a, b]| unsafe {
                ptr::copy((from + b).as_ptr::<u8>(), (to + a).as_ptr(), bytes)
            });
            return Ok(());
        }
    };
    // SAFETY: the caller vouches for each run, and the stream waits before this returns.
    let queued = (&mut runs)
        .try_for_each(|[a, b]| unsafe { stream.copy(to.offset(a), from.offset(b), bytes) });
    queued.and(stream.wait())
}

fn can_copy_between(to: &'static Device, from: &'static Device) -> Result<bool> {
    from.driver()?;
    Ok(ptr::eq(to, from) || (to.kind() == from.kind() && to.driver()?.reaches_peer(from.index())))
}

unsafe fn relay(to: Address, from: Address, bytes: usize) -> Result<()> {
    let mut buffer = vec![0u8; bytes.min(RELAY_BYTES)];
    let relay = Address::Host(HostAddr::of(buffer.as_mut_ptr()));
    (0..bytes).step_by(RELAY_BYTES).try_for_each(|offset| {
        let length = RELAY_BYTES.min(bytes - offset);
        let copy = |to, from| {
            // SAFETY: the buffer holds `length` bytes, and the caller vouches for the rest.
            unsafe { copy_runs(to, from, length, &mut iter::once([0, 0])) }
        };
        copy(relay, from.offset(offset)).and_then(|()| copy(to.offset(offset), relay))
    })
}
