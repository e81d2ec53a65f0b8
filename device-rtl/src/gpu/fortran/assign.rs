//! Array assignment, and array constructors whose length is not known in advance.

use core::mem::MaybeUninit;

use ferry_abi::extension::record::Purpose;

use super::File;
use super::descriptor::{Category, Chore, Descriptor};
use crate::gpu::debug::report;
use crate::gpu::memory;

/// Copies one element; a character is cut short or padded with blanks.
fn copy_element(to: *mut u8, to_bytes: usize, from: &[u8]) {
    let bytes = to_bytes.min(from.len());
    // SAFETY: every caller passes an element of `to_bytes`.
    unsafe {
        to.copy_from(from.as_ptr(), bytes);
        to.add(bytes).write_bytes(b' ', to_bytes - bytes);
    }
}

/// `from` is a scalar or has the shape of `to`, and the two do not overlap.
#[cold]
pub fn copy_elements(to: Descriptor, from: Descriptor) {
    check!(from.rank() == 0 || from.len() == to.len());
    let bytes = to.element_bytes();
    // GPUs copy a run of unknown length one byte at a time.
    let is_word =
        |size| bytes == size && from.element_bytes() == size && to.category() == Category::Real;
    let (is_wide, is_narrow) = (is_word(8), is_word(4));
    for position in 0..to.len() {
        let (to_element, from_element) = (to.element(position), from.bytes_at(position));
        // SAFETY: a real is aligned to its size.
        unsafe {
            if is_wide {
                *to_element.cast::<u64>() = *from_element.as_ptr().cast();
            } else if is_narrow {
                *to_element.cast::<u32>() = *from_element.as_ptr().cast();
            } else {
                copy_element(to_element, bytes, from_element);
            }
        }
    }
}

/// Gives `to` fresh memory that holds `from`.
fn allocate_copy(to: Descriptor, from: Descriptor) {
    to.shape_like(from);
    to.allocate();
    copy_elements(to, from);
}

fn assign(to: Descriptor, from: Descriptor, takes_length: bool) {
    if to.rank() == 0 && to.is_plain() && !to.type_is_free_of(Chore::Destruction) {
        report::unsupported("assigning a derived type that has allocatable components");
    }
    let takes_length = takes_length && to.category() == Category::Character;
    let has_other_shape = from.dimensions().zip(to.dimensions()).any(|(a, b)| a.extent != b.extent)
        || (takes_length && to.element_bytes() != from.element_bytes());
    if to.is_allocatable() && (to.base().is_null() || has_other_shape) {
        let old = to.base();
        let mut spare = MaybeUninit::uninit();
        // The two may be one descriptor, or describe the same memory.
        let from = from.copy_into(spare.as_mut_ptr());
        if takes_length {
            to.set_element_bytes(from.element_bytes());
        }
        allocate_copy(to, from);
        // SAFETY: a program may reallocate only what it allocated on this device.
        return unsafe { memory::free(old) };
    }
    let ((to_start, to_end), (from_start, from_end)) = (to.footprint(), from.footprint());
    if to_start >= from_end || from_start >= to_end {
        return copy_elements(to, from);
    }
    let mut spare = MaybeUninit::uninit();
    let staged = from.copy_into(spare.as_mut_ptr());
    allocate_copy(staged, from);
    copy_elements(to, staged);
    staged.deallocate();
}

/// Makes the contiguous copy that a procedure needs of its argument.
fn copy_in(temporary: Descriptor, variable: Descriptor) {
    temporary.set_element_bytes(variable.element_bytes());
    allocate_copy(temporary, variable);
}

fn copy_out(variable: Descriptor, temporary: Descriptor) {
    if let Some(variable) = variable.if_present() {
        copy_elements(variable, temporary);
    }
    temporary.deallocate();
}

/// An array constructor in progress, in a buffer that the compiler leaves to us.
#[repr(C)]
struct Constructor {
    result: Descriptor,
    len: usize,
    capacity: usize,
}

impl Constructor {
    fn new(result: Descriptor) -> Self {
        let capacity = if result.base().is_null() { 0 } else { result.len() };
        Self { result, len: 0, capacity }
    }

    fn push(&mut self, element: &[u8]) {
        let (result, bytes) = (self.result, self.result.element_bytes());
        if self.len == self.capacity {
            self.capacity = (2 * self.capacity).max(8);
            let (old, new) =
                (result.base(), memory::allocate(self.capacity * bytes, Purpose::Fortran));
            // SAFETY: the old block is null or ours, and holds `len` elements.
            unsafe {
                new.copy_from_nonoverlapping(old, self.len * bytes);
                memory::free(old);
            }
            result.set_base(new);
        }
        self.len += 1;
        result.set_bounds(0, 1, self.len as i64);
        result.pack();
        copy_element(result.element(self.len - 1), bytes, element);
    }

    fn push_all(&mut self, values: Descriptor) {
        if self.len == 0 && self.result.element_bytes() == 0 {
            self.result.set_element_bytes(values.element_bytes());
        }
        (0..values.len()).for_each(|position| self.push(values.bytes_at(position)));
    }

    fn push_scalar(&mut self, value: *const u8) {
        // SAFETY: the compiler passes one element.
        self.push(unsafe { core::slice::from_raw_parts(value, self.result.element_bytes()) });
    }
}

fortran! {
    fn Assign(to: Descriptor, from: Descriptor, _: File, _: i32) = assign(to, from, true);
    fn AssignTemporary(to: Descriptor, from: Descriptor, _: File, _: i32) = assign(to, from, true);
    fn AssignExplicitLengthCharacter(to: Descriptor, from: Descriptor, _: File, _: i32) =
        assign(to, from, false);
    fn CopyInAssign(temporary: Descriptor, variable: Descriptor, _: File, _: i32) =
        copy_in(temporary, variable);
    fn CopyOutAssign(variable: Descriptor, temporary: Descriptor, _: File, _: i32) =
        copy_out(variable, temporary);
    fn ShallowCopyDirect(to: Descriptor, from: Descriptor, _: File, _: i32) = copy_elements(to, from);

    fn InitArrayConstructorVector(
        buffer: &mut MaybeUninit<Constructor>, result: Descriptor, _: bool, _: File, _: i32
    ) = *buffer = MaybeUninit::new(Constructor::new(result));
    fn PushArrayConstructorValue(constructor: &mut Constructor, values: Descriptor) =
        constructor.push_all(values);
    fn PushArrayConstructorSimpleScalar(constructor: &mut Constructor, value: *const u8) =
        constructor.push_scalar(value);
}
