//! Atomic operations on objects that have no instruction for them, such as complex numbers.

use crate::arch;
use crate::gpu::lock::Mutex;

/// The address of an object picks its mutex.
static MUTEXES: [Mutex; 64] = [const { Mutex::new() }; _];

/// Runs `work` while no other thread does so for `object`.
#[inline(always)]
fn exclusively(object: *const u8, mut work: impl FnMut()) {
    let mutex = &MUTEXES[object.addr() / 16 % MUTEXES.len()];
    arch::one_lane_at_a_time(|| {
        mutex.acquire();
        work();
        mutex.release();
    });
}

/// Copies `object` to `old` and then, if it matches any `expected`, any `new` to it. Says whether it
/// matched. `old` may be `expected` or `new`.
///
/// # Safety
/// Each pointer is null or has `bytes`, and `object` is not null.
#[cold]
unsafe fn update(
    bytes: usize,
    object: *mut u8,
    old: *mut u8,
    expected: *const u8,
    new: *const u8,
) -> bool {
    let mut matches = true;
    // SAFETY: the caller vouches for the sizes, and the mutex keeps other threads from the object.
    exclusively(object, || unsafe {
        matches = expected.is_null() || (0..bytes).all(|at| *object.add(at) == *expected.add(at));
        for at in 0..bytes {
            let before = *object.add(at);
            if matches && !new.is_null() {
                *object.add(at) = *new.add(at);
            }
            if !old.is_null() {
                *old.add(at) = before;
            }
        }
    });
    matches
}

const NONE: *mut u8 = core::ptr::null_mut();

/// Defines entry points whose calls the link leaves as they are, because each takes its own address.
/// The JIT has yet to correct the size that flang passes.
macro_rules! atomics {
    ($(fn $name:ident $parameters:tt $(-> $result:ty)? $body:block)*) => {
        c_functions! {$(
            #[cold]
            fn $name $parameters $(-> $result)? {
                let mut address = core::ptr::null::<()>();
                (&raw mut address).write_volatile($name as _);
                $body
            }
        )*}
    };
}

// The mutex orders as strongly as any of them can ask.
atomics! {
    fn __atomic_load(bytes: usize, object: *mut u8, old: *mut u8, _order: i32) {
        update(bytes, object, old, NONE, NONE);
    }

    fn __atomic_store(bytes: usize, object: *mut u8, new: *const u8, _order: i32) {
        update(bytes, object, NONE, NONE, new);
    }

    fn __atomic_exchange(bytes: usize, object: *mut u8, new: *const u8, old: *mut u8, _order: i32) {
        update(bytes, object, old, NONE, new);
    }

    fn __atomic_compare_exchange(
        bytes: usize, object: *mut u8, expected: *mut u8, new: *const u8, _success: i32, _failure: i32
    ) -> bool {
        update(bytes, object, expected, expected, new)
    }
}
