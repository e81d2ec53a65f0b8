//! LLVM's `OffloadBinary`: an image, with a few strings that say what it is for.

/// How a container starts.
pub(crate) const MAGIC: &[u8] = b"\x10\xff\x10\xad";

const HEADER_BYTES: usize = 32;
const ENTRY_BYTES: usize = 40;
const ALIGNMENT: usize = 8;

/// The first entry of an offload container.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Container<'a> {
    /// Keys and their values, such as `triple` and `arch`.
    pub strings: Vec<(&'a str, &'a str)>,
    /// The image.
    pub payload: &'a [u8],
}

impl<'a> Container<'a> {
    /// Reads version 1 or 2, unless `bytes` are something else or damaged.
    pub fn read(bytes: &'a [u8]) -> Option<Self> {
        let entry = word(bytes, 16).filter(|&it| bytes.starts_with(MAGIC) && it < bytes.len())?;
        let [strings, count, start, size] = [8, 16, 24, 32].map(|at| word(bytes, entry + at));
        // Version 2 adds the size of each value.
        let string_bytes = if bytes[MAGIC.len()] == 1 { 16 } else { 24 };
        let table = bytes.get(strings?..)?.get(..count?.checked_mul(string_bytes)?)?;
        let text = |row, at| {
            std::ffi::CStr::from_bytes_until_nul(bytes.get(word(row, at)?..)?).ok()?.to_str().ok()
        };
        let rows = table.chunks(string_bytes).take(MOST_STRINGS);
        let strings = rows.filter_map(|row| text(row, 0).zip(text(row, 8))).collect();
        Some(Self { strings, payload: bytes.get(start?..)?.get(..size?)? })
    }

    /// Those in a section, to which each object of a link has added its own.
    pub fn all_in(section: &'a [u8]) -> impl Iterator<Item = Self> {
        (0..section.len()).step_by(ALIGNMENT).filter_map(|at| Self::read(&section[at..]))
    }

    /// The value of `key`, which is empty if there is none.
    pub fn get(&self, key: &str) -> &'a str {
        self.strings.iter().find(|it| it.0 == key).map_or("", |it| it.1)
    }

    /// Version 1, as the code of an OpenMP program. Also tells where the payload starts.
    pub fn write(&self) -> (Vec<u8>, usize) {
        const OBJECT_FOR_OPENMP: usize = 1 | 1 << 16;
        let table = HEADER_BYTES + ENTRY_BYTES;
        let (texts_start, mut texts) = (table + 16 * self.strings.len(), Vec::new());
        let mut add = |text: &str| {
            texts.extend(text.bytes().chain([0]));
            texts_start + texts.len() - text.len() - 1
        };
        let rows = Vec::from_iter(self.strings.iter().flat_map(|it| [add(it.0), add(it.1)]));
        texts.resize(texts.len().next_multiple_of(ALIGNMENT), 0);
        let (start, size) = (texts_start + texts.len(), self.payload.len());
        let total = (start + size).next_multiple_of(ALIGNMENT);
        let header = [total, HEADER_BYTES, ENTRY_BYTES];
        let entry = [OBJECT_FOR_OPENMP, table, self.strings.len(), start, size];
        let words = header.into_iter().chain(entry).chain(rows);
        let words = Vec::from_iter(words.flat_map(|it| (it as u64).to_le_bytes()));
        let mut bytes = [MAGIC, &1u32.to_le_bytes(), &words, &texts, self.payload].concat();
        bytes.resize(total, 0);
        (bytes, start)
    }
}

/// Far more than any compiler writes.
const MOST_STRINGS: usize = 16;

fn word(bytes: &[u8], at: usize) -> Option<usize> {
    usize::try_from(u64::from_le_bytes(*bytes.get(at..)?.first_chunk()?)).ok()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn containers_read_back_from_a_section() {
        let first = Container { strings: vec![("triple", "a-b"), ("arch", "")], payload: b"odd" };
        let second = Container { payload: b"more", ..Container::default() };
        let section = [first.write().0, second.write().0].concat();
        assert_eq!(Vec::from_iter(Container::all_in(&section)), [first, second]);
    }
}
