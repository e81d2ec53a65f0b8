//! The driver's state, and what every call goes through.

mod commands;
mod devices;
mod memory;
mod modules;

use std::collections::BTreeMap;
use std::sync::{LazyLock, Mutex};

use ferry_plugin_level_zero::api::*;
use ferry_stand_in::calls::{List, Name, Out, Outcome};
use ferry_stand_in::{Graph, Handles, Memory, VirtualMemory, control, require};

use self::commands::{Command, CommandList, Event, EventPool};
use self::modules::{BuildLog, Kernel, Module};

const ZE_RESULT_ERROR_INVALID_NULL_HANDLE: u32 = 0x7800_0005;

pub struct Context;

#[derive(Default)]
pub struct Driver {
    pub started: bool,
    pub gpus: usize,
    /// After a fault every call fails.
    pub lost: bool,
    pub contexts: Handles<Context>,
    pub memory: Memory,
    /// The context of each allocation, by its address.
    pub allocations: BTreeMap<usize, usize>,
    pub virtual_memory: VirtualMemory,
    pub lists: Handles<CommandList>,
    pub pools: Handles<EventPool>,
    pub events: Handles<Event>,
    pub work: Graph<Command>,
    pub modules: Handles<Module>,
    pub logs: Handles<BuildLog>,
    pub kernels: Handles<Kernel>,
}

pub fn call(function: &str, body: impl FnOnce(&mut Driver) -> Outcome) -> u32 {
    static DRIVER: LazyLock<Mutex<Driver>> = LazyLock::new(Mutex::default);
    if let Some(result) = control::enter(function) {
        return result;
    }
    let mut driver = ferry_os::lock(&DRIVER);
    match driver.admit(function).and_then(|()| body(&mut driver)) {
        Ok(()) => ZE_RESULT_SUCCESS,
        Err(refusal) => refusal.status(function, ZE_RESULT_ERROR_INVALID_NULL_HANDLE),
    }
}

impl Driver {
    fn admit(&self, function: &str) -> Outcome {
        require!(self.started || function == "zeInit", "zeInit has not been called");
        if self.lost { Err(ZE_RESULT_ERROR_DEVICE_LOST.into()) } else { Ok(()) }
    }
}

/// Answers a function that is called once for the length of a list, and again for its items.
pub fn give_list<N, T: Copy>(count: &mut N, out: Out<T>, items: &[T]) -> Outcome
where
    N: Copy + TryFrom<usize> + TryInto<usize> + Default,
{
    let room = (*count).try_into().unwrap_or(0);
    let given = if room == 0 || out.is_null() { items.len() } else { room.min(items.len()) };
    *count = N::try_from(given).unwrap_or_default();
    if room == 0 || out.is_null() { Ok(()) } else { out.set_all(&items[..given]) }
}
