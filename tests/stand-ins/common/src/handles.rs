//! Driver objects by handle.

use std::any::type_name;
use std::collections::BTreeMap;
use std::sync::atomic::{AtomicUsize, Ordering};

use crate::Misuse;
use crate::control::Live;

/// The live objects of one type. No two objects of any type ever share a handle.
pub struct Handles<T>(BTreeMap<usize, (T, Live)>);

impl<T> Default for Handles<T> {
    fn default() -> Self {
        Self(BTreeMap::new())
    }
}

impl<T> Handles<T> {
    /// Adds `object`, and returns its handle, which is no valid address.
    pub fn insert(&mut self, object: T) -> usize {
        static NEXT: AtomicUsize = AtomicUsize::new(0xdead_0000_0000_0000);
        let handle = NEXT.fetch_add(16, Ordering::Relaxed);
        self.0.insert(handle, (object, Live::default()));
        handle
    }

    /// The object behind `handle`.
    pub fn get(&mut self, handle: usize) -> Result<&mut T, Misuse> {
        self.0.get_mut(&handle).map(|(object, _)| object).ok_or_else(|| Self::unknown(handle))
    }

    /// Takes the object behind `handle` out.
    pub fn remove(&mut self, handle: usize) -> Result<T, Misuse> {
        self.0.remove(&handle).map(|(object, _)| object).ok_or_else(|| Self::unknown(handle))
    }

    /// Every live object.
    pub fn objects(&mut self) -> impl Iterator<Item = &mut T> {
        self.0.values_mut().map(|(object, _)| object)
    }

    fn unknown(handle: usize) -> Misuse {
        let kind = type_name::<T>().rsplit(':').next().unwrap_or_default();
        Misuse(format!("{handle:#x} is no live {kind}"))
    }
}
