//! Compiled images on disk, named by a hash of what they were made from.
//!
//! An entry is the image followed by a checksum, so a loader can map the file as it stands. Entries
//! appear by rename and never change, which is why no lock is needed. Every failure is a miss.

use std::fs::{self, DirBuilder, File};
use std::io::{self, Read, Write};
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use ferry_plugin::Result;
use ferry_settings::{ByteSize, read, read_path};
use twox_hash::XxHash3_128;

use crate::identity;

const DEFAULT_CAPACITY: u64 = 512 << 20;
/// Starts the name of every file of ours, finished or not. No other file is ever removed.
const PREFIX: &str = "ferry-image-";
/// A hit renews an entry's age only this often, so that most hits write nothing.
const RENEWAL_PERIOD: Duration = Duration::from_secs(3600);

/// What a compiler made.
#[derive(Debug)]
pub struct Compiled {
    /// The image.
    pub bytes: Vec<u8>,
    /// A file that starts with those bytes, if the cache has one. It may vanish at any time.
    pub path: Option<PathBuf>,
}

impl Compiled {
    pub(crate) fn uncached(bytes: Vec<u8>) -> Self {
        Self { bytes, path: None }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Key(u128);

impl Key {
    pub(crate) fn of<'a>(inputs: impl IntoIterator<Item = &'a [u8]>) -> Self {
        let mut hash = XxHash3_128::new();
        hash.write(&identity::build().to_le_bytes());
        for input in inputs {
            hash.write(&input.len().to_le_bytes());
            hash.write(input);
        }
        Self(hash.finish_128())
    }

    /// Covers the key too, so a whole entry under the wrong name does not pass.
    fn checksum(self, image: &[u8]) -> [u8; 16] {
        (XxHash3_128::oneshot(image) ^ self.0).to_le_bytes()
    }
}

pub(crate) struct Cache {
    folder: PathBuf,
    capacity: u64,
}

impl Cache {
    /// The user's cache; none without a home, or with a size of zero.
    pub(crate) fn from_environment() -> Option<Self> {
        let absolute = |name| read_path(name).filter(|path| path.is_absolute());
        let folder = match read_path("FERRY_CACHE_DIR") {
            Some(chosen) => std::path::absolute(chosen).ok()?,
            None => absolute("XDG_CACHE_HOME")
                .or_else(|| Some(absolute("HOME")?.join(".cache")))?
                .join("ferry"),
        };
        let capacity = read("FERRY_CACHE_SIZE").map_or(DEFAULT_CAPACITY, |ByteSize(bytes)| bytes);
        (capacity > 0).then_some(Self { folder, capacity })
    }

    pub(crate) fn get_or_insert(
        &self,
        key: Key,
        compiler: impl FnOnce() -> Result<Vec<u8>>,
    ) -> Result<Compiled> {
        let path = self.folder.join(format!("{PREFIX}{:032x}", key.0));
        if let Some(bytes) = self.get(key, &path) {
            return Ok(Compiled { bytes, path: Some(path) });
        }
        let bytes = compiler()?;
        let stored = self.insert(&path, &bytes, &key.checksum(&bytes)).is_ok();
        Ok(Compiled { bytes, path: stored.then_some(path) })
    }

    fn get(&self, key: Key, path: &Path) -> Option<Vec<u8>> {
        let about =
            fs::metadata(path).ok().filter(|it| it.is_file() && it.len() <= self.capacity)?;
        let mut file = File::open(path).ok()?;
        let mut bytes = Vec::new();
        file.read_to_end(&mut bytes).ok()?;
        let (image, checksum) = bytes.split_last_chunk()?;
        if *checksum != key.checksum(image) {
            return None;
        }
        bytes.truncate(image.len());
        if about.modified().ok()?.elapsed().is_ok_and(|age| age > RENEWAL_PERIOD) {
            // A read-only cache still serves.
            let _ = file.set_modified(SystemTime::now());
        }
        Some(bytes)
    }

    fn insert(&self, path: &Path, image: &[u8], checksum: &[u8]) -> io::Result<()> {
        let bytes = (image.len() + checksum.len()) as u64;
        let room = self.capacity.checked_sub(bytes).ok_or(io::ErrorKind::FileTooLarge)?;
        // The entries are code that will be run, so nobody else may write here.
        DirBuilder::new().recursive(true).mode(0o700).create(&self.folder)?;
        self.shrink_to(room)?;
        let mut draft = tempfile::Builder::new().prefix(PREFIX).tempfile_in(&self.folder)?;
        draft.write_all(image)?;
        draft.write_all(checksum)?;
        draft.persist(path)?;
        Ok(())
    }

    /// Keeps the most recently used files that fit in `room`.
    fn shrink_to(&self, room: u64) -> io::Result<()> {
        let mut files: Vec<_> = fs::read_dir(&self.folder)?
            .flatten()
            .filter(|file| file.file_name().as_encoded_bytes().starts_with(PREFIX.as_bytes()))
            .filter_map(|file| {
                let about = file.metadata().ok()?;
                Some((about.modified().ok()?, about.len(), file.path()))
            })
            .collect();
        files.sort_unstable();
        let mut kept = 0u64;
        for (_, bytes, path) in files.iter().rev() {
            kept = kept.saturating_add(*bytes);
            if kept > room {
                // Another process may have removed it first.
                let _ = fs::remove_file(path);
            }
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use std::thread;

    use tempfile::{TempDir, tempdir};

    use super::*;

    const IMAGE_BYTES: usize = 1000;

    fn cache_in(home: &TempDir, capacity: u64) -> Cache {
        Cache { folder: home.path().join("a cache"), capacity }
    }

    /// Fetches the image made of `byte`, and tells whether it had to be compiled.
    fn fetch(cache: &Cache, byte: u8) -> (Option<PathBuf>, bool) {
        let mut compiled = false;
        let compiler = || {
            compiled = true;
            Ok(vec![byte; IMAGE_BYTES])
        };
        let entry = cache.get_or_insert(Key::of([&[byte][..]]), compiler).unwrap();
        assert_eq!(entry.bytes, [byte; IMAGE_BYTES]);
        (entry.path, compiled)
    }

    #[test]
    fn a_damaged_entry_is_compiled_again_and_replaced() {
        let home = tempdir().unwrap();
        let cache = cache_in(&home, DEFAULT_CAPACITY);
        let path = fetch(&cache, 1).0.unwrap();
        let whole = fs::read(&path).unwrap();
        let another = fs::read(fetch(&cache, 2).0.unwrap()).unwrap();
        let flipped = [&[0], &whole[1..]].concat();
        for damaged in [&[], &whole[..500], &flipped, &another] {
            fs::write(&path, damaged).unwrap();
            assert!(fetch(&cache, 1).1);
            assert!(!fetch(&cache, 1).1);
        }
    }

    #[test]
    fn a_folder_that_cannot_be_made_only_costs_time() {
        let home = tempdir().unwrap();
        let cache = cache_in(&home, DEFAULT_CAPACITY);
        fs::write(&cache.folder, "a file in the way").unwrap();
        assert_eq!([fetch(&cache, 1), fetch(&cache, 1)], [(None, true), (None, true)]);
    }

    #[test]
    fn concurrent_writers_leave_one_whole_entry_each() {
        let home = tempdir().unwrap();
        let cache = cache_in(&home, DEFAULT_CAPACITY);
        thread::scope(|scope| {
            for _ in 0..8 {
                scope.spawn(|| (0..20).for_each(|byte| drop(fetch(&cache, byte))));
            }
        });
        assert_eq!(fs::read_dir(&cache.folder).unwrap().count(), 20);
        assert!((0..20).all(|byte| !fetch(&cache, byte).1));
    }

    #[test]
    fn the_least_recently_used_entry_goes_and_other_files_stay() {
        let home = tempdir().unwrap();
        let cache = cache_in(&home, 2500);
        let paths = [1, 2].map(|byte| fetch(&cache, byte).0.unwrap());
        let notes = cache.folder.join("notes");
        fs::write(&notes, [0; 5000]).unwrap();
        for path in paths.iter().chain([&notes]) {
            File::open(path).unwrap().set_modified(SystemTime::UNIX_EPOCH).unwrap();
        }
        fetch(&cache, 1);
        fetch(&cache, 3);
        assert_eq!([&paths[0], &paths[1], &notes].map(|path| path.exists()), [true, false, true]);
    }

    #[test]
    fn inputs_do_not_run_together() {
        assert_ne!(Key::of([&b"ab"[..], b"c"]), Key::of([&b"a"[..], b"bc"]));
    }
}
