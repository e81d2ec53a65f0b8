//! One started GPU.

use std::sync::{Arc, Mutex};

use ferry_plugin::{
    DeviceAddr, DeviceOptions, Error, HostAddr, Image, MemoryKind, Module, NativeHandles,
    Reservation, Result,
};
use ferry_plugin_common::{Backend, Direction, Reserved, lock};

use crate::api::*;
use crate::context::Context;
use crate::discovery::Card;
use crate::driver::Driver;
use crate::module::CudaModule;
use crate::stream::{CudaStream, Events};

/// The driver sends this much pageable memory along with the command, and returns at once.
const INLINE_COPY_BYTES: usize = 64 << 10;

/// Beyond this the driver's own staging, which overlaps its two halves, is worth blocking for.
const STAGED_COPY_BYTES: usize = 1 << 20;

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
        let limits = [
            (CUlimit::CU_LIMIT_STACK_SIZE, options.stack_bytes, "LIBOMPTARGET_STACK_SIZE"),
            (CUlimit::CU_LIMIT_MALLOC_HEAP_SIZE, options.heap_bytes, "LIBOMPTARGET_HEAP_SIZE"),
        ];
        for (limit, bytes, variable) in limits {
            let Some(bytes) = bytes else { continue };
            // SAFETY: the driver checks the value.
            context.call(|cuda| unsafe { cuda.cuCtxSetLimit(limit, bytes as usize) }).map_err(
                |cause| {
                    Error::Driver(format!(
                        "the driver refuses {bytes} bytes for {variable}: {cause}\n\
                         help: lower or unset that variable"
                    ))
                },
            )?;
        }
        let peers = cards.iter().map(|card| (card.handle, Mutex::default())).collect();
        let stack_is_chosen = options.stack_bytes.is_some();
        Ok(Self { events: Events::new(&context), context, card, stack_is_chosen, peers })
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

impl Backend for Gpu {
    type Stream = CudaStream;

    fn load(self: &Arc<Self>, image: &Image<'_>) -> Result<Box<dyn Module>> {
        Ok(Box::new(CudaModule::load(self, image)?))
    }

    fn allocate(&self, bytes: usize, kind: MemoryKind) -> Result<DeviceAddr> {
        self.context.allocate(bytes, kind)
    }

    unsafe fn free(&self, address: DeviceAddr, kind: MemoryKind) -> Result<()> {
        // SAFETY: the two contracts are the same.
        unsafe { self.context.free(address, kind) }
    }

    fn create_stream(self: &Arc<Self>) -> Result<CudaStream> {
        CudaStream::new(self)
    }

    fn stages(&self, direction: Direction, bytes: usize) -> bool {
        bytes <= STAGED_COPY_BYTES && (direction == Direction::ToHost || bytes > INLINE_COPY_BYTES)
    }

    unsafe fn pin(&self, host: HostAddr, bytes: usize) -> Result<DeviceAddr> {
        // SAFETY: the two contracts are the same.
        unsafe { self.context.pin(host, bytes) }
    }

    unsafe fn unpin(&self, host: HostAddr) -> Result<()> {
        // SAFETY: the two contracts are the same.
        unsafe { self.context.unpin(host) }
    }

    fn reserve(&self, base: DeviceAddr, bytes: usize) -> Result<Box<dyn Reservation>> {
        Reserved::boxed(&self.context, base, bytes)
    }

    fn reaches_peer(&self, peer: usize) -> bool {
        peer < self.peers.len()
    }

    fn native_handles(&self) -> NativeHandles {
        NativeHandles {
            platform: 0,
            device: self.card.handle as usize,
            context: self.context.raw().expose_provenance(),
        }
    }
}
