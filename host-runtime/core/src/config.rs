//! The variables that the core obeys, read once.

use ferry_abi::environment::DebugKind;
use ferry_plugin::DeviceOptions;
use ferry_settings::{ByteSize, Setting, parse_integer, read};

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
    pub fn from_environment() -> Self {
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

/// Reads numbers and `names`, joined by commas, `|`, `+` or spaces. -1 and `all` set every bit.
pub fn parse_mask(text: &str, names: &[(&str, u32)]) -> Option<u32> {
    let bits = |word: &str| match word {
        "all" => Some(u32::MAX),
        "none" | "off" => Some(0),
        _ => names.iter().find(|(name, _)| *name == word).map(|&(_, bits)| bits).or_else(|| {
            let number = parse_integer(word)?;
            u32::try_from(number).ok().or(i32::try_from(number).ok().map(i32::cast_unsigned))
        }),
    };
    let words = text.split([',', '|', '+', ' ']).filter(|word| !word.is_empty());
    words.map(bits).reduce(|mask, bits| Some(mask? | bits?))?
}

/// The valid forms of what [`parse_mask`] reads.
pub fn mask_forms(names: &[(&str, u32)]) -> String {
    let names: Vec<_> = names.iter().map(|(name, bits)| format!("{name} ({bits:#x})")).collect();
    format!("a decimal or 0x hex mask, all, or a comma-separated list of {}", names.join(", "))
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

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn masks_mix_numbers_and_names() {
        let mask = |text| parse_mask(text, &[("table", 4), ("transfers", 32)]);
        assert_eq!(mask("transfers, table"), Some(36));
        assert_eq!(mask("0x10|table"), Some(20));
        assert_eq!(mask("-1"), Some(u32::MAX));
        for text in ["tables", "table,x", ",", "4294967296"] {
            assert_eq!(mask(text), None, "{text:?}");
        }
    }
}
