//! Declaring a kernel; [`ferry_abi::signature`] has the calling convention.

unsafe extern "C" {
    /// Tells the device runtime that every thread runs the kernel.
    #[link_name = "__ferry_start_bare"]
    pub safe fn start();
}

/// # Safety
/// `len` elements at `address` outlive the result, and meanwhile nothing writes them.
pub unsafe fn input<'a, T>(address: u64, len: u64) -> &'a [T] {
    if len == 0 {
        return &[];
    }
    // SAFETY: the caller vouches for them.
    unsafe { core::slice::from_raw_parts(address as *const T, len as usize) }
}

/// Declares kernels, which the host launches by name.
///
/// Each parameter is a number, a `&[T]` or an [`Output<T>`](crate::Output) of numbers, written in just
/// that form. The image records their types, and the host checks each launch against them.
#[macro_export]
macro_rules! kernel {
    ($($(#[$attribute:meta])* $visibility:vis fn $name:ident($($parameters:tt)*) $body:block)*) => {$(
        $(#[$attribute])*
        #[inline(always)]
        $visibility fn $name($($parameters)*) {
            $crate::trace!();
            $body
        }

        $crate::kernel_entry!($name [] [] [] $($parameters)*);
    )*};
}

/// Takes a kernel's parameters one at a time, gathering their words, values and codes.
#[doc(hidden)]
#[macro_export]
macro_rules! kernel_entry {
    ($name:ident [$($word:ident)*] [$($value:tt)*] [$($code:tt)*]
        $parameter:ident: &[$element:ty] $(, $($rest:tt)*)?) => {
        $crate::kernel_entry!(
            $name [$($word)* address len] [$($value)* ($crate::private::input(address, len))]
            [$($code)* ($crate::private::INPUT + <$element as $crate::Element>::CODE)] $($($rest)*)?
        );
    };
    ($name:ident [$($word:ident)*] [$($value:tt)*] [$($code:tt)*]
        $parameter:ident: Output<$element:ty> $(, $($rest:tt)*)?) => {
        $crate::kernel_entry!(
            $name [$($word)* address len]
            [$($value)* ($crate::private::output::<$element>(address, len))]
            [$($code)* ($crate::private::OUTPUT + <$element as $crate::Element>::CODE)] $($($rest)*)?
        );
    };
    ($name:ident [$($word:ident)*] [$($value:tt)*] [$($code:tt)*]
        $parameter:ident: $number:ty $(, $($rest:tt)*)?) => {
        $crate::kernel_entry!(
            $name [$($word)* number] [$($value)* (<$number as $crate::Element>::from_word(number))]
            [$($code)* (<$number as $crate::Element>::CODE)] $($($rest)*)?
        );
    };
    ($name:ident [$($word:ident)*] [$(($value:expr))*] [$(($code:expr))*]) => {
        #[cfg(any(target_arch = "nvptx64", target_arch = "amdgpu"))]
        const _: () = {
            #[unsafe(export_name = ::core::stringify!($name))]
            #[unsafe(link_section = "ferry.kernel")]
            #[allow(unused_unsafe, clippy::too_many_arguments)]
            unsafe extern "C" fn __entry($($word: u64),*) {
                $crate::private::start();
                // SAFETY: the host has checked its arguments against the signature below, and lends
                // the memory of each slice to this launch.
                unsafe { $name($($value),*) }
            }

            #[unsafe(export_name = ::core::concat!(::core::stringify!($name), "_signature"))]
            #[unsafe(link_section = "ferry.host")]
            static mut SIGNATURE: [u8; [$($code,)* 0].len()] = [$($code,)* 0];
        };
        // On the host nothing calls a kernel, yet its crate should pass `cargo check`.
        const _: [u8; [$($code,)* 0].len()] = {
            let _ = $name;
            [$($code,)* 0]
        };
    };
}
