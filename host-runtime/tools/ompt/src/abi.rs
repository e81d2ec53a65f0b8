//! The types and numbers of `omp-tools.h`.

use std::ffi::{c_char, c_int, c_uint, c_void};

/// `ompt_data_t`, a union of a number and a pointer.
pub type Data = u64;
pub type Id = u64;
pub type Address = *const c_void;
pub type Lookup = unsafe extern "C" fn(*const c_char) -> Address;

pub const BEGIN: c_int = 1;
pub const END: c_int = 2;

/// `ompt_callbacks_t`, as the plain form and the form with an external monitoring interface.
pub const TARGET: [c_uint; 2] = [8, 33];
pub const DATA_OPERATION: [c_uint; 2] = [9, 34];
pub const SUBMIT: [c_uint; 2] = [10, 35];

/// `ompt_set_result_t`.
pub const SET_ERROR: c_int = 0;
pub const SET_NEVER: c_int = 1;
pub const SET_SOMETIMES: c_int = 3;
pub const SET_ALWAYS: c_int = 5;

/// `ompt_record_t`.
pub const RECORD_OMPT: c_int = 1;
pub const RECORD_INVALID: c_int = 3;

/// `ompt_target_map_flag_t`.
pub const MAP_TO: c_uint = 0x01;
pub const MAP_FROM: c_uint = 0x02;
pub const MAP_ALLOC: c_uint = 0x04;
pub const MAP_RELEASE: c_uint = 0x08;
pub const MAP_DELETE: c_uint = 0x10;
pub const MAP_IMPLICIT: c_uint = 0x20;

/// `ompt_target_t`.
#[derive(Clone, Copy)]
#[repr(C)]
pub enum TargetKind {
    Target = 1,
    EnterData,
    ExitData,
    Update,
}

/// `ompt_target_data_op_t`.
#[derive(Clone, Copy)]
#[repr(C)]
pub enum DataKind {
    Allocate = 1,
    ToDevice,
    FromDevice,
    Delete,
    Associate,
    Disassociate,
}

/// `ompt_start_tool_result_t`.
#[repr(C)]
pub struct StartResult {
    pub initialize: unsafe extern "C" fn(Lookup, c_int, *mut Data) -> c_int,
    pub finalize: extern "C" fn(*mut Data),
    pub data: std::sync::atomic::AtomicU64,
}

pub type RequestBuffer = unsafe extern "C" fn(c_int, *mut *mut Record, *mut usize);
pub type CompleteBuffer = unsafe extern "C" fn(c_int, *mut Record, usize, u64, c_int);

/// `ompt_record_ompt_t`.
#[derive(Clone, Copy)]
#[repr(C)]
pub struct Record {
    pub event: c_uint,
    pub time: u64,
    pub thread: Id,
    pub target: Id,
    pub payload: Payload,
}

#[derive(Clone, Copy)]
#[repr(C)]
pub union Payload {
    pub target: TargetRecord,
    pub data: DataRecord,
    pub kernel: KernelRecord,
}

#[derive(Clone, Copy)]
#[repr(C)]
pub struct TargetRecord {
    pub kind: TargetKind,
    pub endpoint: c_int,
    pub device: c_int,
    pub task: Id,
    pub target: Id,
    pub caller: Address,
}

#[derive(Clone, Copy)]
#[repr(C)]
pub struct DataRecord {
    pub operation: Id,
    pub kind: DataKind,
    pub source: Address,
    pub source_device: c_int,
    pub destination: Address,
    pub destination_device: c_int,
    pub bytes: usize,
    pub end_time: u64,
    pub caller: Address,
}

#[derive(Clone, Copy)]
#[repr(C)]
pub struct KernelRecord {
    pub operation: Id,
    pub requested_teams: c_uint,
    pub granted_teams: c_uint,
    pub end_time: u64,
}

const _: () = assert!(size_of::<Record>() == 104 && std::mem::offset_of!(Record, payload) == 32);
