//! The strided sections of `target update`.
//!
//! A descriptor has one triple for each dimension, outermost first, and a last one for the element.
//! clang 23 gives offsets in bytes. Those of clang 22 need a repair.

use ferry_repairs::clang::section_descriptor;
use ferry_runtime::abi::map_type::Dimension;
use ferry_runtime::mapping::{HostRange, Variable};
use ferry_runtime::plugin::HostAddr;
use ferry_runtime::{Error, Result};

/// Runs of bytes at regular distances.
pub struct Section {
    first: HostRange,
    /// Count and stride, outermost first.
    repeats: Vec<(usize, usize)>,
}

impl Section {
    /// The section that `dimensions` select from the array at `base`.
    pub fn of_array(base: HostAddr, dimensions: &[Dimension], variable: &Variable) -> Result<Self> {
        let (element, outer) = dimensions.split_last().ok_or_else(|| damaged(variable))?;
        let in_bytes = element.stride == 1 && element.count > 1;
        let offset = match in_bytes {
            true => outer.iter().map(|dimension| dimension.offset).fold(0, u64::wrapping_add),
            false => section_descriptor::first_byte(outer, element, variable),
        };
        Self::starting_at(base + offset as usize, dimensions, variable)
    }

    /// The section whose first element is at `begin`.
    pub fn starting_at(
        begin: HostAddr,
        dimensions: &[Dimension],
        variable: &Variable,
    ) -> Result<Self> {
        let (mut run, mut reach, mut repeats) = (None, 0usize, Vec::new());
        for dimension in dimensions.iter().rev() {
            let (count, stride) = (dimension.count as usize, dimension.stride as usize);
            if count == 0 {
                return Ok(Self { first: HostRange::new(begin, 0), repeats: Vec::new() });
            }
            let bytes = count.checked_mul(stride).and_then(|bytes| bytes.checked_add(reach));
            reach =
                bytes.filter(|&it| it <= isize::MAX as usize).ok_or_else(|| damaged(variable))?;
            match run {
                _ if run.is_none() || (repeats.is_empty() && run == Some(stride)) => {
                    run = Some(count * stride)
                }
                _ if count > 1 => repeats.insert(0, (count, stride)),
                _ => {}
            }
        }
        Ok(Self { first: HostRange::new(begin, run.ok_or_else(|| damaged(variable))?), repeats })
    }

    /// From its first byte to its last.
    pub fn span(&self) -> HostRange {
        let reach: usize = self.repeats.iter().map(|(count, stride)| (count - 1) * stride).sum();
        HostRange::new(self.first.begin, reach + self.first.bytes())
    }

    /// Its contiguous parts, in order.
    pub fn runs(self) -> impl Iterator<Item = HostRange> {
        let total =
            self.repeats.iter().fold(1, |total: usize, (count, _)| total.saturating_mul(*count));
        (0..total).map(move |index| {
            let place = |(rest, offset), &(count, stride): &(usize, usize)| {
                (rest / count, offset + rest % count * stride)
            };
            let (_, offset): (usize, usize) = self.repeats.iter().rev().fold((index, 0), place);
            HostRange::new(self.first.begin + offset, self.first.bytes())
        })
    }
}

fn damaged(variable: &Variable) -> Error {
    Error::Request(format!(
        "the strided section {} is impossibly large\nhelp: its lengths and steps must not be negative",
        variable.quoted()
    ))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn runs(name: &'static str, triples: &[[u64; 3]]) -> Vec<(usize, usize)> {
        let dimension = |&[offset, count, stride]: &[u64; 3]| Dimension { offset, count, stride };
        let dimensions: Vec<_> = triples.iter().map(dimension).collect();
        let section = Section::of_array(HostAddr::NULL, &dimensions, &Variable::named(name));
        section.unwrap().runs().map(|run| (run.begin.0, run.bytes())).collect()
    }

    #[test]
    fn both_compilers_select_the_same_elements() {
        let expected = [(36, 4), (48, 4), (100, 4), (112, 4)];
        assert_eq!(runs("a[1:2:2][1:2:3]", &[[1, 2, 64], [1, 2, 12], [0, 1, 4]]), expected);
        assert_eq!(runs("unknown", &[[32, 2, 64], [4, 2, 12], [0, 4, 1]]), expected);
    }

    #[test]
    fn adjacent_elements_make_one_run() {
        assert_eq!(runs("a[1:2][2:3]", &[[1, 2, 32], [2, 3, 4], [0, 1, 4]]), [(40, 12), (72, 12)]);
        assert_eq!(runs("a[0:0:2]", &[[0, 0, 8], [0, 1, 4]]), [(0, 0)]);
    }
}
