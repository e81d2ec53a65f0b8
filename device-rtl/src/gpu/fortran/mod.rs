//! The parts of flang's runtime that its code for kernels commonly calls.
//!
//! flang's own runtime has no GPU build in any distribution. Signatures are those of its headers,
//! and the source positions that they carry are ignored.

/// Defines entry points that are one expression each, and stay out of line.
macro_rules! fortran {
    ($($(#[$attribute:meta])* fn $name:ident $parameters:tt $(-> $result:ty)? = $value:expr;)*) => {$(
        $(#[$attribute])*
        #[unsafe(export_name = concat!("_FortranA", stringify!($name)))]
        #[cold]
        #[allow(non_snake_case)]
        extern "C" fn $name $parameters $(-> $result)? {
            trace!();
            $value
        }
    )*};
}

mod assign;
mod descriptor;
mod output;
mod reduce;
mod scalar;
mod storage;

/// The name of a source file.
type File = *const u8;
