//! Reductions within a team and across teams. Returning 1 tells a thread to add its value to the
//! original variable.
//!
//! In an SPMD kernel, clang gives each thread a copy of its own of a teams reduction's variables, so
//! the teams reduction combines the copies of all threads. The repair `chunk-reductions` counts on that.

use core::sync::atomic::AtomicU32;
use core::sync::atomic::Ordering::Relaxed;

use ferry_abi::environment::{LaunchEnvironment, WideLaunchEnvironment};
use ferry_abi::extension::marks::Mark;

use super::hardware::shuffle_down_wide;
use super::mode::{self, Mode};
use super::storage::shared;
use super::team::Width;
use super::{Location, Opaque, launch, nesting, replica};
use crate::arch;
use crate::portable::fold::{Lanes, fold};
use crate::portable::schedule::Member;

shared! {
    static IS_LAST_TEAM: bool;
}

type Shuffle = unsafe extern "C" fn(values: Opaque, lane: i16, distance: i16, algorithm: i16);
type Gather = unsafe extern "C" fn(values: Opaque, warps: u32);
type Transfer = unsafe extern "C" fn(buffer: Opaque, slot: u32, values: Opaque);

/// A thread's values, and the compiler's functions for them.
struct Values {
    list: Opaque,
    shuffle: Shuffle,
    gather: Gather,
}

/// The distance by which a shuffle asks for the value of the team's first thread.
const FROM_FIRST_THREAD: i16 = 0;

impl Values {
    #[inline(always)]
    fn broadcast(&self) {
        // This algorithm overwrites the values of each lane that is not below the distance.
        const CONTIGUOUS_LANES: i16 = 1;
        // SAFETY: the compiler made the function for this list.
        unsafe { (self.shuffle)(self.list, 0, FROM_FIRST_THREAD, CONTIGUOUS_LANES) }
    }
}

impl Lanes for Values {
    fn warp_size(&self) -> u32 {
        arch::warp_size()
    }

    #[inline(always)]
    fn shuffle(&self, distance: u32, combine: bool) {
        // This algorithm combines in even lanes and does nothing else, so the lane number that we
        // claim decides.
        const EVEN_LANES: i16 = 2;
        // SAFETY: the compiler made the function for this list.
        unsafe { (self.shuffle)(self.list, (!combine).into(), distance as i16, EVEN_LANES) }
    }

    #[inline(always)]
    fn gather(&self, warps: u32) {
        // SAFETY: the compiler made the function for this list.
        unsafe { (self.gather)(self.list, warps) }
    }
}

hide_callers!(__kmpc_nvptx_parallel_reduce_nowait_v2);
hide_callers!(__kmpc_nvptx_teams_reduce_nowait_v2);
hide_callers!(__kmpc_gpu_xteam_reduce_nowait);

#[unsafe(no_mangle)]
unsafe extern "C" fn __kmpc_nvptx_parallel_reduce_nowait_v2(
    _: Location,
    _bytes: u64,
    list: Opaque,
    shuffle: Shuffle,
    gather: Gather,
) -> i32 {
    trace!();
    if nesting::is_inside(2) {
        return 1;
    }
    let member = Width::outermost().member();
    let values = Values { list, shuffle, gather };
    arch::mark(Mark::Combines, 1);
    fold(&values, member.rank, member.size);
    arch::mark(Mark::Combines, 0);
    if replica::are_in_use() {
        values.broadcast();
        return 1;
    }
    (member.rank == 0).into()
}

#[unsafe(no_mangle)]
unsafe extern "C" fn __kmpc_reduction_get_fixed_buffer() -> Opaque {
    trace!();
    // SAFETY: the host gives each kernel with a teams reduction a launch environment.
    unsafe { (*launch::environment::<LaunchEnvironment>()).reduction_buffer as Opaque }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn __kmpc_nvptx_teams_reduce_nowait_v2(
    _: Location,
    buffer: Opaque,
    slots: u32,
    _bytes: u64,
    list: Opaque,
    shuffle: Shuffle,
    gather: Gather,
    copy_to_slot: Transfer,
    add_to_slot: Transfer,
    copy_from_slot: Transfer,
    add_from_slot: Transfer,
) -> i32 {
    trace!();
    check!(!buffer.is_null() && slots > 0);
    let buffer = Buffer { start: buffer, slots, list, copy_to_slot, copy_from_slot, add_from_slot };
    // SAFETY: the host gives each kernel with a teams reduction a launch environment.
    let progress = || unsafe { Progress::of(launch::environment()) };
    // SAFETY: the compiler made the functions for this list and buffer.
    unsafe { reduce_teams(&buffer, Values { list, shuffle, gather }, progress, Some(add_to_slot)) }
}

/// The same for clang 23, which leaves the buffer to the runtime.
#[unsafe(no_mangle)]
unsafe extern "C" fn __kmpc_gpu_xteam_reduce_nowait(
    _: Location,
    list: Opaque,
    shuffle: Shuffle,
    gather: Gather,
    copy_to_slot: Transfer,
    copy_from_slot: Transfer,
    add_from_slot: Transfer,
) -> i32 {
    trace!();
    let launch = launch::environment::<WideLaunchEnvironment>();
    // SAFETY: the host gives each such kernel a wide environment, and the compiler made the functions
    // for this list.
    unsafe {
        let (start, slots) = ((*launch).reduction_buffer as Opaque, (*launch).reduction_records);
        let buffer = Buffer { start, slots, list, copy_to_slot, copy_from_slot, add_from_slot };
        reduce_teams(&buffer, Values { list, shuffle, gather }, || Progress::of_wide(launch), None)
    }
}

/// Each team leaves its value in a slot of the buffer, and the last to finish combines the slots.
///
/// # Safety
/// The functions suit the list and the buffer.
#[inline(always)]
unsafe fn reduce_teams<'a>(
    buffer: &Buffer,
    own: Values,
    progress: impl Fn() -> Progress<'a>,
    add_to_slot: Option<Transfer>,
) -> i32 {
    // The threads of a converted kernel may share one list. flang also calls this from within the
    // region of a `distribute parallel do`, even in a generic kernel.
    let width = if mode::current() == Mode::Converted { Width::ONE } else { Width::outermost() };
    if width == Width::ONE && !mode::is_initial_thread() {
        return 0;
    }
    let member = width.member();
    let (mut values, mut has_all_teams) = (member.size, false);
    arch::mark(Mark::Combines, 1);
    // A loop, so that both rounds share their code.
    let has_result = loop {
        fold(&own, member.rank, values);
        if has_all_teams {
            break member.rank == 0;
        }
        if member.rank == 0 {
            // SAFETY: the same contract.
            IS_LAST_TEAM.set(unsafe { buffer.deposit(&progress(), add_to_slot) });
        }
        width.barrier();
        if !IS_LAST_TEAM.get() {
            break false;
        }
        // SAFETY: as above, and every team has made its deposit.
        values = unsafe { buffer.collect(member) };
        has_all_teams = true;
    };
    arch::mark(Mark::Combines, 0);
    has_result.into()
}

/// The slots of a teams reduction, and one thread's list of values.
struct Buffer {
    start: Opaque,
    slots: u32,
    list: Opaque,
    copy_to_slot: Transfer,
    copy_from_slot: Transfer,
    add_from_slot: Transfer,
}

impl Buffer {
    /// Leaves the list's values in a slot, and says whether this team was the last to do so.
    ///
    /// # Safety
    /// The functions suit the list and the buffer.
    #[inline(always)]
    unsafe fn deposit(&self, progress: &Progress<'_>, add_to_slot: Option<Transfer>) -> bool {
        let (slot, is_empty) = progress.take_slot(self.slots);
        // SAFETY: the slot is ours for now, and holds values unless it is empty.
        unsafe {
            match add_to_slot {
                Some(add) if !is_empty => add(self.start, slot, self.list),
                _ => {
                    if !is_empty {
                        (self.add_from_slot)(self.start, slot, self.list);
                    }
                    (self.copy_to_slot)(self.start, slot, self.list);
                }
            }
        }
        progress.finish()
    }

    /// Shares out the slots among a team's lists, and returns how many of those got any.
    ///
    /// # Safety
    /// The functions suit the list and the buffer, with which every team has finished.
    #[inline(always)]
    unsafe fn collect(&self, member: Member) -> u32 {
        let (copy, add) = (self.copy_from_slot, self.add_from_slot);
        arch::fence_device();
        let filled = arch::grid_size().min(self.slots);
        if member.rank < filled {
            // SAFETY: the slots below `filled` hold values.
            unsafe { copy(self.start, member.rank, self.list) };
            let mut slot = member.rank + member.size;
            while slot < filled {
                // SAFETY: as above.
                unsafe { add(self.start, slot, self.list) };
                slot += member.size;
            }
        }
        filled.min(member.size)
    }
}

/// How far the teams of a launch have got with their reduction.
struct Progress<'a> {
    begun: &'a AtomicU32,
    finished: &'a AtomicU32,
}

impl Progress<'_> {
    /// # Safety
    /// `launch` is the environment of the running launch.
    unsafe fn of(launch: *mut LaunchEnvironment) -> Self {
        // SAFETY: kernels access these counters only here, atomically.
        unsafe {
            Self {
                begun: AtomicU32::from_ptr(&raw mut (*launch).reduction_iteration_count),
                finished: AtomicU32::from_ptr(&raw mut (*launch).reduction_count),
            }
        }
    }

    /// # Safety
    /// As [`Progress::of`].
    unsafe fn of_wide(launch: *mut WideLaunchEnvironment) -> Self {
        // SAFETY: kernels access these counters only here, atomically.
        unsafe {
            Self {
                begun: AtomicU32::from_ptr(&raw mut (*launch).reduction_iteration_count),
                finished: AtomicU32::from_ptr(&raw mut (*launch).reduction_count),
            }
        }
    }

    /// A slot that no other team is using, and whether it is still empty.
    ///
    /// With a slot for each team, the result does not depend on the order in which teams run. With
    /// fewer, slots are reused in order of arrival. A team then waits only for teams that are already
    /// writing their slots, never for one that has yet to run.
    #[inline(always)]
    fn take_slot(&self, slots: u32) -> (u32, bool) {
        if arch::grid_size() <= slots {
            return (arch::block(), true);
        }
        let ticket = self.begun.fetch_add(1, Relaxed);
        let slot = ticket % slots.max(1);
        while self.finished.load(Relaxed) < ticket - slot {
            arch::pause();
        }
        arch::fence_device();
        (slot, ticket < slots)
    }

    /// Whether this team was the last. That one leaves the counters ready for another launch.
    #[inline(always)]
    fn finish(&self) -> bool {
        arch::fence_device();
        let is_last = self.finished.fetch_add(1, Relaxed) == arch::grid_size() - 1;
        if is_last {
            self.begun.store(0, Relaxed);
            self.finished.store(0, Relaxed);
        }
        is_last
    }
}

#[unsafe(no_mangle)]
extern "C" fn __kmpc_shuffle_int32(value: u32, distance: i16, width: i16) -> u32 {
    trace!();
    if replica::are_in_use() && distance == FROM_FIRST_THREAD {
        return replica::of_first_thread(value.into()) as u32;
    }
    arch::shuffle_down(Width::outermost().lanes(), value, distance as u32, width as u32)
}

#[unsafe(no_mangle)]
extern "C" fn __kmpc_shuffle_int64(value: u64, distance: i16, width: i16) -> u64 {
    trace!();
    if replica::are_in_use() && distance == FROM_FIRST_THREAD {
        return replica::of_first_thread(value);
    }
    shuffle_down_wide(Width::outermost().lanes(), value, distance as u32, width as u32)
}
