//! The `LIBOMPTARGET_JIT_*` variables, and the steps of a compilation that they change.

use std::fs;
use std::path::PathBuf;

use ferry_plugin::{Error, Result};
use ferry_settings::{Setting, read, read_path};

use crate::cache::{Cache, Compiled, Key};
use crate::llvm::{Context, Module, OptLevel};

/// How the user wants images compiled.
#[derive(Clone, Debug)]
pub struct Options {
    /// How hard the optimiser and the code generator try.
    pub opt_level: OptLevel,
    /// Whether to leave the optimiser out.
    pub skip_opt: bool,
    replacement_object: Option<NamedFile>,
    replacement_module: Option<NamedFile>,
    pre_opt_dump: Option<NamedFile>,
    post_opt_dump: Option<NamedFile>,
}

/// What holds when no variable is set.
impl Default for Options {
    fn default() -> Self {
        Self {
            opt_level: OptLevel::O3,
            skip_opt: false,
            replacement_object: None,
            replacement_module: None,
            pre_opt_dump: None,
            post_opt_dump: None,
        }
    }
}

impl Options {
    /// Reads the variables.
    pub fn from_environment() -> Self {
        Self {
            opt_level: read("LIBOMPTARGET_JIT_OPT_LEVEL")
                .map_or(Self::default().opt_level, |Level(it)| it),
            skip_opt: read("LIBOMPTARGET_JIT_SKIP_OPT").unwrap_or(false),
            replacement_object: NamedFile::by("LIBOMPTARGET_JIT_REPLACEMENT_OBJECT"),
            replacement_module: NamedFile::by("LIBOMPTARGET_JIT_REPLACEMENT_MODULE"),
            pre_opt_dump: NamedFile::by("LIBOMPTARGET_JIT_PRE_OPT_IR_MODULE"),
            post_opt_dump: NamedFile::by("LIBOMPTARGET_JIT_POST_OPT_IR_MODULE"),
        }
    }

    /// The output of `compiler`, from the cache if it is there.
    ///
    /// `inputs` holds all that the output depends on, such as the plugin's name, the processor and
    /// the bitcode. These options and the build of Ferry are added to it.
    pub fn compile(
        &self,
        inputs: &[&[u8]],
        compiler: impl FnOnce() -> Result<Vec<u8>>,
    ) -> Result<Compiled> {
        if let Some(object) = &self.replacement_object {
            return object.read().map(Compiled::uncached);
        }
        let must_compile = [&self.replacement_module, &self.pre_opt_dump, &self.post_opt_dump];
        match Cache::from_environment() {
            Some(cache) if must_compile.iter().all(|file| file.is_none()) => {
                let options = [self.opt_level as u8, self.skip_opt.into()];
                let skipped = ferry_repairs::skipped().join(",");
                let all = inputs.iter().copied().chain([&options[..], skipped.as_bytes()]);
                cache.get_or_insert(Key::of(all), compiler)
            }
            _ => compiler().map(Compiled::uncached),
        }
    }

    /// Parses `bitcode`, or the module that replaces it, and writes it out if that was asked for.
    pub fn read_module<'c>(&self, context: &'c Context, bitcode: &[u8]) -> Result<Module<'c>> {
        let module = match &self.replacement_module {
            Some(file) => context.parse(&file.read()?, &file.path.to_string_lossy())?,
            None => context.parse(bitcode, "image")?,
        };
        module.verify()?;
        dump(self.pre_opt_dump.as_ref(), &module)?;
        Ok(module)
    }

    /// Writes out the module that is about to become machine code, if that was asked for.
    pub fn dump_optimised(&self, module: &Module<'_>) -> Result<()> {
        dump(self.post_opt_dump.as_ref(), module)
    }
}

fn dump(file: Option<&NamedFile>, module: &Module<'_>) -> Result<()> {
    let Some(file) = file else { return Ok(()) };
    fs::write(&file.path, module.to_text()).map_err(|error| file.failure("write", &error))
}

/// A file, and the variable that names it.
#[derive(Clone, Debug)]
struct NamedFile {
    variable: &'static str,
    path: PathBuf,
}

impl NamedFile {
    fn by(variable: &'static str) -> Option<Self> {
        Some(Self { variable, path: read_path(variable)? })
    }

    fn read(&self) -> Result<Vec<u8>> {
        fs::read(&self.path).map_err(|error| self.failure("read", &error))
    }

    fn failure(&self, verb: &str, error: &std::io::Error) -> Error {
        let (path, variable) = (self.path.display(), self.variable);
        Error::Image(format!("cannot {verb} `{path}`: {error}\nhelp: correct or unset {variable}"))
    }
}

/// The value of `LIBOMPTARGET_JIT_OPT_LEVEL`.
struct Level(OptLevel);

impl Setting for Level {
    fn forms() -> String {
        "0, 1, 2 or 3".to_owned()
    }

    fn parse(text: &str) -> Option<Self> {
        let level = usize::parse(text.trim_start_matches("-o").trim_start_matches('o'))?;
        [OptLevel::O0, OptLevel::O1, OptLevel::O2, OptLevel::O3].get(level).copied().map(Self)
    }
}
