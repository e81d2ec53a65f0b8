//! Copies and launches, in order.

use std::ffi::c_void;
use std::ptr;
use std::sync::Arc;

use ferry_plugin::{DeviceAddr, Event, Grid, Launch, Result};
use ferry_plugin_common::{Calls, Direction, HostBuffer, Stream};

use crate::api::*;
use crate::event::HeldAnchor;
use crate::function::Function;
use crate::gpu::Gpu;
use crate::owned::Owned;

pub struct CudaStream {
    stream: Owned<CUstream>,
    anchor: HeldAnchor,
    gpu: Arc<Gpu>,
}

impl CudaStream {
    pub fn new(gpu: &Arc<Gpu>) -> Result<Self> {
        Ok(Self { stream: Owned::stream(&gpu.context)?, anchor: None, gpu: Arc::clone(gpu) })
    }

    fn raw(&self) -> CUstream {
        self.stream.raw()
    }
}

impl Stream for CudaStream {
    type Kernel = Function;

    unsafe fn transfer(
        &mut self,
        direction: Direction,
        host: HostBuffer,
        device: DeviceAddr,
        bytes: usize,
    ) -> Result<()> {
        let (context, stream, mut done) = (&self.gpu.context, self.raw(), 0);
        while done < bytes {
            let (start, device, rest) = (host.address + done, (device + done).0, bytes - done);
            // The driver refuses a copy of which another device has pinned only a part.
            let piece = match host.pinned_at {
                Some(_) => rest,
                None => context.driver.page_locks.first_piece(start, rest),
            };
            let host = start.as_ptr();
            // SAFETY: the trait's contract. The driver knows for itself which memory is pinned.
            context.call(|cuda| unsafe {
                match direction {
                    Direction::ToDevice => cuda.cuMemcpyHtoDAsync_v2(device, host, piece, stream),
                    Direction::ToHost => cuda.cuMemcpyDtoHAsync_v2(host, device, piece, stream),
                }
            })?;
            done += piece;
        }
        Ok(())
    }

    unsafe fn copy_from_device(
        &mut self,
        to: DeviceAddr,
        peer: Option<usize>,
        from: DeviceAddr,
        bytes: usize,
    ) -> Result<()> {
        let (context, stream) = (&self.gpu.context, self.raw());
        let theirs = peer.map(|peer| self.gpu.peer_context(peer)).transpose()?;
        // SAFETY: the trait's contract, and the device holds on to its peer's context.
        context.call(|cuda| unsafe {
            match theirs {
                Some(theirs) => {
                    cuda.cuMemcpyPeerAsync(to.0, context.raw(), from.0, theirs, bytes, stream)
                }
                None => cuda.cuMemcpyAsync(to.0, from.0, bytes, stream),
            }
        })
    }

    unsafe fn fill(&mut self, to: DeviceAddr, value: u8, bytes: usize) -> Result<()> {
        // SAFETY: the trait's contract.
        self.gpu
            .context
            .call(|cuda| unsafe { cuda.cuMemsetD8Async(to.0, value, bytes, self.raw()) })
    }

    unsafe fn launch(&mut self, kernel: &Function, launch: &Launch<'_>) -> Result<()> {
        let arguments = kernel.prepare(&self.gpu.context, launch)?;
        let mut bytes = arguments.len();
        let mut buffer: [*mut c_void; 5] = [
            ptr::without_provenance_mut(CU_LAUNCH_PARAM_BUFFER_POINTER_AS_INT),
            arguments.as_ptr().cast_mut().cast(),
            ptr::without_provenance_mut(CU_LAUNCH_PARAM_BUFFER_SIZE_AS_INT),
            (&raw mut bytes).cast(),
            ptr::without_provenance_mut(CU_LAUNCH_PARAM_END_AS_INT),
        ];
        let extra = if arguments.is_empty() { ptr::null_mut() } else { buffer.as_mut_ptr() };
        let Grid { teams, threads } = launch.grid;
        // SAFETY: the trait's contract. The driver only reads the arguments, and before it returns.
        self.gpu.context.call(|cuda| unsafe {
            cuda.cuLaunchKernel(
                kernel.raw(),
                teams[0],
                teams[1],
                teams[2],
                threads[0],
                threads[1],
                threads[2],
                launch.dynamic_shared_bytes,
                self.raw(),
                ptr::null_mut(),
                extra,
            )
        })
    }

    fn record(&mut self) -> Result<Box<dyn Event>> {
        self.gpu.events.mark(&self.stream, &mut self.anchor)
    }

    fn is_idle(&mut self) -> Result<bool> {
        // SAFETY: we own the stream.
        let query = |cuda: &Api| unsafe { cuda.cuStreamQuery(self.raw()) };
        self.gpu.context.attempt(&[CUDA_ERROR_NOT_READY], query)
    }

    /// This is also when the driver prints what kernels gave to `printf`.
    fn wait(&mut self) -> Result<()> {
        self.anchor = None;
        // SAFETY: we own the stream.
        self.gpu.context.call(|cuda| unsafe { cuda.cuStreamSynchronize(self.raw()) })
    }

    fn native_handle(&self) -> usize {
        self.raw().expose_provenance()
    }
}
