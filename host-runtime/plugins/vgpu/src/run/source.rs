//! From a fiber's stack to lines of the program.

use addr2line::Context;
use addr2line::gimli::{EndianSlice, LittleEndian};
use object::{Object, ObjectSymbol};

use crate::compile::dwarf;
use crate::library::Library;
use crate::manifest::{PREFIX, readable};
use crate::registers::Window;

/// Frames that are followed. Runaway recursion has thousands.
const MOST_FRAMES: usize = 64;

/// The word at `address`, if that lies in `stack`.
///
/// # Safety
/// `stack` is mapped.
pub unsafe fn stack_word(stack: Window, address: usize) -> Option<usize> {
    let fits = address.wrapping_sub(stack.start) <= stack.bytes - size_of::<usize>();
    // SAFETY: the word lies in the caller's mapping.
    fits.then(|| unsafe { (address as *const usize).read_unaligned() })
}

/// An address within each call that led to `frame`, innermost first.
///
/// # Safety
/// `stack` is mapped.
pub unsafe fn callers(stack: Window, mut frame: usize) -> Vec<usize> {
    // SAFETY: the caller's promise.
    let word = |address| unsafe { stack_word(stack, address) };
    let step = || {
        let (outer, return_address) = (word(frame)?, word(frame + size_of::<usize>())?);
        frame = outer;
        return_address.checked_sub(1)
    };
    std::iter::from_fn(step).take(MOST_FRAMES).collect()
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Frame {
    pub function: String,
    /// File, line and column, if the code was compiled with them.
    pub location: Option<String>,
}

pub struct Symbols<'a> {
    library: &'a Library,
    file: Option<object::File<'a>>,
    lines: Option<Context<EndianSlice<'a, LittleEndian>>>,
}

impl<'a> Symbols<'a> {
    pub fn of(library: &'a Library) -> Self {
        let file = object::File::parse(&library.bytes[..]).ok();
        let lines = file.as_ref().and_then(dwarf).and_then(|it| Context::from_dwarf(it).ok());
        Self { library, file, lines }
    }

    pub fn has_lines(&self) -> bool {
        self.file.as_ref().is_some_and(|file| file.section_by_name(".debug_line").is_some())
    }

    /// The image's own functions at these addresses, inlined ones included.
    pub fn frames(&self, addresses: &[usize]) -> Vec<Frame> {
        let own = addresses.iter().filter(|address| self.library.code.contains(address));
        let mut frames: Vec<_> =
            own.flat_map(|it| self.at((it - self.library.base) as u64)).collect();
        frames.retain(|frame| !frame.function.starts_with(PREFIX));
        // A compiler splits one function into several, each named after the one that calls it.
        frames.dedup_by(|outer, inner| {
            let is_part = outer.function.starts_with("__")
                && inner
                    .function
                    .strip_prefix(&outer.function)
                    .is_some_and(|it| it.starts_with('_'));
            if is_part {
                inner.function.clone_from(&outer.function);
            }
            is_part
        });
        frames
    }

    fn symbol_at(&self, address: u64) -> Option<String> {
        for symbol in self.file.as_ref()?.symbols() {
            if address.wrapping_sub(symbol.address()) < symbol.size() {
                return Some(readable(symbol.name().ok()?));
            }
        }
        None
    }

    fn at(&self, address: u64) -> Vec<Frame> {
        let symbol = || self.symbol_at(address).unwrap_or_else(|| "?".to_owned());
        let mut frames = Vec::new();
        let found = self.lines.as_ref().map(|lines| lines.find_frames(address).skip_all_loads());
        if let Some(Ok(mut found)) = found {
            while let Ok(Some(frame)) = found.next() {
                let function = frame.function.and_then(|it| Some(readable(&it.raw_name().ok()?)));
                let location = frame.location.and_then(|it| {
                    let column = it.column.filter(|&it| it != 0).map(|it| format!(":{it}"));
                    Some(format!("{}:{}{}", it.file?, it.line?, column.unwrap_or_default()))
                });
                frames.push(Frame { function: function.unwrap_or_else(symbol), location });
            }
        }
        if frames.is_empty() {
            frames.push(Frame { function: symbol(), location: None });
        }
        frames
    }
}
