//! Any image becomes a cubin for the card, and the cubin says what the module holds.

use std::collections::BTreeMap;
use std::ffi::{CStr, CString};
use std::process::Command;
use std::{fs, slice};

use ferry_plugin::Error;
use memchr::memmem;
use object::read::elf::{ElfFile64, FileHeader};
use object::{Endianness, Object, ObjectSection, ObjectSymbol, SymbolFlags, elf};

use super::devices::MAX_THREADS;
use super::*;

/// A status, and the text for the caller's error log.
pub type Rejection = (u32, String);

#[derive(Clone, Default)]
pub struct Kernel {
    /// The offset and size of each.
    pub parameters: Vec<(usize, usize)>,
    pub max_threads: u32,
    pub shared_bytes: u32,
}

pub struct Cubin {
    pub kernels: BTreeMap<CString, Kernel>,
    /// With their sizes.
    pub variables: BTreeMap<CString, usize>,
}

impl Cubin {
    /// # Safety
    /// `image` is a whole cubin or fatbin, or PTX with a NUL after it.
    pub unsafe fn load(image: *const u8, card: u32) -> Result<Self, Rejection> {
        // SAFETY: the caller's promise; each kind of image says how long it is.
        let first = |bytes: usize| unsafe { slice::from_raw_parts(image, bytes) };
        let unsuited = || (CUDA_ERROR_NO_BINARY_FOR_GPU, String::new());
        match first(4) {
            b"\x7fELF" => Self::read(first(elf_bytes(first(64))), card).ok_or_else(unsuited),
            b"\x50\xed\x55\xba" => {
                let fatbin = first(16 + number(first(16), 8, 8));
                let mut cubins = memmem::find_iter(fatbin, b"\x7fELF").map(|at| &fatbin[at..]);
                if let Some(cubin) = cubins.find_map(|cubin| Self::read(cubin, card)) {
                    return Ok(cubin);
                }
                let ptx = &fatbin[memmem::find(fatbin, b".version").ok_or_else(unsuited)?..];
                Self::assemble(ptx.split(|&byte| byte == 0).next().unwrap_or(ptx), card)
            }
            // SAFETY: the caller's promise.
            _ => Self::assemble(unsafe { CStr::from_ptr(image.cast()) }.to_bytes(), card),
        }
    }

    fn assemble(ptx: &[u8], card: u32) -> Result<Self, Rejection> {
        let exact = format!("sm_{card}a");
        let is_exact = memmem::find(ptx, exact.as_bytes()).is_some();
        let processor = if is_exact { exact } else { format!("sm_{card}") };
        let inputs = [b"stand-in", processor.as_bytes(), ptx];
        let cubin = ferry_jit::Options::default()
            .compile(&inputs, || {
                run_ptxas(ptx, &processor).map_err(|log| Error::Image(log.to_string()))
            })
            .map_err(|log| (CUDA_ERROR_INVALID_PTX, log.to_string()))?;
        Self::read(&cubin.bytes, card).ok_or((CUDA_ERROR_INVALID_IMAGE, String::new()))
    }

    /// `None` if it is damaged, not linked, or not for this card.
    fn read(bytes: &[u8], card: u32) -> Option<Self> {
        const IS_ENTRY: u8 = 0x10;
        let file = ElfFile64::<Endianness>::parse(bytes).ok()?;
        let (header, endian) = (file.elf_header(), file.endian());
        let shift = if header.e_ident.abi_version < 8 { 0 } else { 8 };
        let built_for = header.e_flags(endian) >> shift & 0xff;
        if header.e_type(endian) != elf::ET_EXEC || built_for / 10 != card / 10 || built_for > card
        {
            return None;
        }
        let mut cubin = Self { kernels: BTreeMap::new(), variables: BTreeMap::new() };
        for symbol in file.symbols() {
            let SymbolFlags::Elf { st_info, st_other } = symbol.flags() else { continue };
            let name = symbol.name().ok()?;
            if st_info & 0xf == elf::STT_FUNC && st_other & IS_ENTRY != 0 {
                let kernel = Kernel::read(&file, name, symbol.index().0);
                cubin.kernels.insert(CString::new(name).ok()?, kernel);
            } else if st_info & 0xf == elf::STT_OBJECT && symbol.size() > 0 {
                cubin.variables.insert(CString::new(name).ok()?, symbol.size() as usize);
            }
        }
        Some(cubin)
    }
}

impl Kernel {
    /// The numbers of the attributes are those that `cuobjdump -elf` shows.
    fn read(file: &ElfFile64<'_>, name: &str, symbol: usize) -> Self {
        const MAX_THREADS_ATTRIBUTE: u8 = 0x05;
        const PARAMETER: u8 = 0x17;
        const REGISTERS: u8 = 0x2f;
        let data = |name: &str| file.section_by_name(name).and_then(|it| it.data().ok());
        let shared = file.section_by_name(&format!(".nv.shared.{name}"));
        let shared_bytes = shared.map_or(0, |section| section.size() as u32);
        let mut kernel = Self { parameters: Vec::new(), max_threads: MAX_THREADS, shared_bytes };
        let sections = [data(".nv.info"), data(&format!(".nv.info.{name}"))];
        for (attribute, value) in sections.into_iter().flatten().flat_map(attributes) {
            let word = |index: usize| number(value, index * 4, 4);
            let limit = match attribute {
                MAX_THREADS_ATTRIBUTE => word(0) * word(1) * word(2),
                // A team has 64K registers, given to four warps at a time in eights per thread.
                REGISTERS if word(0) == symbol => 512 / word(1).max(1).next_multiple_of(8) * 128,
                PARAMETER => {
                    kernel.parameters.push((word(1) >> 16, word(2) >> 18));
                    continue;
                }
                _ => continue,
            };
            kernel.max_threads = kernel.max_threads.min(limit as u32);
        }
        kernel.parameters.sort_unstable();
        kernel
    }
}

/// Each is a format, a number and 16 bits, which for format 4 are the size of a value that follows.
fn attributes(mut section: &[u8]) -> Vec<(u8, &[u8])> {
    let mut found = Vec::new();
    while let Some((head, rest)) = section.split_first_chunk::<4>() {
        let value;
        (value, section) = rest.split_at(if head[0] == 4 { number(head, 2, 2) } else { 0 });
        found.push((head[1], value));
    }
    found
}

fn number(bytes: &[u8], offset: usize, size: usize) -> usize {
    ferry_stand_in::calls::number(bytes, offset, size) as usize
}

fn elf_bytes(header: &[u8]) -> usize {
    let end =
        |at, size| number(header, at, 8) + number(header, size, 2) * number(header, size + 2, 2);
    end(32, 54).max(end(40, 58))
}

/// Compiles it as a whole program, as the driver does.
fn run_ptxas(ptx: &[u8], processor: &str) -> Result<Vec<u8>, Box<dyn std::error::Error>> {
    let (toolkit, folder) = (ferry_toolchain::cuda::toolkit()?, tempfile::tempdir()?);
    fs::write(folder.path().join("image.ptx"), ptx)?;
    let mut ptxas = Command::new(toolkit.join("bin/ptxas"));
    ptxas.current_dir(&folder).env_remove("LD_PRELOAD");
    let output = ptxas.args(["-arch", processor, "image.ptx", "-o", "image.cubin"]).output()?;
    if !output.status.success() {
        return Err(String::from_utf8_lossy(&output.stderr).into());
    }
    Ok(fs::read(folder.path().join("image.cubin"))?)
}
