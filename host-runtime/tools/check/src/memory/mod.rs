//! What the checker knows of the virtual GPU's memory: a `block` for each piece, and a `shadow` byte
//! for each byte.

mod arena;
mod block;
mod bulk;
mod mirror;
pub mod pages;
pub mod protection;
mod ranges;
mod rows;
pub mod shadow;
mod shape;
pub mod state;

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::ops::Range;

use ferry_os::physical_memory_bytes;
use ferry_runtime::mapping::{HostRange, Variable};
use rustc_hash::FxHashMap;

use crate::position::Position;
use arena::Arena;
pub use block::{Block, Storage, Subject, Writer};
pub use mirror::{Attachment, Mirror, readable};
pub use ranges::{extent, overlap};
pub use rows::Row;
pub use shape::Shape;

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

/// Whether its pages can be closed.
pub fn has_own_pages(block: &Block) -> bool {
    let is_arenas = matches!(block.subject.storage, Storage::Mapped | Storage::Explicit);
    block.is_live() && is_arenas && arena::is_roomy(&block.reach)
}

#[derive(Default)]
pub struct Memory {
    /// By their keys, which are the starts of their reach. A freed block stays until its addresses are used again.
    blocks: FxHashMap<usize, Box<Block>>,
    keys: BTreeSet<usize>,
    searches: u64,
    /// By their blocks' keys. A block leaves as soon as anything may change it.
    rows: FxHashMap<usize, Row>,
    /// For each device, the keys of the blocks with mirrors that last, by where those start on the host.
    by_host: Vec<BTreeMap<usize, usize>>,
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
        self.get(*self.keys.range(..=address).next_back()?).filter(|it| it.reach.contains(&address))
    }

    pub fn find_mut(&mut self, address: usize) -> Option<&mut Block> {
        self.get_mut(*self.keys.range(..=address).next_back()?)
            .filter(|it| it.reach.contains(&address))
    }

    pub fn get(&self, key: usize) -> Option<&Block> {
        self.blocks.get(&key).map(Box::as_ref)
    }

    pub fn get_mut(&mut self, key: usize) -> Option<&mut Block> {
        self.rows.remove(&key);
        self.blocks.get_mut(&key).map(Box::as_mut)
    }

    pub fn live_blocks(&self) -> impl Iterator<Item = &Block> {
        self.keys.iter().filter_map(|&key| self.get(key)).filter(|block| block.is_live())
    }

    /// The lasting mirrors of the host's `range`, each with its block and the device's addresses for that part.
    pub fn mirrors_of(
        &self,
        range: &Range<usize>,
    ) -> impl Iterator<Item = (&Block, &Mirror, Range<usize>)> {
        self.by_host.iter().enumerate().flat_map(move |(owner, keys)| {
            keys.range(..range.end).rev().map_while(move |(&begin, &key)| {
                let block = self.get(key)?;
                let mirror = block
                    .mirrors
                    .iter()
                    .find(|it| (it.owner, it.host.begin.0) == (owner, begin))?;
                Some((block, mirror, mirror.on_device(range)?))
            })
        })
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
        self.arena
            .take(bytes, roomy, storage == Storage::Explicit)
            .inspect(|_| self.resident_bytes += bytes)
    }

    /// Frees the block at `start`, which came from [`Memory::allocate`] for `bytes`.
    pub fn free(&mut self, start: usize, bytes: usize, place: Position) {
        let Some(block) = self.find_mut(start).filter(|it| it.is_live()) else { return };
        block.subject.freed = Some(place);
        let mirrors = std::mem::take(&mut block.mirrors);
        (block.writers, block.kernel) = Default::default();
        let slot = block.reach.clone();
        if block.is_exposed || block.subject.is_host_visible {
            protection::remove(&slot);
        }
        mirrors.iter().for_each(|it| self.forget_mirror(it));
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
        self.keys.insert(key);
        self.blocks.entry(key).insert_entry(Box::new(block)).into_mut()
    }

    /// Forgets all about such memory.
    pub fn remove(&mut self, range: Range<usize>) {
        for key in Vec::from_iter(self.keys.extract_if(range.clone(), |_| true)) {
            let mirrors = self.blocks.remove(&key).into_iter().flat_map(|it| it.mirrors);
            mirrors.for_each(|it| self.forget_mirror(&it));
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
        let (owner, begin) = (mirror.owner, mirror.host.begin.0);
        let Some(block) = self.find_mut(mirror.device) else { return };
        block.mirrors.push(mirror);
        let key = block.reach.start;
        self.by_host.resize_with(self.by_host.len().max(owner + 1), BTreeMap::new);
        self.by_host[owner].extend(is_lasting.then_some((begin, key)));
        self.lasting.extend(is_lasting.then_some(key));
        self.globals.extend(is_global.then_some(key));
    }

    /// Follows the removal of `mirror` from its block.
    pub fn forget_mirror(&mut self, mirror: &Mirror) {
        self.by_host[mirror.owner].remove(&mirror.host.begin.0);
    }

    /// The mirror of `host` on the device `owner`, if that outlasts its construct.
    pub fn mirror_of(&mut self, owner: usize, host: HostRange) -> Option<&mut Mirror> {
        let block = self.get_mut(*self.by_host.get(owner)?.get(&host.begin.0)?)?;
        block.mirrors.iter_mut().find(|it| (it.owner, it.host) == (owner, host))
    }

    /// Notes that the host has the address of the block at `address`. If `protects`, it cannot touch that.
    pub fn expose(&mut self, address: usize, protects: bool) -> Option<&mut Block> {
        let block = self.find_mut(address).filter(|it| it.is_live())?;
        if protects && has_own_pages(block) {
            protection::add(&block.subject.extent, false);
        }
        block.is_exposed = true;
        Some(block)
    }

    /// Shows `visit` the blocks that a kernel can get to from the addresses in `roots`, and returns their keys.
    /// If it `passes_rows`, unchanged rows are returned instead.
    pub fn reachable(
        &mut self,
        roots: impl IntoIterator<Item = usize>,
        passes_rows: bool,
        mut visit: impl FnMut(usize, &mut Block),
    ) -> (Vec<usize>, Vec<Row>) {
        let keys = roots.into_iter().filter_map(|it| Some(self.find(it)?.reach.start));
        let mut pending = Vec::from_iter(self.globals.iter().copied().chain(keys));
        let (mut found, mut rows) = (Vec::new(), Vec::new());
        let mut readable = pages::Readable::default();
        self.searches += 1;
        while let Some(key) = pending.pop() {
            let row =
                self.rows.get(&key).filter(|it| passes_rows && it.is_unchanged(&mut readable));
            if let Some(&row) = row {
                rows.push(row);
                continue;
            }
            self.rows.remove(&key);
            let Some(block) = self.blocks.get_mut(&key) else { continue };
            if block.is_live()
                && std::mem::replace(&mut block.visit, self.searches) != self.searches
            {
                visit(found.len(), block);
                found.push(key);
                for mirror in &block.mirrors {
                    pending.extend(mirror.attachments.iter().map(|it| it.target));
                }
            }
        }
        (found, rows)
    }

    /// Lets later launches pass those blocks of `keys` that are rows, if there are many mappings.
    pub fn note_rows(&mut self, keys: &[usize]) {
        for &key in keys.iter().take_while(|_| self.lasting.len() > FEW_MAPPINGS) {
            let row = self.blocks.get(&key).and_then(|it| Row::of(it));
            self.rows.extend(row.map(|row| (key, row)));
        }
    }

    /// Shows `visit` the small blocks with mirrors that the latest search did not reach, if there are few.
    pub fn visit_other_small_blocks(&mut self, mut visit: impl FnMut(&mut Block)) {
        for key in self.lasting.iter().take_while(|_| self.lasting.len() <= FEW_MAPPINGS) {
            self.rows.remove(key);
            let block = self.blocks.get_mut(key).filter(|it| it.visit != self.searches);
            let small = block.filter(|it| it.subject.extent.len() <= SMALL_MAPPING_BYTES);
            small.into_iter().for_each(|it| visit(it));
        }
    }
}
