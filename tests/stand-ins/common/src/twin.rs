//! Nothing here can run a GPU's machine code, so the bitcode of the same program runs in its place.
//!
//! That is looked for in the files that `STAND_IN_BITCODE` lists, or else in the running
//! program and its libraries. Each file is bitcode, or a binary with embedded images. A folder stands
//! for its files, and a relative path starts beside the program.

use std::collections::BTreeSet;
use std::env;
use std::ffi::{CStr, CString};
use std::fs::{self, File};
use std::path::PathBuf;
use std::sync::Arc;

use ferry_plugin::{
    Architecture, Device, DeviceAddr, DeviceOptions, Error, Grid, Image, ImageFormat, Launch,
    LaunchId, Module, Result,
};
use memchr::memmem;
use memmap2::Mmap;

use crate::{Kind, Memory, Misuse, Work};

/// Its file has replaced the GPU's image by the time that a twin loads, and is not for the twin.
const REPLACEMENT_VARIABLE: &str = "LIBOMPTARGET_JIT_REPLACEMENT_OBJECT";

/// An image, loaded on a virtual GPU of its own.
pub struct Twin {
    /// Its kernels and variables, which lie in host memory.
    pub module: Box<dyn Module>,
    device: Box<dyn Device>,
}

impl Twin {
    /// Loads the bitcode for `architecture` that has the most of these `symbols`, under the
    /// `limits` that the driver has been given.
    pub fn load<'a>(
        architecture: Architecture,
        symbols: impl Iterator<Item = &'a CString>,
        limits: &DeviceOptions,
    ) -> Result<Arc<Self>> {
        let symbols = Vec::from_iter(symbols);
        let files: Vec<_> = candidate_files().iter().filter_map(map).collect();
        let images = files.iter().flat_map(|file| images(file));
        let shared = |image: &Image<'_>| {
            symbols
                .iter()
                .filter(|name| memmem::find(image.bytes, name.as_bytes()).is_some())
                .count()
        };
        let image = images
            .filter(|image| {
                (image.format, image.architecture) == (ImageFormat::Bitcode, architecture)
            })
            .max_by_key(shared)
            .ok_or_else(|| Error::Image("no bitcode to run; set STAND_IN_BITCODE".into()))?;
        if env::var_os(REPLACEMENT_VARIABLE).is_some() {
            // SAFETY: only a rehearsal of the bundle sets it. The C library frees no string here,
            // so at worst another thread misses a variable.
            unsafe { env::remove_var(REPLACEMENT_VARIABLE) };
        }
        let device = ferry_plugin_vgpu::discover()?.open(0, limits)?;
        Ok(Arc::new(Self { module: device.load(&image)?, device }))
    }

    /// Runs the constructors, or else the destructors, as the kernel that LLVM adds for that does.
    pub fn run_list(&self, constructs: bool) -> Result<()> {
        if constructs { self.module.run_constructors() } else { self.module.run_destructors() }
    }

    /// Whether work that has not run yet needs this.
    pub fn is_in_use(self: &Arc<Self>) -> bool {
        Arc::strong_count(self) > 1
    }

    /// The work of running the kernel called `name`.
    ///
    /// # Safety
    /// The arguments suit the kernel.
    pub unsafe fn launch(
        self: &Arc<Self>,
        name: &CStr,
        grid: Grid,
        dynamic_shared_bytes: u32,
        arguments: Vec<u8>,
    ) -> Result<Work> {
        let kernel = self.module.kernel(name)?;
        let kernel =
            kernel.ok_or_else(|| Error::Image(format!("the bitcode lacks {name:?}")))?.handle;
        let twin = Arc::clone(self);
        Ok(Work::new(move || {
            let mut queue = twin.device.create_queue()?;
            let launch = Launch {
                id: LaunchId::INTERNAL,
                kernel,
                grid,
                dynamic_shared_bytes,
                arguments: &arguments,
            };
            // SAFETY: the caller's promise, and the work holds on to the module.
            unsafe { queue.launch(&launch) }?;
            queue.wait()
        }))
    }
}

fn candidate_files() -> BTreeSet<PathBuf> {
    if let Some(list) = env::var_os("STAND_IN_BITCODE") {
        let program = env::current_exe().unwrap_or_default();
        let files_in = |path: PathBuf| match fs::read_dir(&path) {
            Ok(entries) => entries.flatten().map(|entry| entry.path()).collect(),
            Err(_) => vec![path],
        };
        let paths = env::split_paths(&list).map(|path| program.with_file_name("").join(path));
        return paths.flat_map(files_in).collect();
    }
    let mappings = fs::read_to_string("/proc/self/maps").unwrap_or_default();
    mappings.lines().filter_map(|line| Some(line[line.find('/')?..].into())).collect()
}

fn map(path: &PathBuf) -> Option<Mmap> {
    // SAFETY: nobody changes a test's binaries while it runs.
    unsafe { Mmap::map(&File::open(path).ok()?) }.ok()
}

fn images(file: &[u8]) -> Vec<Image<'_>> {
    let mut images = Image::embedded_in(file);
    images.extend(Image::identify(file).ok());
    images
}

impl Memory {
    /// Makes a twin's `variable` known as memory of `device`. It points at others that have no
    /// symbol, so this takes its whole image. Returns the start and size of that, the first time.
    pub fn adopt_image(
        &mut self,
        device: usize,
        variable: DeviceAddr,
    ) -> Result<Option<(usize, usize)>, Misuse> {
        if self.overlaps(variable.0 as usize, 1) {
            return Ok(None);
        }
        let at = variable.0 as usize;
        let image = ferry_os::object_at(at, |object| object.span()).unwrap_or(at..at);
        let (start, bytes) = (image.start, image.len());
        self.adopt(Kind::Global(device), start, bytes).map(|()| Some((start, bytes)))
    }
}
