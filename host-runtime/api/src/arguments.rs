//! What a launch passes: numbers and mapped slices.

use ferry_runtime::abi::signature::{INPUT, OUTPUT};

use crate::{Element, Input, Output};
pub(crate) use sealed::Passed;

mod sealed {
    use ferry_runtime::mapping::Item;

    use crate::Device;

    /// One argument: its code in a signature, and its number or length.
    pub struct Passed {
        pub(crate) code: u8,
        pub(crate) word: u64,
        pub(crate) slice: Option<(Device, Item)>,
    }

    pub trait Pass {
        fn pass(&self) -> Passed;
    }

    pub trait PassAll {
        fn pass_all(&self) -> Vec<Passed>;
    }
}

/// A number; `&Input` or `&Output` for a slice that the kernel reads; `&mut Output` for one that it
/// writes.
pub trait Argument: sealed::Pass {}

impl<T: sealed::Pass> Argument for T {}

/// A tuple of up to 16 [`Argument`]s.
pub trait Arguments: sealed::PassAll {}

impl<T: sealed::PassAll> Arguments for T {}

macro_rules! numbers {
    ($($number:ty)*) => {$(
        impl sealed::Pass for $number {
            fn pass(&self) -> Passed {
                Passed { code: Self::CODE, word: self.to_word(), slice: None }
            }
        }
    )*};
}
numbers!(u8 i8 u16 i16 u32 i32 u64 i64 usize isize f32 f64);

macro_rules! slices {
    ($($guard:ty => $access:ident,)*) => {$(
        impl<T: Element> sealed::Pass for $guard {
            fn pass(&self) -> Passed {
                let slice = Some((self.0.device, self.0.item));
                Passed { code: T::CODE | $access, word: self.0.length as u64, slice }
            }
        }
    )*};
}
slices!(&Input<'_, T> => INPUT, &Output<'_, T> => INPUT, &mut Output<'_, T> => OUTPUT,);

macro_rules! tuples {
    ($($name:ident)*) => {
        impl<$($name: Argument),*> sealed::PassAll for ($($name,)*) {
            #[allow(non_snake_case, reason = "each value is named after its type")]
            fn pass_all(&self) -> Vec<Passed> {
                let ($($name,)*) = self;
                vec![$($name.pass()),*]
            }
        }
        tuples!(@shorter $($name)*);
    };
    (@shorter) => {};
    (@shorter $first:ident $($rest:ident)*) => { tuples!($($rest)*); };
}
tuples!(A B C D E F G H I J K L M N O P);
