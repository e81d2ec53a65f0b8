//! From addresses in a library to lines of the program.

use object::Object;

use crate::library::Library;
use crate::manifest::{PREFIX, readable};

/// Frames that a report shows of one thread.
const SHOWN_FRAMES: usize = 12;

struct Frame {
    function: String,
    /// File, line and column, if the code was compiled with them.
    location: Option<String>,
}

pub fn has_lines(library: &Library) -> bool {
    let file = object::File::parse(&library.bytes[..]);
    file.is_ok_and(|file| file.section_by_name(".debug_line").is_some())
}

/// A line for each of the image's own functions at these addresses, inlined ones included.
pub fn backtrace(library: &Library, addresses: &[usize]) -> Vec<String> {
    let line = |frame: Frame| match frame.location {
        Some(location) => format!("    in {} at {location}", frame.function),
        None => format!("    in {}", frame.function),
    };
    let mut lines: Vec<_> = frames(library, addresses).into_iter().map(line).collect();
    lines.dedup();
    if lines.len() > SHOWN_FRAMES {
        lines.truncate(SHOWN_FRAMES);
        lines.push("    ...".to_owned());
    }
    lines
}

fn frames(library: &Library, addresses: &[usize]) -> Vec<Frame> {
    let frames = ferry_symbols::frames(&library.bytes, &library.in_file(addresses));
    let mut frames: Vec<_> = frames.into_iter().map(describe).collect();
    frames.retain(|frame| !frame.function.starts_with(PREFIX));
    // A compiler splits one function into several, each named after the one that calls it.
    frames.dedup_by(|outer, inner| {
        let suffix = inner.function.strip_prefix(&outer.function);
        let is_part =
            outer.function.starts_with("__") && suffix.is_some_and(|it| it.starts_with('_'));
        if is_part {
            inner.function.clone_from(&outer.function);
        }
        is_part
    });
    frames
}

fn describe(frame: ferry_symbols::Frame) -> Frame {
    let column = frame.column.map(|it| format!(":{it}")).unwrap_or_default();
    let place = frame.path.zip(frame.line);
    Frame {
        function: frame.symbol.map_or("?".to_owned(), |it| readable(&it)),
        location: place.map(|(path, line)| format!("{}:{line}{column}", path.display())),
    }
}
