//! Environment variables as people type them, and diagnostics whose lines never mix.
//!
//! Case, surrounding spaces and quotes, a BOM and a trailing CR never matter. An empty variable is
//! an unset one. A bad value draws one warning that lists the valid forms, and counts as unset.

mod home;
mod mask;
mod process;
pub mod stderr;
mod values;

use std::collections::BTreeSet;
use std::env;
use std::path::PathBuf;
use std::sync::{Mutex, PoisonError};

pub use home::expand_home;
pub use mask::{mask_forms, parse_mask};
pub use process::Process;
pub use values::{ByteSize, parse_integer};

/// A value that an environment variable can hold.
pub trait Setting: Sized {
    /// The valid forms, to follow the word "use" in a warning.
    fn forms() -> String;

    /// Reads trimmed, lower-case text.
    fn parse(text: &str) -> Option<Self>;
}

/// Reads `text` as [`read`] reads a variable, for options given on a command line.
pub fn parse<T: Setting>(text: &str) -> Option<T> {
    T::parse(&trim(text).to_ascii_lowercase())
}

/// The value of the variable `name`, if it is set and valid.
pub fn read<T: Setting>(name: &str) -> Option<T> {
    let text = read_text(name)?;
    let value = parse(&text);
    if value.is_none() {
        reject(name, &text, &T::forms());
    }
    value
}

/// The trimmed text of the variable `name`, in its own case.
pub fn read_text(name: &str) -> Option<String> {
    let value = env::var_os(name)?;
    Some(trim(&value.to_string_lossy()).to_owned()).filter(|text| !text.is_empty())
}

/// The path in the variable `name`, with any `~` expanded. One that is not UTF-8 is not trimmed.
pub fn read_path(name: &str) -> Option<PathBuf> {
    let path = match env::var_os(name)?.into_string() {
        Ok(_) => read_text(name)?.into(),
        Err(bytes) => bytes.into(),
    };
    Some(expand_home(path))
}

/// Warns, once per variable, that `text` is ignored because it is none of `forms`.
pub fn reject(name: &str, text: &str, forms: &str) {
    static REJECTED: Mutex<BTreeSet<String>> = Mutex::new(BTreeSet::new());
    if REJECTED.lock().unwrap_or_else(PoisonError::into_inner).insert(name.to_owned()) {
        stderr::warn(format_args!("ignoring {name}={text:?}: use {forms}"));
    }
}

fn trim(text: &str) -> &str {
    let text = text.trim_matches(|c: char| c.is_whitespace() || c == '\u{feff}');
    let unquoted = |quote: char| text.strip_prefix(quote)?.strip_suffix(quote);
    unquoted('"').or_else(|| unquoted('\'')).map_or(text, str::trim)
}
