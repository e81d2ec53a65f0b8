//! Whether a device still works. The runtime reports faults here, from a thread of its own.

use std::ffi::c_void;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, Mutex, OnceLock, Weak};

use ferry_plugin::{DeviceAddr, Error, Result};
use ferry_plugin_common::faults::{CHECK_THE_MAPS, FIND_THE_LINE, fault};
use ferry_plugin_common::lock;

use crate::api::*;

static STARTED: Mutex<Vec<Weak<Health>>> = Mutex::new(Vec::new());

pub struct Health {
    agent: hsa_agent_t,
    /// The first, after which nothing on the device can be trusted to finish.
    failure: OnceLock<Error>,
    /// Operations that have been submitted and not yet let go.
    unfinished: AtomicUsize,
}

/// Counts as an unfinished operation until it is dropped.
pub struct Busy(Arc<Health>);

impl Health {
    pub fn new(agent: hsa_agent_t) -> Arc<Self> {
        let health = Arc::new(Self { agent, failure: OnceLock::new(), unfinished: 0.into() });
        let mut started = lock(&STARTED);
        started.retain(|other| other.strong_count() > 0);
        started.push(Arc::downgrade(&health));
        health
    }

    #[inline]
    pub fn check(&self) -> Result<()> {
        self.failure.get().map_or(Ok(()), |error| Err(error.clone()))
    }

    pub fn busy(self: &Arc<Self>) -> Busy {
        self.unfinished.fetch_add(1, Ordering::SeqCst);
        Busy(Arc::clone(self))
    }

    fn fail(&self, error: Error) {
        self.failure.get_or_init(|| error);
    }
}

impl Drop for Busy {
    fn drop(&mut self) {
        self.0.unfinished.fetch_sub(1, Ordering::SeqCst);
    }
}

/// # Safety
/// `health` points to a live [`Health`].
pub unsafe extern "C" fn on_queue_error(
    status: hsa_status_t,
    _queue: *mut hsa_queue_t,
    health: *mut c_void,
) {
    let error = match status {
        HSA_STATUS_ERROR_EXCEPTION => fault("trapped", FIND_THE_LINE),
        HSA_STATUS_ERROR_ILLEGAL_INSTRUCTION => fault("ran an illegal instruction", FIND_THE_LINE),
        HSA_STATUS_ERROR_MEMORY_APERTURE_VIOLATION | HSA_STATUS_ERROR_MEMORY_FAULT => {
            fault("touched invalid memory", CHECK_THE_MAPS)
        }
        HSA_STATUS_ERROR_OUT_OF_RESOURCES => fault(
            "found no device memory for the stacks of its threads",
            "lower LIBOMPTARGET_STACK_SIZE, or keep less data on the device",
        ),
        HSA_STATUS_ERROR_OUT_OF_REGISTERS => fault(
            "needs more registers than a team of its size can have",
            "use fewer threads in each team, with a `thread_limit` clause",
        ),
        _ => fault(&format!("stopped its queue with HSA status {status:#x}"), FIND_THE_LINE),
    };
    // SAFETY: the caller's promise.
    unsafe { &*health.cast::<Health>() }.fail(error);
}

/// Claims a fault only if we have work on that GPU. Otherwise it is another library's, which would
/// wait for ever unless the runtime went on to end the process.
///
/// # Safety
/// `event` points to an event.
pub unsafe extern "C" fn on_system_event(
    event: *const hsa_amd_event_t,
    _data: *mut c_void,
) -> hsa_status_t {
    // SAFETY: the caller's promise, and only the fields that each type of event has are read.
    let (agent, error) = unsafe {
        match (*event).event_type {
            HSA_AMD_GPU_MEMORY_FAULT_EVENT => {
                ((*event).memory_fault.agent, memory_fault((*event).memory_fault))
            }
            HSA_AMD_GPU_HW_EXCEPTION_EVENT => ((*event).memory_fault.agent, reset()),
            _ => return HSA_STATUS_ERROR,
        }
    };
    let mut status = HSA_STATUS_ERROR;
    let started = lock(&STARTED);
    for health in started.iter().filter_map(Weak::upgrade) {
        if health.agent.handle == agent.handle {
            // Counted first, as the waiting thread lets its work go once it sees the failure.
            if health.unfinished.load(Ordering::SeqCst) > 0 || health.check().is_err() {
                status = HSA_STATUS_SUCCESS;
            }
            health.fail(error.clone());
        }
    }
    status
}

fn memory_fault(info: hsa_amd_gpu_memory_fault_info_t) -> Error {
    let because = |reasons: u32| info.fault_reason_mask & reasons != 0;
    if because(HSA_AMD_MEMORY_FAULT_HANG) {
        return reset();
    }
    let (what, help) = if because(HSA_AMD_MEMORY_FAULT_DRAMECC | HSA_AMD_MEMORY_FAULT_SRAMECC) {
        ("met a memory error that ECC cannot correct", "the GPU is failing; see `dmesg`")
    } else if because(HSA_AMD_MEMORY_FAULT_READ_ONLY) {
        ("wrote to read-only memory", FIND_THE_LINE)
    } else if because(HSA_AMD_MEMORY_FAULT_NX) {
        ("jumped to an invalid address", FIND_THE_LINE)
    } else {
        ("touched invalid memory", CHECK_THE_MAPS)
    };
    let mut error = fault(what, help);
    if let Error::Fault(fault) = &mut error
        && !because(HSA_AMD_MEMORY_FAULT_IMPRECISE)
    {
        fault.address = Some(DeviceAddr(info.virtual_address));
        fault.details.insert(0, "note: the driver names only the page that was touched".to_owned());
    }
    error
}

fn reset() -> Error {
    fault("was running when the GPU hung or was reset", "`dmesg` has the driver's reason")
}
