//! The compile-time switches of the device runtime.
//!
//! Clang states them in five constants, but leaves those out when told that there is no vendor
//! toolkit. So the device link gets a small module that defines them.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use ferry_builder::files;
use ferry_jit::llvm::{self, OptLevel, TargetMachine, reader_of, with_release};

use super::targets::Vendor;

/// What follows `-fopenmp-assume-`, by bit of [`RuntimeOptions::assumptions`].
const ASSUMPTIONS: [&str; 4] = [
    "teams-oversubscription",
    "threads-oversubscription",
    "no-thread-state",
    "no-nested-parallelism",
];

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct RuntimeOptions {
    /// The N of `-fopenmp-target-debug=N`.
    pub debug: u32,
    /// One bit for each of [`ASSUMPTIONS`].
    pub assumptions: u32,
}

impl RuntimeOptions {
    /// Applies `flag` if it is one of ours, and says whether it was.
    pub fn apply(&mut self, flag: &str) -> Result<bool> {
        let (enable, name) = match flag.strip_prefix("-fno-") {
            Some(name) => (false, name),
            None => (true, flag.strip_prefix("-f").unwrap_or_default()),
        };
        let assumed = name.strip_prefix("openmp-assume-");
        if let Some(bit) = ASSUMPTIONS.iter().position(|&known| Some(known) == assumed) {
            self.assumptions = self.assumptions & !(1 << bit) | u32::from(enable) << bit;
        } else if name == "openmp-target-debug" {
            self.debug = enable.into();
        } else if let Some(bits) = flag.strip_prefix("-fopenmp-target-debug=") {
            self.debug = ferry_settings::parse(bits).with_context(|| {
                format!(
                    "`{flag}` needs a number\n\
                     help: add up 1 for assertions, 2 for function tracing and 4 for warnings"
                )
            })?;
        } else {
            return Ok(false);
        }
        Ok(true)
    }

    /// The flags that make these assumptions.
    pub fn assumption_flags(self) -> impl Iterator<Item = String> {
        let made = self.assumed().filter(|(_, value)| *value != 0);
        made.map(|(name, _)| format!("-fopenmp-assume-{name}"))
    }

    /// Writes the module for `vendor` into `folder`, unless the runtime's own zeros will do.
    pub fn write_module(self, vendor: Vendor, folder: &Path) -> Result<Option<PathBuf>> {
        if self == Self::default() {
            return Ok(None);
        }
        let triple = vendor.triple();
        let path = folder.join(format!("{triple}-{}-{}.bc", self.debug, self.assumptions));
        let text = self.module_text(vendor);
        let bitcode = with_release(reader_of(&[])?, || {
            let context = llvm::Context::new()?;
            let machine = TargetMachine::new(triple, "", "", OptLevel::O0)?;
            let mut module = context.parse(text.as_bytes(), "options")?;
            module.retarget(&machine);
            anyhow::Ok(module.to_bitcode())
        })?;
        files::write(&path, bitcode)?;
        Ok(Some(path))
    }

    fn module_text(self, vendor: Vendor) -> String {
        let space = if vendor == Vendor::Amd { 1 } else { 0 };
        let assumed = self.assumed().map(|(name, value)| (format!("assume_{name}"), value));
        let constants = assumed.chain([("debug_kind".to_owned(), self.debug)]);
        let lines = constants.map(|(name, value)| {
            let (name, value) = (name.replace('-', "_"), value.cast_signed());
            format!("@__omp_rtl_{name} = hidden addrspace({space}) constant i32 {value}\n")
        });
        let header =
            format!("source_filename = \"options\"\ntarget triple = \"{}\"\n", vendor.triple());
        header + &lines.collect::<String>()
    }

    fn assumed(self) -> impl Iterator<Item = (&'static str, u32)> {
        ASSUMPTIONS.into_iter().zip(0..).map(move |(name, bit)| (name, self.assumptions >> bit & 1))
    }
}
