//! One started GPU.

use std::sync::Arc;

use ferry_plugin::{DeviceOptions, Error, Result};
use ferry_plugin_common::{Clock, Lease, Pool};

use crate::agent::Agent;
use crate::discovery::Card;
use crate::memory::Block;
use crate::queue::Queues;
use crate::runtime::Runtime;
use crate::settings::Settings;
use crate::signal::Signals;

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
    pattern_blocks: Pool<Block>,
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
            pattern_blocks: Pool::default(),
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

    /// Pinned memory for the first piece of a fill, of at least `bytes`.
    pub fn pattern_block(&self, bytes: usize) -> Result<Lease<Block>> {
        let pool = self.agent.card().host.memory;
        self.pattern_blocks.take_if(|it| it.bytes >= bytes, || Block::new(&self.agent, pool, bytes))
    }
}
