//! Reads a code object afresh, sharing no code with the plugin.

use std::ffi::CString;

use ferry_stand_in::calls::number;
use object::read::elf::{ElfFile64, FileHeader, SectionHeader};
use object::{LittleEndian, Object, ObjectSection, ObjectSymbol, SymbolKind};
use serde_json::Value;

pub struct CodeObject {
    pub version: u8,
    /// Without the triple.
    pub target: String,
    pub kernels: Vec<Kernel>,
    /// The name and size of each that the loader offers.
    pub variables: Vec<(CString, usize)>,
}

#[derive(Clone)]
pub struct Kernel {
    pub name: CString,
    pub symbol: CString,
    // These come from the descriptor, which is what the GPU goes by.
    pub shared_bytes: u64,
    pub stack_bytes: u64,
    pub argument_bytes: usize,
    pub has_dynamic_stack: bool,
    pub wave_size: u32,
    // These come from the metadata.
    pub max_threads: u64,
    pub argument_alignment: usize,
    pub explicit_bytes: usize,
    /// The kind, offset and size of each.
    pub hidden: Vec<(String, usize, usize)>,
}

impl CodeObject {
    /// `None` if it is invalid, or leaves a symbol undefined.
    pub fn parse(bytes: &[u8]) -> Option<Self> {
        let elf = ElfFile64::<LittleEndian>::parse(bytes).ok()?;
        let mut notes = elf
            .section_by_name(".note")?
            .elf_section_header()
            .notes(LittleEndian, bytes)
            .ok()??;
        let metadata: Value = rmp_serde::from_slice(notes.next().ok()??.desc()).ok()?;
        let descriptor = |name: &str| {
            let symbol = elf.dynamic_symbols().find(|symbol| symbol.name() == Ok(name))?;
            elf.section_by_index(symbol.section_index()?)
                .ok()?
                .data_range(symbol.address(), 64)
                .ok()?
        };
        let kernels = metadata["amdhsa.kernels"].as_array()?.iter();
        let kernels = kernels.map(|it| Kernel::new(it, descriptor(it[".symbol"].as_str()?)?));
        let mut variables = Vec::new();
        for symbol in elf.dynamic_symbols() {
            let name = symbol.name().ok().filter(|_| !symbol.is_undefined())?;
            if symbol.kind() == SymbolKind::Data && !name.ends_with(".kd") {
                variables.push((CString::new(name).ok()?, symbol.size() as usize));
            }
        }
        Some(Self {
            version: elf.elf_header().e_ident().abi_version + 2,
            target: metadata["amdhsa.target"]
                .as_str()?
                .strip_prefix("amdgcn-amd-amdhsa-")?
                .split_once('-')?
                .1
                .into(),
            kernels: kernels.collect::<Option<_>>()?,
            variables,
        })
    }

    /// Whether it names the processor of `target`, and only features that this has too.
    pub fn runs_on(&self, target: &str) -> bool {
        self.target.split(':').all(|part| target.split(':').any(|other| other == part))
    }
}

impl Kernel {
    fn new(metadata: &Value, descriptor: &[u8]) -> Option<Self> {
        let text = |key: &str| CString::new(metadata[key].as_str()?).ok();
        let (mut explicit_bytes, mut hidden) = (0, Vec::new());
        for argument in metadata[".args"].as_array().into_iter().flatten() {
            let offset = argument[".offset"].as_u64()? as usize;
            let bytes = argument[".size"].as_u64()? as usize;
            match argument[".value_kind"].as_str()?.strip_prefix("hidden_") {
                Some(kind) => hidden.push((kind.to_owned(), offset, bytes)),
                None => explicit_bytes = offset + bytes,
            }
        }
        let properties = number(descriptor, 56, 2);
        Some(Self {
            name: text(".name")?,
            symbol: text(".symbol")?,
            shared_bytes: number(descriptor, 0, 4),
            stack_bytes: number(descriptor, 4, 4),
            argument_bytes: number(descriptor, 8, 4) as usize,
            wave_size: if properties >> 10 & 1 == 1 { 32 } else { 64 },
            has_dynamic_stack: properties >> 11 & 1 == 1,
            max_threads: metadata[".max_flat_workgroup_size"].as_u64()?,
            argument_alignment: metadata[".kernarg_segment_align"].as_u64()? as usize,
            explicit_bytes,
            hidden,
        })
    }
}
