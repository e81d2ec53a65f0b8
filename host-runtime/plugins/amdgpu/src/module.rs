//! Loaded code objects and their kernels.

use std::collections::HashMap;
use std::ffi::{CStr, CString};
use std::ptr;
use std::sync::Arc;

use ferry_plugin::{
    DeviceAddr, Error, Global, Image, Kernel, KernelLimits, Launch, Module, Result,
};
use ferry_plugin_common::{Backend, KernelTable, clamp_defaults, released, run_alone};

use crate::agent::Agent;
use crate::api::*;
use crate::arguments::{self, Layout};
use crate::backend::Gpu;
use crate::code_object::KernelMetadata;
use crate::image::{self, Runnable};

pub struct HsaModule {
    gpu: Arc<Gpu>,
    executable: Executable,
    was_compiled: bool,
    metadata: HashMap<String, KernelMetadata>,
    kernels: KernelTable<Function>,
}

/// The runtime comes back to the reader and its bytes for as long as the executable lives.
struct Executable {
    agent: Arc<Agent>,
    code: Vec<u8>,
    reader: Option<hsa_code_object_reader_t>,
    handle: Option<hsa_executable_t>,
}

impl Executable {
    fn load(agent: &Arc<Agent>, code: Vec<u8>) -> Result<Self> {
        let mut loaded = Self { agent: Arc::clone(agent), code, reader: None, handle: None };
        let (start, bytes) = (loaded.code.as_ptr().cast(), loaded.code.len());
        // SAFETY: the bytes outlive the reader, and `out` is writable.
        let reader = *loaded.reader.insert(agent.get(|hsa, out| unsafe {
            hsa.hsa_code_object_reader_create_from_memory(start, bytes, out)
        })?);
        let (rounding, options) = (HSA_DEFAULT_FLOAT_ROUNDING_MODE_DEFAULT, ptr::null());
        // SAFETY: the options may be null, and `out` is writable.
        let handle = *loaded.handle.insert(agent.get(|hsa, out| unsafe {
            hsa.hsa_executable_create_alt(HSA_PROFILE_FULL, rounding, options, out)
        })?);
        let gpu = agent.card().agent;
        // SAFETY: the handles are live, the code object has been checked, and `out` is writable.
        let added = agent.get(|hsa, out| unsafe {
            hsa.hsa_executable_load_agent_code_object(handle, gpu, reader, options, out)
        });
        // SAFETY: the executable is live.
        let frozen = added
            .and_then(|_| agent.call(|hsa| unsafe { hsa.hsa_executable_freeze(handle, options) }));
        frozen.map(|()| loaded).map_err(|error| match error {
            Error::Driver(cause) => Error::Image(format!(
                "the ROCm runtime rejects the image: {cause}\n\
                 help: update ROCm, if it is much older than the compiler"
            )),
            other => other,
        })
    }

    fn symbol(&self, name: &CStr) -> Result<Option<hsa_executable_symbol_t>> {
        let (executable, gpu) = (self.handle.unwrap_or_default(), self.agent.card().agent);
        let mut symbol = hsa_executable_symbol_t::default();
        // SAFETY: the executable is live, and `symbol` is writable.
        let found = self.agent.attempt(&[HSA_STATUS_ERROR_INVALID_SYMBOL_NAME], |hsa| unsafe {
            hsa.hsa_executable_get_symbol_by_name(executable, name.as_ptr(), &gpu, &raw mut symbol)
        })?;
        Ok(found.then_some(symbol))
    }

    /// # Safety
    /// `symbol` is of this executable, and `T` is the attribute's type.
    unsafe fn attribute<T: Default>(
        &self,
        symbol: hsa_executable_symbol_t,
        attribute: hsa_executable_symbol_info_t,
    ) -> Result<T> {
        // SAFETY: the caller's promise.
        self.agent.get(|hsa, out: *mut T| unsafe {
            hsa.hsa_executable_symbol_get_info(symbol, attribute, out.cast())
        })
    }
}

impl Drop for Executable {
    fn drop(&mut self) {
        // SAFETY: we own both, and a module outlives all work that uses it.
        let destroy = || unsafe {
            if let Some(handle) = self.handle {
                self.agent.call(|hsa| hsa.hsa_executable_destroy(handle))?;
            }
            let destroy_reader = |it| self.agent.call(|hsa| hsa.hsa_code_object_reader_destroy(it));
            self.reader.map_or(Ok(()), destroy_reader)
        };
        // What could not be destroyed still refers to the bytes.
        released(destroy().inspect_err(|_| _ = std::mem::take(&mut self.code).leak()));
    }
}

impl HsaModule {
    pub fn load(gpu: &Arc<Gpu>, image: &Image<'_>) -> Result<Self> {
        let card = gpu.agent.card();
        let (compiled, code) = match image::check(image, card)? {
            Runnable::Native(code) => (None, code),
            Runnable::Bitcode(target) => {
                let compiled = target.compile(image.bytes)?;
                let code = image::code_object_for(card, &compiled)?;
                (Some(compiled), code)
            }
        };
        let elf = code.as_oldest_version(compiled.as_deref().unwrap_or(image.bytes));
        Ok(Self {
            gpu: Arc::clone(gpu),
            executable: Executable::load(&gpu.agent, elf)?,
            was_compiled: compiled.is_some(),
            metadata: code.kernels.into_iter().map(|it| (it.name.clone(), it)).collect(),
            kernels: KernelTable::default(),
        })
    }

    fn function(&self, name: &CStr) -> Result<Option<(Function, KernelLimits)>> {
        let Some(kernel) = self.metadata.get(&*name.to_string_lossy()) else { return Ok(None) };
        let descriptor = CString::new(kernel.symbol.as_str()).unwrap_or_default();
        let Some(symbol) = self.executable.symbol(&descriptor)? else { return Ok(None) };
        let card = self.gpu.agent.card().limits;
        let spare_shared_bytes = card.max_dynamic_shared_bytes.checked_sub(kernel.shared_bytes);
        let max_threads = kernel.max_threads.min(card.max_threads);
        let limits = clamp_defaults(KernelLimits {
            warp_size: kernel.wave_size,
            max_threads,
            // A packet counts the threads of a grid in 32 bits.
            max_teams: u32::MAX / max_threads,
            max_dynamic_shared_bytes: spare_shared_bytes.ok_or_else(|| {
                Error::Image(format!(
                    "kernel {name:?} needs {} bytes of shared memory, and this GPU has {}\n\
                     help: make the variables that its teams share smaller",
                    kernel.shared_bytes, card.max_dynamic_shared_bytes
                ))
            })?,
            ..card
        });
        let dynamic_stack_bytes = if kernel.has_dynamic_stack { self.gpu.stack_bytes } else { 0 };
        let attribute = HSA_EXECUTABLE_SYMBOL_INFO_KERNEL_OBJECT;
        let function = Function {
            // SAFETY: the attribute is a `uint64_t`.
            descriptor: DeviceAddr(unsafe { self.executable.attribute(symbol, attribute) }?),
            layout: Layout::of(kernel),
            shared_bytes: kernel.shared_bytes,
            stack_bytes: kernel.stack_bytes.max(dynamic_stack_bytes),
        };
        Ok(Some((function, limits)))
    }

    /// LLVM gathers constructors, and destructors, into a kernel that calls them in order.
    fn run_list(&self, name: &CStr) -> Result<()> {
        let Some((kernel, _)) = self.function(name)? else { return Ok(()) };
        // SAFETY: these kernels take no arguments.
        unsafe { run_alone(&mut self.gpu.create_stream()?, &kernel) }
    }
}

impl Module for HsaModule {
    fn kernel(&self, name: &CStr) -> Result<Option<Kernel>> {
        self.kernels.get(name, || self.function(name))
    }

    fn global(&self, name: &CStr) -> Result<Option<Global>> {
        let executable = &self.executable;
        let Some(symbol) = executable.symbol(name)? else { return Ok(None) };
        // SAFETY: the attributes are an enumeration, a `uint64_t` and a `uint32_t`.
        unsafe {
            let kind: hsa_symbol_kind_t =
                executable.attribute(symbol, HSA_EXECUTABLE_SYMBOL_INFO_TYPE)?;
            if kind != HSA_SYMBOL_KIND_VARIABLE {
                return Ok(None);
            }
            let address =
                executable.attribute(symbol, HSA_EXECUTABLE_SYMBOL_INFO_VARIABLE_ADDRESS)?;
            let bytes: u32 =
                executable.attribute(symbol, HSA_EXECUTABLE_SYMBOL_INFO_VARIABLE_SIZE)?;
            Ok(Some(Global { address: DeviceAddr(address), bytes: bytes as usize }))
        }
    }

    fn run_constructors(&self) -> Result<()> {
        self.run_list(c"amdgcn.device.init")
    }

    fn run_destructors(&self) -> Result<()> {
        self.run_list(c"amdgcn.device.fini")
    }

    fn compiled_image(&self) -> Option<&[u8]> {
        self.was_compiled.then_some(&self.executable.code)
    }
}

pub struct Function {
    descriptor: DeviceAddr,
    pub layout: Layout,
    shared_bytes: u32,
    stack_bytes: u32,
}

impl Function {
    /// The packet for `launch`, still without its header, arguments and signal.
    pub fn packet(&self, launch: &Launch<'_>) -> Result<hsa_kernel_dispatch_packet_t> {
        let (teams, threads) = (launch.grid.teams, launch.grid.threads);
        let extent = |axis: usize| {
            teams[axis].checked_mul(threads[axis]).ok_or_else(|| {
                Error::Unsupported(format!(
                    "{} teams of {} threads are more than an AMD GPU has along one axis\n\
                     help: ask for fewer than 2^32 threads",
                    teams[axis], threads[axis]
                ))
            })
        };
        Ok(hsa_kernel_dispatch_packet_t {
            setup: arguments::dimensions(launch.grid)
                << HSA_KERNEL_DISPATCH_PACKET_SETUP_DIMENSIONS,
            workgroup_size_x: threads[0] as u16,
            workgroup_size_y: threads[1] as u16,
            workgroup_size_z: threads[2] as u16,
            grid_size_x: extent(0)?,
            grid_size_y: extent(1)?,
            grid_size_z: extent(2)?,
            private_segment_size: self.stack_bytes,
            group_segment_size: self.shared_bytes + launch.dynamic_shared_bytes,
            kernel_object: self.descriptor.0,
            ..Default::default()
        })
    }
}
