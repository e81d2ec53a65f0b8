//! The few functions of CUDA's driver interface and of NVML with which programs of the runtime
//! interface find out about their device. A context, or a handle of NVML, is a device's ordinal plus one.

use std::cell::RefCell;
use std::ffi::{CStr, c_char, c_int};

use super::streams::{GpuStream, Handle};
use super::{Call, Out, Outcome, Status, devices, require};

thread_local! {
    /// The ordinals that were current before each context was pushed.
    static PUSHED: RefCell<Vec<c_int>> = const { RefCell::new(Vec::new()) };
}

/// NVML gives this number another meaning.
const NVML_INVALID_ARGUMENT: Status = Status::OUT_OF_MEMORY;
const NVML_CLOCK_MEMORY: c_int = 2;

fn current(call: Call) -> Outcome<c_int> {
    devices::ordinal(call, devices::current(call)?)
}

fn ordinal_of(handle: isize) -> c_int {
    c_int::try_from(handle).map_or(-1, |it| it.saturating_sub(1))
}

calls! {
    [cuCtxGetCurrent]
    fn get_context(call, context: Out<isize>) {
        context.set(current(call)? as isize + 1)
    }

    [cuCtxGetDevice]
    fn get_context_device(call, ordinal: Out<c_int>) {
        ordinal.set(current(call)?)
    }

    [cuStreamGetCtx cuStreamGetCtx_ptsz]
    fn get_stream_context(call, stream: Handle, context: Out<isize>) {
        context.set(devices::ordinal(call, GpuStream::of(call, stream)?.device)? as isize + 1)
    }

    [cuCtxPushCurrent_v2]
    fn push_context(call, context: isize) {
        let before = current(call)?;
        devices::choose(call, ordinal_of(context)).map_err(|_| Status::INVALID_CONTEXT)?;
        PUSHED.with_borrow_mut(|it| it.push(before));
        Ok(())
    }

    [cuCtxPopCurrent_v2]
    fn pop_context(call, context: Out<isize>) {
        _ = context.set(current(call)? as isize + 1);
        devices::choose(call, PUSHED.with_borrow_mut(Vec::pop).ok_or(Status::INVALID_CONTEXT)?)
    }

    [nvmlInit_v2 nvmlShutdown]
    fn need_devices(call) {
        devices::numbered(call, 0).map(drop)
    }

    /// The bus of a device is its ordinal.
    [nvmlDeviceGetHandleByPciBusId_v2]
    fn find_on_bus(call, address: *const c_char, handle: Out<isize>) {
        require(!address.is_null(), NVML_INVALID_ARGUMENT)?;
        // SAFETY: the program passes a C string.
        let address = unsafe { CStr::from_ptr(address) }.to_string_lossy();
        let bus = address.rsplit(':').nth(1).and_then(|it| c_int::from_str_radix(it, 16).ok());
        let bus = bus.filter(|&it| devices::numbered(call, it).is_ok());
        handle.set(bus.ok_or(NVML_INVALID_ARGUMENT)? as isize + 1)
    }

    /// The clock of the memory is not known, and is zero as in a device's properties.
    [nvmlDeviceGetClockInfo]
    fn get_clock(call, handle: isize, which: c_int, megahertz: Out<u32>) {
        let device = devices::numbered(call, ordinal_of(handle)).or(Err(NVML_INVALID_ARGUMENT))?;
        let hertz = if which == NVML_CLOCK_MEMORY { 0 } else { device.info().clock_hz };
        megahertz.set((hertz / 1_000_000) as u32)
    }
}

#[unsafe(export_name = "__ferry_cudart_nvmlErrorString")]
extern "C" fn describe_nvml_status(status: c_int) -> *const c_char {
    match status {
        0 => c"Success",
        2 => c"Invalid Argument",
        _ => c"Unknown Error",
    }
    .as_ptr()
}
