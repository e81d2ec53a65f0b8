//! The processor and the system libraries that a compiled image runs on.

use std::ffi::{CStr, OsStr, OsString, c_char};
use std::os::unix::ffi::OsStrExt;
use std::ptr;

use ferry_plugin::Result;

pub const TRIPLE: &str = "x86_64-unknown-linux-gnu";

/// Code generation calls into these for maths, `memcpy` and wide arithmetic.
const LIBRARIES: [&CStr; 3] = [c"libm.so.6", c"libc.so.6", c"libgcc_s.so.1"];

/// A level rather than a model, so that the cache's key needs no LLVM and suits a whole cluster.
pub fn processor() -> &'static str {
    macro_rules! has {
        ($($feature:tt),*) => { $(std::arch::is_x86_feature_detected!($feature))&&* };
    }
    if has!("avx2", "fma", "f16c", "bmi1", "bmi2", "lzcnt", "movbe") {
        "x86-64-v3"
    } else if has!("sse4.2", "popcnt", "cmpxchg16b") {
        "x86-64-v2"
    } else {
        "x86-64"
    }
}

pub fn link(object: &[u8]) -> Result<Vec<u8>> {
    let libraries: Vec<_> = LIBRARIES.into_iter().filter_map(path_of).collect();
    let options = ["--as-needed", "--eh-frame-hdr", "--build-id", "-Bsymbolic"].map(OsStr::new);
    let arguments: Vec<_> =
        options.into_iter().chain(libraries.iter().map(AsRef::as_ref)).collect();
    ferry_jit::link_shared_object(object, &arguments)
}

/// Where the dynamic loader finds a library, which it then keeps loaded.
fn path_of(library: &CStr) -> Option<OsString> {
    /// The start of `struct link_map`.
    #[repr(C)]
    struct LinkMap {
        base: usize,
        path: *const c_char,
    }
    let mut map: *const LinkMap = ptr::null();
    // SAFETY: these system libraries are safe to load, and this request writes one pointer, to a
    // map that lives as long as the library.
    unsafe {
        let handle = libc::dlopen(library.as_ptr(), libc::RTLD_LAZY);
        if handle.is_null()
            || libc::dlinfo(handle, libc::RTLD_DI_LINKMAP, (&raw mut map).cast()) != 0
        {
            return None;
        }
        Some(OsStr::from_bytes(CStr::from_ptr((*map).path).to_bytes()).to_owned())
    }
}
