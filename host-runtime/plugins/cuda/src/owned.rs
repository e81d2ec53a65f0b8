//! Streams, events and modules, which go back to the driver when they are dropped.

use std::sync::Arc;

use ferry_plugin::Result;
use ferry_plugin_common::interface::Returned;
use ferry_plugin_common::{Calls, released};

use crate::api::*;
use crate::context::{Context, Handle};

type Destroy<H> = unsafe fn(&Api, H) -> Returned<CUresult>;

pub struct Owned<H: Copy> {
    pub context: Arc<Context>,
    handle: Handle<H>,
    destroy: Destroy<H>,
}

impl<H: Copy> Owned<H> {
    /// # Safety
    /// `handle` is new in `context`, and `destroy` is the function that takes it back.
    pub unsafe fn new(context: &Arc<Context>, handle: H, destroy: Destroy<H>) -> Self {
        Self { context: Arc::clone(context), handle: Handle(handle), destroy }
    }

    #[inline]
    pub fn raw(&self) -> H {
        self.handle.0
    }
}

impl Owned<CUstream> {
    pub fn stream(context: &Arc<Context>) -> Result<Self> {
        let flags = CUstream_flags::CU_STREAM_NON_BLOCKING as u32;
        // SAFETY: `out` is writable.
        let raw = context.get(|cuda, out| unsafe { cuda.cuStreamCreate(out, flags) })?;
        // SAFETY: it is a new stream.
        Ok(unsafe { Self::new(context, raw, Api::cuStreamDestroy_v2) })
    }
}

impl Owned<CUevent> {
    pub fn event(context: &Arc<Context>) -> Result<Self> {
        let flags = CUevent_flags::CU_EVENT_DEFAULT as u32;
        // SAFETY: `out` is writable.
        let raw = context.get(|cuda, out| unsafe { cuda.cuEventCreate(out, flags) })?;
        // SAFETY: it is a new event.
        Ok(unsafe { Self::new(context, raw, Api::cuEventDestroy_v2) })
    }

    pub fn wait(&self) -> Result<()> {
        // SAFETY: we own the event.
        self.context.call(|cuda| unsafe { cuda.cuEventSynchronize(self.raw()) })
    }
}

impl<H: Copy> Drop for Owned<H> {
    fn drop(&mut self) {
        // SAFETY: `new` was promised that this function takes the handle back.
        released(self.context.call(|cuda| unsafe { (self.destroy)(cuda, self.raw()) }));
    }
}
