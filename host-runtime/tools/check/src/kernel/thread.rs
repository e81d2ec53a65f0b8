//! What one core keeps during a launch, and a thread's view of that.

use std::sync::Arc;

use ferry_os::lock;
use ferry_plugin_vgpu::events::{Core, CoreSubscriber, Event};

use super::barriers;
use crate::guard::Guard;
use crate::memory::shadow;
use crate::memory::state::VALID;
use crate::observations::{BadAccess, Launch, Problem};

pub struct CoreState {
    pub launch: Arc<Launch>,
    /// Only a team's first divergent barrier is told, since the rest follow from it.
    has_diverged: bool,
    pub sampled: Vec<&'static Guard>,
    /// An address that was just reported as made from a bad value, which explains where it leads.
    pub explained: Option<usize>,
}

impl CoreState {
    pub fn new(launch: Arc<Launch>, core: Core<'_>) -> Self {
        core.shared_memory().for_each(|(_, extent)| shadow::fill(extent, VALID));
        Self { launch, has_diverged: false, sampled: Vec::new(), explained: None }
    }
}

impl CoreSubscriber for CoreState {
    fn on_event(&mut self, core: Core<'_>, event: Event<'_>) {
        match event {
            Event::TeamBegin => self.has_diverged = false,
            Event::Barrier(meeting) if !self.has_diverged => {
                if let Some(divergence) = barriers::divergence(&self.launch, core, meeting) {
                    self.has_diverged = true;
                    lock(&self.launch.observations).note_divergence(divergence);
                }
            }
            Event::DriverRead(memory) => _ = shadow::note_read(memory),
            _ => {}
        }
    }

    fn on_end(self: Box<Self>, core: Core<'_>) {
        core.shared_memory().for_each(|(_, extent)| shadow::fill(extent, 0));
        lock(&self.launch.observations).sampled.extend(self.sampled);
    }
}

/// A thread in the middle of a hook.
pub struct Thread<'a> {
    pub core: Core<'a>,
    pub state: &'a mut CoreState,
}

impl Thread<'_> {
    /// # Safety
    /// The caller is a hook.
    #[inline]
    pub unsafe fn current() -> Self {
        // SAFETY: no other thread of the core runs until the hook returns.
        unsafe { Self { core: Core::current(), state: Core::current().subscriber() } }
    }

    /// Notes a bad access, and returns the number of its candidate, unless it follows from another.
    pub fn candidate(&mut self, access: BadAccess) -> Option<usize> {
        let is_stray = matches!(access.problem, Problem::Outside | Problem::Unmapped);
        if is_stray && self.state.explained.take() == Some(access.bytes.start) {
            return None;
        }
        Some(lock(&self.state.launch.observations).candidate(access, self.core))
    }

    /// Notes a bad access that is a finding whatever follows.
    pub fn report(&mut self, access: BadAccess) {
        if let Some(index) = self.candidate(access) {
            lock(&self.state.launch.observations).confirm(index);
        }
    }
}
