//! The flags that make clang and flang build GPU code with no vendor toolkit.

use std::ffi::{OsStr, OsString};
use std::path::Path;

use anyhow::{Result, ensure};
use ferry_repairs::Job;
use ferry_toolchain::{LINKER_WRAPPER, LLD, Prefix, cuda, llvm};

use super::invocation::Invocation;
use super::marker::Choices;
use super::targets::Vendor;
use super::wrappers::{host_code, linker, packager};
use super::{Language, host_only, probe};

/// The flags that go before the user's own, which can therefore override them.
pub struct Flags<'a> {
    language: Language,
    prefix: &'a Prefix,
    invocation: &'a Invocation,
    choices: &'a Choices,
    words: Vec<OsString>,
}

impl<'a> Flags<'a> {
    /// Starts with the flags that both compiling and linking need.
    pub fn new(
        language: Language,
        prefix: &'a Prefix,
        invocation: &'a Invocation,
        choices: &'a Choices,
    ) -> Self {
        let mut flags = Self { language, prefix, invocation, choices, words: Vec::new() };
        // Which of our flags the driver uses depends on its mode and on each input's language.
        flags.add([match language {
            Language::Fortran => "-Qunused-arguments",
            Language::C | Language::Cxx => "--start-no-unused-arguments",
        }]);
        flags.add(["-fopenmp"]);
        flags.add_targets();
        flags
    }

    /// All arguments for the driver: these flags, and then the user's own.
    pub fn finish(mut self) -> Vec<OsString> {
        let own = &self.invocation.passed_on;
        if self.language == Language::Fortran {
            self.add(own);
        } else {
            self.add(["--end-no-unused-arguments"]);
            self.add(host_only::confine(own));
        }
        self.words
    }

    fn add_targets(&mut self) {
        let targets = &self.choices.targets;
        let by_triple = self.invocation.names_triples && self.language != Language::Fortran;
        if by_triple || !targets.other_triples().is_empty() {
            let mut triples = targets.other_triples();
            for vendor in targets.vendors() {
                triples.push(vendor.triple());
                let gpus = format!("--offload-arch={}", targets.gpus(Some(vendor)).join(","));
                self.add([format!("-Xopenmp-target={}", vendor.triple()), gpus]);
            }
            self.add([format!("-fopenmp-targets={}", triples.join(","))]);
        } else {
            self.add([format!("--offload-arch={}", targets.gpus(None).join(","))]);
        }
        // There is no device runtime for Intel GPUs, but bare regions need none.
        let has_gpu = targets.vendors().next().is_some() || targets.spirv_triple().is_some();
        self.add(has_gpu.then_some("-nogpulib"));
        let has_bitcode = targets.bitcode_triples().next().is_some();
        self.add((has_bitcode && self.language != Language::Fortran).then_some("-foffload-lto"));
    }

    pub fn add_compile_flags(&mut self) {
        // Otherwise the driver prints one preprocessed text or make rule, that of some device.
        self.add(self.invocation.only_preprocesses.then_some("--offload-host-only"));
        // The compiler optimises by the assumptions too, whatever the other objects say.
        self.add(self.invocation.runtime_options.assumption_flags());
        self.add(self.invocation.checks_host.then(|| format!("-D{}", host_code::CHECK_MACRO)));
        let pass = if self.language == Language::Fortran { "-Xflang" } else { "-Xclang" };
        let marker = self.choices.marker();
        if self.invocation.records_command_line {
            self.add([format!("-D__FERRY_OBJECT__={marker}")]);
        } else {
            self.add([pass, "-record-command-line", pass, &marker]);
        }
        if self.language != Language::Fortran {
            self.add(["-isystem".as_ref(), self.prefix.include().as_os_str()]);
            self.add(self.ptx_feature());
            if probe::is_probe(self.invocation) {
                self.add(probe::FLAGS);
            }
            self.add_repairs();
        } else {
            self.add([concatenate("-B", self.prefix.flang_wrappers())]);
        }
        self.add(ferry_repairs::options(Job::Driver, self.language.compiler()));
    }

    /// Leaves the optimisation of bitcode to our packager, which repairs it first.
    fn add_repairs(&mut self) {
        let targets = &self.choices.targets;
        if let Some(triple) = targets.spirv_triple() {
            self.add_for_front_end(
                triple,
                ferry_repairs::options(Job::Spirv, Language::C.compiler()),
            );
        }
        if !self.invocation.only_for_devices {
            self.add([concatenate("-B", self.prefix.clang_wrappers())]);
            targets.bitcode_triples().for_each(|it| self.add_for_front_end(it, packager::DEFER));
        }
    }

    fn add_for_front_end(&mut self, triple: &str, options: impl IntoIterator<Item = &'static str>) {
        for option in options {
            self.add([format!("-Xopenmp-target={triple}"), format!("-Xclang={option}")]);
        }
    }

    /// Adds the flags for the link. Files that they name are written to `folder`.
    pub fn add_link_flags(&mut self, folder: &Path) -> Result<()> {
        ensure!(
            !self.invocation.links_statically,
            "an offloading program cannot be linked with -static\n\
             help: the runtime is a shared library; name single archives, as in -l:libfoo.a, or \
             build a program that does not offload with -fno-openmp"
        );
        let release = self.language.release();
        if release.0 == llvm::MAJOR_VERSION {
            llvm::tool(LINKER_WRAPPER)?;
        }
        self.add([concatenate("-B", self.prefix.link_wrappers())]);
        let lib = self.prefix.lib();
        self.add([concatenate("-L", &lib)]);
        // Ours comes first, as LLVM's own libomptarget may lie beside libomp.
        let libomp = release.libomp()?.canonicalize()?;
        for folder in [lib.as_path()].into_iter().chain(libomp.parent()) {
            self.add_for_linker(&["-rpath".into(), folder.into()]);
        }
        if let Some(triple) = self.choices.targets.spirv_triple() {
            // The first keeps the names by which the host finds variables. The second leaves calls
            // to the device runtime for the plugin to explain.
            for option in ["--create-library", "--allow-partial-linkage"] {
                self.add_for_linker(&[format!("--device-linker={triple}={option}").into()]);
            }
        }
        for triple in self.choices.targets.cpu_triples() {
            let linker = self.prefix.device_linkers().join(LLD);
            let option = format!("--device-compiler={triple}=--ld-path=");
            self.add_for_linker(&[concatenate(&option, linker)]);
        }
        self.choices.targets.vendors().try_for_each(|vendor| self.add_device_link(vendor, folder))
    }

    fn add_device_link(&mut self, vendor: Vendor, folder: &Path) -> Result<()> {
        let runtime = self.prefix.device_archive(vendor.triple());
        ensure!(
            runtime.exists(),
            "the device runtime {} is missing\n\
             help: install Ferry again; in a checkout, run `cargo xtask build-device`",
            runtime.display()
        );
        let options = self.choices.runtime_options.write_module(vendor, folder)?;
        for input in options.iter().chain([&runtime]) {
            self.add_for_device("--device-linker", vendor, input);
        }
        let passes = self.invocation.level.linker_option(folder)?;
        self.add_for_device("--device-linker", vendor, passes);
        if self.choices.has_fortran {
            for option in ferry_repairs::options(Job::DeviceLink, Language::Fortran.compiler()) {
                self.add_for_device("--device-linker", vendor, option);
            }
        }
        match vendor {
            Vendor::Amd if self.language.release().0 == llvm::MAJOR_VERSION => {
                drop(llvm::tool(LLD)?)
            }
            Vendor::Amd => {}
            Vendor::Nvidia => {
                let feature = self.ptx_feature().unwrap_or_default();
                self.add_for_device("--device-compiler", vendor, feature);
            }
        }
        self.add_image_format(vendor)
    }

    fn add_image_format(&mut self, vendor: Vendor) -> Result<()> {
        let linkers = concatenate("-B", self.prefix.device_linkers());
        self.add_for_device("--device-compiler", vendor, linkers);
        if self.choices.aot {
            if vendor == Vendor::Nvidia {
                cuda::toolkit()?;
            }
        } else {
            // This stops the link at bitcode, which the runtime compiles for the device that it
            // finds. `--embed-bitcode` would do that for every triple, and break the link for a CPU.
            self.add_for_device("--device-linker", vendor, linker::STOP_AT_BITCODE);
        }
        Ok(())
    }

    fn ptx_feature(&self) -> Option<String> {
        self.choices.targets.ptx_version().map(|version| format!("--cuda-feature=+ptx{version}"))
    }

    /// Adds `option=<triple>=value` for the step that links a vendor's device code.
    fn add_for_device(&mut self, option: &str, vendor: Vendor, value: impl AsRef<OsStr>) {
        self.add_for_linker(&[concatenate(&format!("{option}={}=", vendor.triple()), value)]);
    }

    /// `-Wl,` suits every build system, but would split a path at its commas.
    fn add_for_linker(&mut self, words: &[OsString]) {
        if words.iter().any(|word| word.as_encoded_bytes().contains(&b',')) {
            self.add(words.iter().flat_map(|word| ["-Xlinker".as_ref(), word.as_os_str()]));
        } else {
            self.add([concatenate("-Wl,", words.join(OsStr::new(",")))]);
        }
    }

    fn add(&mut self, words: impl IntoIterator<Item: Into<OsString>>) {
        self.words.extend(words.into_iter().map(Into::into));
    }
}

fn concatenate(start: &str, end: impl AsRef<OsStr>) -> OsString {
    OsString::from_iter([start.as_ref(), end.as_ref()])
}
