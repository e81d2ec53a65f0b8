//! Starting kernels.

use std::cell::Cell;
use std::slice;

use ferry_core::{Launch, Misuse, Stream};
use ferry_runtime::abi::kernel_language::COOPERATIVE_SYMBOL;
use ferry_runtime::plugin::{Grid, HostAddr};
use ferry_symbols::CallStack;

use super::kernels::Function;
use super::properties::MOST_THREADS;
use super::streams::{self, GpuStream};
use super::{Call, Out, Outcome, Status, require, status};
use crate::kernel_language::{self, Configuration, Dim3};

thread_local! {
    /// Whether the next launch is one with `<<<...>>>`, which drops its status.
    static IS_STATUS_DROPPED: Cell<bool> = const { Cell::new(false) };
}

/// The address of each argument. Only the program's calls make one, so each leads to its parameter's bytes.
#[derive(Clone, Copy)]
#[repr(transparent)]
struct Arguments(*const *const u8);

/// A `cudaLaunchConfig_t`.
#[repr(C)]
struct ExtendedConfiguration {
    basic: Configuration,
    attributes: *const Attribute,
    count: u32,
}

#[repr(C, align(8))]
struct Attribute {
    id: u32,
    padding: u32,
    value: [u32; 16],
}

/// Why a card would refuse the launch.
fn refusal(
    call: Call,
    function: &Function,
    configuration: &Configuration,
) -> Option<(Status, String)> {
    let Configuration { teams: Dim3(blocks), threads: Dim3(threads), shared_bytes, .. } =
        *configuration;
    let (card, count) =
        (&function.card, threads.iter().fold(1u32, |all, &it| all.saturating_mul(it)));
    let fits =
        |wanted: [u32; 3], most: [u32; 3]| (0..3).all(|it| (1..=most[it]).contains(&wanted[it]));
    let (most_threads, most_shared) =
        (function.kernel.limits().max_threads, function.most_dynamic_shared_bytes());
    Some(if !fits(blocks, card.grid_extents()) {
        (
            Status::INVALID_CONFIGURATION,
            format!(
                "its grid has {blocks:?} blocks, and may have from 1 to {:?}",
                card.grid_extents()
            ),
        )
    } else if !fits(threads, card.team_extents()) || count > MOST_THREADS {
        let most = card.team_extents();
        (
            Status::INVALID_CONFIGURATION,
            format!(
                "its block has {threads:?} threads, and may have from 1 to {most:?}, and {MOST_THREADS} in all"
            ),
        )
    } else if count > most_threads {
        let status = if call.is_hip() { Status::LAUNCH_FAILURE } else { Status::OUT_OF_RESOURCES };
        (status, format!("its block has {count} threads, and the kernel allows {most_threads}"))
    } else if shared_bytes as u64 > most_shared {
        (
            Status::INVALID_VALUE,
            format!(
                "it asks for {shared_bytes} bytes of dynamic shared memory, and may have {most_shared}"
            ),
        )
    } else {
        return None;
    })
}

fn pack(function: &Function, Arguments(addresses): Arguments) -> Outcome<Vec<u8>> {
    let parameters = function.kernel.parameters().ok_or(Status::INVALID_FUNCTION)?;
    require(parameters.is_empty() || !addresses.is_null(), Status::INVALID_VALUE)?;
    let mut packed = vec![0; parameters.last().map_or(0, |it| it.bytes.end)];
    for (index, parameter) in parameters.iter().enumerate() {
        // SAFETY: see `Arguments`.
        let bytes = unsafe { slice::from_raw_parts(*addresses.add(index), parameter.bytes.len()) };
        packed[parameter.bytes.clone()].copy_from_slice(bytes);
    }
    Ok(packed)
}

fn launch(
    call: Call,
    key: HostAddr,
    configuration: &Configuration,
    arguments: Arguments,
    cooperates: bool,
) -> Outcome {
    let is_status_dropped = IS_STATUS_DROPPED.take();
    let stream = GpuStream::of(call, streams::Handle(configuration.stream))?;
    let function = Function::on(call, stream.device, key)?;
    if let Some((status, reason)) = refusal(call, &function, configuration) {
        if is_status_dropped {
            let (name, prefix) =
                (ferry_symbols::demangle(function.kernel.name()), call.api().prefix());
            let message = format!(
                "a launch of `{name}` failed, and the program never read its status: {reason}"
            );
            let help = format!("correct the launch, and test `{prefix}GetLastError()` after it");
            status::note_unread(
                stream.device,
                Misuse { message, help, calls: CallStack::capture() },
            );
        }
        return Err(status);
    }
    let (grid, packed) = (
        Grid { teams: configuration.teams.0, threads: configuration.threads.0 },
        pack(&function, arguments)?,
    );
    let dynamic_shared_bytes = configuration.shared_bytes as u32;
    let launch = Launch { dynamic_shared_bytes, ..Launch::new(&function.kernel, grid, &packed) };
    let mut flag = None;
    if cooperates {
        let resident =
            function.resident_grid(grid.threads.iter().product(), dynamic_shared_bytes.into());
        let blocks: u64 = grid.teams.iter().fold(1, |all, &it| all.saturating_mul(it.into()));
        require(blocks <= resident.into(), Status::TOO_LARGE_TO_COOPERATE)?;
        flag = function
            .kernel
            .image()
            .module()
            .global(COOPERATIVE_SYMBOL)
            .map_err(ferry_core::Error::from)?;
        // All its blocks must be resident, and the image has one barrier for all its grids.
        streams::drain(stream.device)?;
    }
    let set_flag = |stream: &mut Stream, value: u32| match flag {
        // SAFETY: the flag is a `u32`.
        Some(flag) => unsafe { stream.poke(flag.address, HostAddr::of(&value), size_of::<u32>()) },
        None => Ok(()),
    };
    let outcome = stream.submit(call, |stream| {
        set_flag(stream, 1)?;
        // SAFETY: the kernel is on the stream's device, and the program vouches for its arguments.
        unsafe { stream.launch(&launch) }.and(set_flag(stream, 0))
    });
    // On a card the kernel would still be running, so its failure is for a later call to return.
    if outcome == status::check_sticky() { Ok(()) } else { outcome }
}

calls! {
    [__cudaPushCallConfiguration __hipPushCallConfiguration]
    fn push_call_configuration(_call, teams: Dim3, threads: Dim3, shared_bytes: usize, stream: usize) {
        require(kernel_language::push(Configuration { teams, threads, shared_bytes, stream }), Status::UNKNOWN)
    }

    [__cudaPopCallConfiguration __hipPopCallConfiguration]
    fn pop_call_configuration(_call, teams: Out<Dim3>, threads: Out<Dim3>, shared_bytes: Out<usize>, stream: Out<usize>) {
        let last = kernel_language::pop().ok_or(Status::MISSING_CONFIGURATION)?;
        IS_STATUS_DROPPED.set(true);
        teams.set(last.teams).and(threads.set(last.threads))?;
        shared_bytes.set(last.shared_bytes).and(stream.set(last.stream))
    }

    [cudaLaunchKernel cudaLaunchKernel_ptsz hipLaunchKernel]
    fn launch_kernel(call, key: HostAddr, teams: Dim3, threads: Dim3, arguments: Arguments, shared_bytes: usize, stream: usize) {
        launch(call, key, &Configuration { teams, threads, shared_bytes, stream }, arguments, false)
    }

    [cudaLaunchCooperativeKernel cudaLaunchCooperativeKernel_ptsz]
    fn launch_cooperative_kernel(call, key: HostAddr, teams: Dim3, threads: Dim3, arguments: Arguments, shared_bytes: usize, stream: usize) {
        launch(call, key, &Configuration { teams, threads, shared_bytes, stream }, arguments, true)
    }

    [hipLaunchCooperativeKernel]
    fn launch_cooperative_hip_kernel(call, key: HostAddr, teams: Dim3, threads: Dim3, arguments: Arguments, shared_bytes: u32, stream: usize) {
        launch_cooperative_kernel(call, key, teams, threads, arguments, shared_bytes as usize, stream)
    }

    [cudaLaunchKernelExC cudaLaunchKernelExC_ptsz]
    fn launch_kernel_extended(call, configuration: Option<&ExtendedConfiguration>, key: HostAddr, arguments: Arguments) {
        const COOPERATIVE: u32 = 2;
        /// Those that only tune a card, or let a kernel start sooner.
        const HINTS: [u32; 8] = [0, 1, 3, 5, 6, 8, 10, 14];
        let ExtendedConfiguration { basic, attributes, count } = configuration.ok_or(Status::INVALID_VALUE)?;
        // SAFETY: the program has that many attributes.
        let attributes = unsafe { crate::compiler::slice(*attributes, *count as usize) };
        require(attributes.iter().all(|it| it.id == COOPERATIVE || HINTS.contains(&it.id)), Status::NOT_SUPPORTED)?;
        launch(call, key, basic, arguments, attributes.iter().any(|it| it.id == COOPERATIVE && it.value[0] != 0))
    }
}
