//! What one core keeps during a launch, and a thread's view of that.

use std::ops::Range;
use std::sync::Arc;

use ferry_os::lock;
use ferry_plugin_vgpu::events::{Core, CoreSubscriber, Event};
use ferry_settings::stderr;

use super::barriers;
use super::races::{COMMON, Races};
use super::synchronisation::Synchronisation;
use crate::guard::Guard;
use crate::memory::shadow;
use crate::memory::state::VALID;
use crate::observations::{BadAccess, Launch, Problem};
use crate::race::{self, Detector, Thresholds};

#[repr(C)]
pub struct CoreState {
    /// Compiled code reads these, at the start.
    pub thresholds: Thresholds,
    pub launch: Arc<Launch>,
    pub detector: Detector,
    pub synchronisation: Synchronisation,
    pub races: Races,
    /// The addresses in and around shared memory.
    pub shared: Range<usize>,
    /// Only a team's first divergent barrier is told, since the rest follow from it.
    has_diverged: bool,
    pub sampled: Vec<&'static Guard>,
    /// An address that was just reported as made from a bad value, which explains where it leads.
    pub explained: Option<usize>,
}

impl CoreState {
    pub fn new(launch: Arc<Launch>, core: Core<'_>) -> Self {
        launch.sites.get_or_init(|| core.sites());
        let is_alone = core.teams() == 1 && !launch.needs_footprint();
        let detector = Detector::new(&COMMON, Arc::clone(launch.times()), is_alone);
        for (_, extent) in core.shared_memory() {
            shadow::fill(extent.clone(), VALID);
            race::clear(extent, detector.order.now);
        }
        Self {
            thresholds: detector.thresholds(),
            launch,
            detector,
            synchronisation: Synchronisation::default(),
            races: Races::default(),
            shared: core.shared_surroundings(),
            has_diverged: false,
            sampled: Vec::new(),
            explained: None,
        }
    }
}

impl CoreSubscriber for CoreState {
    fn on_event(&mut self, core: Core<'_>, event: Event<'_>) {
        Thread { core, state: self }.follow(&event);
        self.thresholds = self.detector.thresholds();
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
        if self.detector.has_run_out() {
            stderr::warn(
                "races went unchecked in the rest of a kernel, after some billion barriers and releases",
            );
        }
        let observations = &mut *lock(&self.launch.observations);
        observations.sampled.extend(self.sampled);
        observations.races.extend(self.races.found);
        observations.hazards.extend(self.synchronisation.hazards);
        observations.teams.push(self.detector.order.log);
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
