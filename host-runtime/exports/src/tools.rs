//! The tools that the environment asks for, and the exports that steer the log.

use std::ffi::{c_char, c_int, c_uint, c_void};

use ferry_runtime::mapping::SourceLocation;
use ferry_runtime::{InfoFlags, Runtime, describe_mappings, set_info_flags};

use crate::{devices, fatal, gate, libomp};

/// Runs once, before the first library is registered and any device exists.
pub fn attach_from_environment() {
    ferry_host::attach_tools().unwrap_or_else(|error| fatal::abort(error));
    // SAFETY: `find` looks in libomp.
    unsafe { ferry_ompt::connect(libomp::find) };
}

/// libomp asks the first library that has this. The checker steps back for a tool in any later one.
#[unsafe(no_mangle)]
unsafe extern "C" fn ompt_start_tool(version: c_uint, runtime: *const c_char) -> *const c_void {
    type Start = Option<unsafe extern "C" fn(c_uint, *const c_char) -> *const c_void>;
    // SAFETY: any symbol of this name has this signature, and null stands for `None`.
    let other = unsafe {
        let next = libc::dlsym(libc::RTLD_NEXT, c"ompt_start_tool".as_ptr());
        std::mem::transmute::<*mut c_void, Start>(next).map(|start| start(version, runtime))
    };
    other.filter(|it| !it.is_null()).unwrap_or_else(ferry_check::start_host_tool)
}

#[unsafe(no_mangle)]
extern "C" fn __tgt_set_info_flag(flags: u32) {
    gate::enter(|| set_info_flags(InfoFlags::from_bits_truncate(flags)));
}

#[unsafe(no_mangle)]
extern "C" fn ompx_dump_mapping_tables() {
    gate::enter(|| {
        for device in Runtime::get().devices() {
            write_stdout(&describe_mappings(device, SourceLocation::RUNTIME));
        }
    });
}

/// Returns 1 if there is such a device.
#[unsafe(no_mangle)]
extern "C" fn __tgt_print_device_info(number: i64) -> c_int {
    gate::enter(|| {
        let device = devices::numbered(number);
        let Some(device) = fatal::report("__tgt_print_device_info", device) else { return 0 };
        let info = device.info();
        let facts = [
            ("Device Type", device.kind().to_string()),
            ("Device Name", info.name.clone()),
            ("Processor", info.processor.clone()),
            ("UID", info.uid.clone()),
            ("Global Memory Size", format!("{} bytes", info.memory_bytes)),
        ];
        let details = info.details.iter().map(|(label, value)| (label.as_str(), value.clone()));
        for (label, value) in facts.into_iter().chain(details) {
            write_stdout(&format!("    {label:32} {value}\n"));
        }
        1
    })
}

/// Goes through C's stream, to keep the order of the program's own output.
fn write_stdout(text: &str) {
    unsafe extern "C" {
        static stdout: *mut libc::FILE;
    }
    // SAFETY: `text` is readable for its length, and the C library locks its own stream.
    unsafe { libc::fwrite(text.as_ptr().cast(), 1, text.len(), stdout) };
}
