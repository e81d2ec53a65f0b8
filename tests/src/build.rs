//! Compiling is what tests cost, so each binary is built once and kept until an input changes.

use std::collections::BTreeMap;
use std::fs::File;
use std::path::{Path, PathBuf};
use std::sync::{Mutex, PoisonError};
use std::time::Duration;

use anyhow::{Context, Result};
use ferry_builder::{Fingerprint, files};
use ferry_setup::{clang, vendor};
use ferry_toolchain::llvm::{self, Release};

use crate::{Binary, Device, Finish, cache_folder, command, ferry, prefix, programs_folder};

const COMPILE_TIMEOUT: Duration = Duration::from_secs(600);

/// How to build one test program for one device.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Build {
    /// The main source first, then any others.
    pub sources: Vec<PathBuf>,
    /// Sources that each become `lib<stem>.so`, where `dlopen` and `-l` find it.
    pub libraries: Vec<PathBuf>,
    /// What to build for.
    pub device: Device,
    /// Such as `-O2`.
    pub optimisation: String,
    /// Further flags for `ferry cc`.
    pub flags: Vec<String>,
    /// The names of compiler repairs to leave out.
    pub skipped_repairs: String,
    /// The release of clang, if it is not the one that `ferry cc` would choose.
    pub release: Option<Release>,
}

impl Build {
    /// Builds `source`, which is absolute or relative to `tests/programs`, with `-g -O2`.
    pub fn new(source: impl AsRef<Path>, device: Device) -> Self {
        let sources = vec![programs_folder().join(source)];
        Self {
            sources,
            libraries: Vec::new(),
            device,
            optimisation: "-O2".into(),
            flags: Vec::new(),
            skipped_repairs: String::new(),
            release: None,
        }
    }

    /// Adds flags.
    pub fn flags(mut self, flags: impl IntoIterator<Item: Into<String>>) -> Self {
        self.flags.extend(flags.into_iter().map(Into::into));
        self
    }

    /// Compiles the program, unless that was done before with the same inputs.
    pub fn compile(&self) -> Result<Binary> {
        let name = self.sources[0].file_stem().context("a source needs a name")?;
        let mut identity = Fingerprint::default();
        identity.text(format!("{:?}", (&self.sources, &self.libraries, self.all_flags())));
        let clang = match self.release {
            Some(release) => clang::install(release)?.join("bin/clang"),
            None => Release::chosen().tool("clang")?,
        };
        identity.text(&self.skipped_repairs).text(&clang);
        let folder = format!("{}-{:.12}", name.display(), identity.finish());
        let path = cache_folder().join("programs").join(folder).join(name);

        let mut inputs = toolchain_fingerprint(self.device)?;
        inputs.metadata(&clang)?;
        for source in self.sources.iter().chain(&self.libraries) {
            inputs.content(source)?;
            add_headers(&mut inputs, source.parent().unwrap_or(source))?;
        }
        build_once(&inputs, &path, || {
            for library in &self.libraries {
                let stem = library.file_stem().unwrap_or_default().display();
                let output = path.with_file_name(format!("lib{stem}.so"));
                self.link(std::slice::from_ref(library), &["-shared", "-fPIC"], &output)?;
            }
            let own_libraries = self.flags.iter().filter(|flag| flag.starts_with("-l"));
            self.link(&self.sources, &Vec::from_iter(own_libraries.map(String::as_str)), &path)
        })?;
        Ok(Binary { path, device: self.device })
    }

    /// The subcommand of `ferry` that compiles it.
    pub fn compiler(&self) -> &'static str {
        self.compiler_of(&self.sources[0])
    }

    /// A `.cu` file is also built as HIP.
    fn compiler_of(&self, source: &Path) -> &'static str {
        match compiler_for(source) {
            Some("nvcc") if !self.has_kernel_language() => "cc",
            Some("nvcc") if self.device == Device::Amdgpu => "hipcc",
            other => other.unwrap_or("cc"),
        }
    }

    /// Whether it has CUDA or HIP sources, and so needs the vendors' headers.
    pub fn has_kernel_language(&self) -> bool {
        self.sources.iter().any(|it| compiler_for(it) == Some("nvcc"))
            && !self.flags.iter().any(|it| it == "-foffload-via-llvm")
    }

    /// Whether it needs those, or a compiler, from conda-forge.
    pub fn needs_conda(&self) -> bool {
        self.has_kernel_language() || self.release.is_some_and(|it| it.0 != llvm::MAJOR_VERSION)
    }

    fn all_flags(&self) -> Vec<String> {
        let names_gpu = self.flags.iter().any(|flag| flag.starts_with("--offload-arch"));
        let own = (!names_gpu).then(|| self.device.flag()).into_iter();
        own.chain([self.optimisation.clone(), "-g".into()])
            .chain(self.flags.iter().cloned())
            .collect()
    }

    fn link(&self, sources: &[PathBuf], last_flags: &[&str], output: &Path) -> Result<()> {
        let folder = output.parent().unwrap_or(output);
        let mut compiler = ferry(self.compiler_of(&sources[0]));
        compiler.current_dir(folder).arg("-I").arg(programs_folder().join("include"));
        for source in sources {
            let is_hip = self.compiler_of(source) == "hipcc";
            compiler.args(["-x", "hip"].iter().filter(|_| is_hip)).arg(source);
            compiler.args(["-x", "none"].iter().filter(|_| is_hip));
        }
        if self.has_kernel_language() {
            if self.device == Device::Amdgpu { vendor::hip() } else { vendor::cuda() }?;
            compiler.arg("-Wl,--wrap=cudaLaunchKernel,--wrap=hipLaunchKernel");
            // `nvcc` has an option of its own for that.
            compiler
                .args((self.compiler() == "nvcc" && self.optimisation == "-O0").then_some("-G"));
        }
        compiler.args(self.all_flags().iter().filter(|flag| !flag.starts_with("-l")));
        compiler.envs(
            self.release.map(clang::install).transpose()?.map(|it| (llvm::ROOT_VARIABLE, it)),
        );
        compiler.env("FERRY_SKIP_REPAIRS", &self.skipped_repairs);
        compiler.arg(witness()?).args(["-Wl,--wrap=__tgt_target_kernel", "-Wl,-rpath,$ORIGIN"]);
        compiler.arg("-L").arg(folder).args(last_flags).args(["-lm", "-o"]).arg(output);
        compiler.finish_within(COMPILE_TIMEOUT)?.success().map(drop)
    }
}

/// The subcommand of `ferry` for a source, if the file is one.
pub(crate) fn compiler_for(source: &Path) -> Option<&'static str> {
    match source.extension()?.to_str()? {
        "c" => Some("cc"),
        "cpp" => Some("c++"),
        "cu" => Some("nvcc"),
        "f90" | "F90" => Some("fortran"),
        _ => None,
    }
}

/// Runs `make` unless `output` is up to date. Other threads and test binaries wait meanwhile.
pub fn build_once(
    inputs: &Fingerprint,
    output: &Path,
    make: impl FnOnce() -> Result<()>,
) -> Result<()> {
    files::create_folder(output.parent().unwrap_or(output))?;
    let lock = File::create(output.with_added_extension("lock"))?;
    lock.lock()?;
    inputs.refresh(&output.with_added_extension("stamp"), &[output], make)
}

fn witness() -> Result<PathBuf> {
    let source = crate::source_path("tests/src/witness.c");
    let object = cache_folder().join("witness.o");
    build_once(Fingerprint::default().content(&source)?, &object, || {
        let mut clang = command(llvm::tool("clang")?);
        clang.args(["-O2", "-fPIC", "-c"]).arg(&source).arg("-o").arg(&object).succeed().map(drop)
    })?;
    Ok(object)
}

/// What goes into a binary besides its sources. The host runtime does not, being loaded at each run;
/// so the wrapper counts by its source, as the `ferry` command changes with that runtime.
fn toolchain_fingerprint(device: Device) -> Result<Fingerprint> {
    static KNOWN: Mutex<BTreeMap<Device, Fingerprint>> = Mutex::new(BTreeMap::new());
    let mut known = KNOWN.lock().unwrap_or_else(PoisonError::into_inner);
    if let Some(inputs) = known.get(&device) {
        return Ok(inputs.clone());
    }
    let mut inputs = Fingerprint::default();
    inputs.text(prefix().root());
    let own_sources = ["tests/src/witness.c", "tests/src/build.rs"].map(crate::source_path);
    let runtime = device.triple().map(|triple| prefix().device_archive(triple));
    let mut wrapper = files::walk(&crate::source_path("cli/src/compile"))?;
    wrapper.extend(files::walk(&crate::source_path("repairs/src"))?);
    for file in wrapper.iter().chain(&own_sources).chain(&runtime) {
        inputs.content(file)?;
    }
    add_headers(&mut inputs, &programs_folder().join("include"))?;
    add_headers(&mut inputs, &prefix().include())?;
    Ok(known.entry(device).or_insert(inputs).clone())
}

fn add_headers(inputs: &mut Fingerprint, folder: &Path) -> Result<()> {
    let found = if folder.exists() { files::walk(folder)? } else { Vec::new() };
    let is_header =
        |file: &&PathBuf| file.extension().is_some_and(|end| end == "h" || end == "hpp");
    found.iter().filter(is_header).try_for_each(|header| inputs.content(header).map(drop))
}
