//! What all directives share: finding the device, failing, and `nowait`.

use std::ffi::c_void;
use std::ptr;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};

use ferry_runtime::abi::source::Ident;
use ferry_runtime::mapping::SourceLocation;
use ferry_runtime::{Construct, ConstructInfo, ConstructKind, Result};

use crate::{compiler, devices, ending, fatal, gate, libomp};

/// Polls of unfinished work before its thread gives up on other tasks and waits.
const POLLS_BEFORE_WAITING: u32 = 8;

/// The tasks with deferred work, which libomp puts back in a queue after each poll.
static DEFERRED_TASKS: AtomicUsize = AtomicUsize::new(0);

/// libomp loses a task that goes back in a queue while its helper threads end, and then waits for it
/// for ever. So once the process is ending, each task finishes its work at the next poll.
pub fn has_deferred_tasks() -> bool {
    DEFERRED_TASKS.load(SeqCst) != 0
}

/// What a call says about its directive, beside the items.
#[derive(Clone, Copy)]
pub struct Directive {
    pub kind: ConstructKind,
    pub ident: *const Ident,
    pub device: i64,
    pub nowait: bool,
}

/// The unfinished work of a `nowait` directive, which its task holds.
struct Deferred {
    construct: Construct,
    location: &'static SourceLocation,
    polls: u32,
}

impl Directive {
    /// Lets `submit` give the device its work, and sees that to its end. False if the directive
    /// is for the host instead.
    ///
    /// # Safety
    /// `ident` is null or valid.
    #[inline]
    pub unsafe fn carry_out(self, submit: impl FnOnce(&mut Construct) -> Result<()>) -> bool {
        gate::enter(|| {
            // SAFETY: the same contract.
            let mut location = unsafe { compiler::location(self.ident) };
            let run = || {
                let Some(device) = devices::for_directive(self.device)? else { return Ok(false) };
                let info = ConstructInfo { kind: self.kind, location, nowait: self.nowait };
                let mut construct = device.construct(info)?;
                let submitted = submit(&mut construct);
                location = construct.location();
                submitted?;
                let can_defer = self.nowait && construct.can_defer() && !ending::has_begun();
                match can_defer.then(libomp::async_handle).flatten() {
                    Some(handle) => {
                        DEFERRED_TASKS.fetch_add(1, SeqCst);
                        let deferred = Box::new(Deferred { construct, location, polls: 0 });
                        // SAFETY: the handle is a field of the running task.
                        unsafe { handle.write(Box::into_raw(deferred).cast()) };
                    }
                    None => construct.finish()?,
                }
                Ok(true)
            };
            run().unwrap_or_else(|error| {
                if !self.nowait {
                    fatal::directive_failed(location, &error);
                }
                fatal::task_failed(location, &error);
                true
            })
        })
    }
}

/// libomp calls this for a task that has deferred work, until the handle is null.
#[unsafe(no_mangle)]
unsafe extern "C" fn __tgt_target_nowait_query(handle: *mut *mut c_void) {
    gate::enter(|| {
        // SAFETY: the handle is a field of the task, which one thread runs at a time.
        let Some(handle) = (unsafe { handle.cast::<Option<Box<Deferred>>>().as_mut() }) else {
            return;
        };
        let is_due = |deferred: &mut Box<Deferred>| {
            deferred.polls += 1;
            deferred.polls > POLLS_BEFORE_WAITING
                || ending::has_begun()
                || deferred.construct.is_ready()
        };
        if let Some(Deferred { construct, location, .. }) = handle.take_if(is_due).map(|it| *it) {
            DEFERRED_TASKS.fetch_sub(1, SeqCst);
            construct.finish().unwrap_or_else(|error| fatal::task_failed(location, &error));
        }
    });
}

/// For the entry points that predate source locations.
pub const NO_IDENT: *const Ident = ptr::null();
