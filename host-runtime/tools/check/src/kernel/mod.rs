//! Watches the virtual GPU's images and launches.

mod access;
mod barriers;
mod bounds;
mod conclusion;
mod heap;
mod hooks;
mod races;
mod subscriber;
mod synchronisation;
mod thread;

pub use races::COMMON;
pub use subscriber::Kernels;
