//! Barriers, and the constructs that one thread runs for its team.

use ferry_abi::extension::record::{Problem, Purpose};

use super::debug::report;
use super::storage::shared;
use super::team::Width;
use super::{Location, Opaque, memory};
use crate::arch;

fn is_thread(number: i32) -> i32 {
    (Width::current().member().rank.cast_signed() == number).into()
}

forward! {
    fn __kmpc_barrier(_: Location, _: i32) = Width::current().barrier();
    fn __kmpc_flush(_: Location) = arch::fence_device();

    fn __kmpc_master(_: Location, _: i32) -> i32 = is_thread(0);
    fn __kmpc_end_master(_: Location, _: i32) = ();
    fn __kmpc_masked(_: Location, _: i32, filter: i32) -> i32 = is_thread(filter);
    fn __kmpc_end_masked(_: Location, _: i32) = ();
    fn __kmpc_single(_: Location, _: i32) -> i32 = is_thread(0);
    fn __kmpc_end_single(_: Location, _: i32) = ();
}

// The device's `cancel-var` is false, so by the specification a request to cancel is ignored.
forward! {
    fn omp_get_cancellation() -> i32 = 0;
    fn __kmpc_cancel(location: Location, _: i32, _construct: i32) -> i32 = {
        // SAFETY: the location is the compiler's.
        unsafe { report::ignored_cancellation(location) };
        0
    };
    fn __kmpc_cancellationpoint(_: Location, _: i32, _construct: i32) -> i32 = 0;
    fn __kmpc_cancel_barrier(_: Location, _: i32) -> i32 = {
        Width::current().barrier();
        0
    };
}

shared! {
    static STAGING: Opaque;
}

/// Room for one `copyprivate` variable. The compiler does not say how large it is.
#[repr(C, align(16))]
struct Stage {
    bytes: [u8; Stage::BYTES],
    canary: u64,
}

impl Stage {
    const BYTES: usize = 16 << 10;
    const CANARY: u64 = 0x5ca1_ab1e_c0de_f00d;
}

/// No thread can read another's stack, so the variables go by way of the heap.
///
/// From clang, `variables` is a list of `list_bytes` of addresses. From flang, it is one variable's
/// address, and `list_bytes` is 0.
#[unsafe(no_mangle)]
#[cold]
unsafe extern "C" fn __kmpc_copyprivate(
    _: Location,
    _: i32,
    list_bytes: usize,
    variables: Opaque,
    copy: unsafe extern "C" fn(to: Opaque, from: Opaque),
    is_source: i32,
) {
    trace!();
    let width = Width::current();
    if width.threads() == 1 {
        return;
    }
    let count = (list_bytes / size_of::<Opaque>()).max(1);
    let mut stages: *mut Stage = core::ptr::null_mut();
    if is_source != 0 {
        let bytes = count * (size_of::<Stage>() + size_of::<Opaque>());
        stages = memory::allocate(bytes, Purpose::Copyprivate).cast();
        // SAFETY: the block holds `count` stages and then their addresses. A variable that overruns
        // its stage ends the kernel before anything else uses the heap.
        unsafe {
            let list = stages.add(count).cast::<*mut Stage>();
            stages.write_bytes(0, count);
            for index in 0..count {
                (*stages.add(index)).canary = Stage::CANARY;
                *list.add(index) = stages.add(index);
            }
            STAGING.set(if list_bytes == 0 { stages.cast() } else { list.cast() });
            copy(STAGING.get(), variables);
            if (0..count).any(|index| (*stages.add(index)).canary != Stage::CANARY) {
                report::fail(Problem::CopyprivateTooLarge, Stage::BYTES as u64, 0);
            }
        }
    }
    width.barrier();
    if is_source == 0 {
        // SAFETY: the staged variables have the same types.
        unsafe { copy(variables, STAGING.get()) };
    }
    width.barrier();
    if is_source != 0 {
        // SAFETY: it was allocated above, and every thread has its copy.
        unsafe { memory::free(stages.cast()) };
    }
}
