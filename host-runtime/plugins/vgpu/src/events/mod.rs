//! Kernel events: what happens inside kernels, for tools.
//!
//! - Each instruction that can make an [`Event`] is a [`Site`]. Sites are found while the image is still
//!   the GPU's, so they have the ordering and scope that lowering erases.
//! - A [`Subscriber`] hears the sites that it wants. Where a call for each would cost too much, as at
//!   every load, it adds code of its own at their [`Probe`]s instead.
//! - Barriers and warp operations are told once they complete, as the scheduler saw them.
//! - Events name a core, a team and a thread, and say nothing of how threads take turns. Those of one
//!   team come on one host thread, in an order in which the team could have run.

mod meeting;
mod site;

use std::any::Any;
use std::ops::Range;
use std::sync::{Arc, Mutex};

use ferry_jit::llvm::Module;
use ferry_os::lock;
use ferry_plugin::{LaunchId, Result};
pub use meeting::Meeting;
pub use site::{Access, Atomicity, Scope, Site, SiteId, SiteKind, SourceLine};

use crate::card::Card;
pub use crate::compile::{Probe, Probes};
use crate::library::Library;
use crate::manifest::{KernelEntry, Manifest};
pub use crate::processor::{Backtrace, Core, Sites, catch_faults};

/// Starts the name of each function or pointer variable that a subscriber's own code declares, and that
/// [`Subscriber::symbol`] supplies. If a function is `cold`, a call costs more and the code around it less.
pub const SYMBOL_PREFIX: &str = "subscriber.";

pub(crate) const MAX_SUBSCRIBERS: usize = 4;

/// Something that happened on a [`Core`].
#[derive(Clone)]
#[non_exhaustive]
pub enum Event<'a> {
    /// A team starts.
    TeamBegin,
    /// Every thread of the team has ended.
    TeamEnd,
    /// The running thread is about to touch this memory.
    Access(SiteId, Range<usize>),
    /// It has just made an atomic access there. The flag is set if that was a compare-exchange which
    /// replaced a zero, as one does to take a lock.
    AtomicDone(SiteId, Range<usize>, bool),
    /// It passes a fence.
    Fence(SiteId),
    /// It branches on this value.
    Branch(SiteId, u64),
    /// It passes a mark of the device runtime, with an address and a number.
    Mark(SiteId, usize, u64),
    /// It is about to end.
    ThreadEnd,
    /// Threads have met at a barrier, or never will. None of them has gone on yet.
    Barrier(Meeting<'a>),
    /// Lanes have met in a warp operation, likewise.
    Warp(Meeting<'a>),
    /// The driver reads this memory for the running thread, as it does the strings of a `printf`.
    DriverRead(Range<usize>),
}

/// A tool that watches every image and launch.
pub trait Subscriber: Send + Sync {
    /// Tells what it does to an image from what any other does, in the cache of compiled images.
    fn name(&self) -> &str;

    /// Changes an image before its sites are found.
    fn prepare(&self, _module: &mut Module<'_>, _card: &Card) -> Result<()> {
        Ok(())
    }

    /// Whether it is to hear the events of `site`. Barriers and warp operations are not asked about.
    fn wants(&self, site: &Site) -> bool;

    /// Whether it is to hear barriers and warp operations. Threads that may show each other their
    /// locals then wait on stacks of their own, which is several times slower.
    fn wants_meetings(&self) -> bool {
        true
    }

    /// Whether a launch that leaves its grid open is to get that of the card, and not the one that
    /// suits this machine.
    fn wants_card_grids(&self) -> bool {
        false
    }

    /// Adds code of its own, and returns the IR of any functions which that calls. It erases no probe.
    fn instrument(&self, _probes: &Probes<'_>) -> String {
        String::new()
    }

    /// The address of a function, or the value of a variable, by its name after [`SYMBOL_PREFIX`].
    fn symbol(&self, _name: &str) -> Option<usize> {
        None
    }

    /// An image is now in `memory`, with the variables that it `exports` and all others.
    fn on_load(&self, _memory: Range<usize>, _exports: &[(&str, Range<usize>)]) {}

    /// The image in `memory` is about to go.
    fn on_unload(&self, _memory: Range<usize>) {}

    /// A thread has touched memory that it cannot. Returns whether that is mended, so that the thread may
    /// try again. It runs in a signal handler, once a kernel has run or [`catch_faults`] has been called.
    fn mends(&self, _fault: &PageFault) -> bool {
        false
    }

    /// A device has handed out `memory`.
    fn on_allocate(&self, _memory: Range<usize>) {}

    /// It is about to take it back.
    fn on_free(&self, _memory: Range<usize>) {}

    /// A launch is about to run.
    fn on_launch(&self, launch: &Launch<'_>) -> Arc<dyn LaunchSubscriber>;
}

/// A launch, as one subscriber is told of it.
#[non_exhaustive]
pub struct Launch<'a> {
    /// What the host runtime knows it by.
    pub id: LaunchId,
    /// The card that its image was built for.
    pub card: &'a Card,
    /// Where that image starts, as [`Subscriber::on_load`] was told.
    pub image: usize,
    /// What the subscriber gave to [`Probes::set_note`] when the image was compiled.
    pub note: &'a str,
    /// The bytes of the shared variables that its kernel can reach.
    pub static_shared_bytes: u64,
}

/// Watches one launch.
pub trait LaunchSubscriber: Send + Sync {
    /// Whether its teams are to run on one core, and so in the same order each time.
    fn wants_one_core(&self) -> bool {
        false
    }

    /// A core joins in, to run one team at a time.
    fn on_core_begin(self: Arc<Self>, core: Core<'_>) -> Box<dyn CoreSubscriber>;

    /// Every core has left.
    fn on_end(&self, failed: bool);
}

/// Watches one core's part in a launch.
pub trait CoreSubscriber: Any {
    /// Something happened.
    fn on_event(&mut self, core: Core<'_>, event: Event<'_>);

    /// The core leaves.
    fn on_end(self: Box<Self>, core: Core<'_>);
}

static SUBSCRIBERS: Mutex<Vec<&'static dyn Subscriber>> = Mutex::new(Vec::new());

/// Lets `subscriber` watch the images that load from now on.
///
/// # Panics
/// If there are four already.
pub fn subscribe(subscriber: &'static dyn Subscriber) {
    let mut all = lock(&SUBSCRIBERS);
    assert!(all.len() < MAX_SUBSCRIBERS, "the virtual GPU has too many subscribers");
    all.push(subscriber);
}

/// Whether some subscriber [wants the card's grids](Subscriber::wants_card_grids).
pub fn uses_card_grids() -> bool {
    lock(&SUBSCRIBERS).iter().any(|it| it.wants_card_grids())
}

pub(crate) fn is_mended(fault: &PageFault) -> bool {
    // The fault may be in `malloc`, so nothing is allocated here.
    let all: [_; MAX_SUBSCRIBERS] = std::array::from_fn(|at| lock(&SUBSCRIBERS).get(at).copied());
    all.iter().flatten().any(|it| it.mends(fault))
}

pub(crate) fn subscribers() -> Vec<&'static dyn Subscriber> {
    lock(&SUBSCRIBERS).clone()
}

/// The subscribers that a library was compiled for. They know of it for as long as this lives.
pub(crate) struct Subscription {
    subscribers: Vec<&'static dyn Subscriber>,
    library: Arc<Library>,
}

impl Subscription {
    pub fn new(subscribers: Vec<&'static dyn Subscriber>, library: Arc<Library>) -> Self {
        subscribers.iter().for_each(|it| it.on_load(library.memory.clone(), &library.variables()));
        Self { subscribers, library }
    }

    pub fn has_meetings(&self) -> bool {
        self.subscribers.iter().any(|it| it.wants_meetings())
    }

    pub fn begin_launch(
        &self,
        id: LaunchId,
        kernel: &KernelEntry,
    ) -> Vec<Arc<dyn LaunchSubscriber>> {
        let (Manifest { card, notes, .. }, image) =
            (&self.library.manifest, self.library.memory.start);
        let static_shared_bytes = kernel.shared_bytes;
        let launches =
            notes.iter().map(|note| Launch { id, card, image, note, static_shared_bytes });
        self.subscribers.iter().zip(launches).map(|(it, launch)| it.on_launch(&launch)).collect()
    }
}

impl Drop for Subscription {
    fn drop(&mut self) {
        self.subscribers.iter().for_each(|it| it.on_unload(self.library.memory.clone()));
    }
}

/// An access that the system has refused.
#[non_exhaustive]
pub struct PageFault {
    /// The memory.
    pub address: usize,
    /// The code.
    pub instruction: usize,
    /// Whether it was a store.
    pub is_write: bool,
    /// Whether the thread is running a kernel.
    pub is_in_kernel: bool,
}
