//! What a thread needs to drive one device, kept between constructs so that none has to make it.

use std::cell::RefCell;
use std::mem::ManuallyDrop;
use std::ops::{Deref, DerefMut};
use std::sync::atomic::{AtomicU32, Ordering};
use std::sync::{Mutex, MutexGuard};

use ferry_mapping::Region;

use super::launch::Launcher;
use crate::config::Config;
use crate::device::MAX_DEVICES;
use crate::stream::Stream;
use crate::{Device, Result, lock};

pub struct Lane {
    pub stream: Stream,
    pub(super) region: Region<'static>,
    pub(super) launcher: Launcher,
}

/// The lanes of a device that no thread keeps.
struct IdleLanes {
    #[expect(clippy::vec_box, reason = "a lane is large, and moves in and out at every construct")]
    lanes: Mutex<Vec<Box<Lane>>>,
    made: AtomicU32,
}

/// By device number.
static IDLE: [IdleLanes; MAX_DEVICES] =
    [const { IdleLanes { lanes: Mutex::new(Vec::new()), made: AtomicU32::new(0) } }; _];

/// One lane for each device number.
struct ThreadLanes(RefCell<Vec<Option<Box<Lane>>>>);

thread_local! {
    static THREAD_LANES: ThreadLanes = const { ThreadLanes(RefCell::new(Vec::new())) };
}

impl Drop for ThreadLanes {
    fn drop(&mut self) {
        self.0.take().into_iter().flatten().for_each(Lane::make_idle);
    }
}

impl Lane {
    #[cold]
    fn find_or_make(device: &'static Device) -> Result<Box<Self>> {
        let idle = &IDLE[device.number()];
        if let Some(lane) = lock(&idle.lanes).pop() {
            return Ok(lane);
        }
        let stream = Stream::new(device, idle.made.fetch_add(1, Ordering::Relaxed))?;
        let mut region = Region::new(device.table());
        region.always_attach = Config::get().always_attach;
        Ok(Box::new(Self { stream, region, launcher: Launcher::default() }))
    }

    #[cold]
    fn make_idle(self: Box<Self>) {
        lock(&IDLE[self.stream.device().number()].lanes).push(self);
    }
}

/// A lane in use. It is out of its thread's list meanwhile, so a nested call gets another.
pub struct Lease {
    lane: ManuallyDrop<Box<Lane>>,
    _turn: Option<MutexGuard<'static, ()>>,
}

impl Lease {
    #[inline]
    pub fn take(device: &'static Device) -> Result<Self> {
        // The thread's list is gone while its destructors run, and they may offload too.
        let own = THREAD_LANES.try_with(|it| it.0.borrow_mut().get_mut(device.number())?.take());
        let lane = match own {
            Ok(Some(lane)) => lane,
            _ => Lane::find_or_make(device)?,
        };
        let started = lane.stream.started();
        let turn = started.interceptor.is_some().then(|| lock(&started.turn));
        Ok(Self { lane: ManuallyDrop::new(lane), _turn: turn })
    }
}

impl Drop for Lease {
    #[inline]
    fn drop(&mut self) {
        // SAFETY: the field is not used again.
        let lane = unsafe { ManuallyDrop::take(&mut self.lane) };
        let number = lane.stream.device().number();
        let mut spare = Some(lane);
        _ = THREAD_LANES.try_with(|it| {
            let mut lanes = it.0.borrow_mut();
            if lanes.len() <= number {
                lanes.resize_with(number + 1, || None);
            }
            std::mem::swap(&mut lanes[number], &mut spare);
        });
        if let Some(lane) = spare {
            lane.make_idle();
        }
    }
}

impl Deref for Lease {
    type Target = Lane;

    #[inline]
    fn deref(&self) -> &Lane {
        &self.lane
    }
}

impl DerefMut for Lease {
    #[inline]
    fn deref_mut(&mut self) -> &mut Lane {
        &mut self.lane
    }
}
