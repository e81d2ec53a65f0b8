//! One contract that every plugin must keep, and what each GPU plugin owes its own driver.
//!
//! A driver's state belongs to its process, so each test runs in a child of this binary. It passes
//! only if it prints nothing to stderr, where stand-ins report every broken rule.

mod amdgpu;
mod code;
mod cuda;
mod failures;
mod hsa_packets;
mod images;
mod level_zero;
mod maths;
mod memory;
mod pinning;
mod rig;
mod stand_in;

use std::env;
use std::process::ExitCode;

use anyhow::{Context, Result};
use ferry_tests::{Finish, command};
use libtest_mimic::{Arguments, Trial};

use crate::rig::{Rig, Subject};

/// Names the test that a child is to run.
const CHILD_VARIABLE: &str = "FERRY_TEST_CHILD";

const HOST: Subject = Subject {
    name: "host",
    discover: |_| ferry_plugin_host::discover(),
    image: images::host,
    is_gpu: false,
    stand_in: None,
};

const VGPU_NVPTX: Subject = Subject {
    name: "vgpu-nvptx",
    discover: |_| ferry_plugin_vgpu::discover(),
    image: images::nvptx,
    is_gpu: true,
    stand_in: None,
};

const VGPU_AMDGPU: Subject = Subject { name: "vgpu-amdgpu", image: images::amdgpu, ..VGPU_NVPTX };

const SUBJECTS: &[&Subject] =
    &[&HOST, &VGPU_NVPTX, &VGPU_AMDGPU, &cuda::SUBJECT, &amdgpu::SUBJECT, &level_zero::SUBJECT];

/// A check, by name.
type Check = (&'static str, fn(&Rig) -> Result<()>);

/// Lists functions as [`Check`]s.
macro_rules! checks {
    ($($function:ident),* $(,)?) => { &[$((stringify!($function), $function)),*] };
}
use checks;

fn checks_of(subject: &Subject) -> impl Iterator<Item = &'static Check> {
    let for_gpus = subject.is_gpu.then_some(code::GPU_CHECKS);
    let for_stand_ins = subject
        .stand_in
        .iter()
        .flat_map(|it| [failures::CHECKS, pinning::DRIVER_CHECKS, it.own_checks]);
    let lists = [memory::CHECKS, pinning::CHECKS, code::CHECKS]
        .into_iter()
        .chain(for_gpus)
        .chain(for_stand_ins);
    Vec::from_iter(lists).into_iter().flatten()
}

fn main() -> Result<ExitCode> {
    let mut tests = SUBJECTS.iter().flat_map(|&subject| {
        checks_of(subject)
            .map(move |(name, check)| (format!("{}::{name}", subject.name), subject, check))
    });
    if let Ok(wanted) = env::var(CHILD_VARIABLE) {
        let (_, subject, check) = tests.find(|test| test.0 == wanted).context("no such test")?;
        return Rig::run(subject, *check).map(|()| ExitCode::SUCCESS);
    }
    let trials = tests.map(|(name, subject, _)| {
        let is_lacking = name.rsplit(':').next().is_some_and(|check| subject.lacks(check));
        let trial = Trial::test(name.clone(), move || {
            Ok(run_child(&name, subject).map_err(|error| format!("{error:#}"))?)
        });
        let lacks_tools = subject.stand_in.is_some() && ferry_tests::lacks_vendor_tools();
        trial.with_ignored_flag(is_lacking || lacks_tools)
    });
    Ok(libtest_mimic::run(&Arguments::from_args(), trials.collect()).exit_code())
}

fn run_child(name: &str, subject: &Subject) -> Result<()> {
    let mut child = command(env::current_exe()?);
    if let Some(stand_in) = &subject.stand_in {
        child.env("STAND_IN_BITCODE", (stand_in.prepare)()?);
    }
    child.env(CHILD_VARIABLE, name).succeed()?.quiet().map(drop)
}
