//! The program's memory that a driver has page-locked, for all its devices together.
//!
//! Drivers lock a range once for the whole process, and unlock it by its start alone, whoever else
//! relies on it. So no two locks overlap, and each is shared by all who need a part of it.

use std::collections::BTreeMap;
use std::sync::Mutex;

use ferry_plugin::{DeviceAddr, Error, HostAddr, Result};

use crate::lock;

/// The locked ranges by their start, each with the plugin's own notes `N`.
pub struct PageLocks<N>(Mutex<BTreeMap<HostAddr, Locked<N>>>);

struct Locked<N> {
    bytes: usize,
    device: DeviceAddr,
    notes: N,
    users: usize,
}

impl<N> Default for PageLocks<N> {
    fn default() -> Self {
        Self(Mutex::default())
    }
}

impl<N> PageLocks<N> {
    /// Where devices reach a range: through the lock around it, which must be one that `suits`, or
    /// else through the one that `create` makes.
    pub fn share(
        &self,
        host: HostAddr,
        bytes: usize,
        suits: impl FnOnce(&N) -> bool,
        create: impl FnOnce() -> Result<(DeviceAddr, N)>,
    ) -> Result<DeviceAddr> {
        let mut locks = lock(&self.0);
        if let Some((&start, locked)) = locks.range_mut(..host + bytes).next_back()
            && start + locked.bytes > host
        {
            let covers = start <= host && host + bytes <= start + locked.bytes;
            if !covers || !suits(&locked.notes) {
                return Err(partly_pinned(host));
            }
            locked.users += 1;
            return Ok(locked.device + (host - start));
        }
        let (device, notes) = create()?;
        locks.insert(host, Locked { bytes, device, notes, users: 1 });
        Ok(device)
    }

    /// Undoes one [`PageLocks::share`] of `host`. The last user has `unlock` end the lock.
    pub fn release(
        &self,
        host: HostAddr,
        unlock: impl FnOnce(HostAddr, N) -> Result<()>,
    ) -> Result<()> {
        let mut locks = lock(&self.0);
        let Some((&start, locked)) = locks.range_mut(..=host).next_back() else { return Ok(()) };
        locked.users -= 1;
        let unused = (locked.users == 0).then(|| locks.remove(&start)).flatten();
        unused.map_or(Ok(()), |locked| unlock(start, locked.notes))
    }

    /// How many of the `bytes` at `host` come before any lock starts or ends.
    pub fn first_piece(&self, host: HostAddr, bytes: usize) -> usize {
        let locks = lock(&self.0);
        let last_end = locks.range(..=host).next_back().map(|(&start, it)| start + it.bytes);
        let next_start = || locks.range(host..).next().map(|(&start, _)| start);
        let edge = last_end.filter(|&end| end > host).or_else(next_start);
        edge.map_or(bytes, |edge| bytes.min(edge - host))
    }
}

/// The refusal to pin a range at `host`, of which only a part is pinned already.
pub fn partly_pinned(host: HostAddr) -> Error {
    Error::Driver(format!(
        "cannot pin the memory at {host}: a range that overlaps it is pinned already\n\
         help: pin the same range for every device"
    ))
}
