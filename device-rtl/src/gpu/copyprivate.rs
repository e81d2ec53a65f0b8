//! `copyprivate`. No thread can read another's stack, so the variables go by way of the heap.
//!
//! ```text
//! heap block:  the address of each stage | stage, canary | stage, canary | ...
//! ```

use ferry_abi::extension::record::{Problem, Purpose};

use super::debug::report;
use super::memory::{self, ALIGNMENT};
use super::storage::shared;
use super::team::Width;
use super::{Location, Opaque};

/// The compiler's function that assigns each variable.
type Assign = unsafe extern "C" fn(to: Opaque, from: Opaque);

shared! {
    static STAGING: Opaque;
}

/// The room for a variable whose size the compiler does not tell.
const UNKNOWN_BYTES: usize = 16 << 10;

const CANARY: u64 = 0x5ca1_ab1e_c0de_f00d;

/// From clang, `variables` is a list of `list_bytes` of addresses. From flang, it is one variable's
/// address, and `list_bytes` is 0.
#[unsafe(no_mangle)]
#[cold]
unsafe extern "C" fn __kmpc_copyprivate(
    _: Location,
    _: i32,
    list_bytes: usize,
    variables: Opaque,
    assign: Assign,
    is_source: i32,
) {
    trace!();
    let count = list_bytes / size_of::<Opaque>();
    // SAFETY: the compiler made the function for these variables.
    unsafe { broadcast(count, |_| UNKNOWN_BYTES, variables, assign, is_source != 0) }
}

/// What `ferry cc` calls instead, where it knows the `sizes` of all `count` variables.
#[unsafe(no_mangle)]
#[cold]
unsafe extern "C" fn __ferry_copyprivate(
    sizes: *const usize,
    count: usize,
    variables: Opaque,
    assign: Assign,
    is_source: i32,
) {
    trace!();
    // SAFETY: the compiler made the function and the sizes for these variables.
    unsafe { broadcast(count, |index| *sizes.add(index), variables, assign, is_source != 0) }
}

/// # Safety
/// `assign` suits `variables`: a list of `listed` addresses or, if that is 0, one variable.
#[inline(always)]
unsafe fn broadcast(
    listed: usize,
    size: impl Fn(usize) -> usize,
    variables: Opaque,
    assign: Assign,
    is_source: bool,
) {
    let width = Width::current();
    if width.threads() == 1 {
        return;
    }
    let mut list: *mut *mut u8 = core::ptr::null_mut();
    if is_source {
        let count = listed.max(1);
        let list_bytes = (count * size_of::<Opaque>()).next_multiple_of(ALIGNMENT);
        let room = |index| (size(index) + size_of_val(&CANARY)).next_multiple_of(ALIGNMENT);
        let bytes = list_bytes + (0..count).map(room).sum::<usize>();
        list = memory::allocate(bytes, Purpose::Copyprivate).cast();
        // SAFETY: the block has room for all of this. A variable that overruns its stage ends the
        // kernel before anything else uses the heap.
        unsafe {
            let canary = |index| (*list.add(index)).add(room(index)).cast::<u64>().sub(1);
            let mut stage = list.cast::<u8>().add(list_bytes);
            stage.write_bytes(0, bytes - list_bytes);
            for index in 0..count {
                *list.add(index) = stage;
                *canary(index) = CANARY;
                stage = stage.add(room(index));
            }
            STAGING.set(if listed == 0 { (*list).cast() } else { list.cast() });
            assign(STAGING.get(), variables);
            if (0..count).any(|index| *canary(index) != CANARY) {
                report::fail(Problem::CopyprivateTooLarge, UNKNOWN_BYTES as u64, 0);
            }
        }
    }
    width.barrier();
    if !is_source {
        // SAFETY: the staged variables have the same types.
        unsafe { assign(variables, STAGING.get()) };
    }
    width.barrier();
    if is_source {
        // SAFETY: it was allocated above, and every thread has its copy.
        unsafe { memory::free(list.cast()) };
    }
}
