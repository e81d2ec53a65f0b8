//! The `<<<teams, threads>>>` launch of CUDA and HIP sources built with `-foffload-via-llvm`.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::ffi::{c_uint, c_void};
use std::slice;
use std::sync::{Arc, Mutex};

use ferry_core::{Config, Kernel, Launch, Lease, Stream};
use ferry_os::lock;
use ferry_runtime::Result;
use ferry_runtime::abi::launch::PackedArguments;
use ferry_runtime::mapping::SourceLocation;
use ferry_runtime::plugin::{Grid, HostAddr};

use crate::{devices, fatal, gate, interop};

#[derive(Clone, Copy)]
#[repr(C)]
pub struct Dim3(pub [u32; 3]);

/// What stands between `<<<` and `>>>`.
#[repr(C)]
pub struct Configuration {
    pub teams: Dim3,
    pub threads: Dim3,
    pub shared_bytes: usize,
    pub stream: usize,
}

thread_local! {
    /// A stack, since the arguments of one launch may hold another.
    static CONFIGURATIONS: RefCell<Vec<Configuration>> = const { RefCell::new(Vec::new()) };
}

/// It fails only while the thread is ending.
pub fn push(configuration: Configuration) -> bool {
    CONFIGURATIONS.try_with(|stack| stack.borrow_mut().push(configuration)).is_ok()
}

pub fn pop() -> Option<Configuration> {
    CONFIGURATIONS.try_with(|stack| stack.borrow_mut().pop()).ok()?
}

#[unsafe(no_mangle)]
extern "C" fn __llvmPushCallConfiguration(
    teams: Dim3,
    threads: Dim3,
    shared_bytes: usize,
    stream: usize,
) -> c_uint {
    (!push(Configuration { teams, threads, shared_bytes, stream })).into()
}

#[unsafe(no_mangle)]
unsafe extern "C" fn __llvmPopCallConfiguration(
    teams: *mut Dim3,
    threads: *mut Dim3,
    shared_bytes: *mut usize,
    stream: *mut usize,
) -> c_uint {
    let Some(last) = pop() else { return 1 };
    // SAFETY: the compiler passes its own variables.
    unsafe {
        (*teams, *threads, *shared_bytes, *stream) =
            (last.teams, last.threads, last.shared_bytes, last.stream);
    }
    0
}

/// A `stream` from an interop object brings its device, and the kernel follows the work on it. Otherwise
/// the device is the default one. The kernel has finished when this returns.
#[unsafe(no_mangle)]
unsafe extern "C" fn llvmLaunchKernel(
    key: *const c_void,
    Dim3(teams): Dim3,
    Dim3(threads): Dim3,
    packed: Option<&PackedArguments>,
    shared_bytes: usize,
    stream: *mut c_void,
) -> c_uint {
    let packed = packed.filter(|it| it.bytes != 0);
    // SAFETY: the parameters are as the compiler packed them.
    let arguments =
        packed.map_or(&[][..], |it| unsafe { slice::from_raw_parts(it.data, it.bytes) });
    let grid = Grid { teams: teams.map(|it| it.max(1)), threads: threads.map(|it| it.max(1)) };
    let shared_bytes = u32::try_from(shared_bytes).unwrap_or(u32::MAX);
    let run = |stream: &mut Stream| -> Result<c_uint> {
        let kernel = find_kernel(HostAddr::of(key), stream)?;
        let dynamic_shared_bytes = shared_bytes.max(Config::get().dynamic_shared_bytes);
        let launch = Launch { dynamic_shared_bytes, ..Launch::new(&kernel, grid, arguments) };
        // SAFETY: the kernel was loaded for this stream, and the compiler vouches for its parameters.
        unsafe { stream.launch(&launch) }.and(stream.wait())?;
        Ok(fatal::SUCCESS.cast_unsigned())
    };
    let on_any_stream = || {
        if let Some(stream) = interop::find_stream(stream.addr()) {
            let mut stream = lock(&stream);
            // A tool may want the device to serve one thread at a time.
            let _turn = Lease::take(stream.device())?;
            return run(&mut stream);
        }
        match devices::for_kernel_language()? {
            Some(device) => run(&mut *Lease::take(device)?),
            None => Ok(fatal::FAILURE.cast_unsigned()),
        }
    };
    gate::enter(|| {
        on_any_stream().unwrap_or_else(|it| fatal::directive_failed(SourceLocation::UNKNOWN, &it))
    })
}

pub fn find_kernel(key: HostAddr, stream: &mut Stream) -> ferry_core::Result<Arc<Kernel>> {
    type Kernels = BTreeMap<(usize, HostAddr), Arc<Kernel>>;
    /// By device and key, with the set of libraries that they came from.
    static KERNELS: Mutex<(u64, Kernels)> = Mutex::new((0, BTreeMap::new()));
    let (generation, place) = (ferry_core::generation(), (stream.device().number(), key));
    let mut known = lock(&KERNELS);
    if known.0 != generation {
        *known = (generation, BTreeMap::new());
    }
    if let Some(kernel) = known.1.get(&place) {
        return Ok(Arc::clone(kernel));
    }
    drop(known);
    let kernel = Arc::new(ferry_core::load_kernel(key, stream)?);
    lock(&KERNELS).1.insert(place, Arc::clone(&kernel));
    Ok(kernel)
}
