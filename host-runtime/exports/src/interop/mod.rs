//! The `interop` directive: a device's native handles, and a queue, for foreign libraries.

mod properties;

use std::ffi::{c_int, c_void};
use std::sync::{Arc, Mutex, Weak};

use ferry_core::Stream;
use ferry_os::lock;
use ferry_runtime::abi::source::Ident;
use ferry_runtime::plugin::NativeHandles;
use ferry_runtime::{Device, Result};

use crate::libomp::{self, Dependence};
use crate::{compiler, devices, fatal, gate};

/// What an `omp_interop_t` points at.
pub struct Interop {
    device: &'static Device,
    handles: NativeHandles,
    /// With `targetsync`: its stream, and the handle by which foreign code knows that.
    stream: Option<(Arc<Mutex<Stream>>, usize)>,
    callbacks: Mutex<Vec<(Callback, *mut c_void)>>,
}

/// The streams of interop objects and of CUDA and HIP, by their handles.
static STREAMS: Mutex<Vec<(usize, Weak<Mutex<Stream>>)>> = Mutex::new(Vec::new());

pub fn publish(mut stream: Stream) -> (Arc<Mutex<Stream>>, usize) {
    let (native, stream) = (stream.queue().native_handle(), Arc::new(Mutex::new(stream)));
    // Where the driver has no object for a queue, the address of our own stands for it.
    let handle = if native == 0 { Arc::as_ptr(&stream).addr() } else { native };
    let mut streams = lock(&STREAMS);
    streams.retain(|(_, it)| it.strong_count() != 0);
    streams.push((handle, Arc::downgrade(&stream)));
    (stream, handle)
}

/// The stream that a live interop object has given out as `handle`.
pub fn find_stream(handle: usize) -> Option<Arc<Mutex<Stream>>> {
    lock(&STREAMS).iter().filter(|(it, _)| *it == handle).find_map(|(_, it)| it.upgrade())
}

pub fn streams() -> Vec<Arc<Mutex<Stream>>> {
    lock(&STREAMS).iter().filter_map(|(_, it)| it.upgrade()).collect()
}

type Callback = unsafe extern "C" fn(&Interop, *mut c_void);
type Handle = Option<Box<Interop>>;

/// The dependences of a directive.
#[repr(C)]
struct Dependences {
    counts: [i32; 2],
    lists: [*const Dependence; 2],
}

impl Dependences {
    fn of(count: i32, list: *const Dependence) -> Self {
        Self { counts: [count, 0], lists: [list, std::ptr::null()] }
    }
}

impl Interop {
    /// `None` for the host, which has no foreign runtime.
    fn new(device: i64, with_queue: bool) -> Result<Handle> {
        let Some(device) = devices::for_directive(device)? else { return Ok(None) };
        let driver = device.driver()?;
        let stream = with_queue.then(|| Stream::new(device)).transpose()?.map(publish);
        let (handles, callbacks) = (driver.native_handles(), Mutex::default());
        Ok(Some(Box::new(Self { device, handles, stream, callbacks })))
    }

    /// Waits for what foreign code has put on the queue, then runs the completion callbacks.
    fn complete(&self) -> Result<()> {
        if let Some((stream, _)) = &self.stream {
            lock(stream).synchronize()?;
        }
        let callbacks = std::mem::take(&mut *lock(&self.callbacks));
        // SAFETY: the program gave each function with its argument.
        callbacks.into_iter().for_each(|(callback, data)| unsafe { callback(self, data) });
        Ok(())
    }
}

/// Waits for the dependences, then does `action`. Even `nowait` blocks, which OpenMP allows.
unsafe fn carry_out<T>(
    ident: *const Ident,
    after: Option<&Dependences>,
    action: impl FnOnce() -> Result<T>,
) -> T {
    if let Some(Dependences { counts, lists }) = after {
        // SAFETY: the lists are the compiler's.
        unsafe { libomp::wait_for(ident, [(counts[0], lists[0]), (counts[1], lists[1])]) };
    }
    // SAFETY: `ident` is the compiler's.
    let fail = |error| fatal::directive_failed(unsafe { compiler::location(ident) }, &error);
    gate::enter(|| action().unwrap_or_else(fail))
}

fn complete(interop: Option<&Interop>) -> Result<()> {
    interop.map_or(Ok(()), Interop::complete)
}

#[unsafe(no_mangle)]
unsafe extern "C" fn __tgt_interop_init(
    ident: *const Ident,
    _thread: i32,
    handle: *mut Handle,
    kind: i32,
    device: i32,
    count: i32,
    list: *const Dependence,
) {
    const TARGETSYNC: i32 = 2;
    let create = || Interop::new(device.into(), kind == TARGETSYNC);
    // SAFETY: the arguments are the compiler's. The handle is its variable, perhaps uninitialised.
    unsafe { handle.write(carry_out(ident, Some(&Dependences::of(count, list)), create)) }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn __tgt_interop_use(
    ident: *const Ident,
    _thread: i32,
    handle: *const Handle,
    _device: i32,
    count: i32,
    list: *const Dependence,
) {
    // SAFETY: the arguments are the compiler's.
    unsafe {
        carry_out(ident, Some(&Dependences::of(count, list)), || complete((*handle).as_deref()))
    }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn __tgt_interop_destroy(
    ident: *const Ident,
    _thread: i32,
    handle: *mut Handle,
    _device: i32,
    count: i32,
    list: *const Dependence,
) {
    // SAFETY: the arguments are the compiler's.
    unsafe {
        carry_out(ident, Some(&Dependences::of(count, list)), || {
            complete((*handle).take().as_deref())
        })
    }
}

/// Each device has one foreign runtime, so preferences have nothing to choose between.
#[unsafe(no_mangle)]
unsafe extern "C" fn __tgt_interop_get(
    ident: *const Ident,
    kind: i32,
    device: i64,
    _preference_count: i32,
    _preferences: *const c_void,
    _context: *const c_void,
    after: Option<&Dependences>,
) -> Handle {
    const TARGETSYNC: i32 = 1;
    // SAFETY: the arguments are the compiler's.
    unsafe { carry_out(ident, after, || Interop::new(device, kind == TARGETSYNC)) }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn __tgt_interop_use60(
    ident: *const Ident,
    interop: Option<&Interop>,
    _context: *const c_void,
    after: Option<&Dependences>,
) -> c_int {
    // SAFETY: the arguments are the compiler's.
    unsafe { carry_out(ident, after, || complete(interop)) };
    if interop.is_some() { fatal::SUCCESS } else { fatal::FAILURE }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn __tgt_interop_release(
    ident: *const Ident,
    interop: Handle,
    context: *const c_void,
    after: Option<&Dependences>,
) -> c_int {
    // SAFETY: the same contract.
    unsafe { __tgt_interop_use60(ident, interop.as_deref(), context, after) }
}

#[unsafe(no_mangle)]
extern "C" fn ompx_interop_add_completion_callback(
    interop: Option<&Interop>,
    callback: Option<Callback>,
    data: *mut c_void,
) -> c_int {
    let Some((interop, callback)) = interop.zip(callback) else { return properties::OTHER_ERROR };
    lock(&interop.callbacks).push((callback, data));
    fatal::SUCCESS
}

/// libomp calls this at barriers, to finish the work of `nowait` interop directives. Ours have
/// finished theirs when they return.
#[unsafe(no_mangle)]
extern "C" fn __tgt_target_sync() {}
