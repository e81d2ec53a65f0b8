//! Rows that events add to.

use rustc_hash::FxHashMap;

/// Rows that are found by several texts and a number, without making a key for each event.
pub struct Rows<T> {
    pub rows: Vec<T>,
    positions: FxHashMap<Vec<u8>, usize>,
    key: Vec<u8>,
}

impl<T> Default for Rows<T> {
    fn default() -> Self {
        Self { rows: Vec::new(), positions: FxHashMap::default(), key: Vec::new() }
    }
}

impl<T> Rows<T> {
    /// The position of the row. `make` may refuse to add one.
    pub fn find(
        &mut self,
        texts: &[&str],
        numbers: &[u64],
        make: impl FnOnce(usize) -> Option<T>,
    ) -> Option<usize> {
        const NOT_IN_TEXT: u8 = 0xff;
        self.key.clear();
        for text in texts {
            self.key.extend_from_slice(text.as_bytes());
            self.key.push(NOT_IN_TEXT);
        }
        numbers.iter().for_each(|number| self.key.extend_from_slice(&number.to_le_bytes()));
        self.positions.get(&self.key).copied().or_else(|| {
            let position = self.rows.len();
            self.rows.push(make(position)?);
            self.positions.insert(self.key.clone(), position);
            Some(position)
        })
    }

    pub fn get(&mut self, texts: &[&str], line: u32, make: impl FnOnce() -> T) -> Option<&mut T> {
        self.find(texts, &[line.into()], |_| Some(make())).map(|position| &mut self.rows[position])
    }
}
