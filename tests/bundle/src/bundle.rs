//! A bundle's folder while it is being filled.

use std::collections::BTreeSet;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::Mutex;

use anyhow::{Context, Result};
use ferry_builder::{Run, files, status};
use ferry_jit::gpu::{AmdTarget, CudaVersion, PtxTarget, TargetId};
use ferry_plugin::Image;
use ferry_setup::vendor;
use ferry_tests::{Binary, Build, Device};
use ferry_toolchain::{SONAME, llvm};

use crate::plan::{self, Contender, Program};

/// Native code from the toolkit that `cargo xtask` installs needs a driver this new anyway.
const OLDEST_DRIVER: CudaVersion = CudaVersion { major: 12, minor: 0 };

/// The machine has its own, and they must match its loader.
const GLIBC: [&str; 6] = ["ld-linux", "libc.", "libdl.", "libm.", "libpthread.", "librt."];

/// How the names of a vendor's GPUs start, their kind of image, and their plugin.
const FAMILIES: [(&str, Device, &str); 3] = [
    ("sm_", Device::Nvptx, "cuda"),
    ("gfx", Device::Amdgpu, "amdgpu"),
    ("spirv64", Device::Spirv, "level-zero"),
];

pub struct Bundle<'a> {
    pub root: &'a Path,
    /// Oldest first.
    pub gpus: Vec<&'a str>,
    pub device: Device,
    pub plugin: &'static str,
}

impl<'a> Bundle<'a> {
    /// A bundle for the GPUs in `list`. This installs their vendor's tools.
    pub fn new(root: &'a Path, list: &'a str) -> Result<Self> {
        let mut gpus = Vec::from_iter(list.split(',').map(str::trim));
        gpus.sort_by_key(|gpu| (gpu.trim_end_matches(char::is_alphabetic).len(), *gpu));
        gpus.dedup();
        let has_all = |start: &str| gpus.iter().all(|gpu| gpu.starts_with(start));
        let family = FAMILIES.into_iter().find(|(start, ..)| has_all(start));
        let (_, device, plugin) = family.with_context(|| {
            format!(
                "`{list}` are not the GPUs of one vendor\n\
                 help: write sm_80,sm_90 or gfx90a,gfx942 or, for Intel, spirv64"
            )
        })?;
        match device {
            Device::Nvptx => vendor::cuda(),
            Device::Spirv => vendor::level_zero(),
            _ => vendor::rocm(),
        }?;
        Ok(Self { root, gpus, device, plugin })
    }

    /// Builds native code and, where the JIT's output can be put in ahead, bitcode.
    pub fn add_build(&self, build: &Build, folder: &Path) -> Result<Vec<Program>> {
        let name = build.sources[0].file_name().unwrap_or_default().display();
        status("Compiling", format!("{name} {} {}", build.optimisation, build.flags.join(" ")));
        if self.device == Device::Spirv {
            let path = self.add_program(&build.compile()?, &folder.join("jit"))?;
            return Ok(vec![Program { contender: Contender::Jit, path, compiled: None }]);
        }
        if build.has_kernel_language() {
            return Ok(Vec::from_iter(self.add_bitcode(build, &folder.join("jit"))?));
        }
        let native = build.for_gpus(&self.gpus.join(",")).flags(["--aot"]).compile()?;
        let path = self.add_program(&native, &folder.join("aot"))?;
        let native = Program { contender: Contender::Aot, path, compiled: None };
        Ok([native].into_iter().chain(self.add_bitcode(build, &folder.join("jit"))?).collect())
    }

    /// The variable that puts the JIT's output in replaces every image of a program by the same
    /// one, so this leaves out a program that has several.
    fn add_bitcode(&self, build: &Build, folder: &Path) -> Result<Option<Program>> {
        if !build.libraries.is_empty() {
            return Ok(None);
        }
        // The wave size of AMD bitcode is fixed when it is built.
        let binary = match self.device {
            Device::Amdgpu => build.for_gpus(self.gpus[0]).compile()?,
            _ => build.compile()?,
        };
        let file = fs::read(&binary.path)?;
        let [bitcode] = Image::embedded_in(&file)[..] else { return Ok(None) };
        let Some(code) = self.compile(&bitcode)? else { return Ok(None) };
        let path = self.add_program(&binary, folder)?;
        let compiled = path.with_extension("compiled");
        files::write(&self.root.join(&compiled), code)?;
        Ok(Some(Program { contender: Contender::Jit, path, compiled: Some(compiled) }))
    }

    /// What the JIT makes of `bitcode`, if one result suits all the GPUs.
    pub fn compile(&self, bitcode: &Image<'_>) -> Result<Option<Vec<u8>>> {
        Ok(Some(match (self.device, &*self.gpus) {
            (Device::Nvptx, [oldest, ..]) => {
                PtxTarget::new(oldest, OLDEST_DRIVER).compile(bitcode.bytes)?
            }
            (Device::Amdgpu, [only]) => AmdTarget::for_card(&TargetId::parse(only), bitcode.bytes)?
                .compile(bitcode.bytes)?,
            _ => return Ok(None),
        }))
    }

    fn add_program(&self, binary: &Binary, folder: &Path) -> Result<PathBuf> {
        let inside = |file: &Path| folder.join(file.file_name().unwrap_or_default());
        for file in binary.files()? {
            self.add_binary(&file, &inside(&file))?;
        }
        Ok(inside(&binary.path))
    }

    /// Copies a binary without its debug information, and the system's libraries that it needs.
    pub fn add_binary(&self, from: &Path, to: &Path) -> Result<()> {
        let mut strip = Command::new(llvm::tool("llvm-strip")?);
        strip.arg("--strip-unneeded").arg(from).arg("-o");
        files::replace(&self.root.join(to), |draft| strip.arg(draft).run())?;
        let listing = Command::new("ldd").arg(from).env_remove("LD_LIBRARY_PATH").read()?;
        let needed = listing.lines().filter_map(|line| line.trim().split_once(" => /"));
        for (name, place) in BTreeSet::from_iter(needed) {
            let path = Path::new("/").join(place.rsplit_once(" (").map_or(place, |(path, _)| path));
            let is_ours = name == SONAME || path.parent() == from.parent();
            if !is_ours && !GLIBC.iter().any(|start| name.starts_with(start)) {
                self.add_library(&path, name)?;
            }
        }
        Ok(())
    }

    pub fn add_library(&self, from: &Path, name: &str) -> Result<()> {
        let folder = if name == plan::CXX_LIBRARY { plan::CXX_FOLDER } else { "lib" };
        // Threads share the draft's name.
        static ONE_AT_A_TIME: Mutex<()> = Mutex::new(());
        let _guard = ONE_AT_A_TIME.lock();
        files::copy(&from.canonicalize()?, &self.root.join(folder).join(name))
    }
}
