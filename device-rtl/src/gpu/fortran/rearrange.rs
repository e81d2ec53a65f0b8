//! The intrinsics that make a new array from the elements of others, for any type.
//!
//! The compiler gives each `result` its type and rank, and frees its memory.

use super::descriptor::{Category, Descriptor};
use super::types::DerivedType;
use super::{File, components, copy_bytes};
use crate::gpu::debug::report;

/// Allocates `result`, whose bounds are set, for elements like those of `source`. `origin` gives the
/// array and position that each comes from, in order; or none, for zero or blanks.
#[inline(always)]
fn gather(
    result: Descriptor,
    source: Descriptor,
    mut origin: impl FnMut(usize) -> Option<(Descriptor, usize)>,
) {
    result.set_element_bytes(source.element_bytes());
    result.allocate();
    let filler = if result.category() == Category::Character { b' ' } else { 0 };
    for position in 0..result.len() {
        match origin(position) {
            Some((array, at)) => result.set_element(position, array.bytes_at(at)),
            // SAFETY: the element is that large.
            None => unsafe { result.element(position).write_bytes(filler, result.element_bytes()) },
        }
    }
    components::duplicate(DerivedType::of(result), result);
}

fn set_extents(result: Descriptor, extent: impl Fn(usize) -> usize) {
    (0..result.rank()).for_each(|index| result.set_bounds(index, 1, extent(index) as i64));
}

fn reshape(
    result: Descriptor,
    source: Descriptor,
    shape: Descriptor,
    pad: Descriptor,
    order: Descriptor,
) {
    set_extents(result, |index| shape.integer_at(index) as usize);
    let (len, pad) = (source.len(), pad.if_present().filter(|pad| pad.len() > 0));
    gather(result, source, |position| {
        let at = order.if_present().map_or(position, |order| {
            let slowest_first =
                (0..result.rank()).rev().map(|index| order.integer_at(index) as usize - 1);
            slowest_first
                .fold(0, |at, index| at * result.extent(index) + result.subscript(position, index))
        });
        Some(match pad {
            _ if at < len => (source, at),
            Some(pad) => (pad, (at - len) % pad.len()),
            None => report::stop("RESHAPE has too few elements for its shape, and no PAD"),
        })
    });
}

fn transpose(result: Descriptor, matrix: Descriptor) {
    set_extents(result, |index| matrix.extent(1 - index));
    gather(result, matrix, |position| {
        let (row, column) = (result.subscript(position, 0), result.subscript(position, 1));
        Some((matrix, column + row * matrix.extent(0)))
    });
}

/// Which of the lines along the dimension `index` holds the element at `position`.
fn line_of(array: Descriptor, position: usize, index: usize) -> usize {
    let step = array.step(index);
    position % step + position / step / array.extent(index).max(1) * step
}

fn spread(result: Descriptor, source: Descriptor, added: usize, copies: i64) {
    set_extents(result, |index| {
        if index == added {
            copies as usize
        } else {
            source.extent(index - usize::from(index > added))
        }
    });
    gather(result, source, |position| Some((source, line_of(result, position, added))));
}

/// What a shift brings in at the end of a line.
#[derive(Clone, Copy)]
enum Boundary {
    OtherEnd,
    /// An optional argument, with a value for each line.
    Given(Descriptor),
}

/// `distance` gives the shift of each line along the dimension `index`.
#[inline(always)]
fn shift(
    result: Descriptor,
    source: Descriptor,
    index: usize,
    boundary: Boundary,
    distance: impl Fn(usize) -> i64,
) {
    set_extents(result, |index| source.extent(index));
    let (len, step) = (source.extent(index) as i64, source.step(index));
    gather(result, source, |position| {
        let (line, here) = (line_of(source, position, index), source.subscript(position, index));
        let there = distance(line).saturating_add(here as i64);
        let there = match boundary {
            _ if (0..len).contains(&there) => there,
            Boundary::OtherEnd => there.rem_euclid(len),
            Boundary::Given(values) => return values.if_present().map(|values| (values, line)),
        };
        Some((source, position - here * step + there as usize * step))
    });
}

fn pack(result: Descriptor, source: Descriptor, mask: Descriptor, vector: Descriptor) {
    let picked = || (0..source.len()).filter(|&position| mask.integer_at(position) != 0);
    set_extents(result, |_| vector.if_present().map_or_else(|| picked().count(), Descriptor::len));
    let mut picked = picked();
    gather(result, source, |position| {
        Some(picked.next().map_or((vector, position), |at| (source, at)))
    });
}

fn unpack(result: Descriptor, vector: Descriptor, mask: Descriptor, field: Descriptor) {
    set_extents(result, |index| mask.extent(index));
    let mut unused = 0..vector.len();
    gather(result, field, |position| match mask.integer_at(position) {
        0 => Some((field, position)),
        _ => match unused.next() {
            None => report::stop("UNPACK has more true elements in its mask than in its vector"),
            next => next.map(|at| (vector, at)),
        },
    });
}

/// An array result has `len` elements, or else as few as hold all of the source.
#[cold]
fn transfer(result: Descriptor, source: Descriptor, mold: Descriptor, len: Option<i64>) {
    let (bytes, each) = (mold.element_bytes(), source.element_bytes());
    result.set_element_bytes(bytes);
    set_extents(result, |_| {
        len.map_or(source.total_bytes().div_ceil(bytes.max(1)), |len| len as usize)
    });
    result.allocate();
    let room = result.total_bytes();
    for position in (0..source.len()).take_while(|position| position * each < room) {
        let done = position * each;
        // SAFETY: the result is one run of `room` bytes, and the element has `each`.
        unsafe {
            copy_bytes(result.base().add(done), source.element(position), each.min(room - done))
        };
    }
}

fortran! {
    fn Reshape(
        result: Descriptor, source: Descriptor, shape: Descriptor, pad: Descriptor, order: Descriptor,
        _: File, _: i32
    ) = reshape(result, source, shape, pad, order);
    fn Transpose(result: Descriptor, matrix: Descriptor, _: File, _: i32) = transpose(result, matrix);
    fn Spread(result: Descriptor, source: Descriptor, dimension: u32, copies: i64, _: File, _: i32) =
        spread(result, source, dimension as usize - 1, copies);

    fn Cshift(result: Descriptor, source: Descriptor, by: Descriptor, dimension: u32, _: File, _: i32) =
        shift(result, source, dimension as usize - 1, Boundary::OtherEnd, |line| by.integer_at(line));
    fn CshiftVector(result: Descriptor, source: Descriptor, by: i64, _: File, _: i32) =
        shift(result, source, 0, Boundary::OtherEnd, |_| by);
    fn Eoshift(
        result: Descriptor, source: Descriptor, by: Descriptor, boundary: Descriptor, dimension: u32,
        _: File, _: i32
    ) = shift(result, source, dimension as usize - 1, Boundary::Given(boundary), |line| by.integer_at(line));
    fn EoshiftVector(result: Descriptor, source: Descriptor, by: i64, boundary: Descriptor, _: File, _: i32) =
        shift(result, source, 0, Boundary::Given(boundary), |_| by);

    fn Pack(result: Descriptor, source: Descriptor, mask: Descriptor, vector: Descriptor, _: File, _: i32) =
        pack(result, source, mask, vector);
    fn Unpack(result: Descriptor, vector: Descriptor, mask: Descriptor, field: Descriptor, _: File, _: i32) =
        unpack(result, vector, mask, field);

    fn Transfer(result: Descriptor, source: Descriptor, mold: Descriptor, _: File, _: i32) =
        transfer(result, source, mold, None);
    fn TransferSize(result: Descriptor, source: Descriptor, mold: Descriptor, _: File, _: i32, len: i64) =
        transfer(result, source, mold, Some(len));
}
