//! A value of any numeric or logical type, and the lines of arrays that hold them.

use super::descriptor::{Category, Descriptor};
use crate::gpu::debug::report;
use crate::portable::complex::Complex;

#[derive(Clone, Copy, PartialEq, PartialOrd)]
pub enum Number {
    Integer(i64),
    Real(f64),
    Pair(f64, f64),
}

use Number::{Integer, Pair, Real};

impl Number {
    #[cold]
    pub fn at(array: Descriptor, position: usize) -> Self {
        let address = array.element(position);
        // SAFETY: each arm reads the parts of an element, with their type.
        let part = |index, bytes| unsafe {
            if bytes == 4 {
                (*address.cast::<f32>().add(index)).into()
            } else {
                *address.cast::<f64>().add(index)
            }
        };
        match (array.category(), array.element_bytes()) {
            (Category::Integer, _) => Integer(array.integer_at(position)),
            (Category::Logical, _) => Integer((array.integer_at(position) != 0).into()),
            (Category::Real, bytes) => Real(part(0, bytes)),
            (Category::Complex, bytes) => Pair(part(0, bytes / 2), part(1, bytes / 2)),
            _ => report::unsupported("this array intrinsic, for this type,"),
        }
    }

    #[cold]
    pub fn store(self, array: Descriptor, position: usize) {
        let (address, Complex { re, im }) = (array.element(position), self.complex());
        // SAFETY: each arm writes the element with its type.
        unsafe {
            match (array.category(), array.element_bytes()) {
                (Category::Real, 4) => *address.cast() = re as f32,
                (Category::Real, _) => *address.cast() = re,
                (Category::Complex, 8) => *address.cast() = [re as f32, im as f32],
                (Category::Complex, _) => *address.cast() = [re, im],
                (category, bytes) => {
                    let value = if category == Category::Logical {
                        self.truth().into()
                    } else {
                        self.integer()
                    };
                    address.copy_from(value.to_le_bytes().as_ptr(), bytes.min(8));
                }
            }
        }
    }

    pub fn truth(self) -> bool {
        self.integer() != 0
    }

    pub fn integer(self) -> i64 {
        if let Integer(value) = self { value } else { self.real() as i64 }
    }

    pub fn real(self) -> f64 {
        self.complex().re
    }

    pub fn complex(self) -> Complex {
        match self {
            Integer(value) => Complex::new(value as f64, 0.0),
            Real(value) => Complex::new(value, 0.0),
            Pair(re, im) => Complex::new(re, im),
        }
    }

    pub fn single_parts(self) -> [f32; 2] {
        self.double_parts().map(|part| part as f32)
    }

    pub fn double_parts(self) -> [f64; 2] {
        let Complex { re, im } = self.complex();
        [re, im]
    }

    pub fn conjugate(self) -> Self {
        if let Pair(re, im) = self { Pair(re, -im) } else { self }
    }

    /// Fortran's `==`, which converts between types.
    pub fn equals(self, other: Self) -> bool {
        if let (Integer(a), Integer(b)) = (self, other) {
            a == b
        } else {
            self.complex() == other.complex()
        }
    }

    #[cold]
    pub fn plus(self, other: Self) -> Self {
        let (a, b) = (self.complex(), other.complex());
        match (self, other) {
            (Integer(a), Integer(b)) => Integer(a.wrapping_add(b)),
            (Pair(..), _) | (_, Pair(..)) => Pair(a.re + b.re, a.im + b.im),
            _ => Real(a.re + b.re),
        }
    }

    #[cold]
    pub fn times(self, other: Self) -> Self {
        let (a, b) = (self.complex(), other.complex());
        match (self, other) {
            (Integer(a), Integer(b)) => Integer(a.wrapping_mul(b)),
            (Pair(..), _) | (_, Pair(..)) => {
                let Complex { re, im } = a * b;
                Pair(re, im)
            }
            _ => Real(a.re * b.re),
        }
    }
}

/// Some elements of an array, at equal distances in array order, and the mask that picks among them.
#[derive(Clone, Copy)]
pub struct Line {
    pub array: Descriptor,
    mask: Option<Descriptor>,
    first: usize,
    step: usize,
    len: usize,
}

impl Line {
    pub fn all(array: Descriptor) -> Self {
        Self { array, mask: None, first: 0, step: 1, len: array.len() }
    }

    /// `mask` is an optional argument.
    pub fn masked(array: Descriptor, mask: Descriptor) -> Self {
        Self { mask: mask.if_present(), ..Self::all(array) }
    }

    /// Of the whole array's lines along the dimension `index`, the one with this `number`.
    #[cold]
    pub fn along(self, index: usize, number: usize) -> Self {
        let (step, len) = (self.array.step(index), self.array.extent(index));
        Self { first: number % step + number / step * step * len, step, len, ..self }
    }

    /// The place on the line, from 1, and the position in the array of each element that is picked.
    pub fn picked(self) -> impl Iterator<Item = (usize, usize)> {
        let all = (0..self.len).map(move |index| (index + 1, self.first + index * self.step));
        all.filter(move |&(_, position)| {
            self.mask.is_none_or(|mask| mask.integer_at(position) != 0)
        })
    }

    pub fn values(self) -> impl Iterator<Item = Number> {
        self.picked().map(move |(_, position)| Number::at(self.array, position))
    }
}
