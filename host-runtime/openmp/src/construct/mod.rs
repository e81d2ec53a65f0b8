//! One directive, from its items to the end of its work.

mod arguments;
mod backend;
mod launch;
mod lookup;
mod transfer;

use std::mem::ManuallyDrop;

pub use arguments::ImplicitParameter;
use backend::MappingStream;
use ferry_core::Lease;
use ferry_mapping::{FirstError, Item, Region, SourceLocation};
use ferry_plugin::DeviceAddr;
pub use launch::LaunchRequest;
use launch::Launcher;

use crate::config::Config;
use crate::{ConstructInfo, Device, Error, Event, Result, requirements, tool};

/// A directive being carried out: add its items, call the one method that suits its kind, and
/// finish it. Dropping it finishes it too, but loses any error.
///
/// # Safety
/// Every `unsafe` method asks that the host memory which the items name, and any pointer that they
/// attach, is valid for the copies that their map types ask for until the construct has finished.
pub struct Construct {
    stream: Lease,
    scratch: ManuallyDrop<Box<Scratch>>,
    stage: Stage,
}

/// The lists and caches that stay with a stream, so that no construct has to make them.
struct Scratch {
    region: Region<'static>,
    launcher: Launcher,
}

impl Scratch {
    #[cold]
    fn new(device: &'static Device) -> Box<Self> {
        let mut region = Region::new(device.table());
        region.always_attach = Config::get().always_attach;
        Box::new(Self { region, launcher: Launcher::default() })
    }
}

/// A whole word, or moving a construct would stall on the store of its one byte.
#[derive(Clone, Copy, PartialEq, Eq)]
#[repr(usize)]
enum Stage {
    Collecting,
    Begun,
    /// A kernel's items are mapped, and are to be unmapped once it has finished.
    Launched,
    Finished,
}

impl Device {
    /// Starts a construct with no items.
    #[inline(always)]
    pub fn construct(&'static self, info: ConstructInfo) -> Result<Construct> {
        self.load_variables()?;
        let mut stream = Lease::take(self)?;
        stream.context.origin = Some(info.origin());
        let kept = stream.scratch.take().and_then(|it| it.downcast().ok());
        let mut scratch = kept.unwrap_or_else(|| Scratch::new(self));
        scratch.region.set_directive(info.location);
        scratch.region.unified_memory = requirements::has_unified_memory();
        Ok(Construct { stream, scratch: ManuallyDrop::new(scratch), stage: Stage::Collecting })
    }
}

impl Construct {
    /// The items, in the compiler's order.
    #[inline]
    pub fn items(&mut self) -> &mut Vec<Item> {
        &mut self.scratch.region.items
    }

    /// Where the directive is.
    #[inline]
    pub fn location(&self) -> &'static SourceLocation {
        self.stream.context.location()
    }

    /// Corrects that, for a compiler that tells it only through the items.
    pub fn relocate(&mut self, location: &'static SourceLocation) {
        self.scratch.region.set_directive(location);
        if let Some(origin) = &mut self.stream.context.origin {
            origin.location = location;
        }
    }

    #[inline]
    fn begin(&mut self) -> (&mut Region<'static>, MappingStream<'_>) {
        if self.stage == Stage::Collecting {
            self.stage = Stage::Begun;
            tool::notify(&self.stream.context, || {
                Event::ConstructBegin(&self.scratch.region.items)
            });
        }
        (&mut self.scratch.region, MappingStream(&mut self.stream))
    }

    /// Maps the items. After an error none of them is left mapped by this construct.
    ///
    /// # Safety
    /// See the type.
    #[inline]
    pub unsafe fn enter(&mut self) -> Result<()> {
        let (region, ref mut stream) = self.begin();
        region.enter(stream).inspect_err(|_| _ = region.abandon(stream))
    }

    /// After [`Construct::enter`], the device's name for the base of the item at `index`. That of
    /// an item that is not mapped stays its host address.
    ///
    /// # Safety
    /// See the type.
    pub unsafe fn device_base(&mut self, index: usize) -> DeviceAddr {
        let (region, ref mut stream) = self.begin();
        region.device_base(index, stream)
    }

    /// Unmaps the items, and waits for their copies.
    ///
    /// # Safety
    /// See the type.
    #[inline]
    pub unsafe fn exit(&mut self) -> Result<()> {
        let (region, ref mut stream) = self.begin();
        region.find_items()?;
        region.exit(stream)
    }

    /// Copies `item`, which is one of the items or a piece of one, if it is present.
    ///
    /// # Safety
    /// See the type.
    #[inline]
    pub unsafe fn update(&mut self, item: &Item) -> Result<()> {
        let (region, ref mut stream) = self.begin();
        region.update(item, stream)
    }

    /// Maps the items and starts a kernel. They are unmapped when the construct finishes.
    ///
    /// # Safety
    /// See the type. Also, the kernel is sound to run with these parameters.
    #[inline]
    pub unsafe fn launch(&mut self, request: &LaunchRequest<'_>) -> Result<()> {
        self.scratch.launcher.select(request.key, &mut self.stream)?;
        // SAFETY: the same contract.
        unsafe { self.enter()? };
        let (Scratch { region, launcher }, stream) =
            (&mut **self.scratch, &mut MappingStream(&mut self.stream));
        // SAFETY: the same contract.
        match unsafe { launcher.start(request, region, stream.0) } {
            Ok(()) => self.stage = Stage::Launched,
            Err(error) => return Err(error).inspect_err(|_| _ = region.abandon(stream)),
        }
        Ok(())
    }

    /// Whether the device may still be working, and nothing ties the construct to this thread. If
    /// so, any thread may poll and finish it.
    #[inline]
    pub fn can_defer(&self) -> bool {
        self.stream.can_defer()
    }

    /// Whether the device has done, or failed, what it was given.
    pub fn is_ready(&mut self) -> bool {
        self.stream.is_idle()
    }

    /// Waits for the device, and copies back the results of a kernel.
    #[inline(always)]
    pub fn finish(mut self) -> Result<()> {
        self.conclude()
    }

    #[inline]
    fn conclude(&mut self) -> Result<()> {
        let stage = std::mem::replace(&mut self.stage, Stage::Finished);
        let (Scratch { region, launcher }, stream) =
            (&mut **self.scratch, &mut MappingStream(&mut self.stream));
        let mut failure = FirstError::<Error>::default();
        if stream.0.is_busy() {
            let sent =
                if stage == Stage::Launched { region.send_own_results(stream) } else { Ok(()) };
            failure.note(stream.0.wait());
            failure.note(sent);
        }
        if stage == Stage::Launched && failure.has_happened() {
            _ = region.abandon(stream);
        } else if stage == Stage::Launched {
            failure.note(region.exit(stream));
        }
        // The stream has waited, so no work uses the memory that these free.
        failure.note(region.finish(stream));
        failure.note(launcher.release(stream.0));
        if stage != Stage::Collecting {
            tool::notify(&stream.0.context, || Event::ConstructEnd);
        }
        stream.0.context.origin = None;
        failure.into_result()
    }
}

impl Drop for Construct {
    #[inline]
    fn drop(&mut self) {
        if self.stage != Stage::Finished {
            _ = self.conclude();
        }
        // SAFETY: the field is not used again.
        let scratch = unsafe { ManuallyDrop::take(&mut self.scratch) };
        self.stream.scratch = Some(scratch);
    }
}
