//! Builds CUDA and HIP sources, and links the programs that have them.
//!
//! clang's own steps end in the vendors' tools. So its front end runs once for each GPU and once for
//! the host, and Ferry does the rest: [`device_code`] amends each GPU's bitcode, [`device_link`] makes
//! an image of it, and [`host_object`] embeds that. With `-fgpu-rdc`, the link waits for [`linking`].

mod device_code;
mod device_link;
mod dialect;
pub mod hipcc;
pub mod host_object;
pub mod linking;
mod managed;
pub mod nvcc;
mod relocatable;
mod toolkit;

use std::ffi::{OsStr, OsString};
use std::path::{Path, PathBuf};

use anyhow::{Context as _, Result, ensure};
use ferry_builder::{Fingerprint, files};
use ferry_jit::llvm::Context;

pub use dialect::Dialect;

use super::invocation::{Invocation, takes_value};
use super::wrappers::job::{read_module, run};
use super::{Driver, host_only};
use crate::installation;

/// Options for the rules of `make`, which only the host's front end is to write.
const DEPENDENCY_OPTIONS: [&str; 6] = ["-MD", "-MMD", "-MP", "-MF", "-MT", "-MQ"];

/// A command line, as far as its CUDA and HIP sources care.
#[derive(Default)]
struct Line {
    sources: Vec<(Dialect, PathBuf)>,
    /// All words, with `None` in the place of each of those sources.
    words: Vec<Option<OsString>>,
    has_other_sources: bool,
    /// What bears on compiling, and what on the rules for `make`.
    options: Vec<OsString>,
    dependency_options: Vec<OsString>,
    output: Option<PathBuf>,
    is_relocatable: bool,
}

impl Line {
    fn parse(words: &[OsString]) -> Self {
        let (mut line, mut named, mut rest) = (Self::default(), None::<OsString>, words);
        while let Some(word) = rest.first() {
            let text = word.to_string_lossy();
            let (whole, after) =
                rest.split_at(if takes_value(&text) { rest.len().min(2) } else { 1 });
            let value = || whole.get(1).cloned().unwrap_or_else(|| text[2..].into());
            rest = after;
            if let "-fgpu-rdc" | "-fno-gpu-rdc" = &*text {
                line.is_relocatable = text == "-fgpu-rdc";
                continue;
            } else if text.starts_with("-x") {
                named = Some(value()).filter(|it| it != "none");
                if named.as_deref().and_then(Dialect::named).is_some() {
                    line.words.extend(["-x", "none"].map(|it| Some(it.into())));
                    continue;
                }
            } else if text.starts_with("-o") && !text.starts_with("-obj") {
                line.output = Some(value().into());
            } else if DEPENDENCY_OPTIONS.iter().any(|it| text.starts_with(it)) {
                line.dependency_options.extend_from_slice(whole);
            } else if text.starts_with('-') {
                line.options.extend_from_slice(whole);
            } else if let Some(dialect) =
                named.as_deref().map_or(Dialect::of_file(word.as_ref()), Dialect::named)
            {
                line.sources.push((dialect, word.into()));
                line.words.push(None);
                continue;
            } else {
                line.has_other_sources = true;
            }
            line.words.extend(whole.iter().cloned().map(Some));
        }
        line
    }
}

/// Compiles the CUDA and HIP sources among `words`. Returns the command line for what is left, if anything is.
pub fn compile_sources(driver: &Driver<'_>, words: Vec<OsString>) -> Result<Option<Vec<OsString>>> {
    // With this, clang itself builds such sources for `libomptarget`.
    if words.iter().any(|it| it == "-foffload-via-llvm") {
        return Ok(Some(words));
    }
    let line = Line::parse(&words);
    let Some(&(dialect, _)) = line.sources.first() else {
        return Ok(Some(line.words.into_iter().flatten().collect()));
    };
    // The vendors' headers suit only this release. Its images are linked by themselves, so they mix with any.
    let driver = &Driver { program: ferry_toolchain::llvm::tool("clang++")?, ..*driver };
    let invocation = Invocation::parse(line.options.clone())?;
    ensure!(
        !invocation.aot,
        "`--aot` is not supported for CUDA and HIP sources\nhelp: leave it out"
    );
    ensure!(
        invocation.links
            || line.output.is_none()
            || line.sources.len() == 1 && !line.has_other_sources,
        "`-o` names one file, but there are several sources\nhelp: compile each by itself"
    );
    let mut objects = Vec::new();
    for (index, (dialect, path)) in line.sources.iter().enumerate() {
        let object = match &line.output {
            _ if invocation.links => driver.scratch.join(format!("kernels-{index}.o")),
            Some(path) => path.clone(),
            None => {
                let extension = if line.options.iter().any(|it| it == "-S") { "s" } else { "o" };
                Path::new(path.file_name().unwrap_or_default()).with_extension(extension)
            }
        };
        Source { driver, line: &line, invocation: &invocation, dialect: *dialect, path }
            .compile(&object)?;
        objects.push(OsString::from(object));
    }
    let mut objects = objects.into_iter().filter(|_| invocation.links);
    let rest = line.words.into_iter().filter_map(|it| it.or_else(|| objects.next()));
    let rest = dialect.host_flags()?.into_iter().chain(rest).collect();
    Ok((invocation.links || line.has_other_sources).then_some(rest))
}

struct Source<'a> {
    driver: &'a Driver<'a>,
    line: &'a Line,
    /// Of the line's options alone.
    invocation: &'a Invocation,
    dialect: Dialect,
    path: &'a Path,
}

impl Source<'_> {
    /// Runs clang's front end for `gpu`, or for the host beside it.
    fn front_end(&self, gpu: &str, identity: &str, last: &[&OsStr]) -> Result<()> {
        let mut words = self.dialect.flags(&installation::locate()?, gpu)?;
        // clang always gets `-fgpu-rdc`, and libraries test its macro.
        words.push(
            if self.line.is_relocatable { "-D__CUDACC_RDC__" } else { "-U__CLANG_RDC__" }.into(),
        );
        words.push(format!("-cuid={identity}").into());
        words.extend((!self.invocation.openmp_disabled).then(|| "-fopenmp".into()));
        words.extend(host_only::confine(&self.invocation.passed_on));
        words.extend(
            ["-x".as_ref(), self.dialect.name().as_ref(), self.path.as_os_str()]
                .map(OsString::from),
        );
        words.extend(last.iter().map(OsString::from));
        run(&mut self.driver.command(&words)?)
    }

    fn compile(&self, object: &Path) -> Result<()> {
        let (scratch, gpus) = (self.driver.scratch, self.dialect.gpus(&self.invocation.targets)?);
        let mut identity = Fingerprint::default();
        identity
            .text(std::path::absolute(self.path)?)
            .text(self.line.options.join(OsStr::new(" ")));
        let identity = &identity.text(self.line.output.clone().unwrap_or_default()).finish()[..16];
        let mut for_host = vec!["--offload-host-only".as_ref()];
        for_host.extend(self.line.dependency_options.iter().map(OsString::as_os_str));
        if self.invocation.only_preprocesses
            || self.line.options.iter().any(|it| it == "-fsyntax-only")
        {
            for_host.extend(self.line.output.iter().flat_map(|it| ["-o".as_ref(), it.as_os_str()]));
            return self.front_end(&gpus[0], identity, &for_host);
        }
        let bitcode = scratch.join("front-end.bc");
        let unoptimised = ["-c", "-emit-llvm", "-fno-lto", "-Xclang", "-disable-llvm-passes", "-o"];
        let unoptimised =
            Vec::from_iter(unoptimised.map(OsStr::new).into_iter().chain([bitcode.as_os_str()]));
        let has = |start: &str| {
            self.line.dependency_options.iter().any(|it| it.to_string_lossy().starts_with(start))
        };
        let rules = object.with_extension("d");
        if has("-MD") || has("-MMD") {
            for_host
                .extend(["-MF".as_ref(), rules.as_os_str()].into_iter().filter(|_| !has("-MF")));
            for_host.extend(
                ["-MQ".as_ref(), object.as_os_str()]
                    .into_iter()
                    .filter(|_| !has("-MT") && !has("-MQ")),
            );
        }
        self.front_end(&gpus[0], identity, &[for_host, unoptimised.clone()].concat())?;
        let context = Context::new()?;
        let mut host = read_module(&context, &bitcode)?;

        // The host's pass has shown the warnings.
        let for_device =
            ["--offload-device-only", "-w", "-fno-discard-value-names"].map(OsStr::new);
        let (mut code, mut names) = (Vec::new(), None);
        for gpu in &gpus {
            self.front_end(gpu, identity, &[&for_device[..], &unoptimised].concat())?;
            let mut module = read_module(&context, &bitcode)?;
            device_code::amend(&mut module)?;
            names.get_or_insert_with(|| device_code::visible_names(&module));
            code.push(match self.line.is_relocatable {
                true => (gpu.clone(), module.to_bitcode()),
                false => (gpu.clone(), device_link::link(&context, vec![module], gpu)?),
            });
        }
        let unit = self.line.is_relocatable.then_some(identity);
        host_object::finish(&mut host, &names.unwrap_or_default(), &code, unit)?;
        if self.invocation.checks_host {
            ferry_check::instrument_host(
                &mut host,
                self.invocation.level != super::pipeline::Level::O0,
            )?;
        }
        files::write(&bitcode, host.to_bitcode()).context("cannot write a temporary file")?;
        let mut words = self.invocation.passed_on.clone();
        words
            .extend(["-Qunused-arguments", "-w", "-fno-lto", "-c", "-x", "ir"].map(OsString::from));
        words.extend([bitcode.into(), "-o".into(), object.into()]);
        run(&mut self.driver.command(&words)?)
    }
}
