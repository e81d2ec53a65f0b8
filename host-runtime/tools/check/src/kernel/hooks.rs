//! The functions that instrumented code calls.
//!
//! # Safety
//! Only that code calls them, so each runs on a fiber of a watched core, and is given a live site.

use ferry_os::lock;
use ferry_plugin_vgpu::monitor::Core;
use ferry_runtime::abi::extension::marks::BLOCK_SIZE_DISTANCE;

use super::barriers::{Arrival, Outcome};
use super::thread::Thread;
use crate::memory::shadow;
use crate::site::{Label, Site};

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
        "team_barrier" => team_barrier as *const (),
        "region_barrier" => region_barrier as *const (),
        "counted_barrier" => counted_barrier as *const (),
        "thread_end" => thread_end as *const (),
        _ => return None,
    };
    Some(hook as usize)
}

unsafe extern "C" fn load(address: usize, bytes: usize, base: usize, site: &'static Site) -> Label {
    // SAFETY: see the module.
    unsafe { Thread::current() }.load(address..address.saturating_add(bytes), base, site)
}

unsafe extern "C" fn store(
    address: usize,
    bytes: usize,
    base: usize,
    site: &'static Site,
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

unsafe extern "C" fn team_barrier(barrier: u32, is_aligned: u32) {
    // SAFETY: see the module.
    unsafe { arrive(barrier, Arrival::Team { is_aligned: is_aligned != 0 }) }
}

unsafe extern "C" fn region_barrier(barrier: u32, threads: u32) {
    // SAFETY: see the module.
    unsafe { arrive(barrier, Arrival::Region { threads }) }
}

unsafe extern "C" fn counted_barrier(barrier: u32, weight: u32) {
    // SAFETY: see the module.
    unsafe { arrive(barrier, Arrival::Counted { weight }) }
}

unsafe extern "C" fn thread_end() {
    // SAFETY: see the module.
    unsafe { arrive(0, Arrival::End) }
}

/// # Safety
/// The caller is a hook.
#[inline]
unsafe fn arrive(barrier: u32, arrival: Arrival) {
    // SAFETY: the caller's promise.
    let Thread { core, state } = unsafe { Thread::current() };
    // A main thread and its workers always meet at different instructions, marked or not.
    let is_generic = state.launch.kernel.main_thread.is_some();
    let arrival = match arrival {
        Arrival::Team { .. } if is_generic => Arrival::Team { is_aligned: false },
        other => other,
    };
    let Some(Outcome { divergence, is_deadlock }) = state.barriers.arrive(core, barrier, arrival)
    else {
        return;
    };
    divergence.into_iter().for_each(|it| lock(&state.launch.evidence).note_divergence(it));
    if is_deadlock {
        // SAFETY: the caller's promise, and nothing is left to drop.
        unsafe { Core::fail("waits at a barrier that can never complete".to_owned()) }
    }
}
