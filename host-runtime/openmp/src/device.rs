//! The core's devices, each with what OpenMP keeps for it.

use std::ops::Deref;
use std::sync::atomic::AtomicU64;
use std::sync::{Arc, OnceLock};

use ferry_core::MAX_DEVICES;
use ferry_mapping::Table;

use crate::Result;

/// A device that programs know by its OpenMP device number.
pub struct Device {
    core: &'static ferry_core::Device,
    table: Table,
    /// The set of libraries whose variables are in the table.
    pub(crate) loaded_generation: AtomicU64,
}

impl Device {
    /// OpenMP's view of a device of the core.
    #[inline]
    pub fn of(core: &'static ferry_core::Device) -> &'static Self {
        static DEVICES: [OnceLock<Box<Device>>; MAX_DEVICES] = [const { OnceLock::new() }; _];
        DEVICES[core.number()].get_or_init(|| {
            Box::new(Self { core, table: Table::default(), loaded_generation: AtomicU64::new(0) })
        })
    }

    /// The reverse of [`Device::of`].
    #[inline]
    pub fn core(&self) -> &'static ferry_core::Device {
        self.core
    }

    /// What is mapped. `declare target` variables join when the device is first used.
    #[inline]
    pub fn table(&self) -> &Table {
        &self.table
    }

    /// The plugin's own handle, which bypasses pools and tools. This starts the device.
    pub fn driver(&'static self) -> Result<&'static Arc<dyn ferry_plugin::Device>> {
        Ok(self.core.driver()?)
    }
}

impl Deref for Device {
    type Target = ferry_core::Device;

    #[inline]
    fn deref(&self) -> &Self::Target {
        self.core
    }
}
