//! The part of `cuda.h` that we use. Names with `_v2` are those that the header's macros stand for.

#![allow(non_camel_case_types, non_snake_case)]

use std::ffi::{c_char, c_int, c_ulonglong, c_void};

pub use cudarc::driver::sys::{
    CU_MEMHOSTALLOC_DEVICEMAP, CU_MEMHOSTALLOC_PORTABLE, CU_MEMHOSTREGISTER_DEVICEMAP,
    CU_MEMHOSTREGISTER_PORTABLE, CUcontext, CUdevice, CUdevice_attribute, CUdeviceptr, CUevent,
    CUevent_flags, CUfunction, CUfunction_attribute, CUjit_option, CUlimit, CUmemAccess_flags,
    CUmemAccessDesc, CUmemAllocationGranularity_flags, CUmemAllocationHandleType,
    CUmemAllocationProp, CUmemAllocationProp_st__bindgen_ty_1 as CUmemAllocationFlags,
    CUmemAllocationType, CUmemAttach_flags, CUmemGenericAllocationHandle, CUmemLocation,
    CUmemLocationType, CUmodule, CUstream, CUstream_flags, CUuuid,
};

ferry_plugin_common::driver_interface! {
    types {
        CUresult = u32;
    }
    constants {
        CUresult {
            CUDA_SUCCESS = 0;
            CUDA_ERROR_INVALID_VALUE = 1;
            CUDA_ERROR_OUT_OF_MEMORY = 2;
            CUDA_ERROR_NOT_INITIALIZED = 3;
            CUDA_ERROR_DEINITIALIZED = 4;
            CUDA_ERROR_STUB_LIBRARY = 34;
            CUDA_ERROR_DEVICE_UNAVAILABLE = 46;
            CUDA_ERROR_NO_DEVICE = 100;
            CUDA_ERROR_ECC_UNCORRECTABLE = 214;
            CUDA_ERROR_JIT_COMPILER_NOT_FOUND = 221;
            CUDA_ERROR_NOT_FOUND = 500;
            CUDA_ERROR_NOT_READY = 600;
            CUDA_ERROR_ILLEGAL_ADDRESS = 700;
            CUDA_ERROR_LAUNCH_OUT_OF_RESOURCES = 701;
            CUDA_ERROR_LAUNCH_TIMEOUT = 702;
            CUDA_ERROR_PEER_ACCESS_ALREADY_ENABLED = 704;
            CUDA_ERROR_ASSERT = 710;
            CUDA_ERROR_TOO_MANY_PEERS = 711;
            CUDA_ERROR_HOST_MEMORY_ALREADY_REGISTERED = 712;
            CUDA_ERROR_HARDWARE_STACK_ERROR = 714;
            CUDA_ERROR_ILLEGAL_INSTRUCTION = 715;
            CUDA_ERROR_MISALIGNED_ADDRESS = 716;
            CUDA_ERROR_INVALID_ADDRESS_SPACE = 717;
            CUDA_ERROR_INVALID_PC = 718;
            CUDA_ERROR_LAUNCH_FAILED = 719;
            CUDA_ERROR_NOT_SUPPORTED = 801;
            CUDA_ERROR_SYSTEM_NOT_READY = 802;
            CUDA_ERROR_SYSTEM_DRIVER_MISMATCH = 803;
        }
        usize {
            CU_LAUNCH_PARAM_END_AS_INT = 0;
            CU_LAUNCH_PARAM_BUFFER_POINTER_AS_INT = 1;
            CU_LAUNCH_PARAM_BUFFER_SIZE_AS_INT = 2;
        }
    }
    structures {}
    callbacks {}
    functions {
        cuInit(flags: u32) -> CUresult;
        cuDriverGetVersion(version: *mut c_int) -> CUresult;
        cuGetErrorName(status: CUresult, name: *mut *const c_char) -> CUresult;
        cuGetErrorString(status: CUresult, text: *mut *const c_char) -> CUresult;

        cuDeviceGetCount(count: *mut c_int) -> CUresult;
        cuDeviceGet(device: *mut CUdevice, ordinal: c_int) -> CUresult;
        cuDeviceGetName(name: *mut c_char, room: c_int, device: CUdevice) -> CUresult;
        cuDeviceGetUuid_v2(uuid: *mut CUuuid, device: CUdevice) -> CUresult;
        cuDeviceTotalMem_v2(bytes: *mut usize, device: CUdevice) -> CUresult;
        cuDeviceGetAttribute(
            value: *mut c_int, attribute: CUdevice_attribute, device: CUdevice,
        ) -> CUresult;
        cuDeviceCanAccessPeer(can: *mut c_int, device: CUdevice, peer: CUdevice) -> CUresult;

        cuDevicePrimaryCtxRetain(context: *mut CUcontext, device: CUdevice) -> CUresult;
        cuDevicePrimaryCtxRelease_v2(device: CUdevice) -> CUresult;
        cuCtxGetCurrent(context: *mut CUcontext) -> CUresult;
        cuCtxSetCurrent(context: CUcontext) -> CUresult;
        cuCtxGetLimit(value: *mut usize, limit: CUlimit) -> CUresult;
        cuCtxSetLimit(limit: CUlimit, value: usize) -> CUresult;
        cuCtxEnablePeerAccess(peer: CUcontext, flags: u32) -> CUresult;

        cuModuleLoadDataEx(
            module: *mut CUmodule, image: *const c_void,
            count: u32, options: *mut CUjit_option, values: *mut *mut c_void,
        ) -> CUresult;
        cuModuleUnload(module: CUmodule) -> CUresult;
        cuModuleGetFunction(
            function: *mut CUfunction, module: CUmodule, name: *const c_char,
        ) -> CUresult;
        cuModuleGetGlobal_v2(
            address: *mut CUdeviceptr, bytes: *mut usize, module: CUmodule, name: *const c_char,
        ) -> CUresult;
        cuFuncGetAttribute(
            value: *mut c_int, attribute: CUfunction_attribute, function: CUfunction,
        ) -> CUresult;
        cuFuncSetAttribute(
            function: CUfunction, attribute: CUfunction_attribute, value: c_int,
        ) -> CUresult;
        cuLaunchKernel(
            function: CUfunction,
            teams_x: u32, teams_y: u32, teams_z: u32,
            threads_x: u32, threads_y: u32, threads_z: u32,
            shared_bytes: u32, stream: CUstream,
            parameters: *mut *mut c_void, extra: *mut *mut c_void,
        ) -> CUresult;

        cuMemAlloc_v2(address: *mut CUdeviceptr, bytes: usize) -> CUresult;
        cuMemAllocManaged(address: *mut CUdeviceptr, bytes: usize, flags: u32) -> CUresult;
        cuMemFree_v2(address: CUdeviceptr) -> CUresult;
        cuMemHostAlloc(address: *mut *mut c_void, bytes: usize, flags: u32) -> CUresult;
        cuMemFreeHost(address: *mut c_void) -> CUresult;
        cuMemHostRegister_v2(address: *mut c_void, bytes: usize, flags: u32) -> CUresult;
        cuMemHostUnregister(address: *mut c_void) -> CUresult;
        cuMemHostGetDevicePointer_v2(
            device: *mut CUdeviceptr, host: *mut c_void, flags: u32,
        ) -> CUresult;

        cuMemGetAllocationGranularity(
            bytes: *mut usize, properties: *const CUmemAllocationProp,
            which: CUmemAllocationGranularity_flags,
        ) -> CUresult;
        cuMemAddressReserve(
            address: *mut CUdeviceptr, bytes: usize, alignment: usize,
            hint: CUdeviceptr, flags: c_ulonglong,
        ) -> CUresult;
        cuMemAddressFree(address: CUdeviceptr, bytes: usize) -> CUresult;
        cuMemCreate(
            memory: *mut CUmemGenericAllocationHandle, bytes: usize,
            properties: *const CUmemAllocationProp, flags: c_ulonglong,
        ) -> CUresult;
        cuMemRelease(memory: CUmemGenericAllocationHandle) -> CUresult;
        cuMemMap(
            address: CUdeviceptr, bytes: usize, offset: usize,
            memory: CUmemGenericAllocationHandle, flags: c_ulonglong,
        ) -> CUresult;
        cuMemUnmap(address: CUdeviceptr, bytes: usize) -> CUresult;
        cuMemSetAccess(
            address: CUdeviceptr, bytes: usize, access: *const CUmemAccessDesc, count: usize,
        ) -> CUresult;

        cuMemcpyHtoDAsync_v2(
            to: CUdeviceptr, from: *const c_void, bytes: usize, stream: CUstream,
        ) -> CUresult;
        cuMemcpyDtoHAsync_v2(
            to: *mut c_void, from: CUdeviceptr, bytes: usize, stream: CUstream,
        ) -> CUresult;
        cuMemcpyAsync(
            to: CUdeviceptr, from: CUdeviceptr, bytes: usize, stream: CUstream,
        ) -> CUresult;
        cuMemcpyPeerAsync(
            to: CUdeviceptr, to_context: CUcontext, from: CUdeviceptr, from_context: CUcontext,
            bytes: usize, stream: CUstream,
        ) -> CUresult;
        cuMemsetD8Async(to: CUdeviceptr, value: u8, bytes: usize, stream: CUstream) -> CUresult;

        cuStreamCreate(stream: *mut CUstream, flags: u32) -> CUresult;
        cuStreamDestroy_v2(stream: CUstream) -> CUresult;
        cuStreamQuery(stream: CUstream) -> CUresult;
        cuStreamSynchronize(stream: CUstream) -> CUresult;
        cuEventCreate(event: *mut CUevent, flags: u32) -> CUresult;
        cuEventDestroy_v2(event: CUevent) -> CUresult;
        cuEventRecord(event: CUevent, stream: CUstream) -> CUresult;
        cuEventSynchronize(event: CUevent) -> CUresult;
        cuEventElapsedTime(milliseconds: *mut f32, start: CUevent, end: CUevent) -> CUresult;
    }
    optional {
        cuFuncGetParamInfo(
            function: CUfunction, index: usize, offset: *mut usize, bytes: *mut usize,
        ) -> CUresult;
    }
}
