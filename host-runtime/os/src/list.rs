//! A list that only grows, so that reading it takes no lock.

use std::iter;
use std::sync::OnceLock;

/// Such a list, for a `static`.
pub struct AppendList<T>(OnceLock<Box<(T, AppendList<T>)>>);

impl<T> AppendList<T> {
    /// An empty list.
    #[expect(clippy::new_without_default, reason = "it is only made in constants")]
    pub const fn new() -> Self {
        Self(OnceLock::new())
    }

    /// Adds `item` at the end.
    pub fn push(&self, item: T) {
        let (mut rest, mut node) = (self, Box::new((item, Self::new())));
        while let Err(refused) = rest.0.set(node) {
            (rest, node) = (&rest.0.wait().1, refused);
        }
    }

    /// Whether nothing has been added.
    #[inline]
    pub fn is_empty(&self) -> bool {
        self.0.get().is_none()
    }

    /// The items, oldest first.
    pub fn iter(&self) -> impl Iterator<Item = &T> {
        iter::successors(self.0.get(), |node| node.1.0.get()).map(|node| &node.0)
    }
}
