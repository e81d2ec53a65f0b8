//! The runtime interfaces of CUDA 12 and HIP 5, as one front on [`ferry_core`].
//!
//! - `libomptarget` exports each function under a prefix, since programs may link it beside the real
//!   `libcudart`. The vendors' names are in `libferry-cudart`, which only jumps here.
//! - Where the program has ordered two streams, the host waits for the earlier. Tools are told only of
//!   the order that the program has asked for.
//! - A call that fails returns a [`Status`]. A kernel's failure is also printed.

/// Exports each function under all the names before it. Its first parameter is the [`Call`].
macro_rules! calls {
    ($($(#[$doc:meta])* [$($name:ident)+] fn $body:ident $parameters:tt $block:block)*) => {$(
        calls!(@body $(#[$doc])* $body $parameters $block);
        $(calls!(@export $name $body $parameters);)+
    )*};
    (@body $(#[$doc:meta])* $body:ident($call:ident $(, $parameter:ident: $ty:ty)* $(,)?) $block:block) => {
        $(#[$doc])*
        #[allow(clippy::too_many_arguments, reason = "the vendors have chosen them")]
        fn $body($call: super::Call $(, $parameter: $ty)*) -> super::Outcome $block
    };
    (@export $name:ident $body:ident($call:ident $(, $parameter:ident: $ty:ty)* $(,)?)) => {
        #[unsafe(export_name = concat!("__ferry_cudart_", stringify!($name)))]
        #[allow(non_snake_case, reason = "the vendors have chosen it")]
        unsafe extern "C" fn $name($($parameter: $ty),*) -> super::Status {
            super::Call(stringify!($name)).run(|call| $body(call $(, $parameter)*))
        }
    };
}

mod copies;
mod devices;
mod events;
mod kernels;
mod launches;
mod libraries;
mod memory;
mod neighbours;
mod properties;
mod status;
mod streams;

use ferry_core::{Device, Event, Misuse, StreamApi};
use ferry_symbols::CallStack;
use status::{Outcome, Status};

use crate::gate;

/// A call of the function with this name.
#[derive(Clone, Copy)]
struct Call(&'static str);

impl Call {
    fn api(self) -> StreamApi {
        if self.0.trim_start_matches('_').starts_with("hip") {
            StreamApi::Hip
        } else {
            StreamApi::Cuda
        }
    }

    fn is_hip(self) -> bool {
        self.api() == StreamApi::Hip
    }

    /// The name that the program has written. CUDA's headers add to it for a default stream per thread.
    fn name(self) -> &'static str {
        self.0.trim_end_matches("_ptsz").trim_end_matches("_ptds")
    }

    fn run(self, body: impl FnOnce(Self) -> Outcome) -> Status {
        status::remember(gate::enter(|| libraries::register_pending().and_then(|()| body(self))))
    }

    /// Tells tools that this call is a mistake, and gives the status for it.
    fn misuse(self, device: &'static Device, what: &str, help: &str) -> Status {
        let (message, help) = (format!("`{}` {what}", self.name()), help.to_owned());
        let misuse = Misuse { message, help, calls: CallStack::capture() };
        device.notify(|| Event::Misuse(&misuse));
        Status::INVALID_VALUE
    }
}

/// Where the program wants a result. Only its calls make one, so it is null or writable.
#[repr(transparent)]
struct Out<T>(*mut T);

impl<T> Out<T> {
    fn required(&self) -> Outcome {
        if self.0.is_null() { Err(Status::INVALID_VALUE) } else { Ok(()) }
    }

    fn set(&self, value: T) -> Outcome {
        // SAFETY: see the type.
        self.required().map(|()| unsafe { self.0.write_unaligned(value) })
    }

    /// Fills a structure of `bytes` with zeros, and then with each field's bytes at its offset.
    fn set_fields(
        &self,
        bytes: usize,
        fields: impl IntoIterator<Item = (usize, Vec<u8>)>,
    ) -> Outcome {
        let mut all = vec![0; bytes];
        fields.into_iter().for_each(|(at, field)| all[at..][..field.len()].copy_from_slice(&field));
        // SAFETY: see the type; the caller knows the structure's size.
        self.required().map(|()| unsafe { self.0.cast::<u8>().copy_from(all.as_ptr(), bytes) })
    }
}

/// A field of type `int`.
fn int(offset: usize, value: u64) -> (usize, Vec<u8>) {
    (offset, i32::try_from(value).unwrap_or(i32::MAX).to_ne_bytes().into())
}

/// A field of type `size_t`, or a pointer.
fn size(offset: usize, value: u64) -> (usize, Vec<u8>) {
    (offset, value.to_ne_bytes().into())
}

fn require(condition: bool, otherwise: Status) -> Outcome {
    if condition { Ok(()) } else { Err(otherwise) }
}
