//! The part of `ze_api.h` that we use. Handles are pointers that we never follow, so they are numbers.

#![allow(non_camel_case_types, non_snake_case)]

use std::ffi::{c_char, c_void};

ferry_plugin_common::driver_interface! {
    types {
        ze_result_t = u32;
        ze_bool_t = u8;
        ze_structure_type_t = u32;
        ze_api_version_t = u32;
        ze_init_flags_t = u32;
        ze_kernel_indirect_access_flags_t = u32;
        ze_memory_access_attribute_t = u32;
        ze_driver_handle_t = usize;
        ze_device_handle_t = usize;
        ze_context_handle_t = usize;
        ze_command_list_handle_t = usize;
        ze_event_pool_handle_t = usize;
        ze_event_handle_t = usize;
        ze_module_handle_t = usize;
        ze_module_build_log_handle_t = usize;
        ze_kernel_handle_t = usize;
        ze_physical_mem_handle_t = usize;
    }
    constants {
        ze_result_t {
            ZE_RESULT_SUCCESS = 0;
            ZE_RESULT_NOT_READY = 1;
            ZE_RESULT_ERROR_DEVICE_LOST = 0x7000_0001;
            ZE_RESULT_ERROR_OUT_OF_HOST_MEMORY = 0x7000_0002;
            ZE_RESULT_ERROR_OUT_OF_DEVICE_MEMORY = 0x7000_0003;
            ZE_RESULT_ERROR_MODULE_BUILD_FAILURE = 0x7000_0004;
            ZE_RESULT_ERROR_MODULE_LINK_FAILURE = 0x7000_0005;
            ZE_RESULT_ERROR_INSUFFICIENT_PERMISSIONS = 0x7001_0000;
            ZE_RESULT_ERROR_DEPENDENCY_UNAVAILABLE = 0x7002_0000;
            ZE_RESULT_ERROR_UNINITIALIZED = 0x7800_0001;
            ZE_RESULT_ERROR_UNSUPPORTED_FEATURE = 0x7800_0003;
            ZE_RESULT_ERROR_INVALID_ARGUMENT = 0x7800_0004;
            ZE_RESULT_ERROR_UNSUPPORTED_SIZE = 0x7800_0009;
            ZE_RESULT_ERROR_INVALID_NATIVE_BINARY = 0x7800_000f;
            ZE_RESULT_ERROR_INVALID_GLOBAL_NAME = 0x7800_0010;
            ZE_RESULT_ERROR_INVALID_KERNEL_NAME = 0x7800_0011;
            ZE_RESULT_ERROR_INVALID_GROUP_SIZE_DIMENSION = 0x7800_0013;
            ZE_RESULT_ERROR_INVALID_KERNEL_ARGUMENT_SIZE = 0x7800_0016;
            ZE_RESULT_ERROR_INVALID_MODULE_UNLINKED = 0x7800_0018;
            ZE_RESULT_ERROR_UNKNOWN = 0x7fff_fffe;
        }
        ze_structure_type_t {
            ZE_STRUCTURE_TYPE_DEVICE_COMPUTE_PROPERTIES = 0x4;
            ZE_STRUCTURE_TYPE_COMMAND_QUEUE_GROUP_PROPERTIES = 0x6;
            ZE_STRUCTURE_TYPE_DEVICE_MEMORY_PROPERTIES = 0x7;
            ZE_STRUCTURE_TYPE_DEVICE_MEMORY_ACCESS_PROPERTIES = 0x8;
            ZE_STRUCTURE_TYPE_CONTEXT_DESC = 0xd;
            ZE_STRUCTURE_TYPE_COMMAND_QUEUE_DESC = 0xe;
            ZE_STRUCTURE_TYPE_EVENT_POOL_DESC = 0x10;
            ZE_STRUCTURE_TYPE_EVENT_DESC = 0x11;
            ZE_STRUCTURE_TYPE_DEVICE_MEM_ALLOC_DESC = 0x15;
            ZE_STRUCTURE_TYPE_HOST_MEM_ALLOC_DESC = 0x16;
            ZE_STRUCTURE_TYPE_MODULE_DESC = 0x1b;
            ZE_STRUCTURE_TYPE_KERNEL_DESC = 0x1d;
            ZE_STRUCTURE_TYPE_KERNEL_PROPERTIES = 0x1e;
            ZE_STRUCTURE_TYPE_PHYSICAL_MEM_DESC = 0x20;
            ZE_STRUCTURE_TYPE_RELAXED_ALLOCATION_LIMITS_EXP_DESC = 0x2_0001;
            ZE_STRUCTURE_TYPE_DEVICE_PROPERTIES_1_2 = 0x2_0006;
        }
        u32 {
            ZE_INIT_FLAG_GPU_ONLY = 1;
            ZE_API_VERSION_1_2 = 0x1_0002;
            ZE_DEVICE_TYPE_GPU = 1;
            ZE_MEMORY_ACCESS_CAP_FLAG_RW = 1;
            ZE_MEMORY_ACCESS_ATTRIBUTE_READWRITE = 1;
            ZE_RELAXED_ALLOCATION_LIMITS_EXP_FLAG_MAX_SIZE = 1;
            ZE_COMMAND_QUEUE_GROUP_PROPERTY_FLAG_COMPUTE = 1;
            ZE_COMMAND_QUEUE_MODE_ASYNCHRONOUS = 2;
            ZE_COMMAND_QUEUE_PRIORITY_NORMAL = 0;
            ZE_EVENT_POOL_FLAG_HOST_VISIBLE = 1;
            ZE_EVENT_SCOPE_FLAG_HOST = 4;
            ZE_MODULE_FORMAT_IL_SPIRV = 0;
            ZE_MODULE_FORMAT_NATIVE = 1;
            ZE_KERNEL_INDIRECT_ACCESS_FLAG_HOST = 1;
            ZE_KERNEL_INDIRECT_ACCESS_FLAG_DEVICE = 2;
            ZE_KERNEL_INDIRECT_ACCESS_FLAG_SHARED = 4;
        }
    }
    structures {
        ze_device_uuid_t { id: [u8; 16], }
        ze_device_properties_t {
            stype: ze_structure_type_t,
            pNext: *mut c_void,
            r#type: u32,
            vendorId: u32,
            deviceId: u32,
            flags: u32,
            subdeviceId: u32,
            coreClockRate: u32,
            maxMemAllocSize: u64,
            maxHardwareContexts: u32,
            maxCommandQueuePriority: u32,
            numThreadsPerEU: u32,
            physicalEUSimdWidth: u32,
            numEUsPerSubslice: u32,
            numSubslicesPerSlice: u32,
            numSlices: u32,
            timerResolution: u64,
            timestampValidBits: u32,
            kernelTimestampValidBits: u32,
            uuid: ze_device_uuid_t,
            name: [c_char; 256],
        }
        ze_device_compute_properties_t {
            stype: ze_structure_type_t,
            pNext: *mut c_void,
            maxTotalGroupSize: u32,
            maxGroupSizeX: u32,
            maxGroupSizeY: u32,
            maxGroupSizeZ: u32,
            maxGroupCountX: u32,
            maxGroupCountY: u32,
            maxGroupCountZ: u32,
            maxSharedLocalMemory: u32,
            numSubGroupSizes: u32,
            subGroupSizes: [u32; 8],
        }
        ze_device_memory_properties_t {
            stype: ze_structure_type_t,
            pNext: *mut c_void,
            flags: u32,
            maxClockRate: u32,
            maxBusWidth: u32,
            totalSize: u64,
            name: [c_char; 256],
        }
        ze_device_memory_access_properties_t {
            stype: ze_structure_type_t,
            pNext: *mut c_void,
            hostAllocCapabilities: u32,
            deviceAllocCapabilities: u32,
            sharedSingleDeviceAllocCapabilities: u32,
            sharedCrossDeviceAllocCapabilities: u32,
            sharedSystemAllocCapabilities: u32,
        }
        ze_command_queue_group_properties_t {
            stype: ze_structure_type_t,
            pNext: *mut c_void,
            flags: u32,
            maxMemoryFillPatternSize: usize,
            numQueues: u32,
        }
        ze_context_desc_t { stype: ze_structure_type_t, pNext: *const c_void, flags: u32, }
        ze_command_queue_desc_t {
            stype: ze_structure_type_t,
            pNext: *const c_void,
            ordinal: u32,
            index: u32,
            flags: u32,
            mode: u32,
            priority: u32,
        }
        ze_event_pool_desc_t {
            stype: ze_structure_type_t,
            pNext: *const c_void,
            flags: u32,
            count: u32,
        }
        ze_event_desc_t {
            stype: ze_structure_type_t,
            pNext: *const c_void,
            index: u32,
            signal: u32,
            wait: u32,
        }
        ze_device_mem_alloc_desc_t {
            stype: ze_structure_type_t,
            pNext: *const c_void,
            flags: u32,
            ordinal: u32,
        }
        ze_host_mem_alloc_desc_t { stype: ze_structure_type_t, pNext: *const c_void, flags: u32, }
        ze_relaxed_allocation_limits_exp_desc_t {
            stype: ze_structure_type_t,
            pNext: *const c_void,
            flags: u32,
        }
        ze_physical_mem_desc_t {
            stype: ze_structure_type_t,
            pNext: *const c_void,
            flags: u32,
            size: usize,
        }
        ze_module_desc_t {
            stype: ze_structure_type_t,
            pNext: *const c_void,
            format: u32,
            inputSize: usize,
            pInputModule: *const u8,
            pBuildFlags: *const c_char,
            pConstants: *const c_void,
        }
        ze_kernel_desc_t {
            stype: ze_structure_type_t,
            pNext: *const c_void,
            flags: u32,
            pKernelName: *const c_char,
        }
        ze_kernel_properties_t {
            stype: ze_structure_type_t,
            pNext: *mut c_void,
            numKernelArgs: u32,
            requiredGroupSizeX: u32,
            requiredGroupSizeY: u32,
            requiredGroupSizeZ: u32,
            requiredNumSubGroups: u32,
            requiredSubgroupSize: u32,
            maxSubgroupSize: u32,
            maxNumSubgroups: u32,
            localMemSize: u32,
            privateMemSize: u32,
            spillMemSize: u32,
            uuid: [u8; 32],
        }
        ze_group_count_t { groupCountX: u32, groupCountY: u32, groupCountZ: u32, }
    }
    callbacks {}
    functions {
        zeInit(flags: ze_init_flags_t) -> ze_result_t;
        zeDriverGet(count: *mut u32, drivers: *mut ze_driver_handle_t) -> ze_result_t;
        zeDriverGetApiVersion(
            driver: ze_driver_handle_t, version: *mut ze_api_version_t,
        ) -> ze_result_t;

        zeDeviceGet(
            driver: ze_driver_handle_t, count: *mut u32, devices: *mut ze_device_handle_t,
        ) -> ze_result_t;
        zeDeviceGetProperties(
            device: ze_device_handle_t, properties: *mut ze_device_properties_t,
        ) -> ze_result_t;
        zeDeviceGetComputeProperties(
            device: ze_device_handle_t, properties: *mut ze_device_compute_properties_t,
        ) -> ze_result_t;
        zeDeviceGetMemoryProperties(
            device: ze_device_handle_t, count: *mut u32,
            properties: *mut ze_device_memory_properties_t,
        ) -> ze_result_t;
        zeDeviceGetMemoryAccessProperties(
            device: ze_device_handle_t, properties: *mut ze_device_memory_access_properties_t,
        ) -> ze_result_t;
        zeDeviceGetCommandQueueGroupProperties(
            device: ze_device_handle_t, count: *mut u32,
            properties: *mut ze_command_queue_group_properties_t,
        ) -> ze_result_t;
        zeDeviceCanAccessPeer(
            device: ze_device_handle_t, peer: ze_device_handle_t, can: *mut ze_bool_t,
        ) -> ze_result_t;
        zeDeviceGetGlobalTimestamps(
            device: ze_device_handle_t, on_host: *mut u64, on_device: *mut u64,
        ) -> ze_result_t;

        zeContextCreate(
            driver: ze_driver_handle_t, description: *const ze_context_desc_t,
            context: *mut ze_context_handle_t,
        ) -> ze_result_t;
        zeContextDestroy(context: ze_context_handle_t) -> ze_result_t;

        zeMemAllocDevice(
            context: ze_context_handle_t, on_device: *const ze_device_mem_alloc_desc_t,
            bytes: usize, alignment: usize, device: ze_device_handle_t, address: *mut *mut c_void,
        ) -> ze_result_t;
        zeMemAllocHost(
            context: ze_context_handle_t, on_host: *const ze_host_mem_alloc_desc_t,
            bytes: usize, alignment: usize, address: *mut *mut c_void,
        ) -> ze_result_t;
        zeMemAllocShared(
            context: ze_context_handle_t, on_device: *const ze_device_mem_alloc_desc_t,
            on_host: *const ze_host_mem_alloc_desc_t, bytes: usize, alignment: usize,
            device: ze_device_handle_t, address: *mut *mut c_void,
        ) -> ze_result_t;
        zeMemFree(context: ze_context_handle_t, address: *mut c_void) -> ze_result_t;

        zeVirtualMemQueryPageSize(
            context: ze_context_handle_t, device: ze_device_handle_t, bytes: usize, page: *mut usize,
        ) -> ze_result_t;
        zeVirtualMemReserve(
            context: ze_context_handle_t, hint: *const c_void, bytes: usize,
            address: *mut *mut c_void,
        ) -> ze_result_t;
        zeVirtualMemFree(
            context: ze_context_handle_t, address: *const c_void, bytes: usize,
        ) -> ze_result_t;
        zePhysicalMemCreate(
            context: ze_context_handle_t, device: ze_device_handle_t,
            description: *mut ze_physical_mem_desc_t, memory: *mut ze_physical_mem_handle_t,
        ) -> ze_result_t;
        zePhysicalMemDestroy(
            context: ze_context_handle_t, memory: ze_physical_mem_handle_t,
        ) -> ze_result_t;
        zeVirtualMemMap(
            context: ze_context_handle_t, address: *const c_void, bytes: usize,
            memory: ze_physical_mem_handle_t, offset: usize, access: ze_memory_access_attribute_t,
        ) -> ze_result_t;
        zeVirtualMemUnmap(
            context: ze_context_handle_t, address: *const c_void, bytes: usize,
        ) -> ze_result_t;

        zeEventPoolCreate(
            context: ze_context_handle_t, description: *const ze_event_pool_desc_t, count: u32,
            devices: *mut ze_device_handle_t, pool: *mut ze_event_pool_handle_t,
        ) -> ze_result_t;
        zeEventPoolDestroy(pool: ze_event_pool_handle_t) -> ze_result_t;
        zeEventCreate(
            pool: ze_event_pool_handle_t, description: *const ze_event_desc_t,
            event: *mut ze_event_handle_t,
        ) -> ze_result_t;
        zeEventDestroy(event: ze_event_handle_t) -> ze_result_t;
        zeEventHostReset(event: ze_event_handle_t) -> ze_result_t;
        zeEventQueryStatus(event: ze_event_handle_t) -> ze_result_t;
        zeEventHostSynchronize(event: ze_event_handle_t, nanoseconds: u64) -> ze_result_t;

        zeCommandListCreateImmediate(
            context: ze_context_handle_t, device: ze_device_handle_t,
            description: *const ze_command_queue_desc_t, list: *mut ze_command_list_handle_t,
        ) -> ze_result_t;
        zeCommandListDestroy(list: ze_command_list_handle_t) -> ze_result_t;
        zeCommandListAppendMemoryCopy(
            list: ze_command_list_handle_t, to: *mut c_void, from: *const c_void, bytes: usize,
            completion: ze_event_handle_t, count: u32, after: *mut ze_event_handle_t,
        ) -> ze_result_t;
        zeCommandListAppendMemoryFill(
            list: ze_command_list_handle_t, to: *mut c_void,
            pattern: *const c_void, pattern_bytes: usize, bytes: usize,
            completion: ze_event_handle_t, count: u32, after: *mut ze_event_handle_t,
        ) -> ze_result_t;
        zeCommandListAppendLaunchKernel(
            list: ze_command_list_handle_t, kernel: ze_kernel_handle_t,
            teams: *const ze_group_count_t,
            completion: ze_event_handle_t, count: u32, after: *mut ze_event_handle_t,
        ) -> ze_result_t;
        zeCommandListAppendWriteGlobalTimestamp(
            list: ze_command_list_handle_t, to: *mut u64,
            completion: ze_event_handle_t, count: u32, after: *mut ze_event_handle_t,
        ) -> ze_result_t;

        zeModuleCreate(
            context: ze_context_handle_t, device: ze_device_handle_t,
            description: *const ze_module_desc_t, module: *mut ze_module_handle_t,
            log: *mut ze_module_build_log_handle_t,
        ) -> ze_result_t;
        zeModuleDestroy(module: ze_module_handle_t) -> ze_result_t;
        zeModuleBuildLogGetString(
            log: ze_module_build_log_handle_t, bytes: *mut usize, text: *mut c_char,
        ) -> ze_result_t;
        zeModuleBuildLogDestroy(log: ze_module_build_log_handle_t) -> ze_result_t;
        zeModuleGetNativeBinary(
            module: ze_module_handle_t, bytes: *mut usize, code: *mut u8,
        ) -> ze_result_t;
        zeModuleGetGlobalPointer(
            module: ze_module_handle_t, name: *const c_char, bytes: *mut usize,
            address: *mut *mut c_void,
        ) -> ze_result_t;

        zeKernelCreate(
            module: ze_module_handle_t, description: *const ze_kernel_desc_t,
            kernel: *mut ze_kernel_handle_t,
        ) -> ze_result_t;
        zeKernelDestroy(kernel: ze_kernel_handle_t) -> ze_result_t;
        zeKernelGetProperties(
            kernel: ze_kernel_handle_t, properties: *mut ze_kernel_properties_t,
        ) -> ze_result_t;
        zeKernelSetIndirectAccess(
            kernel: ze_kernel_handle_t, kinds: ze_kernel_indirect_access_flags_t,
        ) -> ze_result_t;
        zeKernelSetGroupSize(kernel: ze_kernel_handle_t, x: u32, y: u32, z: u32) -> ze_result_t;
        zeKernelSetArgumentValue(
            kernel: ze_kernel_handle_t, index: u32, bytes: usize, value: *const c_void,
        ) -> ze_result_t;
    }
    optional {}
}

/// A structure of this `kind`, with the given fields and zeros in the rest.
macro_rules! tagged {
    ($structure:ident, $kind:ident $(, $field:ident: $value:expr)* $(,)?) => {
        $structure { stype: $kind, $($field: $value,)* ..Default::default() }
    };
}
pub(crate) use tagged;
