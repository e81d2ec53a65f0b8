//! One run of a test binary, with the proof that its kernels ran on the device.

use std::ffi::OsStr;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::Duration;

use anyhow::{Result, ensure};
use ferry_toolchain::llvm;
use tempfile::TempDir;

use crate::{Device, Finish, Outcome, command};

/// A built test program.
#[derive(Clone, Debug)]
pub struct Binary {
    /// The executable. Its libraries lie beside it.
    pub path: PathBuf,
    /// Where it is to run.
    pub device: Device,
}

impl Binary {
    /// Prepares a run on its device.
    pub fn run(&self) -> Result<Execution> {
        Execution::new(self, None)
    }

    /// Prepares a run under a command, such as `ferry run --`, that takes it as the last argument.
    pub fn run_under(&self, wrapper: Command) -> Result<Execution> {
        Execution::new(self, Some(wrapper))
    }
}

/// What is to become of a program's target regions.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Launches {
    /// Some run on the device, and none on the host. If the program fails, one that began will do.
    OnDevice,
    /// At least one falls back to the host.
    Fallback,
    /// None completes on a device.
    None,
}

/// A run that is ready to start, in an empty folder of its own.
pub struct Execution {
    command: Command,
    folder: TempDir,
    launches: Launches,
}

impl Execution {
    fn new(binary: &Binary, wrapper: Option<Command>) -> Result<Self> {
        let folder = tempfile::Builder::new().prefix("ferry-test-").tempdir()?;
        let mut command = wrapper.map_or_else(
            || command(&binary.path),
            |mut wrapper| {
                wrapper.arg(&binary.path);
                wrapper
            },
        );
        command.current_dir(folder.path()).env("FERRY_DEVICE", binary.device.plugin());
        command.env("FERRY_TEST_WITNESS", folder.path().join(".witness"));
        if binary.device == Device::Llvm {
            command.env("LD_LIBRARY_PATH", llvm::libomptarget()?.with_file_name(""));
        }
        Ok(Self { command, folder, launches: Launches::OnDevice })
    }

    /// Adds arguments for the program.
    pub fn args(&mut self, arguments: impl IntoIterator<Item: AsRef<OsStr>>) -> &mut Self {
        self.command.args(arguments);
        self
    }

    /// Sets a variable.
    pub fn env(&mut self, name: &str, value: impl AsRef<OsStr>) -> &mut Self {
        self.command.env(name, value);
        self
    }

    /// Expects something other than [`Launches::OnDevice`].
    pub fn launches(&mut self, launches: Launches) -> &mut Self {
        self.launches = launches;
        self
    }

    /// The program's working folder, which lasts as long as this value.
    pub fn folder(&self) -> &Path {
        self.folder.path()
    }
}

impl Finish for Execution {
    fn finish_within(&mut self, limit: Duration) -> Result<Outcome> {
        let witness = self.folder().join(".witness");
        fs::write(&witness, "")?;
        let outcome = self.command.finish_within(limit)?;
        let events = fs::read_to_string(&witness)?;
        fs::remove_file(witness)?;
        let [tried, ran, fell_back] = ['t', 'r', 'f'].map(|event| events.contains(event));
        match self.launches {
            Launches::OnDevice => {
                ensure!(!fell_back, "a target region fell back to the host\n{outcome}");
                let failed_in_launch = tried && !outcome.status.success();
                ensure!(ran || failed_in_launch, "no kernel ran on the device\n{outcome}");
            }
            Launches::Fallback => ensure!(fell_back, "nothing fell back to the host\n{outcome}"),
            Launches::None => ensure!(!ran, "a kernel ran on the device\n{outcome}"),
        }
        Ok(outcome)
    }
}
