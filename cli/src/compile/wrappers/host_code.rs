//! Compiles the host's code again, where a repair has changed its source.
//!
//! The packager runs after clang's front end has made the host's bitcode, and before that is optimised.
//! So the file can still be replaced. The driver, which is our parent, says how it was made.

use std::ffi::OsStr;
use std::fs;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::process::parent_id;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use anyhow::{Context as _, Result};
use ferry_jit::llvm::{Context, Module};
use ferry_repairs::clang::strided_update::{self, Rewritten};

use super::job::{self, Job};
use crate::compile::{Language, response};

/// What a device's bitcode tells of where it came from.
pub struct Origin {
    pub source: String,
    /// Not told under `-save-temps`, whose files have the same names in every run.
    pub host_bitcode: Option<PathBuf>,
}

/// The host's jobs for one source.
struct Source {
    preprocess: Job,
    compile: Job,
}

/// Repairs the host's bitcode. With no `origin`, it refuses any source that would need that.
pub fn repair(origin: Option<Origin>, scratch: &Path) -> Result<()> {
    if !strided_update::REPAIR.is_needed_by(Language::C.compiler()) {
        return Ok(());
    }
    let Some(Origin { source: name, host_bitcode }) = origin else {
        return sources()?.iter_mut().try_for_each(|source| match source.rewritten(scratch)? {
            Some(rewritten) => Err(rewritten.refusal.into()),
            None => Ok(()),
        });
    };
    let context = Context::new()?;
    if let Some(path) = &host_bitcode
        && !strided_update::may_apply(&job::read_module(&context, path)?)
    {
        return Ok(());
    }
    // A source that is preprocessed already has no usable kernels.
    let Some(mut source) = sources()?.into_iter().find(|it| it.is_named(&name)) else {
        return Ok(());
    };
    let Some(rewritten) = source.rewritten(scratch)? else { return Ok(()) };
    let path = host_bitcode.unwrap_or(source.compile.value("-o")?.into());
    let Some(repaired) = source.compiled(&context, &rewritten, scratch)? else {
        return Err(rewritten.refusal.into());
    };
    rewritten.finish(&repaired, &job::read_module(&context, &path)?)?;
    fs::write(path, repaired.to_bitcode()).context("cannot write a temporary file")
}

/// Asks the driver for its jobs, with the preprocessor as a job of its own.
fn sources() -> Result<Vec<Source>> {
    let driver = Path::new("/proc").join(parent_id().to_string());
    let line = fs::read(driver.join("cmdline")).context("cannot read the compiler's arguments")?;
    let words = line.strip_suffix(&[0]).unwrap_or(&line).split(|&byte| byte == 0);
    let mut command = Command::new(driver.join("exe"));
    command.args(["-###", "-no-integrated-cpp"]).args(words.skip(1).map(OsStr::from_bytes));
    let listing = command.output().context("cannot ask the compiler for its jobs")?.stderr;
    let lines = listing.split(|&byte| byte == b'\n').filter(|line| line.starts_with(b" \""));
    let jobs = lines.map(response::split).map(|mut arguments| {
        let program = arguments.remove(0).into();
        Job { program, arguments }
    });
    let jobs = Vec::from_iter(jobs.filter(|job| !job.has("-fopenmp-is-target-device")));
    let source = |preprocess: &Job| {
        let text = preprocess.value("-o").ok()?;
        let compile = jobs.iter().find(|job| job.arguments.last().is_some_and(|it| it == text))?;
        Some(Source { preprocess: preprocess.clone(), compile: compile.clone() })
    };
    Ok(jobs.iter().filter(|job| job.has("-E")).filter_map(source).collect())
}

impl Source {
    fn is_named(&self, name: &str) -> bool {
        self.preprocess.arguments.last().is_some_and(|path| path.to_string_lossy() == name)
    }

    /// The user has seen this source's warnings already.
    fn rewritten(&mut self, scratch: &Path) -> Result<Option<Rewritten>> {
        let text = scratch.join("preprocessed");
        self.preprocess.replace_value("-o", &text)?;
        self.preprocess.add_defaults(["-w"]);
        self.preprocess.run(scratch)?;
        Ok(strided_update::rewrite(&fs::read(text).context("the preprocessor left no text")?))
    }

    /// `None` if clang refuses the new text, whose errors would mean nothing to the user.
    fn compiled<'c>(
        &mut self,
        context: &'c Context,
        rewritten: &Rewritten,
        scratch: &Path,
    ) -> Result<Option<Module<'c>>> {
        let (text, bitcode) = (scratch.join("rewritten"), scratch.join("host.bc"));
        fs::write(&text, &rewritten.text).context("cannot write a temporary file")?;
        self.compile.replace_value("-o", &bitcode)?;
        self.compile.replace_input(text);
        self.compile.add_defaults(["-w"]);
        let status = crate::child::run(self.compile.command(scratch)?.stderr(Stdio::null()))?;
        status.success().then(|| job::read_module(context, &bitcode)).transpose()
    }
}
