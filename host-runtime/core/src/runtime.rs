//! The process's devices and libraries.

use std::sync::atomic::{AtomicBool, AtomicU64, AtomicUsize, Ordering};
use std::sync::{Arc, LazyLock, Mutex, OnceLock};

use ferry_abi::registration::Requires;
use ferry_plugin::HostAddr;
use ferry_settings::stderr;

use crate::config::Config;
use crate::selection::{self, Candidate};
use crate::{
    Context, Device, Error, Event, InterceptorFactory, Library, PluginKind, Result, info, library,
    lock, memory, observer,
};

pub(crate) const MAX_DEVICES: usize = 256;

/// The one runtime of the process.
pub struct Runtime {
    pub(crate) config: Config,
    devices: [OnceLock<&'static Device>; MAX_DEVICES],
    device_count: AtomicUsize,
    /// Also held while devices are added. Never held across a call to the dynamic loader.
    libraries: Mutex<Vec<Arc<Library>>>,
    /// Changes with the set of libraries.
    generation: AtomicU64,
    unified_memory: AtomicBool,
    interceptors: Mutex<Vec<InterceptorFactory>>,
    shut_down: AtomicBool,
}

impl Runtime {
    /// The runtime. The first call reads the environment.
    #[inline]
    pub fn get() -> &'static Self {
        static RUNTIME: LazyLock<Runtime> = LazyLock::new(Runtime::new);
        &RUNTIME
    }

    fn new() -> Self {
        let config = Config::from_environment();
        info::attach_from_environment();
        if config.pin_mapped_memory {
            observer::attach(&memory::PinMappedMemory);
        }
        Self {
            config,
            devices: [const { OnceLock::new() }; _],
            device_count: AtomicUsize::new(0),
            libraries: Mutex::default(),
            generation: AtomicU64::new(0),
            unified_memory: AtomicBool::new(false),
            interceptors: Mutex::default(),
            shut_down: AtomicBool::new(false),
        }
    }

    /// How many devices there are. That is also the host's number.
    #[inline]
    pub fn device_count(&self) -> usize {
        self.device_count.load(Ordering::Acquire)
    }

    /// The device with this number.
    #[inline]
    pub fn device(&self, number: usize) -> Option<&'static Device> {
        self.devices.get(number)?.get().copied()
    }

    /// Every device, by number.
    pub fn devices(&self) -> impl Iterator<Item = &'static Device> {
        self.devices.iter().map_while(|device| device.get().copied())
    }

    /// The symbol of the kernel that the host knows as `key`.
    pub fn kernel_name(&self, key: HostAddr) -> Option<String> {
        let libraries = lock(&self.libraries);
        let name = libraries.iter().find_map(|library| library.kernel_name(key))?;
        Some(name.to_string_lossy().into_owned())
    }

    /// The plugin that `FERRY_DEVICE` names.
    pub fn forced_plugin(&self) -> Option<PluginKind> {
        self.config.forced_plugin
    }

    /// Offers each device that starts from now on to `factory`.
    pub fn intercept(&self, factory: InterceptorFactory) {
        lock(&self.interceptors).push(factory);
    }

    /// Adds a library, and numbers the devices that can run it. If there is none that is the
    /// error, and the library is added all the same, so that a launch can explain its failure.
    ///
    /// # Safety
    /// Until [`Runtime::unload`], its variables are valid host memory and its code is sound to run.
    pub unsafe fn register(&self, library: &Arc<Library>) -> Result<()> {
        let images = library.images();
        let selection = library::identify(&images)
            .and_then(|(_, images)| selection::select(&images, self.config.forced_plugin));
        self.require(library.requires());
        lock(&self.libraries).push(Arc::clone(library));
        self.generation.fetch_add(1, Ordering::Release);

        let selection = selection?;
        let known = self.device_count();
        selection.devices.into_iter().try_for_each(|device| self.add(device).map(drop))?;
        if let Some(cause) = selection.fallback_because.filter(|_| self.device_count() > known) {
            stderr::note(format_args!(
                "running on the virtual GPU ({cause}); FERRY_DEVICE=vgpu hides this line"
            ));
        }
        Ok(())
    }

    /// Numbers the device at `index` of a plugin, if it has no number yet.
    pub fn add_device(&self, kind: PluginKind, index: usize) -> Result<&'static Device> {
        let plugin = kind.plugin()?;
        match plugin.devices().len() {
            count if index < count => self.add(Candidate { kind, plugin, index }),
            count => Err(Error::Request(format!(
                "there is no {kind} device {index}: they are numbered from 0 to {}",
                count - 1
            ))),
        }
    }

    /// Numbers and starts the devices of `FERRY_DEVICE`, or else of every plugin for real processors.
    pub fn start_all_devices(&self) -> Result<()> {
        let forced = self.config.forced_plugin;
        let is_wanted = |kind| forced.map_or(kind != PluginKind::Vgpu, |forced| kind == forced);
        for &kind in PluginKind::ALL.iter().filter(|&&kind| is_wanted(kind)) {
            for index in 0..kind.plugin().map_or(0, |plugin| plugin.devices().len()) {
                self.add_device(kind, index)?;
            }
        }
        self.devices().try_for_each(|device| device.started().map(drop))
    }

    fn add(&self, candidate: Candidate) -> Result<&'static Device> {
        let adding = lock(&self.libraries);
        let is_it = |it: &&Device| (it.kind(), it.index()) == (candidate.kind, candidate.index);
        if let Some(device) = self.devices().find(is_it) {
            return Ok(device);
        }
        let number = self.device_count();
        let too_many = || Error::Request(format!("Ferry supports at most {MAX_DEVICES} devices"));
        let slot = self.devices.get(number).ok_or_else(too_many)?;
        let device = *slot.get_or_init(|| Box::leak(Box::new(Device::new(number, candidate))));
        self.device_count.store(number + 1, Ordering::Release);
        drop(adding);
        observer::notify(&Context::of(device), || Event::DeviceAdded);
        Ok(device)
    }

    /// Applies the clauses of a `requires` directive to the whole process.
    pub fn require(&self, requires: Requires) {
        if requires.contains(Requires::UNIFIED_SHARED_MEMORY) {
            self.unified_memory.store(true, Ordering::Relaxed);
        }
    }

    /// Runs the device destructors of a library that is closing, or whose process is ending. Its
    /// kernels still work, since its host destructors may be yet to run.
    pub fn retire(&self, library: &Library) -> Result<()> {
        library.detach();
        library.loaded_images().iter().try_for_each(|image| image.run_destructors())
    }

    /// Forgets a retired library, and unmaps its variables.
    pub fn unload(&self, library: &Arc<Library>) {
        lock(&self.libraries).retain(|other| !Arc::ptr_eq(other, library));
        self.generation.fetch_add(1, Ordering::Release);
        library.loaded_images().iter().for_each(|image| image.unload());
    }

    /// Tells observers, once, that the process is ending; through a fatal error if `failed`.
    pub fn shut_down(&self, failed: bool) {
        if self.shut_down.swap(true, Ordering::AcqRel) {
            return;
        }
        for device in self.devices().filter(|device| device.has_started()) {
            observer::notify(&Context::of(device), || Event::DeviceStopped);
        }
        observer::all().for_each(|observer| observer.on_shutdown(failed));
    }

    #[inline]
    pub(crate) fn generation(&self) -> u64 {
        self.generation.load(Ordering::Acquire)
    }

    /// Whether some library requires `unified_shared_memory`.
    #[inline]
    pub fn has_unified_memory(&self) -> bool {
        self.unified_memory.load(Ordering::Relaxed)
    }

    pub(crate) fn libraries(&self) -> Vec<Arc<Library>> {
        lock(&self.libraries).clone()
    }

    pub(crate) fn interceptors(&self) -> Vec<InterceptorFactory> {
        lock(&self.interceptors).clone()
    }
}
