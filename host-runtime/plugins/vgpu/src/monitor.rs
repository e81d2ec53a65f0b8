//! How a tool watches kernels from the inside.
//!
//! A [`Monitor`] adds its own code to each image before that is lowered. The code may declare
//! functions and pointer variables whose names start with [`SYMBOL_PREFIX`], and the monitor supplies
//! them as the image loads. Such a function runs on the fiber of the thread that called it, where
//! [`Core::current`] tells who that is. If the declaration is `cold`, a call costs more, and the
//! code around it less. Any number of monitors can be installed.

use std::ops::Range;
use std::sync::{Arc, Mutex};

use ferry_jit::llvm::Module;
use ferry_os::lock;
use ferry_plugin::{LaunchId, Result};

use crate::library::Library;
pub use crate::processor::{Backtrace, Core};

/// Starts the name of each symbol that a monitor supplies.
pub const SYMBOL_PREFIX: &str = "monitor.";

/// A tool that watches every image and launch.
pub trait Monitor: Send + Sync {
    /// Tells its instrumentation from any other, in the cache of compiled images.
    fn name(&self) -> &str;

    /// Adds its code to an image, which is still as it was linked for the GPU.
    fn instrument(&self, module: &mut Module<'_>) -> Result<()>;

    /// The address of a function, or the value of a variable, by its name after the prefix.
    fn symbol(&self, name: &str) -> Option<usize>;

    /// An image is now in `memory`, with the variables that it `exports` and all others.
    fn on_load(&self, memory: Range<usize>, exports: &[(&str, Range<usize>)]);

    /// The image in `memory` is about to go.
    fn on_unload(&self, memory: Range<usize>);

    /// A device has handed out `memory`.
    fn on_allocate(&self, memory: Range<usize>);

    /// It is about to take it back.
    fn on_free(&self, memory: Range<usize>);

    /// The launch that the host runtime knows as `id` is about to run.
    fn on_launch(&self, id: LaunchId) -> Arc<dyn LaunchMonitor>;
}

/// Watches one launch. The calls about one core come on that core's thread, which runs one team at a
/// time.
pub trait LaunchMonitor: Send + Sync {
    /// A core joins in.
    fn on_core_begin(self: Arc<Self>, core: Core<'_>);

    /// Every thread of the core's team has ended.
    fn on_team_end(&self, core: Core<'_>);

    /// The driver reads `memory` for a thread, as it does the strings of a `printf`.
    fn on_driver_read(&self, _memory: Range<usize>) {}

    /// The core leaves.
    fn on_core_end(&self, core: Core<'_>);

    /// Every core has left.
    fn on_end(&self, failed: bool);
}

static MONITORS: Mutex<Vec<&'static dyn Monitor>> = Mutex::new(Vec::new());

/// Lets `monitor` watch the images that load from now on.
pub fn install(monitor: &'static dyn Monitor) {
    lock(&MONITORS).push(monitor);
}

pub(crate) fn installed() -> Vec<&'static dyn Monitor> {
    lock(&MONITORS).clone()
}

/// The monitors that a library was compiled for. They know of it for as long as this lives.
pub(crate) struct Watchers {
    monitors: Vec<&'static dyn Monitor>,
    library: Arc<Library>,
}

impl Watchers {
    pub fn new(monitors: Vec<&'static dyn Monitor>, library: Arc<Library>) -> Self {
        monitors.iter().for_each(|it| it.on_load(library.memory.clone(), &library.variables()));
        Self { monitors, library }
    }

    pub fn begin_launch(&self, id: LaunchId) -> Vec<Arc<dyn LaunchMonitor>> {
        self.monitors.iter().map(|monitor| monitor.on_launch(id)).collect()
    }
}

impl Drop for Watchers {
    fn drop(&mut self) {
        self.monitors.iter().for_each(|monitor| monitor.on_unload(self.library.memory.clone()));
    }
}
