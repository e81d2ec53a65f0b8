//! The calls that led a host thread into the runtime.

use std::collections::BTreeMap;
use std::ffi::c_void;
use std::sync::{Arc, Mutex};

use ferry_os::lock;

use crate::frames::Frame;
use crate::loaded::LoadedObject;

/// Enough to get from a hook, through the runtime, into the program.
const CAPTURED_CALLS: usize = 96;
/// The program's own calls among those, whose lines are looked up.
const LOCATED_CALLS: usize = 12;

/// Return addresses, innermost first.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct CallStack(Arc<[usize]>);

impl CallStack {
    /// That of this thread. It costs a few microseconds.
    pub fn capture() -> Self {
        let mut calls = [std::ptr::null_mut::<c_void>(); CAPTURED_CALLS];
        // SAFETY: the array has room for that many.
        let count = unsafe { libc::backtrace(calls.as_mut_ptr(), CAPTURED_CALLS as i32) };
        Self(calls[..count.max(0) as usize].iter().map(|call| call.addr()).collect())
    }

    /// In a signal handler, that of the code which was stopped at `instruction`.
    pub fn of_fault(instruction: usize) -> Self {
        let all = Self::capture();
        let callers = all.0.iter().skip_while(|&&it| it != instruction).skip(1);
        // A return address follows its instruction.
        Self([instruction + 1].into_iter().chain(callers.copied()).collect())
    }

    /// Whether its innermost call, outside the system's libraries, is Ferry's own.
    pub fn starts_in_ferry(&self) -> bool {
        let mut objects = self.0.iter().filter_map(|&call| LoadedObject::at(call));
        objects.find(|it| !is_system(it)) == ferry()
    }

    /// The frames that are neither Ferry's nor the system's.
    pub fn frames(&self) -> Vec<Frame> {
        let own = ferry();
        let describe = |&call: &usize| {
            let object = LoadedObject::at(call).filter(|it| Some(it) != own.as_ref())?;
            (!is_system(&object)).then(|| remembered_frames(&object, call))
        };
        self.0.iter().filter_map(describe).take(LOCATED_CALLS).flatten().collect()
    }

    /// The frames with a line in the program's own sources, each line once.
    pub fn own_frames(&self) -> Vec<Frame> {
        let mut frames = self.frames();
        frames.retain(|it| it.is_programs_own() && it.line.is_some());
        // flang makes a `main` of its own, at the last line of the main program.
        if let Some(main) = frames.iter().position(|it| it.function.as_deref() == Some("main")) {
            frames.truncate(main + 1);
        }
        frames.dedup_by(|one, other| (&one.path, one.line) == (&other.path, other.line));
        frames
    }
}

fn ferry() -> Option<LoadedObject> {
    LoadedObject::at(ferry as fn() -> _ as usize)
}

fn is_system(object: &LoadedObject) -> bool {
    let name = object.path.file_name().unwrap_or_default().to_string_lossy();
    ["libomp.", "libiomp", "libc.", "ld-linux"].iter().any(|it| name.starts_with(it))
}

/// Debug information is read once for each call in the program.
fn remembered_frames(object: &LoadedObject, call: usize) -> Vec<Frame> {
    static KNOWN: Mutex<BTreeMap<usize, (LoadedObject, Vec<Frame>)>> = Mutex::new(BTreeMap::new());
    let known = lock(&KNOWN).get(&call).filter(|it| it.0 == *object).map(|it| it.1.clone());
    known.unwrap_or_else(|| {
        let frames = object.frames_of_call(call);
        lock(&KNOWN).insert(call, (object.clone(), frames.clone()));
        frames
    })
}
