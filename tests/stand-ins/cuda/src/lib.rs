//! A strict stand-in for `libcuda.so.1`, written from the documentation in `cuda.h`.
//!
//! Beyond what [`ferry_stand_in`] brings, it insists that every object is used in its own context,
//! compiles PTX with the real `ptxas`, and takes kernels' parameters and limits from the real cubin.
//! Like the driver, it stays broken after a fault, is dead in a forked child, and shuts down in an
//! exit handler that `cuInit` registers.
//!
//! | Variable | Sets | Default |
//! |---|---|---|
//! | `STAND_IN_GPUS` | The cards' compute capabilities | `90,90` |
//! | `STAND_IN_CUDA` | What `cuDriverGetVersion` says | `12090` |

#![allow(non_snake_case)]

/// Defines exported functions whose bodies run on the locked [`Driver`](driver::Driver), once it is
/// in the state that they need.
macro_rules! entry_points {
    ($($needs:ident fn $name:ident($driver:pat $(, $parameter:ident: $type:ty)* $(,)?) $body:block)*) => {$(
        /// # Safety
        /// As `cuda.h` says.
        #[unsafe(no_mangle)]
        unsafe extern "C" fn $name($($parameter: $type),*) -> u32 {
            $crate::driver::call(stringify!($name), $crate::driver::Needs::$needs, |$driver| $body)
        }
    )*};
}

mod driver;
