//! Driver objects that cost too much to make for each use.

use std::mem::ManuallyDrop;
use std::ops::Deref;
use std::sync::{Arc, Mutex};

use ferry_plugin::Result;

use crate::lock;

/// Objects that are not in use. They are dropped when the pool and all its leases have been.
pub struct Pool<T>(Arc<Mutex<Vec<T>>>);

impl<T> Default for Pool<T> {
    fn default() -> Self {
        Self(Arc::default())
    }
}

impl<T> Pool<T> {
    /// Takes an idle object, or else the one that `create` makes.
    pub fn take(&self, create: impl FnOnce() -> Result<T>) -> Result<Lease<T>> {
        self.take_if(|_| true, create)
    }

    /// Takes an idle object that `suits`, or else the one that `create` makes.
    pub fn take_if(
        &self,
        suits: impl Fn(&T) -> bool,
        create: impl FnOnce() -> Result<T>,
    ) -> Result<Lease<T>> {
        let found = {
            let mut idle = lock(&self.0);
            idle.iter().rposition(suits).map(|index| idle.swap_remove(index))
        };
        let object = ManuallyDrop::new(found.map_or_else(create, Ok)?);
        Ok(Lease { object, home: Arc::clone(&self.0) })
    }

    /// Adds an idle object.
    pub fn add(&self, object: T) {
        lock(&self.0).push(object);
    }
}

/// An object that goes back to its [`Pool`] when dropped.
pub struct Lease<T> {
    object: ManuallyDrop<T>,
    home: Arc<Mutex<Vec<T>>>,
}

impl<T> Deref for Lease<T> {
    type Target = T;

    fn deref(&self) -> &T {
        &self.object
    }
}

impl<T> Drop for Lease<T> {
    fn drop(&mut self) {
        // SAFETY: the lease is not used again.
        lock(&self.home).push(unsafe { ManuallyDrop::take(&mut self.object) });
    }
}
