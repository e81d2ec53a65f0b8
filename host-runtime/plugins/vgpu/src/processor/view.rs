//! What a subscriber sees of a core.

use std::ops::Range;
use std::sync::Arc;

use super::state::{Processor, raise};
use crate::card::Vendor;
use crate::events::{Site, SiteId};
use crate::library::Library;
use crate::registers::Window;

/// One core's part in a launch: its team, and the thread whose turn it is.
#[derive(Clone, Copy)]
pub struct Core<'a>(pub(crate) &'a Processor);

fn addresses(window: Window) -> Range<usize> {
    window.start..window.start + window.bytes
}

impl<'a> Core<'a> {
    /// The caller's core.
    ///
    /// # Safety
    /// Compiled code called the caller, which drops the result before it returns.
    #[inline]
    pub unsafe fn current() -> Self {
        // SAFETY: compiled code runs on a fiber, and nothing switches until the caller returns.
        Self(unsafe { &*Processor::current() })
    }

    /// Ends the launch as a fault. `what` follows the kernel's name in the message.
    ///
    /// # Safety
    /// As for [`Core::current`], and nothing on the stack needs dropping.
    pub unsafe fn fail(what: String) -> ! {
        // SAFETY: the caller runs on a fiber.
        unsafe { raise(what) }
    }

    /// The team, counted through the grid.
    #[inline]
    pub fn team(self) -> u64 {
        self.0.team
    }

    /// The thread, counted through its team.
    #[inline]
    pub fn thread(self) -> u32 {
        self.0.registers.thread.index.into()
    }

    /// The size of the team.
    #[inline]
    pub fn threads(self) -> u32 {
        self.0.registers.threads.iter().product()
    }

    /// The threads in a warp.
    #[inline]
    pub fn warp_size(self) -> u32 {
        self.library().manifest.card.warp_size
    }

    /// Whether the running image exports a variable called `name`.
    pub fn has_variable(self, name: &str) -> bool {
        self.library().manifest.variables.iter().any(|it| it.name == name)
    }

    /// A site of the running image.
    #[inline]
    pub fn site(self, id: SiteId) -> &'a Site {
        &self.library().manifest.sites[id.0 as usize]
    }

    /// All of them, for use after the launch. This keeps the image loaded.
    pub fn sites(self) -> Sites {
        Sites(self.0.library.clone())
    }

    /// The shared variables by name, and then dynamic shared memory, which has none. Gaps lie between
    /// them. Each team of the core has them at the same addresses.
    pub fn shared_memory(self) -> impl Iterator<Item = (Option<&'a str>, Range<usize>)> {
        let (registers, layout) = (&self.0.registers, &self.library().manifest.shared);
        let at = |offset: u64, bytes: u64| {
            addresses(Window {
                start: registers.shared.start + offset as usize,
                bytes: bytes as usize,
            })
        };
        let dynamic = at(layout.dynamic_offset, registers.dynamic_shared_bytes.into());
        let variables =
            layout.variables.iter().map(move |it| (Some(&*it.name), at(it.offset, it.bytes)));
        variables.chain([(None, dynamic)])
    }

    /// The addresses around shared memory that nothing else has, its own included.
    pub fn shared_surroundings(self) -> Range<usize> {
        let guards = self.0.shared.as_ref().map(|shared| shared.guards());
        guards.map_or(0..0, |[below, above]| below.start..above.end)
    }

    /// The running thread's stack.
    #[inline]
    pub fn own_stack(self) -> Range<usize> {
        addresses(self.0.registers.stack)
    }

    /// The teams of the launch.
    pub fn teams(self) -> u64 {
        self.0.registers.teams.iter().map(|&it| u64::from(it)).product()
    }

    /// Whether the card runs the lanes of a warp in lock step, so that none can wait for another.
    pub fn has_lock_step(self) -> bool {
        self.library().manifest.card.vendor == Vendor::Amd
    }

    /// Whether `address` is in the stack of one of the team's threads.
    pub fn is_stack(self, address: usize) -> bool {
        self.own_stack().contains(&address)
            || self.0.stacks.all().any(|stack| addresses(stack).contains(&address))
    }

    /// Whether `address` is in the kernel's arguments, or in a description of the launch.
    pub fn is_launch_data(self, address: usize) -> bool {
        let registers = &self.0.registers;
        address.wrapping_sub(registers.this) < size_of_val(registers)
            || address.wrapping_sub(registers.arguments) < self.0.argument_bytes
    }

    /// The calls by which the thread came to its latest call of a subscriber.
    pub fn backtrace(self) -> Backtrace {
        self.backtrace_of(&self.0.stack().callers(self.0.registers.frame))
    }

    pub(crate) fn backtrace_of(self, callers: &[usize]) -> Backtrace {
        let library = self.library();
        Backtrace { file: Arc::clone(&library.bytes), calls: library.in_file(callers) }
    }

    fn library(self) -> &'a Library {
        self.0.library.as_ref().expect("a subscriber sees a core only while it runs a kernel")
    }
}

/// The sites of one image.
#[derive(Default)]
pub struct Sites(Option<Arc<Library>>);

impl Sites {
    /// The one with this number.
    pub fn get(&self, id: SiteId) -> Option<&Site> {
        self.0.as_ref()?.manifest.sites.get(id.0 as usize)
    }
}

/// Where a thread was.
#[derive(Clone)]
pub struct Backtrace {
    file: Arc<Vec<u8>>,
    calls: Vec<usize>,
}

impl Backtrace {
    /// The compiled image: an ELF file, with the program's debug information.
    pub fn file(&self) -> &[u8] {
        &self.file
    }

    /// An address of that file within each call, innermost first.
    pub fn calls(&self) -> &[usize] {
        &self.calls
    }
}
