//! All that the checker knows, behind one lock. Kernels take it only off their fast paths.

use std::sync::{LazyLock, Mutex, MutexGuard};

use ferry_os::lock;

use crate::host::HostState;
use crate::log::Log;
use crate::memory::Memory;

#[derive(Default)]
pub struct Checker {
    pub memory: Memory,
    pub log: Log,
    pub host: HostState,
}

pub fn checker() -> MutexGuard<'static, Checker> {
    static CHECKER: LazyLock<Mutex<Checker>> = LazyLock::new(Mutex::default);
    lock(&CHECKER)
}
