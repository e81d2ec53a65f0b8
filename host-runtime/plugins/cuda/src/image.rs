//! Which images a card and its driver can run.

use ferry_jit::gpu::{Capability, CudaVersion, PtxTarget, PtxVersion};
use ferry_plugin::{Architecture, Error, Image, ImageFormat, Result};

/// One piece of code; a fatbin holds several.
#[derive(Clone, Copy)]
struct Variant {
    capability: Capability,
    /// Built for a target such as `sm_90a`, which no other card runs.
    exact: bool,
    /// `None` for machine code.
    ptx: Option<PtxVersion>,
}

impl Variant {
    /// Machine code runs on later cards of its own generation, and PTX on any later card.
    fn runs_on(self, card: Capability) -> bool {
        if self.exact {
            return self.capability == card;
        }
        self.capability <= card && (self.ptx.is_some() || self.capability.major == card.major)
    }
}

pub fn check(image: &Image<'_>, card: Capability, driver: CudaVersion) -> Result<()> {
    match (image.architecture, image.format) {
        (Architecture::Nvptx, ImageFormat::Bitcode) => PtxTarget::best_for(card, driver).map(drop),
        _ => check_loadable(image, card, driver),
    }
}

/// Whether `image` was built for this very processor, and not just for one that it descends from.
pub fn is_built_for(image: &Image<'_>, card: Capability) -> bool {
    if (image.architecture, image.format) == (Architecture::Nvptx, ImageFormat::Bitcode) {
        let processor = PtxTarget::processor_of(image.bytes);
        return processor.as_deref().and_then(capability) == Some(card);
    }
    variants(image, card).is_ok_and(|variants| variants.iter().any(|it| it.capability == card))
}

/// As [`check`], for an image that is to go to the driver as it is.
pub fn check_loadable(image: &Image<'_>, card: Capability, driver: CudaVersion) -> Result<()> {
    let variants = variants(image, card)?;
    let oldest = variants.iter().filter(|variant| variant.runs_on(card)).map(|it| it.ptx).min();
    match oldest {
        Some(Some(version)) if version > driver.newest_ptx() => Err(Error::Image(format!(
            "the image is PTX {version}, and this driver (CUDA {driver}) takes at most {}\n\
             help: update the driver, or build with `ferry cc`, whose JIT suits any",
            driver.newest_ptx()
        ))),
        Some(_) => Ok(()),
        None => {
            let mut targets: Vec<_> = variants
                .iter()
                .map(|it| format!("{}{}", it.capability, if it.exact { "a" } else { "" }))
                .collect();
            targets.dedup();
            Err(Error::Image(format!(
                "the image is for {}, and this GPU is {card}\n\
                 help: build with `--offload-arch={card}`, or without `--aot`",
                targets.join(" and ")
            )))
        }
    }
}

/// The pieces of `image`, of which there is at least one.
fn variants(image: &Image<'_>, card: Capability) -> Result<Vec<Variant>> {
    let variants = match (image.architecture, image.format) {
        (Architecture::Nvptx, ImageFormat::Elf) => cubin(image.bytes).map(|only| vec![only]),
        (Architecture::Nvptx, ImageFormat::Ptx) => ptx(image.bytes).map(|only| vec![only]),
        (Architecture::Nvptx, ImageFormat::Fatbin) => fatbin(image.bytes),
        _ => {
            return Err(Error::Image(format!(
                "{image} does not run on an NVIDIA GPU\nhelp: build with `--offload-arch={card}`"
            )));
        }
    };
    let variants = variants.filter(|variants| !variants.is_empty());
    variants.ok_or_else(|| Error::Image(format!("the {image} is damaged or cut short")))
}

/// That of a processor such as `sm_90a`.
fn capability(processor: &str) -> Option<Capability> {
    let number = processor.strip_prefix("sm_")?.trim_end_matches(['a', 'f']);
    number.parse().ok().map(Capability::from_number)
}

/// The little-endian number of `N` bytes at `offset`.
fn number<const N: usize>(bytes: &[u8], offset: usize) -> Option<usize> {
    let field = bytes.get(offset..)?.first_chunk::<N>()?;
    Some(field.iter().rev().fold(0, |value, &byte| value << 8 | usize::from(byte)))
}

/// The flags are those of LLVM's `BinaryFormat/ELF.h`, and moved with version 8 of NVIDIA's ABI.
fn cubin(elf: &[u8]) -> Option<Variant> {
    let table_end = |offset, entry_bytes, count| {
        number::<8>(elf, offset)?
            .checked_add(number::<2>(elf, entry_bytes)? * number::<2>(elf, count)?)
    };
    // The tables of segments and sections come last.
    if table_end(32, 54, 56)?.max(table_end(40, 58, 60)?) > elf.len() {
        return None;
    }
    let (abi, flags) = (number::<1>(elf, 8)?, number::<4>(elf, 48)? as u32);
    let (sm, exact) = if abi < 8 { (flags, flags & 0x800) } else { (flags >> 8, flags & 0x8) };
    Some(Variant { capability: Capability::from_number(sm & 0xff), exact: exact != 0, ptx: None })
}

fn ptx(text: &[u8]) -> Option<Variant> {
    let directive = |name: &[u8]| {
        let mut lines = text.split(|&byte| byte == b'\n').map(<[u8]>::trim_ascii);
        let operands = str::from_utf8(lines.find_map(|line| line.strip_prefix(name))?).ok()?;
        operands.split([' ', '\t', ',', '/']).find(|word| !word.is_empty())
    };
    let (major, minor) = directive(b".version")?.split_once('.')?;
    let target = directive(b".target")?;
    Some(Variant {
        capability: capability(target)?,
        exact: target.ends_with('a'),
        ptx: Some(PtxVersion { major: major.parse().ok()?, minor: minor.parse().ok()? }),
    })
}

/// NVIDIA does not publish this layout; the tests hold it to the output of `fatbinary`.
///
/// ```text
/// file:  u16 header size @6, u64 size of the entries @8
/// entry: u16 kind @0, u32 header size @4, u64 code size @8, u16 minor @24, major @26, u32 sm @28
/// ```
fn fatbin(file: &[u8]) -> Option<Vec<Variant>> {
    const PTX: usize = 1;
    const CUBIN: usize = 2;
    let mut entries = file.get(number::<2>(file, 6)?..)?.get(..number::<8>(file, 8)?)?;
    let mut variants = Vec::new();
    while !entries.is_empty() {
        let kind = number::<2>(entries, 0)?;
        let [minor, major] = [number::<2>(entries, 24)? as u32, number::<2>(entries, 26)? as u32];
        if kind == PTX || kind == CUBIN {
            variants.push(Variant {
                capability: Capability::from_number(number::<4>(entries, 28)? as u32),
                exact: false,
                ptx: (kind == PTX).then_some(PtxVersion { major, minor }),
            });
        }
        let header = number::<4>(entries, 4).filter(|&bytes| bytes > 0)?;
        entries = entries.get(header.checked_add(number::<8>(entries, 8)?)?..)?;
    }
    Some(variants)
}
