//! What `ferry cc` builds into the host's code for the checker to hear. See [`ferry_check::hooks`].

use std::ffi::{CStr, c_char};

use ferry_check::hooks::{self, Filter, HostSite, Message};

/// Tells instrumented code which of its accesses to report.
#[unsafe(no_mangle)]
static __ferry_check_filter: &Filter = &hooks::FILTER;

#[unsafe(no_mangle)]
extern "C" fn __ferry_check_host() {
    hooks::note_instrumented_code();
}

#[unsafe(no_mangle)]
extern "C" fn __ferry_check_access(address: usize, bytes: usize, site: HostSite) {
    hooks::access(address..address.saturating_add(bytes), site);
}

#[unsafe(no_mangle)]
unsafe extern "C" fn __ferry_check_array(descriptor: usize, site: HostSite) {
    // SAFETY: flang's runtime is about to read the same descriptor.
    unsafe { hooks::access_array(descriptor, site) };
}

#[unsafe(no_mangle)]
unsafe extern "C" fn __ferry_check_message(
    buffer: usize,
    count: usize,
    datatype: usize,
    is_fortran: usize,
    site: HostSite,
) {
    // SAFETY: MPI is about to get the same arguments.
    unsafe {
        hooks::access_message(
            &Message { buffer, count, datatype, is_fortran: is_fortran != 0 },
            site,
        )
    };
}

#[unsafe(no_mangle)]
unsafe extern "C" fn __ferry_check_shape(descriptor: usize) {
    // SAFETY: the caller has just made the descriptor.
    unsafe { hooks::note_shape(descriptor) };
}

#[unsafe(no_mangle)]
unsafe extern "C" fn __ferry_check_lost_scalar(description: *const c_char) {
    // SAFETY: it is a constant C string.
    hooks::note_lost_scalar(|| unsafe { CStr::from_ptr(description) });
}
