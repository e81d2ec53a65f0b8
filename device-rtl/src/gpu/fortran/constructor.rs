//! Array constructors whose length is not known in advance.

use core::mem::MaybeUninit;

use super::descriptor::Descriptor;
use super::types::DerivedType;
use super::{File, characters, components, regrow};

/// One in progress, in a buffer that the compiler leaves to us.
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

    #[cold]
    fn push(&mut self, element: &[u8]) {
        let (result, bytes) = (self.result, self.result.element_bytes());
        if self.len == self.capacity {
            self.capacity = (2 * self.capacity).max(8);
            // SAFETY: the result has no memory, or a block of the heap with `len` elements.
            result.set_base(unsafe {
                regrow(result.base(), self.len * bytes, self.capacity * bytes)
            });
        }
        self.len += 1;
        result.set_bounds(0, 1, self.len as i64);
        result.pack();
        result.set_element(self.len - 1, element);
    }

    fn push_all(&mut self, values: Descriptor) {
        let first = self.len;
        if first == 0 && self.result.element_bytes() == 0 {
            self.result.set_element_bytes(values.element_bytes());
        }
        (0..values.len()).for_each(|position| self.push(values.bytes_at(position)));
        let mut spare = MaybeUninit::uninit();
        let added = self.result.copy_into(&mut spare);
        added.set_base(self.result.element(first));
        added.set_bounds(0, 1, (self.len - first) as i64);
        added.pack();
        components::duplicate(DerivedType::of(values), added);
    }
}

fortran! {
    fn InitArrayConstructorVector(
        buffer: &mut MaybeUninit<Constructor>, result: Descriptor, _: bool, _: File, _: i32
    ) = *buffer = MaybeUninit::new(Constructor::new(result));
    fn PushArrayConstructorValue(constructor: &mut Constructor, values: Descriptor) =
        constructor.push_all(values);
    fn PushArrayConstructorSimpleScalar(constructor: &mut Constructor, value: *const u8) =
        constructor.push(characters(value, constructor.result.element_bytes()));
}
