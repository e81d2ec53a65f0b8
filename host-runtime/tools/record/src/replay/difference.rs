//! How one variable differs from the recorded one.

use std::fmt;

use super::tolerance::{FloatType, Tolerance};
use crate::memory::WORD_BYTES;
use crate::unsaved::{Unsaved, UnsavedKind};

/// What a comparison with the recorded outputs found.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Comparison {
    /// The variables that differ, in order of address and then the globals. None, if it verifies.
    pub differences: Vec<Difference>,
    /// How many numbers differ, but within the tolerance.
    pub tolerated: u64,
    /// The largest relative difference among those.
    pub largest_tolerated: f64,
    /// How many words hold an address in the image or its heap in both runs, and so cannot be compared.
    pub addresses: u64,
}

/// A variable that is not as it was recorded.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Difference {
    /// What to call it in a sentence.
    pub variable: String,
    /// The offset in it of the first byte that differs.
    pub offset: usize,
    /// The offset of that byte in the snapshot, unless the variable is a global.
    pub snapshot_offset: Option<usize>,
    /// That byte in the record.
    pub recorded: u8,
    /// That byte after the replay.
    pub replayed: u8,
    /// How many bytes differ.
    pub count: u64,
    /// The largest relative difference, if all that differ look like floating-point numbers.
    pub relative_error: Option<f64>,
    /// The element that holds the first byte, as recorded and as replayed.
    element: (FloatType, [Vec<u8>; 2]),
}

impl fmt::Display for Difference {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { variable, offset, recorded, replayed, count, .. } = self;
        match count {
            1 => write!(f, "{variable}: 1 byte differs, at offset {offset}")?,
            _ => write!(f, "{variable}: {count} bytes differ, the first at offset {offset}")?,
        }
        if let Some(offset) = self.snapshot_offset {
            write!(f, " (offset {offset} of the snapshot)")?;
        }
        write!(f, ": recorded {recorded:#04x}, replayed {replayed:#04x}")?;

        let (float_type, elements) = &self.element;
        let index = offset / float_type.bytes();
        match (float_type, elements.each_ref().map(|element| float_type.value(element))) {
            (FloatType::Single, [Some(a), Some(b)]) => {
                write!(f, "; as float, element {index} was {:?} and is {:?}", a as f32, b as f32)
            }
            (FloatType::Double, [Some(a), Some(b)]) => {
                write!(f, "; as double, element {index} was {a:?} and is {b:?}")
            }
            _ => {
                let at = offset % float_type.bytes() / 4;
                let int = |it: &Vec<u8>| it.as_chunks().0.get(at).copied().map(i32::from_ne_bytes);
                let [Some(a), Some(b)] = elements.each_ref().map(int) else { return Ok(()) };
                write!(f, "; as int, element {} was {a} and is {b}", offset / 4)
            }
        }
    }
}

/// What may differ without being a difference.
pub struct Allowance<'a> {
    pub tolerance: Tolerance,
    /// Where images and heaps were, and where they are now.
    pub recorded: &'a [Unsaved],
    pub replayed: &'a [Unsaved],
}

impl Allowance<'_> {
    fn are_addresses(&self, recorded: &[u8], replayed: &[u8]) -> bool {
        let kind = |ranges: &[Unsaved], word: &[u8]| -> Option<UnsavedKind> {
            let word = u64::from_ne_bytes(word.try_into().ok()?);
            Some(ranges.iter().find(|range| range.contains(word))?.kind)
        };
        kind(self.recorded, recorded).is_some_and(|it| kind(self.replayed, replayed) == Some(it))
    }
}

/// Compares one variable, a chunk at a time.
pub struct Differ<'a> {
    allowance: &'a Allowance<'a>,
    totals: &'a mut Comparison,
    bytes: usize,
    float_type: Option<FloatType>,
    found: Option<Difference>,
}

impl<'a> Differ<'a> {
    pub fn new(allowance: &'a Allowance<'a>, totals: &'a mut Comparison, bytes: usize) -> Self {
        Self { allowance, totals, bytes, float_type: allowance.tolerance.float_type, found: None }
    }

    /// Takes the chunk at `start`, which is a multiple of 8.
    pub fn chunk(&mut self, start: usize, recorded: &[u8], replayed: &[u8]) {
        if recorded == replayed {
            return;
        }
        let float_type = *self.float_type.get_or_insert(FloatType::guess(self.bytes, recorded));
        let words = recorded.chunks(WORD_BYTES).zip(replayed.chunks(WORD_BYTES)).enumerate();
        for (index, (recorded, replayed)) in words.filter(|(_, (a, b))| a != b) {
            if self.allowance.are_addresses(recorded, replayed) {
                self.totals.addresses += 1;
                continue;
            }
            let size = float_type.bytes();
            let elements = recorded.chunks(size).zip(replayed.chunks(size)).enumerate();
            for (half, (a, b)) in elements.filter(|(_, (a, b))| a != b) {
                self.element(start + index * WORD_BYTES + half * size, float_type, a, b);
            }
        }
    }

    fn element(&mut self, start: usize, float_type: FloatType, recorded: &[u8], replayed: &[u8]) {
        let (error, most) =
            (float_type.error(recorded, replayed), self.allowance.tolerance.relative);
        if let Some(error) = error.filter(|&error| most > 0.0 && error <= most) {
            self.totals.tolerated += 1;
            self.totals.largest_tolerated = self.totals.largest_tolerated.max(error);
            return;
        }
        for at in (0..recorded.len()).filter(|&at| recorded[at] != replayed[at]) {
            let found = self.found.get_or_insert_with(|| Difference {
                variable: String::new(),
                offset: start + at,
                snapshot_offset: None,
                recorded: recorded[at],
                replayed: replayed[at],
                count: 0,
                relative_error: error,
                element: (float_type, [recorded.to_vec(), replayed.to_vec()]),
            });
            found.count += 1;
            found.relative_error = found.relative_error.zip(error).map(|(a, b)| a.max(b));
        }
    }

    /// Adds any difference to the totals. `start` is the variable's offset in the snapshot.
    pub fn finish(self, start: Option<usize>, name: impl FnOnce() -> String) {
        self.totals.differences.extend(self.found.map(|found| Difference {
            variable: name(),
            snapshot_offset: start.map(|start| start + found.offset),
            ..found
        }));
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn compare(tolerance: f64, recorded: &[u8], replayed: &[u8]) -> String {
        let tolerance = Tolerance::relative(tolerance);
        let allowance = Allowance { tolerance, recorded: &[], replayed: &[] };
        let mut totals = Comparison::default();
        let mut differ = Differ::new(&allowance, &mut totals, recorded.len());
        differ.chunk(0, recorded, replayed);
        differ.finish(Some(100), || "`a`".to_owned());
        totals.differences.iter().map(Difference::to_string).collect()
    }

    #[test]
    fn a_tolerance_hides_rounding_and_nothing_else() {
        let floats = |values: [f32; 4]| values.map(f32::to_ne_bytes).concat();
        let recorded = floats([1.0, 2.0, 3.0, 4.0]);
        assert_eq!(compare(1e-5, &recorded, &floats([1.0, 2.000001, 3.0, 4.0])), "");
        assert_eq!(
            compare(1e-5, &recorded, &floats([1.0, 2.000001, 3.5, 4.0])),
            "`a`: 1 byte differs, at offset 10 (offset 110 of the snapshot): recorded 0x40, \
             replayed 0x60; as float, element 2 was 3.0 and is 3.5"
        );
        assert_ne!(compare(0.0, &0f64.to_ne_bytes(), &(-0f64).to_ne_bytes()), "");
    }

    #[test]
    fn integers_are_shown_as_integers() {
        let ints = |values: [i32; 4]| values.map(i32::to_ne_bytes).concat();
        assert_eq!(
            compare(0.5, &ints([1, 2, 3, 1000]), &ints([1, 2, 3, 1257])),
            "`a`: 2 bytes differ, the first at offset 12 (offset 112 of the snapshot): recorded \
             0xe8, replayed 0xe9; as int, element 3 was 1000 and is 1257"
        );
    }
}
