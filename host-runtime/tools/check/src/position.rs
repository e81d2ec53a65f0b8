//! Positions in the program. They are cheap to note, and are turned into source lines only for a finding.

use std::hash::BuildHasher;
use std::path::{Path, PathBuf};
use std::{env, path};

use ferry_plugin_vgpu::events::{Backtrace, SourceLine};
use ferry_runtime::StreamApi;
use ferry_runtime::mapping::SourceLocation;
use ferry_symbols::{CallStack, Frame, frames, is_programs_own};
use rustc_hash::FxBuildHasher;

use crate::report::Location;

/// The calls that a report shows of one stack.
const MOST_CALLERS: usize = 4;

/// Which kernel something happened in.
pub struct KernelName {
    pub symbol: String,
    pub location: &'static SourceLocation,
    /// The thread that runs the sequential code of a generic kernel.
    pub main_thread: Option<u32>,
    pub calls: CallStack,
    /// Its language, unless that is OpenMP or Rust.
    pub api: Option<StreamApi>,
}

impl KernelName {
    /// Where it was launched.
    pub fn position(&self) -> Position {
        match self.api {
            Some(_) => Position::Host(self.calls.clone()),
            None => Position::construct(self.location, &self.calls),
        }
    }

    /// The number by which OpenMP knows the hardware's `thread`.
    pub fn label(&self, thread: u32) -> u32 {
        if Some(thread) == self.main_thread { 0 } else { thread }
    }
}

#[derive(Clone)]
pub enum Position {
    Unknown,
    /// With the calls that led there, if they are known.
    Directive(&'static SourceLocation, CallStack),
    Host(CallStack),
    Kernel(Backtrace),
    Line(SourceLine),
}

impl Position {
    /// Where the program called the runtime, on this thread.
    pub fn caller() -> Self {
        Self::Host(CallStack::capture())
    }

    /// The directive at `location`, if the compiler gave that.
    pub fn directive(location: &'static SourceLocation) -> Self {
        Self::construct(location, &CallStack::default())
    }

    /// The same, as `calls` reached it.
    pub fn construct(location: &'static SourceLocation, calls: &CallStack) -> Self {
        if location.is_known() { Self::Directive(location, calls.clone()) } else { Self::Unknown }
    }

    /// The directive that this thread is carrying out, or else [`Position::caller`].
    pub fn here(location: &'static SourceLocation) -> Self {
        let calls = CallStack::capture();
        if location.is_known() { Self::Directive(location, calls) } else { Self::Host(calls) }
    }

    /// The program's own calls that lead to [`Position::locate`], innermost first.
    pub fn callers(&self) -> Vec<Location> {
        let (Self::Directive(_, calls) | Self::Host(calls)) = self else { return Vec::new() };
        calls.own_frames().iter().skip(1).take(MOST_CALLERS).map(location_of).collect()
    }

    pub fn identity(&self) -> u64 {
        match self {
            Self::Unknown => 0,
            Self::Directive(location, _) => std::ptr::from_ref(*location).addr() as u64,
            Self::Line(it) => FxBuildHasher.hash_one((&it.path, it.line, it.column)),
            Self::Host(calls) => FxBuildHasher.hash_one(calls),
            Self::Kernel(backtrace) => FxBuildHasher.hash_one(backtrace.calls()),
        }
    }

    /// Its line in the program's own code, as opposed to the runtime's or a system header's.
    pub fn locate(&self) -> Location {
        match self {
            Self::Unknown => Location::default(),
            Self::Directive(directive, calls)
                if !is_programs_own(Path::new(directive.file))
                    && let Some(own) = calls.own_frames().first() =>
            {
                location_of(own)
            }
            Self::Directive(directive, _) => Location {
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
            Self::Host(calls) => innermost(calls.frames()),
            Self::Kernel(backtrace) => innermost(frames(backtrace.file(), backtrace.calls())),
        }
    }
}

fn innermost(frames: Vec<Frame>) -> Location {
    let frame = frames.iter().find(|it| it.is_programs_own()).or(frames.first());
    frame.map(location_of).unwrap_or_default()
}

fn location_of(frame: &Frame) -> Location {
    let Frame { function, path, line, column, .. } = frame.clone();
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
        let name: PathBuf =
            file.components().filter(|it| matches!(it, path::Component::Normal(_))).collect();
        CallStack::capture()
            .frames()
            .into_iter()
            .filter_map(|it| it.path)
            .find(|it| it.ends_with(&name))
    };
    let near = path::absolute(file).ok().filter(|it| it.exists());
    near.or_else(by_debug_information).unwrap_or_else(|| file.to_owned())
}
