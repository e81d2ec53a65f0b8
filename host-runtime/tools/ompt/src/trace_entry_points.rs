//! The functions that a tool looks up in `device_initialize`. A cursor is a record's address, and
//! the device's clock is the host's.

use std::ffi::{CStr, c_char, c_int, c_uint};
use std::ptr;

use ferry_runtime::plugin::Timestamp;

use crate::abi::{self, Address, CompleteBuffer, Record, RequestBuffer};
use crate::handle::Handle;
use crate::tool;

type Device = *const Handle;

/// # Safety
/// `name` is null or a C string.
pub unsafe extern "C" fn lookup(name: *const c_char) -> Address {
    if name.is_null() {
        return ptr::null();
    }
    // SAFETY: the same contract.
    match unsafe { CStr::from_ptr(name) }.to_bytes() {
        b"ompt_get_device_num_procs" => processors as Address,
        b"ompt_get_device_time" => device_time as Address,
        b"ompt_translate_time" => translate_time as Address,
        b"ompt_set_trace_ompt" => select as Address,
        b"ompt_set_trace_native" => select_native as Address,
        b"ompt_start_trace" => start as Address,
        b"ompt_pause_trace" => pause as Address,
        b"ompt_flush_trace" => flush as Address,
        b"ompt_stop_trace" => stop as Address,
        b"ompt_advance_buffer_cursor" => advance as Address,
        b"ompt_get_record_type" => record_type as Address,
        b"ompt_get_record_ompt" => record as Address,
        b"ompt_get_record_native" => native_record as Address,
        b"ompt_get_record_abstract" => abstract_record as Address,
        _ => ptr::null(),
    }
}

/// 1 after doing `work`, or 0 if there is no such device.
fn with(device: Device, work: impl FnOnce(&Handle)) -> c_int {
    Handle::at(device).map(work).is_some().into()
}

extern "C" fn processors(device: Device) -> c_int {
    let count = |handle: &Handle| handle.device.info().hardware_parallelism.max(1);
    Handle::at(device).map_or(0, |handle| count(handle).try_into().unwrap_or(c_int::MAX))
}

extern "C" fn device_time(_: Device) -> u64 {
    Timestamp::now().0
}

extern "C" fn translate_time(_: Device, time: u64) -> f64 {
    tool::wall_time(Timestamp(time))
}

extern "C" fn select(device: Device, enable: c_uint, event: c_uint) -> c_int {
    Handle::at(device).map_or(abi::SET_ERROR, |handle| handle.trace.select(event, enable != 0))
}

extern "C" fn start(
    device: Device,
    request: Option<RequestBuffer>,
    complete: Option<CompleteBuffer>,
) -> c_int {
    let all = Handle::at(device).zip(request.zip(complete));
    all.is_some_and(|(handle, (request, complete))| handle.trace.start(request, complete)).into()
}

extern "C" fn pause(device: Device, begin_pause: c_int) -> c_int {
    with(device, |handle| handle.trace.pause(begin_pause != 0))
}

extern "C" fn flush(device: Device) -> c_int {
    with(device, |handle| handle.trace.flush())
}

extern "C" fn stop(device: Device) -> c_int {
    with(device, |handle| handle.trace.stop())
}

extern "C" fn advance(
    _: Device,
    buffer: Address,
    bytes: usize,
    at: u64,
    next: Option<&mut u64>,
) -> c_int {
    const STEP: u64 = size_of::<Record>() as u64;
    let room = (buffer.addr() as u64).saturating_add(bytes as u64).saturating_sub(at);
    let is_more = at != 0 && room >= 2 * STEP;
    next.filter(|_| is_more).map(|next| *next = at + STEP).is_some().into()
}

extern "C" fn record_type(_: Address, cursor: u64) -> c_int {
    if cursor == 0 { abi::RECORD_INVALID } else { abi::RECORD_OMPT }
}

extern "C" fn record(_: Address, cursor: u64) -> *const Record {
    ptr::with_exposed_provenance(cursor as usize)
}

// There is no native format, which the specification allows.

extern "C" fn select_native(_: Device, _: c_int, _: c_int) -> c_int {
    abi::SET_NEVER
}

extern "C" fn native_record(_: Address, _: u64, _: Address) -> Address {
    ptr::null()
}

extern "C" fn abstract_record(_: Address) -> Address {
    ptr::null()
}
