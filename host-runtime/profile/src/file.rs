//! A JSON list that is complete on disk after every append.
//!
//! ```text
//! head, event, event | spaces ............ | ]}
//!        window ─────┴── used ─▶
//! ```
//! The file grows by one write of spaces and the tail, so a full disk is an error and never a fault.

use std::fs::{self, File, TryLockError};
use std::io::{self, Write};
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};

use ferry_settings::stderr;
use memmap2::{MmapMut, MmapOptions};

use crate::FILE_VARIABLE;

const TAIL: &[u8] = b"\n]}\n";
const WINDOW_BYTES: usize = 256 << 10;

pub struct ListFile {
    path: PathBuf,
    file: File,
    state: State,
}

enum State {
    Mapped(Window),
    /// A pipe or the like, which gets its tail only if the process ends in order.
    Buffered(Vec<u8>),
    Closed,
}

#[derive(Default)]
struct Window {
    map: Option<MmapMut>,
    /// Where in the file `map` starts.
    offset: u64,
    used: usize,
    blank: Vec<u8>,
}

impl ListFile {
    /// Creates the file at `path`, and any folders above it. If another process is writing that
    /// one, the name gets this process's id.
    pub fn create(path: &Path, head: &[u8]) -> Result<Self, String> {
        let mut list = Self::open(path).map_err(|error| {
            format!(
                "cannot write the timeline to {}: {error}\n\
                 help: set {FILE_VARIABLE} to a file in a folder that you can write to",
                path.display()
            )
        })?;
        list.append(head);
        Ok(list)
    }

    fn open(path: &Path) -> io::Result<Self> {
        if path.metadata().is_ok_and(|it| !it.is_file()) || is_own_stream(path) {
            let file = File::options().append(true).open(path)?;
            return Ok(Self { path: path.into(), file, state: State::Buffered(Vec::new()) });
        }
        fs::create_dir_all(path.parent().unwrap_or(path))?;
        let file =
            File::options().read(true).write(true).create(true).truncate(false).open(path)?;
        if let Err(TryLockError::WouldBlock) = file.try_lock() {
            let mut extension = std::ffi::OsString::from(std::process::id().to_string());
            extension.extend(path.extension().into_iter().flat_map(|it| [".".as_ref(), it]));
            return Self::open(&path.with_extension(extension));
        }
        file.set_len(0)?;
        // SAFETY: the map is dropped untouched. It only asks whether the file system has maps.
        let can_map = unsafe { MmapOptions::new().len(1).map_mut(&file) }.is_ok();
        let state =
            if can_map { State::Mapped(Window::default()) } else { State::Buffered(Vec::new()) };
        Ok(Self { path: path.into(), file, state })
    }

    #[inline]
    pub fn append(&mut self, bytes: &[u8]) {
        if let State::Mapped(window) = &mut self.state
            && window.put(bytes)
        {
            return;
        }
        self.append_slowly(bytes);
    }

    #[cold]
    fn append_slowly(&mut self, bytes: &[u8]) {
        let outcome = match &mut self.state {
            State::Mapped(window) => window.advance(&self.file, bytes),
            State::Buffered(buffer) if buffer.len() < WINDOW_BYTES => buffer.write_all(bytes),
            State::Buffered(buffer) => {
                self.file.write_all(&std::mem::replace(buffer, bytes.into()))
            }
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
        // The spaces do no harm, and a pipe's reader may have left.
        _ = match &mut self.state {
            State::Mapped(window) => window.trim(&self.file),
            State::Buffered(buffer) => {
                let rest = [buffer, TAIL].concat();
                self.state = State::Closed;
                self.file.write_all(&rest)
            }
            State::Closed => Ok(()),
        };
    }
}

/// Such as `/dev/stderr`, which may lead to a plain file that holds other output.
fn is_own_stream(path: &Path) -> bool {
    let is_standard = ["/dev/stdout", "/dev/stderr"].iter().any(|name| path == Path::new(name));
    is_standard || path.starts_with("/dev/fd") || path.starts_with("/proc")
}

impl Window {
    #[inline]
    fn put(&mut self, bytes: &[u8]) -> bool {
        let room =
            self.map.as_mut().and_then(|map| map.get_mut(self.used..self.used + bytes.len()));
        room.map(|room| room.copy_from_slice(bytes))
            .inspect(|()| self.used += bytes.len())
            .is_some()
    }

    /// Unmaps the window, and returns the end of the last event.
    fn close(&mut self) -> u64 {
        self.offset += std::mem::take(&mut self.used) as u64;
        self.map = None;
        self.offset
    }

    /// Appends `bytes`, and maps a new window after them.
    fn advance(&mut self, file: &File, bytes: &[u8]) -> io::Result<()> {
        let end = self.close();
        self.blank.clear();
        self.blank.extend_from_slice(bytes);
        self.blank.resize(bytes.len() + WINDOW_BYTES, b' ');
        self.blank.extend_from_slice(TAIL);
        file.write_all_at(&self.blank, end)?;
        self.offset += bytes.len() as u64;
        // SAFETY: the bytes exist, and the lock on the file keeps other profiled processes away.
        let map =
            unsafe { MmapOptions::new().offset(self.offset).len(WINDOW_BYTES).map_mut(file)? };
        // One call in place of a fault for each page. Kernels before 5.14 refuse, and do the faults.
        _ = map.advise(memmap2::Advice::PopulateWrite);
        self.map = Some(map);
        Ok(())
    }

    fn trim(&mut self, file: &File) -> io::Result<()> {
        let end = self.close();
        file.set_len(end)?;
        file.write_all_at(TAIL, end)
    }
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
        let sizes = [0, 1, WINDOW_BYTES - 11, 0, 0, 3 * WINDOW_BYTES, 7];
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
    fn a_file_in_use_is_left_alone() {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("list.json");
        let _first = ListFile::create(&path, br#"{"list":[0"#).unwrap();
        let _second = ListFile::create(&path, br#"{"list":[0,0"#).unwrap();
        let other = folder.path().join(format!("list.{}.json", std::process::id()));
        assert_eq!((length(&path), length(&other)), (1, 2));
    }
}
