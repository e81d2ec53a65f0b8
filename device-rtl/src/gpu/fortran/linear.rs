//! `DOT_PRODUCT` and `MATMUL`.

use super::File;
use super::descriptor::Descriptor;
use super::number::{Line, Number};

/// The sum of the products of two lines of one length.
#[cold]
fn dot(left: Line, right: Line, conjugates_left: bool) -> Number {
    let left = left.values().map(|value| if conjugates_left { value.conjugate() } else { value });
    left.zip(right.values()).fold(Number::Integer(0), |sum, (a, b)| sum.plus(a.times(b)))
}

#[cold]
fn dot_product(left: Descriptor, right: Descriptor) -> Number {
    dot(Line::all(left), Line::all(right), true)
}

#[cold]
fn matmul(result: Descriptor, left: Descriptor, right: Descriptor) {
    let rows = if left.rank() == 2 { left.extent(0) } else { 1 };
    let columns = if right.rank() == 2 { right.extent(1) } else { 1 };
    result.set_bounds(0, 1, if left.rank() == 2 { rows } else { columns } as i64);
    if result.rank() == 2 {
        result.set_bounds(1, 1, columns as i64);
    }
    result.allocate();
    for position in 0..result.len() {
        let row = Line::all(left).along(left.rank() - 1, position % rows.max(1));
        let column = Line::all(right).along(0, position / rows.max(1));
        dot(row, column, false).store(result, position);
    }
}

macro_rules! dot_products {
    ($($name:ident $get:ident $type:ty),*) => {
        fortran! {$(
            fn $name(left: Descriptor, right: Descriptor, _: File, _: i32) -> $type =
                dot_product(left, right).$get() as $type;
        )*}
    };
}

dot_products! {
    DotProductInteger4 integer i32, DotProductInteger8 integer i64, DotProductReal4 real f32,
    DotProductReal8 real f64, DotProductLogical truth bool
}

fortran! {
    fn CppDotProductComplex4(result: &mut [f32; 2], left: Descriptor, right: Descriptor, _: File, _: i32) =
        *result = dot_product(left, right).single_parts();
    fn CppDotProductComplex8(result: &mut [f64; 2], left: Descriptor, right: Descriptor, _: File, _: i32) =
        *result = dot_product(left, right).double_parts();
}

macro_rules! matmuls {
    ($($name:ident)*) => {
        fortran! {$(
            fn $name(result: Descriptor, left: Descriptor, right: Descriptor, _: File, _: i32) =
                matmul(result, left, right);
        )*}
    };
}

matmuls! {
    MatmulInteger4Integer4 MatmulInteger8Integer8 MatmulLogical4Logical4
    MatmulReal4Real4 MatmulReal8Real8 MatmulReal4Real8 MatmulReal8Real4
    MatmulInteger4Real4 MatmulReal4Integer4 MatmulInteger4Real8 MatmulReal8Integer4
    MatmulComplex4Complex4 MatmulComplex4Real4 MatmulReal4Complex4
    MatmulComplex8Complex8 MatmulComplex8Real8 MatmulReal8Complex8
}
