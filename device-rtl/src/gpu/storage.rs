//! Variables in a block's shared memory, and flags that show what a program uses.

use core::cell::UnsafeCell;
use core::mem::MaybeUninit;
use core::sync::atomic::AtomicU32;

use crate::arch::{self, MAX_THREADS};

/// Declares variables that each block has its own copy of, in shared memory.
macro_rules! shared {
    ($($(#[$doc:meta])* static $name:ident: $type:ty;)*) => {$(
        $(#[$doc])*
        #[unsafe(link_section = "ferry.shared")]
        static $name: $crate::gpu::storage::Shared<$type> = $crate::gpu::storage::Shared::new();
    )*};
}
pub(super) use shared;

/// A variable of [`shared!`]. It holds anything until it is set.
///
/// Invariant, which the module that declares it upholds: a barrier separates each write from other
/// threads' accesses, except that threads may write the same value at once.
#[repr(transparent)]
pub struct Shared<T>(UnsafeCell<MaybeUninit<T>>);

// SAFETY: by the invariant above, no thread sees a value change under it.
unsafe impl<T> Sync for Shared<T> {}

impl<T> Shared<T> {
    pub const fn new() -> Self {
        Self(UnsafeCell::new(MaybeUninit::uninit()))
    }

    pub fn as_ptr(&self) -> *mut T {
        self.0.get().cast()
    }
}

impl<T: Copy> Shared<T> {
    pub fn get(&self) -> T {
        // SAFETY: by the type's invariant, and each variable is set before it is read.
        unsafe { self.as_ptr().read() }
    }

    pub fn set(&self, value: T) {
        // SAFETY: by the type's invariant.
        unsafe { self.as_ptr().write(value) }
    }

    /// Sets a value for the workers of a generic kernel. OpenMPOpt would delete a plain store,
    /// because it looks for readers before it has built their state machine.
    pub fn publish(&self, value: T) {
        // SAFETY: by the type's invariant.
        unsafe { self.as_ptr().write_volatile(value) }
    }
}

impl Shared<u32> {
    /// For a variable that threads change between barriers.
    pub fn atomic(&self) -> &AtomicU32 {
        // SAFETY: it is aligned, and plain accesses are a barrier away.
        unsafe { AtomicU32::from_ptr(self.as_ptr()) }
    }
}

/// One value for each thread of the block.
pub type PerThread<T> = [T; MAX_THREADS];

impl<T: Copy> Shared<PerThread<T>> {
    pub fn of(&self, thread: u32) -> &Shared<T> {
        // SAFETY: `Shared` is transparent, and the index is reduced to the array's length.
        unsafe { &*self.as_ptr().cast::<Shared<T>>().add(thread as usize % MAX_THREADS) }
    }

    pub fn mine(&self) -> &Shared<T> {
        self.of(arch::thread())
    }
}

/// Whether any thread has used a rare feature yet.
///
/// In a program that cannot use it, nothing sets the flag. The optimiser then knows that it is false,
/// and removes the code and the shared memory that it guards. The device link may copy it, and takes every
/// variable of one byte in global memory for such a flag.
pub struct Feature(UnsafeCell<bool>);

// SAFETY: the flag only ever becomes true, and a thread depends on seeing that only if it, or a
// thread that it has since met at a barrier, set it.
unsafe impl Sync for Feature {}

impl Feature {
    pub const fn new() -> Self {
        Self(UnsafeCell::new(false))
    }

    pub fn is_used(&self) -> bool {
        // SAFETY: see `Sync`.
        unsafe { self.0.get().read() }
    }

    pub fn mark_used(&self) {
        // Stores by every thread of a grid would queue up at this one address.
        if !self.is_used() {
            // SAFETY: see `Sync`.
            unsafe { self.0.get().write(true) }
        }
    }
}
