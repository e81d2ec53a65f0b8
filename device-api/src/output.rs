//! Memory that many threads write.

use core::cell::UnsafeCell;
use core::marker::PhantomData;
use core::mem::MaybeUninit;
use core::ops::Add;
use core::sync::atomic::Ordering::Relaxed;
use core::sync::atomic::{AtomicU8, AtomicU16, AtomicU32, AtomicU64};

use crate::Element;
use crate::debug::fail;

/// Numbers that any thread may read and write at any time.
///
/// Each access is a relaxed atomic, so a race gives one of the values written, never undefined
/// behaviour. An index out of bounds ends the kernel with a message that names the caller's line.
#[derive(Clone, Copy)]
pub struct Output<'a, T> {
    start: *mut T,
    len: usize,
    memory: PhantomData<&'a [UnsafeCell<T>]>,
}

/// Evaluates `$use` with `$cell` as the atomic that is as wide as a `T`, at `$address`.
macro_rules! with_atomic {
    ($address:expr, |$cell:ident| $use:expr) => {
        match size_of::<T>() {
            1 => with_atomic!(AtomicU8, $address, $cell, $use),
            2 => with_atomic!(AtomicU16, $address, $cell, $use),
            4 => with_atomic!(AtomicU32, $address, $cell, $use),
            _ => with_atomic!(AtomicU64, $address, $cell, $use),
        }
    };
    ($atomic:ty, $address:expr, $cell:ident, $use:expr) => {{
        // SAFETY: an element is aligned to its size, and an `Output` accesses it only atomically.
        let $cell = unsafe { <$atomic>::from_ptr($address.cast()) };
        $use
    }};
}

impl<T: Element> Output<'_, T> {
    /// The number of elements.
    pub fn len(&self) -> usize {
        self.len
    }

    /// Whether there are no elements.
    pub fn is_empty(&self) -> bool {
        self.len == 0
    }

    /// Reads an element.
    #[track_caller]
    pub fn get(&self, index: usize) -> T {
        let address = self.address(index);
        T::from_word(with_atomic!(address, |cell| cell.load(Relaxed) as _))
    }

    /// Writes an element.
    #[track_caller]
    pub fn set(&self, index: usize, value: T) {
        let address = self.address(index);
        with_atomic!(address, |cell| cell.store(value.to_word() as _, Relaxed));
    }

    /// Replaces an element by `change` of it, in one atomic step, and returns what it was.
    /// `change` runs again whenever another thread comes between.
    #[track_caller]
    pub fn update(&self, index: usize, change: impl Fn(T) -> T) -> T {
        let address = self.address(index);
        let change = |word| change(T::from_word(word)).to_word();
        T::from_word(with_atomic!(address, |cell| {
            let (Ok(old) | Err(old)) =
                cell.fetch_update(Relaxed, Relaxed, |old| Some(change(old as _) as _));
            old as _
        }))
    }

    /// Adds to an element in one atomic step, and returns what it was.
    #[track_caller]
    pub fn add(&self, index: usize, value: T) -> T
    where
        T: Add<Output = T>,
    {
        self.update(index, |old| old + value)
    }

    #[track_caller]
    fn address(&self, index: usize) -> *mut T {
        if index >= self.len {
            fail("index < output.len()");
        }
        self.start.wrapping_add(index)
    }
}

/// # Safety
/// `len` elements at `address` outlive the result, and meanwhile are accessed only through `Output`s.
pub unsafe fn output<'a, T>(address: u64, len: u64) -> Output<'a, T> {
    Output { start: address as *mut T, len: len as usize, memory: PhantomData }
}

/// The storage of [`team_array!`](crate::team_array).
#[repr(transparent)]
pub struct TeamCell<T, const N: usize>(UnsafeCell<MaybeUninit<[T; N]>>);

// SAFETY: it is accessed only through `Output`s.
unsafe impl<T: Element, const N: usize> Sync for TeamCell<T, N> {}

impl<T: Element, const N: usize> TeamCell<T, N> {
    /// # Safety
    /// The cell is a static in section `ferry.shared`, whose bits the build declares to be unknown
    /// rather than uninitialised.
    pub const unsafe fn new() -> Self {
        Self(UnsafeCell::new(MaybeUninit::uninit()))
    }

    /// The team's copy.
    pub fn view(&'static self) -> Output<'static, T> {
        Output { start: self.0.get().cast(), len: N, memory: PhantomData }
    }
}

/// An array in fast memory that the threads of one team share, as an [`Output`]:
/// `team_array![f64; 256]`. It starts with arbitrary numbers.
#[macro_export]
macro_rules! team_array {
    ($element:ty; $len:expr) => {{
        #[unsafe(link_section = "ferry.shared")]
        static ARRAY: $crate::private::TeamCell<$element, { $len }> = {
            // SAFETY: it is a static in that section.
            unsafe { $crate::private::TeamCell::new() }
        };
        ARRAY.view()
    }};
}
