//! Completion signals, and the operations that own them.

use std::ptr;
use std::sync::Arc;
use std::time::{Duration, Instant};

use ferry_plugin::{Error, Result};
use ferry_plugin_common::{Calls, Lease, Pool, Step, released};

use crate::agent::Agent;
use crate::api::*;
use crate::health::Busy;
use crate::memory::Block;
use crate::settings::Settings;

/// A wait lasts one such part of a second before the device's health is looked at again.
const SLICES_PER_SECOND: u64 = 20;

/// The device takes one from a signal when its operation ends.
const PENDING: hsa_signal_value_t = 1;

struct Signal {
    agent: Arc<Agent>,
    handle: hsa_signal_t,
    busy_wait: Duration,
    slice_ticks: u64,
}

impl Drop for Signal {
    fn drop(&mut self) {
        // SAFETY: we own the signal, and a chain keeps it for as long as the device watches it.
        released(self.agent.call(|hsa| unsafe { hsa.hsa_signal_destroy(self.handle) }));
    }
}

/// The signals of one device.
pub struct Signals {
    agent: Arc<Agent>,
    idle: Pool<Signal>,
    busy_wait: Duration,
    /// The rate of the runtime's clock, on which timeouts and timestamps are given.
    pub ticks_per_second: u64,
}

impl Signals {
    pub fn new(agent: &Arc<Agent>, settings: &Settings) -> Result<Self> {
        // SAFETY: the attribute is a `uint64_t`.
        let ticks_per_second = agent.get(|hsa, out: *mut u64| unsafe {
            hsa.hsa_system_get_info(HSA_SYSTEM_INFO_TIMESTAMP_FREQUENCY, out.cast())
        })?;
        let (agent, busy_wait) = (Arc::clone(agent), settings.busy_wait);
        let signals = Self { agent, idle: Pool::default(), busy_wait, ticks_per_second };
        for _ in 0..settings.initial_signals {
            signals.idle.add(signals.create()?);
        }
        Ok(signals)
    }

    fn create(&self) -> Result<Signal> {
        // SAFETY: with no list of consumers any agent may wait, and `out` is writable.
        let handle =
            self.agent.get(|hsa, out| unsafe { hsa.hsa_signal_create(0, 0, ptr::null(), out) })?;
        Ok(Signal {
            agent: Arc::clone(&self.agent),
            handle,
            busy_wait: self.busy_wait,
            slice_ticks: self.ticks_per_second / SLICES_PER_SECOND,
        })
    }

    /// An operation that is yet to be submitted.
    pub fn operation(&self, engine: Engine, block: Option<Lease<Block>>) -> Result<Operation> {
        self.agent.check_usable()?;
        let signal = self.idle.take(|| self.create())?;
        // SAFETY: the signal is idle, so there is nobody to wake. Submitting it orders this store.
        let _ = unsafe {
            self.agent.runtime.api.hsa_signal_silent_store_relaxed(signal.handle, PENDING)
        };
        Ok(Operation { signal, engine, _block: block, _busy: self.agent.health.busy() })
    }
}

/// What runs an operation.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Engine {
    Copier,
    /// The queue with this address.
    Queue(usize),
}

pub struct Operation {
    signal: Lease<Signal>,
    pub engine: Engine,
    _block: Option<Lease<Block>>,
    _busy: Busy,
}

impl Operation {
    pub fn signal(&self) -> hsa_signal_t {
        self.signal.handle
    }

    /// When a packet that has finished did so, on the runtime's clock.
    pub fn end_tick(&self) -> Result<u64> {
        let agent = &self.signal.agent;
        // SAFETY: the signal is live, and `out` is writable.
        let time = agent.get(|hsa, out| unsafe {
            hsa.hsa_amd_profiling_get_dispatch_time(agent.card().agent, self.signal(), out)
        })?;
        Ok(time.end)
    }

    /// Whether the operation has ended, by the value that `read` finds in its signal.
    fn has_ended(&self, read: impl FnOnce(&Api) -> hsa_signal_value_t) -> Result<bool> {
        let agent = &self.signal.agent;
        agent.check_usable()?;
        let value = read(&agent.runtime.api);
        agent.health.check()?;
        if value < 0 {
            return Err(Error::Driver("the GPU could not finish a copy".to_owned()));
        }
        Ok(value < PENDING)
    }
}

impl Step for Operation {
    fn is_done(&self) -> Result<bool> {
        // SAFETY: the signal is live.
        self.has_ended(|hsa| unsafe { hsa.hsa_signal_load_scacquire(self.signal()) }.value)
    }

    fn wait(&self) -> Result<()> {
        let Signal { handle, busy_wait, slice_ticks, .. } = *self.signal;
        let start = Instant::now();
        let mut waited = Duration::ZERO;
        loop {
            let (state, ticks) = match busy_wait.checked_sub(waited).filter(|rest| !rest.is_zero())
            {
                Some(rest) => {
                    let slices = (rest.as_secs_f64() * SLICES_PER_SECOND as f64).min(1.0);
                    (HSA_WAIT_STATE_ACTIVE, (slice_ticks as f64 * slices) as u64)
                }
                None => (HSA_WAIT_STATE_BLOCKED, slice_ticks),
            };
            // SAFETY: the signal is live.
            let wait = |hsa: &Api| unsafe {
                hsa.hsa_signal_wait_scacquire(
                    handle,
                    HSA_SIGNAL_CONDITION_LT,
                    PENDING,
                    ticks,
                    state,
                )
            };
            if self.has_ended(|hsa| wait(hsa).value)? {
                return Ok(());
            }
            waited = start.elapsed();
        }
    }
}
