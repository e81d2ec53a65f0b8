//! A strict stand-in for `libhsa-runtime64.so.1`, written from its headers and ROCr's behaviour.
//!
//! Beyond what [`ferry_stand_in`] brings, it reads real AQL packets from the ring, and holds each to
//! the descriptor and metadata of a real code object, hidden arguments included. Packets have no more
//! order than their barriers give them. A GPU reaches only memory that it was given access to, and
//! locked memory only at another address. A fault leaves its signal pending and calls the handlers.
//!
//! | Variable | Sets | Default |
//! |---|---|---|
//! | `STAND_IN_GPUS` | The cards' target IDs, or `none` | two of `gfx90a:sramecc+:xnack-` |
//! | `STAND_IN_ROCM` | `5` for no virtual memory, nearest socket or code object version 6 | `6` |

/// Defines exported functions whose bodies run on the locked [`Runtime`](runtime::Runtime).
/// Those that return a `value` in place of a status cannot be made to fail.
macro_rules! entry_points {
    ($(
        fn $name:ident($runtime:pat $(, $parameter:ident: $type:ty)* $(,)?) $body:block
    )*) => {$(
        /// # Safety
        /// As the header says.
        #[unsafe(no_mangle)]
        unsafe extern "C" fn $name($($parameter: $type),*) -> u32 {
            $crate::runtime::call(stringify!($name), |$runtime| $body)
        }
    )*};
    ($(
        value fn $name:ident($runtime:pat $(, $parameter:ident: $type:ty)* $(,)?) -> $result:ty $body:block
    )*) => {$(
        /// # Safety
        /// As the header says.
        #[unsafe(no_mangle)]
        unsafe extern "C" fn $name($($parameter: $type),*) -> $result {
            $crate::runtime::call_for_value(stringify!($name), |$runtime| $body)
        }
    )*};
}

mod code_object;
mod runtime;
