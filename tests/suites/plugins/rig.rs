//! A plugin under test, and safe short forms of its calls.

use std::ffi::CStr;
use std::fmt::Debug;
use std::io::{Read, Seek};
use std::os::fd::{AsFd, AsRawFd};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::{env, fs};

use anyhow::{Context, Result, bail, ensure};
use ferry_plugin::{
    Device, DeviceAddr, DeviceOptions, Error, Grid, HostAddr, Image, Launch, LaunchId, MemoryKind,
    Module, Plugin, Queue,
};

use crate::Check;
use crate::stand_in::StandIn;

/// One plugin, with one kind of image.
pub struct Subject {
    pub name: &'static str,
    /// Takes the path of the stand-in, if there is one.
    pub discover: fn(&Path) -> ferry_plugin::Result<Box<dyn Plugin>>,
    /// Builds `kernels.c` for it.
    pub image: fn() -> Result<PathBuf>,
    /// Whether kernels run on a grid, and their faults spare the process.
    pub is_gpu: bool,
    pub stand_in: Option<Driver>,
}

/// What is special to a plugin that runs against a stand-in.
pub struct Driver {
    /// The stand-in's package.
    pub package: &'static str,
    /// Installs the vendor's tools, and returns the bitcode that runs in place of the image.
    pub prepare: fn() -> Result<PathBuf>,
    /// A status that no function returns in ordinary use.
    pub failure: u32,
    /// The calls, counted from the first of `discover`, whose failure rightly changes nothing.
    pub dispensable_calls: &'static [u64],
    /// The checks of what the driver cannot do. They count as skipped.
    pub lacks: &'static [&'static str],
    pub own_checks: &'static [Check],
}

impl Subject {
    pub fn lacks(&self, check: &str) -> bool {
        self.stand_in.as_ref().is_some_and(|driver| driver.lacks.contains(&check))
    }
}

pub struct Rig {
    pub subject: &'static Subject,
    stand_in: Option<StandIn>,
    may_leak: AtomicBool,
}

impl Rig {
    /// Runs `check`, which must leave no driver object behind.
    pub fn run(subject: &'static Subject, check: fn(&Self) -> Result<()>) -> Result<()> {
        let stand_in = subject.stand_in.as_ref().map(|it| StandIn::open(it.package)).transpose()?;
        let rig = Self { subject, stand_in, may_leak: false.into() };
        check(&rig)?;
        let leaked = rig.stand_in.map_or(0, |stand_in| stand_in.tally().live);
        ensure!(leaked == 0 || rig.may_leak.into_inner(), "{leaked} driver objects were leaked");
        Ok(())
    }

    /// For checks that make the driver refuse to take objects back.
    pub fn allow_leaks(&self) {
        self.may_leak.store(true, Ordering::Relaxed);
    }

    pub fn stand_in(&self) -> &StandIn {
        self.stand_in.as_ref().expect("the check is for plugins with a stand-in")
    }

    pub fn discover(&self) -> ferry_plugin::Result<Box<dyn Plugin>> {
        (self.subject.discover)(self.stand_in.as_ref().map_or(Path::new(""), |it| &it.path))
    }

    /// Starts the first device, and lets go of its plugin.
    pub fn device(&self) -> Result<Arc<dyn Device>> {
        Ok(self.discover()?.open(0, &DeviceOptions::default())?.into())
    }

    pub fn image(&self) -> Result<Vec<u8>> {
        Ok(fs::read((self.subject.image)()?)?)
    }

    pub fn load(&self, device: &Arc<dyn Device>) -> Result<Box<dyn Module>> {
        Ok(device.load(&Image::identify(&self.image()?)?)?)
    }
}

/// An allocation of words. Make it before any queue that uses it, so that it is dropped after.
pub struct Buffer {
    device: Arc<dyn Device>,
    pub address: DeviceAddr,
    pub bytes: usize,
    kind: MemoryKind,
}

impl Buffer {
    pub fn new(device: &Arc<dyn Device>, words: usize, kind: MemoryKind) -> Result<Self> {
        let bytes = words * size_of::<u64>();
        Ok(Self { address: device.allocate(bytes, kind)?, device: Arc::clone(device), bytes, kind })
    }

    /// The first word, of memory that the host reaches.
    pub fn peek(&self) -> u64 {
        assert_ne!(self.kind, MemoryKind::Device);
        // SAFETY: the host reaches these kinds at their device address.
        unsafe { self.address.on_host().as_ptr::<u64>().read_volatile() }
    }
}

impl Drop for Buffer {
    fn drop(&mut self) {
        // SAFETY: the allocation is live, and the queues that used it have been dropped.
        if let Err(error) = unsafe { self.device.free(self.address, self.bytes, self.kind) }
            && !error.to_string().starts_with("the device has stopped")
        {
            eprintln!("cannot free: {error}");
        }
    }
}

/// Calls that the checks make often. They are given only ranges and kernels that suit them.
pub trait QueueExt {
    /// Copies to the device, and waits.
    fn write(&mut self, to: DeviceAddr, words: &[u64]) -> Result<()>;

    /// Copies from the device, and waits.
    fn read(&mut self, from: DeviceAddr, count: usize) -> Result<Vec<u64>>;

    /// Launches a kernel, and does not wait.
    fn start(&mut self, module: &dyn Module, kernel: &CStr, arguments: &[u64]) -> Result<()> {
        let grid = if kernel == c"add" { Grid::linear(3, 64) } else { Grid::linear(1, 1) };
        self.start_on(module, kernel, grid, 0, arguments)
    }

    fn start_on(
        &mut self,
        module: &dyn Module,
        kernel: &CStr,
        grid: Grid,
        dynamic_shared_bytes: u32,
        arguments: &[u64],
    ) -> Result<()>;
}

impl QueueExt for Box<dyn Queue> {
    fn write(&mut self, to: DeviceAddr, words: &[u64]) -> Result<()> {
        // SAFETY: the words are borrowed until the copy has finished.
        let started = unsafe { self.copy_to_device(to, HostAddr::of(words), size_of_val(words)) };
        Ok(started.and(self.wait())?)
    }

    fn read(&mut self, from: DeviceAddr, count: usize) -> Result<Vec<u64>> {
        let mut words = vec![0; count];
        // SAFETY: the words live until the copy has finished, and for ever if that is in doubt.
        let started =
            unsafe { self.copy_to_host(HostAddr::of(words.as_mut_ptr()), from, count * 8) };
        match started.and(self.wait()) {
            Ok(()) => Ok(words),
            Err(error) => {
                words.leak();
                Err(error.into())
            }
        }
    }

    fn start_on(
        &mut self,
        module: &dyn Module,
        kernel: &CStr,
        grid: Grid,
        dynamic_shared_bytes: u32,
        arguments: &[u64],
    ) -> Result<()> {
        let kernel = module.kernel(kernel)?.context("the kernel is missing")?.handle;
        // One byte in, since the buffer may have any alignment.
        let bytes =
            Vec::from_iter([0].into_iter().chain(arguments.iter().flat_map(|it| it.to_ne_bytes())));
        let launch = Launch {
            id: LaunchId::INTERNAL,
            kernel,
            grid,
            dynamic_shared_bytes,
            arguments: &bytes[1..],
        };
        // SAFETY: the checks keep their modules, and pass what `kernels.c` takes.
        Ok(unsafe { self.launch(&launch) }?)
    }
}

/// Words of which no two are alike.
pub fn pattern(count: usize) -> Vec<u64> {
    (1..=count as u64).map(|index| index.wrapping_mul(0x9e37_79b9_7f4a_7c15)).collect()
}

/// The error in `result`, which must contain each of `parts`.
pub fn refusal<T>(result: Result<T, impl Into<anyhow::Error>>, parts: &[&str]) -> Result<Error> {
    let Err(error) = result else { bail!("it did not fail with {parts:?}") };
    let error: Error = error.into().downcast()?;
    ensure!(parts.iter().all(|part| error.to_string().contains(part)), "no {parts:?} in: {error}");
    Ok(error)
}

/// As `assert_eq!`, for values too long to print.
pub fn same<T: PartialEq + Debug>(actual: &[T], expected: &[T]) -> Result<()> {
    let first = actual.iter().zip(expected).enumerate().find(|(_, (a, b))| a != b);
    ensure!(actual == expected, "index, actual and expected: {first:x?}");
    Ok(())
}

/// Runs `work`, and returns what it would have written to stderr.
pub fn capturing_stderr<T>(work: impl FnOnce() -> T) -> Result<(T, String)> {
    let (mut file, real) = (tempfile::tempfile()?, std::io::stderr().as_fd().try_clone_to_owned()?);
    // SAFETY: both descriptors are open, and stderr stays so.
    let redirect = |to: &dyn AsRawFd| assert!(unsafe { libc::dup2(to.as_raw_fd(), 2) } >= 0);
    redirect(&file);
    let result = work();
    redirect(&real);
    let mut text = String::new();
    file.rewind()?;
    file.read_to_string(&mut text)?;
    Ok((result, text))
}

/// A child of the suite has one thread, so nothing else can be reading variables.
pub fn set_variable(name: &str, value: &str) {
    // SAFETY: as above.
    unsafe { env::set_var(name, value) };
}

/// Calls a function of the stand-in that takes no more than four integers or pointers.
pub fn call(rig: &Rig, function: &str, [a, b, c, d]: [usize; 4]) -> u32 {
    type Function = unsafe extern "C" fn(usize, usize, usize, usize) -> u32;
    // SAFETY: these all go in registers, where a function ignores those that it does not take, and
    // the stand-in checks every handle and device address.
    unsafe { rig.stand_in().library.function::<Function>(function).expect(function)(a, b, c, d) }
}
