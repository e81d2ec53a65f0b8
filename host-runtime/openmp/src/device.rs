//! The numbered devices. The list only grows, so reading it takes no lock.

use std::sync::atomic::{AtomicU64, AtomicUsize, Ordering};
use std::sync::{Arc, Mutex, OnceLock};

use ferry_mapping::Table;
use ferry_plugin::DeviceInfo;

use crate::config::Config;
use crate::ledger::Ledger;
use crate::pins::Pins;
use crate::pool::Pool;
use crate::selection::Candidate;
use crate::{Context, Error, Event, Interceptor, PluginKind, Result, interceptor, lock, observer};

pub const MAX_DEVICES: usize = 256;

static DEVICES: [OnceLock<Box<Device>>; MAX_DEVICES] = [const { OnceLock::new() }; _];
static COUNT: AtomicUsize = AtomicUsize::new(0);

#[inline]
pub fn count() -> usize {
    COUNT.load(Ordering::Acquire)
}

#[inline]
pub fn numbered(number: usize) -> Option<&'static Device> {
    DEVICES.get(number)?.get().map(Box::as_ref)
}

pub fn all() -> impl Iterator<Item = &'static Device> {
    (0..MAX_DEVICES).map_while(numbered)
}

/// Gives `candidate` the next number, unless it has one.
pub fn add(candidate: Candidate) -> Result<&'static Device> {
    static ADDING: Mutex<()> = Mutex::new(());
    let adding = lock(&ADDING);
    let is_it = |it: &&Device| (it.kind(), it.index()) == (candidate.kind, candidate.index);
    if let Some(device) = all().find(is_it) {
        return Ok(device);
    }
    let number = count();
    let too_many = || Error::Request(format!("Ferry supports at most {MAX_DEVICES} devices"));
    let slot = DEVICES.get(number).ok_or_else(too_many)?;
    let device = slot.get_or_init(|| Box::new(Device::new(number, candidate)));
    COUNT.store(number + 1, Ordering::Release);
    drop(adding);
    observer::notify(&Context::of(device), || Event::DeviceAdded);
    Ok(device)
}

/// A device that programs know by its number. It starts when first used, and never stops.
pub struct Device {
    number: usize,
    candidate: Candidate,
    table: Table,
    started: OnceLock<Result<Started>>,
    /// The set of libraries whose variables are in the table.
    pub(crate) loaded_generation: AtomicU64,
    pub(crate) ledger: Mutex<Ledger>,
    pub(crate) pins: Mutex<Pins>,
}

pub(crate) struct Started {
    pub driver: Arc<dyn ferry_plugin::Device>,
    pub pool: Pool,
    pub interceptor: Option<Box<dyn Interceptor>>,
    /// Held by whoever uses an intercepted device.
    pub turn: Mutex<()>,
}

impl Device {
    fn new(number: usize, candidate: Candidate) -> Self {
        Self {
            number,
            candidate,
            table: Table::default(),
            started: OnceLock::new(),
            loaded_generation: AtomicU64::new(0),
            ledger: Mutex::default(),
            pins: Mutex::default(),
        }
    }

    /// Its OpenMP device number.
    #[inline]
    pub fn number(&self) -> usize {
        self.number
    }

    /// Its plugin.
    #[inline]
    pub fn kind(&self) -> PluginKind {
        self.candidate.kind
    }

    /// Its index among the devices of its plugin.
    pub fn index(&self) -> usize {
        self.candidate.index
    }

    /// What its plugin says of it.
    pub fn info(&self) -> &'static DeviceInfo {
        &self.candidate.plugin.devices()[self.candidate.index]
    }

    /// What is mapped. `declare target` variables join when the device is first used.
    #[inline]
    pub fn table(&self) -> &Table {
        &self.table
    }

    /// The plugin's own handle, which bypasses pools and observers. This starts the device.
    pub fn driver(&'static self) -> Result<&'static Arc<dyn ferry_plugin::Device>> {
        Ok(&self.started()?.driver)
    }

    /// Whether it has started.
    pub fn has_started(&self) -> bool {
        matches!(self.started.get(), Some(Ok(_)))
    }

    pub(crate) fn candidate(&self) -> &Candidate {
        &self.candidate
    }

    pub(crate) fn started(&'static self) -> Result<&'static Started> {
        let mut is_first = false;
        let started = self.started.get_or_init(|| {
            is_first = true;
            self.start()
        });
        let started = started.as_ref().map_err(Clone::clone)?;
        if is_first {
            observer::notify(&Context::of(self), || Event::DeviceStarted);
        }
        Ok(started)
    }

    fn start(&'static self) -> Result<Started> {
        let config = Config::get();
        let Candidate { plugin, index, .. } = self.candidate;
        let options =
            ferry_plugin::DeviceOptions { number: self.number(), ..config.device_options };
        let driver = Arc::from(plugin.open(index, &options)?);
        let interceptor = interceptor::offer(self, &driver)?;
        Ok(Started {
            pool: Pool::new(Arc::clone(&driver), config.pool_threshold),
            driver,
            interceptor,
            turn: Mutex::new(()),
        })
    }
}
