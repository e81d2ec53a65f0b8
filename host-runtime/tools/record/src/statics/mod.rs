//! The `static` variables of device code. A program registers none of them, so they are found in
//! the code itself.

mod bitcode;
mod native;

use std::ffi::CString;

use ferry_runtime::LoadedImage;
use ferry_runtime::plugin::{Global, Image};

/// How the names of the compiler's own variables start, of the device runtime's, and of the C
/// library's start-up code.
const NOT_THE_PROGRAMS: [&str; 5] = [".", "__", "_R", "_ZN4ompx", "completed."];

/// The program's variables in `code` that are writable and local to it. A GPU's native code has none
/// that can be told.
pub fn names(code: &[u8]) -> Vec<String> {
    let mut names = bitcode::names(code);
    names.extend(native::locals(code).into_iter().map(|local| local.name));
    names
        .retain(|name| !name.is_empty() && !NOT_THE_PROGRAMS.iter().any(|it| name.starts_with(it)));
    names
}

/// The image as the program has it, out of any container.
pub fn code_of(image: &LoadedImage) -> &[u8] {
    Image::identify(image.bytes()).map_or(image.bytes(), |image| image.bytes)
}

/// Finds them in a loaded image, as far as its device can.
pub struct Finder<'a> {
    image: &'a LoadedImage,
    native: native::Located,
}

impl<'a> Finder<'a> {
    pub fn new(image: &'a LoadedImage) -> Self {
        Self { image, native: native::locate(code_of(image), image.module()) }
    }

    pub fn find(&self, name: &str) -> Option<Global> {
        let ask = |name: &str| self.image.module().global(&CString::new(name).ok()?).ok()?;
        // PTX has no dots in its names.
        let in_ptx = || ask(&name.replace('.', "_$_"));
        let found = self.native.get(name).copied().or_else(|| ask(name)).or_else(in_ptx);
        found.filter(|global| global.bytes > 0)
    }
}
