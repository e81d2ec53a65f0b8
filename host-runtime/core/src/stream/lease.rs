//! Each thread keeps a stream for each device between calls, so that no call has to make one.

use std::cell::RefCell;
use std::mem::ManuallyDrop;
use std::ops::{Deref, DerefMut};
use std::sync::{Mutex, MutexGuard};

use super::Stream;
use crate::{Device, MAX_DEVICES, Result, lock};

/// By device number, the streams that no thread keeps.
#[expect(clippy::vec_box, reason = "a stream is large, and moves in and out at every call")]
static IDLE: [Mutex<Vec<Box<Stream>>>; MAX_DEVICES] = [const { Mutex::new(Vec::new()) }; _];

/// One stream for each device number.
struct ThreadStreams(RefCell<Vec<Option<Box<Stream>>>>);

thread_local! {
    static OWN: ThreadStreams = const { ThreadStreams(RefCell::new(Vec::new())) };
}

impl Drop for ThreadStreams {
    fn drop(&mut self) {
        self.0.take().into_iter().flatten().for_each(make_idle);
    }
}

#[cold]
fn find_or_make(device: &'static Device) -> Result<Box<Stream>> {
    let idle = lock(&IDLE[device.number()]).pop();
    idle.map_or_else(|| Stream::new(device).map(Box::new), Ok)
}

#[cold]
fn make_idle(stream: Box<Stream>) {
    lock(&IDLE[stream.device().number()]).push(stream);
}

/// The calling thread's stream, while it is in use. A nested call gets another. Whoever holds a lease
/// waits for the stream before dropping it.
pub struct Lease {
    stream: ManuallyDrop<Box<Stream>>,
    /// Boxed, as it is rare and every call moves the lease.
    _turn: Option<Box<MutexGuard<'static, ()>>>,
}

impl Lease {
    /// Borrows this thread's stream on `device`. Under an exclusive tool, this waits for the device.
    #[inline(always)]
    pub fn take(device: &'static Device) -> Result<Self> {
        // The thread's list is gone while its destructors run, and they may use a device too.
        let stream = match OWN.try_with(|it| it.0.borrow_mut().get_mut(device.number())?.take()) {
            Ok(Some(stream)) => stream,
            _ => find_or_make(device)?,
        };
        let turn = stream.started.turn.as_ref().map(|it| Box::new(lock(it)));
        Ok(Self { stream: ManuallyDrop::new(stream), _turn: turn })
    }
}

impl Drop for Lease {
    #[inline(always)]
    fn drop(&mut self) {
        // SAFETY: the field is not used again.
        let stream = unsafe { ManuallyDrop::take(&mut self.stream) };
        let number = stream.device().number();
        let mut spare = Some(stream);
        _ = OWN.try_with(|it| {
            let mut streams = it.0.borrow_mut();
            if streams.len() <= number {
                streams.resize_with(number + 1, || None);
            }
            std::mem::swap(&mut streams[number], &mut spare);
        });
        if let Some(stream) = spare {
            make_idle(stream);
        }
    }
}

impl Deref for Lease {
    type Target = Stream;

    #[inline]
    fn deref(&self) -> &Stream {
        &self.stream
    }
}

impl DerefMut for Lease {
    #[inline]
    fn deref_mut(&mut self) -> &mut Stream {
        &mut self.stream
    }
}
