//! The parts of `hsa.h` and `hsa_ext_amd.h` that we use.

#![allow(non_camel_case_types, non_snake_case)]

use std::ffi::{c_char, c_int, c_void};

ferry_plugin_common::driver_interface! {
    types {
        hsa_status_t = u32;
        hsa_system_info_t = u32;
        hsa_agent_info_t = u32;
        hsa_device_type_t = u32;
        hsa_isa_info_t = u32;
        hsa_signal_value_t = i64;
        hsa_signal_condition_t = u32;
        hsa_wait_state_t = u32;
        hsa_queue_type32_t = u32;
        hsa_profile_t = u32;
        hsa_default_float_rounding_mode_t = u32;
        hsa_executable_symbol_info_t = u32;
        hsa_symbol_kind_t = u32;
        hsa_access_permission_t = u32;
        hsa_amd_segment_t = u32;
        hsa_amd_memory_pool_info_t = u32;
        hsa_amd_agent_memory_pool_info_t = u32;
        hsa_amd_memory_pool_access_t = u32;
        hsa_amd_memory_type_t = u32;
        hsa_amd_pointer_type_t = u32;
        hsa_amd_sdma_engine_id_t = u32;
        hsa_amd_event_type_t = u32;
    }
    constants {
        hsa_status_t {
            HSA_STATUS_SUCCESS = 0;
            HSA_STATUS_ERROR_MEMORY_APERTURE_VIOLATION = 41;
            HSA_STATUS_ERROR_ILLEGAL_INSTRUCTION = 42;
            HSA_STATUS_ERROR_MEMORY_FAULT = 43;
            HSA_STATUS_ERROR_OUT_OF_REGISTERS = 45;
            HSA_STATUS_ERROR = 0x1000;
            HSA_STATUS_ERROR_INVALID_ARGUMENT = 0x1001;
            HSA_STATUS_ERROR_INVALID_ALLOCATION = 0x1003;
            HSA_STATUS_ERROR_OUT_OF_RESOURCES = 0x1008;
            HSA_STATUS_ERROR_NOT_INITIALIZED = 0x100b;
            HSA_STATUS_ERROR_INVALID_SYMBOL_NAME = 0x1013;
            HSA_STATUS_ERROR_EXCEPTION = 0x1016;
        }
        hsa_system_info_t {
            HSA_SYSTEM_INFO_TIMESTAMP = 2;
            HSA_SYSTEM_INFO_TIMESTAMP_FREQUENCY = 3;
            HSA_AMD_SYSTEM_INFO_VIRTUAL_MEM_API_SUPPORTED = 0x205;
        }
        hsa_agent_info_t {
            HSA_AGENT_INFO_WAVEFRONT_SIZE = 6;
            HSA_AGENT_INFO_WORKGROUP_MAX_SIZE = 8;
            HSA_AGENT_INFO_QUEUES_MAX = 12;
            HSA_AGENT_INFO_QUEUE_MIN_SIZE = 13;
            HSA_AGENT_INFO_QUEUE_MAX_SIZE = 14;
            HSA_AGENT_INFO_NODE = 16;
            HSA_AGENT_INFO_DEVICE = 17;
            HSA_AMD_AGENT_INFO_COMPUTE_UNIT_COUNT = 0xa002;
            HSA_AMD_AGENT_INFO_PRODUCT_NAME = 0xa009;
            HSA_AMD_AGENT_INFO_MAX_WAVES_PER_CU = 0xa00a;
            HSA_AMD_AGENT_INFO_UUID = 0xa011;
            HSA_AMD_AGENT_INFO_TIMESTAMP_FREQUENCY = 0xa016;
            HSA_AMD_AGENT_INFO_NEAREST_CPU = 0xa113;
        }
        hsa_device_type_t {
            HSA_DEVICE_TYPE_CPU = 0;
            HSA_DEVICE_TYPE_GPU = 1;
        }
        hsa_isa_info_t {
            HSA_ISA_INFO_NAME_LENGTH = 0;
            HSA_ISA_INFO_NAME = 1;
        }
        hsa_amd_memory_pool_info_t {
            HSA_AMD_MEMORY_POOL_INFO_SEGMENT = 0;
            HSA_AMD_MEMORY_POOL_INFO_GLOBAL_FLAGS = 1;
            HSA_AMD_MEMORY_POOL_INFO_SIZE = 2;
            HSA_AMD_MEMORY_POOL_INFO_RUNTIME_ALLOC_ALLOWED = 5;
            HSA_AMD_MEMORY_POOL_INFO_RUNTIME_ALLOC_REC_GRANULE = 18;
        }
        u16 {
            HSA_PACKET_TYPE_KERNEL_DISPATCH = 2;
            HSA_PACKET_TYPE_BARRIER_AND = 3;
            HSA_PACKET_HEADER_TYPE = 0;
            HSA_PACKET_HEADER_BARRIER = 8;
            HSA_PACKET_HEADER_SCACQUIRE_FENCE_SCOPE = 9;
            HSA_PACKET_HEADER_SCRELEASE_FENCE_SCOPE = 11;
            HSA_FENCE_SCOPE_SYSTEM = 2;
            HSA_KERNEL_DISPATCH_PACKET_SETUP_DIMENSIONS = 0;
        }
        u32 {
            HSA_AMD_SEGMENT_GLOBAL = 0;
            HSA_AMD_SEGMENT_GROUP = 3;
            HSA_AMD_MEMORY_POOL_GLOBAL_FLAG_KERNARG_INIT = 1;
            HSA_AMD_MEMORY_POOL_GLOBAL_FLAG_FINE_GRAINED = 2;
            HSA_AMD_MEMORY_POOL_GLOBAL_FLAG_COARSE_GRAINED = 4;
            HSA_AMD_AGENT_MEMORY_POOL_INFO_ACCESS = 0;
            HSA_AMD_MEMORY_POOL_ACCESS_NEVER_ALLOWED = 0;
            HSA_ACCESS_PERMISSION_RW = 3;
            MEMORY_TYPE_PINNED = 1;
            HSA_EXT_POINTER_TYPE_UNKNOWN = 0;
            HSA_EXT_POINTER_TYPE_HSA = 1;

            HSA_SIGNAL_CONDITION_LT = 2;
            HSA_WAIT_STATE_BLOCKED = 0;
            HSA_WAIT_STATE_ACTIVE = 1;
            HSA_QUEUE_TYPE_MULTI = 0;

            HSA_PROFILE_FULL = 1;
            HSA_DEFAULT_FLOAT_ROUNDING_MODE_DEFAULT = 0;
            HSA_EXECUTABLE_SYMBOL_INFO_TYPE = 0;
            HSA_EXECUTABLE_SYMBOL_INFO_VARIABLE_SIZE = 9;
            HSA_EXECUTABLE_SYMBOL_INFO_VARIABLE_ADDRESS = 21;
            HSA_EXECUTABLE_SYMBOL_INFO_KERNEL_OBJECT = 22;
            HSA_SYMBOL_KIND_VARIABLE = 0;

            HSA_AMD_GPU_MEMORY_FAULT_EVENT = 0;
            HSA_AMD_GPU_HW_EXCEPTION_EVENT = 1;
            HSA_AMD_MEMORY_FAULT_READ_ONLY = 1 << 1;
            HSA_AMD_MEMORY_FAULT_NX = 1 << 2;
            HSA_AMD_MEMORY_FAULT_DRAMECC = 1 << 4;
            HSA_AMD_MEMORY_FAULT_IMPRECISE = 1 << 5;
            HSA_AMD_MEMORY_FAULT_SRAMECC = 1 << 6;
            HSA_AMD_MEMORY_FAULT_HANG = 1 << 31;
        }
    }
    structures {
        hsa_agent_t { handle: u64, }
        hsa_isa_t { handle: u64, }
        hsa_signal_t { handle: u64, }
        hsa_code_object_reader_t { handle: u64, }
        hsa_loaded_code_object_t { handle: u64, }
        hsa_executable_t { handle: u64, }
        hsa_executable_symbol_t { handle: u64, }
        hsa_amd_memory_pool_t { handle: u64, }
        hsa_amd_vmem_alloc_handle_t { handle: u64, }
        hsa_queue_t {
            r#type: hsa_queue_type32_t,
            features: u32,
            base_address: *mut c_void,
            doorbell_signal: hsa_signal_t,
            size: u32,
            reserved1: u32,
            id: u64,
        }
        hsa_kernel_dispatch_packet_t {
            header: u16,
            setup: u16,
            workgroup_size_x: u16,
            workgroup_size_y: u16,
            workgroup_size_z: u16,
            reserved0: u16,
            grid_size_x: u32,
            grid_size_y: u32,
            grid_size_z: u32,
            private_segment_size: u32,
            group_segment_size: u32,
            kernel_object: u64,
            kernarg_address: *mut c_void,
            reserved2: u64,
            completion_signal: hsa_signal_t,
        }
        hsa_barrier_and_packet_t {
            header: u16,
            reserved0: u16,
            reserved1: u32,
            dep_signal: [hsa_signal_t; 5],
            reserved2: u64,
            completion_signal: hsa_signal_t,
        }
        hsa_amd_profiling_dispatch_time_t { start: u64, end: u64, }
        hsa_amd_memory_access_desc_t {
            permissions: hsa_access_permission_t,
            agent_handle: hsa_agent_t,
        }
        hsa_amd_pointer_info_t {
            size: u32,
            r#type: hsa_amd_pointer_type_t,
            agentBaseAddress: *mut c_void,
            hostBaseAddress: *mut c_void,
            sizeInBytes: usize,
            userData: *mut c_void,
            agentOwner: hsa_agent_t,
            global_flags: u32,
        }
        hsa_amd_gpu_memory_fault_info_t {
            agent: hsa_agent_t,
            virtual_address: u64,
            fault_reason_mask: u32,
        }
        // Its second field stands for a union, whose every member starts with the agent.
        hsa_amd_event_t {
            event_type: hsa_amd_event_type_t,
            memory_fault: hsa_amd_gpu_memory_fault_info_t,
        }
    }
    callbacks {
        agent_visitor(hsa_agent_t, *mut c_void) -> hsa_status_t;
        isa_visitor(hsa_isa_t, *mut c_void) -> hsa_status_t;
        pool_visitor(hsa_amd_memory_pool_t, *mut c_void) -> hsa_status_t;
        queue_error_handler(hsa_status_t, *mut hsa_queue_t, *mut c_void);
        list_allocator(usize) -> *mut c_void;
        hsa_amd_system_event_callback_t(*const hsa_amd_event_t, *mut c_void) -> hsa_status_t;
    }
    functions {
        hsa_init() -> hsa_status_t;
        hsa_shut_down() -> hsa_status_t;
        hsa_status_string(status: hsa_status_t, text: *mut *const c_char) -> hsa_status_t;
        hsa_system_get_info(attribute: hsa_system_info_t, value: *mut c_void) -> hsa_status_t;
        hsa_amd_register_system_event_handler(
            handler: hsa_amd_system_event_callback_t, data: *mut c_void,
        ) -> hsa_status_t;

        hsa_iterate_agents(visit: agent_visitor, data: *mut c_void) -> hsa_status_t;
        hsa_agent_get_info(
            agent: hsa_agent_t, attribute: hsa_agent_info_t, value: *mut c_void,
        ) -> hsa_status_t;
        hsa_agent_iterate_isas(
            agent: hsa_agent_t, visit: isa_visitor, data: *mut c_void,
        ) -> hsa_status_t;
        hsa_isa_get_info_alt(
            isa: hsa_isa_t, attribute: hsa_isa_info_t, value: *mut c_void,
        ) -> hsa_status_t;

        hsa_amd_agent_iterate_memory_pools(
            agent: hsa_agent_t, visit: pool_visitor, data: *mut c_void,
        ) -> hsa_status_t;
        hsa_amd_memory_pool_get_info(
            pool: hsa_amd_memory_pool_t, attribute: hsa_amd_memory_pool_info_t, value: *mut c_void,
        ) -> hsa_status_t;
        hsa_amd_agent_memory_pool_get_info(
            agent: hsa_agent_t, pool: hsa_amd_memory_pool_t,
            attribute: hsa_amd_agent_memory_pool_info_t, value: *mut c_void,
        ) -> hsa_status_t;
        hsa_amd_memory_pool_allocate(
            pool: hsa_amd_memory_pool_t, bytes: usize, flags: u32, address: *mut *mut c_void,
        ) -> hsa_status_t;
        hsa_amd_memory_pool_free(address: *mut c_void) -> hsa_status_t;
        hsa_amd_agents_allow_access(
            count: u32, agents: *const hsa_agent_t, flags: *const u32, address: *const c_void,
        ) -> hsa_status_t;
        hsa_amd_memory_lock(
            host: *mut c_void, bytes: usize, agents: *mut hsa_agent_t, count: c_int,
            device: *mut *mut c_void,
        ) -> hsa_status_t;
        hsa_amd_memory_unlock(host: *mut c_void) -> hsa_status_t;
        hsa_amd_pointer_info(
            address: *const c_void, info: *mut hsa_amd_pointer_info_t, allocate: list_allocator,
            count: *mut u32, agents: *mut *mut hsa_agent_t,
        ) -> hsa_status_t;
        hsa_amd_memory_async_copy(
            to: *mut c_void, to_agent: hsa_agent_t, from: *const c_void, from_agent: hsa_agent_t,
            bytes: usize, count: u32, after: *const hsa_signal_t, completion: hsa_signal_t,
        ) -> hsa_status_t;

        hsa_signal_create(
            value: hsa_signal_value_t, count: u32, consumers: *const hsa_agent_t,
            signal: *mut hsa_signal_t,
        ) -> hsa_status_t;
        hsa_signal_destroy(signal: hsa_signal_t) -> hsa_status_t;
        hsa_signal_load_scacquire(signal: hsa_signal_t) -> hsa_signal_value_t;
        hsa_signal_silent_store_relaxed(signal: hsa_signal_t, value: hsa_signal_value_t);
        hsa_signal_store_screlease(signal: hsa_signal_t, value: hsa_signal_value_t);
        hsa_signal_wait_scacquire(
            signal: hsa_signal_t, condition: hsa_signal_condition_t, value: hsa_signal_value_t,
            ticks: u64, state: hsa_wait_state_t,
        ) -> hsa_signal_value_t;

        hsa_queue_create(
            agent: hsa_agent_t, packets: u32, kind: hsa_queue_type32_t,
            on_error: queue_error_handler, data: *mut c_void,
            private_bytes: u32, group_bytes: u32, queue: *mut *mut hsa_queue_t,
        ) -> hsa_status_t;
        hsa_queue_destroy(queue: *mut hsa_queue_t) -> hsa_status_t;
        hsa_queue_add_write_index_relaxed(queue: *const hsa_queue_t, count: u64) -> u64;
        hsa_queue_load_read_index_scacquire(queue: *const hsa_queue_t) -> u64;
        hsa_amd_profiling_set_profiler_enabled(queue: *mut hsa_queue_t, on: c_int) -> hsa_status_t;
        hsa_amd_profiling_get_dispatch_time(
            agent: hsa_agent_t, signal: hsa_signal_t, time: *mut hsa_amd_profiling_dispatch_time_t,
        ) -> hsa_status_t;

        hsa_code_object_reader_create_from_memory(
            code: *const c_void, bytes: usize, reader: *mut hsa_code_object_reader_t,
        ) -> hsa_status_t;
        hsa_code_object_reader_destroy(reader: hsa_code_object_reader_t) -> hsa_status_t;
        hsa_executable_create_alt(
            profile: hsa_profile_t, rounding: hsa_default_float_rounding_mode_t,
            options: *const c_char, executable: *mut hsa_executable_t,
        ) -> hsa_status_t;
        hsa_executable_load_agent_code_object(
            executable: hsa_executable_t, agent: hsa_agent_t, reader: hsa_code_object_reader_t,
            options: *const c_char, loaded: *mut hsa_loaded_code_object_t,
        ) -> hsa_status_t;
        hsa_executable_freeze(executable: hsa_executable_t, options: *const c_char) -> hsa_status_t;
        hsa_executable_destroy(executable: hsa_executable_t) -> hsa_status_t;
        hsa_executable_get_symbol_by_name(
            executable: hsa_executable_t, name: *const c_char, agent: *const hsa_agent_t,
            symbol: *mut hsa_executable_symbol_t,
        ) -> hsa_status_t;
        hsa_executable_symbol_get_info(
            symbol: hsa_executable_symbol_t, attribute: hsa_executable_symbol_info_t,
            value: *mut c_void,
        ) -> hsa_status_t;
    }
    optional {
        hsa_amd_memory_copy_engine_status(
            to_agent: hsa_agent_t, from_agent: hsa_agent_t, free_engines: *mut u32,
        ) -> hsa_status_t;
        hsa_amd_memory_async_copy_on_engine(
            to: *mut c_void, to_agent: hsa_agent_t, from: *const c_void, from_agent: hsa_agent_t,
            bytes: usize, count: u32, after: *const hsa_signal_t, completion: hsa_signal_t,
            engine: hsa_amd_sdma_engine_id_t, force: bool,
        ) -> hsa_status_t;

        hsa_amd_vmem_address_reserve(
            address: *mut *mut c_void, bytes: usize, hint: u64, flags: u64,
        ) -> hsa_status_t;
        hsa_amd_vmem_address_free(address: *mut c_void, bytes: usize) -> hsa_status_t;
        hsa_amd_vmem_handle_create(
            pool: hsa_amd_memory_pool_t, bytes: usize, kind: hsa_amd_memory_type_t, flags: u64,
            memory: *mut hsa_amd_vmem_alloc_handle_t,
        ) -> hsa_status_t;
        hsa_amd_vmem_handle_release(memory: hsa_amd_vmem_alloc_handle_t) -> hsa_status_t;
        hsa_amd_vmem_map(
            address: *mut c_void, bytes: usize, offset: usize,
            memory: hsa_amd_vmem_alloc_handle_t, flags: u64,
        ) -> hsa_status_t;
        hsa_amd_vmem_unmap(address: *mut c_void, bytes: usize) -> hsa_status_t;
        hsa_amd_vmem_set_access(
            address: *mut c_void, bytes: usize,
            access: *const hsa_amd_memory_access_desc_t, count: usize,
        ) -> hsa_status_t;
    }
}
