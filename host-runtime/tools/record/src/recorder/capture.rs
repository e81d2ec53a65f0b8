//! One launch, as a format wants it.

use ferry_runtime::plugin::{DeviceAddr, Image, ImageFormat};
use ferry_runtime::{Context, Entry, EntryKind, KernelLaunch, LoadedImage, Runtime};

use super::arena::Arena;
use super::images::{Images, Variables};
use crate::description::{Indirect, KERNEL_VARIABLES};
use crate::format::{Contents, Sink};
use crate::memory::Memory;
use crate::{Description, Global, Limits, Origin, Outcome, Result, Source, spans};

/// Describes launch `number` of its kernel, which is about to start.
pub fn describe(
    context: &Context,
    launch: &KernelLaunch,
    number: u64,
    arena: &Arena,
    images: &Images,
    Variables { globals, statics }: Variables,
) -> Description {
    let (device, base) = (context.device, arena.base());
    let mut unsaved: Vec<_> = images.unsaved().chain(arena.unsaved()).collect();
    if Runtime::get().has_unified_memory() {
        unsaved.extend(spans::process(&arena.range()));
    }
    let variable = |&name: &&str| Some((name.to_owned(), ferry_settings::read_text(name)?));
    let (team_limits, thread_limits) = limits(launch);
    Description {
        kernel: launch.kernel.name().to_owned(),
        source: Source::of(context.location()),
        launch: Some(number),
        origin: Some(Origin {
            runtime: concat!("Ferry ", env!("CARGO_PKG_VERSION")).to_owned(),
            plugin: device.kind().name().to_owned(),
            device: device.info().name.clone(),
            processor: device.info().processor.clone(),
        }),
        device_index: device.index(),
        grid: launch.grid,
        team_limits,
        thread_limits: Some(thread_limits),
        dynamic_shared_bytes: launch.dynamic_shared_bytes,
        trip_count: launch.request.trip_count,
        arguments: launch.arguments.clone(),
        arena: base,
        arena_bytes: arena.bytes(),
        snapshot_bytes: arena.snapshot_bytes(),
        variables: arena.variables(),
        globals,
        statics,
        environment: KERNEL_VARIABLES.iter().filter_map(variable).collect(),
        outcome: Some(Outcome::Unfinished),
        nanoseconds: None,
        indirect: launch
            .kernel
            .image()
            .indirect_entries()
            .iter()
            .map(|it| indirect(it, launch))
            .collect(),
        unsaved,
    }
}

/// LLVM's rules, widened where they would refuse the launch itself: a device may give fewer teams
/// than were asked for, and a generic kernel gets a main warp beyond its `thread_limit`.
fn limits(launch: &KernelLaunch) -> (Option<Limits>, Limits) {
    // A negative clause arrives as a huge number, and is no request.
    let asked = |count: u32| (count.cast_signed() > 0).then_some(count);
    let (teams, threads) = (launch.grid.teams[0], launch.grid.threads[0]);
    let most = launch.kernel.limits().max_threads;
    let most = asked(launch.request.threads[0]).map_or(most, |count| count.min(most));
    (
        asked(launch.request.teams[0]).map(|_| Limits { min: teams, max: teams }),
        Limits { min: 1, max: most.max(threads) },
    )
}

fn indirect(entry: &Entry, launch: &KernelLaunch) -> Indirect {
    let holders = launch.function_arguments.iter().filter(|(_, host)| *host == entry.host);
    Indirect {
        arguments: holders.map(|&(position, _)| position).collect(),
        name: entry.name.to_string_lossy().into_owned(),
        host_address: entry.host,
        table_size: match entry.kind {
            EntryKind::VirtualTable(bytes) => Some(bytes),
            _ => None,
        },
    }
}

/// A device that stands still.
pub struct Still<'a> {
    image: &'a LoadedImage,
    snapshot: (DeviceAddr, usize),
    memory: &'a mut Memory,
}

impl<'a> Still<'a> {
    /// # Safety
    /// No work uses the arena or the image while the result lives, and it is asked only for
    /// variables of that image.
    pub unsafe fn new(image: &'a LoadedImage, arena: &Arena, memory: &'a mut Memory) -> Self {
        Self { image, snapshot: (arena.base(), arena.snapshot_bytes()), memory }
    }

    fn read(&mut self, (address, bytes): (DeviceAddr, usize), sink: Sink<'_>) -> Result<()> {
        // SAFETY: the range is the arena's or a global's, and `new` was promised that it is idle.
        unsafe { self.memory.read(address, bytes, |_, chunk| sink(chunk)) }
    }

    /// The image as the program has it, out of any container.
    fn original(&self) -> Option<Image<'a>> {
        Image::identify(self.image.bytes()).ok()
    }
}

impl Contents for Still<'_> {
    fn image(&self) -> &[u8] {
        let original = || self.original().map_or(self.image.bytes(), |image| image.bytes);
        self.image.module().compiled_image().unwrap_or_else(original)
    }

    fn bitcode(&self) -> Option<&[u8]> {
        Some(self.original().filter(|image| image.format == ImageFormat::Bitcode)?.bytes)
    }

    fn read_snapshot(&mut self, sink: Sink<'_>) -> Result<()> {
        self.read(self.snapshot, sink)
    }

    fn read_global(&mut self, global: &Global, sink: Sink<'_>) -> Result<()> {
        self.read((global.address, global.bytes), sink)
    }
}
