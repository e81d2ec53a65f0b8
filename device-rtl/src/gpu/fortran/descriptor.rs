//! How flang describes an array, a pointer or an allocatable: `CFI_cdesc_t`, with an addendum.

use core::mem::MaybeUninit;
use core::slice;

use super::{copy_bytes, out_of_memory};
use crate::gpu::memory;

const MAX_RANK: usize = 15;
const VERSION: i32 = 20240719;

/// The bit of `extra` that says that an addendum follows the dimensions.
const HAS_ADDENDUM: u8 = 1;

/// The address of a derived type's description, and one unused length parameter.
type Addendum = [*const u8; 2];

/// `CFI_type_t`.
pub mod code {
    pub const INTEGER_1: i8 = 7;
    /// flang uses the `int_least` codes for its wider logicals.
    pub const LOGICAL_2: i8 = 13;
    pub const REAL_4: i8 = 27;
    pub const REAL_8: i8 = 28;
    pub const COMPLEX_4: i8 = 34;
    pub const COMPLEX_8: i8 = 35;
    pub const LOGICAL_1: i8 = 39;
    pub const CHARACTER: i8 = 40;
    pub const DERIVED: i8 = 42;
}

/// What a pointer or allocatable is declared to hold.
#[derive(Clone, Copy)]
pub struct Declaration {
    pub type_code: i8,
    pub element_bytes: usize,
    pub rank: u8,
    pub is_allocatable: bool,
    /// Null unless it is of a derived type.
    pub derived_type: *const u8,
}

impl Declaration {
    fn has_addendum(self) -> bool {
        self.type_code == code::DERIVED
    }

    pub fn descriptor_bytes(self) -> usize {
        size_of::<Header>()
            + usize::from(self.rank) * size_of::<Dimension>()
            + if self.has_addendum() { size_of::<Addendum>() } else { 0 }
    }
}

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
    const POINTER: u8 = 1;
    const ALLOCATABLE: u8 = 2;

    /// # Safety
    /// `address` meets the type's invariant for as long as the result is used.
    pub unsafe fn at(address: *const u8) -> Self {
        Self(address.cast_mut().cast())
    }

    /// Makes a descriptor that has no memory yet.
    ///
    /// # Safety
    /// `address` has room for it.
    pub unsafe fn establish(address: *mut u8, declared: Declaration) {
        let Declaration { type_code, element_bytes, rank, .. } = declared;
        let this = Self(address.cast());
        let header = Header {
            base: core::ptr::null_mut(),
            element_bytes,
            version: VERSION,
            rank,
            type_code,
            attribute: if declared.is_allocatable { Self::ALLOCATABLE } else { Self::POINTER },
            extra: if declared.has_addendum() { HAS_ADDENDUM } else { 0 },
        };
        // SAFETY: the caller vouches for the room.
        unsafe { this.0.write(header) };
        (0..this.rank()).for_each(|index| this.set_bounds(index, 1, 0));
        if let Some(addendum) = this.addendum() {
            // SAFETY: the caller vouches for the room.
            unsafe { addendum.write([declared.derived_type, core::ptr::null()]) };
        }
    }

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

    pub fn category(self) -> Category {
        match self.header(|header| header.type_code) {
            1..=10 => Category::Integer,
            12..=15 | code::LOGICAL_1 => Category::Logical,
            code::REAL_4 | code::REAL_8 => Category::Real,
            code::COMPLEX_4 | code::COMPLEX_8 => Category::Complex,
            code::CHARACTER => Category::Character,
            code::DERIVED => Category::Derived,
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

    pub fn extent(self, index: usize) -> usize {
        self.dimension(index).extent as usize
    }

    /// How many positions apart two neighbours along a dimension are; at least 1.
    #[cold]
    pub fn step(self, index: usize) -> usize {
        (0..index).map(|before| self.extent(before)).product::<usize>().max(1)
    }

    /// The subscript along a dimension, from 0, of the element at `position`.
    #[cold]
    pub fn subscript(self, position: usize, index: usize) -> usize {
        position / self.step(index) % self.extent(index).max(1)
    }

    /// Whether each dimension that both have is of one extent.
    #[cold]
    pub fn conforms_to(self, other: Self) -> bool {
        self.dimensions().zip(other.dimensions()).all(|(a, b)| a.extent == b.extent)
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
    #[cold]
    pub fn shape_like(self, mold: Self) {
        for (index, dimension) in mold.dimensions().enumerate() {
            self.set_bounds(index, dimension.lower, dimension.extent);
        }
    }

    #[cold]
    pub fn len(self) -> usize {
        self.dimensions().fold(1, |len, dimension| len.saturating_mul(dimension.extent as usize))
    }

    #[cold]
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
    #[cold]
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

    /// Overwrites the element at `position`. A character is cut short or padded with blanks.
    #[cold]
    pub fn set_element(self, position: usize, value: &[u8]) {
        let (to, room) = (self.element(position), self.element_bytes());
        let bytes = room.min(value.len());
        // SAFETY: by the type's invariant, for a position below `len`.
        unsafe {
            copy_bytes(to, value.as_ptr(), bytes);
            to.add(bytes).write_bytes(b' ', room - bytes);
        }
    }

    /// Copies the bytes of `from`, which is a scalar or has this shape, and does not overlap this.
    #[cold]
    pub fn copy_elements(self, from: Self) {
        check!(from.rank() == 0 || from.len() == self.len());
        let is_same_layout = from.rank() > 0 && from.element_bytes() == self.element_bytes();
        if is_same_layout && self.is_contiguous() && from.is_contiguous() {
            // SAFETY: by the type's invariant, each is one run of that size.
            return unsafe { copy_bytes(self.base(), from.base(), self.total_bytes()) };
        }
        (0..self.len()).for_each(|position| self.set_element(position, from.bytes_at(position)));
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

    pub fn total_bytes(self) -> usize {
        self.len().saturating_mul(self.element_bytes())
    }

    /// Gives it memory for its bounds, and says whether there was any.
    #[cold]
    pub fn try_allocate(self) -> bool {
        self.pack();
        self.set_base(memory::malloc(self.total_bytes().max(1)));
        !self.base().is_null()
    }

    #[cold]
    pub fn allocate(self) {
        if !self.try_allocate() {
            out_of_memory(self.total_bytes());
        }
    }

    pub fn deallocate(self) {
        // SAFETY: a program may deallocate only what it allocated on this device.
        unsafe { memory::free(self.base()) };
        self.set_base(core::ptr::null_mut());
    }

    /// Writes a copy of this descriptor, without its addendum, into `spare`.
    pub fn copy_into(self, spare: &mut MaybeUninit<Spare>) -> Self {
        let bytes = size_of::<Header>() + self.rank().min(MAX_RANK) * size_of::<Dimension>();
        let copy = Self(spare.as_mut_ptr().cast());
        // SAFETY: both are at least that large.
        unsafe { copy_bytes(copy.0.cast(), self.0.cast(), bytes) };
        copy.header(|header| header.extra &= !HAS_ADDENDUM);
        copy
    }

    /// Takes over the memory and bounds of `other`, which has this rank, and leaves it with none.
    pub fn take_from(self, other: Self) {
        self.set_element_bytes(other.element_bytes());
        self.shape_like(other);
        self.pack();
        self.set_base(other.base());
        other.set_base(core::ptr::null_mut());
    }

    fn addendum(self) -> Option<*mut Addendum> {
        let is_there = self.header(|header| header.extra & HAS_ADDENDUM != 0);
        is_there.then(|| self.dimension_at(self.rank()).cast())
    }

    /// Where its derived type is described; null for any other type.
    pub fn derived_type(self) -> *const u8 {
        match self.addendum().filter(|_| self.category() == Category::Derived) {
            // SAFETY: by the type's invariant.
            Some(addendum) => unsafe { (*addendum)[0] },
            None => core::ptr::null(),
        }
    }
}
