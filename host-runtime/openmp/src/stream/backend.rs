//! The stream as the mapping rules see it.

use std::sync::Arc;

use ferry_mapping::{AttachedPointer, Backend, HostRange, MappingEvent, Variable};
use ferry_plugin::{DeviceAddr, HostAddr};

use super::Stream;
use crate::{Allocation, Error, Event, Purpose, Result, Transfer};

fn mapped(transfer: ferry_mapping::Transfer, attached: &[AttachedPointer]) -> Transfer {
    let ferry_mapping::Transfer { host, device, variable, written_as } = transfer;
    let purpose = match attached {
        [pointer] if pointer.host == host => Purpose::Attachment,
        _ => Purpose::Mapping,
    };
    Transfer { host: host.begin, device, bytes: host.bytes(), purpose, variable, written_as }
}

/// Only the `unsafe` methods of a construct hand the stream to the mapping rules. Their callers
/// vouch for the items' host memory, and the rules keep device memory alive until the wait.
impl Backend for Stream {
    type Error = Error;

    #[inline]
    fn allocate(
        &mut self,
        bytes: usize,
        item: HostRange,
        variable: &'static Variable,
    ) -> Result<DeviceAddr> {
        let request =
            Allocation { host: item.begin, variable, ..Allocation::new(bytes, Purpose::Mapping) };
        Ok(Stream::allocate(self, request)?.address)
    }

    #[inline]
    fn free(&mut self, address: DeviceAddr, bytes: usize) -> Result<()> {
        // SAFETY: the rules free what `allocate` gave them, once no work uses it.
        unsafe {
            Stream::free(self, Allocation { address, ..Allocation::new(bytes, Purpose::Mapping) })
        }
    }

    #[inline]
    fn copy_to_device(
        &mut self,
        transfer: ferry_mapping::Transfer,
        attached: &[AttachedPointer],
    ) -> Result<()> {
        // SAFETY: see above.
        unsafe { self.send(mapped(transfer, attached), attached) }
    }

    #[inline]
    fn copy_to_host(
        &mut self,
        transfer: ferry_mapping::Transfer,
        attached: &[AttachedPointer],
    ) -> Result<()> {
        // SAFETY: see above.
        unsafe { self.fetch(mapped(transfer, attached), attached) }
    }

    #[inline]
    fn read_pointer(&self, address: HostAddr) -> HostAddr {
        // SAFETY: see above. A member of a packed structure may be unaligned.
        unsafe { address.as_ptr::<HostAddr>().read_unaligned() }
    }

    #[inline]
    fn fence(&mut self) -> Result<Option<Arc<dyn ferry_plugin::Event>>> {
        Stream::fence(self)
    }

    #[inline]
    fn wait(&mut self) -> Result<()> {
        Stream::wait(self)
    }

    #[inline]
    fn notify<'a>(&mut self, event: impl FnOnce() -> MappingEvent<'a>) {
        Stream::notify(self, || Event::Mapping(event()));
    }
}
