//! Questions about arrays and pointers that flang does not answer itself.

use super::File;
use super::descriptor::Descriptor;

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

/// That of an empty dimension is 1.
fn lower_bound(array: Descriptor, index: usize) -> i64 {
    if array.extent(index) == 0 { 1 } else { array.dimension(index).lower }
}

fortran! {
    fn PointerIsAssociatedWith(pointer: Descriptor, target: Descriptor) -> bool =
        is_associated_with(pointer, target);
    fn IsContiguous(array: Descriptor) -> bool = array.is_contiguous();
    fn Size(array: Descriptor, _: File, _: i32) -> usize = array.len();
    fn SizeDim(array: Descriptor, dimension: u32, _: File, _: i32) -> usize =
        array.extent(dimension as usize - 1);
    fn LboundDim(array: Descriptor, dimension: u32, _: File, _: i32) -> i64 =
        lower_bound(array, dimension as usize - 1);
}
