//! Code objects for AMD GPUs.

use std::fmt;

use ferry_plugin::{Error, Result};

use super::{Maths, Vendor, attributes};
use crate::llvm::{FileKind, TargetMachine, reader_of, with_release};
use crate::{Options, link_shared_object};

const TRIPLE: &str = "amdgcn-amd-amdhsa";

const AMD: Vendor = Vendor {
    maths_prefix: "__ocml_",
    maths_name: |name, single| {
        let name = if name == "powi" { "pown" } else { name };
        format!("__ocml_{name}_{}", if single { "f32" } else { "f64" })
    },
    // It has a sine and cosine too, but those lose most of their digits.
    exact_intrinsics: &[
        "llvm.exp.f32",
        "llvm.exp10.f32",
        "llvm.exp2.f32",
        "llvm.ldexp.f32.i32",
        "llvm.ldexp.f64.i32",
        "llvm.log.f32",
        "llvm.log10.f32",
        "llvm.log2.f32",
    ],
    supplied_by_driver: &[],
    finish: |_, _, _| Ok(()),
    output: FileKind::Object,
};

/// A processor and the two features that machine code can depend on, as in `gfx90a:sramecc+:xnack-`.
///
/// A feature is `None` where a card lacks it, or where code works either way.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct TargetId {
    /// Such as `gfx90a`, or `gfx11-generic` for a whole family.
    pub processor: String,
    /// Whether on-chip memory has error correction.
    pub sramecc: Option<bool>,
    /// Whether an access that meets a page fault is tried again, as unified memory needs.
    pub xnack: Option<bool>,
}

impl TargetId {
    /// Reads a target ID, with or without the triple before it.
    pub fn parse(text: &str) -> Self {
        // From LLVM 23 on, the triple before it has `unknown` where it had nothing.
        let mut parts = text[text.find("gfx").unwrap_or(0)..].split(':');
        let processor = parts.next().unwrap_or_default().to_owned();
        let feature = |name| parts.clone().find_map(|it| Some(it.strip_prefix(name)? == "+"));
        Self { processor, sramecc: feature("sramecc"), xnack: feature("xnack") }
    }

    /// Whether it names a family of processors.
    pub fn is_generic(&self) -> bool {
        self.processor.ends_with("-generic")
    }

    /// Whether code that was built for this runs on `card`.
    pub fn runs_on(&self, card: &Self) -> bool {
        let agree = |code: Option<bool>, card| code.is_none() || code == card;
        self.processor == card.processor
            && agree(self.sramecc, card.sramecc)
            && agree(self.xnack, card.xnack)
    }

    /// Fails for a card from before gfx900, whose kernels need more hidden arguments than they get.
    pub fn check_supported(&self) -> Result<()> {
        if self.version() >= 9000 {
            return Ok(());
        }
        Err(Error::Image(format!(
            "this GPU is {}, and Ferry needs gfx900 or newer\n\
             help: choose another GPU with ROCR_VISIBLE_DEVICES, or set FERRY_DEVICE=vgpu",
            self.processor
        )))
    }

    /// As ROCm's libraries count: 9010 for gfx90a, and for a family the least of its members.
    fn version(&self) -> u32 {
        let name = self.processor.trim_start_matches("gfx");
        let decimal = |text: &str| text.parse().unwrap_or(0);
        if let Some(family) = name.strip_suffix("-generic") {
            let (major, minor) = family.split_once('-').unwrap_or((family, "0"));
            return decimal(major) * 1000 + decimal(minor) * 100;
        }
        let (major, rest) = name.split_at_checked(name.len().saturating_sub(2)).unwrap_or_default();
        let rest = u32::from_str_radix(rest, 16).unwrap_or(0);
        decimal(major) * 1000 + rest / 16 * 100 + rest % 16
    }

    fn features(&self) -> impl Iterator<Item = (&'static str, char)> {
        let features = [("sramecc", self.sramecc), ("xnack", self.xnack)].into_iter();
        features.filter_map(|(name, on)| Some((name, if on? { '+' } else { '-' })))
    }
}

impl fmt::Display for TargetId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.processor)?;
        self.features().try_for_each(|(name, sign)| write!(f, ":{name}{sign}"))
    }
}

/// What to generate a code object for.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct AmdTarget {
    id: TargetId,
    wave_size: u32,
}

impl AmdTarget {
    /// The processor that `bitcode` was built for. This needs no LLVM.
    pub fn processor_of(bitcode: &[u8]) -> Option<String> {
        attributes::built_for(bitcode).ok()?.processor
    }

    /// What suits both `card` and `bitcode`, which may have been built for another processor. This
    /// needs no LLVM.
    pub fn for_card(card: &TargetId, bitcode: &[u8]) -> Result<Self> {
        card.check_supported()?;
        let built = attributes::built_for(bitcode)
            .map_err(|_| Error::Image("the AMDGPU bitcode is damaged or cut short".to_owned()))?;
        let (only, name) = (Self::only_wave_size(card), &card.processor);
        let wave_size = built.wave_size.or(only).unwrap_or(32);
        if let Some(only) = only.filter(|&only| only != wave_size) {
            return Err(Error::Image(format!(
                "the image is for waves of {wave_size} threads, and those of this {name} have \
                 {only}\nhelp: build with `--offload-arch={name}`"
            )));
        }
        Ok(Self { id: card.clone(), wave_size })
    }

    fn only_wave_size(card: &TargetId) -> Option<u32> {
        match card.version() {
            ..10_000 => Some(64),
            12_500..12_600 => Some(32),
            _ => None,
        }
    }

    /// The code object of `bitcode` for a build, on which neither the cache nor any variable has a
    /// bearing.
    pub fn compile_ahead(&self, bitcode: &[u8]) -> Result<Vec<u8>> {
        self.compile_with(&Options::default(), bitcode)
    }

    /// The code object of `bitcode`, from the cache if it is there, as `LIBOMPTARGET_JIT_*` ask.
    pub fn compile(&self, bitcode: &[u8]) -> Result<Vec<u8>> {
        let options = Options::from_environment();
        let inputs = [b"amdgpu", &*format!("{self:?}").into_bytes(), bitcode];
        Ok(options.compile(&inputs, || self.compile_with(&options, bitcode))?.bytes)
    }

    fn compile_with(&self, options: &Options, bitcode: &[u8]) -> Result<Vec<u8>> {
        with_release(reader_of(bitcode)?, || self.generate(options, bitcode))
    }

    fn generate(&self, options: &Options, bitcode: &[u8]) -> Result<Vec<u8>> {
        let mut features = vec![format!("+wavefrontsize{}", self.wave_size)];
        features.extend(self.id.features().map(|(name, sign)| format!("{sign}{name}")));
        let (processor, features) = (&self.id.processor, features.join(","));
        let machine = TargetMachine::new(TRIPLE, processor, &features, options.opt_level)?;
        let object = AMD.compile(options, bitcode, &machine, || {
            let folder = ferry_toolchain::rocm::device_libraries().map_err(|it| it.to_string())?;
            Ok(Maths { library: folder.join("ocml.bc"), settings: self.maths_settings() })
        })?;
        link_shared_object(&object, &[])
    }

    /// The constants that the library branches on: exact results, with subnormals and NaNs. ROCm
    /// has a file for each, but not the same ones in every release, nor one for a newer card.
    fn maths_settings(&self) -> String {
        let settings = [
            ("ISA_version", "i32", self.id.version()),
            ("correctly_rounded_sqrt32", "i8", 1),
            ("daz_opt", "i8", 0),
            ("finite_only_opt", "i8", 0),
            ("unsafe_math_opt", "i8", 0),
            ("wavefrontsize64", "i8", (self.wave_size == 64).into()),
        ];
        let define = |(name, kind, value)| {
            format!("@__oclc_{name} = linkonce_odr hidden addrspace(4) constant {kind} {value}\n")
        };
        settings.map(define).concat()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn versions_are_those_of_rocms_libraries() {
        let names = ["gfx803", "gfx90a", "gfx942", "gfx1100", "gfx1151", "gfx10-3-generic", "é"];
        let versions = names.map(|name| TargetId::parse(name).version());
        assert_eq!(versions, [8003, 9010, 9402, 11000, 11501, 10300, 0]);
    }

    #[test]
    fn a_feature_that_code_names_must_match() {
        let card = TargetId::parse("amdgcn-amd-amdhsa--gfx90a:sramecc+:xnack-");
        assert_eq!(TargetId::parse("amdgcn-amd-amdhsa-unknown-gfx90a:sramecc+:xnack-"), card);
        assert_eq!(card.to_string(), "gfx90a:sramecc+:xnack-");
        let runs = |code| TargetId::parse(code).runs_on(&card);
        assert!(runs("gfx90a") && runs("gfx90a:xnack-") && runs("gfx90a:xnack-:sramecc+"));
        assert!(!runs("gfx908") && !runs("gfx90a:xnack+") && !runs("gfx90a:sramecc-"));
    }
}
