//! The machine: a socket with no memory, one with memory, an accelerator that is no GPU, and the cards.

use std::ffi::c_void;

use ferry_stand_in::{GRANULARITY, Memory, Misuse, require};

use super::*;

pub const SHARED_BYTES: usize = 64 << 10;
pub const MAX_THREADS: u32 = 1024;
pub const QUEUE_SIZES: [u32; 2] = [64, 1 << 17];
pub const MAX_QUEUES: u32 = 128;

const EMPTY_SOCKET: u64 = 0x100;
pub const HOST: u64 = 0x101;
const OTHER_ACCELERATOR: u64 = 0x102;
const FIRST_GPU: u64 = 0x200;

pub struct Card {
    pub target: String,
    /// After a fault it finishes no more work.
    pub stopped: bool,
}

impl Card {
    pub fn from_environment() -> Vec<Self> {
        let list = ferry_settings::read_text("STAND_IN_GPUS");
        let list = list.as_deref().unwrap_or("gfx90a:sramecc+:xnack-,gfx90a:sramecc+:xnack-");
        let targets = list.split(',').filter(|&target| target != "none");
        targets.map(|target| Self { target: target.to_owned(), stopped: false }).collect()
    }

    pub fn processor(&self) -> &str {
        self.target.split(':').next().unwrap_or_default()
    }

    /// Its own, then that of its family.
    pub fn targets(&self) -> Vec<&str> {
        let family = (self.target.starts_with("gfx11") && !is_old()).then_some("gfx11-generic");
        [self.target.as_str()].into_iter().chain(family).collect()
    }

    pub fn wave_sizes(&self) -> &'static [u32] {
        if self.processor().len() > "gfx900".len() { &[32, 64] } else { &[64] }
    }
}

/// Each agent lists the pools that a careless caller would take first.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Pool {
    HostCoarse,
    HostArguments,
    HostFine,
    Shared(usize),
    GpuFine(usize),
    GpuCoarse(usize),
}

impl Pool {
    pub fn agent(self) -> u64 {
        match self {
            Self::HostCoarse | Self::HostArguments | Self::HostFine => HOST,
            Self::Shared(gpu) | Self::GpuFine(gpu) | Self::GpuCoarse(gpu) => agent_of(gpu),
        }
    }

    fn flags(self) -> Outcome<u32> {
        match self {
            Self::HostCoarse | Self::GpuCoarse(_) => {
                Ok(HSA_AMD_MEMORY_POOL_GLOBAL_FLAG_COARSE_GRAINED)
            }
            Self::HostFine | Self::GpuFine(_) => Ok(HSA_AMD_MEMORY_POOL_GLOBAL_FLAG_FINE_GRAINED),
            Self::HostArguments => Ok(HSA_AMD_MEMORY_POOL_GLOBAL_FLAG_KERNARG_INIT
                | HSA_AMD_MEMORY_POOL_GLOBAL_FLAG_FINE_GRAINED),
            Self::Shared(_) => Err(Misuse("only global pools have flags".into()).into()),
        }
    }
}

pub fn agent_of(gpu: usize) -> u64 {
    FIRST_GPU + gpu as u64
}

type Visitor = unsafe extern "C" fn(u64, *mut c_void) -> u32;

fn visit_all(handles: impl IntoIterator<Item = u64>, visit: Visitor, data: *mut c_void) -> Outcome {
    // SAFETY: the header has the caller pass a visitor that suits its data.
    let mut statuses = handles.into_iter().map(|handle| unsafe { visit(handle, data) });
    statuses
        .find(|&status| status != HSA_STATUS_SUCCESS)
        .map_or(Ok(()), |status| Err(status.into()))
}

impl Runtime {
    pub fn gpu(&self, agent: u64) -> Outcome<usize> {
        let gpu = agent.wrapping_sub(FIRST_GPU) as usize;
        require!(gpu < self.cards.len(), "{agent:#x} is no GPU");
        Ok(gpu)
    }

    fn pools_of(&self, agent: u64) -> Outcome<Vec<Pool>> {
        Ok(match agent {
            EMPTY_SOCKET => Vec::new(),
            HOST => vec![Pool::HostCoarse, Pool::HostArguments, Pool::HostFine],
            _ => Vec::from([Pool::Shared, Pool::GpuFine, Pool::GpuCoarse].map({
                let gpu = self.gpu(agent)?;
                move |pool| pool(gpu)
            })),
        })
    }

    /// A handle of a pool or an instruction set is its agent's, then a byte with its index.
    pub fn pool(&self, handle: u64) -> Outcome<Pool> {
        let pool = self.pools_of(handle >> 8)?.get(usize::from(handle as u8)).copied();
        Ok(pool.ok_or_else(|| Misuse(format!("{handle:#x} is no pool")))?)
    }

    /// Cards of one model are linked; others have no path between them.
    pub fn are_linked(&self, a: usize, b: usize) -> bool {
        self.cards[a].processor() == self.cards[b].processor()
    }

    fn describe_gpu(&self, gpu: usize, attribute: u32, out: Out<()>) -> Outcome {
        match attribute {
            HSA_AGENT_INFO_WAVEFRONT_SIZE => out.put(self.cards[gpu].wave_sizes()[0]),
            HSA_AGENT_INFO_WORKGROUP_MAX_SIZE => out.put(MAX_THREADS),
            HSA_AGENT_INFO_QUEUES_MAX => out.put(MAX_QUEUES),
            HSA_AGENT_INFO_QUEUE_MIN_SIZE => out.put(QUEUE_SIZES[0]),
            HSA_AGENT_INFO_QUEUE_MAX_SIZE => out.put(QUEUE_SIZES[1]),
            HSA_AGENT_INFO_NODE => out.put(gpu as u32 + 2),
            HSA_AMD_AGENT_INFO_COMPUTE_UNIT_COUNT => out.put(6u32),
            HSA_AMD_AGENT_INFO_MAX_WAVES_PER_CU => out.put(32u32),
            HSA_AMD_AGENT_INFO_PRODUCT_NAME => out.put_text("Stand-in GPU", 64),
            // As on cards that have no serial number.
            HSA_AMD_AGENT_INFO_UUID => out.put_text("GPU-XX", 21),
            // That of the twin's clock.
            HSA_AMD_AGENT_INFO_TIMESTAMP_FREQUENCY => out.put(1_000_000_000u64),
            HSA_AMD_AGENT_INFO_NEAREST_CPU if !is_old() => out.put(EMPTY_SOCKET + gpu as u64 % 2),
            _ => Err(HSA_STATUS_ERROR_INVALID_ARGUMENT.into()),
        }
    }
}

entry_points! {
    fn hsa_iterate_agents(runtime, visit: Visitor, data: *mut c_void) {
        let gpus = (0..runtime.cards.len()).map(agent_of);
        visit_all([EMPTY_SOCKET, HOST, OTHER_ACCELERATOR].into_iter().chain(gpus), visit, data)
    }

    fn hsa_agent_get_info(runtime, agent: u64, attribute: u32, out: Out<()>) {
        const HSA_DEVICE_TYPE_AIE: u32 = 3;
        match (attribute, agent) {
            (HSA_AGENT_INFO_DEVICE, EMPTY_SOCKET | HOST) => out.put(HSA_DEVICE_TYPE_CPU),
            (HSA_AGENT_INFO_DEVICE, OTHER_ACCELERATOR) => out.put(HSA_DEVICE_TYPE_AIE),
            (HSA_AGENT_INFO_DEVICE, _) => runtime.gpu(agent).and(out.put(HSA_DEVICE_TYPE_GPU)),
            _ => runtime.describe_gpu(runtime.gpu(agent)?, attribute, out),
        }
    }

    fn hsa_agent_iterate_isas(runtime, agent: u64, visit: Visitor, data: *mut c_void) {
        let count = runtime.cards[runtime.gpu(agent)?].targets().len() as u64;
        visit_all((0..count).map(|index| agent << 8 | index), visit, data)
    }

    fn hsa_isa_get_info_alt(runtime, isa: u64, attribute: u32, out: Out<()>) {
        let target = runtime.cards[runtime.gpu(isa >> 8)?].targets()[usize::from(isa as u8)];
        let name = format!("amdgcn-amd-amdhsa--{target}");
        match attribute {
            HSA_ISA_INFO_NAME_LENGTH => out.put(name.len() as u32),
            HSA_ISA_INFO_NAME => out.put_text(&name, name.len() + 1),
            _ => Err(HSA_STATUS_ERROR_INVALID_ARGUMENT.into()),
        }
    }

    fn hsa_amd_agent_iterate_memory_pools(runtime, agent: u64, visit: Visitor, data: *mut c_void) {
        let count = runtime.pools_of(agent)?.len() as u64;
        visit_all((0..count).map(|index| agent << 8 | index), visit, data)
    }

    fn hsa_amd_memory_pool_get_info(runtime, pool: u64, attribute: u32, out: Out<()>) {
        let pool = runtime.pool(pool)?;
        match (attribute, matches!(pool, Pool::Shared(_))) {
            (HSA_AMD_MEMORY_POOL_INFO_SEGMENT, true) => out.put(HSA_AMD_SEGMENT_GROUP),
            (HSA_AMD_MEMORY_POOL_INFO_SEGMENT, false) => out.put(HSA_AMD_SEGMENT_GLOBAL),
            (HSA_AMD_MEMORY_POOL_INFO_SIZE, true) => out.put(SHARED_BYTES),
            (HSA_AMD_MEMORY_POOL_INFO_SIZE, false) => out.put(Memory::CAPACITY),
            (HSA_AMD_MEMORY_POOL_INFO_GLOBAL_FLAGS, _) => out.put(pool.flags()?),
            (HSA_AMD_MEMORY_POOL_INFO_RUNTIME_ALLOC_ALLOWED, is_shared) => out.put(!is_shared),
            (HSA_AMD_MEMORY_POOL_INFO_RUNTIME_ALLOC_REC_GRANULE, false) if !is_old() => {
                out.put(GRANULARITY)
            }
            _ => Err(HSA_STATUS_ERROR_INVALID_ARGUMENT.into()),
        }
    }

    fn hsa_amd_agent_memory_pool_get_info(runtime, agent: u64, pool: u64, attribute: u32, out: Out<()>) {
        const DISALLOWED_BY_DEFAULT: u32 = 2;
        require!(attribute == HSA_AMD_AGENT_MEMORY_POOL_INFO_ACCESS, "that is not modelled");
        let owner = runtime.gpu(runtime.pool(pool)?.agent())?;
        match runtime.are_linked(runtime.gpu(agent)?, owner) {
            true => out.put(DISALLOWED_BY_DEFAULT),
            false => out.put(HSA_AMD_MEMORY_POOL_ACCESS_NEVER_ALLOWED),
        }
    }
}
