//! PTX that suits both an NVIDIA card and its driver.

use std::fmt;

use ferry_plugin::{Error, Result};

use super::{Maths, Vendor};
use crate::Options;
use crate::llvm::{FileKind, TargetMachine, reader_of, with_release};

const NVIDIA: Vendor = Vendor {
    maths_prefix: "__nv_",
    maths_name: |name, single| format!("__nv_{name}{}", if single { "f" } else { "" }),
    exact_intrinsics: &[],
    // The last is answered by the code generator itself.
    supplied_by_driver: &["vprintf", "malloc", "free", "__assertfail", "__nvvm_reflect"],
    finish: super::stack_atomics::guard,
    output: FileKind::Assembly,
};

/// The processors that LLVM knows, each with the PTX version that brought it. Older ones lack the
/// ordered atomics that the device runtime is built on.
const PROCESSORS: [(u32, u32); 13] = [
    (70, 60),
    (72, 61),
    (75, 63),
    (80, 70),
    (86, 71),
    (87, 74),
    (89, 78),
    (90, 78),
    (100, 86),
    (103, 88),
    (110, 90),
    (120, 87),
    (121, 88),
];

const NEWEST_PTX_OF_LLVM: PtxVersion = PtxVersion { major: 9, minor: 0 };

macro_rules! versions {
    ($($(#[$doc:meta])* $name:ident, $format:literal;)*) => {$(
        $(#[$doc])*
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
        pub struct $name {
            /// The number before the dot.
            pub major: u32,
            /// The number after it.
            pub minor: u32,
        }

        impl fmt::Display for $name {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                write!(f, $format, self.major, self.minor)
            }
        }
    )*};
}

versions! {
    /// A card's compute capability, shown as `sm_90`.
    Capability, "sm_{}{}";
    /// The CUDA release of a driver or toolkit.
    CudaVersion, "{}.{}";
    /// A version of the PTX language.
    PtxVersion, "{}.{}";
}

impl Capability {
    /// That of `sm_<number>`.
    pub fn from_number(number: u32) -> Self {
        Self { major: number / 10, minor: number % 10 }
    }
}

impl CudaVersion {
    /// The release that `ptxas --version` names.
    pub fn of_banner(banner: &str) -> Option<Self> {
        let (major, minor) = banner.split_once("release ")?.1.split_once(',')?.0.split_once('.')?;
        Some(Self { major: major.parse().ok()?, minor: minor.parse().ok()? })
    }

    /// The newest PTX that this release compiles, by the history in NVIDIA's PTX manual.
    pub fn newest_ptx(self) -> PtxVersion {
        // CUDA 12.6 brought no new PTX.
        let skipped = u32::from(self.major == 12 && self.minor >= 6);
        PtxVersion { major: self.major.saturating_sub(4), minor: self.minor - skipped }
    }
}

/// What to generate PTX for.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct PtxTarget {
    processor: String,
    version: PtxVersion,
}

impl PtxTarget {
    /// The processor that `bitcode` was built for. This needs no LLVM.
    pub fn processor_of(bitcode: &[u8]) -> Option<String> {
        super::attributes::built_for(bitcode).ok()?.processor
    }

    /// The newest processor and language that LLVM, the card and its driver all know.
    pub fn best_for(card: Capability, driver: CudaVersion) -> Result<Self> {
        let version = driver.newest_ptx();
        let known = PROCESSORS.iter().filter(|(_, ptx)| *ptx <= version.major * 10 + version.minor);
        let processors = known.map(|(number, _)| Capability::from_number(*number));
        let processor =
            processors.filter(|processor| *processor <= card).max().ok_or_else(|| {
                Error::Image(format!(
                    "this GPU is {card}, and the device runtime needs sm_70 or newer\n\
                     help: choose another GPU with CUDA_VISIBLE_DEVICES, or set FERRY_DEVICE=vgpu"
                ))
            })?;
        Ok(Self::new(&processor.to_string(), driver))
    }

    /// `processor`, such as `sm_90a`, in the newest language that both LLVM and `release` know.
    pub fn new(processor: &str, release: CudaVersion) -> Self {
        let version = release.newest_ptx().min(NEWEST_PTX_OF_LLVM);
        Self { processor: processor.to_owned(), version }
    }

    /// The PTX of `bitcode` for a build, on which neither the cache nor any variable has a bearing.
    pub fn compile_ahead(&self, bitcode: &[u8]) -> Result<Vec<u8>> {
        self.compile_with(&Options::default(), bitcode)
    }

    /// The PTX of `bitcode`, from the cache if it is there, as `LIBOMPTARGET_JIT_*` ask.
    pub fn compile(&self, bitcode: &[u8]) -> Result<Vec<u8>> {
        let options = Options::from_environment();
        let inputs = [b"cuda", &*format!("{self:?}").into_bytes(), bitcode];
        Ok(options.compile(&inputs, || self.compile_with(&options, bitcode))?.bytes)
    }

    fn compile_with(&self, options: &Options, bitcode: &[u8]) -> Result<Vec<u8>> {
        with_release(reader_of(bitcode)?, || self.generate(options, bitcode))
    }

    fn generate(&self, options: &Options, bitcode: &[u8]) -> Result<Vec<u8>> {
        let language = format!("+ptx{}{}", self.version.major, self.version.minor);
        let machine = TargetMachine::new(
            "nvptx64-nvidia-cuda",
            &self.processor,
            &language,
            options.opt_level,
        )?;
        NVIDIA
            .compile(options, bitcode, &machine, || {
                let library = ferry_toolchain::cuda::libdevice().map_err(|it| it.to_string())?;
                Ok(Maths { library, settings: String::new() })
            })
            .map_err(explain_cycle)
    }
}

/// LLVM's own words name neither the variables nor a remedy.
fn explain_cycle(error: Error) -> Error {
    match error {
        Error::Image(text) if text.contains("Circular dependency") => Error::Image(format!(
            "{text}\nhelp: PTX cannot hold variables whose initial values point at each other; set \
             such pointers in a kernel, and keep Fortran types that refer to themselves out of kernels"
        )),
        other => other,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn variables_that_point_at_each_other_are_explained() {
        let target = PtxTarget::new("sm_90", CudaVersion { major: 12, minor: 0 });
        let error = target.compile_ahead(b"@a = global ptr @b\n@b = global ptr @a").unwrap_err();
        assert!(error.to_string().contains("help: PTX cannot hold"), "{error}");
    }

    #[test]
    fn the_target_suits_card_and_driver() {
        let choice = |card, major, minor| {
            PtxTarget::best_for(Capability::from_number(card), CudaVersion { major, minor })
                .map(|target| format!("{} {}", target.processor, target.version))
                .unwrap_or_else(|error| error.to_string())
        };
        assert_eq!(choice(80, 11, 4), "sm_80 7.4");
        assert_eq!(choice(89, 11, 7), "sm_87 7.7");
        assert_eq!(choice(90, 12, 5), "sm_90 8.5");
        assert_eq!(choice(90, 12, 6), "sm_90 8.5");
        assert_eq!(choice(120, 12, 8), "sm_120 8.7");
        assert_eq!(choice(150, 14, 2), "sm_121 9.0");
        assert!(choice(61, 12, 9).starts_with("this GPU is sm_61"));
    }
}
