//! How a test steers and questions a stand-in. Every stand-in exports the two C functions here.
//!
//! For a whole program, `STAND_IN_FAIL=function:status[:skip]` does what [`Fail`] does.

use std::ffi::{CStr, c_char};
use std::sync::{LazyLock, Mutex, MutexGuard};

use crate::Misuse;

/// What has happened since the stand-in was loaded.
#[derive(Clone, Copy, Debug, Default)]
#[repr(C)]
pub struct Tally {
    /// Calls of any function.
    pub calls: u64,
    /// Calls that were made to fail.
    pub injected: u64,
    /// Calls that broke a rule.
    pub misuses: u64,
    /// Objects and allocations that have not been given back.
    pub live: u64,
}

/// The type of [`ferry_stand_in_fail`].
pub type Fail = unsafe extern "C" fn(function: *const c_char, skip: u64, status: u32);

/// The type of [`ferry_stand_in_tally`].
pub type GetTally = extern "C" fn() -> Tally;

struct Failure {
    function: String,
    skip: u64,
    status: u32,
}

struct State {
    tally: Tally,
    failure: Option<Failure>,
}

fn state() -> MutexGuard<'static, State> {
    static STATE: LazyLock<Mutex<State>> = LazyLock::new(|| {
        let failure = ferry_settings::read_text("STAND_IN_FAIL")
            .map(|text| parse(&text).expect("STAND_IN_FAIL is function:status[:skip]"));
        Mutex::new(State { tally: Tally::default(), failure })
    });
    ferry_os::lock(&STATE)
}

fn parse(text: &str) -> Option<Failure> {
    let mut fields = text.split(':');
    let function = fields.next()?.to_owned();
    let status = ferry_settings::parse(fields.next()?)?;
    Some(Failure { function, status, skip: fields.next().map_or(Some(0), ferry_settings::parse)? })
}

/// Makes one call of `function` return `status` and do nothing, after `skip` that work. An empty
/// name stands for all functions, and a status of zero calls the failure off.
///
/// # Safety
/// `function` is a C string.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn ferry_stand_in_fail(function: *const c_char, skip: u64, status: u32) {
    // SAFETY: the caller's promise.
    let function = unsafe { CStr::from_ptr(function) }.to_string_lossy().into_owned();
    state().failure = (status != 0).then_some(Failure { function, skip, status });
}

/// The counts so far.
#[unsafe(no_mangle)]
pub extern "C" fn ferry_stand_in_tally() -> Tally {
    state().tally
}

/// Counts a call, and returns the status that it is to fail with, if any.
pub fn enter(function: &str) -> Option<u32> {
    let State { tally, failure } = &mut *state();
    tally.calls += 1;
    let planned =
        failure.as_mut().filter(|it| it.function.is_empty() || it.function == function)?;
    if planned.skip > 0 {
        planned.skip -= 1;
        return None;
    }
    tally.injected += 1;
    failure.take().map(|failure| failure.status)
}

/// Counts a misuse, and prints it so that a test program fails even if it drops the status.
pub fn report(function: &str, Misuse(rule): &Misuse) {
    state().tally.misuses += 1;
    ferry_settings::stderr::write(&format!("stand-in: {function}: {rule}\n"));
}

/// Counts as one live object until it is dropped.
pub struct Live(());

impl Default for Live {
    fn default() -> Self {
        state().tally.live += 1;
        Self(())
    }
}

impl Drop for Live {
    fn drop(&mut self) {
        state().tally.live -= 1;
    }
}
