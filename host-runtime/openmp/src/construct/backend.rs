//! The stream as the mapping rules see it.

use std::sync::Arc;

use ferry_core::Stream;
use ferry_mapping::{AttachedPointer, Backend, HostRange, MappingEvent, Variable};
use ferry_plugin::{DeviceAddr, HostAddr};

use super::transfer;
use crate::{Allocation, Error, Event, Purpose, Result, Transfer, tool};

/// A stream of the core, for the mapping rules to drive.
pub struct MappingStream<'a>(pub &'a mut Stream);

#[inline]
fn mapped(transfer: ferry_mapping::Transfer, attached: &[AttachedPointer]) -> Transfer {
    let ferry_mapping::Transfer { host, device, variable, written_as } = transfer;
    let purpose = match attached {
        [pointer] if pointer.host == host => Purpose::Attachment,
        _ => Purpose::Mapping,
    };
    let mut mapped = Transfer::new(host.begin, device, host.bytes(), purpose, variable);
    mapped.written_as = written_as;
    mapped
}

/// Only the `unsafe` methods of a construct hand the stream to the mapping rules. Their callers
/// vouch for the items' host memory, and the rules keep device memory alive until the wait.
impl Backend for MappingStream<'_> {
    type Error = Error;

    #[inline]
    fn allocate(
        &mut self,
        bytes: usize,
        item: HostRange,
        variable: &'static Variable,
    ) -> Result<DeviceAddr> {
        Ok(self
            .0
            .allocate(Allocation::new(bytes, Purpose::Mapping).of(item.begin, variable))?
            .address)
    }

    #[inline]
    fn free(&mut self, address: DeviceAddr, bytes: usize) -> Result<()> {
        let mut block = Allocation::new(bytes, Purpose::Mapping);
        block.address = address;
        // SAFETY: the rules free what `allocate` gave them, once no work uses it.
        Ok(unsafe { self.0.free(block) }?)
    }

    #[inline]
    fn copy_to_device(
        &mut self,
        transfer: ferry_mapping::Transfer,
        attached: &[AttachedPointer],
    ) -> Result<()> {
        // SAFETY: see above.
        Ok(unsafe {
            match attached {
                [] => self.0.send(mapped(transfer, &[])),
                _ => transfer::send(self.0, mapped(transfer, attached), attached),
            }
        }?)
    }

    #[inline]
    fn copy_to_host(
        &mut self,
        transfer: ferry_mapping::Transfer,
        attached: &[AttachedPointer],
    ) -> Result<()> {
        // SAFETY: see above.
        Ok(unsafe {
            match attached {
                [] => self.0.fetch(mapped(transfer, &[])),
                _ => transfer::fetch(self.0, mapped(transfer, attached), attached),
            }
        }?)
    }

    #[inline]
    fn read_pointer(&self, address: HostAddr) -> HostAddr {
        // SAFETY: see above. A member of a packed structure may be unaligned.
        unsafe { address.as_ptr::<HostAddr>().read_unaligned() }
    }

    #[inline]
    fn fence(&mut self) -> Result<Option<Arc<dyn ferry_plugin::Event>>> {
        Ok(self.0.fence()?)
    }

    #[inline]
    fn wait(&mut self) -> Result<()> {
        Ok(self.0.wait()?)
    }

    #[inline]
    fn notify<'a>(&mut self, event: impl FnOnce() -> MappingEvent<'a>) {
        tool::notify(&self.0.context, || Event::Mapping(event()));
    }
}
