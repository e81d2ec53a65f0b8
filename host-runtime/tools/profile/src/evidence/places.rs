//! Lines for the calls of routines such as `omp_target_memcpy`, which come with no location.

use std::sync::Mutex;

use ferry_runtime::mapping::SourceLocation;
use ferry_runtime::{ConstructKind, Context, Purpose};
use ferry_symbols::{CallStack, Frame, LoadedObject, caller};
use rustc_hash::FxHashMap;

use crate::lock;

/// By return address, so that debug information is read once for each call in the program.
pub struct Places(Mutex<FxHashMap<usize, &'static SourceLocation>>);

impl Places {
    pub fn new() -> Self {
        caller::want();
        Self(Mutex::default())
    }

    /// Where the program asked for the operation that this thread is carrying out.
    pub fn of(&self, context: &Context, purpose: Purpose) -> &'static SourceLocation {
        if purpose != Purpose::Explicit || context.construct.is_some() {
            return context.location();
        }
        let address = caller::find();
        if let Some(known) = lock(&self.0).get(&address) {
            return known;
        }
        // This takes the loader's lock, whose holder may be a constructor that wants ours.
        let found = locate(address).unwrap_or(SourceLocation::UNKNOWN);
        lock(&self.0).insert(address, found);
        found
    }
}

/// The file and line of the call of the function that has asked for this thread's copy.
pub fn caller_of_function(context: &Context) -> Option<(String, u32)> {
    let is_explicit =
        context.construct.is_none_or(|it| it.kind == ConstructKind::Update && !it.nowait);
    let frame = is_explicit.then(CallStack::capture)?.own_frames().into_iter().nth(1)?;
    Some((frame.path?.to_string_lossy().into_owned(), frame.line?))
}

fn locate(address: usize) -> Option<&'static SourceLocation> {
    let frames = LoadedObject::at(address)?.frames_of_call(address);
    let Frame { function, path, line, column, .. } =
        frames.into_iter().find(Frame::is_programs_own)?;
    let function = function.unwrap_or_default();
    // A directive's function has no parameters, and a C++ symbol's does.
    let function =
        function.split_once('(').filter(|it| !it.0.is_empty()).map_or(&*function, |it| it.0);
    Some(SourceLocation::intern(&path?.to_string_lossy(), function, line?, column.unwrap_or(0)))
}
