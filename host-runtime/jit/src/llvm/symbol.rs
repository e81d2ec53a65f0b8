//! What a module needs from others, and offers to them.

use std::{iter, slice};

use super::Module;
use super::sys::{Ref, api};

impl Module<'_> {
    /// The functions that the module uses and does not define, intrinsics included.
    pub(crate) fn needed_functions(&self) -> Vec<String> {
        self.function_handles().filter(|&value| is_needed(value)).map(name_of).collect()
    }

    /// The variables that the module uses and does not define.
    pub(crate) fn needed_variables(&self) -> Vec<String> {
        const SHARED_MEMORY: u32 = 3;
        let api = api();
        // SAFETY: the module is live, and so are its variables, which are pointers.
        let (first, next, space) = unsafe {
            (
                (api.GetFirstGlobal)(self.raw),
                |value| (api.GetNextGlobal)(value),
                |value| (api.GetPointerAddressSpace)((api.TypeOf)(value)),
            )
        };
        // Dynamic shared memory is declared and never defined.
        let variables = list(first, next).filter(|&value| space(value) != SHARED_MEMORY);
        variables.filter(|&value| is_needed(value)).map(name_of).collect()
    }

    /// Renames the function `old`. No other is called `new`.
    pub(crate) fn rename_function(&mut self, old: &str, new: &str) {
        if let Some(function) = self.function_handles().find(|&value| name_of(value) == old) {
            // SAFETY: the function is live, and the name is copied.
            unsafe { (api().SetValueName2)(function, new.as_ptr().cast(), new.len()) };
        }
    }

    /// Makes the module a library, of which a link takes only the functions that it needs.
    pub(crate) fn make_library(&mut self) {
        const EXTERNAL: u32 = 0;
        const LINK_ONCE_ODR: u32 = 3;
        let api = api();
        for function in self.function_handles() {
            // SAFETY: the function is live.
            unsafe {
                if (api.IsDeclaration)(function) == 0 && (api.GetLinkage)(function) == EXTERNAL {
                    (api.SetLinkage)(function, LINK_ONCE_ODR);
                }
            }
        }
    }

    /// Drops each function's own choice of processor, so that the code generator's holds.
    pub(crate) fn forget_processor(&mut self) {
        const ON_THE_FUNCTION: u32 = !0;
        let remove = api().RemoveStringAttributeAtIndex;
        for function in self.function_handles() {
            for name in ["target-cpu", "target-features"] {
                let (text, length) = (name.as_ptr().cast(), name.len() as u32);
                // SAFETY: the function is live, and the name is as long as we say.
                unsafe { remove(function, ON_THE_FUNCTION, text, length) };
            }
        }
    }

    fn function_handles(&self) -> impl Iterator<Item = Ref> {
        // SAFETY: the module is live, and no caller removes a function while it walks the list.
        unsafe { list((api().GetFirstFunction)(self.raw), |value| (api().GetNextFunction)(value)) }
    }
}

fn list(first: Ref, next: impl Fn(Ref) -> Ref) -> impl Iterator<Item = Ref> {
    let present = |value: Ref| (!value.is_null()).then_some(value);
    iter::successors(present(first), move |&value| present(next(value)))
}

fn is_needed(value: Ref) -> bool {
    // SAFETY: callers pass a live function or variable.
    unsafe { (api().IsDeclaration)(value) != 0 && !(api().GetFirstUse)(value).is_null() }
}

fn name_of(value: Ref) -> String {
    let mut length = 0;
    // SAFETY: callers pass a live value, whose name is as long as LLVM says.
    unsafe {
        let start = (api().GetValueName2)(value, &mut length);
        if length == 0 {
            return String::new();
        }
        String::from_utf8_lossy(slice::from_raw_parts(start.cast(), length)).into_owned()
    }
}
