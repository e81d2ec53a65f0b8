//! When the tool hears of the devices, and when it hears the last of them.

use ferry_runtime::Runtime;

use crate::handle::Handle;
use crate::{tool, trace_entry_points};

/// Sends `device_initialize` for each device that the tool does not know.
pub fn announce_devices() {
    if tool::active().is_some() {
        Runtime::get().devices().for_each(|it| Handle::announce(it, trace_entry_points::lookup));
    }
}

/// Delivers the last trace records, and sends `device_unload` and `device_finalize`. The tool hears
/// no more of the devices until they are announced again.
///
/// Call it when the last library unregisters. libomp may finalize the tool before this library ends.
pub fn retire_devices() {
    Handle::all().for_each(Handle::retire);
}
