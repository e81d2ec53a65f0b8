//! Allocations, copies and associations in OMPT's terms.

use std::ffi::c_int;

use ferry_runtime::mapping::Mapping;
use ferry_runtime::plugin::{DeviceAddr, HostAddr};
use ferry_runtime::{Device, Operation, Runtime};

use crate::abi::{Address, DataKind};

/// An address, and the number of its device.
pub type Endpoint = (Address, c_int);

const NOWHERE: Endpoint = (std::ptr::null(), -1);

#[derive(Clone, Copy)]
pub struct DataOperation {
    pub kind: DataKind,
    pub source: Endpoint,
    pub destination: Endpoint,
    pub bytes: usize,
}

impl DataOperation {
    /// `None` for a kernel. OMPT has no fill, so that is a copy from `pattern`.
    pub fn of(device: &Device, operation: &Operation, pattern: HostAddr) -> Option<Self> {
        let own = |address| on(device, address);
        let (kind, source, destination, bytes) = match *operation {
            Operation::Allocate(it) => {
                (DataKind::Allocate, host(it.host), own(it.address), it.bytes)
            }
            Operation::Free(it) => (DataKind::Delete, own(it.address), NOWHERE, 0),
            Operation::CopyToDevice(it) => {
                (DataKind::ToDevice, host(it.host), own(it.device), it.bytes)
            }
            Operation::CopyToHost(it) => {
                (DataKind::FromDevice, own(it.device), host(it.host), it.bytes)
            }
            Operation::CopyBetween { from_device, from, to, bytes } => {
                (DataKind::FromDevice, on(from_device, from), own(to), bytes)
            }
            Operation::Fill { to, bytes, .. } => {
                (DataKind::ToDevice, host(pattern), own(to), bytes)
            }
            _ => return None,
        };
        Some(Self { kind, source, destination, bytes })
    }

    pub fn association(kind: DataKind, device: &Device, mapping: &Mapping) -> Self {
        let (address, bytes) = match kind {
            DataKind::Associate => (mapping.device, mapping.host.bytes()),
            _ => (DeviceAddr::NULL, 0),
        };
        Self { kind, source: host(mapping.host.begin), destination: on(device, address), bytes }
    }
}

fn host(address: HostAddr) -> Endpoint {
    (address.as_ptr(), Runtime::get().device_count() as c_int)
}

fn on(device: &Device, address: DeviceAddr) -> Endpoint {
    (address.on_host().as_ptr(), device.number() as c_int)
}
