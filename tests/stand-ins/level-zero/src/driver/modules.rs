//! Modules, their kernels and variables, and launches.

use std::collections::BTreeMap;
use std::ffi::{CStr, CString};
use std::slice;
use std::sync::Arc;

use ferry_plugin::{Architecture, DeviceOptions, Grid};
use ferry_stand_in::{Kind, Misuse, Twin, require};

use super::commands::Order;
use super::devices::MAX_THREADS;
use super::*;
use crate::spirv::{self, Interface};

const SUBGROUP_THREADS: u32 = 32;

/// Fewer than the device allows, as for a kernel that needs many registers.
const KERNEL_THREADS: u32 = MAX_THREADS / 2;

pub struct BuildLog(String);

pub struct Module {
    place: (usize, usize),
    twin: Arc<Twin>,
    native: Vec<u8>,
    kernels: BTreeMap<CString, usize>,
    /// The address and size of each.
    variables: BTreeMap<CString, (usize, usize)>,
    /// The addresses that it made known.
    regions: Vec<usize>,
}

pub struct Kernel {
    module: usize,
    name: CString,
    arguments: Vec<Option<u64>>,
    threads: Option<[u32; 3]>,
    follows_pointers: bool,
}

/// The module in `code` with its interface, or else the result and the log of a failed build.
fn build<'a>(
    format: u32,
    code: &'a [u8],
    options: &str,
) -> Result<(&'a [u8], Interface), (u32, String)> {
    let failure = |log| (ZE_RESULT_ERROR_MODULE_BUILD_FAILURE, log);
    let module = match format {
        ZE_MODULE_FORMAT_IL_SPIRV => code,
        _ => spirv::from_native(code)
            .ok_or((ZE_RESULT_ERROR_INVALID_NATIVE_BINARY, String::new()))?,
    };
    let is_known = |word: &&str| word.starts_with("-ze-") || word.starts_with("-cl-");
    if let Some(option) = options.split_whitespace().find(|word| !is_known(word)) {
        return Err(failure(format!("Unrecognized build option: {option}")));
    }
    let interface = spirv::read(module).ok_or_else(|| failure("Invalid SPIR-V module".into()))?;
    match interface.imports.first() {
        Some(name) => Err(failure(format!("error: unresolved external symbol {name:?}"))),
        None => Ok((module, interface)),
    }
}

impl Driver {
    fn load(
        &mut self,
        place: (usize, usize),
        code: &[u8],
        interface: Interface,
    ) -> Outcome<Module> {
        let names = interface.kernels.keys().chain(&interface.exports);
        let twin = Twin::load(Architecture::Nvptx, names, &DeviceOptions::default())?;
        let (mut variables, mut regions) = (BTreeMap::new(), Vec::new());
        for name in interface.exports {
            let Some(global) = twin.module.global(&name)? else { continue };
            regions
                .extend(self.memory.adopt_image(place.1, global.address)?.map(|(start, _)| start));
            variables.insert(name, (global.address.0 as usize, global.bytes));
        }
        Ok(Module {
            place,
            twin,
            native: spirv::to_native(code),
            kernels: interface.kernels,
            variables,
            regions,
        })
    }
}

entry_points! {
    fn zeModuleCreate(
        driver, context: usize, device: usize, description: &ze_module_desc_t,
        out: Out<usize>, log: Out<usize>,
    ) {
        require_tag!(description, ZE_STRUCTURE_TYPE_MODULE_DESC);
        require!(description.pInputModule.addr().is_multiple_of(4), "the code is misaligned");
        driver.contexts.get(context)?;
        let place = (context, driver.gpu(device)?);
        // SAFETY: the header has the caller pass this much code, and a C string.
        let (code, options) = unsafe {
            let code = slice::from_raw_parts(description.pInputModule, description.inputSize);
            (code, CStr::from_ptr(description.pBuildFlags).to_string_lossy())
        };
        require!(options.contains("-take-global-address"), "the host would find no variable");
        let built = build(description.format, code, &options);
        let text = built.as_ref().err().map(|(_, text)| text.clone()).unwrap_or_default();
        log.set(driver.logs.insert(BuildLog(text)))?;
        let (code, interface) = built.map_err(|(result, _)| result)?;
        let module = driver.load(place, code, interface)?;
        out.set(driver.modules.insert(module))
    }

    // A kernel that is still there stays, and counts as leaked.
    fn zeModuleDestroy(driver, module: usize) {
        require!(!driver.modules.get(module)?.twin.is_in_use(), "a kernel of it has not finished");
        let Module { regions, place: (_, gpu), .. } = &driver.modules.remove(module)?;
        Ok(regions.iter().try_for_each(|&start| driver.memory.release(start, &[Kind::Global(*gpu)]))?)
    }

    fn zeModuleBuildLogGetString(driver, log: usize, bytes: &mut usize, out: Out<u8>) {
        give_list(bytes, out, &[driver.logs.get(log)?.0.as_bytes(), b"\0"].concat())
    }

    fn zeModuleBuildLogDestroy(driver, log: usize) {
        Ok(driver.logs.remove(log).map(drop)?)
    }

    fn zeModuleGetNativeBinary(driver, module: usize, bytes: &mut usize, out: Out<u8>) {
        give_list(bytes, out, &driver.modules.get(module)?.native)
    }

    // Intel's driver does not give the result that the header lists for an unknown name.
    fn zeModuleGetGlobalPointer(driver, module: usize, name: Name, bytes: Out<usize>, address: Out<usize>) {
        let found = driver.modules.get(module)?.variables.get(&name.get()?);
        let found = found.ok_or(ZE_RESULT_ERROR_INVALID_ARGUMENT)?;
        address.set(found.0).and(bytes.set(found.1))
    }

    fn zeKernelCreate(driver, module: usize, description: &ze_kernel_desc_t, out: Out<usize>) {
        require_tag!(description, ZE_STRUCTURE_TYPE_KERNEL_DESC);
        // SAFETY: the header has the caller pass a C string.
        let name = unsafe { CStr::from_ptr(description.pKernelName) }.to_owned();
        let parameters = driver.modules.get(module)?.kernels.get(&name);
        let arguments = vec![None; *parameters.ok_or(ZE_RESULT_ERROR_INVALID_KERNEL_NAME)?];
        out.set(driver.kernels.insert(Kernel { module, name, arguments, threads: None, follows_pointers: false }))
    }

    fn zeKernelDestroy(driver, kernel: usize) {
        let module = driver.kernels.remove(kernel)?.module;
        require!(!driver.modules.get(module)?.twin.is_in_use(), "it has not finished");
        Ok(())
    }

    fn zeKernelGetProperties(driver, kernel: usize, out: &mut ze_kernel_properties_t) {
        require_tag!(out, ZE_STRUCTURE_TYPE_KERNEL_PROPERTIES);
        out.numKernelArgs = driver.kernels.get(kernel)?.arguments.len() as u32;
        (out.maxSubgroupSize, out.maxNumSubgroups) = (SUBGROUP_THREADS, KERNEL_THREADS / SUBGROUP_THREADS);
        Ok(())
    }

    fn zeKernelSetIndirectAccess(driver, kernel: usize, kinds: u32) {
        driver.kernels.get(kernel)?.follows_pointers = kinds == 0b111;
        Ok(())
    }

    fn zeKernelSetGroupSize(driver, kernel: usize, x: u32, y: u32, z: u32) {
        let team = u64::from(x) * u64::from(y) * u64::from(z);
        require!((1..=KERNEL_THREADS.into()).contains(&team), "a team cannot have {team} threads");
        driver.kernels.get(kernel)?.threads = Some([x, y, z]);
        Ok(())
    }

    fn zeKernelSetArgumentValue(driver, kernel: usize, index: u32, bytes: usize, value: List<u64>) {
        require!(bytes == 8, "only arguments of 8 bytes are modelled");
        let argument = driver.kernels.get(kernel)?.arguments.get_mut(index as usize);
        *argument.ok_or_else(|| Misuse(format!("it has no argument {index}")))? = Some(value.get(1)?[0]);
        Ok(())
    }

    fn zeCommandListAppendLaunchKernel(
        driver, list: usize, kernel: usize, teams: &[u32; 3],
        completion: usize, count: u32, after: List<usize>,
    ) {
        let (place, kernel) = (*driver.lists.get(list)?, driver.kernels.get(kernel)?);
        let module = driver.modules.get(kernel.module)?;
        require!(module.place == (place.context, place.gpu), "it is of another context or device");
        require!(kernel.follows_pointers, "what its data points at would not be resident");
        require!(!teams.contains(&0), "there are no teams");
        let threads = kernel.threads.ok_or(Misuse("its team size has not been set".into()))?;
        let arguments = Option::<Vec<_>>::from_iter(kernel.arguments.iter().map(|it| it.map(u64::to_le_bytes)));
        let arguments = arguments.ok_or(Misuse("an argument has not been set".into()))?.concat();
        let claims = driver.memory.claim_arguments(&arguments);
        let grid = Grid { teams: *teams, threads };
        // SAFETY: the arguments are as many as the parameters; the rest is the caller's word.
        let work = unsafe { module.twin.launch(&kernel.name, grid, 0, arguments) }?;
        driver.append(list, Order(completion, count, after), work.claiming(claims))
    }
}
