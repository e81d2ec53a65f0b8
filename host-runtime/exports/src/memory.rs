//! The routines that allocate, lock, associate and look up device memory.

use std::collections::BTreeSet;
use std::ffi::{c_int, c_void};
use std::ptr;
use std::sync::Mutex;

use ferry_os::lock;
use ferry_runtime::mapping::HostRange;
use ferry_runtime::plugin::{DeviceAddr, HostAddr, MemoryKind};
use ferry_runtime::{Device, Error, Result, Runtime};

use crate::devices::for_routine;
use crate::fatal::{report, status};
use crate::gate;

/// What `omp_target_alloc` gave for the host, so that a bad free never reaches `free`.
static HOST_BLOCKS: Mutex<BTreeSet<HostAddr>> = Mutex::new(BTreeSet::new());

fn to_pointer(address: Option<DeviceAddr>) -> *mut c_void {
    address.unwrap_or_default().on_host().as_ptr()
}

fn to_device(pointer: *const c_void) -> DeviceAddr {
    DeviceAddr::shared(HostAddr::of(pointer))
}

pub fn not_null(pointer: *const c_void) -> Result<HostAddr> {
    let address = Some(HostAddr::of(pointer)).filter(|address| !address.is_null());
    address.ok_or_else(|| Error::Request("it was given a null pointer".to_owned()))
}

fn not_host(number: c_int) -> Result<&'static Device> {
    for_routine(number)?.ok_or_else(|| Error::Request(format!("device {number} is the host")))
}

fn allocate(name: &str, bytes: usize, device: c_int, kind: MemoryKind) -> *mut c_void {
    let allocate = || match for_routine(device)? {
        _ if bytes == 0 => Ok(DeviceAddr::NULL),
        // Programs probe for memory, and a null result says it all.
        Some(device) => device.allocate(bytes, kind).or_else(|error| match error {
            Error::OutOfMemory { .. } => Ok(DeviceAddr::NULL),
            other => Err(other),
        }),
        None => {
            // SAFETY: `malloc` takes any size.
            let block = HostAddr::of(unsafe { libc::malloc(bytes) });
            lock(&HOST_BLOCKS).insert(block);
            Ok(DeviceAddr::shared(block))
        }
    };
    to_pointer(gate::enter(|| report(name, allocate())))
}

unsafe fn free(name: &str, pointer: *mut c_void, device: c_int, kind: MemoryKind) {
    let free = || match for_routine(device)? {
        _ if pointer.is_null() => Ok(()),
        Some(device) => {
            device.expect_kind(to_device(pointer), kind)?;
            // SAFETY: the program has finished with the memory.
            unsafe { device.free(to_device(pointer)) }
        }
        // SAFETY: likewise.
        None => unsafe { free_on_host(HostAddr::of(pointer)) },
    };
    gate::enter(|| report(name, free()));
}

unsafe fn free_on_host(block: HostAddr) -> Result<()> {
    if lock(&HOST_BLOCKS).remove(&block) {
        // SAFETY: it came from `malloc`, was live until now, and the caller has finished with it.
        unsafe { libc::free(block.as_ptr()) };
        return Ok(());
    }
    let cause = match Runtime::get().devices().find(|it| it.owns(DeviceAddr::shared(block))) {
        Some(owner) => {
            format!("it was allocated on device {}\nhelp: pass that device number", owner.number())
        }
        None => "it was not allocated by omp_target_alloc, or was already freed".to_owned(),
    };
    Err(Error::Request(format!("cannot free {block} on the host: {cause}")))
}

macro_rules! allocators {
    ($($allocate:ident $free:ident $kind:ident;)*) => {$(
        #[unsafe(no_mangle)]
        extern "C" fn $allocate(bytes: usize, device: c_int) -> *mut c_void {
            allocate(stringify!($allocate), bytes, device, MemoryKind::$kind)
        }

        #[unsafe(no_mangle)]
        unsafe extern "C" fn $free(pointer: *mut c_void, device: c_int) {
            // SAFETY: the same contract.
            unsafe { free(stringify!($free), pointer, device, MemoryKind::$kind) }
        }
    )*};
}

allocators! {
    omp_target_alloc omp_target_free Device;
    llvm_omp_target_alloc_device llvm_omp_target_free_device Device;
    llvm_omp_target_alloc_host llvm_omp_target_free_host Host;
    llvm_omp_target_alloc_shared llvm_omp_target_free_shared Shared;
}

/// Only kernels have dynamic shared memory.
#[unsafe(no_mangle)]
extern "C" fn llvm_omp_target_dynamic_shared_alloc() -> *mut c_void {
    ptr::null_mut()
}

#[unsafe(no_mangle)]
unsafe extern "C" fn llvm_omp_target_lock_mem(
    host: *mut c_void,
    bytes: usize,
    device: c_int,
) -> *mut c_void {
    let pin = || match for_routine(device)? {
        _ if bytes == 0 => Ok(DeviceAddr::NULL),
        // SAFETY: the program keeps the memory until it unlocks it.
        Some(device) => unsafe { device.pin(HostRange::new(not_null(host)?, bytes)) },
        None => Ok(to_device(host)),
    };
    to_pointer(gate::enter(|| report("llvm_omp_target_lock_mem", pin())))
}

#[unsafe(no_mangle)]
unsafe extern "C" fn llvm_omp_target_unlock_mem(host: *mut c_void, device: c_int) {
    // SAFETY: the program has finished with the memory.
    let unlock =
        || for_routine(device)?.map_or(Ok(()), |it| unsafe { it.unpin(HostAddr::of(host)) });
    gate::enter(|| report("llvm_omp_target_unlock_mem", unlock()));
}

#[unsafe(no_mangle)]
extern "C" fn omp_target_is_present(host: *const c_void, device: c_int) -> c_int {
    let ask = || for_routine(device)?.map_or(Ok(true), |it| it.is_present(HostAddr::of(host)));
    (!host.is_null() && gate::enter(|| report("omp_target_is_present", ask())) == Some(true)).into()
}

#[unsafe(no_mangle)]
extern "C" fn omp_target_is_accessible(host: *const c_void, bytes: usize, device: c_int) -> c_int {
    let range = HostRange::new(HostAddr::of(host), bytes);
    let ask = || Ok(for_routine(device)?.is_none_or(|device| device.reaches(range)));
    (!host.is_null() && gate::enter(|| report("omp_target_is_accessible", ask())) == Some(true))
        .into()
}

#[unsafe(no_mangle)]
extern "C" fn omp_get_mapped_ptr(host: *const c_void, device: c_int) -> *mut c_void {
    let on_host = Ok(Some(to_device(host)));
    let ask = || for_routine(device)?.map_or(on_host, |it| it.translate(HostAddr::of(host)));
    to_pointer(gate::enter(|| report("omp_get_mapped_ptr", ask())).flatten())
}

#[unsafe(no_mangle)]
unsafe extern "C" fn omp_target_associate_ptr(
    host: *const c_void,
    memory: *const c_void,
    bytes: usize,
    offset: usize,
    device: c_int,
) -> c_int {
    let associate = || {
        let (host, memory) = (HostRange::new(not_null(host)?, bytes), not_null(memory)?);
        if host.is_empty() {
            return Err(Error::Request("it was given a size of 0".to_owned()));
        }
        // SAFETY: the program keeps the device memory until it disassociates it.
        unsafe { not_host(device)?.associate(host, DeviceAddr::shared(memory) + offset) }
    };
    gate::enter(|| status("omp_target_associate_ptr", associate()))
}

#[unsafe(no_mangle)]
extern "C" fn omp_target_disassociate_ptr(host: *const c_void, device: c_int) -> c_int {
    let disassociate = || not_host(device)?.disassociate(not_null(host)?);
    gate::enter(|| status("omp_target_disassociate_ptr", disassociate()))
}
