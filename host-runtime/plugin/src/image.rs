//! Device code, and what it was built for. Images describe themselves, since LLVM 22 hands over the
//! payload without its container. Nothing here needs LLVM, so choosing a device stays cheap.

use std::fmt;

use ferry_bitcode::{self as bitcode, MODULE_BLOCK};
use object::{Object, ObjectSection, elf};

use crate::container::{Container, MAGIC as CONTAINER_MAGIC};
use crate::{Error, Result};

/// The family of processors that an image runs on.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Architecture {
    /// NVIDIA GPUs.
    Nvptx,
    /// AMD GPUs.
    Amdgpu,
    /// Intel GPUs.
    Spirv,
    /// The host's own processor.
    X86_64,
}

/// How far an image has been compiled.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ImageFormat {
    /// LLVM bitcode, for a JIT.
    Bitcode,
    /// Native code: a cubin, an AMD code object, or a shared library. Intel wraps SPIR-V in one too.
    Elf,
    /// NVIDIA's bundle of cubins and PTX.
    Fatbin,
    /// NVIDIA's assembly text.
    Ptx,
    /// A SPIR-V module.
    Spirv,
}

/// Device code of a known kind.
#[derive(Clone, Copy)]
pub struct Image<'a> {
    /// The code, in a buffer of any alignment.
    pub bytes: &'a [u8],
    /// How far it has been compiled.
    pub format: ImageFormat,
    /// What it runs on.
    pub architecture: Architecture,
}

const FATBIN_MAGIC: &[u8] = b"\x50\xed\x55\xba";
const SPIRV_MAGIC: &[u8] = b"\x03\x02\x23\x07";
const EM_INTELGT: u16 = 205;

impl<'a> Image<'a> {
    /// Where clang puts the images of an object, and its link those of a program.
    pub const SECTION: &'static str = ".llvm.offloading";

    /// Where Ferry's own device link puts images. clang's link would take those in its section for inputs.
    pub const LINKED_SECTION: &'static str = ".ferry.images";

    /// Tells what `bytes` hold, looking inside an offload container if they are one.
    pub fn identify(bytes: &'a [u8]) -> Result<Self> {
        let bytes = if bytes.starts_with(CONTAINER_MAGIC) {
            Container::read(bytes).ok_or_else(|| damaged("offload container"))?.payload
        } else {
            bytes
        };
        let (format, architecture) = if bytes.starts_with(bitcode::MAGIC) {
            (ImageFormat::Bitcode, bitcode_architecture(bytes)?)
        } else if bytes.starts_with(&elf::ELFMAG) {
            (ImageFormat::Elf, elf_architecture(bytes)?)
        } else if bytes.starts_with(FATBIN_MAGIC) {
            (ImageFormat::Fatbin, Architecture::Nvptx)
        } else if bytes.starts_with(SPIRV_MAGIC) {
            (ImageFormat::Spirv, Architecture::Spirv)
        } else if is_ptx(bytes) {
            (ImageFormat::Ptx, Architecture::Nvptx)
        } else {
            return Err(Error::Image(
                "the image is not bitcode, ELF, a fatbin, PTX or SPIR-V".to_owned(),
            ));
        };
        Ok(Self { bytes, format, architecture })
    }

    /// The images that the linker embedded in `binary`, a program or a shared library.
    pub fn embedded_in(binary: &'a [u8]) -> Vec<Self> {
        let file = object::File::parse(binary).ok();
        let data = |name| file.as_ref()?.section_by_name(name)?.data().ok();
        let sections = [Self::SECTION, Self::LINKED_SECTION].into_iter().filter_map(data);
        sections
            .flat_map(Container::all_in)
            .filter_map(|it| Self::identify(it.payload).ok())
            .collect()
    }
}

impl fmt::Display for Image<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let architecture = match self.architecture {
            Architecture::Nvptx => "NVPTX",
            Architecture::Amdgpu => "AMDGPU",
            Architecture::Spirv => "Intel GPU",
            Architecture::X86_64 => "x86-64",
        };
        let format = match self.format {
            ImageFormat::Bitcode => "bitcode",
            ImageFormat::Elf => "native code",
            ImageFormat::Fatbin => "fatbin",
            ImageFormat::Ptx => "assembly",
            ImageFormat::Spirv => "SPIR-V",
        };
        write!(f, "{architecture} {format}")
    }
}

impl fmt::Debug for Image<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Image({self}, {} bytes)", self.bytes.len())
    }
}

fn damaged(what: &str) -> Error {
    Error::Image(format!("the {what} is damaged or cut short"))
}

fn elf_architecture(bytes: &[u8]) -> Result<Architecture> {
    let machine = bytes.get(18..).and_then(<[u8]>::first_chunk).ok_or_else(|| damaged("ELF image"));
    match u16::from_le_bytes(*machine?) {
        elf::EM_CUDA => Ok(Architecture::Nvptx),
        elf::EM_AMDGPU => Ok(Architecture::Amdgpu),
        elf::EM_X86_64 => Ok(Architecture::X86_64),
        EM_INTELGT | elf::EM_IA_64 => Ok(Architecture::Spirv),
        other => Err(Error::Image(format!("Ferry has no plugin for ELF machine {other}"))),
    }
}

fn bitcode_architecture(bytes: &[u8]) -> Result<Architecture> {
    const TRIPLE_RECORD: u64 = 2;
    let mut records = bitcode::records(bytes, |block| block == MODULE_BLOCK).flatten();
    let record = records.find(|record| record.code == TRIPLE_RECORD);
    let triple = record.ok_or_else(|| damaged("bitcode"))?.text();
    match triple.split('-').next() {
        Some("nvptx64") => Ok(Architecture::Nvptx),
        Some("amdgcn") => Ok(Architecture::Amdgpu),
        Some("spirv64") => Ok(Architecture::Spirv),
        Some("x86_64") => Ok(Architecture::X86_64),
        _ => Err(Error::Image(format!("Ferry has no plugin for the target `{triple}`"))),
    }
}

/// PTX starts with `.version`, after any comments.
fn is_ptx(bytes: &[u8]) -> bool {
    bytes
        .split(|&byte| byte == b'\n')
        .map(<[u8]>::trim_ascii)
        .find(|line| !line.is_empty() && !line.starts_with(b"//"))
        .is_some_and(|line| line.starts_with(b".version"))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn describe(bytes: &[u8]) -> String {
        Image::identify(bytes).map_or_else(|error| error.to_string(), |image| image.to_string())
    }

    fn container(payload: &[u8], claimed_bytes: u64) -> Vec<u8> {
        let words = [0, 32, 40, 0, 0, 0, 72, claimed_bytes].map(u64::to_le_bytes);
        [CONTAINER_MAGIC, &1u32.to_le_bytes(), words.as_flattened(), payload].concat()
    }

    #[test]
    fn ptx_may_start_with_comments() {
        assert_eq!(describe(b"//\r\n// Generated\r\n\r\n.version 8.0\r\n"), "NVPTX assembly");
    }

    #[test]
    fn a_container_is_opened_only_within_its_bounds() {
        assert_eq!(describe(&container(FATBIN_MAGIC, 4)), "NVPTX fatbin");
        assert_eq!(
            describe(&container(FATBIN_MAGIC, u64::MAX)),
            "the offload container is damaged or cut short"
        );
    }

    #[test]
    fn short_images_are_refused() {
        assert_eq!(describe(b"\x7fELF"), "the ELF image is damaged or cut short");
        assert_eq!(describe(b"BC\xc0\xde\x35\x14"), "the bitcode is damaged or cut short");
    }
}
