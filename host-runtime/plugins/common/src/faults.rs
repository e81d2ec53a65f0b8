//! What to say of a kernel's fault, of which a driver tells little.

use ferry_plugin::{Error, Fault};

/// The remedy where nothing more is known.
pub const FIND_THE_LINE: &str =
    "run it under `ferry check`, or with FERRY_DEVICE=vgpu, to find the line";

/// The remedy for an invalid address.
pub const CHECK_THE_MAPS: &str = "check that all it points at is mapped; `ferry check` finds the \
                                  line. For deep recursion, raise LIBOMPTARGET_STACK_SIZE";

/// A kernel did `what`, and `help` is the remedy.
pub fn fault(what: &str, help: &str) -> Error {
    let (what, details) = (what.to_owned(), vec![format!("help: {help}")]);
    Error::Fault(Box::new(Fault { what, details, ..Fault::default() }))
}
