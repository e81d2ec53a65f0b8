//! The tools that the environment asks for, and the exports that steer the log.

use std::ffi::c_int;

use ferry_runtime::mapping::SourceLocation;
use ferry_runtime::{InfoFlags, Runtime, describe_mappings, set_info_flags};

use crate::{devices, fatal, gate, libomp};

/// Runs once, before the first library is registered and any device exists.
pub fn attach_from_environment() {
    ferry_host::attach_tools().unwrap_or_else(|error| fatal::abort(error));
    // SAFETY: `find` looks in libomp.
    unsafe { ferry_ompt::connect(libomp::find) };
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
