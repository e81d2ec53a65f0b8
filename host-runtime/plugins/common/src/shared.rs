//! What a device shares with its queues.

use std::sync::Arc;

use crate::Backend;
use crate::blame::Suspects;
use crate::pinned::PinnedRanges;
use crate::staging::Chunks;

pub(crate) struct Shared<B: Backend> {
    pub(crate) backend: Arc<B>,
    pub(crate) pinned: PinnedRanges,
    pub(crate) chunks: Chunks<B>,
    pub(crate) suspects: Suspects,
}

impl<B: Backend> Shared<B> {
    pub(crate) fn new(backend: B) -> Self {
        let backend = Arc::new(backend);
        Self {
            chunks: Chunks::new(&backend),
            backend,
            pinned: PinnedRanges::default(),
            suspects: Suspects::default(),
        }
    }
}
