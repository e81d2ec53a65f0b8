//! One directive, from its items to the end of its work.

mod arguments;
mod lane;
mod launch;
mod lookup;

use ferry_mapping::{Item, SourceLocation};
use ferry_plugin::DeviceAddr;

use crate::{ConstructInfo, Device, Event, Result, requirements};
pub use arguments::ImplicitParameter;
use lane::Lane;
pub(crate) use lane::Lease;
pub use launch::LaunchRequest;

/// A directive being carried out: add its items, call the one method that suits its kind, and
/// finish it. Dropping it finishes it too, but loses any error.
///
/// # Safety
/// Every `unsafe` method asks that the host memory which the items name, and any pointer that they
/// attach, is valid for the copies that their map types ask for until the construct has finished.
pub struct Construct {
    lane: Lease,
    stage: Stage,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Stage {
    Collecting,
    Begun,
    /// A kernel's items are mapped, and are to be unmapped once it has finished.
    Launched,
    Finished,
}

impl Device {
    /// Starts a construct with no items.
    #[inline]
    pub fn construct(&'static self, info: ConstructInfo) -> Result<Construct> {
        self.load_variables()?;
        let mut lane = Lease::take(self)?;
        lane.stream.context.construct = Some(info);
        lane.region.set_directive(info.location);
        lane.region.unified_memory = requirements::has_unified_memory();
        Ok(Construct { lane, stage: Stage::Collecting })
    }
}

impl Construct {
    /// The items, in the compiler's order.
    #[inline]
    pub fn items(&mut self) -> &mut Vec<Item> {
        &mut self.lane.region.items
    }

    /// Where the directive is.
    #[inline]
    pub fn location(&self) -> &'static SourceLocation {
        self.lane.stream.context.location()
    }

    /// Corrects that, for a compiler that tells it only through the items.
    pub fn relocate(&mut self, location: &'static SourceLocation) {
        self.lane.region.set_directive(location);
        if let Some(info) = &mut self.lane.stream.context.construct {
            info.location = location;
        }
    }

    #[inline]
    fn begin(&mut self) -> &mut Lane {
        if self.stage == Stage::Collecting {
            self.stage = Stage::Begun;
            self.lane.stream.notify(|| Event::ConstructBegin(&self.lane.region.items));
        }
        &mut self.lane
    }

    /// Maps the items. After an error none of them is left mapped by this construct.
    ///
    /// # Safety
    /// See the type.
    #[inline]
    pub unsafe fn enter(&mut self) -> Result<()> {
        let Lane { stream, region, .. } = self.begin();
        region.enter(stream).inspect_err(|_| _ = region.abandon(stream))
    }

    /// After [`Construct::enter`], the device's name for the base of the item at `index`. That of
    /// an item that is not mapped stays its host address.
    ///
    /// # Safety
    /// See the type.
    pub unsafe fn device_base(&mut self, index: usize) -> DeviceAddr {
        let Lane { stream, region, .. } = self.begin();
        region.device_base(index, stream)
    }

    /// Unmaps the items, and waits for their copies.
    ///
    /// # Safety
    /// See the type.
    #[inline]
    pub unsafe fn exit(&mut self) -> Result<()> {
        let Lane { stream, region, .. } = self.begin();
        region.find_items()?;
        region.exit(stream)
    }

    /// Copies `item`, which is one of the items or a piece of one, if it is present.
    ///
    /// # Safety
    /// See the type.
    #[inline]
    pub unsafe fn update(&mut self, item: &Item) -> Result<()> {
        let Lane { stream, region, .. } = self.begin();
        region.update(item, stream)
    }

    /// Maps the items and starts a kernel. They are unmapped when the construct finishes.
    ///
    /// # Safety
    /// See the type. Also, the kernel is sound to run with these parameters.
    #[inline]
    pub unsafe fn launch(&mut self, request: &LaunchRequest<'_>) -> Result<()> {
        let Lane { stream, launcher, .. } = &mut *self.lane;
        launcher.select(request.key, stream)?;
        // SAFETY: the same contract.
        unsafe { self.enter()? };
        let Lane { stream, region, launcher } = &mut *self.lane;
        // SAFETY: the same contract.
        match unsafe { launcher.start(request, region, stream) } {
            Ok(()) => self.stage = Stage::Launched,
            Err(error) => return Err(error).inspect_err(|_| _ = region.abandon(stream)),
        }
        Ok(())
    }

    /// Whether the device may still be working, and nothing ties the construct to this thread. If
    /// so, any thread may poll and finish it.
    #[inline]
    pub fn can_defer(&self) -> bool {
        self.lane.stream.is_busy() && self.lane.stream.interceptor().is_none()
    }

    /// Whether the device has done, or failed, what it was given.
    pub fn is_ready(&mut self) -> bool {
        self.lane.stream.is_idle()
    }

    /// Waits for the device, and copies back the results of a kernel.
    #[inline]
    pub fn finish(mut self) -> Result<()> {
        self.conclude()
    }

    #[inline]
    fn conclude(&mut self) -> Result<()> {
        let stage = std::mem::replace(&mut self.stage, Stage::Finished);
        let Lane { stream, region, launcher } = &mut *self.lane;
        let mut outcome = Ok(());
        if stream.is_busy() {
            if stage == Stage::Launched {
                outcome = region.send_own_results(stream);
            }
            outcome = stream.wait().and(outcome);
        }
        if stage == Stage::Launched {
            outcome = match launcher.conclude(stream, outcome) {
                Ok(()) => region.exit(stream),
                Err(error) => Err(error).inspect_err(|_| _ = region.abandon(stream)),
            };
        }
        // The stream has waited, so no work uses the memory that these free.
        if let Err(error) = region.finish(stream) {
            outcome = outcome.and(Err(error));
        }
        if let Err(error) = launcher.release(stream) {
            outcome = outcome.and(Err(error));
        }
        if stage != Stage::Collecting {
            stream.notify(|| Event::ConstructEnd);
        }
        stream.context.construct = None;
        outcome
    }
}

impl Drop for Construct {
    #[inline]
    fn drop(&mut self) {
        if self.stage != Stage::Finished {
            _ = self.conclude();
        }
    }
}
