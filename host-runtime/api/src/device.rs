//! The devices of this machine.

use std::fmt;

use crate::{DeviceInfo, PluginKind, Result, start};

/// A GPU, the virtual GPU, or a host device. It starts when it is first used.
#[derive(Clone, Copy)]
pub struct Device(pub(crate) &'static ferry_runtime::Device);

/// The devices of every plugin, real GPUs first; or only those of `FERRY_DEVICE`, if that is set.
/// [`survey`](crate::survey) also says why a plugin has none.
pub fn devices() -> Result<Vec<Device>> {
    Ok(start::runtime()?.add_all_devices()?.into_iter().map(Device).collect())
}

impl Device {
    /// The number that logs and profiles give it.
    pub fn number(self) -> usize {
        self.0.number()
    }

    /// Its plugin.
    pub fn kind(self) -> PluginKind {
        self.0.kind()
    }

    /// Its name, processor and memory.
    pub fn info(self) -> &'static DeviceInfo {
        self.0.info()
    }
}

impl PartialEq for Device {
    fn eq(&self, other: &Self) -> bool {
        self.number() == other.number()
    }
}

impl Eq for Device {}

impl fmt::Display for Device {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} device {} ({})", self.kind(), self.0.index(), self.info().name)
    }
}

impl fmt::Debug for Device {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}
