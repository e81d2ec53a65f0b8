//! The place in the program that called the runtime.

use ferry_symbols::caller;

use crate::abi::Address;

/// A return address in the program.
#[derive(Clone, Copy)]
pub struct Caller(pub(crate) usize);

impl Caller {
    /// That of the call into the runtime which is under way. Null, at no cost, if there is no tool.
    pub fn find() -> Self {
        Self(caller::find())
    }

    /// Does `work` on its behalf, as a task does on another thread.
    pub fn delegate(self, work: impl FnOnce()) {
        caller::delegate(self.0, work);
    }

    pub(crate) fn address(self) -> Address {
        std::ptr::without_provenance(self.0)
    }
}
