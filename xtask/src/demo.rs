//! `cargo xtask demo`: real commands on the examples, each shown with an excerpt of its output.

use std::io::Read;
use std::path::Path;
use std::process::Command;

use anyhow::{Context, Result, ensure};
use ferry_builder::{Prefix, Workspace, files};

/// Lines shown from the start of a long output. Half as many are shown from its end.
const SHOWN: usize = 8;

struct Step {
    title: &'static str,
    commands: &'static [&'static str],
    /// What the last command must print, for the step to have shown what its title says.
    shows: &'static str,
    succeeds: bool,
}

const STEPS: [Step; 4] = [
    Step {
        title: "An ordinary OpenMP solver, built by clang for a GPU, and run",
        commands: &[
            "ferry cc -O2 -g -fopenmp-target-debug=3 poisson.c -o poisson -lm",
            "./poisson",
        ],
        shows: "within 1e-9 of the exact solution",
        succeeds: true,
    },
    Step {
        title: "Its transfers, by variable",
        commands: &["LIBOMPTARGET_INFO=transfers ./poisson"],
        shows: "Size=8192, Name=u",
        succeeds: true,
    },
    Step {
        title: "A trace of the device runtime's functions, from the same binary",
        commands: &["LIBOMPTARGET_DEVICE_RTL_DEBUG=2 ./poisson"],
        shows: "Thread 0 Entering __kmpc_target_init",
        succeeds: true,
    },
    Step {
        title: "A device heap that is too small: the null `malloc` is caught and explained",
        commands: &[
            "ferry cc -O2 -g -fopenmp-target-debug=1 scratch.c -o scratch",
            "LIBOMPTARGET_DEVICE_RTL_DEBUG=1 LIBOMPTARGET_HEAP_SIZE=65536 ./scratch",
        ],
        shows: "malloc returned null",
        succeeds: false,
    },
];

pub fn run(workspace: &Workspace, prefix: &Prefix) -> Result<()> {
    let folder = workspace.target().join("demo");
    files::copy_tree(&workspace.root().join("examples"), &folder)?;
    for (number, step) in (1..).zip(&STEPS) {
        println!("\n{number}. {}\n", step.title);
        for (index, command) in step.commands.iter().enumerate() {
            println!("   $ {command}");
            let (succeeded, output) = shell(command, prefix, &folder)?;
            print_excerpt(&output);
            let as_planned = match index + 1 == step.commands.len() {
                true => succeeded == step.succeeds && output.contains(step.shows),
                false => succeeded,
            };
            ensure!(as_planned, "`{command}` did not do what this step is to show");
        }
    }
    println!("\nTo go on from here:\n");
    println!("   export PATH={}:$PATH", ferry_toolchain::shell_words([prefix.bin()]));
    println!("   cd {}", ferry_toolchain::shell_words([folder]));
    println!("   ferry --help");
    Ok(())
}

/// Whether `line` succeeded, and its stdout and stderr together.
fn shell(line: &str, prefix: &Prefix, folder: &Path) -> Result<(bool, String)> {
    let (mut reader, writer) = std::io::pipe()?;
    let mut child = Command::new("sh")
        .args(["-c", &format!("ulimit -c 0; exec env {line}")])
        .current_dir(folder)
        .env("PATH", prefix.search_path())
        .env("OMP_TARGET_OFFLOAD", "mandatory")
        .stdout(writer.try_clone()?)
        .stderr(writer)
        .spawn()
        .context("cannot start sh")?;
    let mut output = Vec::new();
    reader.read_to_end(&mut output)?;
    Ok((child.wait()?.success(), String::from_utf8_lossy(&output).into_owned()))
}

fn print_excerpt(output: &str) {
    let count = output.lines().count();
    for (index, line) in output.lines().enumerate() {
        if index < SHOWN || index + SHOWN / 2 >= count {
            println!("   {line}");
        } else if index == SHOWN {
            println!("   ... {} more lines ...", count - SHOWN - SHOWN / 2);
        }
    }
}
