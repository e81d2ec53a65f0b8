//! Watches the virtual GPU's images and launches.

mod access;
mod barriers;
mod bounds;
mod conclusion;
mod heap;
mod hooks;
mod subscriber;
mod thread;

pub use subscriber::Kernels;
