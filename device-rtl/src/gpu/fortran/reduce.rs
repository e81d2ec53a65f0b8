//! The intrinsics that reduce or search arrays. From `-O1` on, flang expands most of them itself, so
//! these are small rather than fast.

use super::descriptor::{Category, Descriptor};
use super::number::Line;
use super::number::Number::{self, Integer, Real};
use super::{File, character};
use crate::portable::complex::Complex;

#[derive(Clone, Copy, PartialEq, Eq)]
enum Operation {
    Sum,
    Product,
    Greatest,
    Least,
    Norm,
    And,
    Or,
    Xor,
}

use Operation::{And, Greatest, Least, Norm, Or, Product, Sum, Xor};

impl Operation {
    /// The result for no elements of `array`.
    fn identity(self, array: Descriptor) -> Number {
        let bytes = array.element_bytes();
        let huge = if bytes == 4 { f32::MAX.into() } else { f64::MAX };
        let most = i64::MAX >> (64 - 8 * bytes.clamp(1, 8));
        match (self, array.category()) {
            (Sum | Norm | Or | Xor, _) => Integer(0),
            (Product, _) => Integer(1),
            (And, _) => Integer(-1),
            (Greatest, Category::Real) => Real(-huge),
            (Least, Category::Real) => Real(huge),
            (Greatest, _) => Integer(!most),
            (Least, _) => Integer(most),
        }
    }

    /// The result, and for an extreme its place on the line, from 1; or 0 if there is no element.
    #[cold]
    fn apply(self, line: Line, prefers_last: bool) -> (Number, usize) {
        let (mut result, mut winner) = (self.identity(line.array), 0);
        for (place, position) in line.picked() {
            let value = Number::at(line.array, position);
            let is_nan = |number: Number| number.real().is_nan();
            let is_beyond = if self == Greatest { value > result } else { value < result };
            let wins = is_beyond
                || winner == 0
                || (is_nan(result) && !is_nan(value))
                || (prefers_last && value == result);
            result = match self {
                Sum => result.plus(value),
                Product => result.times(value),
                Norm => Real(Complex::new(result.real(), value.real()).abs()),
                And => Integer(result.integer() & value.integer()),
                Or => Integer(result.integer() | value.integer()),
                Xor => Integer(result.integer() ^ value.integer()),
                Greatest | Least if wins => {
                    winner = place;
                    value
                }
                Greatest | Least => result,
            };
        }
        (result, winner)
    }

    fn value(self, line: Line) -> Number {
        self.apply(line, false).0
    }
}

/// Which element of a line is wanted.
#[derive(Clone, Copy)]
enum Search {
    Extreme(Operation),
    Equal(Descriptor),
}

impl Search {
    /// Its place on the line, from 1; or 0 if there is none.
    #[cold]
    fn place(self, line: Line, back: bool) -> usize {
        let wanted = match self {
            Self::Extreme(operation) => return operation.apply(line, back).1,
            Self::Equal(wanted) => wanted,
        };
        let mut found = line.picked().filter(|&(_, position)| match wanted.category() {
            Category::Character => {
                character::compare(line.array.bytes_at(position), wanted.bytes_at(0)) == 0
            }
            _ => Number::at(line.array, position).equals(Number::at(wanted, 0)),
        });
        if back { found.last() } else { found.next() }.map_or(0, |(place, _)| place)
    }
}

/// Allocates `result`, and fills it with `value` of each line along `dimension`, which counts from 1.
fn along(result: Descriptor, all: Line, dimension: u32, value: impl Fn(Line) -> Number) {
    let reduced = dimension as usize - 1;
    for index in 0..result.rank() {
        result.set_bounds(index, 1, all.array.extent(index + usize::from(index >= reduced)) as i64);
    }
    result.allocate();
    (0..result.len()).for_each(|number| value(all.along(reduced, number)).store(result, number));
}

#[cold]
fn values_along(operation: Operation, result: Descriptor, all: Line, dimension: u32) {
    along(result, all, dimension, |line| operation.value(line));
}

#[cold]
fn places_along(search: Search, result: Descriptor, all: Line, dimension: u32, back: bool) {
    along(result, all, dimension, |line| Integer(search.place(line, back) as i64));
}

/// Allocates `result`, and fills it with the subscripts of the wanted element.
#[cold]
fn subscripts(search: Search, result: Descriptor, all: Line, back: bool) {
    result.set_bounds(0, 1, all.array.rank() as i64);
    result.allocate();
    let position = search.place(all, back).checked_sub(1);
    for index in 0..all.array.rank() {
        let subscript = position.map_or(0, |position| all.array.subscript(position, index) + 1);
        Integer(subscript as i64).store(result, index);
    }
}

/// Defines the intrinsics that give one number, and so have an entry point for each type.
macro_rules! values {
    ($($type:ty, $get:ident: $($name:ident $operation:ident),*;)*) => {
        fortran! {$($(
            fn $name(array: Descriptor, _: File, _: i32, _dimension: i32, mask: Descriptor) -> $type =
                $operation.value(Line::masked(array, mask)).$get() as $type;
        )*)*}
    };
}

values! {
    i8, integer: SumInteger1 Sum, MaxvalInteger1 Greatest, MinvalInteger1 Least;
    i16, integer: SumInteger2 Sum, MaxvalInteger2 Greatest, MinvalInteger2 Least;
    i32, integer: SumInteger4 Sum, ProductInteger4 Product, MaxvalInteger4 Greatest, MinvalInteger4 Least,
        IAll4 And, IAny4 Or, IParity4 Xor;
    i64, integer: SumInteger8 Sum, ProductInteger8 Product, MaxvalInteger8 Greatest, MinvalInteger8 Least,
        IAll8 And, IAny8 Or, IParity8 Xor;
    f32, real: SumReal4 Sum, ProductReal4 Product, MaxvalReal4 Greatest, MinvalReal4 Least;
    f64, real: SumReal8 Sum, ProductReal8 Product, MaxvalReal8 Greatest, MinvalReal8 Least;
}

/// Defines an entry point of one signature for each operation.
macro_rules! family {
    ($($name:ident $operation:ident),*: complex $type:ty, $get:ident) => {
        fortran! {$(
            fn $name(result: &mut [$type; 2], array: Descriptor, _: File, _: i32, _: i32, mask: Descriptor) =
                *result = $operation.value(Line::masked(array, mask)).$get();
        )*}
    };
    ($($name:ident $operation:ident),*: unmasked $type:ty, $get:ident) => {
        fortran! {$(
            fn $name(array: Descriptor, _: File, _: i32, _dimension: i32) -> $type =
                $operation.value(Line::all(array)).$get() as $type;
        )*}
    };
    ($($name:ident $operation:ident),*: values along) => {
        fortran! {$(
            fn $name(
                result: Descriptor, array: Descriptor, dimension: u32, _: File, _: i32, mask: Descriptor
            ) = values_along($operation, result, Line::masked(array, mask), dimension);
        )*}
    };
    ($($name:ident $operation:ident),*: along unmasked) => {
        fortran! {$(
            fn $name(result: Descriptor, array: Descriptor, dimension: u32, _: File, _: i32) =
                values_along($operation, result, Line::all(array), dimension);
        )*}
    };
    ($($name:ident $operation:ident),*: subscripts) => {
        fortran! {$(
            fn $name(
                result: Descriptor, array: Descriptor, _: i32, _: File, _: i32, mask: Descriptor, back: bool
            ) = subscripts(Search::Extreme($operation), result, Line::masked(array, mask), back);
        )*}
    };
    ($($name:ident $operation:ident),*: places along) => {
        fortran! {$(
            fn $name(
                result: Descriptor, array: Descriptor, _: i32, dimension: u32, _: File, _: i32,
                mask: Descriptor, back: bool
            ) = places_along(Search::Extreme($operation), result, Line::masked(array, mask), dimension, back);
        )*}
    };
}

family!(CppSumComplex4 Sum, CppProductComplex4 Product: complex f32, single_parts);
family!(CppSumComplex8 Sum, CppProductComplex8 Product: complex f64, double_parts);
family!(All And, Any Or, Parity Xor: unmasked bool, truth);
family!(Count Sum: unmasked i64, integer);
family!(Norm2_4 Norm: unmasked f32, real);
family!(Norm2_8 Norm: unmasked f64, real);
family! {
    SumDim Sum, ProductDim Product, MaxvalDim Greatest, MinvalDim Least, IAllDim And, IAnyDim Or,
    IParityDim Xor: values along
}
family!(AllDim And, AnyDim Or, ParityDim Xor, Norm2Dim Norm: along unmasked);
family! {
    MaxlocInteger4 Greatest, MaxlocInteger8 Greatest, MaxlocReal4 Greatest, MaxlocReal8 Greatest,
    MinlocInteger4 Least, MinlocInteger8 Least, MinlocReal4 Least, MinlocReal8 Least: subscripts
}
family!(MaxlocDim Greatest, MinlocDim Least: places along);

fortran! {
    fn CountDim(result: Descriptor, array: Descriptor, dimension: u32, _: i32, _: File, _: i32) =
        values_along(Sum, result, Line::all(array), dimension);
    fn Findloc(
        result: Descriptor, array: Descriptor, wanted: Descriptor, _: i32, _: File, _: i32,
        mask: Descriptor, back: bool
    ) = subscripts(Search::Equal(wanted), result, Line::masked(array, mask), back);
    fn FindlocDim(
        result: Descriptor, array: Descriptor, wanted: Descriptor, _: i32, dimension: u32, _: File,
        _: i32, mask: Descriptor, back: bool
    ) = places_along(Search::Equal(wanted), result, Line::masked(array, mask), dimension, back);
}
