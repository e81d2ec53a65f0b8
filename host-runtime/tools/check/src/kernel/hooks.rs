//! The functions that instrumented code calls.
//!
//! # Safety
//! Only that code calls them, so each runs on a fiber of a watched core, and is given a live site.

use ferry_plugin_vgpu::events::SiteId;
use ferry_runtime::abi::extension::marks::BLOCK_SIZE_DISTANCE;

use super::thread::Thread;
use crate::guard::{Allocator, Guard, Label, RaceDetails};
use crate::memory::shadow;
use crate::race::Record;

pub fn find(name: &str) -> Option<usize> {
    let hook = match name {
        "shadow" => return Some(shadow::table()),
        "load" => load as *const (),
        "store" => store as *const (),
        "call" => call as *const (),
        "used" => used as *const (),
        "moved" => moved as *const (),
        "race" => race as *const (),
        "runtime_store" => runtime_store as *const (),
        "spin" => spin as *const (),
        "unset_local" => unset_local as *const (),
        "adopt" => adopt as *const (),
        "adopt_sized" => adopt_sized as *const (),
        "release" => release as *const (),
        _ => return None,
    };
    Some(hook as usize)
}

unsafe extern "C" fn load(
    address: usize,
    bytes: usize,
    base: usize,
    site: &'static Guard,
) -> Label {
    // SAFETY: see the module.
    unsafe { Thread::current() }.load(address..address.saturating_add(bytes), base, site)
}

unsafe extern "C" fn store(
    address: usize,
    bytes: usize,
    base: usize,
    site: &'static Guard,
) -> usize {
    // SAFETY: see the module.
    unsafe { Thread::current() }.store(address..address.saturating_add(bytes), base, site)
}

unsafe extern "C" fn call(function: usize, site: &'static Guard) {
    // SAFETY: see the module.
    unsafe { Thread::current() }.call(function, site);
}

unsafe extern "C" fn used(label: Label, address: usize) {
    // SAFETY: see the module.
    unsafe { Thread::current() }.used(label, address);
}

unsafe extern "C" fn moved(label: Label, to: usize, from: usize, bytes: usize) {
    // SAFETY: see the module.
    unsafe { Thread::current() }.moved(label, to, from, bytes);
}

unsafe extern "C" fn race(
    address: usize,
    bytes: usize,
    site: Record,
    value: u64,
    details: RaceDetails,
) -> Label {
    // SAFETY: see the module.
    unsafe { Thread::current() }.race(address..address.saturating_add(bytes), site, value, details)
}

unsafe extern "C" fn runtime_store(address: usize, bytes: usize) {
    // SAFETY: see the module.
    unsafe { Thread::current() }.runtime_store(address..address.saturating_add(bytes));
}

unsafe extern "C" fn spin(site: SiteId, lock: usize) {
    // SAFETY: see the module.
    unsafe { Thread::current() }.wait_for_lock(site, lock);
}

unsafe extern "C" fn unset_local(unset: u64, site: &'static Guard) -> Label {
    // SAFETY: see the module.
    unsafe { Thread::current() }.unset_local(unset, site)
}

unsafe extern "C" fn adopt(real: usize, bytes: usize, allocator: Allocator) -> usize {
    // SAFETY: see the module.
    unsafe { Thread::current() }.adopt(real, bytes, allocator)
}

unsafe extern "C" fn adopt_sized(real: usize, allocator: Allocator) -> usize {
    if real == 0 {
        return 0;
    }
    // SAFETY: only the runtime's own `malloc` can lose its parameter, and that keeps the size here.
    let bytes = unsafe { *((real - BLOCK_SIZE_DISTANCE) as *const usize) };
    // SAFETY: see the module.
    unsafe { adopt(real, bytes, allocator) }
}

unsafe extern "C" fn release(block: usize) -> usize {
    // SAFETY: see the module.
    unsafe { Thread::current() }.release(block)
}
