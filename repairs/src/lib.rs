//! Every workaround for a fault of clang or flang. `docs/compiler-repairs.md` lists them for users.
//!
//! - Each [`Repair`] has one module, names the releases that need it, and is in [`all`].
//! - This crate runs no compiler and knows no device. Its callers take the steps of their own stage.
//! - [`notes`] takes the same stages, to tell the checker what only they show.
//! - [`releases`] has what differs between releases of clang without being a fault.
//! - A test turns each repair off with [`SKIP_VARIABLE`], to show that the compiler still needs it.

pub mod clang;
mod compiler;
pub mod flang;
pub mod notes;
pub mod releases;

use std::sync::LazyLock;

pub use compiler::{Compiler, FrontEnd};
use ferry_llvm::Module;
use ferry_llvm::ir::AttributeIndex;

/// Names the repairs to leave out.
pub const SKIP_VARIABLE: &str = "FERRY_SKIP_REPAIRS";

/// A fault of one front end, and what Ferry does about it.
#[derive(Debug)]
pub struct Repair {
    /// Its name in the manual and in [`SKIP_VARIABLE`].
    pub name: &'static str,
    /// The front end that has the fault.
    pub front_end: FrontEnd,
    /// The major versions that have it.
    pub releases: &'static [u32],
    /// Empty if the code that acts asks [`Repair::is_needed_by`] itself.
    steps: &'static [Step],
}

/// One thing that a repair does.
#[derive(Debug)]
enum Step {
    /// Adds options to a command.
    Options(Job, &'static [&'static str]),
    /// Changes flang's own IR for a source, for the host and for each device.
    Fir(fn(&mut flang::fir::Module) -> Result<(), Refusal>),
    /// Changes a source's device code, before it is optimised.
    Compile(fn(&Module<'_>) -> Result<(), Refusal>),
    /// The same, for a CUDA or HIP source.
    Kernels(fn(&Module<'_>)),
    /// Marks a function of the device runtime in which threads wait for each other, so that the
    /// optimiser does not give it one call in each arm of a branch.
    Convergent(&'static str),
    /// Changes a linked image as it is loaded, so that programs built without Ferry get it too.
    Load(fn(&Module<'_>)),
}

/// A command to which a repair can add options.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Job {
    /// The compiler's driver, when it compiles.
    Driver,
    /// flang's front end, for the host or a device.
    FrontEnd,
    /// The front end, for any GPU.
    Gpu,
    /// The front end, for an NVIDIA GPU.
    Nvptx,
    /// The front end, for an Intel GPU.
    Spirv,
    /// The linker of device code.
    DeviceLink,
}

/// Code that the compiler would get wrong, and that cannot be repaired.
#[derive(Clone, Debug, thiserror::Error)]
#[error("{file}:{line}: {cause}\nhelp: {remedy}")]
pub struct Refusal {
    /// The source file.
    pub file: String,
    /// The line in it.
    pub line: u32,
    /// What the compiler does.
    pub cause: String,
    /// What to write instead.
    pub remedy: String,
}

impl Repair {
    /// Whether it is to be applied to the output of `compiler`.
    pub fn is_needed_by(&self, compiler: Compiler) -> bool {
        compiler.front_end == self.front_end
            && self.releases.contains(&compiler.release)
            && self.is_enabled()
    }

    /// Whether the user has left it on. That is all there is to ask at run time, where only the
    /// shape of a call tells which compiler made it.
    pub fn is_enabled(&self) -> bool {
        !skipped().contains(&self.name)
    }
}

/// Every repair, in the order in which they are applied.
pub fn all() -> impl Iterator<Item = &'static Repair> {
    clang::REPAIRS.iter().chain(flang::REPAIRS).copied()
}

/// The names in [`SKIP_VARIABLE`].
pub fn skipped() -> &'static [&'static str] {
    static SKIPPED: LazyLock<Vec<&str>> = LazyLock::new(|| {
        let text = ferry_settings::read_text(SKIP_VARIABLE).unwrap_or_default();
        let known = |word: &str| {
            let name = all().map(|it| it.name).find(|name| name.eq_ignore_ascii_case(word));
            if name.is_none() {
                let names = Vec::from_iter(all().map(|it| it.name)).join(", ");
                ferry_settings::reject(SKIP_VARIABLE, word, &format!("any of {names}"));
            }
            name
        };
        text.split([',', ' ']).filter(|word| !word.is_empty()).filter_map(known).collect()
    });
    &SKIPPED
}

fn steps_for(compilers: Vec<Compiler>) -> impl Iterator<Item = &'static Step> {
    let is_needed = move |repair: &&Repair| compilers.iter().any(|&it| repair.is_needed_by(it));
    all().filter(is_needed).flat_map(|repair| repair.steps)
}

/// The options that `job` needs for the code of `compiler`. The user's own go after them.
pub fn options(job: Job, compiler: Compiler) -> impl Iterator<Item = &'static str> {
    steps_for(vec![compiler]).flat_map(move |step| match step {
        Step::Options(of, words) if *of == job => words.iter().copied(),
        _ => [].iter().copied(),
    })
}

/// Repairs flang's own IR for one source.
pub fn in_fir(module: &mut flang::fir::Module, compiler: Compiler) -> Result<(), Refusal> {
    steps_for(vec![compiler]).try_for_each(|step| match step {
        Step::Fir(repair) => repair(module),
        _ => Ok(()),
    })
}

/// Repairs the device code that a front end has just made of one source.
pub fn at_compile(module: &Module<'_>) -> Result<(), Refusal> {
    let compilers = Compiler::all_in(module);
    if compilers.iter().any(|it| it.release > ferry_toolchain::llvm::MAJOR_VERSION) {
        releases::cast_locals_once(module);
    }
    steps_for(compilers).try_for_each(|step| match step {
        Step::Compile(repair) => repair(module),
        Step::Convergent(name) => {
            module
                .function(name)
                .inspect(|it| it.add_attribute(AttributeIndex::Function, "convergent", 0));
            Ok(())
        }
        _ => Ok(()),
    })
}

/// The same, for a CUDA or HIP source.
pub fn in_kernels(module: &Module<'_>) {
    for step in steps_for(Compiler::all_in(module)) {
        if let Step::Kernels(repair) = step {
            repair(module);
        }
    }
}

/// Repairs a linked image.
pub fn at_load(module: &Module<'_>) {
    for step in steps_for(Compiler::all_in(module)) {
        if let Step::Load(repair) = step {
            repair(module);
        }
    }
}
