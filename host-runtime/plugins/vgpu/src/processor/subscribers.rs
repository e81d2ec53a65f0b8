//! Hands a core's events to its subscribers.

use std::any::Any;
use std::ptr::NonNull;
use std::sync::Arc;

use super::{Core, Processor};
use crate::events::{CoreSubscriber, Event, LaunchSubscriber};

/// Boxes, as raw pointers because compiled code reaches into them too.
#[derive(Default)]
pub struct Subscribers(Vec<NonNull<dyn CoreSubscriber>>);

// SAFETY: it is empty whenever its processor changes threads.
unsafe impl Send for Subscribers {}

impl Processor {
    pub fn subscribe(&mut self, launches: &[Arc<dyn LaunchSubscriber>]) {
        for (index, launch) in launches.iter().enumerate() {
            let subscriber = NonNull::from(Box::leak(Arc::clone(launch).on_core_begin(Core(self))));
            self.registers.subscribers[index] = subscriber.expose_provenance().get();
            self.subscribers.0.push(subscriber);
        }
    }

    pub fn unsubscribe(&mut self) {
        for subscriber in std::mem::take(&mut self.subscribers.0) {
            // SAFETY: `subscribe` leaked this box, and no kernel code is left to run on the core.
            unsafe { Box::from_raw(subscriber.as_ptr()) }.on_end(Core(self));
        }
    }
}

impl Core<'_> {
    #[inline]
    pub(crate) fn tell_all(self, event: &Event<'_>) {
        self.tell(u8::MAX, event);
    }

    /// Tells the subscribers that have a bit in `wanted_by`.
    #[inline]
    pub(crate) fn tell(self, wanted_by: u8, event: &Event<'_>) {
        for (index, subscriber) in self.0.subscribers.0.iter().enumerate() {
            if wanted_by >> index & 1 == 1 {
                // SAFETY: a subscriber is borrowed only during a call of its own, and none makes events.
                unsafe { &mut *subscriber.as_ptr() }.on_event(self, event.clone());
            }
        }
    }

    /// The core's subscriber of type `T`, for a function that its own code has called.
    ///
    /// # Safety
    /// As for [`Core::current`], and the subscriber is not borrowed already.
    #[inline]
    pub unsafe fn subscriber<'a, T: CoreSubscriber>(self) -> &'a mut T {
        // SAFETY: the caller's promise.
        let mut all =
            self.0.subscribers.0.iter().map(|it| unsafe { &mut *it.as_ptr() } as &mut dyn Any);
        all.find_map(|it| it.downcast_mut()).expect("only a subscriber's own code calls it")
    }
}
