//! A driver's C interface, loaded at run time and checked against the vendor's header in the tests.
//!
//! Declarations use the header's own names, so each can be turned back into a C++ assertion.

use std::error::Error as _;
use std::ffi::OsStr;
use std::mem::ManuallyDrop;

/// What a driver's function returned, with the function's name for any message.
#[must_use = "every status is checked"]
#[derive(Clone, Copy, Debug)]
pub struct Returned<T> {
    /// The function.
    pub function: &'static str,
    /// Its result.
    pub value: T,
}

impl Returned<u32> {
    /// Whether the call succeeded, as zero says in every driver. `None` is for a failure that is
    /// not among the `expected`.
    #[inline]
    pub fn succeeded(self, expected: &[u32]) -> Option<bool> {
        (self.value == 0 || expected.contains(&self.value)).then_some(self.value == 0)
    }
}

/// A driver. It is never unloaded: drivers leave threads and exit handlers behind.
pub struct Library(ManuallyDrop<libloading::Library>);

impl Library {
    /// Opens the first of `candidates` that loads; the error is the loader's, for the first.
    ///
    /// # Safety
    /// The candidates name a driver, whose initialisers are safe to run.
    pub unsafe fn open(candidates: &[impl AsRef<OsStr>]) -> Result<Self, String> {
        let mut first_error = None;
        for candidate in candidates {
            // SAFETY: the caller vouches for the library.
            match unsafe { libloading::Library::new(candidate) } {
                Ok(library) => return Ok(Self(ManuallyDrop::new(library))),
                Err(error) => first_error.get_or_insert_with(|| {
                    error.source().map_or_else(|| error.to_string(), ToString::to_string)
                }),
            };
        }
        Err(first_error.unwrap_or_default())
    }

    /// The function called `name`, if the library has it.
    ///
    /// # Safety
    /// `F` is that function's type.
    pub unsafe fn function<F: Copy>(&self, name: &str) -> Option<F> {
        // SAFETY: the caller vouches for the type, and the library stays loaded.
        unsafe { self.0.get::<F>(name.as_bytes()) }.ok().map(|symbol| *symbol)
    }
}

/// C++ that compiles, after the vendor's header, only if our declarations agree with that header.
pub struct HeaderCheck(String);

const PRELUDE: &str = "\
#include <cstddef>
#include <cstdint>
#include <type_traits>
using u8 = uint8_t; using u16 = uint16_t; using u32 = uint32_t; using u64 = uint64_t;
using i32 = int32_t; using i64 = int64_t; using usize = size_t; using f32 = float;
using c_void = void; using c_char = char; using c_int = int; using c_ulonglong = unsigned long long;
";

impl Default for HeaderCheck {
    fn default() -> Self {
        Self(PRELUDE.to_owned())
    }
}

impl HeaderCheck {
    /// Asserts that the C++ `expression` has this `value`.
    pub fn value(&mut self, expression: &str, value: u64) {
        let expression = expression.replace("r#", "");
        self.0 += &format!("static_assert((uint64_t)({expression}) == {value}ull);\n");
    }

    /// Asserts that the function `name` has these Rust types; an empty `result` is `void`.
    pub fn function(&mut self, name: &str, parameters: &[&str], result: &str) {
        let pointer = function_pointer(parameters, result);
        self.0 += &format!("static_assert(std::is_same_v<decltype(&{name}), {pointer}>);\n");
    }

    /// Names a callback's type. If the header has the name too, C++ insists that they agree.
    pub fn callback(&mut self, name: &str, parameters: &[&str], result: &str) {
        self.0 += &format!("using {name} = {};\n", function_pointer(parameters, result));
    }

    /// The C++ text.
    pub fn source(&self) -> &str {
        &self.0
    }
}

fn function_pointer(parameters: &[&str], result: &str) -> String {
    let parameters: Vec<_> = parameters.iter().map(|parameter| c_type(parameter)).collect();
    format!("{} (*)({})", c_type(result), parameters.join(", "))
}

fn c_type(rust: &str) -> String {
    let rust = rust.trim();
    match rust.strip_prefix('*').and_then(|rest| rest.trim_start().split_once(char::is_whitespace))
    {
        Some(("const", pointee)) => format!("{} const *", c_type(pointee)),
        Some((_, pointee)) => format!("{} *", c_type(pointee)),
        None if rust.is_empty() => "void".to_owned(),
        None => rust.to_owned(),
    }
}

/// The size of the field that `_select` picks.
#[doc(hidden)]
pub fn field_size<S, F>(_select: fn(&S) -> &F) -> u64 {
    size_of::<F>() as u64
}

/// Declares the types, constants, structures and functions of a driver.
///
/// It defines `Api`, with one `unsafe` method for each function, and `header_check()`. An `optional`
/// function is one that older drivers lack; its method returns `None` there.
#[macro_export]
macro_rules! driver_interface {
    (
        types { $($alias:ident = $representation:ty;)* }
        constants { $($group:ty { $($constant:ident = $value:expr;)* })* }
        structures { $($structure:ident { $($field:ident: $field_type:ty,)* })* }
        callbacks { $($callback:ident($($input:ty),*) $(-> $output:ty)?;)* }
        functions { $($function:ident($($name:ident: $type:ty),* $(,)?) $(-> $result:ty)?;)* }
        optional { $($newer:ident($($newer_name:ident: $newer_type:ty),* $(,)?) -> $status:ty;)* }
    ) => {
        $(pub type $alias = $representation;)*
        $($(pub const $constant: $group = $value;)*)*
        $(
            #[repr(C)]
            #[derive(Clone, Copy)]
            pub struct $structure { $(pub $field: $field_type,)* }

            impl Default for $structure {
                fn default() -> Self {
                    // SAFETY: the fields are C's integers, arrays and pointers, all valid as zero.
                    unsafe { ::std::mem::zeroed() }
                }
            }
        )*
        $(pub type $callback = unsafe extern "C" fn($($input),*) $(-> $output)?;)*

        pub struct Api {
            $($function: unsafe extern "C" fn($($type),*) $(-> $result)?,)*
            $($newer: Option<unsafe extern "C" fn($($newer_type),*) -> $status>,)*
        }

        #[allow(clippy::too_many_arguments, unused_parens)]
        impl Api {
            /// The error is the name of a function that `library` lacks.
            pub fn load(library: &$crate::interface::Library) -> Result<Self, &'static str> {
                Ok(Self {
                    // SAFETY: `header_check` proves each type to be the header's.
                    $($function: unsafe { library.function(stringify!($function)) }
                        .ok_or(stringify!($function))?,)*
                    // SAFETY: likewise.
                    $($newer: unsafe { library.function(stringify!($newer)) },)*
                })
            }

            $(pub unsafe fn $function(&self, $($name: $type),*)
                -> $crate::interface::Returned<($($result)?)>
            {
                // SAFETY: the caller keeps to the driver's documentation.
                let value = unsafe { (self.$function)($($name),*) };
                $crate::interface::Returned { function: stringify!($function), value }
            })*

            $(pub unsafe fn $newer(&self, $($newer_name: $newer_type),*)
                -> Option<$crate::interface::Returned<$status>>
            {
                // SAFETY: the caller keeps to the driver's documentation.
                let value = unsafe { self.$newer?($($newer_name),*) };
                Some($crate::interface::Returned { function: stringify!($newer), value })
            })*
        }

        /// Everything that this plugin assumes of its driver's header, as C++ assertions.
        pub fn header_check() -> $crate::interface::HeaderCheck {
            let mut check = $crate::interface::HeaderCheck::default();
            $(check.value(concat!("sizeof(", stringify!($alias), ")"), size_of::<$alias>() as u64);)*
            $($(check.value(stringify!($constant), $constant as u64);)*)*
            $(
                let structure = stringify!($structure);
                check.value(&format!("sizeof({structure})"), size_of::<$structure>() as u64);
                $(
                    let field = stringify!($field);
                    let offset = ::std::mem::offset_of!($structure, $field) as u64;
                    let size = $crate::interface::field_size(|value: &$structure| &value.$field);
                    check.value(&format!("offsetof({structure}, {field})"), offset);
                    check.value(&format!("sizeof({structure}::{field})"), size);
                )*
            )*
            $(check.callback(
                stringify!($callback), &[$(stringify!($input)),*], stringify!($($output)?));)*
            $(check.function(
                stringify!($function), &[$(stringify!($type)),*], stringify!($($result)?));)*
            $(check.function(
                stringify!($newer), &[$(stringify!($newer_type)),*], stringify!($status));)*
            check
        }
    };
}
