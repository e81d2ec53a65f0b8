//! The variables that the core obeys, read once.

use std::sync::LazyLock;

use ferry_abi::environment::DebugKind;
use ferry_plugin::DeviceOptions;
use ferry_settings::{ByteSize, Setting, mask_forms, parse_mask, read};

use crate::PluginKind;

/// What the environment asks of every language.
pub struct Config {
    /// The plugin that `FERRY_DEVICE` names.
    pub forced_plugin: Option<PluginKind>,
    /// The least dynamic shared memory of a launch, as the device runtime is told it.
    pub dynamic_shared_bytes: u32,
    pub(crate) device_options: DeviceOptions,
    pub(crate) device_debug: DebugKind,
    pub(crate) pool_threshold: Option<usize>,
    pub(crate) services: ferry_device_services::Settings,
}

impl Config {
    /// The first call reads the environment.
    #[inline]
    pub fn get() -> &'static Self {
        static CONFIG: LazyLock<Config> = LazyLock::new(Config::from_environment);
        &CONFIG
    }

    fn from_environment() -> Self {
        let size = |name| read(name).map(|ByteSize(bytes)| bytes);
        Self {
            forced_plugin: read("FERRY_DEVICE"),
            device_options: DeviceOptions {
                number: 0,
                stack_bytes: size("LIBOMPTARGET_STACK_SIZE"),
                heap_bytes: size("LIBOMPTARGET_HEAP_SIZE"),
            },
            device_debug: read("LIBOMPTARGET_DEVICE_RTL_DEBUG")
                .map_or(DebugKind::empty(), |DeviceDebug(kind)| kind),
            dynamic_shared_bytes: size("LIBOMPTARGET_SHARED_MEMORY_SIZE")
                .map_or(0, |bytes| bytes.try_into().unwrap_or(u32::MAX)),
            pool_threshold: size("LIBOMPTARGET_MEMORY_MANAGER_THRESHOLD").map(|n| n as usize),
            services: ferry_device_services::Settings::from_environment(),
        }
    }
}

struct DeviceDebug(DebugKind);

impl DeviceDebug {
    const NAMES: &[(&str, u32)] = &[
        ("assertions", DebugKind::ASSERTIONS.bits()),
        ("tracing", DebugKind::TRACING.bits()),
        ("warnings", DebugKind::COMMON_ISSUES.bits()),
    ];
}

impl Setting for DeviceDebug {
    fn forms() -> String {
        mask_forms(Self::NAMES)
    }

    fn parse(text: &str) -> Option<Self> {
        parse_mask(text, Self::NAMES).map(|bits| Self(DebugKind::from_bits_retain(bits)))
    }
}
