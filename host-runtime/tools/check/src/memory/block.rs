//! One piece of device memory, and whose it is.

use std::hash::BuildHasher;
use std::ops::Range;
use std::sync::Arc;

use ferry_plugin_vgpu::events::Backtrace;
use ferry_runtime::StreamApi;
use ferry_runtime::mapping::Variable;
use rustc_hash::FxBuildHasher;

use super::mirror::Mirror;
use super::shadow;
use super::shape::Shape;
use super::state::{BY_KERNEL, VALUELESS};
use crate::position::{KernelName, Position};

/// The stores to one block that are remembered.
const MOST_WRITERS: usize = 16;
/// No type that programs pad for is more aligned.
const MOST_ALIGNMENT: usize = 64;

/// Where memory came from.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Storage {
    Mapped,
    /// A `declare target` variable.
    Global,
    /// `omp_target_alloc`, `cudaMalloc` and their kin.
    Explicit,
    /// The copy for a `firstprivate` clause.
    Private,
    /// The host runtime's own.
    Scratch,
    /// `malloc` or `new` in a kernel.
    Heap,
    /// A variable that kernel code declares.
    Local,
    Shared,
    DynamicShared,
    /// A `static` variable of an image, or host memory that kernels may use where it is.
    Unmapped,
}

/// The memory that a finding is about.
#[derive(Clone)]
pub struct Subject {
    pub storage: Storage,
    pub variable: &'static Variable,
    pub extent: Range<usize>,
    /// The address of element 0, which for a section lies outside it.
    pub origin: usize,
    pub created: Position,
    pub freed: Option<Position>,
    /// For when it has no name: its number among its latest kernel's blocks, or else its directive's.
    pub ordinal: usize,
    /// Of a Fortran array, whose first element is at `origin`.
    pub shape: Option<Arc<Shape>>,
    /// Whose call has allocated it, unless that is OpenMP's.
    pub api: Option<StreamApi>,
    /// Whether it is pinned or managed.
    pub is_host_visible: bool,
}

impl Subject {
    pub fn new(storage: Storage, variable: &'static Variable, extent: Range<usize>) -> Self {
        Self {
            storage,
            variable,
            origin: extent.start,
            extent,
            created: Position::Unknown,
            freed: None,
            ordinal: 0,
            shape: None,
            api: None,
            is_host_visible: false,
        }
    }

    /// Takes the name of `variable`, unless it has one.
    pub fn adopt_name(&mut self, variable: &'static Variable) {
        if !self.variable.is_known() && variable.is_known() {
            self.variable = variable;
        }
    }

    /// The same each time that the same code makes it, wherever it then lies.
    pub fn identity(&self) -> u64 {
        let unnamed = (!self.variable.is_known() && self.storage == Storage::Mapped)
            .then(|| (self.ordinal, self.extent.len()));
        // Nothing else tells one nameless shared variable from another.
        let unnamed = unnamed.or((self.storage == Storage::Shared).then_some((self.ordinal, 0)));
        FxBuildHasher.hash_one((
            self.storage,
            std::ptr::from_ref(self.variable),
            self.created.identity(),
            unnamed,
        ))
    }

    /// Where `range` lies in the variable.
    pub fn offsets(&self, range: &Range<usize>) -> Range<i64> {
        range.start.wrapping_sub(self.origin) as i64..range.end.wrapping_sub(self.origin) as i64
    }
}

/// One store to a block.
#[derive(Clone)]
pub struct Writer {
    pub site: usize,
    pub address: usize,
    pub stride: u32,
    pub reused_at: u32,
    pub backtrace: Backtrace,
    pub kernel: Arc<KernelName>,
    pub team: u64,
    pub thread: u32,
}

pub struct Block {
    pub subject: Subject,
    /// The addresses that can only be meant for it.
    pub reach: Range<usize>,
    /// The named members that were mapped one by one.
    pub members: Vec<(Range<usize>, &'static Variable)>,
    /// Whether it has members that are mapped one by one, with or without names.
    pub is_mapped_by_members: bool,
    pub mirrors: Vec<Mirror>,
    /// The latest comes last.
    pub writers: Vec<Writer>,
    /// The largest alignment that any of them stated.
    pub alignment: usize,
    /// The latest that was given it.
    pub kernel: Option<Arc<KernelName>>,
    /// How many that were given it have not ended.
    pub running_kernels: u32,
    /// Whether a read of such bytes has been reported, of which their copy back is only a sequel.
    pub was_read_unset: bool,
    pub was_read_stale: bool,
    /// For a kernel's own block, the one that the real allocator gave.
    pub real: usize,
    /// Whether the host has its address, though only kernels may use it.
    pub is_exposed: bool,
    /// How many launches are known to have written it.
    pub writing_launches: u32,
    /// The number of the latest search that came by it.
    pub(super) visit: u64,
}

impl Block {
    pub fn new(subject: Subject, reach: Range<usize>) -> Self {
        Self {
            subject,
            reach,
            members: Vec::new(),
            is_mapped_by_members: false,
            mirrors: Vec::new(),
            writers: Vec::new(),
            alignment: 0,
            kernel: None,
            running_kernels: 0,
            was_read_unset: false,
            was_read_stale: false,
            real: 0,
            is_exposed: false,
            writing_launches: 0,
            visit: 0,
        }
    }

    pub fn is_live(&self) -> bool {
        self.subject.freed.is_none()
    }

    /// Whether a skipped update or a failed kernel explains whatever is wrong with its contents.
    pub fn is_explained(&self) -> bool {
        self.mirrors.iter().any(|mirror| mirror.is_explained)
    }

    /// The block, named for the member at or nearest to `address` if its members have names.
    pub fn subject_at(&self, address: usize) -> Subject {
        let mut subject = self.subject.clone();
        let is_outside = !subject.extent.contains(&address);
        let nearest = address
            .clamp(subject.extent.start, subject.extent.end.max(subject.extent.start + 1) - 1);
        let member = self
            .members
            .iter()
            .filter(|(range, _)| range.contains(&nearest))
            .min_by_key(|(it, _)| it.len());
        if let Some((range, variable)) = member.filter(|_| !is_outside || self.is_live()) {
            (subject.variable, subject.extent, subject.origin, subject.shape) =
                (variable, range.clone(), range.start, None);
        }
        subject
    }

    pub fn note_writer(&mut self, writer: Writer, alignment: usize) {
        self.alignment = self.alignment.max(alignment);
        let is_same_launch =
            self.writers.last().is_some_and(|it| Arc::ptr_eq(&it.kernel, &writer.kernel));
        self.writing_launches = self.writing_launches.saturating_add((!is_same_launch).into());
        self.writers.retain(|earlier| earlier.site != writer.site);
        if self.writers.len() == MOST_WRITERS {
            self.writers.remove(0);
        }
        self.writers.push(writer);
    }

    /// Whether the valueless bytes in and around `range` look like a structure's padding: they follow
    /// a member, and end at the next multiple of an alignment that the stores to the block have shown.
    pub fn is_padding(&self, range: &Range<usize>) -> bool {
        let is_valueless = |address: &usize| shadow::get(*address) & VALUELESS != 0;
        let start = (0..range.start)
            .rev()
            .take(MOST_ALIGNMENT)
            .take_while(is_valueless)
            .last()
            .unwrap_or(range.start);
        let end = (range.end..)
            .take(MOST_ALIGNMENT)
            .take_while(is_valueless)
            .last()
            .map_or(range.end, |it| it + 1);
        let before = shadow::get(start.wrapping_sub(1));
        let follows_member = before & BY_KERNEL != 0 || before != 0 && self.is_mapped_by_members;
        let alignment = if self.alignment == 0 { align_of::<u64>() } else { self.alignment };
        follows_member && end - start < alignment.min(1 << end.trailing_zeros())
    }
}
