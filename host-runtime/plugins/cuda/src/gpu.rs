//! One started GPU.

use std::sync::{Arc, Mutex};

use ferry_plugin::{DeviceOptions, Error, Limit, Result};
use ferry_plugin_common::{Calls, lock};

use crate::api::*;
use crate::context::Context;
use crate::discovery::Card;
use crate::driver::Driver;
use crate::event::Events;

pub struct Gpu {
    pub context: Arc<Context>,
    pub card: Card,
    pub events: Events,
    /// Whether the user has chosen the stack size.
    pub stack_is_chosen: bool,
    /// Every device of the plugin, with its context once we have copied from it.
    peers: Vec<(CUdevice, Mutex<Option<Context>>)>,
}

impl Gpu {
    pub fn open(
        driver: &Arc<Driver>,
        cards: &[Card],
        index: usize,
        options: &DeviceOptions,
    ) -> Result<Self> {
        let card = cards[index];
        let context = Arc::new(Context::retain(driver, card.handle)?);
        for (limit, bytes) in
            [(Limit::Stack, options.stack_bytes), (Limit::Heap, options.heap_bytes)]
        {
            bytes.map_or(Ok(()), |bytes| set_limit(&context, limit, bytes))?;
        }
        if options.heap_bytes.is_none() {
            raise_heap(&context, card.default_heap_bytes as usize)?;
        }
        let peers = cards.iter().map(|card| (card.handle, Mutex::default())).collect();
        let stack_is_chosen = options.stack_bytes.is_some();
        Ok(Self { events: Events::new(&context), context, card, stack_is_chosen, peers })
    }

    pub fn has_peer(&self, peer: usize) -> bool {
        peer < self.peers.len()
    }

    /// The context of device `peer`, with the direct path to it opened if there is one.
    pub fn peer_context(&self, peer: usize) -> Result<CUcontext> {
        let (device, context) = &self.peers[peer];
        let mut context = lock(context);
        if let Some(context) = &*context {
            return Ok(context.raw());
        }
        let theirs = Context::retain(&self.context.driver, *device)?;
        let ours = self.card.handle;
        // SAFETY: `out` is writable.
        let direct = self
            .context
            .get(|cuda, out| unsafe { cuda.cuDeviceCanAccessPeer(out, ours, *device) })?;
        if direct != 0 {
            // Without the direct path, the driver copies through the host.
            let harmless = [CUDA_ERROR_PEER_ACCESS_ALREADY_ENABLED, CUDA_ERROR_TOO_MANY_PEERS];
            // SAFETY: we hold their context, and the flags must be zero.
            self.context.attempt(&harmless, |cuda| unsafe {
                cuda.cuCtxEnablePeerAccess(theirs.raw(), 0)
            })?;
        }
        Ok(context.insert(theirs).raw())
    }
}

/// The context is shared with the program's CUDA code, which may have chosen a larger heap, or have
/// fixed its size by using it. Either stays as it is, as does the heap of a card that is nearly full.
fn raise_heap(context: &Context, bytes: usize) -> Result<()> {
    let limit = CUlimit::CU_LIMIT_MALLOC_HEAP_SIZE;
    // SAFETY: `out` is writable.
    if context.get(|cuda, out| unsafe { cuda.cuCtxGetLimit(out, limit) })? < bytes {
        let harmless = [CUDA_ERROR_INVALID_VALUE, CUDA_ERROR_OUT_OF_MEMORY];
        // SAFETY: the driver checks the value.
        context.attempt(&harmless, |cuda| unsafe { cuda.cuCtxSetLimit(limit, bytes) })?;
    }
    Ok(())
}

pub fn set_limit(context: &Context, limit: Limit, bytes: u64) -> Result<()> {
    let variable = limit.variable();
    let limit = match limit {
        Limit::Stack => CUlimit::CU_LIMIT_STACK_SIZE,
        Limit::Heap => CUlimit::CU_LIMIT_MALLOC_HEAP_SIZE,
    };
    // SAFETY: the driver checks the value.
    let set = context.call(|cuda| unsafe { cuda.cuCtxSetLimit(limit, bytes as usize) });
    set.map_err(|cause| {
        Error::Driver(format!(
            "the driver refuses {bytes} bytes for {variable}: {cause}\n\
             help: lower or unset that variable"
        ))
    })
}
