//! The runtime's state, and what every call goes through.

mod agents;
mod executables;
mod memory;
mod packets;
mod queues;
mod signals;

use std::collections::BTreeMap;
use std::ffi::{c_char, c_void};
use std::process;
use std::ptr;
use std::sync::{LazyLock, Mutex, MutexGuard, Once};

use ferry_plugin::Timestamp;
use ferry_plugin_amdgpu::api::*;
use ferry_stand_in::calls::{List, Name, Out, Outcome};
use ferry_stand_in::control::{self, Live};
use ferry_stand_in::{Graph, Handles, Memory, VirtualMemory, require};

use self::agents::Card;
use self::executables::{Executable, Reader, Symbol};
use self::memory::Region;
use self::queues::Queue;
use self::signals::{Signal, Submission};

/// The clock neither counts nanoseconds nor starts with the host's, so each conversion shows.
const TICKS_PER_SECOND: u64 = 100_000_000;
const FIRST_TICK: u64 = 1 << 50;

const HSA_STATUS_ERROR_FATAL: u32 = 0x1026;

#[derive(Default)]
pub struct Runtime {
    references: Vec<Live>,
    process: u32,
    /// The thread that is ending the process, once the real library's statics would be gone. Other
    /// threads cannot help racing with that.
    destroyed_by: Option<libc::pthread_t>,
    pub handlers: Vec<(hsa_amd_system_event_callback_t, usize)>,
    pub cards: Vec<Card>,
    pub memory: Memory,
    pub regions: BTreeMap<usize, Region>,
    pub virtual_memory: VirtualMemory,
    /// The GPUs that have access to each mapping, by its start.
    pub mapped_for: BTreeMap<usize, Vec<usize>>,
    pub signals: Handles<Signal>,
    /// By address.
    pub queues: BTreeMap<usize, Queue>,
    pub work: Graph<Submission>,
    pub readers: Handles<Reader>,
    pub executables: Handles<Executable>,
    pub symbols: Handles<Symbol>,
}

pub fn is_old() -> bool {
    ferry_settings::read("STAND_IN_ROCM").unwrap_or(6u32) < 6
}

pub fn ticks() -> u64 {
    FIRST_TICK + Timestamp::now().0 / (1_000_000_000 / TICKS_PER_SECOND)
}

pub fn pointer<T>(address: usize) -> *mut T {
    ptr::with_exposed_provenance_mut(address)
}

fn lock() -> MutexGuard<'static, Runtime> {
    static RUNTIME: LazyLock<Mutex<Runtime>> = LazyLock::new(Mutex::default);
    ferry_os::lock(&RUNTIME)
}

fn run<T>(function: &str, body: impl FnOnce(&mut Runtime) -> Outcome<T>) -> Result<T, u32> {
    let mut runtime = lock();
    let outcome = runtime.admit(function).and_then(|()| body(&mut runtime));
    outcome.map_err(|refusal| refusal.status(function, HSA_STATUS_ERROR_FATAL))
}

pub fn call(function: &str, body: impl FnOnce(&mut Runtime) -> Outcome) -> u32 {
    control::enter(function).or_else(|| run(function, body).err()).unwrap_or(HSA_STATUS_SUCCESS)
}

pub fn call_for_value<T: Default>(
    function: &str,
    body: impl FnOnce(&mut Runtime) -> Outcome<T>,
) -> T {
    run(function, body).unwrap_or_default()
}

impl Runtime {
    fn admit(&self, function: &str) -> Outcome {
        require!(
            self.destroyed_by != Some(this_thread()),
            "the library's static destructors have run"
        );
        if function != "hsa_init" {
            require!(!self.references.is_empty(), "the runtime has not been started");
            require!(self.process == process::id(), "the runtime is that of the parent process");
        }
        Ok(())
    }
}

extern "C" fn destroy_statics() {
    lock().destroyed_by = Some(this_thread());
}

fn this_thread() -> libc::pthread_t {
    // SAFETY: it has no preconditions.
    unsafe { libc::pthread_self() }
}

entry_points! {
    fn hsa_init(runtime) {
        static REGISTERED: Once = Once::new();
        // SAFETY: the handler is in this library, which the C library tracks.
        REGISTERED.call_once(|| assert_eq!(unsafe { libc::atexit(destroy_statics) }, 0));
        if runtime.references.is_empty() {
            (runtime.cards, runtime.process) = (Card::from_environment(), process::id());
        }
        runtime.references.push(Live::default());
        Ok(())
    }

    fn hsa_shut_down(runtime) {
        if runtime.references.len() == 1 {
            require!(runtime.work.notes().next().is_none(), "work has not finished");
            runtime.handlers.clear();
        }
        runtime.references.pop();
        Ok(())
    }

    fn hsa_status_string(_, _status: u32, out: Out<*const c_char>) {
        out.set(c"HSA_STATUS_ERROR: says the stand-in".as_ptr())
    }

    fn hsa_system_get_info(_, attribute: u32, out: Out<()>) {
        match attribute {
            HSA_SYSTEM_INFO_TIMESTAMP => out.put(ticks()),
            HSA_SYSTEM_INFO_TIMESTAMP_FREQUENCY => out.put(TICKS_PER_SECOND),
            HSA_AMD_SYSTEM_INFO_VIRTUAL_MEM_API_SUPPORTED if !is_old() => out.put(true),
            _ => Err(HSA_STATUS_ERROR_INVALID_ARGUMENT.into()),
        }
    }

    fn hsa_amd_register_system_event_handler(
        runtime, handler: hsa_amd_system_event_callback_t, data: *mut c_void,
    ) {
        runtime.handlers.push((handler, data.expose_provenance()));
        Ok(())
    }
}
