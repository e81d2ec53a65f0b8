//! The plugins, each discovered when an image first needs it.

use std::fmt;
use std::sync::OnceLock;

use ferry_plugin::{Architecture, DeviceInfo, Error, Plugin};
use ferry_settings::Setting;

/// A kind of device.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum PluginKind {
    /// NVIDIA GPUs.
    Cuda,
    /// AMD GPUs.
    Amdgpu,
    /// Intel GPUs.
    LevelZero,
    /// The host's processor, for x86-64 images.
    Host,
    /// The virtual GPU.
    Vgpu,
}

impl PluginKind {
    /// Every kind, in the order in which their devices are numbered.
    pub const ALL: &[Self] = &[Self::Cuda, Self::Amdgpu, Self::LevelZero, Self::Host, Self::Vgpu];

    /// Its name in `FERRY_DEVICE`.
    pub fn name(self) -> &'static str {
        match self {
            Self::Cuda => "cuda",
            Self::Amdgpu => "amdgpu",
            Self::LevelZero => "level-zero",
            Self::Host => "host",
            Self::Vgpu => "vgpu",
        }
    }

    /// The plugin for the real processors of an architecture.
    pub(crate) fn native_to(architecture: Architecture) -> Self {
        match architecture {
            Architecture::Nvptx => Self::Cuda,
            Architecture::Amdgpu => Self::Amdgpu,
            Architecture::Spirv => Self::LevelZero,
            Architecture::X86_64 => Self::Host,
        }
    }

    /// The plugin, or why it is absent. The first call opens its driver.
    pub fn plugin(self) -> Result<&'static dyn Plugin, Error> {
        static FOUND: [OnceLock<Result<Box<dyn Plugin>, Error>>; PluginKind::ALL.len()] =
            [const { OnceLock::new() }; _];
        FOUND[self as usize].get_or_init(|| self.discover()).as_deref().map_err(Error::clone)
    }

    fn discover(self) -> Result<Box<dyn Plugin>, Error> {
        match self {
            Self::Cuda => ferry_plugin_cuda::discover(),
            Self::Amdgpu => ferry_plugin_amdgpu::discover(),
            Self::LevelZero => ferry_plugin_level_zero::discover(),
            Self::Host => ferry_plugin_host::discover(),
            Self::Vgpu => ferry_plugin_vgpu::discover(),
        }
    }
}

impl fmt::Display for PluginKind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.name())
    }
}

impl Setting for PluginKind {
    fn forms() -> String {
        let names: Vec<_> = Self::ALL.iter().map(|kind| kind.name()).collect();
        format!("one of {}", names.join(", "))
    }

    fn parse(text: &str) -> Option<Self> {
        let text = text.replace('_', "-");
        Self::ALL.iter().copied().find(|kind| kind.name() == text)
    }
}

/// What one plugin finds on this machine.
#[derive(Clone, Debug)]
pub struct PluginSurvey {
    /// The plugin.
    pub kind: PluginKind,
    /// Its devices, or why it has none.
    pub devices: Result<Vec<DeviceInfo>, Error>,
}

/// Asks every plugin for its devices, and starts none.
pub fn survey() -> Vec<PluginSurvey> {
    let ask = |&kind: &PluginKind| PluginSurvey {
        kind,
        devices: kind.plugin().map(|plugin| plugin.devices().to_vec()),
    };
    PluginKind::ALL.iter().map(ask).collect()
}
