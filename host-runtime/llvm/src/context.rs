//! The owner of modules, and the place where their diagnostics collect.

use std::cell::{Cell, RefCell};
use std::ffi::c_void;
use std::rc::Rc;

use ferry_plugin::{Error, Result};

use super::sys::{self, Ref, api};
use crate::{enums, fatal};

/// An `LLVMContext`. Threads that compile at the same time each make their own.
pub struct Context {
    pub(super) raw: Ref,
    errors: Rc<RefCell<Vec<String>>>,
    /// Set by a fatal error, which leaves LLVM's structures half changed.
    broken: Cell<bool>,
}

impl Context {
    /// Makes a context, opening libLLVM if need be.
    pub fn new() -> Result<Self> {
        let api = sys::open()?;
        let errors = Rc::default();
        // SAFETY: `errors` has the type that `collect` expects, and outlives the context.
        let raw = unsafe {
            let raw = (api.ContextCreate)();
            (api.ContextSetDiagnosticHandler)(raw, collect, Rc::as_ptr(&errors) as *mut c_void);
            raw
        };
        Ok(Self { raw, errors, broken: Cell::new(false) })
    }

    /// Runs `work`, which fails if it says so, or if LLVM reports an error meanwhile.
    pub(super) fn attempt<T>(
        &self,
        goal: &str,
        work: impl FnOnce() -> Result<T, String>,
    ) -> Result<T> {
        assert!(!self.is_broken(), "a context was used after a fatal error");
        let outcome = fatal::catch(work).unwrap_or_else(|reason| {
            self.broken.set(true);
            Err(reason)
        });
        let mut errors = self.errors.take();
        match outcome {
            Ok(value) if errors.is_empty() => return Ok(value),
            Err(reason) if !reason.is_empty() => errors.push(reason),
            _ => {}
        }
        Err(Error::Image(format!("LLVM cannot {goal}: {}", errors.join("\n").trim_end())))
    }

    pub(super) fn is_broken(&self) -> bool {
        self.broken.get()
    }
}

impl Drop for Context {
    fn drop(&mut self) {
        if !self.is_broken() {
            // SAFETY: every module borrows the context, so none is left.
            unsafe { (api().ContextDispose)(self.raw) };
        }
    }
}

unsafe extern "C" fn collect(diagnostic: Ref, errors: *mut c_void) {
    // SAFETY: LLVM passes a live diagnostic, and the pointer that `Context::new` gave it.
    unsafe {
        if (api().GetDiagInfoSeverity)(diagnostic) == enums::DSError {
            let text = sys::take_message((api().GetDiagInfoDescription)(diagnostic));
            (*errors.cast::<RefCell<Vec<String>>>()).borrow_mut().push(text);
        }
    }
}
