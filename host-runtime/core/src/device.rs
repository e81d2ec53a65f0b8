//! The numbered devices. The list only grows, so reading it takes no lock.

use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, Mutex, OnceLock};

use ferry_plugin::{DeviceInfo, DeviceOptions, Limit};

use crate::memory::{Ledger, Pins, Pool};
use crate::selection::Candidate;
use crate::{Config, Context, Error, Event, Interceptor, PluginKind, Result, lock, tool};

/// The most devices that a process can number.
pub const MAX_DEVICES: usize = 256;

static DEVICES: [OnceLock<Box<Device>>; MAX_DEVICES] = [const { OnceLock::new() }; _];
static COUNT: AtomicUsize = AtomicUsize::new(0);

/// Gives `candidate` the next number, unless it has one.
pub(crate) fn add(candidate: Candidate) -> Result<&'static Device> {
    static ADDING: Mutex<()> = Mutex::new(());
    let adding = lock(&ADDING);
    let is_it = |it: &&Device| (it.kind(), it.index()) == (candidate.kind, candidate.index);
    if let Some(device) = Device::all().find(is_it) {
        return Ok(device);
    }
    let number = Device::count();
    let slot = DEVICES.get(number).ok_or(Error::TooManyDevices)?;
    let device = slot.get_or_init(|| Box::new(Device::new(number, candidate)));
    COUNT.store(number + 1, Ordering::Release);
    drop(adding);
    tool::notify(&Context::of(device), || Event::DeviceAdded);
    Ok(device)
}

/// A device that programs know by its number. It starts when first used, and never stops.
pub struct Device {
    number: usize,
    candidate: Candidate,
    options: Mutex<DeviceOptions>,
    started: OnceLock<Result<Started>>,
    pub(crate) ledger: Mutex<Ledger>,
    pub(crate) pins: Mutex<Pins>,
}

pub(crate) struct Started {
    pub driver: Arc<dyn ferry_plugin::Device>,
    pub pool: Pool,
    pub interceptor: Option<Box<dyn Interceptor>>,
    /// Held by whoever uses the device, if its interceptor is exclusive.
    pub turn: Option<Mutex<()>>,
}

impl Device {
    fn new(number: usize, candidate: Candidate) -> Self {
        let (started, ledger, pins) = Default::default();
        let options = Mutex::new(DeviceOptions { number, ..Config::get().device_options });
        Self { number, candidate, options, started, ledger, pins }
    }

    /// How many devices have a number.
    #[inline]
    pub fn count() -> usize {
        COUNT.load(Ordering::Acquire)
    }

    /// The device with this number.
    #[inline]
    pub fn numbered(number: usize) -> Option<&'static Self> {
        DEVICES.get(number)?.get().map(Box::as_ref)
    }

    /// Every device that has a number, in order.
    pub fn all() -> impl Iterator<Item = &'static Self> {
        (0..MAX_DEVICES).map_while(Self::numbered)
    }

    /// Numbers the device at `index` of a plugin, if it has no number yet.
    pub fn add(kind: PluginKind, index: usize) -> Result<&'static Self> {
        let plugin = kind.plugin()?;
        match plugin.devices().len() {
            count if index < count => add(Candidate { kind, plugin, index }),
            count => Err(Error::NoSuchDevice { kind, index, count }),
        }
    }

    /// Numbers the devices of these plugins, or only those of `FERRY_DEVICE` if that is set.
    pub fn add_all(kinds: impl IntoIterator<Item = PluginKind>) -> Result<Vec<&'static Self>> {
        let kinds =
            Config::get().forced_plugin.map_or_else(|| Vec::from_iter(kinds), |it| vec![it]);
        let each = |kind: PluginKind| {
            let count = kind.plugin().map_or(0, |plugin| plugin.devices().len());
            (0..count).map(move |index| Self::add(kind, index))
        };
        kinds.into_iter().flat_map(each).collect()
    }

    /// Its number.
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

    /// The plugin's own handle, which bypasses pools and tools. This starts the device.
    pub fn driver(&'static self) -> Result<&'static Arc<dyn ferry_plugin::Device>> {
        Ok(&self.started()?.driver)
    }

    /// Whether it has started.
    pub fn has_started(&self) -> bool {
        matches!(self.started.get(), Some(Ok(_)))
    }

    /// What it has started with, or will.
    pub fn options(&self) -> DeviceOptions {
        *lock(&self.options)
    }

    /// Changes one of its options, while no kernel is running.
    pub fn set_limit(&'static self, limit: Limit, bytes: u64) -> Result<()> {
        if self.has_started() {
            self.driver()?.set_limit(limit, bytes)?;
        }
        match limit {
            Limit::Stack => lock(&self.options).stack_bytes = Some(bytes),
            Limit::Heap => lock(&self.options).heap_bytes = Some(bytes),
        }
        Ok(())
    }

    /// Tells tools of something that only a language knows.
    #[inline]
    pub fn notify<'a>(&'static self, event: impl FnOnce() -> Event<'a>) {
        tool::notify(&Context::of(self), event);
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
            tool::notify(&Context::of(self), || Event::DeviceStarted);
        }
        Ok(started)
    }

    fn start(&'static self) -> Result<Started> {
        let config = Config::get();
        let Candidate { plugin, index, .. } = self.candidate;
        let driver = Arc::from(plugin.open(index, &self.options())?);
        let interceptor = tool::offer(self, &driver)?;
        Ok(Started {
            pool: Pool::new(Arc::clone(&driver), config.pool_threshold),
            driver,
            turn: interceptor.as_ref().is_some_and(|it| it.is_exclusive()).then(Mutex::default),
            interceptor,
        })
    }
}
