//! A strict stand-in for `libze_loader.so.1` with Intel's driver behind it, written from `ze_api.h`.
//!
//! Beyond what [`ferry_stand_in`] brings, it checks the tag of every structure and the context of
//! every object. Commands have no more order than their events give them. It takes kernels, their
//! parameters and variables from real SPIR-V, whose twin is the NVPTX bitcode of the same source.
//!
//! | Variable | Sets | Default |
//! |---|---|---|
//! | `STAND_IN_GPUS` | How many there are | `2` |
//! | `STAND_IN_LEVEL_ZERO` | The minor version of the driver's API | `3` |

#![allow(non_snake_case)]

/// Defines exported functions whose bodies run on the locked [`Driver`](driver::Driver).
macro_rules! entry_points {
    ($(fn $name:ident($driver:pat $(, $parameter:ident: $type:ty)* $(,)?) $body:block)*) => {$(
        /// # Safety
        /// As `ze_api.h` says.
        #[unsafe(no_mangle)]
        unsafe extern "C" fn $name($($parameter: $type),*) -> u32 {
            $crate::driver::call(stringify!($name), |$driver| $body)
        }
    )*};
}

/// Insists that a structure has the tag of its type.
macro_rules! require_tag {
    ($structure:expr, $tag:ident) => {
        ferry_stand_in::require!($structure.stype == $tag, "it is no {}", stringify!($tag))
    };
}

mod driver;
mod spirv;
