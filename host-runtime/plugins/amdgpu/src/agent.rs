//! One GPU as the runtime sees it, through which every call goes.

use std::sync::Arc;

use ferry_plugin::Result;
use ferry_plugin_common::Calls;
use ferry_plugin_common::interface::Returned;

use crate::api::{Api, hsa_status_t};
use crate::discovery::Card;
use crate::health::Health;
use crate::runtime::Runtime;

pub struct Agent {
    pub runtime: Arc<Runtime>,
    pub health: Arc<Health>,
    /// Every card of the plugin.
    pub cards: Arc<[Card]>,
    index: usize,
}

impl Agent {
    pub fn new(runtime: &Arc<Runtime>, cards: &Arc<[Card]>, index: usize) -> Result<Arc<Self>> {
        runtime.listen_for_faults()?;
        let health = Health::new(cards[index].agent);
        Ok(Arc::new(Self { runtime: Arc::clone(runtime), health, cards: Arc::clone(cards), index }))
    }

    pub fn card(&self) -> &Card {
        &self.cards[self.index]
    }

    /// After a fault nothing is given back either: other queues may still be using it, and the
    /// runtime never returns from destroying a queue that has had a memory fault.
    #[inline]
    pub fn check_usable(&self) -> Result<()> {
        self.runtime.process.check().and_then(|()| self.health.check())
    }
}

impl Calls for Agent {
    type Api = Api;

    #[inline]
    fn attempt(
        &self,
        expected: &[hsa_status_t],
        call: impl FnOnce(&Api) -> Returned<hsa_status_t>,
    ) -> Result<bool> {
        self.health.check().and_then(|()| self.runtime.attempt(expected, call))
    }
}

impl Drop for Agent {
    fn drop(&mut self) {
        // Shutting the runtime down would destroy the stopped queues after all.
        if self.health.check().is_err() {
            std::mem::forget((Arc::clone(&self.runtime), Arc::clone(&self.health)));
        }
    }
}
