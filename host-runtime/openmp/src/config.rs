//! The variables that only OpenMP obeys, read once.

use std::sync::LazyLock;

use ferry_settings::{Setting, read};

use crate::grid::GridPolicy;

pub struct Config {
    pub always_attach: bool,
    pub pin_mapped_memory: bool,
    pub grid: GridPolicy,
}

impl Config {
    /// The first call reads the environment.
    #[inline]
    pub fn get() -> &'static Self {
        static CONFIG: LazyLock<Config> = LazyLock::new(Config::from_environment);
        &CONFIG
    }

    fn from_environment() -> Self {
        let positive = |name| read::<u32>(name).filter(|&count| count > 0);
        Self {
            always_attach: read("LIBOMPTARGET_TREAT_ATTACH_AUTO_AS_ALWAYS").unwrap_or(false),
            pin_mapped_memory: read("LIBOMPTARGET_LOCK_MAPPED_HOST_BUFFERS")
                .is_some_and(|PinMapped(pin)| pin),
            grid: GridPolicy {
                max_teams: positive("OMP_NUM_TEAMS"),
                max_threads: positive("OMP_TEAMS_THREAD_LIMIT"),
                min_threads: positive("LIBOMPTARGET_MIN_THREADS_FOR_LOW_TRIP_COUNT"),
                reuse_teams: read("LIBOMPTARGET_REUSE_BLOCKS_FOR_HIGH_TRIP_COUNT").unwrap_or(true),
            },
        }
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
