//! `ALLOCATE` and `DEALLOCATE` where flang does not expand them itself, and inquiries about arrays.

use super::File;
use super::assign::copy_elements;
use super::descriptor::{Chore, Descriptor};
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
    initialise(array);
    allocate(array, has_status)
}

fn allocate_from(array: Descriptor, source: Descriptor, has_status: bool) -> i32 {
    let status = allocate(array, has_status);
    if status == status::OK {
        copy_elements(array, source);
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

fn initialise(variable: Descriptor) {
    if !variable.type_is_free_of(Chore::Initialisation) {
        report::unsupported("default initialisation of this derived-type variable");
    }
}

fn destroy(variable: Descriptor) {
    if !variable.type_is_free_of(Chore::Destruction) {
        report::unsupported("a derived type with allocatable components or a finaliser");
    }
}

fn is_associated_with(pointer: Descriptor, target: Descriptor) -> bool {
    let Some(target) = target.if_present() else { return !pointer.base().is_null() };
    let mut pairs = pointer.dimensions().zip(target.dimensions());
    !pointer.base().is_null()
        && pointer.base() == target.base()
        && target.len() > 0
        && pairs.all(|(a, b)| {
            a.extent == b.extent && (a.extent == 1 || a.stride_bytes == b.stride_bytes)
        })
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
    fn PointerIsAssociatedWith(pointer: Descriptor, target: Descriptor) -> bool =
        is_associated_with(pointer, target);

    fn Initialize(variable: Descriptor, _: File, _: i32) = initialise(variable);
    fn Destroy(variable: Descriptor) = destroy(variable);
    fn DestroyWithoutFinalization(variable: Descriptor) = destroy(variable);

    fn IsContiguous(array: Descriptor) -> bool = array.is_contiguous();
    fn Size(array: Descriptor, _: File, _: i32) -> usize = array.len();
    fn SizeDim(array: Descriptor, dimension: u32, _: File, _: i32) -> i64 =
        array.dimension(dimension as usize - 1).extent;
    fn LboundDim(array: Descriptor, dimension: u32, _: File, _: i32) -> i64 =
        array.dimension(dimension as usize - 1).lower;
}
