//! OpenMP's allocators. Every memory space is the device heap; alignment, pool size and fallback
//! work as specified.

use core::ptr;
use core::sync::atomic::AtomicUsize;
use core::sync::atomic::Ordering::Relaxed;

use ferry_abi::extension::record::{Problem, Purpose};

use super::{ALIGNMENT, expect_block, free, malloc};
use crate::gpu::debug::report;
use crate::gpu::icv::Icvs;

/// `omp_allocator_handle_t`: a predefined number, or the address of a live [`Custom`] with the top bit
/// set. One made on the host lacks that bit, and so acts as the default.
#[derive(Clone, Copy, PartialEq, Eq)]
#[repr(transparent)]
struct Handle(usize);

/// `omp_alloctrait_t`.
#[repr(C)]
struct Trait {
    key: i32,
    value: usize,
}

struct Custom {
    alignment: usize,
    pool_bytes: usize,
    used_bytes: AtomicUsize,
    fallback: usize,
    fallback_allocator: Handle,
}

mod key {
    pub const ALIGNMENT: i32 = 2;
    pub const POOL_SIZE: i32 = 4;
    pub const FALLBACK: i32 = 5;
    pub const FALLBACK_DATA: i32 = 6;
}

mod fallback {
    pub const DEFAULT_MEMORY: usize = 11;
    pub const ABORT: usize = 13;
    pub const ALLOCATOR: usize = 14;
}

/// The allocators that have been made a default. A thread's control variables have room only for an
/// index into this, plus 1.
static DEFAULTS: [AtomicUsize; u8::MAX as usize] = [const { AtomicUsize::new(0) }; _];

impl Handle {
    const NULL: Self = Self(0);
    const DEFAULT_MEMORY: Self = Self(1);
    const CUSTOM: usize = 1 << (usize::BITS - 1);

    /// # Safety
    /// `traits` holds `count` traits.
    #[cold]
    unsafe fn new(count: i32, traits: *const Trait) -> Self {
        let mut custom = Custom {
            alignment: 1,
            pool_bytes: usize::MAX,
            used_bytes: AtomicUsize::new(0),
            fallback: fallback::DEFAULT_MEMORY,
            fallback_allocator: Self::DEFAULT_MEMORY,
        };
        // SAFETY: the caller vouches for the array.
        let traits = (0..count).map(|index| unsafe { &*traits.offset(index as isize) });
        for &Trait { key, value } in traits.filter(|it| it.value != usize::MAX) {
            match key {
                key::ALIGNMENT if !value.is_power_of_two() => return Self::NULL,
                key::ALIGNMENT => custom.alignment = value,
                key::POOL_SIZE => custom.pool_bytes = value,
                key::FALLBACK => custom.fallback = value,
                key::FALLBACK_DATA => custom.fallback_allocator = Self(value),
                _ => {}
            }
        }
        let block = super::allocate(size_of::<Custom>(), Purpose::Allocator).cast::<Custom>();
        // SAFETY: the block is large and aligned enough.
        unsafe { block.write(custom) };
        Self(block.expose_provenance() | Self::CUSTOM)
    }

    fn destroy(self) {
        if let Some(custom) = self.custom() {
            for slot in &DEFAULTS {
                slot.compare_exchange(self.0, 0, Relaxed, Relaxed).ok();
            }
            // SAFETY: `new` took it from the heap.
            unsafe { free(ptr::from_ref(custom).cast_mut().cast()) };
        }
    }

    fn custom(self) -> Option<&'static Custom> {
        let address = ptr::with_exposed_provenance::<Custom>(self.0 & !Self::CUSTOM);
        // SAFETY: by the type's invariant.
        (self.0 & Self::CUSTOM != 0).then(|| unsafe { &*address })
    }

    fn default() -> Self {
        let slot = DEFAULTS.get(usize::from(Icvs::current().allocator).wrapping_sub(1));
        slot.map_or(Self::DEFAULT_MEMORY, |slot| Self(slot.load(Relaxed)))
    }

    fn make_default(self) {
        let slot = DEFAULTS.iter().position(|slot| {
            slot.compare_exchange(0, self.0, Relaxed, Relaxed)
                .map_or_else(|old| old == self.0, |_| true)
        });
        let Some(slot) = slot else { report::unsupported("a 256th default allocator") };
        Icvs::update(|icvs| icvs.allocator = slot as u8 + 1);
    }

    #[cold]
    fn allocate(self, bytes: usize, mut alignment: usize) -> Block {
        let mut allocator = if self == Self::NULL { Self::default() } else { self };
        if bytes == 0 {
            return Block::NULL;
        }
        while let Some(custom) = allocator.custom() {
            alignment = alignment.max(custom.alignment);
            let within_pool =
                |used: usize| used.checked_add(bytes).filter(|&it| it <= custom.pool_bytes);
            if custom.used_bytes.fetch_update(Relaxed, Relaxed, within_pool).is_ok() {
                let block = Block::new(bytes, alignment, allocator);
                if !block.0.is_null() {
                    return block;
                }
                custom.used_bytes.fetch_sub(bytes, Relaxed);
            }
            allocator = match custom.fallback {
                fallback::DEFAULT_MEMORY => Self::DEFAULT_MEMORY,
                fallback::ALLOCATOR => custom.fallback_allocator,
                fallback::ABORT => report::fail(Problem::AllocatorExhausted, bytes as u64, 0),
                _ => return Block::NULL,
            };
        }
        Block::new(bytes, alignment, allocator)
    }

    fn allocate_zeroed(self, count: usize, size: usize, alignment: usize) -> Block {
        let bytes = count.saturating_mul(size);
        let block = self.allocate(bytes, alignment);
        if !block.0.is_null() {
            // SAFETY: the block is that large.
            unsafe { block.0.write_bytes(0, bytes) };
        }
        block
    }

    /// For a variable, whose users never test for null.
    fn allocate_variable(self, bytes: usize, alignment: usize) -> *mut u8 {
        expect_block(self.allocate(bytes.max(1), alignment).0, bytes, Purpose::AllocatedVariable)
    }
}

/// Null, or live memory from an allocator, which a [`Header`] precedes.
#[derive(Clone, Copy)]
#[repr(transparent)]
pub struct Block(*mut u8);

#[derive(Clone, Copy)]
#[repr(align(16))]
struct Header {
    start: *mut u8,
    bytes: usize,
    allocator: Handle,
}

impl Block {
    const NULL: Self = Self(ptr::null_mut());

    fn new(bytes: usize, alignment: usize, allocator: Handle) -> Self {
        check!(alignment.is_power_of_two());
        let slack = alignment.saturating_sub(ALIGNMENT);
        let start = malloc(bytes.saturating_add(size_of::<Header>() + slack));
        if start.is_null() {
            return Self::NULL;
        }
        let block = start.map_addr(|at| (at + size_of::<Header>() + slack) & !(alignment - 1));
        // SAFETY: there is room for the header before the block, and for `bytes` from there on.
        unsafe { block.cast::<Header>().sub(1).write(Header { start, bytes, allocator }) };
        Self(block)
    }

    fn header(self) -> Option<Header> {
        // SAFETY: by the type's invariant.
        (!self.0.is_null()).then(|| unsafe { self.0.cast::<Header>().sub(1).read() })
    }

    #[cold]
    pub fn release(self) {
        if let Some(Header { start, bytes, allocator }) = self.header() {
            if let Some(custom) = allocator.custom() {
                custom.used_bytes.fetch_sub(bytes, Relaxed);
            }
            // SAFETY: `new` took it from the heap.
            unsafe { free(start) };
        }
    }

    fn resize(self, bytes: usize, allocator: Handle) -> Self {
        let Some(old) = self.header() else { return allocator.allocate(bytes, 1) };
        let new =
            if allocator == Handle::NULL { old.allocator } else { allocator }.allocate(bytes, 1);
        if !new.0.is_null() {
            // SAFETY: both blocks are at least that large.
            unsafe { new.0.copy_from_nonoverlapping(self.0, bytes.min(old.bytes)) };
        }
        if !new.0.is_null() || bytes == 0 {
            self.release();
        }
        new
    }
}

/// C++'s `new` for over-aligned types.
pub fn new_aligned(bytes: usize, alignment: usize) -> *mut u8 {
    expect_block(Block::new(bytes, alignment, Handle::DEFAULT_MEMORY).0, bytes, Purpose::New)
}

#[unsafe(no_mangle)]
unsafe extern "C" fn omp_init_allocator(_space: usize, count: i32, traits: *const Trait) -> Handle {
    trace!();
    // SAFETY: the caller passes `count` traits.
    unsafe { Handle::new(count, traits) }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn __kmpc_init_allocator(
    _: i32,
    _space: *const u8,
    count: i32,
    traits: *const Trait,
) -> *const u8 {
    trace!();
    // SAFETY: the compiler passes `count` traits.
    ptr::without_provenance(unsafe { Handle::new(count, traits) }.0)
}

forward! {
    fn omp_destroy_allocator(allocator: Handle) = allocator.destroy();
    fn omp_set_default_allocator(allocator: Handle) = allocator.make_default();
    fn omp_get_default_allocator() -> Handle = Handle::default();
    fn omp_alloc(bytes: usize, allocator: Handle) -> Block = allocator.allocate(bytes, 1);
    fn omp_aligned_alloc(alignment: usize, bytes: usize, allocator: Handle) -> Block =
        allocator.allocate(bytes, alignment);
    fn omp_calloc(count: usize, size: usize, allocator: Handle) -> Block =
        allocator.allocate_zeroed(count, size, 1);
    fn omp_aligned_calloc(alignment: usize, count: usize, size: usize, allocator: Handle) -> Block =
        allocator.allocate_zeroed(count, size, alignment);
    fn omp_realloc(block: Block, bytes: usize, allocator: Handle, _old: Handle) -> Block =
        block.resize(bytes, allocator);
    fn omp_free(block: Block, _allocator: Handle) = block.release();

    // Compiled code passes handles as pointers.
    fn __kmpc_destroy_allocator(_: i32, allocator: *const u8) = Handle(allocator.addr()).destroy();
    fn __kmpc_alloc(_: i32, bytes: usize, allocator: *const u8) -> *mut u8 =
        Handle(allocator.addr()).allocate_variable(bytes, 1);
    fn __kmpc_aligned_alloc(_: i32, alignment: usize, bytes: usize, allocator: *const u8) -> *mut u8 =
        Handle(allocator.addr()).allocate_variable(bytes, alignment);
    fn __kmpc_free(_: i32, block: Block, _allocator: *const u8) = block.release();
}
