//! The virtual GPU: a program's real NVPTX or AMDGPU bitcode, run on the CPU.
//!
//! - It knows GPUs, not OpenMP. The device runtime is part of the image, like any other code.
//! - `compile` lowers the image to a native library, which the cache keeps. `run` spreads teams
//!   over the cores. A team stays on one core, so its threads need no locks between them.
//! - A team's threads run one after another in a plain loop. A kernel with barriers or warp operations
//!   is split at its `stops`, and each stretch between them is such a loop. In any other kernel, a
//!   thread that has to wait keeps its stack and becomes a fiber.
//! - A `processor` is the raw state of one core: registers, stacks and shared memory.
//! - Compiled code knows two things of this crate: the `registers`, and the `services` it calls.
//! - It checks nothing that a GPU would not. Tools that do subscribe to its [`events`].

#[cfg(not(all(target_arch = "x86_64", target_os = "linux")))]
compile_error!("the virtual GPU needs x86-64 Linux");

mod card;
mod compile;
mod device;
pub mod events;
mod heap;
mod kernel;
mod library;
mod machine;
mod manifest;
mod module;
mod plugin;
mod processor;
mod registers;
mod run;
mod services;
mod settings;
mod stops;

pub use card::{Card, Demand, Limiter, MODELS, Model, Occupancy, Vendor};
pub use compile::undefined_symbols;
pub use plugin::discover;
