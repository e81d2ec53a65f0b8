//! A list that is written through maps of its file, so that no event waits in a buffer.
//!
//! ```text
//! head, event, event, event | spaces ...... ]} | spaces ......... | spaces .........
//!          window ── used ─▶                     the supply's next windows
//! ```
//! The file grows by spaces after its tail, which JSON allows. Then two stores move the tail. So
//! however a write is cut short, by a full disk or a kill, the file is whole.

use std::fs::File;
use std::io;
use std::os::unix::fs::FileExt;
use std::sync::Arc;

use memmap2::{MmapMut, MmapOptions};

use super::supply::{Supply, map};

pub const TAIL: [u8; 4] = *b"\n]}\n";

pub struct Mapped {
    file: Arc<File>,
    /// It ends with the tail.
    window: MmapMut,
    /// Where in the file it starts.
    offset: u64,
    used: usize,
    supply: Supply,
}

impl Mapped {
    /// Whether the file system has maps.
    pub fn is_possible(file: &File) -> bool {
        // SAFETY: the map is dropped untouched.
        unsafe { MmapOptions::new().len(1).map_mut(file) }.is_ok()
    }

    /// `file` is empty, and this process has its lock.
    pub fn new(file: File, head: &[u8]) -> io::Result<Self> {
        // What part of a head a full disk leaves is no timeline.
        file.write_all_at(&[head, &TAIL].concat(), 0).inspect_err(|_| _ = file.set_len(0))?;
        Self::at_tail(Arc::new(file), head.len() as u64)
    }

    /// `file` ends with its tail, at `offset`.
    fn at_tail(file: Arc<File>, offset: u64) -> io::Result<Self> {
        let supply = Supply::new(Arc::clone(&file), offset + TAIL.len() as u64);
        Ok(Self { window: map(&file, offset, TAIL.len())?, file, offset, used: 0, supply })
    }

    /// Appends `bytes`, if the window has room.
    #[inline]
    pub fn put(&mut self, bytes: &[u8]) -> bool {
        let end = self.used + bytes.len();
        let fits = end + TAIL.len() <= self.window.len();
        if fits {
            self.window[self.used..end].copy_from_slice(bytes);
            self.used = end;
        }
        fits
    }

    /// Appends `bytes`, for which the window has no room. After an error, only trim.
    pub fn grow_and_put(&mut self, mut bytes: &[u8]) -> io::Result<()> {
        let (mut more, mut room) = (Vec::new(), self.window.len() - self.used);
        while room < bytes.len() + TAIL.len() {
            let window = self.supply.take()?;
            room += window.len();
            more.push(window);
        }
        let old = self.window.last_chunk_mut::<{ TAIL.len() }>();
        if let Some((old, new)) = old.zip(more.last_mut().and_then(|it| it.last_chunk_mut())) {
            (*old, *new) = ([b' '; _], TAIL);
        }
        for next in more {
            let room = &mut self.window[self.used..];
            let (first, rest) = bytes.split_at(bytes.len().min(room.len()));
            room[..first.len()].copy_from_slice(first);
            (self.offset, self.used) = (self.offset + self.window.len() as u64, 0);
            self.supply.give_back(std::mem::replace(&mut self.window, next));
            bytes = rest;
        }
        self.put(bytes);
        Ok(())
    }

    /// Moves the tail up to the last event, and drops all that follows it.
    pub fn trim(&mut self) -> io::Result<()> {
        self.supply.stop();
        let (end, length) = (self.offset + self.used as u64, self.window.len());
        let trimmed = Self::at_tail(Arc::clone(&self.file), end)?;
        self.window[length - TAIL.len()..].fill(b' ');
        self.window[self.used..][..TAIL.len()].copy_from_slice(&TAIL);
        *self = trimmed;
        self.file.set_len(end + TAIL.len() as u64)
    }
}
