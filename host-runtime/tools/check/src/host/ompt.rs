//! Hears of the host's tasks from libomp, as a tool of OMPT. Numbers are those of `omp-tools.h`.

use std::cell::RefCell;
use std::ffi::{CStr, c_char, c_int, c_uint, c_void};
use std::sync::{LazyLock, Mutex, MutexGuard, OnceLock};
use std::{mem, ptr, slice};

use ferry_os::lock;
use ferry_settings::read_text;

use super::tasks::{Dependence, Graph, Id, Stamp};
use crate::hooks;
use crate::report::Kind;
use crate::settings::Settings;

type Lookup = unsafe extern "C" fn(*const c_char) -> *const c_void;
type SetCallback = unsafe extern "C" fn(c_int, *const c_void) -> c_int;
type Out = *mut c_void;
type GetTaskInfo = unsafe extern "C" fn(c_int, Out, *mut *const Id, Out, Out, Out) -> c_int;
/// `ompt_data_t`, in which we keep a number.
type Data<'a> = Option<&'a mut Id>;
type Ignored = *const c_void;

const SCOPE_BEGIN: c_int = 1;
const TASK_TARGET: c_int = 0x8;
const TASK_TASKWAIT: c_int = 0x10;
const TASK_UNDEFERRED: c_int = 0x0800_0000;

/// `ompt_start_tool_result_t`.
#[repr(C)]
struct StartResult {
    initialize: unsafe extern "C" fn(Lookup, c_int, Ignored) -> c_int,
    finalize: extern "C" fn(Ignored),
    data: std::sync::atomic::AtomicU64,
}

static GET_TASK_INFO: OnceLock<GetTaskInfo> = OnceLock::new();

thread_local! {
    /// The thread's open `taskwait depend`, as tasks. libomp gives them all one `ompt_data_t`, which must stay zero.
    static WAITS: RefCell<Vec<Id>> = const { RefCell::new(Vec::new()) };
}

fn graph() -> MutexGuard<'static, Graph> {
    static GRAPH: LazyLock<Mutex<Graph>> = LazyLock::new(Mutex::default);
    lock(&GRAPH)
}

/// What `ompt_start_tool` is to return: null unless races are checked and the user has named no tool.
pub fn start_host_tool() -> *const c_void {
    static TOOL: StartResult =
        StartResult { initialize, finalize, data: std::sync::atomic::AtomicU64::new(0) };
    extern "C" fn finalize(_: Ignored) {}
    let is_wanted = Settings::checks_from_environment().is_some_and(|it| it.has(Kind::DataRace));
    if is_wanted && read_text("OMP_TOOL_LIBRARIES").is_none() {
        ptr::from_ref(&TOOL).cast()
    } else {
        ptr::null()
    }
}

/// See [`Graph::stamp`]. `None` on a thread that libomp does not know.
pub fn stamp(has_nowait: bool) -> Option<(Stamp, bool)> {
    let task = current_task()?;
    graph().stamp(task, has_nowait)
}

/// Lends the graph, with this thread's task. `None` on a thread that libomp does not know.
pub fn with_graph<T>(work: impl FnOnce(&mut Graph, Id) -> T) -> Option<T> {
    let task = current_task()?;
    Some(work(&mut graph(), task))
}

fn current_task() -> Option<Id> {
    let (mut task, none) = (ptr::null(), ptr::null_mut());
    // SAFETY: libomp fills in what is not null, and the task outlives its own call.
    unsafe {
        GET_TASK_INFO.get()?(0, none, &raw mut task, none, none, none);
        task.as_ref().copied()
    }
}

unsafe extern "C" fn initialize(lookup: Lookup, _: c_int, _: Ignored) -> c_int {
    // SAFETY: libomp gives the entry points of these names, or null.
    let find = |name: &CStr| unsafe { lookup(name.as_ptr()) };
    // SAFETY: they have these signatures.
    let (Some(set), Some(get_task_info)) = (unsafe {
        (
            mem::transmute::<Ignored, Option<SetCallback>>(find(c"ompt_set_callback")),
            mem::transmute::<Ignored, Option<GetTaskInfo>>(find(c"ompt_get_task_info")),
        )
    }) else {
        return 0;
    };
    _ = GET_TASK_INFO.set(get_task_info);
    let callbacks = [
        (3, parallel_begin as Ignored),
        (4, parallel_end as _),
        (5, task_create as _),
        (6, task_schedule as _),
        (7, implicit_task as _),
        (17, mutex_released as _),
        (18, dependences as _),
        (23, sync_region as _),
        (27, mutex_acquired as _),
    ];
    // SAFETY: each function has the first parameters of its event.
    callbacks.into_iter().for_each(|(event, callback)| _ = unsafe { set(event, callback) });
    1
}

fn id(data: Option<&Id>) -> Id {
    data.copied().unwrap_or(0)
}

extern "C" fn parallel_begin(parent: Option<&Id>, _: Ignored, region: Data<'_>) {
    region.into_iter().for_each(|it| *it = graph().begin_region(id(parent)));
}

extern "C" fn parallel_end(region: Option<&Id>, parent: Option<&Id>) {
    graph().end_region(id(region), id(parent));
}

extern "C" fn implicit_task(endpoint: c_int, region: Option<&Id>, task: Data<'_>) {
    match task {
        Some(task) if endpoint == SCOPE_BEGIN => *task = graph().begin_implicit_task(id(region)),
        // For a worker this is a copy, in a field that libomp asserts to be zero at its next `taskwait depend`.
        Some(task) => graph().end_implicit_task(mem::take(task)),
        None => {}
    }
}

extern "C" fn task_create(parent: Option<&Id>, _: Ignored, task: Data<'_>, flags: c_int) {
    let created = match flags & TASK_TARGET != 0 && hooks::has_instrumented_code() {
        true => graph().create_target_task(id(parent)),
        false => graph().create_task(id(parent), flags & TASK_UNDEFERRED != 0),
    };
    match task {
        Some(task) if flags & TASK_TASKWAIT == 0 => *task = created,
        _ => _ = WAITS.try_with(|it| it.borrow_mut().push(created)),
    }
}

/// `ompt_dependence_t`.
#[repr(C)]
struct Item {
    address: usize,
    kind: c_uint,
}

unsafe extern "C" fn dependences(task: Option<&Id>, list: *const Item, count: c_int) {
    let innermost_wait = || WAITS.try_with(|it| it.borrow().last().copied()).ok().flatten();
    let (mut graph, task) =
        (graph(), Some(id(task)).filter(|&it| it != 0).or_else(innermost_wait).unwrap_or(0));
    // SAFETY: libomp passes that many, and at least one.
    for &Item { address, kind } in unsafe { slice::from_raw_parts(list, count.max(0) as usize) } {
        let dependence = match kind {
            1 => Dependence::In(address),
            // Those of `ordered`.
            5 | 6 => continue,
            34 | 35 => Dependence::AllMemory,
            // The tasks of `mutexinoutset` and `inoutset` count as ordered as they ran.
            _ => Dependence::Out(address),
        };
        graph.add_dependence(task, dependence);
    }
}

extern "C" fn task_schedule(prior: Option<&Id>, status: c_int, next: Option<&Id>) {
    let mut graph = graph();
    match status {
        // Complete, cancelled or detached.
        1 | 3 | 4 => graph.end_task(id(prior)),
        // The end of a `taskwait depend`.
        8 => WAITS
            .try_with(|it| it.borrow_mut().pop())
            .ok()
            .flatten()
            .and_then(|it| graph.end_task(it)),
        _ => None,
    };
    graph.run_task(id(next));
}

extern "C" fn sync_region(kind: c_int, endpoint: c_int, _: Ignored, task: Option<&Id>) {
    let (mut graph, is_end) = (graph(), endpoint != SCOPE_BEGIN);
    match kind {
        5 if is_end => graph.end_taskwait(id(task)),
        6 => graph.taskgroup(id(task), is_end),
        1..=4 | 8..=10 => graph.barrier(id(task), is_end),
        _ => None,
    };
}

extern "C" fn mutex_acquired(_: c_int, name: u64) {
    current_task().and_then(|task| graph().take_lock(name, task));
}

extern "C" fn mutex_released(_: c_int, name: u64) {
    current_task().and_then(|task| graph().release_lock(name, Some(task)));
}
