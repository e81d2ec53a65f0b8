//! A driver, and the context that its devices share.

use std::sync::{Arc, Mutex, Weak};

use ferry_plugin::Result;
use ferry_plugin_common::{Calls, lock, released};

use crate::api::*;
use crate::loader::Loader;

pub struct Driver {
    pub loader: Arc<Loader>,
    pub handle: ze_driver_handle_t,
    /// Lives while any of its devices is started.
    context: Mutex<Weak<Context>>,
}

impl Driver {
    pub fn new(loader: &Arc<Loader>, handle: ze_driver_handle_t) -> Arc<Self> {
        Arc::new(Self { loader: Arc::clone(loader), handle, context: Mutex::default() })
    }

    pub fn context(&self) -> Result<Arc<Context>> {
        let mut shared = lock(&self.context);
        if let Some(context) = shared.upgrade() {
            return Ok(context);
        }
        let plain = tagged!(ze_context_desc_t, ZE_STRUCTURE_TYPE_CONTEXT_DESC);
        // SAFETY: the description has its tag, and `out` is writable.
        let handle =
            self.loader.get(|ze, out| unsafe { ze.zeContextCreate(self.handle, &plain, out) })?;
        let context = Arc::new(Context { loader: Arc::clone(&self.loader), handle });
        *shared = Arc::downgrade(&context);
        Ok(context)
    }
}

pub struct Context {
    pub loader: Arc<Loader>,
    pub handle: ze_context_handle_t,
}

impl Drop for Context {
    fn drop(&mut self) {
        // SAFETY: we own the context, and all that was made in it held on to it.
        released(self.loader.call(|ze| unsafe { ze.zeContextDestroy(self.handle) }));
    }
}
