//! The routines that copy and fill device memory, now or as a task.

use std::ffi::{c_int, c_void};
use std::ptr;

use ferry_runtime::plugin::DeviceAddr;
use ferry_runtime::{Error, Place, Rectangle, Result};

use crate::devices::for_routine;
use crate::fatal::{SUCCESS, status};
use crate::libomp::{self, Dependence};
use crate::memory::not_null;
use crate::{compiler, gate};

fn place(pointer: *const c_void, device: c_int) -> Result<Place> {
    let (device, address) = (for_routine(device)?, not_null(pointer)?);
    Ok(device
        .map_or(Place::Host(address), |device| Place::Device(device, DeviceAddr::shared(address))))
}

/// A copy or fill whose arguments have been checked and copied, so that it can run later.
type Work = Box<dyn FnOnce() -> Result<()>>;

/// # Safety
/// Both ranges are valid when the work runs.
unsafe fn plan_copy(
    [to, from]: [*const c_void; 2],
    bytes: usize,
    [to_offset, from_offset]: [usize; 2],
    [to_device, from_device]: [c_int; 2],
) -> Result<Work> {
    if bytes == 0 {
        return for_routine(to_device)
            .and(for_routine(from_device))
            .map(|_| Box::new(|| Ok(())) as Work);
    }
    let (to, from) = (place(to, to_device)?, place(from, from_device)?);
    // SAFETY: the caller vouches for the ranges.
    Ok(Box::new(move || unsafe {
        ferry_runtime::copy(to.offset(to_offset), from.offset(from_offset), bytes)
    }))
}

/// # Safety
/// The range is valid when the work runs.
unsafe fn plan_fill(to: *mut c_void, value: c_int, bytes: usize, device: c_int) -> Result<Work> {
    if bytes == 0 || to.is_null() {
        return for_routine(device).map(|_| Box::new(|| Ok(())) as Work);
    }
    let to = place(to, device)?;
    // SAFETY: the caller vouches for the range.
    Ok(Box::new(move || unsafe { to.fill(value as u8, bytes) }))
}

/// `lists` are the volume, then both offsets, then both dimensions.
///
/// # Safety
/// Each list is null or has `rank` elements. Both arrays are valid when the work runs.
unsafe fn plan_rectangle(
    [to, from]: [*const c_void; 2],
    element_bytes: usize,
    rank: c_int,
    lists: [*const usize; 5],
    [to_device, from_device]: [c_int; 2],
) -> Result<Work> {
    let (to, from) = (place(to, to_device)?, place(from, from_device)?);
    if element_bytes == 0 || rank < 1 || lists.iter().any(|list| list.is_null()) {
        let needs = "it needs an element size, at least one dimension, and all five lists";
        return Err(Error::Request(needs.to_owned()));
    }
    // SAFETY: the caller vouches for the lists.
    let lists = lists.map(|list| unsafe { compiler::slice(list, rank as usize) }.to_vec());
    Ok(Box::new(move || {
        let [volume, to_offsets, from_offsets, to_dimensions, from_dimensions] = &lists;
        let to = Rectangle { array: to, dimensions: to_dimensions, offsets: to_offsets };
        let from = Rectangle { array: from, dimensions: from_dimensions, offsets: from_offsets };
        // SAFETY: the caller vouches for the arrays.
        unsafe { ferry_runtime::copy_rectangle(to, from, volume, element_bytes) }
    }))
}

fn run(name: &str, plan: impl FnOnce() -> Result<Work>) -> c_int {
    gate::enter(|| status(name, plan().and_then(|work| work())))
}

#[unsafe(no_mangle)]
unsafe extern "C" fn omp_target_memcpy(
    to: *mut c_void,
    from: *const c_void,
    bytes: usize,
    to_offset: usize,
    from_offset: usize,
    to_device: c_int,
    from_device: c_int,
) -> c_int {
    let (offsets, devices) = ([to_offset, from_offset], [to_device, from_device]);
    // SAFETY: the program vouches for the ranges.
    run("omp_target_memcpy", || unsafe { plan_copy([to, from], bytes, offsets, devices) })
}

#[unsafe(no_mangle)]
unsafe extern "C" fn omp_target_memset(
    to: *mut c_void,
    value: c_int,
    bytes: usize,
    device: c_int,
) -> *mut c_void {
    // SAFETY: the program vouches for the range.
    let status = run("omp_target_memset", || unsafe { plan_fill(to, value, bytes, device) });
    if status == SUCCESS { to } else { ptr::null_mut() }
}

/// With no arrays, the answer is the most dimensions that it can copy.
#[unsafe(no_mangle)]
unsafe extern "C" fn omp_target_memcpy_rect(
    to: *mut c_void,
    from: *const c_void,
    element_bytes: usize,
    rank: c_int,
    volume: *const usize,
    to_offsets: *const usize,
    from_offsets: *const usize,
    to_dimensions: *const usize,
    from_dimensions: *const usize,
    to_device: c_int,
    from_device: c_int,
) -> c_int {
    if to.is_null() && from.is_null() {
        return c_int::MAX;
    }
    let lists = [volume, to_offsets, from_offsets, to_dimensions, from_dimensions];
    // SAFETY: the program vouches for the lists and arrays.
    let plan = || unsafe {
        plan_rectangle([to, from], element_bytes, rank, lists, [to_device, from_device])
    };
    run("omp_target_memcpy_rect", plan)
}

/// Checks the arguments now, and does the work once the tasks that `objects` name have finished.
///
/// # Safety
/// `objects` has `count` valid `omp_depend_t`.
unsafe fn defer(
    name: &'static str,
    count: c_int,
    objects: *const *const Dependence,
    plan: impl FnOnce() -> Result<Work>,
) -> c_int {
    let spawn = |work: Work| {
        // SAFETY: the same contract.
        let objects = unsafe { compiler::slice(objects, compiler::count(count)) };
        // SAFETY: each object points at its dependence.
        let dependences: Vec<_> = objects.iter().map(|&object| unsafe { *object }).collect();
        let caller = ferry_ompt::Caller::find();
        libomp::spawn(&dependences, move || caller.delegate(|| _ = run(name, || Ok(work))));
    };
    status(name, gate::enter(plan).map(spawn))
}

#[unsafe(no_mangle)]
unsafe extern "C" fn omp_target_memcpy_async(
    to: *mut c_void,
    from: *const c_void,
    bytes: usize,
    to_offset: usize,
    from_offset: usize,
    to_device: c_int,
    from_device: c_int,
    count: c_int,
    objects: *const *const Dependence,
) -> c_int {
    let (offsets, devices) = ([to_offset, from_offset], [to_device, from_device]);
    // SAFETY: the program vouches for the objects, and for the ranges until the task has run.
    unsafe {
        defer("omp_target_memcpy_async", count, objects, || {
            plan_copy([to, from], bytes, offsets, devices)
        })
    }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn omp_target_memset_async(
    to: *mut c_void,
    value: c_int,
    bytes: usize,
    device: c_int,
    count: c_int,
    objects: *const *const Dependence,
) -> *mut c_void {
    // SAFETY: the program vouches for the objects, and for the range until the task has run.
    let status = unsafe {
        defer("omp_target_memset_async", count, objects, || plan_fill(to, value, bytes, device))
    };
    if status == SUCCESS { to } else { ptr::null_mut() }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn omp_target_memcpy_rect_async(
    to: *mut c_void,
    from: *const c_void,
    element_bytes: usize,
    rank: c_int,
    volume: *const usize,
    to_offsets: *const usize,
    from_offsets: *const usize,
    to_dimensions: *const usize,
    from_dimensions: *const usize,
    to_device: c_int,
    from_device: c_int,
    count: c_int,
    objects: *const *const Dependence,
) -> c_int {
    if to.is_null() && from.is_null() {
        return c_int::MAX;
    }
    let lists = [volume, to_offsets, from_offsets, to_dimensions, from_dimensions];
    // SAFETY: the program vouches for the objects and lists, and for the arrays until the task has run.
    unsafe {
        let plan =
            || plan_rectangle([to, from], element_bytes, rank, lists, [to_device, from_device]);
        defer("omp_target_memcpy_rect_async", count, objects, plan)
    }
}
