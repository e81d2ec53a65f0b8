//! The modules in an image: SPIR-V, native code, or the ELF file in which clang wraps either.

use ferry_plugin::{Architecture, Error, Image, ImageFormat, Result};
use object::LittleEndian;
use object::elf::FileHeader64;
use object::read::elf::{FileHeader, SectionHeader};

use crate::spirv;

const NOTE_OWNER: &[u8] = b"INTELONEOMPOFFLOAD";

/// Holds a module's number, format, compile options and link options, with a NUL between each two.
const NT_IMAGE_AUX: u32 = 3;

/// One build of the image's code.
pub struct Variant<'a> {
    pub code: &'a [u8],
    pub is_native: bool,
    /// For the driver's compiler.
    pub options: String,
}

/// The variants that may run, best first. There is at least one.
pub fn variants<'a>(image: &Image<'a>) -> Result<Vec<Variant<'a>>> {
    let plain = |is_native| vec![Variant { code: image.bytes, is_native, options: String::new() }];
    let variants = match (image.architecture, image.format) {
        (Architecture::Spirv, ImageFormat::Spirv) => plain(false),
        (Architecture::Spirv, ImageFormat::Elf) => match wrapped(image.bytes) {
            Some(variants) if variants.is_empty() => plain(true),
            Some(variants) => variants,
            None => return Err(Error::Image(format!("the {image} is damaged or cut short"))),
        },
        _ => {
            return Err(Error::Image(format!(
                "{image} does not run on an Intel GPU\n\
                 help: build with `-fopenmp-targets=spirv64-intel -nogpulib`, and without LTO"
            )));
        }
    };
    variants.iter().filter(|it| !it.is_native).try_for_each(|it| spirv::check(it.code))?;
    Ok(variants)
}

/// Empty if `elf` is no wrapper, and `None` if it is damaged.
fn wrapped(elf: &[u8]) -> Option<Vec<Variant<'_>>> {
    let sections = FileHeader64::parse(elf).ok()?.sections(LittleEndian, elf).ok()?;
    let mut variants = Vec::new();
    for section in sections.iter() {
        for note in section.notes(LittleEndian, elf).ok()?.into_iter().flatten() {
            let note = note.ok()?;
            if note.name() != NOTE_OWNER || note.n_type(LittleEndian) != NT_IMAGE_AUX {
                continue;
            }
            let mut fields = str::from_utf8(note.desc()).ok()?.split('\0');
            let (number, format) = (fields.next()?, fields.next()?);
            let name = format!("__openmp_offload_spirv_{number}");
            let (_, code) = sections.section_by_name(LittleEndian, name.as_bytes())?;
            variants.push(Variant {
                code: code.data(LittleEndian, elf).ok()?,
                is_native: format == "0",
                options: Vec::from_iter(fields).join(" "),
            });
        }
    }
    variants.sort_by_key(|variant| !variant.is_native);
    Some(variants)
}
