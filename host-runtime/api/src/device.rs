//! The devices of this machine.

use std::fmt;

use ferry_runtime::abi::map_type::MapType;

use crate::mapped::Mapped;
use crate::{DeviceInfo, Element, Input, Output, PluginKind, Result, start};

/// A GPU, the virtual GPU, or a host device. It starts when it is first used.
#[derive(Clone, Copy)]
pub struct Device(pub(crate) &'static ferry_runtime::Device);

/// The devices of every plugin, real GPUs first; or only those of `FERRY_DEVICE`, if that is set.
/// [`survey`](crate::survey) also says why a plugin has none.
pub fn devices() -> Result<Vec<Device>> {
    let runtime = start::runtime()?;
    let is_wanted =
        |kind: &&PluginKind| runtime.forced_plugin().is_none_or(|forced| forced == **kind);
    let each = |&kind: &PluginKind| {
        let count = kind.plugin().map_or(0, |plugin| plugin.devices().len());
        (0..count).map(move |index| runtime.add_device(kind, index).map(Device))
    };
    PluginKind::ALL.iter().filter(is_wanted).flat_map(each).collect()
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

    /// Copies `data` to the device, for kernels to read. `name` is for logs, profiles and records.
    #[track_caller]
    pub fn map_to<'a, T: Element>(self, name: &'static str, data: &'a [T]) -> Result<Input<'a, T>> {
        // SAFETY: the guard borrows the slice, and never copies back.
        unsafe { Mapped::new(self, name, data.into(), MapType::TO) }.map(Input::new)
    }

    /// Copies `data` to the device, and back when the guard goes.
    #[track_caller]
    pub fn map_to_from<'a, T: Element>(
        self,
        name: &'static str,
        data: &'a mut [T],
    ) -> Result<Output<'a, T>> {
        // SAFETY: the guard borrows the slice exclusively.
        unsafe { Mapped::new(self, name, data.into(), MapType::TO | MapType::FROM) }
            .map(Output::new)
    }

    /// Gives kernels zeros in place of `data`, and copies them back when the guard goes.
    #[track_caller]
    pub fn map_from<'a, T: Element>(
        self,
        name: &'static str,
        data: &'a mut [T],
    ) -> Result<Output<'a, T>> {
        // SAFETY: the guard borrows the slice exclusively.
        unsafe { Mapped::new(self, name, data.into(), MapType::FROM) }.map(Output::new)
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
