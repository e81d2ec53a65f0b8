//! One numbered device.

use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Mutex, OnceLock};

use ferry_mapping::Table;
use ferry_plugin::{DeviceAddr, DeviceInfo, HostAddr};

use crate::construct::{IdleLanes, Lease};
use crate::memory::{Ledger, Pins, Pool};
use crate::selection::Candidate;
use crate::{Context, Event, Interceptor, Kernel, PluginKind, Result, Runtime, observer};

/// A device that programs know by its number. It starts when first used, and never stops.
pub struct Device {
    number: usize,
    candidate: Candidate,
    table: Table,
    started: OnceLock<Result<Started>>,
    /// The set of libraries whose variables are in the table.
    loaded_generation: AtomicU64,
    pub(crate) idle_lanes: IdleLanes,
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
    pub(crate) fn new(number: usize, candidate: Candidate) -> Self {
        Self {
            number,
            candidate,
            table: Table::default(),
            started: OnceLock::new(),
            loaded_generation: AtomicU64::new(0),
            idle_lanes: IdleLanes::default(),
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

    /// The device's name for `address`, if that is mapped. Observers hear that the program has it.
    #[inline]
    pub fn translate(&'static self, address: HostAddr) -> Result<Option<DeviceAddr>> {
        self.load_variables()?;
        let taken = |&it: &_| observer::notify(&Context::of(self), || Event::AddressTaken(it));
        Ok(self.table.translate(address).inspect(taken))
    }

    /// Whether `address` is mapped.
    #[inline]
    pub fn is_present(&'static self, address: HostAddr) -> Result<bool> {
        self.load_variables()?;
        Ok(self.table.is_present(address))
    }

    /// The kernel that the host knows as `key`. This loads its image, as its first launch would.
    pub fn kernel(&'static self, key: HostAddr) -> Result<Kernel> {
        self.load_variables()?;
        Kernel::find(key, &mut Lease::take(self)?.stream)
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
        let runtime = Runtime::get();
        let Candidate { plugin, index, .. } = self.candidate;
        let options =
            ferry_plugin::DeviceOptions { number: self.number(), ..runtime.config.device_options };
        let driver = Arc::from(plugin.open(index, &options)?);
        let offers = runtime.interceptors().into_iter();
        let interceptor = offers.filter_map(|factory| factory(self, &driver).transpose()).next();
        Ok(Started {
            pool: Pool::new(Arc::clone(&driver), runtime.config.pool_threshold),
            driver,
            interceptor: interceptor.transpose()?,
            turn: Mutex::new(()),
        })
    }

    /// Makes sure that the table holds the `declare target` variables of every library.
    #[inline]
    pub(crate) fn load_variables(&'static self) -> Result<()> {
        let generation = Runtime::get().generation();
        if self.loaded_generation.load(Ordering::Acquire) == generation {
            return Ok(());
        }
        self.load_libraries(generation)
    }

    #[cold]
    fn load_libraries(&'static self, generation: u64) -> Result<()> {
        for library in Runtime::get().libraries() {
            // A library built for other devices only is no obstacle until its kernel is launched.
            if library.has_variables() && library.runs_on(self) {
                library.load(&mut Lease::take(self)?.stream)?;
            }
        }
        self.loaded_generation.store(generation, Ordering::Release);
        Ok(())
    }
}
