//! The way in to the process's devices and libraries. No other module of this crate uses it.

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, LazyLock};

use ferry_abi::registration::Requires;
use ferry_plugin::HostAddr;
use ferry_settings::stderr;

use crate::config::Config;
use crate::construct::Lease;
use crate::selection::{self, Candidate};
use crate::{
    Context, Device, Error, Event, InterceptorFactory, Library, PluginKind, Result, device, info,
    interceptor, library, memory, observer, registry, requirements,
};

/// The one runtime of the process.
pub struct Runtime {
    config: &'static Config,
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
        let config = Config::get();
        info::attach_from_environment();
        if config.pin_mapped_memory {
            observer::attach(&memory::PinMappedMemory);
        }
        Self { config, shut_down: AtomicBool::new(false) }
    }

    /// How many devices there are. That is also the host's number.
    #[inline]
    pub fn device_count(&self) -> usize {
        device::count()
    }

    /// The device with this number.
    #[inline]
    pub fn device(&self, number: usize) -> Option<&'static Device> {
        device::numbered(number)
    }

    /// Every device, by number.
    pub fn devices(&self) -> impl Iterator<Item = &'static Device> {
        device::all()
    }

    /// The symbol of the kernel that the host knows as `key`.
    pub fn kernel_name(&self, key: HostAddr) -> Option<String> {
        registry::find_kernel(key).map(|(_, symbol)| symbol.to_string_lossy().into_owned())
    }

    /// The plugin that `FERRY_DEVICE` names.
    pub fn forced_plugin(&self) -> Option<PluginKind> {
        self.config.forced_plugin
    }

    /// Offers each device that starts from now on to `factory`.
    pub fn intercept(&self, factory: InterceptorFactory) {
        interceptor::add_factory(factory);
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
        registry::add(library);

        let selection = selection?;
        let known = self.device_count();
        selection.devices.into_iter().try_for_each(|it| device::add(it).map(drop))?;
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
            count if index < count => device::add(Candidate { kind, plugin, index }),
            count => Err(Error::Request(format!(
                "there is no {kind} device {index}: they are numbered from 0 to {}",
                count - 1
            ))),
        }
    }

    /// Numbers the devices of every plugin, or only those of `FERRY_DEVICE`.
    pub fn add_all_devices(&self) -> Result<Vec<&'static Device>> {
        self.add_devices_of(PluginKind::ALL.iter().copied())
    }

    /// Numbers and starts the devices of `FERRY_DEVICE`, or else of every plugin for real processors.
    pub fn start_all_devices(&self) -> Result<()> {
        self.add_devices_of(PluginKind::ALL.iter().copied().filter(|&it| it != PluginKind::Vgpu))?;
        self.devices().try_for_each(|device| device.started().map(drop))
    }

    fn add_devices_of(
        &self,
        kinds: impl Iterator<Item = PluginKind>,
    ) -> Result<Vec<&'static Device>> {
        let kinds = self.config.forced_plugin.map_or_else(|| kinds.collect(), |kind| vec![kind]);
        let each = |kind: PluginKind| {
            let count = kind.plugin().map_or(0, |plugin| plugin.devices().len());
            (0..count).map(move |index| self.add_device(kind, index))
        };
        kinds.into_iter().flat_map(each).collect()
    }

    /// Applies the clauses of a `requires` directive to the whole process.
    pub fn require(&self, requires: Requires) {
        requirements::add(requires);
    }

    /// Runs the device destructors of a library that is closing, or whose process is ending. Its
    /// kernels still work, since its host destructors may be yet to run.
    pub fn retire(&self, library: &Library) -> Result<()> {
        library.detach();
        library.loaded_images().iter().try_for_each(|image| image.run_destructors())
    }

    /// Forgets a retired library, and unmaps its variables.
    pub fn unload(&self, library: &Arc<Library>) {
        registry::remove(library);
        for image in library.loaded_images() {
            // SAFETY: the library is gone, so none of its kernels is running.
            image.unload(|device, block| unsafe { Lease::take(device)?.stream.free(block) });
        }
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

    /// Whether some library requires `unified_shared_memory`.
    #[inline]
    pub fn has_unified_memory(&self) -> bool {
        requirements::has_unified_memory()
    }
}
