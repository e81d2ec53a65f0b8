//! The `.globals` file, and the others that are laid out like it.
//!
//! ```text
//! file:   u32 count, entry...
//! entry:  u32 length of the name with its NUL, u64 size, name, NUL, contents
//! ```

use std::collections::HashSet;
use std::ffi::CString;

use super::{Contents, PartFile, Sink};
use crate::{Global, Result};

/// Far beyond any mangled name.
const MAX_NAME_BYTES: usize = 1 << 20;

/// One global of such a file.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Entry {
    pub name: CString,
    /// Where its contents start in the file.
    pub start: usize,
    pub bytes: usize,
}

pub fn write(globals: &[Global], contents: &mut dyn Contents, sink: Sink<'_>) -> Result<()> {
    sink(&(globals.len() as u32).to_ne_bytes())?;
    for global in globals {
        let name_bytes = (global.name.len() as u32 + 1).to_ne_bytes();
        let bytes = (global.bytes as u64).to_ne_bytes();
        sink(&[&name_bytes[..], &bytes, global.name.as_bytes(), b"\0"].concat())?;
        contents.read_global(global, sink)?;
    }
    Ok(())
}

/// Finds the entries, and reads none of their contents.
pub fn index(file: &PartFile) -> Result<Vec<Entry>> {
    let mut cursor = Cursor { file, position: 0 };
    let count = u32::from_ne_bytes(cursor.take("the count of globals")?);
    let (mut entries, mut names) = (Vec::new(), HashSet::new());
    for number in 1..=count {
        let what = format!("global {number} of {count}");
        let name_bytes = u32::from_ne_bytes(cursor.take(&what)?) as usize;
        let bytes = u64::from_ne_bytes(cursor.take(&what)?) as usize;
        let name_start = cursor.skip(name_bytes, &what)?;
        let mut name = vec![0; name_bytes.min(MAX_NAME_BYTES)];
        file.read_at(name_start, &mut name)?;
        let name = CString::from_vec_with_nul(name).ok();
        let name = name.filter(|name| !name.is_empty() && name_bytes <= MAX_NAME_BYTES);
        let name = name.ok_or_else(|| file.error(format_args!("{what} has no valid name")))?;
        if bytes == 0 || !names.insert(name.clone()) {
            return Err(file.error(format_args!("the global {name:?} is empty or comes twice")));
        }
        let start = cursor.skip(bytes, &format!("the global {name:?}"))?;
        entries.push(Entry { name, start, bytes });
    }
    match file.bytes() - cursor.position {
        0 => Ok(entries),
        rest => Err(file.error(format_args!("{rest} bytes follow the last of {count} globals"))),
    }
}

struct Cursor<'a> {
    file: &'a PartFile,
    position: usize,
}

impl Cursor<'_> {
    /// Passes over `bytes`, and tells where they start.
    fn skip(&mut self, bytes: usize, what: &str) -> Result<usize> {
        let (start, left) = (self.position, self.file.bytes() - self.position);
        if bytes > left {
            return Err(self.file.error(format_args!(
                "{what} needs {bytes} bytes at offset {start}, but the file ends after {left}"
            )));
        }
        self.position += bytes;
        Ok(start)
    }

    fn take<const N: usize>(&mut self, what: &str) -> Result<[u8; N]> {
        let mut bytes = [0; N];
        self.file.read_at(self.skip(N, what)?, &mut bytes).map(|()| bytes)
    }
}
