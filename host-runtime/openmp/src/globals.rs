//! Puts the `declare target` variables of each image in its device's table, and takes them out again.

use std::sync::Once;

use ferry_core::{DeviceGlobal, Language, LoadedImage, Result, Stream};
use ferry_mapping::{MappingEvent, SourceLocation, Storage, Variable};
use ferry_settings::stderr;

use crate::{Context, Device, Event, requirements, tool};

pub struct OpenMp;

impl Language for OpenMp {
    fn on_load(&self, image: &LoadedImage, stream: &mut Stream) -> Result<()> {
        let (device, unified) = (Device::of(image.device()), requirements::has_unified_memory());
        if unified && !device.info().reaches_host_memory {
            warn_of_missing_unified_memory(device);
        }
        for DeviceGlobal { name, host, device: address, .. } in image.globals() {
            if unified {
                // SAFETY: both copies are that large. Here the variable is a pointer to the real one.
                unsafe { stream.poke(*address, host.begin, host.bytes())? };
            }
            let variable = Variable::intern(&name.to_string_lossy(), SourceLocation::UNKNOWN);
            // Inline and template variables appear in every library that uses them.
            if let Ok(mapping) = device.table().declare(*host, *address, Storage::Global, variable)
            {
                tool::notify(Context::of(device), || {
                    Event::Mapping(MappingEvent::Created(&mapping))
                });
            }
        }
        Ok(())
    }

    fn on_unload(&self, image: &LoadedImage) {
        let device = Device::of(image.device());
        let is_own =
            |it: &&DeviceGlobal| device.table().translate(it.host.begin) == Some(it.device);
        for global in image.globals().iter().filter(is_own) {
            if let Some(mapping) = device.table().withdraw(global.host.begin, Storage::Global) {
                tool::notify(Context::of(device), || {
                    Event::Mapping(MappingEvent::Removed(&mapping))
                });
            }
        }
    }
}

fn warn_of_missing_unified_memory(device: &Device) {
    static WARNED: Once = Once::new();
    WARNED.call_once(|| {
        stderr::warn(format_args!(
            "the program requires unified_shared_memory, but device {} cannot reach ordinary host \
             memory\nhelp: turn on HMM (NVIDIA) or HSA_XNACK=1 (AMD), or use only managed memory",
            device.number()
        ));
    });
}
