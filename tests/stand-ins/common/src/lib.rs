//! Parts for a stand-in: a library with a GPU driver's C interface, and less timeout than the driver.
//!
//! - A call that breaks the driver's rules is a [`Misuse`]. It is refused, counted, and printed.
//! - [`Work`] waits in a [`Backlog`] or a [`Graph`] until someone waits for it, so a missing wait
//!   gives wrong data.
//! - The host cannot touch device [`Memory`], and no address or handle is ever given out twice.
//!   A forked child has none of it, pinned memory included.
//! - Kernels really run: the [`Twin`] of an image is its bitcode on the virtual GPU.
//! - Any call can be made to fail; see [`control`].

pub mod calls;
pub mod control;
mod graph;
mod handles;
mod memory;
mod pages;
mod twin;
mod virtual_memory;
mod work;

pub use graph::{Graph, Node};
pub use handles::Handles;
pub use memory::{Claim, Kind, Memory};
pub use pages::is_writable;
pub use twin::Twin;
pub use virtual_memory::{GRANULARITY, VirtualMemory};
pub use work::{Backlog, TIMEOUT, Ticket, Work};

/// Which rule a caller broke.
#[derive(Debug)]
pub struct Misuse(pub String);

/// Returns a [`Misuse`] with this text unless the condition holds.
#[macro_export]
macro_rules! require {
    ($condition:expr, $($text:tt)+) => {
        if !$condition {
            return Err($crate::Misuse(format!($($text)+)).into());
        }
    };
}
