//! One run of one build of one test program, and what it must do.

use std::time::Duration;

use anyhow::Result;

use crate::{Binary, Build, Device, Execution, Finish, Launches, Outcome, Pattern, Status};

/// A test that a program asks for in its directives.
#[derive(Clone, Debug)]
pub struct Case {
    /// Such as `mapping/structs::nvptx-O2`, followed by `::<run>` for a named run.
    pub name: String,
    /// How to build the program.
    pub build: Build,
    /// Its arguments.
    pub arguments: Vec<String>,
    /// Its variables, besides those that pick the device.
    pub variables: Vec<(String, String)>,
    /// How it must end.
    pub status: Status,
    /// What must become of its target regions.
    pub launches: Launches,
    /// The whole of stdout, unless patterns say enough.
    pub exact_stdout: Option<String>,
    /// Demands on stdout.
    pub stdout: Vec<Pattern>,
    /// Demands on stderr. Without any, a run that succeeds must leave it empty.
    pub stderr: Vec<Pattern>,
    /// When to call it hung.
    pub timeout: Duration,
    /// Whether it must hold for any order of the device's threads and teams.
    pub any_schedule: bool,
    /// Whether it must hold on a real GPU too.
    pub on_hardware: bool,
    /// Why it cannot run today.
    pub skip: Option<String>,
}

impl Case {
    /// Builds the program, runs it and checks the outcome.
    pub fn run(&self) -> Result<()> {
        self.check(self.execution(&self.build.compile()?)?.finish_within(self.timeout)?)
    }

    /// The run of `binary` that this case describes.
    pub fn execution(&self, binary: &Binary) -> Result<Execution> {
        let mut execution = binary.run()?;
        execution.args(&self.arguments).launches(self.launches);
        for (name, value) in &self.variables {
            execution.env(name, value);
        }
        Ok(execution)
    }

    /// Checks the status and output of a run.
    pub fn check(&self, outcome: Outcome) -> Result<()> {
        let mut outcome = outcome.ended(self.status)?;
        if let Some(expected) = &self.exact_stdout {
            outcome = outcome.stdout_is(expected)?;
        }
        if self.stderr.is_empty() && self.status == Status::SUCCESS {
            outcome = outcome.quiet()?;
        }
        outcome.matches("stdout", &outcome.stdout, &self.stdout)?;
        outcome.matches("stderr", &outcome.stderr, &self.stderr)
    }

    /// Whether it is one for the GPUs of which `device` is the virtual form.
    pub fn suits_hardware(&self, device: Device) -> bool {
        const VIRTUAL: [&str; 5] =
            ["FERRY_DEVICE", "FERRY_VGPU_", "FERRY_CACHE_", "FERRY_CHECK", "LIBOMPTARGET_JIT_"];
        let is_virtual = |name: &str| VIRTUAL.iter().any(|start| name.starts_with(start));
        (self.build.device, self.on_hardware, &self.skip) == (device, true, &None)
            && !self.name.starts_with("vgpu/")
            && !self.variables.iter().any(|(name, _)| is_virtual(name))
    }

    /// This case with no kernel split, if it runs on the virtual GPU.
    pub fn on_fibers(&self) -> Option<Self> {
        (self.build.device.plugin() == "vgpu" && self.build.optimisation != "-O0").then(|| {
            let mut case = self.clone();
            case.name += "::fibers";
            case.variables.push(("FERRY_VGPU_FIBERS".into(), "1".into()));
            case
        })
    }

    /// This case under another schedule of the virtual GPU, where that makes sense.
    pub fn with_seed(&self, seed: u32) -> Option<Self> {
        const VARIABLE: &str = "FERRY_VGPU_SEED";
        let has_own_seed = self.variables.iter().any(|(name, _)| name == VARIABLE);
        (self.any_schedule && !has_own_seed && self.build.device.plugin() == "vgpu").then(|| {
            let mut case = self.clone();
            case.name += &format!("::seed{seed}");
            case.variables.push((VARIABLE.into(), seed.to_string()));
            case
        })
    }
}
