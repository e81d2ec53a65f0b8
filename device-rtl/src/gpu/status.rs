//! One byte for each thread, which says where it is. So entering a region needs no barrier.

use super::storage::{PerThread, shared};

shared! {
    static STATUS: PerThread<Status>;
}

#[derive(Clone, Copy)]
#[repr(transparent)]
pub struct Status(u8);

impl Status {
    /// The current task is explicit.
    pub const EXPLICIT: u8 = 1 << 5;
    /// The current task is final.
    pub const FINAL: u8 = 1 << 6;
    /// The thread has control variables of its own.
    pub const OWN_ICVS: u8 = 1 << 7;

    /// Outside every region and task.
    pub const SEQUENTIAL: Self = Self(0);

    const MAX_LEVEL: u8 = Self::EXPLICIT - 1;

    pub fn current() -> Self {
        STATUS.mine().get()
    }

    /// That of a thread which is waiting for this one.
    pub fn of(thread: u32) -> Self {
        STATUS.of(thread).get()
    }

    pub fn install(self) {
        STATUS.mine().set(self);
    }

    /// As `install`, by a worker; see [`Shared::publish`](super::storage::Shared::publish).
    pub fn publish(self) {
        STATUS.mine().publish(self);
    }

    /// The status in a parallel region that begins here.
    pub fn descended(self) -> Self {
        Self(self.0 & Self::OWN_ICVS | (self.level() as u8 + 1).min(Self::MAX_LEVEL))
    }

    pub fn level(self) -> u32 {
        (self.0 & Self::MAX_LEVEL).into()
    }

    pub fn has(self, flag: u8) -> bool {
        self.0 & flag != 0
    }

    /// Sets `flags` for the rest of the current task.
    pub fn add(flags: u8) {
        Self(Self::current().0 | flags).install();
    }
}
