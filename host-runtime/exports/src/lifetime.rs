//! Libraries coming and going, and the start and end of the process.

use std::sync::{Arc, Once};
use std::time::Duration;

use ferry_runtime::Runtime;
use ferry_runtime::abi::registration::{BinaryDescriptor, Requires};
use ferry_runtime::plugin::HostAddr;
use ferry_settings::stderr;

use crate::libomp::{self, Policy};
use crate::{compiler, constants, directive, ending, fatal, fork, gate, registrations, tools};

/// Time for threads that are in a call to libomp to leave it, before its destructor runs.
const EXIT_TIMEOUT: Duration = Duration::from_millis(100);

static STARTED: Once = Once::new();

/// Prepares the process for its first library or directive.
pub fn start() {
    STARTED.call_once(|| {
        libomp::policy();
        fork::guard();
        tools::attach_from_environment();
    });
}

#[unsafe(no_mangle)]
unsafe extern "C" fn __tgt_register_lib(descriptor: *const BinaryDescriptor) {
    gate::enter(|| {
        start();
        // SAFETY: a descriptor is a constant of the calling library.
        let Some(contents) = (unsafe { descriptor.as_ref() }) else { return };
        if libomp::policy() == Policy::Disabled {
            return;
        }
        // SAFETY: the library stays mapped until it has unregistered.
        let library = unsafe { compiler::read_library(contents) };
        let library = Arc::new(library.unwrap_or_else(|error| fatal::abort(error)));
        constants::note_new_library();
        registrations::add(HostAddr::of(descriptor), Arc::clone(&library));
        let runtime = Runtime::get();
        // SAFETY: the entries are the program's own, and are unloaded once it lets go of them.
        match unsafe { runtime.register(&library) } {
            Ok(()) => {}
            Err(_) if contents.image_count == 0 => {}
            Err(error) if runtime.device_count() > 0 => stderr::warn(error),
            Err(error) if runtime.forced_plugin().is_some() => fatal::abort(error),
            Err(error) if libomp::policy() == Policy::Mandatory => stderr::warn(error),
            Err(error) => {
                stderr::warn(format_args!("target regions will run on the host: {error}"))
            }
        }
        ferry_ompt::announce_devices();
    });
}

#[unsafe(no_mangle)]
extern "C" fn __tgt_unregister_lib(descriptor: *const BinaryDescriptor) {
    if fork::is_broken() {
        return;
    }
    gate::enter(|| {
        let Some(retired) = registrations::retire(HostAddr::of(descriptor)) else { return };
        if retired.is_program {
            ending::claim();
            fork::wait_until_alone(EXIT_TIMEOUT);
            fork::wait_until(EXIT_TIMEOUT, || !directive::has_deferred_tasks());
        }
        if let Err(error) = Runtime::get().retire(&retired.library) {
            fatal::abort(error);
        }
        if retired.is_last {
            ferry_ompt::retire_devices();
        }
    });
}

/// Older compilers call this; newer ones add an entry.
#[unsafe(no_mangle)]
extern "C" fn __tgt_register_requires(flags: i64) {
    gate::enter(|| Runtime::get().require(Requires::from_bits_truncate(flags.cast_unsigned())));
}

#[unsafe(no_mangle)]
extern "C" fn __tgt_rtl_init() {
    gate::enter(start);
}

/// Nothing is torn down before the process ends, since destructors may still offload.
#[unsafe(no_mangle)]
extern "C" fn __tgt_rtl_deinit() {}

/// Numbers and starts every real device, whether or not a library has code for it.
#[unsafe(no_mangle)]
extern "C" fn __tgt_init_all_rtls() {
    gate::enter(|| {
        start();
        if libomp::policy() != Policy::Disabled {
            fatal::report("__tgt_init_all_rtls", Runtime::get().start_all_devices());
        }
    });
}

/// Runs after the destructors of the program and of every library that links us.
#[used]
#[unsafe(link_section = ".fini_array")]
static AT_END: extern "C" fn() = {
    extern "C" fn shut_down() {
        if STARTED.is_completed() && !fork::is_broken() {
            ending::claim();
            gate::enter(|| Runtime::get().shut_down(false));
        }
    }
    shut_down
};
