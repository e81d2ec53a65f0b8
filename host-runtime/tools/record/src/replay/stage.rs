//! The recorded addresses on a device, and launches of just what was recorded.

use std::time::{Duration, Instant};

use ferry_runtime::mapping::SourceLocation;
use ferry_runtime::plugin::{self, DeviceAddr, Grid, HostAddr, Reservation};
use ferry_runtime::{ConstructInfo, ConstructKind, Device, GridRequest, LaunchRequest};

use crate::arena::backed_bytes;
use crate::memory::Memory;
use crate::{Error, Result};

pub struct Stage {
    pub device: &'static Device,
    pub memory: Memory,
    arena: Box<dyn Reservation>,
    arena_bytes: usize,
}

/// One launch, with its parameters in their final form.
pub struct Call<'a> {
    /// What the runtime knows the kernel by.
    pub key: HostAddr,
    /// Its directive.
    pub location: &'static SourceLocation,
    /// Its teams and threads.
    pub grid: Grid,
    /// Iterations of its loop.
    pub trip_count: u64,
    /// Bytes of dynamic shared memory per team.
    pub dynamic_shared_bytes: u32,
    /// Its parameters, as a C structure.
    pub arguments: &'a [u8],
}

impl Stage {
    pub fn new(device: &'static Device, base: DeviceAddr, arena_bytes: usize) -> Result<Self> {
        let driver = device.driver()?.as_ref();
        let arena = reserve_at(driver, base, arena_bytes)?;
        Ok(Self { device, memory: Memory::new(device, driver)?, arena, arena_bytes })
    }

    pub fn base(&self) -> DeviceAddr {
        self.arena.base()
    }

    /// Gives memory to the first `bytes` of the arena.
    pub fn commit(&mut self, bytes: usize) -> Result<()> {
        let room = self.device.info().memory_bytes;
        let cause = if bytes > self.arena_bytes {
            format!("the arena has only {}", self.arena_bytes)
        } else if room != 0 && bytes as u64 > room {
            format!("the device has only {room}")
        } else {
            match self.arena.commit(backed_bytes(bytes, self.arena_bytes)) {
                Ok(()) => return Ok(()),
                Err(cause) => cause.to_string(),
            }
        };
        Err(Error::Activation(format!("the snapshot needs {bytes} bytes, but {cause}")))
    }

    /// Runs a kernel to its end, and tells how long that took.
    ///
    /// # Safety
    /// The kernel is sound to run with these arguments, on what the device now holds.
    pub unsafe fn launch(&self, call: &Call<'_>) -> ferry_runtime::Result<Duration> {
        let Call { key, location, grid, trip_count, dynamic_shared_bytes, arguments } = *call;
        let request = LaunchRequest {
            key,
            grid: GridRequest { teams: grid.teams, threads: grid.threads, trip_count, exact: true },
            dynamic_shared_bytes,
            packed_arguments: Some(arguments),
            ..LaunchRequest::default()
        };
        let info = ConstructInfo { kind: ConstructKind::Target, location, nowait: false };
        let mut construct = self.device.construct(info)?;
        let start = Instant::now();
        // SAFETY: there are no items, and the caller vouches for the kernel.
        unsafe { construct.launch(&request)? };
        construct.finish().map(|()| start.elapsed())
    }
}

/// Reserves `bytes` at just `base`.
fn reserve_at(
    driver: &dyn plugin::Device,
    base: DeviceAddr,
    bytes: usize,
) -> Result<Box<dyn Reservation>> {
    let cause = match driver.reserve(base, bytes) {
        Ok(reservation) if reservation.base() == base => return Ok(reservation),
        Ok(_) => "something else is there\n\
                  help: try again, since a process is laid out afresh each time; with an unlimited \
                  stack it is laid out nearby, which `ulimit -s 8192` prevents"
            .to_owned(),
        Err(error) => error.to_string(),
    };
    Err(Error::Activation(format!(
        "could not reserve recorded virtual address {base} ({bytes} bytes): {cause}"
    )))
}
