//! Events, each with a word of host memory to which the device can write the time.

use std::sync::{Arc, Mutex};

use ferry_plugin::{DeviceAddr, MemoryKind, Result};
use ferry_plugin_common::{Calls, Lease, Pool, Step, lock, pointer, released};

use crate::api::*;
use crate::session::Session;

const BATCH_EVENTS: u32 = 64;

/// The driver's pool for [`BATCH_EVENTS`] events, and their words.
struct Batch {
    session: Arc<Session>,
    pool: ze_event_pool_handle_t,
    times: DeviceAddr,
}

impl Batch {
    fn new(session: &Arc<Session>) -> Result<Self> {
        let description = tagged!(
            ze_event_pool_desc_t,
            ZE_STRUCTURE_TYPE_EVENT_POOL_DESC,
            flags: ZE_EVENT_POOL_FLAG_HOST_VISIBLE,
            count: BATCH_EVENTS,
        );
        let times = session.allocate(BATCH_EVENTS as usize * size_of::<u64>(), MemoryKind::Host)?;
        let mut device = session.card.handle;
        // SAFETY: the description has its tag, there is one device, and `out` is writable.
        let pool = session.get(|ze, out| unsafe {
            ze.zeEventPoolCreate(session.context(), &description, 1, &raw mut device, out)
        });
        // SAFETY: nothing has used the allocation.
        let pool = pool.inspect_err(|_| released(unsafe { session.free(times) }))?;
        Ok(Self { session: Arc::clone(session), pool, times })
    }
}

impl Drop for Batch {
    fn drop(&mut self) {
        // SAFETY: we own the pool, and each event held on to its batch.
        released(self.session.call(|ze| unsafe { ze.zeEventPoolDestroy(self.pool) }));
        // SAFETY: likewise, the words.
        released(unsafe { self.session.free(self.times) });
    }
}

struct OwnedEvent {
    batch: Arc<Batch>,
    index: u32,
    handle: ze_event_handle_t,
}

impl Drop for OwnedEvent {
    fn drop(&mut self) {
        // SAFETY: we own the event, and a chain keeps it for as long as the device watches it.
        released(self.batch.session.call(|ze| unsafe { ze.zeEventDestroy(self.handle) }));
    }
}

/// The events of one device.
pub struct Events {
    session: Arc<Session>,
    idle: Pool<OwnedEvent>,
    /// The batch that still has room, and its next index.
    open_batch: Mutex<Option<(Arc<Batch>, u32)>>,
}

impl Events {
    pub fn new(session: &Arc<Session>) -> Self {
        Self { session: Arc::clone(session), idle: Pool::default(), open_batch: Mutex::default() }
    }

    /// A command that is yet to be appended.
    pub fn command(&self) -> Result<Command> {
        let event = self.idle.take(|| self.create())?;
        // SAFETY: an idle event has no command that signals it or waits for it.
        self.session.call(|ze| unsafe { ze.zeEventHostReset(event.handle) })?;
        Ok(Command(event))
    }

    fn create(&self) -> Result<OwnedEvent> {
        let mut open_batch = lock(&self.open_batch);
        let (batch, index) = match open_batch.take() {
            Some(open) => open,
            None => (Arc::new(Batch::new(&self.session)?), 0),
        };
        *open_batch = (index + 1 < BATCH_EVENTS).then(|| (Arc::clone(&batch), index + 1));
        // Caches are flushed as far as the host, which may be the next to read.
        let description = tagged!(
            ze_event_desc_t,
            ZE_STRUCTURE_TYPE_EVENT_DESC,
            index: index,
            signal: ZE_EVENT_SCOPE_FLAG_HOST,
            wait: ZE_EVENT_SCOPE_FLAG_HOST,
        );
        // SAFETY: the description has its tag and an unused index, and `out` is writable.
        let handle = self
            .session
            .get(|ze, out| unsafe { ze.zeEventCreate(batch.pool, &description, out) })?;
        Ok(OwnedEvent { batch, index, handle })
    }
}

/// One command of a list, by the event that it signals.
pub struct Command(Lease<OwnedEvent>);

impl Command {
    pub fn event(&self) -> ze_event_handle_t {
        self.0.handle
    }

    /// Host memory that is this command's alone.
    pub fn time_word(&self) -> *mut u64 {
        pointer(self.0.batch.times + self.0.index as usize * size_of::<u64>()).cast()
    }
}

impl Step for Command {
    fn is_done(&self) -> Result<bool> {
        // SAFETY: the event is live.
        let query = |ze: &Api| unsafe { ze.zeEventQueryStatus(self.event()) };
        self.0.batch.session.attempt(&[ZE_RESULT_NOT_READY], query)
    }

    fn wait(&self) -> Result<()> {
        // SAFETY: the event is live, and with this timeout the call waits for ever.
        self.0.batch.session.call(|ze| unsafe { ze.zeEventHostSynchronize(self.event(), u64::MAX) })
    }
}
