//! Device constructors and destructors.
//!
//! NVIDIA's linker has no sections to gather them in. LLVM emits a variable that points at each,
//! named `<prefix><function>_<hash>_<priority>`, and a kernel that walks a table of those pointers:
//! forwards for constructors, backwards for destructors. The host has to build that table.

use std::ffi::{CStr, CString};
use std::sync::Arc;

use ferry_plugin::{DeviceAddr, Error, HostAddr, MemoryKind, Result};
use ferry_plugin_common::{Direction, HostBuffer, Stream, released, run_alone};
use memchr::memmem;

use crate::function::Function;
use crate::gpu::Gpu;
use crate::loaded::Loaded;
use crate::stream::CudaStream;

const POINTER_BYTES: usize = size_of::<DeviceAddr>();

pub struct Phase {
    kernel: &'static CStr,
    prefix: &'static str,
    /// The variables that point at the start and the end of the table.
    bounds: [&'static CStr; 2],
}

impl Phase {
    pub const CONSTRUCTORS: Self = Self {
        kernel: c"nvptx$device$init",
        prefix: "__init_array_object_",
        bounds: [c"__init_array_start", c"__init_array_end"],
    };

    pub const DESTRUCTORS: Self = Self {
        kernel: c"nvptx$device$fini",
        prefix: "__fini_array_object_",
        bounds: [c"__fini_array_start", c"__fini_array_end"],
    };

    pub fn run(&self, gpu: &Arc<Gpu>, module: &Loaded) -> Result<()> {
        let Some((kernel, _)) = module.function(self.kernel, gpu.card.limits)? else {
            return Ok(());
        };
        let names = self.entry_names(&module.code);
        if names.is_empty() {
            return Err(Error::Image(
                "the image has constructors or destructors whose names cannot be read\n\
                 help: do not compress the fatbin"
                    .to_owned(),
            ));
        }
        let mut stream = CudaStream::new(gpu)?;
        let table = gpu.context.allocate(names.len() * POINTER_BYTES, MemoryKind::Device)?;
        let bounds = [table, table + names.len() * POINTER_BYTES];
        let result = self.fill_and_run(module, &mut stream, &names, &bounds, &kernel);
        if result.is_err() {
            released(stream.wait());
        }
        // SAFETY: the only stream that used the table has been waited for.
        released(unsafe { gpu.context.free(table, MemoryKind::Device) });
        result
    }

    fn fill_and_run(
        &self,
        module: &Loaded,
        stream: &mut CudaStream,
        names: &[CString],
        bounds: &[DeviceAddr; 2],
        kernel: &Function,
    ) -> Result<()> {
        for (index, name) in names.iter().enumerate() {
            let (slot, entry) = (bounds[0] + index * POINTER_BYTES, pointer(module, name)?);
            // SAFETY: the table has a slot for each name, and `entry` holds a pointer.
            unsafe { stream.copy_from_device(slot, None, entry, POINTER_BYTES) }?;
        }
        for (name, bound) in self.bounds.iter().zip(bounds) {
            let value = HostBuffer { address: HostAddr::of(bound), pinned_at: None };
            let variable = pointer(module, name)?;
            // SAFETY: both hold a pointer, and the caller keeps `bounds` until the stream is idle.
            unsafe { stream.transfer(Direction::ToDevice, value, variable, POINTER_BYTES) }?;
        }
        // SAFETY: the kernel takes no arguments, and its table is ready.
        unsafe { run_alone(stream, kernel) }
    }

    /// The entries, by priority. Their names stand as plain text in cubins, PTX and fatbins alike.
    fn entry_names(&self, image: &[u8]) -> Vec<CString> {
        let in_name = |byte: &u8| byte.is_ascii_alphanumeric() || b"_$".contains(byte);
        let mut entries = Vec::new();
        for start in memmem::find_iter(image, self.prefix) {
            let name = image[start..].split(|byte| !in_name(byte)).next().unwrap_or_default();
            let digits = name.rsplit(|&byte| byte == b'_').next().unwrap_or_default();
            let priority = str::from_utf8(digits).ok().and_then(|text| text.parse::<u32>().ok());
            if let Some(entry) = priority.zip(CString::new(name).ok())
                && !entries.contains(&entry)
            {
                entries.push(entry);
            }
        }
        entries.sort_by_key(|(priority, _)| *priority);
        entries.into_iter().map(|(_, name)| name).collect()
    }
}

/// The address of a variable that holds one pointer.
fn pointer(module: &Loaded, name: &CStr) -> Result<DeviceAddr> {
    let global = module.global(name)?.filter(|global| global.bytes == POINTER_BYTES);
    global.map(|global| global.address).ok_or_else(|| {
        Error::Image(format!("the image has constructors or destructors, but no pointer {name:?}"))
    })
}
