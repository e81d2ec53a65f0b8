//! What a compiled library says about itself, so that loading it needs no LLVM.
//!
//! The library exports two symbols: this manifest as JSON, and a table of addresses into which the
//! manifest's `slot`s index. Only the build of Ferry that wrote a library reads it.

use std::ffi::CStr;

use serde::{Deserialize, Serialize};

use crate::card::Card;
use crate::events::Site;

pub const MANIFEST_SYMBOL: &CStr = c"__ferry_vgpu_manifest";
pub const ADDRESSES_SYMBOL: &CStr = c"__ferry_vgpu_addresses";

/// Starts the name of everything that the compiler adds to an image.
pub const PREFIX: &str = "vgpu.";

/// The kernels that run an image's constructors and destructors.
pub const CONSTRUCTORS: &str = "vgpu.constructors";
pub const DESTRUCTORS: &str = "vgpu.destructors";

#[derive(Debug, Serialize, Deserialize)]
pub struct Manifest {
    pub card: Card,
    pub kernels: Vec<KernelEntry>,
    pub variables: Vec<Entry>,
    /// Pointers that the loader sets to the services of these names.
    pub imports: Vec<Entry>,
    pub shared: SharedLayout,
    /// By number. There are none unless it was compiled for subscribers.
    pub sites: Vec<Site>,
    /// What each subscriber has said of it.
    pub notes: Vec<String>,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct Entry {
    pub name: String,
    pub slot: usize,
    pub bytes: u64,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct KernelEntry {
    pub name: String,
    /// Holds its `registers::EntryPoint`.
    pub slot: usize,
    pub argument_bytes: usize,
    pub max_threads: u32,
    /// The shared variables that it can reach, packed as a card would.
    pub shared_bytes: u64,
    /// Whether its threads can meet at a barrier or in a warp.
    pub synchronises: bool,
    /// Whether it keeps `Registers::position` up to date.
    pub tracks_position: bool,
    /// The size of its `Contexts` with all that follows them, if it is split at its stops.
    pub context_bytes: Option<usize>,
}

/// One team's block of shared memory. It has a place for the variables of every kernel.
#[derive(Debug, Default, Serialize, Deserialize)]
pub struct SharedLayout {
    pub variables: Vec<SharedVariable>,
    /// Where dynamic shared memory starts.
    pub dynamic_offset: u64,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct SharedVariable {
    pub name: String,
    pub offset: u64,
    pub bytes: u64,
}

/// A symbol as the program spells it, without what the optimiser or `declare variant` has added.
pub fn readable(symbol: &str) -> String {
    let symbol = symbol.split("$ompvariant").next().unwrap_or(symbol);
    let stem = symbol.split_once('.').map_or(symbol, |(stem, _)| stem);
    let is_whole = stem.is_empty() || symbol.starts_with(PREFIX) || symbol.starts_with("llvm.");
    ferry_symbols::demangle(if is_whole { symbol } else { stem })
}
