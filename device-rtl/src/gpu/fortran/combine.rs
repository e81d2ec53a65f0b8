//! `reduction` clauses on arrays and allocatables. flang's own code for them is wrong, so
//! `ferry fortran` calls this instead.

use core::cell::Cell;

use ferry_abi::extension::marks::Mark;

use super::copy_bytes;
use super::descriptor::Descriptor;
use crate::arch::{self, MAX_THREADS};
use crate::gpu::hardware::shuffle_down_wide;
use crate::gpu::lock::Mutex;
use crate::gpu::mode;
use crate::gpu::storage::shared;
use crate::gpu::team::Width;
use crate::portable::fold::{Lanes, fold};

type Combine = unsafe extern "C" fn(into: *mut u8, other: *const u8);

/// Room for the widest element, which is a `complex(8)`.
type Words = [u64; 2];

shared! {
    static OF_WARP: [Words; MAX_THREADS / 32];
}

/// Held while a team adds its result to a variable that other teams add to.
static ORIGINALS: Mutex = Mutex::new();

/// One thread's value of one element.
struct Element {
    value: Cell<Words>,
    combine: Combine,
    width: Width,
}

impl Lanes for Element {
    fn warp_size(&self) -> u32 {
        arch::warp_size()
    }

    #[inline(always)]
    fn shuffle(&self, distance: u32, combine: bool) {
        let (lanes, warp, [low, high]) = (self.width.lanes(), arch::warp_size(), self.value.get());
        let other = [
            shuffle_down_wide(lanes, low, distance, warp),
            shuffle_down_wide(lanes, high, distance, warp),
        ];
        if combine {
            // SAFETY: both hold an element of the type that the function was made for.
            unsafe { (self.combine)(self.value.as_ptr().cast(), other.as_ptr().cast()) };
        }
    }

    #[inline(always)]
    fn gather(&self, warps: u32) {
        let (thread, slots) = (arch::thread(), OF_WARP.as_ptr().cast::<Words>());
        if thread & (arch::warp_size() - 1) == 0 {
            // SAFETY: each warp has a slot, which nothing reads before the barrier.
            unsafe {
                slots.add((thread / arch::warp_size().max(1)) as usize).write(self.value.get())
            };
        }
        self.width.barrier();
        if thread < warps {
            // SAFETY: that warp has filled its slot.
            self.value.set(unsafe { slots.add(thread as usize).read() });
        }
        self.width.barrier();
    }
}

/// Combines the `private` copies into `original`. Every thread that has a copy calls this. If the
/// copies are those of teams, only that of each team's initial thread counts.
#[unsafe(no_mangle)]
#[cold]
unsafe extern "C" fn __ferry_reduce_array(
    original: Descriptor,
    private: Descriptor,
    combine: Combine,
    is_of_teams: bool,
    is_shared_by_teams: bool,
) {
    trace!();
    let bytes = private.element_bytes();
    check!(bytes <= size_of::<Words>());
    let length = if private.base().is_null() { 0 } else { private.len() };
    let width = if is_of_teams { Width::ONE } else { Width::current() };
    let member = width.member();
    for position in 0..if member.size > 1 { length } else { 0 } {
        let element = Element { value: Cell::new([0; 2]), combine, width };
        let (mine, value) = (private.element(position), element.value.as_ptr().cast());
        // SAFETY: both have room for an element.
        unsafe { copy_bytes(value, mine, bytes) };
        fold(&element, member.rank, member.size);
        // SAFETY: as above.
        unsafe { copy_bytes(mine, value, bytes) };
    }
    let has_result = if is_of_teams { mode::is_initial_thread() } else { member.rank == 0 };
    if has_result {
        if is_shared_by_teams {
            ORIGINALS.acquire();
            arch::mark(Mark::OwnWork, 1);
        }
        for position in 0..length {
            // SAFETY: the arrays have one shape, and the type that the function was made for.
            unsafe { combine(original.element(position), private.element(position)) };
        }
        if is_shared_by_teams {
            arch::mark(Mark::OwnWork, 0);
            ORIGINALS.release();
        }
    }
    width.barrier();
}
