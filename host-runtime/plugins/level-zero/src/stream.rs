//! Immediate command lists, and points in them.

use std::ffi::c_void;
use std::ptr;
use std::sync::Arc;

use ferry_plugin::{DeviceAddr, Event, Launch, Result};
use ferry_plugin_common::interface::Returned;
use ferry_plugin_common::{Anchor, Calls, Chain, Direction, HostBuffer, Stream, pointer, released};

use crate::api::*;
use crate::event::Command;
use crate::function::Function;
use crate::gpu::Gpu;

pub struct ZeStream {
    list: ze_command_list_handle_t,
    chain: Chain<Command>,
    anchor: Option<Arc<Anchor<u64>>>,
    gpu: Arc<Gpu>,
}

/// The last arguments of every call that appends a command: how many events it waits for, and which.
struct After(u32, *mut ze_event_handle_t);

impl ZeStream {
    pub fn new(gpu: &Arc<Gpu>) -> Result<Self> {
        let (session, card) = (&gpu.session, &gpu.session.card);
        let description = tagged!(
            ze_command_queue_desc_t,
            ZE_STRUCTURE_TYPE_COMMAND_QUEUE_DESC,
            ordinal: card.compute_group,
            mode: ZE_COMMAND_QUEUE_MODE_ASYNCHRONOUS,
            priority: ZE_COMMAND_QUEUE_PRIORITY_NORMAL,
        );
        // SAFETY: the description has its tag, and `out` is writable.
        let list = session.get(|ze, out| unsafe {
            ze.zeCommandListCreateImmediate(session.context(), card.handle, &description, out)
        })?;
        Ok(Self { list, chain: Chain::default(), anchor: None, gpu: Arc::clone(gpu) })
    }

    /// The commands of a list may overlap, so each waits for the one before.
    fn append(
        &mut self,
        append: impl FnOnce(&Api, ze_command_list_handle_t, &Command, After) -> Returned<ze_result_t>,
    ) -> Result<&Arc<Command>> {
        let command = self.gpu.events.command()?;
        self.chain.append(|previous| {
            let mut event = previous.map(Command::event);
            let after = event.as_mut().map_or(After(0, ptr::null_mut()), |event| After(1, event));
            self.gpu.session.call(|ze| append(ze, self.list, &command, after)).map(|()| command)
        })
    }

    /// # Safety
    /// Both ranges are valid until the work has finished.
    unsafe fn copy(&mut self, to: *mut c_void, from: *const c_void, bytes: usize) -> Result<()> {
        // SAFETY: the caller's promise, and the chain keeps the events.
        let appended = self.append(|ze, list, command, After(count, events)| unsafe {
            ze.zeCommandListAppendMemoryCopy(list, to, from, bytes, command.event(), count, events)
        });
        appended.map(drop)
    }
}

impl Drop for ZeStream {
    fn drop(&mut self) {
        // SAFETY: we own the list, and it is idle.
        let destroy = |ze: &Api| unsafe { ze.zeCommandListDestroy(self.list) };
        released(self.chain.wait().and_then(|()| self.gpu.session.call(destroy)));
    }
}

impl Stream for ZeStream {
    type Kernel = Function;

    unsafe fn transfer(
        &mut self,
        direction: Direction,
        host: HostBuffer,
        device: DeviceAddr,
        bytes: usize,
    ) -> Result<()> {
        let (to, from) = direction.to_and_from(host.address.as_ptr(), pointer(device));
        // SAFETY: the two contracts are the same.
        unsafe { self.copy(to, from, bytes) }
    }

    unsafe fn copy_from_device(
        &mut self,
        to: DeviceAddr,
        _peer: Option<usize>,
        from: DeviceAddr,
        bytes: usize,
    ) -> Result<()> {
        // SAFETY: the two contracts are the same.
        unsafe { self.copy(pointer(to), pointer(from), bytes) }
    }

    unsafe fn fill(&mut self, to: DeviceAddr, value: u8, bytes: usize) -> Result<()> {
        let (to, pattern) = (pointer(to), ptr::from_ref(&value).cast());
        // SAFETY: the caller vouches for the range, and the pattern is read during the call.
        let appended = self.append(|ze, list, command, After(count, events)| unsafe {
            let done = command.event();
            ze.zeCommandListAppendMemoryFill(list, to, pattern, 1, bytes, done, count, events)
        });
        appended.map(drop)
    }

    unsafe fn launch(&mut self, kernel: &Function, launch: &Launch<'_>) -> Result<()> {
        let [x, y, z] = launch.grid.teams;
        let teams = ze_group_count_t { groupCountX: x, groupCountY: y, groupCountZ: z };
        let kernel = kernel.prepare(launch)?;
        // SAFETY: the two contracts are the same, and the chain keeps the events.
        let appended = self.append(|ze, list, command, After(count, events)| unsafe {
            let (kernel, done) = (kernel.handle, command.event());
            ze.zeCommandListAppendLaunchKernel(list, kernel, &teams, done, count, events)
        });
        appended.map(drop)
    }

    fn record(&mut self) -> Result<Box<dyn Event>> {
        let gpu = Arc::clone(&self.gpu);
        let (device, mut on_host) = (gpu.session.card.handle, 0);
        let anchor = gpu.clock.anchor(&mut self.anchor, || {
            // SAFETY: both are writable.
            gpu.session.get(|ze, out| unsafe {
                ze.zeDeviceGetGlobalTimestamps(device, &raw mut on_host, out)
            })
        })?;
        // SAFETY: the chain keeps the events, and with them the word.
        let command = self.append(|ze, list, command, After(count, events)| unsafe {
            let (word, done) = (command.time_word(), command.event());
            ze.zeCommandListAppendWriteGlobalTimestamp(list, word, done, count, events)
        })?;
        Ok(anchor.marker(command, move |command, &reading| {
            // SAFETY: the word is the command's own, and the device has written it.
            let now = unsafe { command.time_word().read_volatile() };
            Ok(gpu.session.card.nanoseconds_between(reading, now))
        }))
    }

    fn is_idle(&mut self) -> Result<bool> {
        self.chain.is_idle()
    }

    fn wait(&mut self) -> Result<()> {
        self.chain.wait()?;
        self.anchor = None;
        Ok(())
    }

    fn native_handle(&self) -> usize {
        self.list
    }
}
