//! The variables that the core obeys, read once.

use std::sync::LazyLock;

use ferry_abi::environment::DebugKind;
use ferry_plugin::DeviceOptions;
use ferry_settings::{ByteSize, Setting, mask_forms, parse_mask, read};

use crate::PluginKind;
use crate::grid::GridPolicy;

pub struct Config {
    pub forced_plugin: Option<PluginKind>,
    pub device_options: DeviceOptions,
    pub device_debug: DebugKind,
    pub dynamic_shared_bytes: u32,
    pub pool_threshold: Option<usize>,
    pub always_attach: bool,
    pub pin_mapped_memory: bool,
    pub grid: GridPolicy,
    pub services: ferry_device_services::Settings,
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
        let positive = |name| read::<u32>(name).filter(|&count| count > 0);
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
            always_attach: read("LIBOMPTARGET_TREAT_ATTACH_AUTO_AS_ALWAYS").unwrap_or(false),
            pin_mapped_memory: read("LIBOMPTARGET_LOCK_MAPPED_HOST_BUFFERS")
                .is_some_and(|PinMapped(pin)| pin),
            grid: GridPolicy {
                max_teams: positive("OMP_NUM_TEAMS"),
                max_threads: positive("OMP_TEAMS_THREAD_LIMIT"),
                min_threads: positive("LIBOMPTARGET_MIN_THREADS_FOR_LOW_TRIP_COUNT"),
                reuse_teams: read("LIBOMPTARGET_REUSE_BLOCKS_FOR_HIGH_TRIP_COUNT").unwrap_or(true),
            },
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

struct PinMapped(bool);

impl Setting for PinMapped {
    fn forms() -> String {
        "on, off or mandatory".to_owned()
    }

    fn parse(text: &str) -> Option<Self> {
        bool::parse(text).or((text == "mandatory").then_some(true)).map(Self)
    }
}
