//! Which devices a program has, and their settings.

use std::cell::Cell;
use std::collections::{BTreeMap, BTreeSet};
use std::ffi::c_int;
use std::ptr;
use std::sync::Mutex;

use ferry_core::{Device, PluginKind};
use ferry_os::lock;
use ferry_runtime::plugin::Limit;

use super::{Call, Out, Outcome, Status, events, libraries, memory, require, status, streams};
use crate::lifetime;

/// The releases whose headers have the layouts that are used here.
const CUDA_VERSION: c_int = 12_090;
const HIP_VERSION: c_int = 50_200_000;

thread_local! {
    static CURRENT: Cell<c_int> = const { Cell::new(0) };
}

/// What only tunes a card. It is kept so that the program can read it back.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Hint {
    Flags,
    Cache,
    Banks,
    Limit(c_int),
}

/// By device number.
static HINTS: Mutex<BTreeMap<(usize, Hint), usize>> = Mutex::new(BTreeMap::new());
/// The numbers of a device and of a peer that it may reach.
static PEERS: Mutex<BTreeSet<(usize, usize)>> = Mutex::new(BTreeSet::new());

/// Those of the core's devices that the interface of `call` can use.
fn all(call: Call) -> Outcome<impl Iterator<Item = &'static Device>> {
    let native = if call.is_hip() { PluginKind::Amdgpu } else { PluginKind::Cuda };
    let usable =
        move || Device::all().filter(move |it| [native, PluginKind::Vgpu].contains(&it.kind()));
    // A program with no device code has numbered none.
    for kind in [native, PluginKind::Vgpu] {
        if usable().next().is_none() {
            lifetime::start();
            Device::add_all([kind])?;
        }
    }
    usable().next().map(|_| usable()).ok_or(Status::NO_DEVICE)
}

pub fn numbered(call: Call, ordinal: c_int) -> Outcome<&'static Device> {
    all(call)?.nth(usize::try_from(ordinal).unwrap_or(usize::MAX)).ok_or(Status::INVALID_DEVICE)
}

pub fn ordinal(call: Call, device: &Device) -> Outcome<c_int> {
    Ok(all(call)?.position(|it| ptr::eq(it, device)).ok_or(Status::INVALID_DEVICE)? as c_int)
}

/// Makes a device this thread's.
pub fn choose(call: Call, ordinal: c_int) -> Outcome {
    numbered(call, ordinal).map(|_| CURRENT.set(ordinal))
}

/// This thread's device, unless a kernel has failed.
pub fn current(call: Call) -> Outcome<&'static Device> {
    status::check_sticky()?;
    numbered(call, CURRENT.get())
}

fn set_hint(call: Call, hint: Hint, value: usize, most: usize) -> Outcome {
    require(value <= most, Status::INVALID_VALUE)?;
    lock(&HINTS).insert((current(call)?.number(), hint), value);
    Ok(())
}

fn hint(call: Call, hint: Hint, default: usize) -> Outcome<usize> {
    Ok(lock(&HINTS).get(&(current(call)?.number(), hint)).copied().unwrap_or(default))
}

/// Only virtual GPUs share their addresses, so that a kernel can use a peer's memory.
fn can_reach(device: &Device, peer: &Device) -> bool {
    !ptr::eq(device, peer) && [device, peer].iter().all(|it| it.kind() == PluginKind::Vgpu)
}

const STACK: c_int = 0;
const PRINTF_BUFFER: c_int = 1;
const HEAP: c_int = 2;

fn limit(call: Call, which: c_int) -> Outcome<usize> {
    let (device, bytes) = (current(call)?, |it: u64| it as usize);
    match which {
        STACK => Ok(device.options().stack_bytes.map_or(1 << 10, bytes)),
        HEAP => {
            Ok(bytes(device.options().heap_bytes.unwrap_or(device.info().default_heap_bytes())))
        }
        PRINTF_BUFFER => hint(call, Hint::Limit(which), 1 << 20),
        _ => Err(Status::UNSUPPORTED_LIMIT),
    }
}

calls! {
    [cudaGetDeviceCount hipGetDeviceCount]
    fn get_device_count(call, count: Out<c_int>) {
        count.set(0)?;
        count.set(all(call)?.count() as c_int)
    }

    [cudaGetDevice hipGetDevice]
    fn get_device(call, ordinal: Out<c_int>) {
        numbered(call, CURRENT.get()).and_then(|_| ordinal.set(CURRENT.get()))
    }

    [cudaSetDevice hipSetDevice]
    fn set_device(call, ordinal: c_int) {
        choose(call, ordinal)
    }

    [cudaDeviceSynchronize cudaThreadSynchronize hipDeviceSynchronize]
    fn device_synchronize(call) {
        streams::synchronize_device(current(call)?)
    }

    [cudaDeviceReset cudaThreadExit hipDeviceReset]
    fn device_reset(call) {
        let device = numbered(call, CURRENT.get())?;
        _ = streams::synchronize_device(device);
        status::clear_sticky();
        streams::forget_all(device);
        events::forget_all(device);
        lock(&HINTS).retain(|it, _| it.0 != device.number());
        lock(&PEERS).retain(|it| it.0 != device.number());
        // SAFETY: the device is idle.
        unsafe {
            libraries::reset(device);
            memory::free_all(device)
        }
    }

    [cudaDriverGetVersion cudaRuntimeGetVersion hipDriverGetVersion hipRuntimeGetVersion]
    fn get_version(call, version: Out<c_int>) {
        version.set(if call.is_hip() { HIP_VERSION } else { CUDA_VERSION })
    }

    [cudaDeviceGetLimit hipDeviceGetLimit]
    fn device_get_limit(call, value: Out<usize>, which: c_int) {
        value.set(limit(call, which)?)
    }

    [cudaDeviceSetLimit]
    fn device_set_limit(call, which: c_int, value: usize) {
        let device = limit(call, which).and_then(|_| current(call))?;
        if which == PRINTF_BUFFER {
            return set_hint(call, Hint::Limit(which), value, usize::MAX);
        }
        streams::synchronize_device(device)?;
        let limit = if which == HEAP { Limit::Heap } else { Limit::Stack };
        Ok(device.set_limit(limit, value as u64)?)
    }

    [cudaSetDeviceFlags hipSetDeviceFlags]
    fn set_device_flags(call, flags: u32) {
        set_hint(call, Hint::Flags, flags as usize, 0xff)
    }

    [cudaGetDeviceFlags hipGetDeviceFlags]
    fn get_device_flags(call, flags: Out<u32>) {
        flags.set(hint(call, Hint::Flags, 0)? as u32)
    }

    [cudaDeviceSetCacheConfig hipDeviceSetCacheConfig]
    fn device_set_cache_config(call, preference: u32) {
        set_hint(call, Hint::Cache, preference as usize, 3)
    }

    [cudaDeviceGetCacheConfig hipDeviceGetCacheConfig]
    fn device_get_cache_config(call, preference: Out<u32>) {
        preference.set(hint(call, Hint::Cache, 0)? as u32)
    }

    [cudaDeviceSetSharedMemConfig hipDeviceSetSharedMemConfig]
    fn device_set_shared_mem_config(call, width: u32) {
        set_hint(call, Hint::Banks, width as usize, 2)
    }

    [cudaDeviceGetSharedMemConfig hipDeviceGetSharedMemConfig]
    fn device_get_shared_mem_config(call, width: Out<u32>) {
        width.set(hint(call, Hint::Banks, 1)? as u32)
    }

    [cudaDeviceCanAccessPeer hipDeviceCanAccessPeer]
    fn device_can_access_peer(call, can: Out<c_int>, device: c_int, peer: c_int) {
        can.set(can_reach(numbered(call, device)?, numbered(call, peer)?).into())
    }

    [cudaDeviceEnablePeerAccess hipDeviceEnablePeerAccess]
    fn device_enable_peer_access(call, peer: c_int, flags: u32) {
        let (device, peer) = (current(call)?, numbered(call, peer)?);
        require(flags == 0, Status::INVALID_VALUE)?;
        require(!ptr::eq(device, peer), Status::INVALID_DEVICE)?;
        require(can_reach(device, peer), Status::NO_PEER_ACCESS)?;
        require(lock(&PEERS).insert((device.number(), peer.number())), Status::PEER_ALREADY_ENABLED)
    }

    [cudaDeviceDisablePeerAccess hipDeviceDisablePeerAccess]
    fn device_disable_peer_access(call, peer: c_int) {
        let pair = (current(call)?.number(), numbered(call, peer)?.number());
        require(lock(&PEERS).remove(&pair), Status::PEER_NOT_ENABLED)
    }

    /// These steer the vendors' profilers. Ferry's own covers the whole run.
    [cudaProfilerStart cudaProfilerStop hipProfilerStart hipProfilerStop]
    fn profiler_start_or_stop(call) {
        current(call).map(drop)
    }
}
