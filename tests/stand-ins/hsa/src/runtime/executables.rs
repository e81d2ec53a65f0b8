//! Readers, executables and their symbols.

use std::collections::BTreeMap;
use std::ffi::CString;
use std::slice;
use std::sync::Arc;

use ferry_plugin::{Architecture, DeviceOptions};
use ferry_stand_in::{Kind, Misuse, Twin, require};

use super::agents::{Pool, agent_of};
use super::memory::Region;
use super::*;
use crate::code_object::{CodeObject, Kernel};

const HSA_STATUS_ERROR_INCOMPATIBLE_ARGUMENTS: u32 = 0x100d;
const HSA_STATUS_ERROR_INVALID_CODE_OBJECT: u32 = 0x1010;
const HSA_SYMBOL_KIND_KERNEL: u32 = 1;

/// It borrows the caller's bytes, which must not change while it lives.
pub struct Reader {
    address: usize,
    copy: Vec<u8>,
}

impl Reader {
    fn bytes(&self) -> Outcome<&[u8]> {
        // SAFETY: the header has the caller keep the bytes for as long as the reader.
        let now = unsafe { slice::from_raw_parts(pointer::<u8>(self.address), self.copy.len()) };
        require!(now == self.copy, "the code object has changed under its reader");
        Ok(&self.copy)
    }
}

#[derive(Default)]
pub struct Executable {
    loaded: Option<Loaded>,
    frozen: bool,
}

struct Loaded {
    gpu: usize,
    reader: usize,
    twin: Arc<Twin>,
    symbols: BTreeMap<CString, usize>,
    /// The addresses that it made known.
    regions: Vec<usize>,
}

/// A kernel's handle stands for the address of its descriptor too.
pub enum Symbol {
    Kernel { executable: usize, kernel: Kernel },
    Variable { address: usize, bytes: usize },
}

impl Runtime {
    fn frozen(&mut self, executable: usize) -> Outcome<&Loaded> {
        let executable = self.executables.get(executable)?;
        let loaded = executable.loaded.as_ref().filter(|_| executable.frozen);
        Ok(loaded.ok_or(Misuse("the executable is not frozen".into()))?)
    }

    pub fn kernel(&mut self, gpu: usize, descriptor: usize) -> Outcome<(Kernel, Arc<Twin>)> {
        let Symbol::Kernel { executable, kernel } = self.symbols.get(descriptor)? else {
            return Err(Misuse("a variable was launched".into()).into());
        };
        let (executable, kernel) = (*executable, kernel.clone());
        let waves = self.cards[gpu].wave_sizes();
        require!(waves.contains(&kernel.wave_size), "the GPU has no waves of {}", kernel.wave_size);
        let loaded = self.frozen(executable)?;
        require!(loaded.gpu == gpu, "the kernel is loaded on GPU {}", loaded.gpu);
        Ok((kernel, Arc::clone(&loaded.twin)))
    }

    fn load(
        &mut self,
        executable: usize,
        gpu: usize,
        reader: usize,
        code: CodeObject,
    ) -> Outcome<Loaded> {
        let names =
            code.kernels.iter().map(|it| &it.name).chain(code.variables.iter().map(|it| &it.0));
        let twin = Twin::load(Architecture::Amdgpu, names, &DeviceOptions::default())?;
        let mut loaded =
            Loaded { gpu, reader, twin, symbols: BTreeMap::new(), regions: Vec::new() };
        for (name, bytes) in code.variables {
            let Some(global) = loaded.twin.module.global(&name)? else { continue };
            let address = global.address.0 as usize;
            if let Some((start, bytes)) = self.memory.adopt_image(gpu, global.address)? {
                let region =
                    Region { bytes, pool: Some(Pool::GpuCoarse(gpu)), visitors: Vec::new() };
                self.regions.insert(start, region);
                loaded.regions.push(start);
            }
            loaded.symbols.insert(name, self.symbols.insert(Symbol::Variable { address, bytes }));
        }
        for kernel in code.kernels {
            let name = kernel.symbol.clone();
            loaded.symbols.insert(name, self.symbols.insert(Symbol::Kernel { executable, kernel }));
        }
        Ok(loaded)
    }
}

entry_points! {
    fn hsa_code_object_reader_create_from_memory(runtime, address: usize, bytes: usize, out: Out<usize>) {
        require!(address != 0 && bytes > 0, "the code object is null or empty");
        // SAFETY: the header has the caller pass this many bytes.
        let copy = unsafe { slice::from_raw_parts(pointer(address), bytes) }.to_vec();
        out.set(runtime.readers.insert(Reader { address, copy }))
    }

    fn hsa_code_object_reader_destroy(runtime, reader: usize) {
        let mut loads = runtime.executables.objects().filter_map(|it| it.loaded.as_ref());
        require!(loads.all(|loaded| loaded.reader != reader), "an executable still needs it");
        runtime.readers.remove(reader)?.bytes().map(drop)
    }

    fn hsa_executable_create_alt(runtime, profile: u32, rounding: u32, options: usize, out: Out<usize>) {
        require!(profile <= 1 && rounding <= 2 && options == 0, "an argument is invalid");
        out.set(runtime.executables.insert(Executable::default()))
    }

    fn hsa_executable_load_agent_code_object(
        runtime, executable: usize, agent: u64, reader: usize, _options: usize, _out: Out<u64>,
    ) {
        let (gpu, so_far) = (runtime.gpu(agent)?, runtime.executables.get(executable)?);
        require!(so_far.loaded.is_none() && !so_far.frozen, "only one code object is modelled");
        let code = CodeObject::parse(runtime.readers.get(reader)?.bytes()?);
        let code = code.filter(|code| code.version <= if is_old() { 5 } else { 6 });
        let code = code.ok_or(HSA_STATUS_ERROR_INVALID_CODE_OBJECT)?;
        require!(code.version == 6 || !code.target.contains("generic"), "generic code is version 6");
        if !runtime.cards[gpu].targets().iter().any(|target| code.runs_on(target)) {
            return Err(HSA_STATUS_ERROR_INCOMPATIBLE_ARGUMENTS.into());
        }
        runtime.executables.get(executable)?.loaded = Some(runtime.load(executable, gpu, reader, code)?);
        Ok(())
    }

    fn hsa_executable_freeze(runtime, executable: usize, _options: usize) {
        let executable = runtime.executables.get(executable)?;
        require!(!executable.frozen, "it is frozen already");
        executable.frozen = true;
        Ok(())
    }

    fn hsa_executable_destroy(runtime, executable: usize) {
        let loaded = runtime.executables.get(executable)?.loaded.as_ref();
        require!(loaded.is_none_or(|it| !it.twin.is_in_use()), "a kernel of it has not finished");
        let Some(loaded) = runtime.executables.remove(executable)?.loaded else { return Ok(()) };
        for &symbol in loaded.symbols.values() {
            runtime.symbols.remove(symbol)?;
        }
        for address in loaded.regions {
            runtime.memory.release(address, &[Kind::Global(loaded.gpu)])?;
            runtime.regions.remove(&address);
        }
        Ok(())
    }

    fn hsa_executable_get_symbol_by_name(
        runtime, executable: usize, name: Name, agent: Option<&u64>, out: Out<usize>,
    ) {
        let loaded = runtime.frozen(executable)?;
        require!(agent == Some(&agent_of(loaded.gpu)), "its symbols are those of another agent");
        out.set(*loaded.symbols.get(&name.get()?).ok_or(HSA_STATUS_ERROR_INVALID_SYMBOL_NAME)?)
    }

    fn hsa_executable_symbol_get_info(runtime, symbol: usize, attribute: u32, out: Out<()>) {
        match (attribute, &*runtime.symbols.get(symbol)?) {
            (HSA_EXECUTABLE_SYMBOL_INFO_TYPE, Symbol::Kernel { .. }) => out.put(HSA_SYMBOL_KIND_KERNEL),
            (HSA_EXECUTABLE_SYMBOL_INFO_TYPE, _) => out.put(HSA_SYMBOL_KIND_VARIABLE),
            (HSA_EXECUTABLE_SYMBOL_INFO_KERNEL_OBJECT, Symbol::Kernel { .. }) => out.put(symbol),
            (HSA_EXECUTABLE_SYMBOL_INFO_VARIABLE_ADDRESS, Symbol::Variable { address, .. }) => {
                out.put(*address)
            }
            (HSA_EXECUTABLE_SYMBOL_INFO_VARIABLE_SIZE, Symbol::Variable { bytes, .. }) => {
                out.put(*bytes as u32)
            }
            _ => Err(Misuse(format!("this symbol has no attribute {attribute}")).into()),
        }
    }
}
