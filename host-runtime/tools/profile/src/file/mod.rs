//! A JSON list that is complete on disk after every append.

mod mapped;
mod supply;

use std::ffi::OsString;
use std::fs::{self, File, TryLockError};
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::{mem, process};

use ferry_settings::stderr;
use mapped::{Mapped, TAIL};
use supply::WINDOW_BYTES;

use crate::FILE_VARIABLE;

pub struct ListFile {
    path: PathBuf,
    state: State,
}

enum State {
    Mapped(Mapped),
    /// A pipe or the like, which gets its tail only if the process ends in order.
    Buffered(File, Vec<u8>),
    Closed,
}

impl ListFile {
    /// Creates the file at `path`, and any folders above it. If another process is writing that
    /// one, the name gets this process's id.
    pub fn create(path: &Path, head: &[u8]) -> Result<Self, String> {
        Self::open(path, head).map_err(|error| {
            format!(
                "cannot write the timeline to {}: {error}\n\
                 help: set {FILE_VARIABLE} to a file in a folder that you can write to",
                path.display()
            )
        })
    }

    fn open(path: &Path, head: &[u8]) -> io::Result<Self> {
        if path.metadata().is_ok_and(|it| !it.is_file()) || is_own_stream(path) {
            let file = File::options().append(true).open(path)?;
            return Ok(Self { path: path.into(), state: State::Buffered(file, head.into()) });
        }
        fs::create_dir_all(path.parent().unwrap_or(path))?;
        let file =
            File::options().read(true).write(true).create(true).truncate(false).open(path)?;
        if let Err(TryLockError::WouldBlock) = file.try_lock() {
            let mut extension = OsString::from(process::id().to_string());
            extension.extend(path.extension().into_iter().flat_map(|it| [".".as_ref(), it]));
            return Self::open(&path.with_extension(extension), head);
        }
        file.set_len(0)?;
        let state = match Mapped::is_possible(&file) {
            true => State::Mapped(Mapped::new(file, head)?),
            false => State::Buffered(file, head.into()),
        };
        Ok(Self { path: path.into(), state })
    }

    #[inline]
    pub fn append(&mut self, bytes: &[u8]) {
        if let State::Mapped(mapped) = &mut self.state
            && mapped.put(bytes)
        {
            return;
        }
        self.append_slowly(bytes);
    }

    #[cold]
    fn append_slowly(&mut self, bytes: &[u8]) {
        let outcome = match &mut self.state {
            State::Mapped(mapped) => mapped.grow_and_put(bytes),
            State::Buffered(_, buffer) if buffer.len() < WINDOW_BYTES => buffer.write_all(bytes),
            State::Buffered(file, buffer) => file.write_all(&mem::replace(buffer, bytes.into())),
            State::Closed => Ok(()),
        };
        if let Err(error) = outcome {
            self.finish();
            self.state = State::Closed;
            stderr::warn(format_args!(
                "the timeline in {} ends early: {error}\n\
                 help: free some space, or set {FILE_VARIABLE} to a file on a larger disk",
                self.path.display()
            ));
        }
    }

    /// Drops the spaces, or writes what is buffered. A mapped file still takes later events.
    pub fn finish(&mut self) {
        // Neither failure needs a word: spaces do no harm, and a pipe's reader may have left.
        let stays_open = match &mut self.state {
            State::Mapped(mapped) => mapped.trim().is_ok(),
            State::Buffered(file, buffer) => {
                _ = file.write_all(&[&buffer[..], &TAIL].concat());
                false
            }
            State::Closed => false,
        };
        if !stays_open {
            self.state = State::Closed;
        }
    }
}

/// Such as `/dev/stderr`, which may lead to a plain file that holds other output.
fn is_own_stream(path: &Path) -> bool {
    ["/dev/stdout", "/dev/stderr", "/dev/fd", "/proc"].iter().any(|it| path.starts_with(it))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn length(path: &Path) -> usize {
        let whole: serde_json::Value = serde_json::from_slice(&fs::read(path).unwrap()).unwrap();
        whole["list"].as_array().unwrap().len()
    }

    #[test]
    fn the_file_is_whole_after_every_append() {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("new/list.json");
        let mut list = ListFile::create(&path, br#"{"list":[0"#).unwrap();
        let sizes = [0, 1, WINDOW_BYTES - 26, 0, 0, 0, 3 * WINDOW_BYTES, 2 * WINDOW_BYTES, 7];
        for (before, size) in sizes.into_iter().enumerate() {
            list.append(format!(",\"{}\"", "x".repeat(size)).as_bytes());
            assert_eq!(length(&path), before + 2);
        }
        list.finish();
        assert!(fs::read(&path).unwrap().ends_with(b"xxx\"\n]}\n"));
        list.append(b",1");
        assert_eq!(length(&path), sizes.len() + 2);
    }

    #[test]
    fn a_long_list_keeps_every_item_in_order() {
        const ITEMS: usize = 1500;
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("list.json");
        let mut list = ListFile::create(&path, br#"{"list":[0"#).unwrap();
        let items = Vec::from_iter((0..ITEMS).map(|it| format!(",{it}{}", " ".repeat(it + 1000))));
        items.iter().for_each(|item| list.append(item.as_bytes()));
        // By now a thread is adding spaces to the file.
        assert_eq!(length(&path), ITEMS + 1);
        list.finish();
        let expected = format!("{{\"list\":[0{}\n]}}\n", items.concat());
        assert!(fs::read_to_string(&path).unwrap() == expected);
    }

    #[test]
    fn a_file_in_use_is_left_alone() {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("list.json");
        let _first = ListFile::create(&path, br#"{"list":[0"#).unwrap();
        let _second = ListFile::create(&path, br#"{"list":[0,0"#).unwrap();
        let other = folder.path().join(format!("list.{}.json", std::process::id()));
        assert_eq!((length(&path), length(&other)), (1, 2));
    }
}
