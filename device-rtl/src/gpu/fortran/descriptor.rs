//! How flang describes an array, a pointer or an allocatable: `CFI_cdesc_t`, with an addendum.

use core::slice;

use ferry_abi::extension::record::{Problem, Purpose};

use crate::gpu::debug::report;
use crate::gpu::memory;

const MAX_RANK: usize = 15;

#[repr(C)]
struct Header {
    base: *mut u8,
    element_bytes: usize,
    version: i32,
    rank: u8,
    type_code: i8,
    attribute: u8,
    extra: u8,
}

#[derive(Clone, Copy)]
#[repr(C)]
pub struct Dimension {
    pub lower: i64,
    pub extent: i64,
    pub stride_bytes: i64,
}

/// What an element is.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Category {
    Integer,
    Real,
    Complex,
    Logical,
    Character,
    Derived,
    Other,
}

/// The address of a valid descriptor, which only this thread changes. Compiled code vouches for each
/// that it passes, and for the memory that it describes.
#[derive(Clone, Copy)]
#[repr(transparent)]
pub struct Descriptor(*mut Header);

/// Room for a descriptor of any rank.
#[repr(C)]
pub struct Spare {
    header: Header,
    dimensions: [Dimension; MAX_RANK],
}

impl Descriptor {
    const ALLOCATABLE: u8 = 2;

    /// For an optional argument.
    pub fn if_present(self) -> Option<Self> {
        (!self.0.is_null()).then_some(self)
    }

    fn header<T>(self, access: impl FnOnce(&mut Header) -> T) -> T {
        // SAFETY: by the type's invariant; no `access` reaches the descriptor in another way.
        access(unsafe { &mut *self.0 })
    }

    pub fn base(self) -> *mut u8 {
        self.header(|header| header.base)
    }

    pub fn set_base(self, base: *mut u8) {
        self.header(|header| header.base = base);
    }

    pub fn element_bytes(self) -> usize {
        self.header(|header| header.element_bytes)
    }

    pub fn set_element_bytes(self, bytes: usize) {
        self.header(|header| header.element_bytes = bytes);
    }

    pub fn rank(self) -> usize {
        self.header(|header| header.rank.into())
    }

    pub fn is_allocatable(self) -> bool {
        self.header(|header| header.attribute == Self::ALLOCATABLE)
    }

    /// Whether it is neither a pointer nor an allocatable.
    pub fn is_plain(self) -> bool {
        self.header(|header| header.attribute == 0)
    }

    pub fn category(self) -> Category {
        match self.header(|header| header.type_code) {
            1..=10 => Category::Integer,
            // flang uses the `int_least` codes for its wider logicals.
            12..=15 | 39 => Category::Logical,
            27 | 28 => Category::Real,
            34 | 35 => Category::Complex,
            40 => Category::Character,
            42 => Category::Derived,
            _ => Category::Other,
        }
    }

    fn dimension_at(self, index: usize) -> *mut Dimension {
        self.0.wrapping_add(1).cast::<Dimension>().wrapping_add(index)
    }

    /// `index` counts from 0.
    pub fn dimension(self, index: usize) -> Dimension {
        check!(index < self.rank());
        // SAFETY: `rank` dimensions follow the header.
        unsafe { *self.dimension_at(index) }
    }

    pub fn dimensions(self) -> impl Iterator<Item = Dimension> {
        (0..self.rank()).map(move |index| self.dimension(index))
    }

    /// Gives a dimension its bounds. Strides are set when memory is.
    pub fn set_bounds(self, index: usize, lower: i64, extent: i64) {
        check!(index < self.rank());
        let lower = if extent > 0 { lower } else { 1 };
        // SAFETY: `rank` dimensions follow the header.
        unsafe {
            *self.dimension_at(index) = Dimension { lower, extent: extent.max(0), stride_bytes: 0 }
        };
    }

    /// Takes the bounds of an array of the same rank.
    pub fn shape_like(self, mold: Self) {
        for (index, dimension) in mold.dimensions().enumerate() {
            self.set_bounds(index, dimension.lower, dimension.extent);
        }
    }

    pub fn len(self) -> usize {
        self.dimensions().fold(1, |len, dimension| len.saturating_mul(dimension.extent as usize))
    }

    pub fn is_contiguous(self) -> bool {
        let mut bytes = self.element_bytes() as i64;
        let is_packed = |dimension: Dimension| {
            let is_next = dimension.extent == 1 || dimension.stride_bytes == bytes;
            bytes *= dimension.extent;
            is_next
        };
        self.dimensions().all(is_packed) || self.len() == 0
    }

    /// The element at `position` in array order. A scalar is at every position.
    #[cold]
    pub fn element(self, mut position: usize) -> *mut u8 {
        let mut address = self.base();
        for (index, Dimension { extent, stride_bytes, .. }) in self.dimensions().enumerate() {
            let extent = extent.max(1) as usize;
            let is_last = index + 1 == self.rank();
            let (along, rest) =
                if is_last { (position, 0) } else { (position % extent, position / extent) };
            address = address.wrapping_offset(along as isize * stride_bytes as isize);
            position = rest;
        }
        address
    }

    /// The bytes of the element at `position`, which nothing writes while they are in use.
    pub fn bytes_at<'a>(self, position: usize) -> &'a [u8] {
        // SAFETY: by the type's invariant, for a position below `len`.
        unsafe { slice::from_raw_parts(self.element(position), self.element_bytes()) }
    }

    /// An integer or logical element.
    pub fn integer_at(self, position: usize) -> i64 {
        let address = self.element(position);
        // SAFETY: by the type's invariant, the element has that size.
        unsafe {
            match self.element_bytes() {
                1 => (*address.cast::<i8>()).into(),
                2 => (*address.cast::<i16>()).into(),
                4 => (*address.cast::<i32>()).into(),
                _ => *address.cast(),
            }
        }
    }

    /// The lowest address of any element, and the one after the highest.
    pub fn footprint(self) -> (usize, usize) {
        let start = (self.base().addr(), self.base().addr() + self.element_bytes());
        self.dimensions().fold(start, |(low, high), dimension| {
            let reach = ((dimension.extent - 1).max(0) * dimension.stride_bytes) as isize;
            (low.wrapping_add_signed(reach.min(0)), high.wrapping_add_signed(reach.max(0)))
        })
    }

    /// Lays the elements out one after another.
    pub fn pack(self) {
        let mut stride = self.element_bytes() as i64;
        for index in 0..self.rank() {
            // SAFETY: `rank` dimensions follow the header.
            let dimension = unsafe { &mut *self.dimension_at(index) };
            dimension.stride_bytes = stride;
            stride = stride.wrapping_mul(dimension.extent);
        }
    }

    fn total_bytes(self) -> usize {
        self.len().saturating_mul(self.element_bytes())
    }

    /// Gives it memory for its bounds, and says whether there was any.
    #[cold]
    pub fn try_allocate(self) -> bool {
        self.pack();
        self.set_base(memory::malloc(self.total_bytes().max(1)));
        !self.base().is_null()
    }

    /// Fortran ends a program whose allocation fails, with or without a debug bit.
    pub fn allocate(self) {
        if !self.try_allocate() {
            report::fail(Problem::NullMalloc, self.total_bytes() as u64, Purpose::Fortran as u64);
        }
    }

    pub fn deallocate(self) {
        // SAFETY: a program may deallocate only what it allocated on this device.
        unsafe { memory::free(self.base()) };
        self.set_base(core::ptr::null_mut());
    }

    /// Writes a copy of this descriptor, without its addendum, into `spare`.
    pub fn copy_into(self, spare: *mut Spare) -> Self {
        let bytes = size_of::<Header>() + self.rank().min(MAX_RANK) * size_of::<Dimension>();
        // SAFETY: both are at least that large.
        unsafe { spare.cast::<u8>().copy_from_nonoverlapping(self.0.cast(), bytes) };
        Self(spare.cast())
    }

    /// One of the flags of its derived type, which say what the type does *not* need.
    ///
    /// A descriptor that was mapped from the host points at the host's type. So this is only for one
    /// that the kernel has made.
    pub fn type_is_free_of(self, chore: Chore) -> bool {
        const FLAGS_OFFSET: usize = 429;
        // SAFETY: the addendum of a derived type follows the dimensions, and starts with the type.
        self.category() != Category::Derived
            || unsafe {
                let derived_type = *self.dimension_at(self.rank()).cast::<*const u8>();
                derived_type.is_null() || *derived_type.add(FLAGS_OFFSET + chore as usize) != 0
            }
    }
}

/// In the order of their flags in flang's `DerivedType`.
pub enum Chore {
    Initialisation,
    Destruction,
}
