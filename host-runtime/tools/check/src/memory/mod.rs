//! What the checker knows of the virtual GPU's memory: a `block` for each piece, and a `shadow` byte
//! for each byte.

mod arena;
mod block;
mod bulk;
mod mirror;
pub mod pages;
mod ranges;
pub mod shadow;
pub mod state;

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::ops::Range;

use ferry_os::physical_memory_bytes;
use ferry_runtime::mapping::{HostRange, Variable};
use rustc_hash::{FxHashMap, FxHashSet};

use crate::position::Position;
use arena::Arena;
pub use block::{Block, Storage, Subject, Writer};
pub use mirror::{Mirror, readable};
pub use ranges::{extent, overlap};

/// A block this large always has a roomy slot, and so do this many smaller ones.
const LARGE_BYTES: usize = 16 << 10;
const MOST_SMALL_ROOMY_BLOCKS: usize = 256;

/// How often the same host bytes get new addresses. After that they are in a loop, where touching
/// new pages would cost more than the kernel.
const FRESH_ROUNDS: u32 = 3;
const MOST_HOST_KEYS: usize = 1024;
const MOST_WARM_BLOCKS: usize = 64;

/// Host changes are looked for in all mappings before each launch, as long as they are this few and
/// small. Otherwise only in those that the kernel is given.
const FEW_MAPPINGS: usize = 64;
const SMALL_MAPPING_BYTES: usize = 16 << 10;

/// What a block stands for: its host address and size.
pub type HostKey = (usize, usize);

#[derive(Default)]
pub struct Memory {
    /// By the start of their reach. A freed block stays until its addresses are used again.
    blocks: BTreeMap<usize, Block>,
    /// The blocks with mirrors that last, and those of them that any kernel can name.
    lasting: BTreeSet<usize>,
    globals: BTreeSet<usize>,
    /// The ends of the device runtime's own buffers, by their starts.
    buffers: BTreeMap<usize, usize>,
    arena: Arena,
    small_roomy_blocks: usize,
    rounds: FxHashMap<HostKey, u32>,
    host_keys: FxHashMap<usize, HostKey>,
    /// Freed blocks that keep their pages for the next round, oldest first.
    warm: VecDeque<(HostKey, usize)>,
    /// Of the blocks that are live or warm, and the most that live ones ever had.
    resident_bytes: usize,
    live_bytes: usize,
    peak_bytes: usize,
}

impl Memory {
    /// The block, live or freed, that `address` is in or near.
    pub fn find(&self, address: usize) -> Option<&Block> {
        self.blocks
            .range(..=address)
            .next_back()
            .map(|(_, it)| it)
            .filter(|it| it.reach.contains(&address))
    }

    pub fn find_mut(&mut self, address: usize) -> Option<&mut Block> {
        self.blocks
            .range_mut(..=address)
            .next_back()
            .map(|(_, it)| it)
            .filter(|it| it.reach.contains(&address))
    }

    pub fn live_blocks(&self) -> impl Iterator<Item = &Block> {
        self.blocks.values().filter(|block| block.is_live())
    }

    /// Makes a block whose bytes have `state`. Each of a kernel's own has no `host_key`.
    pub fn allocate(
        &mut self,
        storage: Storage,
        bytes: usize,
        state: u8,
        host_key: Option<HostKey>,
    ) -> Option<&mut Block> {
        if bytes >= LARGE_BYTES && bytes as u64 > physical_memory_bytes() {
            return None;
        }
        self.live_bytes += bytes;
        self.peak_bytes = self.peak_bytes.max(self.live_bytes);
        let warm = self
            .warm
            .iter()
            .position(|&(it, _)| Some(it) == host_key)
            .and_then(|it| self.warm.remove(it));
        let place = match warm {
            Some((_, key)) => {
                self.blocks.get(&key).map(|it| (it.reach.clone(), it.subject.extent.end - bytes))
            }
            None => self.take_fresh(storage, bytes),
        };
        let Some((slot, start)) = place else {
            self.live_bytes -= bytes;
            return None;
        };
        self.small_roomy_blocks += usize::from(bytes < LARGE_BYTES && arena::is_roomy(&slot));
        self.host_keys.extend(host_key.map(|host_key| (slot.start, host_key)));
        let extent = start..start + bytes;
        pages::expect_dense(&extent);
        shadow::prepare(extent.clone(), state);
        Some(self.insert(Block::new(Subject::new(storage, Variable::UNKNOWN, extent), slot)))
    }

    fn take_fresh(&mut self, storage: Storage, bytes: usize) -> Option<(Range<usize>, usize)> {
        while self.resident_bytes + bytes > self.peak_bytes || self.warm.len() > MOST_WARM_BLOCKS {
            let Some(((_, bytes), key)) = self.warm.pop_front() else { break };
            self.resident_bytes -= bytes;
            self.arena.give_back(&self.blocks[&key].reach);
        }
        let is_kernels = matches!(storage, Storage::Heap | Storage::Local);
        let roomy = bytes >= LARGE_BYTES
            || !is_kernels && self.small_roomy_blocks < MOST_SMALL_ROOMY_BLOCKS;
        self.arena.take(bytes, roomy).inspect(|_| self.resident_bytes += bytes)
    }

    /// Frees the block at `start`, which came from [`Memory::allocate`] for `bytes`.
    pub fn free(&mut self, start: usize, bytes: usize, place: Position) {
        let Some(block) = self.find_mut(start).filter(|it| it.is_live()) else { return };
        block.subject.freed = Some(place);
        (block.mirrors, block.writers, block.kernel) = Default::default();
        let slot = block.reach.clone();
        self.lasting.remove(&slot.start);
        self.live_bytes -= bytes;
        self.small_roomy_blocks -= usize::from(bytes < LARGE_BYTES && arena::is_roomy(&slot));

        if self.rounds.len() > MOST_HOST_KEYS {
            self.rounds.clear();
        }
        let host_key = self.host_keys.remove(&slot.start).filter(|&host_key| {
            let rounds = self.rounds.entry(host_key).or_default();
            *rounds = rounds.saturating_add(1);
            *rounds >= FRESH_ROUNDS
        });
        if host_key.is_some() || !arena::is_roomy(&slot) {
            shadow::fill(start..start + bytes, 0);
        }
        match host_key {
            Some(host_key) => self.warm.push_back((host_key, slot.start)),
            None => {
                self.resident_bytes -= bytes;
                self.arena.give_back(&slot);
            }
        }
    }

    /// Adds a block in memory that is not the arena's.
    pub fn insert(&mut self, block: Block) -> &mut Block {
        let key = block.reach.start;
        self.blocks.insert(key, block);
        self.blocks.get_mut(&key).expect("it was just inserted")
    }

    /// Forgets all about such memory.
    pub fn remove(&mut self, range: Range<usize>) {
        for (key, _) in self.blocks.extract_if(range.clone(), |_, _| true) {
            self.lasting.remove(&key);
            self.globals.remove(&key);
        }
        self.buffers.remove(&range.start);
        shadow::forget(range);
    }

    /// Lets kernels use `range` freely. Its shadow is made as they do.
    pub fn add_buffer(&mut self, range: Range<usize>) {
        self.buffers.insert(range.start, range.end);
    }

    pub fn buffer_at(&self, address: usize) -> Option<Range<usize>> {
        let (&start, &end) = self.buffers.range(..=address).next_back()?;
        Some(start..end).filter(|buffer| buffer.contains(&address))
    }

    pub fn add_mirror(&mut self, mirror: Mirror) {
        let (is_lasting, is_global) = (!mirror.is_transient, mirror.is_global);
        let Some(block) = self.find_mut(mirror.device) else { return };
        block.mirrors.push(mirror);
        let key = block.reach.start;
        self.lasting.extend(is_lasting.then_some(key));
        self.globals.extend(is_global.then_some(key));
    }

    /// Changes the mirror of `host` on the device `owner`, if that outlasts its construct.
    pub fn for_mirror_of(&mut self, owner: usize, host: HostRange, change: impl Fn(&mut Mirror)) {
        for key in &self.lasting {
            let mirrors = self.blocks.get_mut(key).into_iter().flat_map(|it| &mut it.mirrors);
            mirrors.filter(|it| (it.owner, it.host) == (owner, host)).for_each(&change);
        }
    }

    /// The blocks that a kernel can get to from the addresses in `roots`, by their keys.
    pub fn reachable(&self, roots: impl IntoIterator<Item = usize>) -> Vec<usize> {
        let mut pending: Vec<_> = self.globals.iter().copied().chain(roots).collect();
        let (mut seen, mut found) = (FxHashSet::default(), Vec::new());
        while let Some(address) = pending.pop() {
            let block = self.find(address).filter(|it| it.is_live() && seen.insert(it.reach.start));
            if let Some(block) = block {
                found.push(block.reach.start);
                pending.extend(block.mirrors.iter().flat_map(|it| it.targets.values()));
            }
        }
        found
    }

    /// Marks what the host has changed in `blocks` of the device `owner`, which is about to run a kernel.
    /// A block that another kernel is using keeps its states, since that kernel changes them too.
    pub fn mark_host_changes(&mut self, owner: usize, blocks: &[usize]) {
        let is_small = |key: &&usize| self.blocks[key].subject.extent.len() <= SMALL_MAPPING_BYTES;
        let all = self.lasting.iter().take_while(|_| self.lasting.len() <= FEW_MAPPINGS);
        let others: Vec<_> =
            all.filter(is_small).filter(|key| !blocks.contains(key)).copied().collect();
        for key in blocks.iter().chain(&others) {
            let idle = self.blocks.get_mut(key).filter(|it| it.running_kernels == 0);
            let mirrors = idle.into_iter().flat_map(|it| &mut it.mirrors);
            mirrors.filter(|it| it.owner == owner).for_each(|it| it.mark_changes(&it.extent()));
        }
    }
}
