//! Lasting copies of places and names. Each distinct one is kept once, so a library that is opened
//! again and again leaks nothing more.

use std::hash::Hash;
use std::sync::Mutex;

use ferry_os::lock;
use rustc_hash::{FxBuildHasher, FxHashSet};

use crate::{SourceLocation, Variable};

struct Known<T: ?Sized + 'static>(Mutex<FxHashSet<&'static T>>);

impl<T: ?Sized + Eq + Hash> Known<T> {
    const fn new() -> Self {
        Self(Mutex::new(FxHashSet::with_hasher(FxBuildHasher)))
    }

    fn intern(&self, value: &T, copy: impl FnOnce() -> Box<T>) -> &'static T {
        let mut known = lock(&self.0);
        known.get(value).copied().unwrap_or_else(|| {
            let kept = &*Box::leak(copy());
            known.insert(kept);
            kept
        })
    }
}

fn intern_text(text: &str) -> &'static str {
    static KNOWN: Known<str> = Known::new();
    KNOWN.intern(text, || text.into())
}

impl SourceLocation {
    /// The lasting copy of this place.
    pub fn intern(file: &str, function: &str, line: u32, column: u32) -> &'static Self {
        static KNOWN: Known<SourceLocation> = Known::new();
        let place = Self { file: intern_text(file), function: intern_text(function), line, column };
        KNOWN.intern(&place, || Box::new(place))
    }
}

impl Variable {
    /// The lasting copy of this name.
    pub fn intern(expression: &str, declared: &SourceLocation) -> &'static Self {
        static KNOWN: Known<Variable> = Known::new();
        let variable = Self { expression: intern_text(expression), declared: *declared };
        KNOWN.intern(&variable, || Box::new(variable))
    }
}

#[cfg(test)]
mod tests {
    use std::ptr;

    use super::*;

    #[test]
    fn equal_names_share_one_copy() {
        let place = |line| SourceLocation::intern(&String::from("a.c"), "main", line, 1);
        assert!(ptr::eq(place(7), place(7)));
        assert_eq!(place(8).to_string(), "a.c:8:1");
        let variable = |line| Variable::intern(&String::from("a[0:n]"), place(line));
        assert!(ptr::eq(variable(7), variable(7)));
        assert_eq!((variable(8).expression, variable(8).declared.line), ("a[0:n]", 8));
    }
}
