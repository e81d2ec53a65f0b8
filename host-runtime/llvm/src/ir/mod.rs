//! Reading and changing the inside of a module.
//!
//! Handles borrow their module, and passes need it mutably, so none outlives a pass. As in LLVM
//! itself, the rest is up to the caller: operands must have the types that their instruction asks
//! for, and no copy of a handle may be used once it is erased. [`Module::verify`] checks the result.
//!
//! Values, types, instructions, functions and symbols lead to each other, as LLVM's classes do.
//!
//! [`Module::verify`]: super::Module::verify

/// Calls a function of LLVM's C API.
macro_rules! llvm {
    ($name:ident($($argument:expr),*)) => {{
        let function = $crate::sys::api().$name;
        // SAFETY: every handle is live while it borrows its module, and its Rust type says that it
        // is of the class that the function casts it to. Text is passed with its length or a NUL.
        #[allow(unused_unsafe, reason = "an argument may be another such call")]
        let result = unsafe { function($($argument),*) };
        result
    }};
}

/// Declares a handle to something inside a module.
macro_rules! handle {
    ($(#[$doc:meta])* $name:ident) => {
        $(#[$doc])*
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
        #[repr(transparent)]
        pub struct $name<'m>(pub(super) Ref, std::marker::PhantomData<&'m ()>);

        impl $name<'_> {
            pub(super) fn new(raw: Ref) -> Self {
                Self(raw, std::marker::PhantomData)
            }
        }
    };
}

/// Declares a kind of [`Value`].
macro_rules! value_class {
    ($(#[$doc:meta])* $name:ident: $parent:ident) => {
        $(#[$doc])*
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
        pub struct $name<'m>($parent<'m>);

        impl $name<'_> {
            pub(super) fn new(raw: Ref) -> Self {
                Self($parent::new(raw))
            }
        }

        impl<'m> std::ops::Deref for $name<'m> {
            type Target = $parent<'m>;

            fn deref(&self) -> &Self::Target {
                &self.0
            }
        }
    };
}

mod builder;
mod contents;
mod debug;
mod details;
mod flow;
mod function;
mod helpers;
mod instruction;
mod replacing;
mod symbol;
mod types;
mod value;
mod walks;

pub use builder::{AtomicOperation, Builder, Comparison};
pub use details::Ordering;
pub use flow::Flow;
pub use function::{AttributeIndex, Block, Function};
pub use instruction::{Instruction, Opcode};
pub use symbol::{Linkage, Symbol, Variable, Visibility};
pub use types::{Layout, Type, TypeKind};
pub use value::Value;
pub use walks::{Origin, Step};

use super::sys::Ref;

fn non_null(raw: Ref) -> Option<Ref> {
    (!raw.is_null()).then_some(raw)
}

/// One of LLVM's linked lists, copied so that the caller may change it meanwhile.
fn list<T>(first: Ref, next: impl Fn(Ref) -> Ref, wrap: impl Fn(Ref) -> T) -> Vec<T> {
    std::iter::successors(non_null(first), |&item| non_null(next(item))).map(wrap).collect()
}

/// Copies bytes that LLVM owns.
fn bytes(start: *const std::ffi::c_char, length: usize) -> Vec<u8> {
    if start.is_null() {
        return Vec::new();
    }
    // SAFETY: callers pass the pointer and length that LLVM has just returned.
    unsafe { std::slice::from_raw_parts(start.cast(), length) }.to_vec()
}

/// Copies text that LLVM owns.
fn text(start: *const std::ffi::c_char, length: usize) -> String {
    String::from_utf8_lossy(&bytes(start, length)).into()
}

/// Copies a C string that LLVM owns. Null stands for an empty one.
fn c_text(start: *const std::ffi::c_char) -> String {
    // SAFETY: callers pass a pointer that LLVM has just returned.
    text(start, if start.is_null() { 0 } else { unsafe { libc::strlen(start) } })
}
