//! The bounds of a Fortran array, read from its descriptor.

use std::ops::Range;
use std::slice;

/// The start of `CFI_cdesc_t`, as in flang's `ISO_Fortran_binding.h`. Its dimensions follow.
#[derive(Clone, Copy)]
#[repr(C)]
struct Header {
    first: usize,
    element_bytes: usize,
    version: i32,
    rank: u8,
    rest: [u8; 3],
}

const VERSION: i32 = 20240719;
const MOST_DIMENSIONS: u8 = 15;

/// `CFI_dim_t`.
#[derive(Clone, Copy, Debug)]
#[repr(C)]
struct Dimension {
    lower: i64,
    /// -1 for the last dimension of an assumed size.
    extent: i64,
    stride_bytes: i64,
}

#[derive(Clone, Debug)]
pub struct Shape {
    /// The address of the first element.
    pub first: usize,
    pub element_bytes: usize,
    dimensions: Vec<Dimension>,
}

impl Shape {
    /// That of the descriptor at the start of `memory`, if that is one.
    ///
    /// # Safety
    /// `memory` is readable, as far as any descriptor there reaches.
    pub unsafe fn read(memory: Range<usize>) -> Option<Self> {
        let fits = |bytes: usize| memory.start.is_multiple_of(8) && bytes <= memory.len();
        // SAFETY: it is aligned and fits, and any bytes are a header.
        let header =
            fits(size_of::<Header>()).then(|| unsafe { *(memory.start as *const Header) })?;
        let rank = usize::from(header.rank);
        if header.version != VERSION
            || header.rank > MOST_DIMENSIONS
            || !fits(size_of::<Header>() + rank * size_of::<Dimension>())
        {
            return None;
        }
        let start = (memory.start + size_of::<Header>()) as *const Dimension;
        // SAFETY: likewise.
        let dimensions = unsafe { slice::from_raw_parts(start, rank) }.to_vec();
        Some(Self { first: header.first, element_bytes: header.element_bytes, dimensions })
    }

    /// The subscripts of the element at `offset` bytes from the first, as in `(3, 7)`. Beyond the array, the
    /// last subscript is out of its bounds.
    pub fn subscripts(&self, mut offset: i64) -> Option<String> {
        let mut subscripts = Vec::new();
        for dimension in self.dimensions.iter().rev() {
            let stride = Some(dimension.stride_bytes).filter(|&it| it > 0)?;
            subscripts
                .insert(0, dimension.lower.checked_add(offset.div_euclid(stride))?.to_string());
            offset = offset.rem_euclid(stride);
        }
        (!subscripts.is_empty()).then(|| format!("({})", subscripts.join(", ")))
    }

    /// Shows `visit` each run of adjacent elements.
    pub fn for_each_run(&self, visit: &mut impl FnMut(Range<usize>)) {
        let (mut bytes, mut outer) = (self.element_bytes, &self.dimensions[..]);
        if self.first == 0 || outer.iter().any(|it| it.extent <= 0) {
            return;
        }
        while let [inner, rest @ ..] = outer
            && inner.stride_bytes == bytes as i64
        {
            (bytes, outer) = (bytes.saturating_mul(inner.extent as usize), rest);
        }
        runs(self.first, bytes, outer, visit);
    }
}

fn runs(start: usize, bytes: usize, outer: &[Dimension], visit: &mut impl FnMut(Range<usize>)) {
    let Some((last, inner)) = outer.split_last() else {
        return visit(start..start.saturating_add(bytes));
    };
    for index in 0..last.extent {
        runs(start.wrapping_add_signed((index * last.stride_bytes) as isize), bytes, inner, visit);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// `a(0:3, 5:9:2)` of an array of `real(8)` with four rows.
    fn section() -> Shape {
        let dimensions = [[0, 4, 8], [5, 3, 64]].map(|[lower, extent, stride_bytes]| Dimension {
            lower,
            extent,
            stride_bytes,
        });
        Shape { first: 1000, element_bytes: 8, dimensions: dimensions.to_vec() }
    }

    #[test]
    fn elements_have_their_own_bounds() {
        let at = |offset| section().subscripts(offset).unwrap();
        assert_eq!([at(0), at(64 + 31), at(-64)], ["(0, 5)", "(3, 6)", "(0, 4)"]);
    }

    #[test]
    fn adjacent_elements_are_one_run() {
        let mut found = Vec::new();
        section().for_each_run(&mut |run| found.push(run));
        assert_eq!(found, [1000..1032, 1064..1096, 1128..1160]);
    }
}
