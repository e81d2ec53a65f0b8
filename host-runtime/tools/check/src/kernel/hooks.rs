//! The functions that instrumented code calls.
//!
//! # Safety
//! Only that code calls them, so each runs on a fiber of a watched core, and is given a live site.

use ferry_runtime::abi::extension::marks::BLOCK_SIZE_DISTANCE;

use super::thread::Thread;
use crate::guard::{Guard, Label};
use crate::memory::shadow;

pub fn find(name: &str) -> Option<usize> {
    let hook = match name {
        "shadow" => return Some(shadow::table()),
        "load" => load as *const (),
        "store" => store as *const (),
        "used" => used as *const (),
        "moved" => moved as *const (),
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

unsafe extern "C" fn used(label: Label, address: usize) {
    // SAFETY: see the module.
    unsafe { Thread::current() }.used(label, address);
}

unsafe extern "C" fn moved(label: Label, to: usize, from: usize, bytes: usize) {
    // SAFETY: see the module.
    unsafe { Thread::current() }.moved(label, to, from, bytes);
}

unsafe extern "C" fn adopt(real: usize, bytes: usize, is_local: u32) -> usize {
    // SAFETY: see the module.
    unsafe { Thread::current() }.adopt(real, bytes, is_local != 0)
}

unsafe extern "C" fn adopt_sized(real: usize, is_local: u32) -> usize {
    if real == 0 {
        return 0;
    }
    // SAFETY: only the runtime's own `malloc` can lose its parameter, and that keeps the size here.
    let bytes = unsafe { *((real - BLOCK_SIZE_DISTANCE) as *const usize) };
    // SAFETY: see the module.
    unsafe { adopt(real, bytes, is_local) }
}

unsafe extern "C" fn release(block: usize) -> usize {
    // SAFETY: see the module.
    unsafe { Thread::current() }.release(block)
}
