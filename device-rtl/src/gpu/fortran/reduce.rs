//! The intrinsics that reduce arrays, for integers, reals and logicals. From `-O1` on, flang expands
//! most of them itself, so these are small rather than fast.

use core::intrinsics::sqrtf64;

use super::File;
use super::descriptor::{Category, Descriptor};
use crate::gpu::debug::report;

/// A value of any integer, real or logical type.
#[derive(Clone, Copy, PartialEq, PartialOrd)]
enum Number {
    Integer(i64),
    Real(f64),
}

use Number::{Integer, Real};

impl Number {
    #[cold]
    fn at(array: Descriptor, position: usize) -> Self {
        let address = array.element(position);
        match (array.category(), array.element_bytes()) {
            (Category::Integer, _) => Integer(array.integer_at(position)),
            (Category::Logical, _) => Integer((array.integer_at(position) != 0).into()),
            // SAFETY: the element has that type.
            (Category::Real, 4) => Real(unsafe { *address.cast::<f32>() }.into()),
            // SAFETY: the element has that type.
            (Category::Real, _) => Real(unsafe { *address.cast() }),
            _ => report::unsupported("this array intrinsic, for this type and without -O,"),
        }
    }

    #[cold]
    fn store(self, array: Descriptor, position: usize) {
        let address = array.element(position);
        // SAFETY: the element has that type.
        unsafe {
            match (array.category() == Category::Real, array.element_bytes()) {
                (true, 4) => *address.cast() = self.real() as f32,
                (true, _) => *address.cast() = self.real(),
                (false, bytes) => {
                    address.copy_from(self.integer().to_le_bytes().as_ptr(), bytes.min(8))
                }
            }
        }
    }

    fn integer(self) -> i64 {
        match self {
            Integer(value) => value,
            Real(value) => value as i64,
        }
    }

    fn real(self) -> f64 {
        match self {
            Integer(value) => value as f64,
            Real(value) => value,
        }
    }

    fn plus(self, other: Self) -> Self {
        match (self, other) {
            (Integer(a), Integer(b)) => Integer(a.wrapping_add(b)),
            _ => Real(self.real() + other.real()),
        }
    }

    fn times(self, other: Self) -> Self {
        match (self, other) {
            (Integer(a), Integer(b)) => Integer(a.wrapping_mul(b)),
            _ => Real(self.real() * other.real()),
        }
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Operation {
    Sum,
    Product,
    Greatest,
    Least,
    Squares,
}

use Operation::{Greatest, Least, Product, Squares, Sum};

impl Operation {
    /// The result for no elements of `array`.
    fn identity(self, array: Descriptor) -> Number {
        let bytes = array.element_bytes();
        let huge = if bytes == 4 { f32::MAX.into() } else { f64::MAX };
        let most = i64::MAX >> (64 - 8 * bytes.clamp(1, 8));
        match (self, array.category()) {
            (Sum | Squares, _) | (Greatest, Category::Logical) => Integer(0),
            (Product, _) | (Least, Category::Logical) => Integer(1),
            (Greatest, Category::Real) => Real(-huge),
            (Least, Category::Real) => Real(huge),
            (Greatest, _) => Integer(!most),
            (Least, _) => Integer(most),
        }
    }
}

/// Some elements of an array, at equal distances in array order, and the mask that picks among them.
#[derive(Clone, Copy)]
struct Line {
    array: Descriptor,
    mask: Option<Descriptor>,
    first: usize,
    step: usize,
    len: usize,
}

impl Line {
    fn all(array: Descriptor, mask: Option<Descriptor>) -> Self {
        Self { array, mask, first: 0, step: 1, len: array.len() }
    }

    /// The result, and for an extreme its place on the line, from 1; or 0 if there is no element.
    #[cold]
    fn reduce(self, operation: Operation, prefers_last: bool) -> (Number, usize) {
        let (mut result, mut place) = (operation.identity(self.array), 0);
        for index in 0..self.len {
            let position = self.first + index * self.step;
            if self.mask.is_some_and(|mask| mask.integer_at(position) == 0) {
                continue;
            }
            let value = Number::at(self.array, position);
            let is_nan = |number: Number| number.real().is_nan();
            let wins = if operation == Greatest { value > result } else { value < result }
                || place == 0
                || (is_nan(result) && !is_nan(value))
                || (prefers_last && value == result);
            match operation {
                Sum => result = result.plus(value),
                Product => result = result.times(value),
                Squares => result = result.plus(value.times(value)),
                Greatest | Least if wins => (result, place) = (value, index + 1),
                Greatest | Least => {}
            }
        }
        (result, place)
    }
}

fn whole(operation: Operation, array: Descriptor, mask: Option<Descriptor>) -> Number {
    Line::all(array, mask).reduce(operation, false).0
}

/// Allocates `result`, and fills it with `value` of each line along `dimension`, which counts from 1.
fn along(result: Descriptor, all: Line, dimension: u32, value: impl Fn(Line) -> Number) {
    let (array, reduced) = (all.array, dimension as usize - 1);
    let others = array.dimensions().enumerate().filter(|&(index, _)| index != reduced);
    others.enumerate().for_each(|(index, (_, other))| result.set_bounds(index, 1, other.extent));
    result.allocate();
    let step =
        array.dimensions().take(reduced).map(|it| it.extent as usize).product::<usize>().max(1);
    let len = array.dimension(reduced).extent as usize;
    for position in 0..result.len() {
        let first = position % step + position / step * step * len;
        value(Line { first, step, len, ..all }).store(result, position);
    }
}

#[cold]
fn values_along(operation: Operation, result: Descriptor, all: Line, dimension: u32) {
    along(result, all, dimension, |line| line.reduce(operation, false).0);
}

#[cold]
fn places_along(operation: Operation, result: Descriptor, all: Line, dimension: u32, back: bool) {
    along(result, all, dimension, |line| Integer(line.reduce(operation, back).1 as i64));
}

/// Allocates `result`, and fills it with the subscripts of the extreme.
#[cold]
fn subscripts(operation: Operation, result: Descriptor, all: Line, back: bool) {
    result.set_bounds(0, 1, all.array.rank() as i64);
    result.allocate();
    let mut rest = all.reduce(operation, back).1.checked_sub(1);
    for (index, dimension) in all.array.dimensions().enumerate() {
        let extent = dimension.extent.max(1) as usize;
        Integer(rest.map_or(0, |rest| rest % extent + 1) as i64).store(result, index);
        rest = rest.map(|rest| rest / extent);
    }
}

/// The sum of the products of two lines of one length.
#[cold]
fn dot(left: Line, right: Line) -> Number {
    let at = |line: Line, index| Number::at(line.array, line.first + index * line.step);
    (0..left.len).fold(Integer(0), |sum, index| sum.plus(at(left, index).times(at(right, index))))
}

#[cold]
fn matmul(result: Descriptor, left: Descriptor, right: Descriptor) {
    let len = right.dimension(0).extent as usize;
    let rows = if left.rank() == 2 { left.dimension(0).extent } else { 1 };
    let columns = if right.rank() == 2 { right.dimension(1).extent } else { 1 };
    result.set_bounds(0, 1, if left.rank() == 2 { rows } else { columns });
    if result.rank() == 2 {
        result.set_bounds(1, 1, columns);
    }
    result.allocate();
    let rows = rows.max(1) as usize;
    for position in 0..result.len() {
        let row = Line { first: position % rows, step: rows, len, ..Line::all(left, None) };
        let column = Line { first: position / rows * len, len, ..Line::all(right, None) };
        dot(row, column).store(result, position);
    }
}

/// Defines the intrinsics that have an entry point for each type.
macro_rules! typed {
    ($($type:ty, $get:ident: $sum:ident $product:ident $maxval:ident $minval:ident $dot:ident
        $maxloc:ident $minloc:ident $matmul:ident;)*) => {$(
        typed!(@value $type, $get: $sum Sum, $product Product, $maxval Greatest, $minval Least);
        typed!(@place $maxloc Greatest, $minloc Least);
        fortran! {
            fn $dot(left: Descriptor, right: Descriptor, _: File, _: i32) -> $type =
                dot(Line::all(left, None), Line::all(right, None)).$get() as $type;
            fn $matmul(result: Descriptor, left: Descriptor, right: Descriptor, _: File, _: i32) =
                matmul(result, left, right);
        }
    )*};
    (@value $type:ty, $get:ident: $($name:ident $operation:ident),*) => {
        fortran! {$(
            fn $name(array: Descriptor, _: File, _: i32, _dimension: i32, mask: Descriptor) -> $type =
                whole($operation, array, mask.if_present()).$get() as $type;
        )*}
    };
    (@place $($name:ident $operation:ident),*) => {
        fortran! {$(
            fn $name(
                result: Descriptor, array: Descriptor, _: i32, _: File, _: i32, mask: Descriptor, back: bool
            ) = subscripts($operation, result, Line::all(array, mask.if_present()), back);
        )*}
    };
}

typed! {
    i32, integer: SumInteger4 ProductInteger4 MaxvalInteger4 MinvalInteger4 DotProductInteger4
        MaxlocInteger4 MinlocInteger4 MatmulInteger4Integer4;
    i64, integer: SumInteger8 ProductInteger8 MaxvalInteger8 MinvalInteger8 DotProductInteger8
        MaxlocInteger8 MinlocInteger8 MatmulInteger8Integer8;
    f32, real: SumReal4 ProductReal4 MaxvalReal4 MinvalReal4 DotProductReal4
        MaxlocReal4 MinlocReal4 MatmulReal4Real4;
    f64, real: SumReal8 ProductReal8 MaxvalReal8 MinvalReal8 DotProductReal8
        MaxlocReal8 MinlocReal8 MatmulReal8Real8;
}

/// Defines the intrinsics with `DIM=`, whose entry points serve every type.
macro_rules! with_dimension {
    (values $($name:ident $operation:ident),*) => {
        fortran! {$(
            fn $name(
                result: Descriptor, array: Descriptor, dimension: u32, _: File, _: i32, mask: Descriptor
            ) = values_along($operation, result, Line::all(array, mask.if_present()), dimension);
        )*}
    };
    (places $($name:ident $operation:ident),*) => {
        fortran! {$(
            fn $name(
                result: Descriptor, array: Descriptor, _: i32, dimension: u32, _: File, _: i32,
                mask: Descriptor, back: bool
            ) = places_along($operation, result, Line::all(array, mask.if_present()), dimension, back);
        )*}
    };
}

with_dimension!(values SumDim Sum, ProductDim Product, MaxvalDim Greatest, MinvalDim Least);
with_dimension!(places MaxlocDim Greatest, MinlocDim Least);

fortran! {
    fn All(array: Descriptor, _: File, _: i32, _: i32) -> bool = whole(Least, array, None).integer() != 0;
    fn Any(array: Descriptor, _: File, _: i32, _: i32) -> bool = whole(Greatest, array, None).integer() != 0;
    fn Count(array: Descriptor, _: File, _: i32, _: i32) -> i64 = whole(Sum, array, None).integer();
    fn AllDim(result: Descriptor, array: Descriptor, dimension: u32, _: File, _: i32) =
        values_along(Least, result, Line::all(array, None), dimension);
    fn AnyDim(result: Descriptor, array: Descriptor, dimension: u32, _: File, _: i32) =
        values_along(Greatest, result, Line::all(array, None), dimension);
    fn CountDim(result: Descriptor, array: Descriptor, dimension: u32, _: i32, _: File, _: i32) =
        values_along(Sum, result, Line::all(array, None), dimension);
    fn Norm2_4(array: Descriptor, _: File, _: i32, _: i32) -> f32 =
        sqrtf64(whole(Squares, array, None).real()) as f32;
    fn Norm2_8(array: Descriptor, _: File, _: i32, _: i32) -> f64 =
        sqrtf64(whole(Squares, array, None).real());
}
