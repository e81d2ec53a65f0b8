//! A tool's own state for each queue, found without a lock.

use std::iter;
use std::sync::OnceLock;

use ferry_core::MAX_DEVICES;

use crate::Context;

/// One `T` for each queue of each device. A queue serves one thread at a time, so a lock inside `T`
/// is never contended, and it stays with a `nowait` construct that changes threads.
pub struct PerQueue<T>(Box<[OnceLock<Box<Shelves<T>>>]>);

/// Shelf `n` holds 2^n values, so that the list grows and no value ever moves.
type Shelves<T> = [OnceLock<Box<[Padded<T>]>>; u32::BITS as usize + 1];

#[derive(Default)]
#[repr(align(128))]
struct Padded<T>(T);

impl<T> Default for PerQueue<T> {
    fn default() -> Self {
        Self(iter::repeat_with(OnceLock::new).take(MAX_DEVICES).collect())
    }
}

impl<T: Default> PerQueue<T> {
    /// The value for the queue of `context`, if it has one.
    #[inline]
    pub fn get(&self, context: &Context) -> Option<&T> {
        Some(self.at(context.device.number(), context.queue?))
    }

    #[inline]
    fn at(&self, device: usize, queue: u32) -> &T {
        let shelves = self.0[device].get_or_init(|| Box::new([const { OnceLock::new() }; _]));
        let position = queue as usize + 1;
        let length = 1 << position.ilog2();
        let shelf = shelves[position.ilog2() as usize]
            .get_or_init(|| iter::repeat_with(Padded::default).take(length).collect());
        &shelf[position - length].0
    }
}

#[cfg(test)]
mod tests {
    use std::cell::Cell;

    use super::*;

    #[test]
    fn each_queue_keeps_its_own_value() {
        let values = PerQueue::<Cell<(usize, u32)>>::default();
        let places = || [0, 255].into_iter().flat_map(|device| (0..70).map(move |n| (device, n)));
        places().for_each(|place| values.at(place.0, place.1).set(place));
        assert!(places().all(|place| values.at(place.0, place.1).get() == place));
    }
}
