//! Code objects and their metadata, as LLVM's "User Guide for AMDGPU Backend" describes them.

use ferry_jit::gpu::TargetId;
use ferry_plugin::{Error, Result};
use object::LittleEndian;
use object::elf::FileHeader64;
use object::read::elf::{FileHeader, ProgramHeader};
use serde::Deserialize;

const ELFOSABI_AMDGPU_HSA: u8 = 64;
const EI_ABIVERSION: usize = 8;
const NT_AMDGPU_METADATA: u32 = 32;

/// `EI_ABIVERSION` is this much less than the code object's version.
const VERSION_BIAS: u8 = 2;

pub struct CodeObject {
    version: u8,
    pub target: TargetId,
    pub kernels: Vec<KernelMetadata>,
}

#[derive(Deserialize)]
struct Metadata {
    #[serde(rename = "amdhsa.target")]
    target: String,
    #[serde(rename = "amdhsa.kernels", default)]
    kernels: Vec<KernelMetadata>,
}

#[derive(Deserialize)]
pub struct KernelMetadata {
    #[serde(rename = ".name")]
    pub name: String,
    /// The name of its descriptor.
    #[serde(rename = ".symbol")]
    pub symbol: String,
    #[serde(rename = ".args", default)]
    pub parameters: Vec<Parameter>,
    #[serde(rename = ".kernarg_segment_size")]
    pub argument_bytes: u32,
    #[serde(rename = ".group_segment_fixed_size")]
    pub shared_bytes: u32,
    #[serde(rename = ".private_segment_fixed_size")]
    pub stack_bytes: u32,
    /// Whether it recurses or calls through pointers, so that `stack_bytes` may be too few.
    #[serde(rename = ".uses_dynamic_stack", default)]
    pub has_dynamic_stack: bool,
    #[serde(rename = ".max_flat_workgroup_size")]
    pub max_threads: u32,
    #[serde(rename = ".wavefront_size")]
    pub wave_size: u32,
    /// With the accumulation registers, where the two share a file.
    #[serde(rename = ".vgpr_count", default)]
    pub vector_registers: u32,
    #[serde(rename = ".sgpr_count", default)]
    pub scalar_registers: u32,
    #[serde(rename = ".vgpr_spill_count", default)]
    pub spilled_registers: u32,
}

#[derive(Deserialize)]
pub struct Parameter {
    #[serde(rename = ".offset")]
    pub offset: u32,
    #[serde(rename = ".size")]
    pub bytes: u32,
    #[serde(rename = ".value_kind")]
    pub kind: String,
}

impl CodeObject {
    pub fn parse(elf: &[u8]) -> Result<Self> {
        let header = FileHeader64::<LittleEndian>::parse(elf).map_err(|_| damaged())?;
        let version = header.e_ident.abi_version.saturating_add(VERSION_BIAS);
        if header.e_ident.os_abi != ELFOSABI_AMDGPU_HSA
            || header.e_type(LittleEndian) != object::elf::ET_DYN
        {
            return Err(Error::Image(
                "the image is no linked code object for HSA\n\
                 help: build for the triple amdgcn-amd-amdhsa"
                    .to_owned(),
            ));
        }
        if !(5..=6).contains(&version) {
            return Err(Error::Image(format!(
                "the image is a code object of version {version}, and Ferry runs 5 and 6\n\
                 help: build with -mcode-object-version=6"
            )));
        }
        let Metadata { target, kernels } = metadata(header, elf).ok_or_else(damaged)?;
        Ok(Self { version, target: TargetId::parse(&target), kernels })
    }

    /// `elf`, marked as version 5 where that is true, for runtimes from before version 6.
    ///
    /// All that 6 added is the generic targets. For any other, LLVM's two outputs differ in this byte.
    pub fn as_oldest_version(&self, elf: &[u8]) -> Vec<u8> {
        let version = if self.target.is_generic() { self.version } else { 5 };
        let mut marked = elf.to_vec();
        marked[EI_ABIVERSION] = version - VERSION_BIAS;
        marked
    }
}

fn damaged() -> Error {
    Error::Image("the AMDGPU code object is damaged or cut short".to_owned())
}

fn metadata(header: &FileHeader64<LittleEndian>, elf: &[u8]) -> Option<Metadata> {
    // This table comes last, and the runtime's loader takes it on trust.
    header.sections(LittleEndian, elf).ok()?;
    let mut found = None;
    for segment in header.program_headers(LittleEndian, elf).ok()? {
        segment.data(LittleEndian, elf).ok()?;
        for note in segment.notes(LittleEndian, elf).ok()?.into_iter().flatten() {
            let note = note.ok()?;
            if note.name() != b"AMDGPU" || note.n_type(LittleEndian) != NT_AMDGPU_METADATA {
                continue;
            }
            // A link of several objects keeps the note of each.
            let more: Metadata = rmp_serde::from_slice(note.desc()).ok()?;
            let all = found.get_or_insert(Metadata { target: more.target, kernels: Vec::new() });
            all.kernels.extend(more.kernels);
        }
    }
    found.filter(|metadata| metadata.kernels.iter().all(KernelMetadata::is_consistent))
}

impl KernelMetadata {
    fn is_consistent(&self) -> bool {
        let fits = |it: &Parameter| {
            it.offset.checked_add(it.bytes).is_some_and(|end| end <= self.argument_bytes)
        };
        self.max_threads > 0 && self.wave_size > 0 && self.parameters.iter().all(fits)
    }
}
