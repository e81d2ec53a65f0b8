//! What we need of libomp. It is looked up rather than linked, so the program's own copy serves.

use std::cell::Cell;
use std::ffi::{CStr, c_int, c_void};
use std::sync::LazyLock;
use std::{mem, ptr};

use ferry_runtime::abi::source::Ident;

use crate::ending;

/// `OMP_TARGET_OFFLOAD`.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Policy {
    Disabled,
    Default,
    Mandatory,
}

/// `kmp_depend_info_t`, which an `omp_depend_t` points at.
#[derive(Clone, Copy)]
#[repr(C)]
pub struct Dependence([usize; 3]);

/// The start of `kmp_task_t`, and room for the rest.
#[repr(C)]
struct Task {
    shareds: *mut c_void,
    rest: [usize; 4],
}

type Entry = unsafe extern "C" fn(i32, *mut Task) -> i32;
type IdentPointer = *const Ident;
type List = *const Dependence;

macro_rules! imports {
    ($($field:ident: $symbol:literal fn($($parameter:ty),*) $(-> $result:ty)?;)*) => {
        struct Imports {
            $($field: Option<unsafe extern "C" fn($($parameter),*) $(-> $result)?>,)*
        }

        static IMPORTS: LazyLock<Imports> = LazyLock::new(|| Imports {
            // SAFETY: libomp defines the symbol with this signature, and null stands for `None`.
            $($field: unsafe {
                mem::transmute::<*mut c_void, Option<unsafe extern "C" fn($($parameter),*) $(-> $result)?>>(
                    find($symbol),
                )
            },)*
        });
    };
}

imports! {
    policy: c"__kmpc_get_target_offload" fn() -> c_int;
    default_device: c"omp_get_default_device" fn() -> c_int;
    thread: c"__kmpc_global_thread_num" fn(IdentPointer) -> i32;
    has_task_team: c"__kmpc_omp_has_task_team" fn(i32) -> bool;
    async_handle: c"__kmpc_omp_get_target_async_handle_ptr" fn(i32) -> *mut *mut c_void;
    wait_for: c"__kmpc_omp_wait_deps" fn(IdentPointer, i32, i32, List, i32, List);
    new_task: c"__kmpc_omp_target_task_alloc" fn(IdentPointer, i32, i32, usize, usize, Entry, i64) -> *mut Task;
    start_task: c"__kmpc_omp_task_with_deps" fn(IdentPointer, i32, *mut Task, i32, List, i32, List) -> i32;
}

/// The address of a symbol of libomp, or null.
pub fn find(symbol: &CStr) -> *mut c_void {
    // A library that is opened with `RTLD_LOCAL` keeps its libomp out of the global scope.
    let loaded = [c"libomp.so.5", c"libomp.so", c"libiomp5.so"].into_iter().map(|name| {
        // SAFETY: with `RTLD_NOLOAD` no code is loaded. The handle is kept, and libomp with it.
        unsafe { libc::dlopen(name.as_ptr(), libc::RTLD_LAZY | libc::RTLD_NOLOAD) }
    });
    // SAFETY: each handle is valid; a null one means the global scope.
    let address = |handle| unsafe { libc::dlsym(handle, symbol.as_ptr()) };
    let mut found = [libc::RTLD_DEFAULT].into_iter().chain(loaded).map(address);
    found.find(|address| !address.is_null()).unwrap_or(ptr::null_mut())
}

/// The first call starts libomp.
#[inline]
pub fn policy() -> Policy {
    // SAFETY: it takes nothing.
    static POLICY: LazyLock<Policy> =
        LazyLock::new(|| match IMPORTS.policy.map(|f| unsafe { f() }) {
            Some(0) => Policy::Disabled,
            Some(2) => Policy::Mandatory,
            _ => Policy::Default,
        });
    *POLICY
}

/// While the process exits, other threads keep their last answer: libomp aborts if it is called
/// after its own destructor.
#[inline]
pub fn default_device() -> c_int {
    thread_local! {
        static LAST: Cell<c_int> = const { Cell::new(0) };
    }
    if let Some(ask) = IMPORTS.default_device.filter(|_| !ending::is_claimed_by_another()) {
        // SAFETY: it takes nothing.
        LAST.set(unsafe { ask() });
    }
    LAST.get()
}

/// libomp's number for this thread.
pub fn thread() -> Option<i32> {
    // SAFETY: it ignores its argument.
    IMPORTS.thread.map(|f| unsafe { f(ptr::null()) }).filter(|&number| number >= 0)
}

/// Where the current task keeps unfinished device work, if libomp will come back to poll it.
pub fn async_handle() -> Option<*mut *mut c_void> {
    let (thread, has_task_team, handle) =
        (thread()?, IMPORTS.has_task_team?, IMPORTS.async_handle?);
    // SAFETY: both take the calling thread's number.
    let handle = unsafe { has_task_team(thread).then(|| handle(thread))? };
    // SAFETY: the handle is a field of the running task.
    (!handle.is_null() && unsafe { (*handle).is_null() }).then_some(handle)
}

/// Waits for the tasks that two lists depend on.
///
/// # Safety
/// Each list has that many entries.
pub unsafe fn wait_for(place: IdentPointer, [aliased, unaliased]: [(i32, List); 2]) {
    if let Some((wait, thread)) =
        IMPORTS.wait_for.zip(thread()).filter(|_| aliased.0 + unaliased.0 > 0)
    {
        // SAFETY: the caller vouches for the lists.
        unsafe { wait(place, thread, aliased.0, aliased.1, unaliased.0, unaliased.1) };
    }
}

/// Runs `work` as a target task, on a hidden helper thread, after its `dependences`.
pub fn spawn<F: FnOnce() + 'static>(dependences: &[Dependence], work: F) {
    const HIDDEN_HELPER: i32 = 1 << 7;

    unsafe extern "C" fn run<F: FnOnce()>(_thread: i32, task: *mut Task) -> i32 {
        // SAFETY: `spawn` put the box there, and a task runs once.
        let work = unsafe { Box::from_raw((*task).shareds.cast::<F>()) };
        work();
        0
    }

    let (Some(thread), Some(new), Some(start)) = (thread(), IMPORTS.new_task, IMPORTS.start_task)
    else {
        // Without libomp there are no tasks to wait for.
        return work();
    };
    // SAFETY: the task is allocated with room for a `Task`, and libomp copies the list.
    unsafe {
        let task = new(ptr::null(), thread, HIDDEN_HELPER, size_of::<Task>(), 0, run::<F>, -1);
        (*task).shareds = Box::into_raw(Box::new(work)).cast();
        // libomp merges duplicates in place.
        let mut list = dependences.to_vec();
        start(ptr::null(), thread, task, list.len() as i32, list.as_mut_ptr(), 0, ptr::null());
    }
}
