//! Source locations and variable names, copied so that they outlive the library that they are in.

use std::cell::Cell;
use std::ffi::{CStr, c_char};
use std::sync::Mutex;

use ferry_os::lock;
use ferry_repairs::flang::map_names;
use ferry_runtime::abi::source::Ident;
use ferry_runtime::mapping::{SourceLocation, Variable};
use ferry_runtime::plugin::HostAddr;
use ferry_runtime::{Construct, Runtime, split_kernel_name};
use rustc_hash::FxHashMap;

/// One string, read both ways. Each distinct string is kept once, for good.
struct Label {
    text: &'static CStr,
    location: SourceLocation,
    variable: Variable,
    /// What the variable is a member of.
    structure: Variable,
}

const RECENT_LABELS: usize = 251;

thread_local! {
    /// By the string's address. The text is compared too, since another library may come there.
    static RECENT: [Cell<Option<&'static Label>>; RECENT_LABELS] = const { [const { Cell::new(None) }; _] };
}

#[inline]
unsafe fn label(text: *const c_char) -> &'static Label {
    RECENT.with(|recent| {
        let slot = &recent[text.addr() % RECENT_LABELS];
        // SAFETY: both are C strings.
        let is_same = |label: &&Label| unsafe { libc::strcmp(text, label.text.as_ptr()) } == 0;
        slot.get().filter(is_same).unwrap_or_else(|| {
            // SAFETY: the caller passes a C string.
            let label = intern(unsafe { CStr::from_ptr(text) });
            slot.set(Some(label));
            label
        })
    })
}

#[cold]
fn intern(text: &CStr) -> &'static Label {
    static ALL: Mutex<Option<FxHashMap<&CStr, &Label>>> = Mutex::new(None);
    let mut all = lock(&ALL);
    let all = all.get_or_insert_default();
    if let Some(label) = all.get(text) {
        return label;
    }
    let text: &CStr = Box::leak(text.into());
    let readable = text.to_str().unwrap_or_else(|_| text.to_string_lossy().into_owned().leak());
    let variable = Variable::parse(readable).map_or(*Variable::UNKNOWN, map_names::reorder);
    let label = Box::leak(Box::new(Label {
        text,
        location: SourceLocation::parse(readable).unwrap_or(*SourceLocation::UNKNOWN),
        variable,
        structure: structure_in(variable.expression)
            .map_or(*Variable::UNKNOWN, |expression| Variable { expression, ..variable }),
    }));
    all.insert(text, label);
    label
}

/// What comes before the first `.` or `->` that is in no brackets.
fn structure_in(member: &str) -> Option<&str> {
    let mut nesting = 0;
    let is_separator = |&(at, character): &(usize, char)| {
        nesting += i32::from("[(".contains(character)) - i32::from("])".contains(character));
        nesting == 0 && (character == '.' || member[at..].starts_with("->"))
    };
    member.char_indices().find(is_separator).map(|(at, _)| &member[..at])
}

/// # Safety
/// `ident` is null or valid.
#[inline]
pub unsafe fn location(ident: *const Ident) -> &'static SourceLocation {
    // SAFETY: the same contract, and a valid one's text is null or a C string.
    unsafe {
        let text = ident.as_ref().map(|ident| ident.text).filter(|text| !text.is_null());
        text.map_or(SourceLocation::UNKNOWN, |text| &label(text).location)
    }
}

/// # Safety
/// `name` is null or a C string.
#[inline]
pub unsafe fn variable(name: *const c_char) -> &'static Variable {
    // SAFETY: the same contract.
    if name.is_null() { Variable::UNKNOWN } else { unsafe { &label(name).variable } }
}

/// The structure that `name` is a member of: `s` for `s.a[0:n]`.
///
/// # Safety
/// As [`variable`].
#[inline]
pub unsafe fn structure(name: *const c_char) -> &'static Variable {
    // SAFETY: the same contract.
    if name.is_null() { Variable::UNKNOWN } else { unsafe { &label(name).structure } }
}

/// Fills in the names and the place that a construct's compiler left out. `kernel` is null if it has
/// none.
#[inline]
pub fn complete_labels(construct: &mut Construct, kernel: HostAddr) {
    let origin = |kernel| {
        let name = Runtime::get().kernel_name(kernel)?;
        split_kernel_name(&name).map(|(symbol, line)| (symbol.to_owned(), line))
    };
    let given = construct.location();
    if let Some(location) = map_names::complete(given, construct.items(), kernel, origin) {
        construct.relocate(location);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_member_names_its_structure() {
        assert_eq!(structure_in("s.in.r[0:s.n]"), Some("s"));
        assert_eq!(structure_in("this->a[0:this->n]"), Some("this"));
        assert_eq!(structure_in("cells[p->i - 1].mass"), Some("cells[p->i - 1]"));
        assert_eq!(structure_in("(*grid.p).n"), Some("(*grid.p)"));
        assert_eq!(structure_in("a[0:s.n]"), None);
    }
}
