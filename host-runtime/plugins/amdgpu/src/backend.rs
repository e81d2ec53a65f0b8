//! One started GPU.

use std::sync::Arc;

use ferry_plugin::{
    DeviceAddr, DeviceOptions, Error, HostAddr, Image, MemoryKind, Module, NativeHandles,
    Reservation, Result,
};
use ferry_plugin_common::{Backend, Clock, Direction, Lease, Pool, Reserved};

use crate::agent::Agent;
use crate::api::hsa_agent_t;
use crate::discovery::Card;
use crate::locks::Audience;
use crate::memory::Block;
use crate::module::HsaModule;
use crate::queue::Queues;
use crate::runtime::Runtime;
use crate::settings::Settings;
use crate::signal::Signals;
use crate::stream::HsaStream;

/// LLVM's default.
const DEFAULT_STACK_BYTES: u64 = 16 << 10;

/// What every generation can give a thread: 8191 KiB for a wave of 64.
const MAX_STACK_BYTES: u64 = (8191 << 10) / 64;

pub struct Gpu {
    pub agent: Arc<Agent>,
    pub settings: Settings,
    /// Per thread, for kernels whose need the compiler could not work out.
    pub stack_bytes: u32,
    pub queues: Queues,
    pub signals: Signals,
    pub clock: Clock<u64>,
    argument_blocks: Pool<Block>,
    copy_blocks: Pool<Block>,
}

impl Gpu {
    pub fn open(
        runtime: &Arc<Runtime>,
        cards: &Arc<[Card]>,
        index: usize,
        options: &DeviceOptions,
    ) -> Result<Self> {
        let stack_bytes = options.stack_bytes.unwrap_or(DEFAULT_STACK_BYTES);
        if stack_bytes > MAX_STACK_BYTES {
            return Err(Error::Unsupported(format!(
                "LIBOMPTARGET_STACK_SIZE is {stack_bytes}, and a thread of an AMD GPU can have \
                 {MAX_STACK_BYTES} bytes\nhelp: lower or unset that variable"
            )));
        }
        let (agent, settings) = (Agent::new(runtime, cards, index)?, Settings::from_environment());
        Ok(Self {
            // Stacks are addressed in whole words, and frames are aligned to 16 bytes.
            stack_bytes: stack_bytes.next_multiple_of(16) as u32,
            queues: Queues::new(&agent, &settings),
            signals: Signals::new(&agent, &settings)?,
            clock: Clock::default(),
            argument_blocks: Pool::default(),
            copy_blocks: Pool::default(),
            agent,
            settings,
        })
    }

    /// Memory for at least `bytes` of a kernel's arguments.
    pub fn argument_block(&self, bytes: usize) -> Result<Lease<Block>> {
        /// A kernel may load a whole cache line that starts with its last argument.
        const OVERREAD: usize = 64;
        let (pool, bytes) = (self.agent.card().host.argument_memory, bytes + OVERREAD);
        self.argument_blocks
            .take_if(|it| it.bytes >= bytes, || Block::new(&self.agent, pool, bytes))
    }

    /// Pinned memory for one end of a copy, of at least `bytes`.
    pub fn copy_block(&self, bytes: usize) -> Result<Lease<Block>> {
        let pool = self.agent.card().host.memory;
        self.copy_blocks.take_if(|it| it.bytes >= bytes, || Block::new(&self.agent, pool, bytes))
    }
}

impl Backend for Gpu {
    type Stream = HsaStream;

    fn load(self: &Arc<Self>, image: &Image<'_>) -> Result<Box<dyn Module>> {
        Ok(Box::new(HsaModule::load(self, image)?))
    }

    fn allocate(&self, bytes: usize, kind: MemoryKind) -> Result<DeviceAddr> {
        self.agent.allocate(bytes, kind)
    }

    unsafe fn free(&self, address: DeviceAddr, _kind: MemoryKind) -> Result<()> {
        // SAFETY: the two contracts are the same.
        unsafe { self.agent.free(address) }
    }

    fn create_stream(self: &Arc<Self>) -> Result<HsaStream> {
        self.agent.check_usable().map(|()| HsaStream::new(self))
    }

    fn stages(&self, _direction: Direction, bytes: usize) -> bool {
        bytes <= self.settings.max_staged_bytes
    }

    unsafe fn pin(&self, host: HostAddr, bytes: usize) -> Result<DeviceAddr> {
        // SAFETY: the two contracts are the same.
        unsafe { self.agent.lock(host, bytes, Audience::AllGpus) }
    }

    unsafe fn unpin(&self, host: HostAddr) -> Result<()> {
        // SAFETY: the two contracts are the same.
        unsafe { self.agent.unlock(host) }
    }

    fn reserve(&self, base: DeviceAddr, bytes: usize) -> Result<Box<dyn Reservation>> {
        Reserved::boxed(&self.agent, base, bytes)
    }

    /// The runtime may choose the copy engine of either GPU, so each must reach the other.
    fn reaches_peer(&self, peer: usize) -> bool {
        let reaches = |from: hsa_agent_t, card: &Card| {
            card.reachable_from.iter().any(|agent| agent.handle == from.handle)
        };
        let (ours, theirs) = (self.agent.card(), self.agent.cards.get(peer));
        theirs.is_some_and(|theirs| reaches(ours.agent, theirs) && reaches(theirs.agent, ours))
    }

    fn native_handles(&self) -> NativeHandles {
        NativeHandles { device: self.agent.card().agent.handle as usize, ..Default::default() }
    }
}
