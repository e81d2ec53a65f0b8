//! What one core keeps during a launch, and a thread's view of that.

use std::cell::Cell;
use std::ptr;
use std::sync::Arc;

use ferry_os::lock;
use ferry_plugin_vgpu::monitor::Core;

use super::barriers::Barriers;
use crate::evidence::{Launch, Offence, Problem};
use crate::site::Site;

thread_local! {
    /// It has no destructor, since kernels may run while their thread ends.
    static CORE: Cell<*mut CoreState> = const { Cell::new(ptr::null_mut()) };
}

pub struct CoreState {
    pub launch: Arc<Launch>,
    pub barriers: Barriers,
    pub sampled: Vec<&'static Site>,
    /// An address that was just reported as made from a bad value, which explains where it leads.
    pub explained: Option<usize>,
}

impl CoreState {
    pub fn begin(launch: Arc<Launch>, core: Core<'_>) {
        let barriers = Barriers::new(core.threads(), launch.is_bare);
        let state = Self { launch, barriers, sampled: Vec::new(), explained: None };
        CORE.set(Box::into_raw(Box::new(state)));
    }

    /// # Safety
    /// This thread's core has begun and not ended, and nothing else is using its state.
    #[inline]
    pub unsafe fn current<'a>() -> &'a mut Self {
        // SAFETY: the caller's promise.
        unsafe { &mut *CORE.get() }
    }

    /// # Safety
    /// As for [`CoreState::current`].
    pub unsafe fn end() -> Box<Self> {
        // SAFETY: `begin` made this box.
        unsafe { Box::from_raw(CORE.replace(ptr::null_mut())) }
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
        // SAFETY: a core has its state from before its first thread until after its last, and no
        // other thread of the core runs until the hook returns.
        unsafe { Self { core: Core::current(), state: CoreState::current() } }
    }

    /// Notes an offence, and returns the number of its suspect, unless it follows from another.
    pub fn suspect(&mut self, offence: Offence) -> Option<usize> {
        let is_stray = matches!(offence.problem, Problem::Outside | Problem::Unmapped);
        if is_stray && self.state.explained.take() == Some(offence.bytes.start) {
            return None;
        }
        Some(lock(&self.state.launch.evidence).suspect(offence, self.core))
    }

    /// Notes an offence that needs no further proof.
    pub fn convict(&mut self, offence: Offence) {
        if let Some(index) = self.suspect(offence) {
            lock(&self.state.launch.evidence).convict(index);
        }
    }
}
