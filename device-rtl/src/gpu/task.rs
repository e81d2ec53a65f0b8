//! Tasks. The thread that creates one runs it at once, which satisfies every dependence.
//!
//! ```text
//! heap block:  Header | Task, then its private variables | addresses of its shared variables
//! ```

use ferry_abi::extension::marks::Mark;
use ferry_abi::extension::record::Purpose;

use super::debug::report;
use super::nesting::{self, Outer};
use super::status::Status;
use super::{Location, Opaque, memory};
use crate::arch;
use crate::portable::taskloop::{Split, trips};

type Routine = unsafe extern "C" fn(thread: u32, task: *mut Task) -> i32;
type Duplicate = unsafe extern "C" fn(to: *mut Task, from: *mut Task, is_last: i32);

const FINAL: u32 = 0x2;
const HAS_DESTRUCTOR: u32 = 0x8;

/// The start of `kmp_task_t`. flang leaves out what a task does not use.
#[repr(C)]
struct Task {
    shared: *mut u8,
    routine: Routine,
    part: u32,
    destructor: Option<Routine>,
}

#[repr(C, align(16))]
struct Header {
    /// Of the task and what follows it.
    bytes: usize,
    flags: u32,
    /// Whether an untied task has put itself back in the queue, to go on with its next part.
    is_requeued: bool,
    /// Set while the task runs.
    outer: Option<Outer>,
}

/// A task from [`__kmpc_omp_task_alloc`] that has not been discarded. Only one thread uses it.
#[derive(Clone, Copy)]
#[repr(transparent)]
struct Handle(*mut Task);

impl Handle {
    fn allocate(bytes: usize, flags: u32) -> Self {
        let header = memory::allocate(size_of::<Header>() + bytes, Purpose::Task).cast::<Header>();
        // SAFETY: the block has room for both.
        unsafe {
            header.write(Header { bytes, flags, is_requeued: false, outer: None });
            Self(header.add(1).cast())
        }
    }

    /// Uses the header. `access` must not run the task.
    fn header<T>(self, access: impl FnOnce(&mut Header) -> T) -> T {
        // SAFETY: by the type's invariant, a header precedes the task and nobody else is using it.
        access(unsafe { &mut *self.0.cast::<Header>().sub(1) })
    }

    fn begin(self, is_undeferred: bool) {
        let is_included = nesting::has_tasks() && Status::current().has(Status::FINAL);
        arch::mark(Mark::TaskBegins, (is_undeferred || is_included).into());
        self.header(|header| header.outer = Some(Outer::begin_task(header.flags & FINAL != 0)));
    }

    /// Runs the parts that are queued, and ends the task.
    fn complete(self) {
        while self.header(|header| core::mem::take(&mut header.is_requeued)) {
            // SAFETY: the compiler made the routine for this task.
            unsafe { ((*self.0).routine)(arch::thread(), self.0) };
        }
        if let Some(outer) = self.header(|header| header.outer) {
            outer.restore();
        }
        self.discard();
        arch::mark(Mark::TaskEnds, 0);
    }

    #[cold]
    fn run(self, is_undeferred: bool) {
        self.header(|header| header.is_requeued = true);
        if self.header(|header| header.outer.is_none()) {
            self.begin(is_undeferred);
            self.complete();
        }
    }

    fn discard(self) {
        // SAFETY: the flag says that the field exists, and the block is from `allocate`.
        unsafe {
            if self.header(|header| header.flags & HAS_DESTRUCTOR != 0)
                && let Some(destructor) = (*self.0).destructor
            {
                destructor(arch::thread(), self.0);
            }
            memory::free(self.0.cast::<Header>().sub(1).cast());
        }
    }

    fn copy(self) -> Self {
        let (bytes, flags) = self.header(|header| (header.bytes, header.flags));
        let copy = Self::allocate(bytes, flags);
        // SAFETY: both hold `bytes`, and the shared addresses are within them.
        unsafe {
            copy.0.cast::<u8>().copy_from_nonoverlapping(self.0.cast(), bytes);
            (*copy.0).shared = copy.counterpart(self, (*self.0).shared);
        }
        copy
    }

    /// The field of this task that matches a `field` of `original`.
    fn counterpart<T>(self, original: Self, field: *mut T) -> *mut T {
        self.0.wrapping_byte_add(field.addr() - original.0.addr()).cast()
    }
}

#[unsafe(no_mangle)]
#[cold]
unsafe extern "C" fn __kmpc_omp_task_alloc(
    _: Location,
    _: i32,
    flags: u32,
    task_bytes: usize,
    shared_bytes: usize,
    routine: Routine,
) -> Handle {
    trace!();
    // flang's `taskloop` counts on finding the shared addresses at this very offset.
    let task_bytes = task_bytes.next_multiple_of(align_of::<Opaque>());
    let task = Handle::allocate(task_bytes + shared_bytes, flags);
    // SAFETY: every task has these fields.
    unsafe {
        (*task.0).shared = task.0.cast::<u8>().add(task_bytes);
        (*task.0).routine = routine;
        (*task.0).part = 0;
    }
    task
}

forward! {
    /// The repair `task-regions` calls this with no task.
    fn __kmpc_omp_task(_: Location, _: i32, task: *mut Task) -> i32 = {
        if !task.is_null() {
            Handle(task).run(false);
        }
        0
    };
    fn __kmpc_omp_task_with_deps(
        _: Location, _: i32, task: Handle, count: i32, list: Opaque, more: i32, others: Opaque
    ) -> i32 = {
        announce([(count, list), (more, others)]);
        task.run(false);
        0
    };
    fn __kmpc_omp_task_begin_if0(_: Location, _: i32, task: Handle) = task.begin(true);
    fn __kmpc_omp_task_complete_if0(_: Location, _: i32, task: Handle) = task.complete();
    fn __kmpc_omp_reg_task_with_affinity(_: Location, _: i32, _: Handle, _: i32, _: Opaque) -> i32 = 0;

    /// Tasks that depend on a detached one would have to be put off.
    fn __kmpc_task_allow_completion_event(_: Location, _: i32, _: Handle) -> Opaque =
        report::unsupported("the `detach` clause");
    fn omp_fulfill_event(_event: usize) = report::unsupported("`omp_fulfill_event`");
}

#[inline(always)]
fn announce(lists: [(i32, Opaque); 2]) {
    for (count, list) in lists {
        arch::mark_at(Mark::Dependences, list, count.max(0) as usize);
    }
}

#[inline(always)]
fn wait_for(lists: [(i32, Opaque); 2]) {
    announce(lists);
    arch::mark(Mark::WaitsForDependences, 0);
}

// Every earlier task has finished, so there is never anything to wait for.
forward! {
    fn __kmpc_omp_taskwait(_: Location, _: i32) -> i32 = {
        arch::mark(Mark::WaitsForChildren, 0);
        0
    };
    fn __kmpc_omp_taskyield(_: Location, _: i32, _: i32) -> i32 = 0;
    fn __kmpc_omp_wait_deps(_: Location, _: i32, count: i32, list: Opaque, more: i32, others: Opaque) =
        wait_for([(count, list), (more, others)]);
    fn __kmpc_omp_taskwait_deps_51(
        _: Location, _: i32, count: i32, list: Opaque, more: i32, others: Opaque, _: i32
    ) = wait_for([(count, list), (more, others)]);
    fn __kmpc_taskgroup(_: Location, _: i32) = arch::mark(Mark::GroupBegins, 0);
    fn __kmpc_end_taskgroup(_: Location, _: i32) = arch::mark(Mark::GroupEnds, 0);
}

// One thread runs all the tasks of a reduction in turn, so they can use the variable itself.
forward! {
    fn __kmpc_taskred_init(_: i32, _count: i32, items: Opaque) -> Opaque = items;
    fn __kmpc_taskred_modifier_init(_: Location, _: i32, _: i32, _: i32, items: Opaque) -> Opaque = items;
    fn __kmpc_task_reduction_modifier_fini(_: Location, _: i32, _: i32) = ();
    fn __kmpc_task_reduction_get_th_data(_: i32, _group: Opaque, item: Opaque) -> Opaque = {
        arch::mark(Mark::TaskIsSerial, 0);
        item
    };
    /// clang keeps the length of a reduced array here, for functions that we never call.
    fn __kmpc_threadprivate_cached(_: Location, _: i32, variable: Opaque, _: usize, _: Opaque) -> Opaque =
        variable;
}

#[unsafe(no_mangle)]
unsafe extern "C" fn __kmpc_taskloop(
    _: Location,
    _: i32,
    pattern: Handle,
    condition: i32,
    lower: *mut i64,
    upper: *mut i64,
    step: i64,
    no_group: i32,
    clause: i32,
    value: u64,
    duplicate: Option<Duplicate>,
) {
    trace!();
    // SAFETY: the compiler passes two fields of the task.
    unsafe {
        run_loop(
            pattern,
            [lower, upper],
            step,
            split(clause, value, false),
            duplicate,
            [condition, no_group],
        )
    }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn __kmpc_taskloop_5(
    _: Location,
    _: i32,
    pattern: Handle,
    condition: i32,
    lower: *mut i64,
    upper: *mut i64,
    step: i64,
    no_group: i32,
    clause: i32,
    value: u64,
    strict: i32,
    duplicate: Option<Duplicate>,
) {
    trace!();
    let split = split(clause, value, strict != 0);
    // SAFETY: the compiler passes two fields of the task.
    unsafe { run_loop(pattern, [lower, upper], step, split, duplicate, [condition, no_group]) }
}

fn split(clause: i32, value: u64, is_strict: bool) -> Split {
    const GRAINSIZE: i32 = 1;
    const NUM_TASKS: i32 = 2;
    match clause {
        GRAINSIZE if is_strict => Split::Exactly(value.max(1)),
        GRAINSIZE => Split::AtLeast(value.max(1)),
        NUM_TASKS => Split::Tasks(value),
        _ => Split::Tasks(1),
    }
}

/// # Safety
/// `bounds` are the fields of `pattern` that hold its first and last iteration.
#[inline(always)]
unsafe fn run_loop(
    pattern: Handle,
    bounds: [*mut i64; 2],
    step: i64,
    split: Split,
    duplicate: Option<Duplicate>,
    [condition, no_group]: [i32; 2],
) {
    let is_undeferred = condition == 0;
    if no_group == 0 {
        arch::mark(Mark::GroupBegins, 0);
    }
    // SAFETY: the caller vouches for both.
    let [first, last] = bounds.map(|bound| unsafe { *bound });
    let trips = trips(first, last, step);
    for span in (0..).map_while(|index| split.task(trips, index)) {
        let task = pattern.copy();
        let value = |iteration: u64| first.wrapping_add(step.wrapping_mul(iteration.cast_signed()));
        // SAFETY: the copy has the pattern's layout, and the compiler made `duplicate` for it.
        unsafe {
            *task.counterpart(pattern, bounds[0]) = value(span.lower);
            *task.counterpart(pattern, bounds[1]) = value(span.upper);
            if let Some(duplicate) = duplicate {
                duplicate(task.0, pattern.0, (span.upper == trips - 1).into());
            }
        }
        task.run(is_undeferred);
    }
    if no_group == 0 {
        arch::mark(Mark::GroupEnds, 0);
    }
    pattern.discard();
}
