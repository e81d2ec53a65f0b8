//! `ALLOCATE` and `DEALLOCATE` where flang does not expand them itself, and the start and end of a
//! variable of derived type.

use super::descriptor::Descriptor;
use super::types::DerivedType;
use super::{File, components};
use crate::gpu::Opaque;
use crate::gpu::debug::report;

/// The values of `STAT=`.
mod status {
    pub const OK: i32 = 0;
    pub const NOT_ALLOCATED: i32 = 11;
    pub const ALREADY_ALLOCATED: i32 = 12;
    pub const NO_MEMORY: i32 = 19;
}

fn refuse(has_status: bool, status: i32, reason: &str) -> i32 {
    if has_status { status } else { report::stop(reason) }
}

fn allocate(array: Descriptor, has_status: bool) -> i32 {
    if array.is_allocatable() && !array.base().is_null() {
        return refuse(has_status, status::ALREADY_ALLOCATED, "ALLOCATE of an allocated variable");
    }
    if !has_status {
        array.allocate();
    } else if !array.try_allocate() {
        return status::NO_MEMORY;
    }
    status::OK
}

fn allocate_initialised(array: Descriptor, has_status: bool) -> i32 {
    let status = allocate(array, has_status);
    if status == status::OK {
        components::initialise(DerivedType::of(array), array);
    }
    status
}

fn allocate_from(array: Descriptor, source: Descriptor, has_status: bool) -> i32 {
    let status = allocate(array, has_status);
    if status == status::OK {
        array.copy_elements(source);
        components::duplicate(DerivedType::of_stored(source, array), array);
    }
    status
}

fn deallocate(array: Descriptor, has_status: bool) -> i32 {
    if array.base().is_null() {
        return refuse(has_status, status::NOT_ALLOCATED, "DEALLOCATE of an unallocated variable");
    }
    destroy(array);
    array.deallocate();
    status::OK
}

fn apply_mold(array: Descriptor, mold: Descriptor) {
    array.set_element_bytes(mold.element_bytes());
    array.shape_like(mold);
}

fn destroy(variable: Descriptor) {
    let of = DerivedType::of(variable);
    components::refuse_finaliser(of);
    components::release(of, variable);
}

fn move_allocation(to: Descriptor, from: Descriptor) -> i32 {
    if !to.base().is_null() {
        destroy(to);
        to.deallocate();
    }
    to.take_from(from);
    status::OK
}

fortran! {
    fn AllocatableSetBounds(array: Descriptor, index: u32, lower: i64, upper: i64) =
        if array.base().is_null() { array.set_bounds(index as usize, lower, upper - lower + 1) };
    fn AllocatableApplyMold(array: Descriptor, mold: Descriptor, _rank: i32) =
        if array.base().is_null() { apply_mold(array, mold) };
    fn AllocatableAllocate(
        array: Descriptor, _: Opaque, has_status: bool, _: Opaque, _: File, _: i32, _: Opaque
    ) -> i32 = allocate_initialised(array, has_status);
    fn AllocatableAllocateSource(
        array: Descriptor, source: Descriptor, has_status: bool, _: Opaque, _: File, _: i32
    ) -> i32 = allocate_from(array, source, has_status);
    fn AllocatableDeallocate(array: Descriptor, has_status: bool, _: Opaque, _: File, _: i32) -> i32 =
        deallocate(array, has_status);
    fn AllocatableInitCharacterForAllocate(array: Descriptor, length: i64, kind: u32, _rank: i32, _: i32) =
        if array.base().is_null() { array.set_element_bytes(length.max(0) as usize * kind as usize) };
    fn MoveAlloc(to: Descriptor, from: Descriptor, _: Opaque, _: bool, _: Opaque, _: File, _: i32) -> i32 =
        move_allocation(to, from);

    fn PointerSetBounds(array: Descriptor, index: u32, lower: i64, upper: i64) =
        array.set_bounds(index as usize, lower, upper - lower + 1);
    fn PointerApplyMold(array: Descriptor, mold: Descriptor, _rank: i32) = apply_mold(array, mold);
    fn PointerAllocate(
        array: Descriptor, has_status: bool, _: Opaque, _: File, _: i32, _: Opaque
    ) -> i32 = allocate_initialised(array, has_status);
    fn PointerAllocateSource(
        array: Descriptor, source: Descriptor, has_status: bool, _: Opaque, _: File, _: i32
    ) -> i32 = allocate_from(array, source, has_status);
    fn PointerDeallocate(array: Descriptor, has_status: bool, _: Opaque, _: File, _: i32) -> i32 =
        deallocate(array, has_status);

    fn Initialize(variable: Descriptor, _: File, _: i32) =
        components::initialise(DerivedType::of(variable), variable);
    fn InitializeClone(clone: Descriptor, original: Descriptor, _: File, _: i32) =
        components::allocate_like(DerivedType::of(clone), clone, original);
    fn Destroy(variable: Descriptor) = destroy(variable);
    fn DestroyWithoutFinalization(variable: Descriptor) =
        components::release(DerivedType::of(variable), variable);
}
