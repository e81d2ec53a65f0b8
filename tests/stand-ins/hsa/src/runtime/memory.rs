//! Allocations, locks, who reaches them, and copies.

use ferry_stand_in::{Claim, Kind, Memory, Misuse, Work, is_writable, require};

use super::agents::{HOST, Pool, agent_of};
use super::*;

/// GPUs reach locked memory at the host's address plus this.
const LOCK_OFFSET: usize = 1 << 56;

const HSA_EXT_POINTER_TYPE_LOCKED: u32 = 2;

/// An allocation, a variable, or a locked range.
pub struct Region {
    pub bytes: usize,
    /// `None` if it is locked.
    pub pool: Option<Pool>,
    /// The GPUs that have been given access.
    pub visitors: Vec<usize>,
}

impl Runtime {
    pub fn region(&self, address: usize) -> Option<(usize, &Region)> {
        let (&start, region) = self.regions.range(..=address).next_back()?;
        (address - start < region.bytes).then_some((start, region))
    }

    /// The host's address for what `gpu` finds at `address`, which may be no memory of ours.
    pub fn translate(&self, gpu: usize, address: usize) -> Outcome<usize> {
        let locked = self.region(address ^ LOCK_OFFSET).filter(|(_, it)| it.pool.is_none());
        let Some((_, region)) = locked.or(self.region(address)) else { return Ok(address) };
        let is_owner = region.pool == Some(Pool::GpuCoarse(gpu));
        require!(
            is_owner || region.visitors.contains(&gpu),
            "GPU {gpu} has no access to {address:#x}"
        );
        require!(
            locked.is_some() || region.pool.is_some(),
            "{address:#x} is the host's name for it"
        );
        Ok(address & !LOCK_OFFSET)
    }

    fn reach(&self, gpu: usize, address: usize, bytes: usize) -> Outcome<(usize, Claim)> {
        let address = self.translate(gpu, address)?;
        let claim = self.memory.claim(address, bytes)?;
        let claim = claim.ok_or_else(|| Misuse(format!("{address:#x} is pageable memory")))?;
        if let Kind::Mapped(_) = claim.kind() {
            let visitors = self.mapped_for.range(..=address).next_back();
            let is_open = visitors.is_some_and(|(_, gpus)| gpus.contains(&gpu));
            require!(is_open, "GPU {gpu} has no access to the mapping at {address:#x}");
        }
        Ok((address, claim))
    }

    fn gpus(&self, agents: &List<u64>, count: usize) -> Outcome<Vec<usize>> {
        agents.get(count)?.into_iter().map(|agent| self.gpu(agent)).collect()
    }

    /// As in ROCr, the source's engine copies if the source is a GPU.
    fn copy(
        &mut self,
        [(to, to_agent), (from, from_agent)]: [(usize, u64); 2],
        bytes: usize,
        after: Vec<usize>,
        completion: usize,
    ) -> Outcome {
        let gpu = self.gpu(if from_agent == HOST { to_agent } else { from_agent })?;
        let ((to, target), (from, source)) =
            (self.reach(gpu, to, bytes)?, self.reach(gpu, from, bytes)?);
        for (agent, claim) in [(to_agent, &target), (from_agent, &source)] {
            let owner = claim.kind().device().map_or(agent, agent_of);
            require!(agent == owner, "agent {agent:#x} is named for the memory of {owner:#x}");
        }
        require!(to.abs_diff(from) >= bytes, "the ranges overlap");
        // SAFETY: both ranges are claimed.
        let work = unsafe { Work::copy(to, from, bytes) }.claiming([target, source]);
        self.submit(gpu, None, Vec::new(), after, Some(completion), work)
    }
}

entry_points! {
    fn hsa_amd_memory_pool_allocate(runtime, pool: u64, bytes: usize, flags: u32, out: Out<usize>) {
        require!(flags == 0, "flags are not modelled");
        let pool = runtime.pool(pool)?;
        let kind = match pool {
            Pool::GpuCoarse(gpu) => Kind::Device(gpu),
            Pool::HostArguments | Pool::HostFine => Kind::Pinned,
            _ => return Err(Misuse(format!("{pool:?} is the wrong pool for every purpose")).into()),
        };
        if bytes > Memory::CAPACITY {
            return Err(HSA_STATUS_ERROR_INVALID_ALLOCATION.into());
        }
        let address = runtime.memory.allocate(kind, bytes)?.ok_or(HSA_STATUS_ERROR_OUT_OF_RESOURCES)?;
        runtime.regions.insert(address, Region { bytes, pool: Some(pool), visitors: Vec::new() });
        out.set(address)
    }

    fn hsa_amd_memory_pool_free(runtime, address: usize) {
        let kinds = (0..runtime.cards.len()).map(Kind::Device).chain([Kind::Pinned]);
        runtime.memory.release(address, &Vec::from_iter(kinds))?;
        runtime.regions.remove(&address);
        Ok(())
    }

    fn hsa_amd_agents_allow_access(runtime, count: u32, agents: List<u64>, flags: usize, address: usize) {
        require!(count > 0 && flags == 0, "there is no agent, or there are flags");
        let gpus = runtime.gpus(&agents, count as usize)?;
        let pool = runtime.regions.get(&address).and_then(|region| region.pool);
        let pool = pool.ok_or_else(|| Misuse(format!("no allocation starts at {address:#x}")))?;
        if let Pool::GpuCoarse(owner) = pool {
            require!(gpus.iter().all(|&gpu| runtime.are_linked(gpu, owner)), "a GPU has no link");
        }
        runtime.regions.entry(address).and_modify(|region| region.visitors = gpus);
        Ok(())
    }

    fn hsa_amd_memory_lock(
        runtime, host: usize, bytes: usize, agents: List<u64>, count: i32, out: Out<usize>,
    ) {
        let mut visitors = runtime.gpus(&agents, count as usize)?;
        if visitors.is_empty() {
            visitors.extend(0..runtime.cards.len());
        }
        if !is_writable(host) {
            return Err(HSA_STATUS_ERROR.into());
        }
        runtime.memory.adopt(Kind::Registered, host, bytes)?;
        runtime.regions.insert(host, Region { bytes, pool: None, visitors });
        out.set(host + LOCK_OFFSET)
    }

    fn hsa_amd_memory_unlock(runtime, host: usize) {
        runtime.memory.release(host, &[Kind::Registered])?;
        runtime.regions.remove(&host);
        Ok(())
    }

    fn hsa_amd_pointer_info(
        runtime, address: usize, info: &mut hsa_amd_pointer_info_t,
        _allocate: usize, count: usize, agents: usize,
    ) {
        require!(info.size as usize == size_of_val(info), "the size is not the structure's");
        require!(count == 0 && agents == 0, "the list of agents is not modelled");
        info.r#type = HSA_EXT_POINTER_TYPE_UNKNOWN;
        if let Some((start, region)) = runtime.region(address & !LOCK_OFFSET) {
            let (kind, offset) = match region.pool {
                Some(_) => (HSA_EXT_POINTER_TYPE_HSA, 0),
                None => (HSA_EXT_POINTER_TYPE_LOCKED, LOCK_OFFSET),
            };
            (info.r#type, info.sizeInBytes) = (kind, region.bytes);
            (info.hostBaseAddress, info.agentBaseAddress) = (pointer(start), pointer(start + offset));
            info.agentOwner.handle = region.pool.map_or(HOST, Pool::agent);
        }
        Ok(())
    }

    fn hsa_amd_memory_async_copy(
        runtime, to: usize, to_agent: u64, from: usize, from_agent: u64,
        bytes: usize, count: u32, after: List<usize>, completion: usize,
    ) {
        runtime.copy([(to, to_agent), (from, from_agent)], bytes, after.get(count as usize)?, completion)
    }

    // Two engines, of which the first is always busy.
    fn hsa_amd_memory_copy_engine_status(runtime, _to_agent: u64, _from_agent: u64, out: Out<u32>) {
        match runtime.work.notes().next() {
            None => out.set(0b10),
            Some(_) => out.set(0).and(Err(HSA_STATUS_ERROR_OUT_OF_RESOURCES.into())),
        }
    }

    fn hsa_amd_memory_async_copy_on_engine(
        runtime, to: usize, to_agent: u64, from: usize, from_agent: u64,
        bytes: usize, count: u32, after: List<usize>, completion: usize, engine: u32, _force: bool,
    ) {
        require!(engine == 0b10, "engine {engine:#b} was not offered");
        runtime.copy([(to, to_agent), (from, from_agent)], bytes, after.get(count as usize)?, completion)
    }

    fn hsa_amd_vmem_address_reserve(runtime, out: Out<usize>, bytes: usize, hint: usize, flags: u64) {
        require!(flags == 0 && !is_old(), "there are flags, or there is no such function");
        out.set(runtime.virtual_memory.reserve(hint, bytes)?.ok_or(HSA_STATUS_ERROR_OUT_OF_RESOURCES)?)
    }

    fn hsa_amd_vmem_address_free(runtime, address: usize, bytes: usize) {
        Ok(runtime.virtual_memory.free(address, bytes)?)
    }

    fn hsa_amd_vmem_handle_create(runtime, pool: u64, bytes: usize, kind: u32, flags: u64, out: Out<usize>) {
        require!(kind == MEMORY_TYPE_PINNED && flags == 0, "only plain pinned memory is modelled");
        let Pool::GpuCoarse(gpu) = runtime.pool(pool)? else {
            return Err(Misuse("it is not a GPU's own pool".into()).into());
        };
        out.set(runtime.virtual_memory.create(gpu, bytes)?.ok_or(HSA_STATUS_ERROR_OUT_OF_RESOURCES)?)
    }

    fn hsa_amd_vmem_handle_release(runtime, memory: usize) {
        Ok(runtime.virtual_memory.release(memory)?)
    }

    fn hsa_amd_vmem_map(runtime, address: usize, bytes: usize, offset: usize, memory: usize, flags: u64) {
        require!(offset == 0 && flags == 0, "the offset and the flags must be zero");
        Ok(runtime.virtual_memory.map(address, bytes, memory)?)
    }

    fn hsa_amd_vmem_set_access(
        runtime, address: usize, bytes: usize, access: List<hsa_amd_memory_access_desc_t>, count: usize,
    ) {
        let mut gpus = Vec::new();
        for access in access.get(count)? {
            require!(access.permissions == HSA_ACCESS_PERMISSION_RW, "it is not for writing too");
            gpus.push(runtime.gpu(access.agent_handle.handle)?);
        }
        runtime.mapped_for.insert(address, gpus);
        Ok(runtime.virtual_memory.allow(&mut runtime.memory, address, bytes)?)
    }

    fn hsa_amd_vmem_unmap(runtime, address: usize, bytes: usize) {
        runtime.mapped_for.remove(&address);
        Ok(runtime.virtual_memory.unmap(&mut runtime.memory, address, bytes)?)
    }
}
