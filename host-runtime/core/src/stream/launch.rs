//! Starts kernels on a stream, and reports on them once they have ended.

use std::sync::Arc;

use ferry_plugin::{Grid, HostAddr, LaunchId};

use super::Stream;
use crate::{Error, GridRequest, Kernel, KernelLaunch, LaunchLimit, Operation, Result, tool};

/// One run of a kernel.
#[derive(Clone, Copy)]
pub struct Launch<'a> {
    /// The kernel.
    pub kernel: &'a Arc<Kernel>,
    /// Its teams and threads.
    pub grid: Grid,
    /// Bytes of dynamic shared memory per team.
    pub dynamic_shared_bytes: u32,
    /// The parameters, laid out as a C structure.
    pub arguments: &'a [u8],
    /// For tools: what the program asked for, if its language chose the grid.
    pub request: Option<&'a GridRequest>,
    /// For tools: the parameters that hold a function, by position, with the host's address for it.
    pub function_arguments: &'a [(usize, HostAddr)],
}

impl<'a> Launch<'a> {
    /// A launch with no dynamic shared memory.
    #[inline]
    pub fn new(kernel: &'a Arc<Kernel>, grid: Grid, arguments: &'a [u8]) -> Self {
        let (dynamic_shared_bytes, request, function_arguments) = Default::default();
        Self { kernel, grid, dynamic_shared_bytes, arguments, request, function_arguments }
    }
}

impl Stream {
    /// Starts a kernel. What it prints, and how it fails, is known once the stream has waited.
    ///
    /// # Safety
    /// The kernel is on the stream's device, and is sound to run with these parameters.
    #[inline]
    pub unsafe fn launch(&mut self, launch: &Launch<'_>) -> Result<()> {
        let Launch { kernel, grid, dynamic_shared_bytes, arguments, .. } = *launch;
        LaunchLimit::check(kernel.limits(), grid, dynamic_shared_bytes)
            .map_err(|limit| Error::Launch(kernel.name().into(), limit.into()))?;
        self.last_operation.0 += 1;
        let (id, kernel) = (LaunchId(self.last_operation.0), kernel.handle);
        let raw = ferry_plugin::Launch { id, kernel, grid, dynamic_shared_bytes, arguments };
        // SAFETY: the kernel keeps its module alive until it is concluded, and the caller vouches for
        // the parameters.
        let run = |stream: &mut Self| Ok(unsafe { stream.queue().launch(&raw) }?);
        let outcome = if tool::any() { self.run_for_tools(id, launch, run) } else { run(self) };
        let image = launch.kernel.image();
        match outcome {
            Ok(()) if self.busy => self.launched.push((Arc::clone(launch.kernel), self.context)),
            Ok(()) if !image.has_services() => {}
            outcome => image.conclude(&self.context, launch.kernel.name(), outcome)?,
        }
        Ok(())
    }

    #[cold]
    fn run_for_tools(
        &mut self,
        id: LaunchId,
        launch: &Launch<'_>,
        run: impl FnOnce(&mut Self) -> Result<()>,
    ) -> Result<()> {
        let Grid { teams, threads } = launch.grid;
        let exact = GridRequest { teams, threads, trip_count: 0, exact: true };
        let described = Arc::new(KernelLaunch {
            id,
            kernel: Arc::clone(launch.kernel),
            request: launch.request.copied().unwrap_or(exact),
            grid: launch.grid,
            dynamic_shared_bytes: launch.dynamic_shared_bytes,
            arguments: launch.arguments.to_vec(),
            function_arguments: launch.function_arguments.to_vec(),
        });
        let (operation, context) = (|| Operation::Launch(Arc::clone(&described)), self.context);
        let Some(interceptor) = &self.started.interceptor else {
            return self.submit(operation, run);
        };
        self.wait()?;
        interceptor.around_launch(&context, &described, self.queue(), None)?;
        let outcome = self.submit(operation, run).and_then(|()| self.wait());
        let failed = Some(outcome.is_err());
        outcome.and(interceptor.around_launch(&context, &described, self.queue(), failed))
    }

    /// Reports on the kernels of a stream that has become idle with `outcome`. A failure is put down to
    /// the last, as drivers do not tell whose it was.
    pub(super) fn conclude_kernels(&mut self, outcome: Result<()>) -> Result<()> {
        let conclude = |outcome: Result<()>, (kernel, context): (Arc<Kernel>, _)| match outcome {
            Err(Error::Kernel(_)) => outcome,
            _ => kernel.image().conclude(&context, kernel.name(), outcome),
        };
        self.launched.drain(..).rev().fold(outcome, conclude)
    }
}
