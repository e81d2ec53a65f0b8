//! One run of a stock tool, with the arguments that the compiler's driver chose for it.

use std::ffi::{OsStr, OsString};
use std::path::{Path, PathBuf};
use std::process::Command;
use std::{fs, mem};

use anyhow::{Context, Result, ensure};
use ferry_jit::llvm::{self, Module};

use super::ToolFailed;
use crate::child;
use crate::compile::response;

/// Linux passes 128 KiB of arguments under any limit on the stack.
const MAX_ARGUMENT_BYTES: usize = 64 << 10;

#[derive(Clone, Debug)]
pub struct Job {
    pub program: PathBuf,
    pub arguments: Vec<OsString>,
}

impl Job {
    pub fn has(&self, word: &str) -> bool {
        self.arguments.iter().any(|it| it == word)
    }

    /// The word after the first `option`.
    pub fn value(&self, option: &str) -> Result<&OsStr> {
        Ok(&self.arguments[self.value_index(option)?])
    }

    /// Changes that word, and returns what it was.
    pub fn replace_value(&mut self, option: &str, value: impl Into<OsString>) -> Result<OsString> {
        let index = self.value_index(option)?;
        Ok(mem::replace(&mut self.arguments[index], value.into()))
    }

    /// Changes a front end's input, which is its last argument.
    pub fn replace_input(&mut self, path: impl Into<OsString>) {
        self.arguments.pop();
        self.arguments.push(path.into());
    }

    fn value_index(&self, option: &str) -> Result<usize> {
        let found = self.arguments.windows(2).position(|pair| pair[0] == option);
        let program = self.program.display();
        Ok(1 + found.with_context(|| format!("the compiler runs `{program}` without {option}"))?)
    }

    /// Adds `words` after a front end's first argument, so that the user's options override them.
    pub fn add_defaults(&mut self, words: impl IntoIterator<Item: Into<OsString>>) {
        self.arguments.splice(1..1, words.into_iter().map(Into::into));
    }

    /// The command, with a response file in `scratch` if its line is long.
    pub fn command(&self, scratch: &Path) -> Result<Command> {
        let mut command = Command::new(&self.program);
        match self.arguments.iter().map(|it| it.len() + 1).sum::<usize>() > MAX_ARGUMENT_BYTES {
            true => command.arg(response::write(scratch, &self.arguments)?),
            false => command.args(&self.arguments),
        };
        Ok(command)
    }

    pub fn run(&self, scratch: &Path) -> Result<()> {
        run(&mut self.command(scratch)?)
    }
}

pub fn run(command: &mut Command) -> Result<()> {
    let status = child::run(command)?;
    ensure!(status.success(), ToolFailed(status));
    Ok(())
}

/// Reads the bitcode that a job has written.
pub fn read_module<'c>(context: &'c llvm::Context, path: &Path) -> Result<Module<'c>> {
    let bytes = fs::read(path).with_context(|| format!("cannot read {}", path.display()))?;
    Ok(context.parse(&bytes, &path.to_string_lossy())?)
}

/// Repairs a source's device code, and writes it to a file in `scratch` for the optimiser.
pub fn repair(module: &Module<'_>, scratch: &Path) -> Result<PathBuf> {
    ferry_repairs::at_compile(module)?;
    let path = scratch.join("repaired.bc");
    fs::write(&path, module.to_bitcode()).context("cannot write a temporary file")?;
    Ok(path)
}
