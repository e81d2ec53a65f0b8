//! Watches the virtual GPU's images and launches.

mod access;
mod barriers;
mod heap;
mod hooks;
mod monitor;
mod thread;
mod trespass;
mod verdict;

pub use monitor::Kernels;
