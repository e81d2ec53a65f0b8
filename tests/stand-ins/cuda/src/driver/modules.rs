//! Modules, their kernels and variables, and launches.

use std::collections::BTreeMap;
use std::ffi::CString;
use std::sync::Arc;
use std::{ptr, slice};

use cudarc::driver::sys::CUfunction_attribute::*;
use cudarc::driver::sys::CUjit_option;
use ferry_plugin::{Architecture, DeviceOptions, Grid};
use ferry_stand_in::{Kind, Misuse, Twin, require};

use super::constructors;
use super::cubin::{Cubin, Kernel};
use super::devices::{DEFAULT_SHARED_BYTES, MAX_SHARED_BYTES};
use super::*;

pub struct Module {
    device: usize,
    twin: Arc<Twin>,
    functions: BTreeMap<CString, usize>,
    /// The address and size of each.
    variables: BTreeMap<CString, (usize, usize)>,
    /// The starts of the memory that holds them.
    regions: Vec<usize>,
}

pub struct Function {
    module: usize,
    name: CString,
    kernel: Kernel,
    granted_shared_bytes: u32,
}

impl Driver {
    fn load(&mut self, Cubin { kernels, variables }: Cubin) -> Outcome<usize> {
        let names = kernels.keys().chain(variables.keys());
        let heap_bytes = self.cards[current()].heap_bytes;
        let limits = DeviceOptions { heap_bytes, ..DeviceOptions::default() };
        let twin = Twin::load(Architecture::Nvptx, names, &limits)?;
        let mut module = Module {
            device: current(),
            twin,
            functions: BTreeMap::new(),
            variables: BTreeMap::new(),
            regions: Vec::new(),
        };
        for (name, bytes) in variables {
            // LLVM writes the dots in a local variable's name thus in PTX.
            let in_bitcode = CString::new(name.to_string_lossy().replace("_$_", "."));
            let address = match module.twin.module.global(in_bitcode.as_ref().unwrap_or(&name))? {
                Some(global) => {
                    let image = self.memory.adopt_image(current(), global.address)?;
                    module.regions.extend(image.map(|(start, _)| start));
                    global.address.0 as usize
                }
                None if name.to_string_lossy().contains("_array_") => {
                    *module.regions.push_mut(self.invent_variable(&name)?)
                }
                None => continue,
            };
            module.variables.insert(name, (address, bytes));
        }
        let handle = self.modules.insert(module);
        for (name, kernel) in kernels {
            let granted_shared_bytes = DEFAULT_SHARED_BYTES.saturating_sub(kernel.shared_bytes);
            let function =
                Function { module: handle, name: name.clone(), kernel, granted_shared_bytes };
            self.modules.get(handle)?.functions.insert(name, self.functions.insert(function));
        }
        Ok(handle)
    }

    fn invent_variable(&mut self, name: &CString) -> Outcome<usize> {
        let address = self.memory.allocate(Kind::Managed, 8)?.ok_or(CUDA_ERROR_OUT_OF_MEMORY)?;
        let value = constructors::token(name, address).unwrap_or(0);
        // SAFETY: it has just been allocated, where the host reaches it.
        unsafe { ptr::with_exposed_provenance_mut::<u64>(address).write(value) };
        Ok(address)
    }

    fn module(&mut self, module: usize) -> Outcome<&mut Module> {
        let module = self.modules.get(module)?;
        check_owner(module.device)?;
        Ok(module)
    }

    fn function(&mut self, function: usize) -> Outcome<&mut Function> {
        let module = self.functions.get(function)?.module;
        self.module(module)?;
        Ok(self.functions.get(function)?)
    }
}

impl Function {
    fn check_launch(
        &self,
        Grid { teams, threads }: Grid,
        shared: u32,
        arguments: usize,
    ) -> Outcome {
        let within = |extents: [u32; 3], most: [u32; 3]| {
            extents.iter().zip(most).all(|(extent, most)| (1..=most).contains(extent))
        };
        require!(within(teams, [i32::MAX as u32, 65535, 65535]), "{teams:?} teams");
        let fits = within(threads, [1024, 1024, 64])
            && threads.iter().product::<u32>() <= self.kernel.max_threads;
        require!(fits, "{threads:?} threads, where {} is the most", self.kernel.max_threads);
        require!(shared <= self.granted_shared_bytes, "{shared} shared bytes were not granted");
        let wanted = self.kernel.parameters.last().map_or(0, |(offset, bytes)| offset + bytes);
        require!(arguments == wanted, "{arguments} bytes of arguments, for parameters of {wanted}");
        Ok(())
    }
}

/// # Safety
/// `extra` is null, or as `cuLaunchKernel` takes it.
unsafe fn arguments(extra: *const [usize; 5]) -> Outcome<Vec<u8>> {
    // SAFETY: the caller's promise.
    match unsafe { extra.as_ref() } {
        None => Ok(Vec::new()),
        // SAFETY: likewise; these tags stand before the buffer and a pointer to its size.
        Some(&[1, buffer, 2, size, 0]) => Ok(unsafe {
            let bytes = *ptr::with_exposed_provenance::<usize>(size);
            slice::from_raw_parts(ptr::with_exposed_provenance(buffer), bytes).to_vec()
        }),
        Some(_) => Err(Misuse("`extra` is not a buffer, its size and the end".into()).into()),
    }
}

entry_points! {
    Context fn cuModuleLoadDataEx(
        driver, out: Out<usize>, image: *const u8,
        count: u32, options: Option<&[u32; 2]>, values: Option<&[usize; 2]>,
    ) {
        use CUjit_option::{CU_JIT_ERROR_LOG_BUFFER, CU_JIT_ERROR_LOG_BUFFER_SIZE_BYTES};
        let for_log = [CU_JIT_ERROR_LOG_BUFFER as u32, CU_JIT_ERROR_LOG_BUFFER_SIZE_BYTES as u32];
        require!(count == 0 || count == 2 && options == Some(&for_log), "options are not modelled");
        require!(!image.is_null() && image.addr().is_multiple_of(8), "the image is not aligned");
        // SAFETY: `cuda.h` has the caller pass a whole image.
        match unsafe { Cubin::load(image, driver.cards[current()].capability) } {
            Ok(cubin) => out.set(driver.load(cubin)?),
            Err((status, log)) => {
                if let Some(&[buffer, room]) = values.filter(|values| count > 0 && values[1] > 0) {
                    let text = [&log.as_bytes()[..log.len().min(room - 1)], b"\0"].concat();
                    let buffer = ptr::with_exposed_provenance_mut(buffer);
                    // SAFETY: the buffer has `room` bytes.
                    unsafe { ptr::copy(text.as_ptr(), buffer, text.len()) };
                }
                Err(status.into())
            }
        }
    }

    Context fn cuModuleUnload(driver, module: usize) {
        require!(!driver.module(module)?.twin.is_in_use(), "a kernel of it has not finished");
        let module = driver.modules.remove(module)?;
        for &function in module.functions.values() {
            driver.functions.remove(function)?;
        }
        for &address in &module.regions {
            driver.memory.release(address, &[Kind::Global(current()), Kind::Managed])?;
        }
        Ok(())
    }

    Context fn cuModuleGetFunction(driver, out: Out<usize>, module: usize, name: Name) {
        out.set(*driver.module(module)?.functions.get(&name.get()?).ok_or(CUDA_ERROR_NOT_FOUND)?)
    }

    Context fn cuModuleGetGlobal_v2(
        driver, address: Out<usize>, bytes: Out<usize>, module: usize, name: Name,
    ) {
        let found = driver.module(module)?.variables.get(&name.get()?).ok_or(CUDA_ERROR_NOT_FOUND)?;
        address.set(found.0).and(bytes.set(found.1))
    }

    Context fn cuFuncGetAttribute(driver, out: Out<u32>, attribute: u32, function: usize) {
        let function = driver.function(function)?;
        let attributes = [
            (CU_FUNC_ATTRIBUTE_MAX_THREADS_PER_BLOCK, function.kernel.max_threads),
            (CU_FUNC_ATTRIBUTE_SHARED_SIZE_BYTES, function.kernel.shared_bytes),
            (CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES, function.granted_shared_bytes),
        ];
        let found = attributes.into_iter().find(|(name, _)| *name as u32 == attribute);
        out.set(found.ok_or_else(|| Misuse(format!("attribute {attribute} is not modelled")))?.1)
    }

    Context fn cuFuncSetAttribute(driver, function: usize, attribute: u32, value: u32) {
        let function = driver.function(function)?;
        let modelled = attribute == CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES as u32;
        require!(modelled, "attribute {attribute} is not modelled");
        let total = value.saturating_add(function.kernel.shared_bytes);
        require!(total <= MAX_SHARED_BYTES, "the card lacks {total} bytes of shared memory");
        function.granted_shared_bytes = value;
        Ok(())
    }

    Context fn cuFuncGetParamInfo(
        driver, function: usize, index: usize, offset: Out<usize>, bytes: Out<usize>,
    ) {
        let parameters = &driver.function(function)?.kernel.parameters;
        let parameter = parameters.get(index).ok_or(CUDA_ERROR_INVALID_VALUE)?;
        offset.set(parameter.0).and(bytes.set(parameter.1))
    }

    Context fn cuLaunchKernel(
        driver, function: usize,
        teams_x: u32, teams_y: u32, teams_z: u32, threads_x: u32, threads_y: u32, threads_z: u32,
        shared_bytes: u32, stream: usize, parameters: usize, extra: *const [usize; 5],
    ) {
        require!(parameters == 0, "only arguments in one buffer are modelled");
        let grid =
            Grid { teams: [teams_x, teams_y, teams_z], threads: [threads_x, threads_y, threads_z] };
        // SAFETY: `cuda.h` says what the caller passes.
        let arguments = unsafe { arguments(extra) }?;
        let claims = driver.memory.claim_arguments(&arguments);
        let function = driver.function(function)?;
        function.check_launch(grid, shared_bytes, arguments.len())?;
        let (name, module) = (function.name.clone(), function.module);
        let module = driver.module(module)?;
        let work = match constructors::walk_table(&name, &module.variables, &module.twin)? {
            Some(work) => work,
            // SAFETY: the arguments are as many as the parameters; the rest is the caller's word.
            None => unsafe { module.twin.launch(&name, grid, shared_bytes, arguments) }?,
        };
        driver.submit(stream, work.claiming(claims))
    }
}
