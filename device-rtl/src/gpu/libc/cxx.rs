//! What C++ programs need of their runtime library: `new` and `delete`, local statics, and the
//! places where libstdc++'s headers would throw.

use core::sync::atomic::AtomicU32;
use core::sync::atomic::Ordering::Relaxed;

use ferry_abi::extension::record::Purpose;

use crate::arch;
use crate::gpu::Opaque;
use crate::gpu::debug::report;
use crate::gpu::lock::Mutex;
use crate::gpu::memory::{allocate, allocator, free, malloc};

/// Defines functions under their mangled names.
macro_rules! mangled {
    ($($symbol:literal: fn $name:ident $parameters:tt $(-> $result:ty)? = $value:expr;)*) => {$(
        #[unsafe(export_name = $symbol)]
        unsafe extern "C" fn $name $parameters $(-> $result)? {
            trace!();
            $value
        }
    )*};
}

fn delete(block: *mut u8) {
    // SAFETY: C++ lets a program delete only null, or what `new` gave it.
    unsafe { free(block) }
}

mangled! {
    "_Znwm": fn operator_new(bytes: usize) -> *mut u8 = allocate(bytes, Purpose::New);
    "_Znam": fn operator_new_array(bytes: usize) -> *mut u8 = allocate(bytes, Purpose::New);
    "_ZnwmRKSt9nothrow_t": fn operator_try_new(bytes: usize, _: *const u8) -> *mut u8 =
        malloc(bytes.max(1));
    "_ZnamRKSt9nothrow_t": fn operator_try_new_array(bytes: usize, _: *const u8) -> *mut u8 =
        malloc(bytes.max(1));
    "_ZdlPv": fn operator_delete(block: *mut u8) = delete(block);
    "_ZdaPv": fn operator_delete_array(block: *mut u8) = delete(block);
    "_ZdlPvm": fn operator_delete_sized(block: *mut u8, _: usize) = delete(block);
    "_ZdaPvm": fn operator_delete_array_sized(block: *mut u8, _: usize) = delete(block);

    "_ZnwmSt11align_val_t": fn operator_new_aligned(bytes: usize, alignment: usize) -> *mut u8 =
        allocator::new_aligned(bytes, alignment);
    "_ZnamSt11align_val_t": fn operator_new_array_aligned(bytes: usize, alignment: usize) -> *mut u8 =
        allocator::new_aligned(bytes, alignment);
    "_ZdlPvSt11align_val_t": fn operator_delete_aligned(block: allocator::Block, _: usize) =
        block.release();
    "_ZdaPvSt11align_val_t": fn operator_delete_array_aligned(block: allocator::Block, _: usize) =
        block.release();
    "_ZdlPvmSt11align_val_t":
        fn operator_delete_sized_aligned(block: allocator::Block, _: usize, _: usize) = block.release();
    "_ZdaPvmSt11align_val_t":
        fn operator_delete_array_sized_aligned(block: allocator::Block, _: usize, _: usize) =
        block.release();
}

macro_rules! throws {
    ($($symbol:literal: $name:ident $parameters:tt;)*) => {
        mangled! {$(
            $symbol: fn $name $parameters -> ! =
                report::stop(concat!("a kernel threw `std::", stringify!($name), "`"));
        )*}
    };
}

throws! {
    "_ZSt17__throw_bad_allocv": bad_alloc();
    "_ZSt28__throw_bad_array_new_lengthv": bad_array_new_length();
    "_ZSt25__throw_bad_function_callv": bad_function_call();
    "_ZSt24__throw_invalid_argumentPKc": invalid_argument(_: Opaque);
    "_ZSt20__throw_length_errorPKc": length_error(_: Opaque);
    "_ZSt19__throw_logic_errorPKc": logic_error(_: Opaque);
    "_ZSt20__throw_out_of_rangePKc": out_of_range(_: Opaque);
}

/// Guards the constructor of a local static. Compiled code tests the first byte before it calls us.
#[repr(C)]
struct Guard {
    is_done: AtomicU32,
    mutex: Mutex,
}

impl Guard {
    /// Whether this thread is to run the constructor.
    fn begin(&self) -> bool {
        // Repaired code calls this every time.
        if self.is_done.load(Relaxed) != 0 {
            arch::flush();
            return false;
        }
        self.mutex.acquire();
        let is_done = self.is_done.load(Relaxed) != 0;
        arch::flush();
        if is_done {
            self.mutex.release();
        }
        !is_done
    }

    fn finish(&self) {
        arch::flush();
        self.is_done.store(1, Relaxed);
        self.mutex.release();
    }
}

/// Only its address is used.
#[unsafe(no_mangle)]
#[allow(non_upper_case_globals)]
static __dso_handle: u8 = 0;

forward! {
    fn __cxa_guard_acquire(guard: &Guard) -> i32 = guard.begin().into();
    fn __cxa_guard_release(guard: &Guard) = guard.finish();
    /// A local static lasts as long as its image, and goes with it undestroyed.
    fn __cxa_atexit(_destructor: Opaque, _object: Opaque, _library: Opaque) -> i32 = 0;

    fn __cxa_pure_virtual() -> ! = report::stop("a kernel called a pure virtual function");
    fn __cxa_deleted_virtual() -> ! = report::stop("a kernel called a deleted virtual function");
}
