//! What `ferry check` costs on the virtual GPU, beside what Valgrind costs on the host device.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result, ensure};
use ferry_builder::setup::Need;
use ferry_builder::{Run, files, status};
use ferry_setup::apt;

use super::measure::{alternate, figure, milliseconds, peak_kib};
use super::report::{Goal, Table, number};
use super::{Bench, GPUS, host_target, offloaded};

struct Program {
    name: &'static str,
    source: &'static str,
    /// Pieces of its text, and what takes their place.
    edits: &'static [[&'static str; 2]],
    /// Each maps three arrays of this many doubles.
    elements: usize,
}

/// Fewer launches keep the run short, and only add weight to the cost of setting up.
const ONE_LAUNCH: [&str; 2] = ["LAUNCHES = 20", "LAUNCHES = 1"];

const KERNELS: Program =
    Program { name: "kernels", source: "bench/kernels.c", edits: &[ONE_LAUNCH], elements: 1 << 22 };
const JACOBI: Program =
    Program { name: "jacobi", source: "examples/jacobi.c", edits: &[], elements: 128 * 128 };

const PROGRAMS: [Program; 4] = [
    KERNELS,
    Program {
        name: "kernels x10",
        edits: &[ONE_LAUNCH, ["n = 1 <<", "n = 10 <<"]],
        elements: 10 << 22,
        ..KERNELS
    },
    JACOBI,
    Program { name: "jacobi x10", edits: &[["N = 128", "N = 405"]], elements: 405 * 405, ..JACOBI },
];

/// At full size, Valgrind needs many minutes for kernels.c.
const UNDER_VALGRIND: [Program; 2] = [
    Program {
        name: "kernels / 16",
        edits: &[ONE_LAUNCH, [": 22)", ": 18)"]],
        elements: 1 << 18,
        ..KERNELS
    },
    JACOBI,
];

/// The kernel that checking slows the most. It times its own launches.
const TRIAD: Program = Program { name: "triad", edits: &[], ..KERNELS };

const MOST_SLOWDOWN: Goal = Goal::AtMost(5.0);

pub fn run(bench: &Bench) -> Result<()> {
    let heading =
        ["Program", "Plain (ms)", "Checked (ms)", "Slowdown", "Mapped (MiB)", "Extra (MiB)"];
    let mut figures = Table::new("Checking: `ferry check` on the virtual GPU", &heading);
    let mut launches = Table::new("Checking: one launch", &heading[..4]);
    let mut peer = Table::new("Checking: Valgrind on the host device", &heading);
    let mut goals = Table::of_goals("Checking: goals");
    for (program, gpu) in PROGRAMS.iter().flat_map(|it| GPUS.map(|gpu| (it, gpu))) {
        let Some((row, binary)) = compile_for_gpu(bench, program, gpu)? else { continue };
        let cost = of_checking(bench, &binary)?;
        figures.row(&row, cost.cells(program));
        goals.goal(&format!("{row}: time"), cost.slowdown(), "x", MOST_SLOWDOWN);
        let share = cost.extra_bytes / program.mapped_bytes();
        goals.goal(&format!("{row}: extra memory / mapped"), share, "x", Goal::AtMost(3.0));
    }
    for gpu in GPUS {
        let Some((row, binary)) = compile_for_gpu(bench, &TRIAD, gpu)? else { continue };
        let mut commands = plain_and_checked(bench, &binary)?;
        commands.iter_mut().for_each(|command| _ = command.args(["22", TRIAD.name]));
        let [plain, checked] = alternate(bench.rounds, commands, |it| figure(it, TRIAD.name))?;
        launches
            .row(&row, [number(plain / 1e3), number(checked / 1e3), number(checked / plain) + "x"]);
        goals.goal(&format!("{row}: time"), checked / plain, "x", MOST_SLOWDOWN);
    }
    for program in &UNDER_VALGRIND {
        let row = format!("{} valgrind", program.name);
        if bench.wants(&row) {
            apt::install(&[Need::Program("valgrind", "valgrind")])?;
            let binary = compile(bench, program, &row, &host_target())?;
            peer.row(program.name, of_valgrind(&binary)?.cells(program));
        }
    }
    [figures, launches, peer, goals].into_iter().for_each(Table::print);
    Ok(())
}

impl Program {
    fn mapped_bytes(&self) -> f64 {
        (3 * self.elements * size_of::<f64>()) as f64
    }
}

/// The name of the row and the binary, if the user wants that row.
fn compile_for_gpu(
    bench: &Bench,
    program: &Program,
    gpu: &str,
) -> Result<Option<(String, PathBuf)>> {
    let row = format!("{} {gpu}", program.name);
    let binary =
        bench.wants(&row).then(|| compile(bench, program, &row, &format!("--offload-arch={gpu}")));
    Ok(binary.transpose()?.map(|binary| (row, binary)))
}

fn compile(bench: &Bench, program: &Program, row: &str, target: &str) -> Result<PathBuf> {
    let mut text = fs::read_to_string(bench.workspace.root().join(program.source))?;
    for &[old, new] in program.edits {
        ensure!(text.contains(old), "{} no longer has `{old}`", program.source);
        text = text.replace(old, new);
    }
    let name = format!("check-{}", row.replace([' ', '/'], "-"));
    let source = bench.workspace.target().join("bench").join(&name).with_extension("c");
    files::write(&source, text)?;
    let source = source.to_str().context("the path of the checkout is not text")?;
    // Valgrind cannot read clang's DWARF 5.
    let binary = bench.compile(
        bench.ferry("cc").args(["-O2", "-gdwarf-4", "-lm", target]),
        source,
        &name,
    )?;
    status("Measuring", row);
    Ok(binary)
}

struct Cost {
    /// Without the tool, and with it.
    milliseconds: [f64; 2],
    extra_bytes: f64,
}

impl Cost {
    fn slowdown(&self) -> f64 {
        self.milliseconds[1] / self.milliseconds[0]
    }

    fn cells(&self, program: &Program) -> [String; 5] {
        let ([plain, checked], mebibytes) =
            (self.milliseconds, |bytes: f64| number(bytes / f64::from(1 << 20)));
        [
            number(plain),
            number(checked),
            number(self.slowdown()) + "x",
            mebibytes(program.mapped_bytes()),
            mebibytes(self.extra_bytes),
        ]
    }
}

/// `binary`, on `device`, as the last argument of `words`.
fn under(words: &[&str], binary: &Path, device: &str) -> Command {
    let mut command = offloaded(Path::new(words[0]), &words[1..]);
    command.arg(binary).env("FERRY_DEVICE", device);
    command
}

/// A finding would fail the second, so this also shows that there is none.
fn plain_and_checked(bench: &Bench, binary: &Path) -> Result<[Command; 2]> {
    let ferry = bench.prefix.ferry();
    let ferry = ferry.to_str().context("the path of the checkout is not text")?;
    Ok(["run", "check"].map(|it| under(&[ferry, it, "--"], binary, "vgpu")))
}

fn of_checking(bench: &Bench, binary: &Path) -> Result<Cost> {
    // A small run of kernels.c is enough to fill the cache of compiled images.
    plain_and_checked(bench, binary)?
        .iter_mut()
        .try_for_each(|it| it.arg("10").read().map(drop))?;
    let milliseconds = alternate(bench.rounds, plain_and_checked(bench, binary)?, milliseconds)?;
    let [plain, checked] = alternate(1, ["0", "1"], |checks| {
        peak_bytes(&["env", &format!("FERRY_CHECK={checks}")], binary, "vgpu")
    })?;
    Ok(Cost { milliseconds, extra_bytes: checked - plain })
}

/// One round, since it is slow.
fn of_valgrind(binary: &Path) -> Result<Cost> {
    let wrappers = [&["env"][..], &["valgrind", "--quiet"]];
    let commands = wrappers.map(|words| under(words, binary, "host"));
    let [plain, checked] = alternate(1, wrappers, |words| peak_bytes(words, binary, "host"))?;
    Ok(Cost { milliseconds: alternate(1, commands, milliseconds)?, extra_bytes: checked - plain })
}

fn peak_bytes(wrapper: &[&str], binary: &Path, device: &str) -> Result<f64> {
    Ok(1024.0 * peak_kib(&under(wrapper, binary, device))?)
}
