//! One started GPU.

use std::sync::Arc;

use ferry_plugin::Result;
use ferry_plugin_common::{Calls, Clock};

use crate::discovery::Card;
use crate::event::Events;
use crate::session::Session;

pub struct Gpu {
    pub session: Arc<Session>,
    pub events: Events,
    pub clock: Clock<u64>,
    /// For each device of the plugin, whether this one reaches its memory.
    pub peers: Vec<bool>,
}

impl Gpu {
    pub fn open(cards: &[Card], index: usize) -> Result<Self> {
        let ours = &cards[index];
        let session = Session::open(ours)?;
        let reaches = |theirs: &Card| {
            if theirs.handle == ours.handle || theirs.driver.handle != ours.driver.handle {
                return Ok(theirs.handle == ours.handle);
            }
            // SAFETY: `out` is writable.
            let can = session.get(|ze, out| unsafe {
                ze.zeDeviceCanAccessPeer(ours.handle, theirs.handle, out)
            });
            can.map(|can| can != 0)
        };
        let peers = cards.iter().map(reaches).collect::<Result<_>>()?;
        Ok(Self { events: Events::new(&session), session, clock: Clock::default(), peers })
    }
}
