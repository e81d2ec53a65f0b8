//! clang's descriptor of a strided section, which has one triple for each dimension, outermost first,
//! and a last one for the element.
//!
//! clang 22 gives lower bounds as indices, and strides that already include the step. So where an outer
//! dimension starts depends on a step that it does not pass. The innermost has the element's size to
//! go by; for the others the step is read from the section's name. [`super::source::strided_update`] leaves
//! only sections of one dimension, so the others come from programs that were built without Ferry.

use std::sync::Once;

use ferry_abi::map_type::Dimension;
use ferry_mapping::Variable;
use ferry_settings::stderr;

use crate::{FrontEnd, Repair};

/// The host runtime applies it to each such section.
pub const REPAIR: Repair = Repair {
    name: "section-descriptor",
    front_end: FrontEnd::Clang,
    releases: &[21, 22, 23],
    steps: &[],
};

/// The bytes from the start of an array to the first `element` that `dimensions` select.
pub fn first_byte(dimensions: &[Dimension], element: &Dimension, variable: &Variable) -> u64 {
    let (mut offset, mut inner_bytes) = (0u64, element.stride);
    for (depth, dimension) in dimensions.iter().rev().enumerate() {
        let unit = match depth {
            _ if !REPAIR.is_enabled() => dimension.stride,
            0 => element.stride,
            _ => row_bytes(dimension, inner_bytes, step_in_name(variable, depth), variable),
        };
        let start = dimension.offset.wrapping_mul(unit);
        let reach = dimension.count.saturating_sub(1).saturating_mul(dimension.stride);
        offset = offset.wrapping_add(start);
        inner_bytes = inner_bytes.saturating_add(start).saturating_add(reach);
    }
    offset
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
                 takes it to be 1\nhelp: compile with `ferry cc`, or with the flags that `ferry flags` prints",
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

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_literal_step_is_trusted() {
        let step = |name| step_in_name(&Variable::named(name), 1);
        assert_eq!(step("s.a[b[1]:f(2, 3):4][0:n:k]"), Some(4));
        assert_eq!(step("a[1:n][0:2:2]"), Some(1));
        assert_eq!(step("a[1:n:k][0:2:2]"), None);
        assert_eq!(step("unknown"), None);
    }
}
