//! Positions in the program. They are cheap to note, and are turned into source lines only for a finding.

use std::ffi::c_void;
use std::hash::BuildHasher;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::{env, path};

use ferry_plugin_vgpu::events::{Backtrace, SourceLine};
use ferry_runtime::mapping::SourceLocation;
use ferry_symbols::{Frame, LoadedObject, frames};
use rustc_hash::FxBuildHasher;

use crate::report::Location;

/// Enough to get from a hook, through the runtime, into the program.
const HOST_FRAMES: usize = 96;
/// The program's own calls among those, whose lines are looked up.
const LOCATED_HOST_FRAMES: usize = 4;

/// Which kernel something happened in.
pub struct KernelName {
    pub symbol: String,
    pub location: &'static SourceLocation,
    /// The thread that runs the sequential code of a generic kernel.
    pub main_thread: Option<u32>,
}

impl KernelName {
    /// The number by which OpenMP knows the hardware's `thread`.
    pub fn label(&self, thread: u32) -> u32 {
        if Some(thread) == self.main_thread { 0 } else { thread }
    }
}

#[derive(Clone)]
pub enum Position {
    Unknown,
    Directive(&'static SourceLocation),
    /// The return addresses of a host thread, innermost first.
    Host(Arc<[usize]>),
    Kernel(Backtrace),
    Line(SourceLine),
}

impl Position {
    /// Where the program called the runtime, on this thread.
    pub fn caller() -> Self {
        let mut frames = [std::ptr::null_mut::<c_void>(); HOST_FRAMES];
        // SAFETY: the array has room for that many.
        let count = unsafe { libc::backtrace(frames.as_mut_ptr(), HOST_FRAMES as i32) };
        Self::Host(frames[..count.max(0) as usize].iter().map(|frame| frame.addr()).collect())
    }

    /// The directive at `location`, if the compiler gave that.
    pub fn directive(location: &'static SourceLocation) -> Self {
        if location.is_known() { Self::Directive(location) } else { Self::Unknown }
    }

    /// The same, or else [`Position::caller`].
    pub fn here(location: &'static SourceLocation) -> Self {
        if location.is_known() { Self::Directive(location) } else { Self::caller() }
    }

    pub fn identity(&self) -> u64 {
        match self {
            Self::Unknown => 0,
            Self::Directive(location) => std::ptr::from_ref(*location).addr() as u64,
            Self::Line(it) => FxBuildHasher.hash_one((&it.path, it.line, it.column)),
            Self::Host(calls) => FxBuildHasher.hash_one(calls),
            Self::Kernel(backtrace) => FxBuildHasher.hash_one(backtrace.calls()),
        }
    }

    /// Its line in the program's own code, as opposed to the runtime's or a system header's.
    pub fn locate(&self) -> Location {
        match self {
            Self::Unknown => Location::default(),
            Self::Directive(directive) => Location {
                line: Some(directive.line),
                column: Some(directive.column).filter(|&it| it != 0),
                function: Some(directive.function.to_owned()).filter(|it| it != "unknown"),
                ..in_file(&find_source(Path::new(directive.file)))
            },
            Self::Line(it) => Location {
                line: Some(it.line),
                column: Some(it.column).filter(|&it| it != 0),
                ..in_file(&it.path)
            },
            Self::Host(calls) => innermost(host_frames(calls)),
            Self::Kernel(backtrace) => innermost(frames(backtrace.file(), backtrace.calls())),
        }
    }
}

fn innermost(frames: Vec<Frame>) -> Location {
    let frame = frames.iter().find(|it| it.is_programs_own()).or(frames.first());
    let Some(Frame { function, path, line, column, .. }) = frame.cloned() else {
        return Location::default();
    };
    Location { line, column, function, ..path.map(|it| in_file(&it)).unwrap_or_default() }
}

fn in_file(file: &Path) -> Location {
    let text = |path: &Path| path.to_string_lossy().into_owned();
    let folder = env::current_dir().unwrap_or_default();
    let file: PathBuf = file.components().collect();
    let short = file.strip_prefix(folder).unwrap_or(&file);
    Location {
        file: Some(text(short)),
        path: file.is_absolute().then(|| text(&file)),
        ..Location::default()
    }
}

/// A directive names its file as the compiler was given it, from a folder that only the program's
/// debug information remembers.
fn find_source(file: &Path) -> PathBuf {
    let by_debug_information = || {
        let Position::Host(calls) = Position::caller() else { return None };
        let name: PathBuf =
            file.components().filter(|it| matches!(it, path::Component::Normal(_))).collect();
        host_frames(&calls).into_iter().filter_map(|it| it.path).find(|it| it.ends_with(&name))
    };
    let near = path::absolute(file).ok().filter(|it| it.exists());
    near.or_else(by_debug_information).unwrap_or_else(|| file.to_owned())
}

/// The frames of `calls` that are neither Ferry's nor the system's.
fn host_frames(calls: &[usize]) -> Vec<Frame> {
    let own = LoadedObject::at(host_frames as fn(_) -> _ as usize);
    let describe = |&call: &usize| {
        let object = LoadedObject::at(call).filter(|it| Some(it) != own.as_ref())?;
        let name = object.path.file_name()?.to_string_lossy();
        let is_system =
            ["libomp.", "libiomp", "libc.", "ld-linux"].iter().any(|it| name.starts_with(it));
        (!is_system).then(|| object.frames_of_call(call))
    };
    calls.iter().filter_map(describe).take(LOCATED_HOST_FRAMES).flatten().collect()
}
