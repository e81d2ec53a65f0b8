//! The strided sections of `target update`.
//!
//! A descriptor has one triple for each dimension, outermost first, and a last one for the element.
//! clang 23 gives offsets in bytes. clang 22 gives indices, and strides that already include the
//! step, so where an outer dimension starts depends on a step that it does not pass. The innermost
//! has the element's size to go by; for the others the step is read from the section's name.

use std::sync::Once;

use ferry_runtime::abi::map_type::Dimension;
use ferry_runtime::mapping::{HostRange, Variable};
use ferry_runtime::plugin::HostAddr;
use ferry_runtime::{Error, Result};
use ferry_settings::stderr;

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
        let (mut offset, mut inner_bytes) = (0u64, element.stride);
        for (depth, dimension) in outer.iter().rev().enumerate() {
            let unit = match depth {
                _ if in_bytes => 1,
                0 => element.stride,
                _ => row_bytes(dimension, inner_bytes, step_in_name(variable, depth), variable),
            };
            let start = dimension.offset.wrapping_mul(unit);
            let reach = dimension.count.saturating_sub(1).saturating_mul(dimension.stride);
            offset = offset.wrapping_add(start);
            inner_bytes = inner_bytes.saturating_add(start).saturating_add(reach);
        }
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

/// How many triples a descriptor has, or 0 if none of them can be the last.
///
/// The item's `size` should be that number. But where the innermost length is no constant, clang 22
/// leaves that length there, in bytes. So this reads triples until one is an element that fits.
pub fn rank(size: i64, triple: impl Fn(usize) -> Dimension) -> usize {
    const MOST: usize = 32;
    let size = size.cast_unsigned();
    let ends_at = |&rank: &usize| {
        let (inner, element) = (triple(rank - 2), triple(rank - 1));
        let is_element = element.offset == 0 && (element.count == 1 || element.stride == 1);
        let is_length = size == inner.count.wrapping_mul(element.stride);
        // With no length given, it is the bytes to the array's end.
        let is_rest = size.abs_diff(inner.count.wrapping_mul(inner.stride)) < inner.stride;
        let is_bytes = element.count == 1 && (is_length || (is_rest && size > MOST as u64));
        is_element && (size == rank as u64 || is_bytes)
    };
    (2..=MOST).find(ends_at).unwrap_or(0)
}

/// The bytes from one index of an outer dimension to the next. A row holds at least `inner_bytes`.
fn row_bytes(
    dimension: &Dimension,
    inner_bytes: u64,
    step: Option<u64>,
    variable: &Variable,
) -> u64 {
    static WARNED: Once = Once::new();
    if let Some(step) = step {
        return dimension.stride / step;
    }
    if dimension.offset != 0 && dimension.stride / 2 >= inner_bytes {
        WARNED.call_once(|| {
            stderr::warn(format_args!(
                "clang 22 does not pass the step of an outer dimension, so `target update` of {} \
                 takes it to be 1\nhelp: compile with -g, and write any other step as a number",
                variable.quoted()
            ));
        });
    }
    dimension.stride
}

/// The step of the dimension `depth` from the right in a name such as `a[1:2:2][0:4]`, if it is
/// absent or a number.
fn step_in_name(variable: &Variable, depth: usize) -> Option<u64> {
    let (mut nesting, mut end, mut colons, mut groups) = (0u32, 0, Vec::new(), 0);
    let name = variable.expression;
    for (at, character) in name.char_indices().rev() {
        match character {
            ']' | ')' => {
                if nesting == 0 {
                    (end, colons) = (at, Vec::new());
                }
                nesting += 1;
            }
            ':' if nesting == 1 => colons.push(at),
            '[' | '(' => {
                nesting = nesting.checked_sub(1)?;
                groups += usize::from(nesting == 0);
                if groups > depth {
                    let step = if colons.len() < 2 { "" } else { name[colons[0] + 1..end].trim() };
                    return if step.is_empty() {
                        Some(1)
                    } else {
                        step.parse().ok().filter(|&it| it > 0)
                    };
                }
            }
            _ => {}
        }
    }
    None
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

    #[test]
    fn only_a_literal_step_is_trusted() {
        let step = |name| step_in_name(&Variable::named(name), 1);
        assert_eq!(step("s.a[b[1]:f(2, 3):4][0:n:k]"), Some(4));
        assert_eq!(step("a[1:n][0:2:2]"), Some(1));
        assert_eq!(step("a[1:n:k][0:2:2]"), None);
        assert_eq!(step("unknown"), None);
    }
}
