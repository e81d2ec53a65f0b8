//! What the runtime tells of its agents and their memory without starting them.

use std::ffi::c_char;
use std::ops::RangeInclusive;

use ferry_jit::gpu::TargetId;
use ferry_plugin::{DeviceInfo, Error, KernelLimits, Result};
use ferry_plugin_common::{Calls, default_grid, text_of};

use crate::api::*;
use crate::runtime::{Runtime, no_device};
use crate::settings;

pub struct Card {
    pub agent: hsa_agent_t,
    /// Its own instruction set, with the present state of its features.
    pub target: TargetId,
    /// The generic instruction sets that it runs too.
    pub generic_targets: Vec<TargetId>,
    /// Its own memory, which is coarse-grained: others see writes only between kernels.
    pub memory: hsa_amd_memory_pool_t,
    /// The GPUs that can be given access to that memory, itself included.
    pub reachable_from: Vec<hsa_agent_t>,
    pub host: Host,
    pub max_queues: u32,
    pub queue_sizes: RangeInclusive<u32>,
    /// Those of a kernel that needs no registers and no static shared memory.
    pub limits: KernelLimits,
}

/// A processor socket and its memory.
#[derive(Clone, Copy)]
pub struct Host {
    pub agent: hsa_agent_t,
    /// Fine-grained, so that what a kernel wrote is there even if the kernel never ends.
    pub memory: hsa_amd_memory_pool_t,
    /// Where argument blocks must lie.
    pub argument_memory: hsa_amd_memory_pool_t,
}

#[derive(Clone, Copy)]
struct MemoryPool {
    handle: hsa_amd_memory_pool_t,
    segment: hsa_amd_segment_t,
    bytes: usize,
    /// Zero unless it is global memory that can be allocated.
    flags: u32,
}

#[derive(Clone, Copy)]
struct Agent<'a> {
    runtime: &'a Runtime,
    handle: hsa_agent_t,
}

pub fn cards(runtime: &Runtime) -> Result<Vec<(Card, DeviceInfo)>> {
    let (mut hosts, mut gpus) = (Vec::new(), Vec::new());
    // SAFETY: the visitor suits its data.
    for handle in runtime.list(|hsa, visit, data| unsafe { hsa.hsa_iterate_agents(visit, data) })? {
        let agent = Agent { runtime, handle };
        match agent.number(HSA_AGENT_INFO_DEVICE)? {
            HSA_DEVICE_TYPE_CPU => hosts.extend(agent.as_host()?),
            HSA_DEVICE_TYPE_GPU => gpus.push(agent),
            _ => {}
        }
    }
    if gpus.is_empty() {
        return Err(no_device("the ROCm runtime sees no GPU"));
    }
    let mut cards: Vec<(Card, DeviceInfo)> = Vec::new();
    for gpu in &gpus {
        let (card, mut info) = gpu.describe(&hosts, &gpus)?;
        // Consumer cards have no serial number, and the partitions of one card may share theirs.
        if info.uid == "GPU-XX" || cards.iter().any(|(_, earlier)| earlier.uid == info.uid) {
            info.uid += &format!("-node{}", gpu.number(HSA_AGENT_INFO_NODE)?);
        }
        cards.push((card, info));
    }
    Ok(cards)
}

fn lacking(what: &str) -> Error {
    Error::Unavailable(format!("the ROCm runtime reports no {what}\nhelp: check `rocminfo`"))
}

impl Agent<'_> {
    fn describe(self, hosts: &[Host], gpus: &[Self]) -> Result<(Card, DeviceInfo)> {
        let (generic_targets, specific): (Vec<_>, Vec<_>) =
            self.targets()?.into_iter().partition(TargetId::is_generic);
        let target = specific.into_iter().next().ok_or_else(|| lacking("instruction set"))?;
        let pools = self.pools()?;
        let memory = pool_with(&pools, HSA_AMD_MEMORY_POOL_GLOBAL_FLAG_COARSE_GRAINED)
            .ok_or_else(|| lacking("memory for a GPU"))?;
        let shared = pools.iter().find(|pool| pool.segment == HSA_AMD_SEGMENT_GROUP);
        let compute_units = self.number(HSA_AMD_AGENT_INFO_COMPUTE_UNIT_COUNT)?;
        let max_threads = self.number(HSA_AGENT_INFO_WORKGROUP_MAX_SIZE)?.max(1);
        let limits = KernelLimits {
            warp_size: self.number(HSA_AGENT_INFO_WAVEFRONT_SIZE)?,
            default_threads: default_grid::AMD_THREADS,
            min_default_threads: default_grid::FEWEST_THREADS,
            max_threads,
            default_teams: compute_units.saturating_mul(settings::teams_per_compute_unit()),
            max_iterations_per_thread: None,
            max_teams: u32::MAX / max_threads,
            max_dynamic_shared_bytes: shared.map_or(0, |pool| pool.bytes as u32),
        };
        let resident_waves = self.number(HSA_AMD_AGENT_INFO_MAX_WAVES_PER_CU)?;
        let product = self.text(HSA_AMD_AGENT_INFO_PRODUCT_NAME)?;
        // SAFETY: the attribute is a `uint64_t`.
        let clock_hz = unsafe { self.attribute(HSA_AMD_AGENT_INFO_TIMESTAMP_FREQUENCY) }?;
        let info = DeviceInfo {
            name: if product.is_empty() { format!("AMD {}", target.processor) } else { product },
            processor: target.processor.clone(),
            uid: self.text(HSA_AMD_AGENT_INFO_UUID)?,
            memory_bytes: memory.bytes as u64,
            clock_hz: clock_hz.ok_or_else(|| lacking("clock rate"))?,
            hardware_parallelism: u64::from(compute_units) * u64::from(resident_waves),
            synchronous: false,
            reaches_host_memory: target.xnack == Some(true),
            details: details(&target, compute_units),
        };
        let card = Card {
            agent: self.handle,
            target,
            generic_targets,
            memory: memory.handle,
            reachable_from: self.visitors(memory.handle, gpus)?,
            host: self.nearest(hosts)?,
            max_queues: self.number(HSA_AGENT_INFO_QUEUES_MAX)?,
            queue_sizes: self.number(HSA_AGENT_INFO_QUEUE_MIN_SIZE)?
                ..=self.number(HSA_AGENT_INFO_QUEUE_MAX_SIZE)?,
            limits,
        };
        Ok((card, info))
    }

    /// `None` for a socket with no memory of its own.
    fn as_host(self) -> Result<Option<Host>> {
        let mut pools = self.pools()?;
        let for_arguments = pool_with(&pools, HSA_AMD_MEMORY_POOL_GLOBAL_FLAG_KERNARG_INIT);
        // The GPU does not cache that pool, which is fine-grained too.
        pools.retain(|pool| pool.flags & HSA_AMD_MEMORY_POOL_GLOBAL_FLAG_KERNARG_INIT == 0);
        let general = pool_with(&pools, HSA_AMD_MEMORY_POOL_GLOBAL_FLAG_FINE_GRAINED);
        Ok(for_arguments.map(|for_arguments| Host {
            agent: self.handle,
            memory: general.unwrap_or(for_arguments).handle,
            argument_memory: for_arguments.handle,
        }))
    }

    fn nearest(self, hosts: &[Host]) -> Result<Host> {
        // SAFETY: the attribute is an `hsa_agent_t`.
        let nearest = unsafe { self.attribute::<hsa_agent_t>(HSA_AMD_AGENT_INFO_NEAREST_CPU) }?;
        let is_nearest = |host: &&Host| nearest.is_some_and(|it| it.handle == host.agent.handle);
        hosts
            .iter()
            .find(is_nearest)
            .or(hosts.first())
            .copied()
            .ok_or_else(|| lacking("host memory"))
    }

    fn visitors(self, pool: hsa_amd_memory_pool_t, gpus: &[Self]) -> Result<Vec<hsa_agent_t>> {
        let mut visitors = vec![self.handle];
        for gpu in gpus.iter().filter(|gpu| gpu.handle.handle != self.handle.handle) {
            let attribute = HSA_AMD_AGENT_MEMORY_POOL_INFO_ACCESS;
            // SAFETY: `out` has the attribute's type.
            let access =
                self.runtime.get(|hsa, out: *mut hsa_amd_memory_pool_access_t| unsafe {
                    hsa.hsa_amd_agent_memory_pool_get_info(gpu.handle, pool, attribute, out.cast())
                })?;
            visitors
                .extend((access != HSA_AMD_MEMORY_POOL_ACCESS_NEVER_ALLOWED).then_some(gpu.handle));
        }
        Ok(visitors)
    }

    fn targets(self) -> Result<Vec<TargetId>> {
        let runtime = self.runtime;
        // SAFETY: the visitor suits its data.
        let isas = runtime.list(|hsa, visit, data| unsafe {
            hsa.hsa_agent_iterate_isas(self.handle, visit, data)
        })?;
        let target = |isa| {
            // SAFETY: the attribute is a `uint32_t`.
            let length = runtime.get(|hsa, out: *mut u32| unsafe {
                hsa.hsa_isa_get_info_alt(isa, HSA_ISA_INFO_NAME_LENGTH, out.cast())
            })?;
            // The header leaves the NUL out of the length, and the runtime writes one.
            let mut name = vec![0; length as usize + 1];
            // SAFETY: there is room for the name.
            runtime.call(|hsa| unsafe {
                hsa.hsa_isa_get_info_alt(isa, HSA_ISA_INFO_NAME, name.as_mut_ptr().cast())
            })?;
            Ok(TargetId::parse(&text_of(&name)))
        };
        isas.into_iter().map(target).collect()
    }

    fn pools(self) -> Result<Vec<MemoryPool>> {
        let runtime = self.runtime;
        // SAFETY: the visitor suits its data.
        let pools = runtime.list(|hsa, visit, data| unsafe {
            hsa.hsa_amd_agent_iterate_memory_pools(self.handle, visit, data)
        })?;
        // SAFETY: these attributes are an enumeration, a `bool`, a `uint32_t` and a `size_t`.
        let describe = |handle| unsafe {
            let segment = pool_attribute(runtime, handle, HSA_AMD_MEMORY_POOL_INFO_SEGMENT)?;
            let usable = segment == HSA_AMD_SEGMENT_GLOBAL
                && pool_attribute(runtime, handle, HSA_AMD_MEMORY_POOL_INFO_RUNTIME_ALLOC_ALLOWED)?;
            let flags = match usable {
                true => pool_attribute(runtime, handle, HSA_AMD_MEMORY_POOL_INFO_GLOBAL_FLAGS)?,
                false => 0,
            };
            let bytes = pool_attribute(runtime, handle, HSA_AMD_MEMORY_POOL_INFO_SIZE)?;
            Ok(MemoryPool { handle, segment, bytes, flags })
        };
        pools.into_iter().map(describe).collect()
    }

    /// `None` if the runtime is too old to know it.
    ///
    /// # Safety
    /// `T` is the attribute's type.
    unsafe fn attribute<T: Default>(self, attribute: hsa_agent_info_t) -> Result<Option<T>> {
        // SAFETY: the caller's promise.
        self.runtime.get_if_known(|hsa, out: *mut T| unsafe {
            hsa.hsa_agent_get_info(self.handle, attribute, out.cast())
        })
    }

    fn number(self, attribute: hsa_agent_info_t) -> Result<u32> {
        // SAFETY: this module asks it only for attributes of 32 bits.
        self.runtime.get(|hsa, out: *mut u32| unsafe {
            hsa.hsa_agent_get_info(self.handle, attribute, out.cast())
        })
    }

    fn text(self, attribute: hsa_agent_info_t) -> Result<String> {
        let mut text: [c_char; 64] = [0; 64];
        // SAFETY: no text of an agent is longer.
        self.runtime.call(|hsa| unsafe {
            hsa.hsa_agent_get_info(self.handle, attribute, text.as_mut_ptr().cast())
        })?;
        Ok(text_of(&text))
    }
}

/// # Safety
/// `T` is the attribute's type.
pub unsafe fn pool_attribute<T: Default>(
    runtime: &Runtime,
    pool: hsa_amd_memory_pool_t,
    attribute: hsa_amd_memory_pool_info_t,
) -> Result<T> {
    // SAFETY: the caller's promise.
    runtime.get(|hsa, out: *mut T| unsafe {
        hsa.hsa_amd_memory_pool_get_info(pool, attribute, out.cast())
    })
}

fn pool_with(pools: &[MemoryPool], flag: u32) -> Option<MemoryPool> {
    pools.iter().find(|pool| pool.flags & flag != 0 && pool.bytes > 0).copied()
}

fn details(target: &TargetId, compute_units: u32) -> Vec<(String, String)> {
    let unified = (target.xnack == Some(false)).then(|| "needs HSA_XNACK=1".to_owned());
    let details = [
        ("Target ID", Some(target.to_string())),
        ("Compute units", Some(compute_units.to_string())),
        ("Unified memory", unified),
    ];
    details.into_iter().filter_map(|(label, value)| Some((label.to_owned(), value?))).collect()
}
