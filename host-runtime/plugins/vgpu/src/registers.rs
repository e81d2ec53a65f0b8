//! The state that compiled code shares with the scheduler.
//!
//! While a core runs a kernel, its GS segment starts at a [`Registers`]. Linux leaves GS to
//! programs, and a load through it is one instruction, where a library's thread-local is a call.

use ferry_plugin::Grid;

use crate::events::MAX_SUBSCRIBERS;

/// The address space in which LLVM reaches memory through GS.
pub const ADDRESS_SPACE: u32 = 256;

/// The end of each stack that only services use. A fiber that overflowed inside one would be
/// abandoned with whatever lock it held, be it the heap's, a subscriber's or the C library's.
pub const SERVICE_STACK_BYTES: usize = 128 << 10;

/// Runs the threads from [`Registers::first_thread`] up to [`Registers::last_thread`].
pub type EntryPoint = unsafe extern "C" fn(arguments: *const u8);

/// A thread's place in its team.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[repr(C, align(8))]
pub struct ThreadId {
    pub coordinates: [u16; 3],
    /// Counts along x first, as warps do.
    pub index: u16,
}

/// A range of memory that AMDGPU code addresses with 32 bits.
#[derive(Clone, Copy, Debug, Default)]
#[repr(C)]
pub struct Window {
    pub start: usize,
    pub bytes: usize,
}

/// One step of the way from a kernel's start to where a thread is: a call, or a loop it is in.
#[derive(Debug)]
#[repr(C)]
pub struct Position {
    /// The step before; null in the kernel's outermost code.
    pub outer: *const Position,
    /// The place in program order in the high half, and a loop's iteration in the low half.
    pub key: u64,
}

impl Position {
    /// The keys from `innermost` outwards.
    ///
    /// # Safety
    /// `innermost` is null, or a position whose steps stay live and unchanged for `'a`.
    #[inline]
    pub unsafe fn keys<'a>(innermost: *const Self) -> impl Iterator<Item = u64> + Clone + 'a {
        // SAFETY: the caller's promise.
        let follow = |step: *const Self| unsafe { step.as_ref::<'a>() };
        std::iter::successors(follow(innermost), move |it| follow(it.outer)).map(|it| it.key)
    }
}

/// `hsa_kernel_dispatch_packet_t`, as far as kernels read it.
#[derive(Debug, Default)]
#[repr(C)]
pub struct DispatchPacket {
    pub header: u16,
    pub dimensions: u16,
    pub team_size: [u16; 4],
    pub grid_size: [u32; 3],
    pub private_bytes: u32,
    pub shared_bytes: u32,
    pub rest: [u64; 4],
}

/// The hidden arguments of AMD's code object versions 5 and 6.
#[derive(Debug, Default)]
#[repr(C)]
pub struct ImplicitArguments {
    pub teams: [u32; 3],
    pub team_size: [u16; 3],
    pub remainders_and_offsets: [u16; 23],
    pub dimensions: u16,
    pub buffers: [u64; 6],
    pub dynamic_shared_bytes: u32,
    pub rest: [u64; 16],
}

#[derive(Debug, Default)]
#[repr(C)]
pub struct Registers {
    /// The address of this structure, which GS does not give away.
    pub this: usize,
    pub thread: ThreadId,
    /// The address of the [`ThreadId`] with which an entry point starts.
    pub first_thread: usize,
    /// Ends the entry point's loop. Zero once a thread has waited, so that its fiber ends with it.
    pub last_thread: usize,
    /// The frame pointer at the latest call of a service.
    pub frame: usize,
    /// The innermost [`Position`] of the running thread.
    pub position: usize,
    /// The running thread's stack.
    pub stack: Window,
    /// Polls that the thread may still make before others get a turn.
    pub polls: i32,
    /// Iterations of a kernel's outermost loops, likewise.
    pub iterations: i32,
    /// One more than the site of the barrier or warp operation that the thread is entering, or zero.
    pub meeting_site: u32,
    /// This field and all after it stay the same for a whole team.
    ///
    /// The row of the image's table of shared addresses that belongs to this kernel.
    pub kernel_id: u32,
    pub shared: Window,
    pub team: [u32; 3],
    pub teams: [u32; 3],
    pub threads: [u32; 3],
    pub dynamic_shared_bytes: u32,
    pub static_shared_bytes: u32,
    pub core: u32,
    pub cores: u32,
    pub arguments: usize,
    /// The address of the `Contexts` of a split kernel.
    pub contexts: usize,
    /// The address of each `CoreSubscriber`.
    pub subscribers: [usize; MAX_SUBSCRIBERS],
    pub dispatch_packet: DispatchPacket,
    pub implicit_arguments: ImplicitArguments,
}

impl Registers {
    /// Says what the launch looks like, in each of the ways in which a kernel can ask.
    pub fn describe_launch(
        &mut self,
        grid: Grid,
        static_shared_bytes: u32,
        dynamic_shared_bytes: u32,
    ) {
        let dimensions = (1..3).rfind(|&it| grid.teams[it] > 1 || grid.threads[it] > 1);
        let dimensions = dimensions.map_or(1, |last| last as u16 + 1);
        let [x, y, z] = grid.threads.map(|extent| extent as u16);
        (self.teams, self.threads) = (grid.teams, grid.threads);
        self.static_shared_bytes = static_shared_bytes;
        self.dynamic_shared_bytes = dynamic_shared_bytes;
        self.dispatch_packet = DispatchPacket {
            dimensions,
            team_size: [x, y, z, 0],
            grid_size: [0, 1, 2].map(|it| grid.teams[it].wrapping_mul(grid.threads[it])),
            shared_bytes: static_shared_bytes + dynamic_shared_bytes,
            ..DispatchPacket::default()
        };
        self.implicit_arguments = ImplicitArguments {
            teams: grid.teams,
            team_size: [x, y, z],
            dimensions,
            dynamic_shared_bytes,
            ..ImplicitArguments::default()
        };
    }
}

const _: () = {
    use std::mem::offset_of;
    assert!(size_of::<DispatchPacket>() == 64 && offset_of!(DispatchPacket, grid_size) == 12);
    assert!(size_of::<ImplicitArguments>() == 256);
    assert!(offset_of!(ImplicitArguments, dimensions) == 64);
    assert!(offset_of!(ImplicitArguments, dynamic_shared_bytes) == 120);
};
