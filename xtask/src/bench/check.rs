//! What `ferry check` costs on the virtual GPU, beside what Valgrind and Oclgrind cost.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::Instant;

use anyhow::{Context, Result, ensure};
use ferry_builder::setup::Need;
use ferry_builder::{Run, files, status};
use ferry_setup::apt;

use super::measure::{alternate, figures, median, milliseconds, peak_kib};
use super::report::{Goal, Table, number};
use super::{Bench, GPUS, host_target, offloaded};

struct Program {
    name: &'static str,
    source: &'static str,
    /// Pieces of its text, and what takes their place.
    edits: &'static [[&'static str; 2]],
    mapped_bytes: usize,
    /// An argument that makes a run short.
    small: &'static str,
    /// Those whose launches it times itself.
    kernels: &'static [&'static str],
}

/// Fewer launches keep the run short, and only add weight to the cost of setting up.
const TWO_LAUNCHES: [&str; 2] = ["LAUNCHES = 20", "LAUNCHES = 2"];
const TEAMS_ONCE: [&str; 2] = ["LAUNCHES = 5", "LAUNCHES = 1"];

const KERNELS: Program = Program {
    name: "kernels",
    source: "bench/kernels.c",
    edits: &[TWO_LAUNCHES],
    mapped_bytes: 24 << 22,
    small: "10",
    kernels: &["triad", "dot", "rows", "dynamic"],
};
const TEAMS: Program = Program {
    name: "teams",
    source: "bench/teams.c",
    edits: &[],
    mapped_bytes: 12 * 512 * 512,
    small: "16",
    kernels: &["matmul", "tree", "stencil"],
};
const JACOBI: Program = Program {
    name: "jacobi",
    source: "examples/jacobi.c",
    edits: &[],
    mapped_bytes: 24 * 128 * 128,
    kernels: &[],
    ..KERNELS
};

const PROGRAMS: [Program; 7] = [
    KERNELS,
    Program {
        name: "kernels x10",
        edits: &[TWO_LAUNCHES, ["n = 1 <<", "n = 10 <<"]],
        mapped_bytes: 240 << 22,
        ..KERNELS
    },
    Program {
        name: "million teams",
        edits: &[
            TWO_LAUNCHES,
            ["distribute parallel for\n", "distribute parallel for thread_limit(4)\n"],
            ["argc > 2 && strcmp(argv[2], name)", "strcmp(\"triad\", name)"],
        ],
        kernels: &["triad"],
        ..KERNELS
    },
    TEAMS,
    Program {
        name: "teams x10",
        // Ten times the elements. Each product keeps its length, or it would be 32 times the work.
        edits: &[
            TEAMS_ONCE,
            [": 512", ": 1616"],
            ["t < side", "t < side && t < 512"],
            ["2 * side)", "2 * (side < 512 ? side : 512))"],
        ],
        mapped_bytes: 12 * 1616 * 1616,
        ..TEAMS
    },
    JACOBI,
    Program {
        name: "jacobi x10",
        edits: &[["N = 128", "N = 405"]],
        mapped_bytes: 24 * 405 * 405,
        ..JACOBI
    },
];

/// At full size, Valgrind needs many minutes for kernels.c.
const UNDER_VALGRIND: [Program; 2] = [
    Program {
        name: "kernels / 16",
        edits: &[TWO_LAUNCHES, [": 22)", ": 18)"]],
        mapped_bytes: 24 << 18,
        ..KERNELS
    },
    JACOBI,
];

/// Oclgrind interprets, so it gets matrices of this side.
const OCLGRIND_SIDE: &str = "64";

pub fn run(bench: &Bench) -> Result<()> {
    let heading =
        ["Program", "Plain (ms)", "Checked (ms)", "Slowdown", "Mapped (MiB)", "Extra (MiB)"];
    let mut runs = Table::new("Checking: `ferry check` on the virtual GPU", &heading);
    let mut launches = Table::new("Checking: one launch", &heading[..4]);
    let mut peer = Table::new("Checking: Valgrind on the host device", &heading);
    let mut goals = Table::of_goals("Checking: goals");
    for (program, gpu) in PROGRAMS.iter().flat_map(|it| GPUS.map(|gpu| (it, gpu))) {
        let Some((row, binary)) = compile_for_gpu(bench, program, gpu)? else { continue };
        let (cost, kernels) = of_checking(bench, program, &binary)?;
        runs.row(&row, cost.cells(program));
        let share = cost.extra_bytes / program.mapped_bytes as f64;
        goals.goal(&format!("{row}: extra memory / mapped"), share, "x", Goal::AtMost(6.0));
        for (kernel, [plain, checked]) in program.kernels.iter().zip(kernels) {
            let row = format!("{row}: {kernel}");
            launches.row(
                &row,
                [number(plain / 1e3), number(checked / 1e3), number(checked / plain) + "x"],
            );
            goals.goal(&row, checked / plain, "x", Goal::AtMost(8.0));
        }
    }
    for program in &UNDER_VALGRIND {
        let row = format!("{} valgrind", program.name);
        if bench.wants(&row) {
            apt::install(&[Need::Program("valgrind", "valgrind")])?;
            let binary = compile(bench, program, &row, &host_target())?;
            peer.row(program.name, of_valgrind(&binary)?.cells(program));
        }
    }
    let oclgrind = bench.wants("oclgrind").then(|| beside_oclgrind(bench)).transpose()?;
    let host = bench.wants("host code").then(|| of_host_code(bench, &mut goals)).transpose()?;
    let tables = [runs, launches, peer].into_iter().chain(oclgrind).chain(host);
    tables.chain([goals]).for_each(Table::print);
    Ok(())
}

/// A plain build that runs by itself, against one with `--check` by itself and under the checker.
fn of_host_code(bench: &Bench, goals: &mut Table) -> Result<Table> {
    const CASES: [&str; 4] = ["stencil", "mapped", "sort", "rows"];
    let build = |flags: &[&str], name| {
        let mut cc = bench.ferry("cc");
        cc.args(["-g", "-O2", "--offload-arch=sm_90"]).args(flags);
        plain_and_checked(bench, &bench.compile(&mut cc, "host_code.c", name)?)
    };
    let [plain, _] = build(&[], "check-host-plain")?;
    let [alone, checked] = build(&["--check"], "check-host-checked")?;
    let (mut commands, mut samples) = ([plain, alone, checked], Vec::new());
    for _ in 0..bench.rounds {
        for command in &mut commands {
            samples.push(figures(command, &CASES)?);
        }
    }
    let heading = ["Case", "Plain (us)", "--check (us)", "--check, checked (us)", "Slowdown"];
    let mut table = Table::new("Checking: the host's own code", &heading);
    for (index, case) in CASES.into_iter().enumerate() {
        let [plain, alone, checked] = [0, 1, 2]
            .map(|side| median(samples[side..].iter().step_by(3).map(|it| it[index]).collect()));
        let slowdown = checked / plain;
        table.row(case, [number(plain), number(alone), number(checked), number(slowdown) + "x"]);
        match case {
            "rows" => goals.goal("host code: rows", checked / 1e3, " ms", Goal::AtMost(1.0)),
            _ => goals.goal(&format!("host code: {case}"), slowdown, "x", Goal::AtMost(3.0)),
        }
    }
    Ok(table)
}

/// Builds the kernels of teams.c as OpenCL has them.
pub fn opencl_twin(bench: &Bench) -> Result<PathBuf> {
    apt::install(&[Need::File("/usr/include/CL/cl.h", "ocl-icd-opencl-dev")])?;
    let mut cc = Command::new("cc");
    bench.compile(cc.args(["-O2", "-Wl,--no-as-needed", "-lOpenCL"]), "teams_opencl.c", "opencl")
}

/// The same kernels at one size, under each race detector.
fn beside_oclgrind(bench: &Bench) -> Result<Table> {
    apt::install(&[Need::Program("oclgrind", "oclgrind")])?;
    let twin = opencl_twin(bench)?;
    let own = compile(bench, &TEAMS, "teams oclgrind", "--offload-arch=sm_90")?;
    let [_, checked] = plain_and_checked(bench, &own)?;
    let mut commands = [checked, under(&["oclgrind", "--data-races"], &twin, "host")];
    commands.iter_mut().for_each(|it| _ = it.arg(OCLGRIND_SIDE));
    let heading = ["Kernel", "ferry check (ms)", "oclgrind --data-races (ms)"];
    let mut table =
        Table::new(format!("Checking: one launch with a side of {OCLGRIND_SIDE}"), &heading);
    let [own, peer] = commands.map(|mut it| figures(&mut it, TEAMS.kernels));
    for ((kernel, own), peer) in TEAMS.kernels.iter().zip(own?).zip(peer?) {
        table.row(kernel, [number(own / 1e3), number(peer / 1e3)]);
    }
    Ok(table)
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
        bench.ferry("cc").args(["-O2", "-gdwarf-4", "-lm", "-fopenmp-extensions", target]),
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
            mebibytes(program.mapped_bytes as f64),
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

/// The cost of a whole run, and the microseconds of each kernel without and with checking.
fn of_checking(bench: &Bench, program: &Program, binary: &Path) -> Result<(Cost, Vec<[f64; 2]>)> {
    // A small run is enough to fill the cache of compiled images.
    plain_and_checked(bench, binary)?
        .iter_mut()
        .try_for_each(|it| it.arg(program.small).read().map(drop))?;
    let mut samples = vec![[const { Vec::new() }; 2]; program.kernels.len()];
    let [plain, checked] = plain_and_checked(bench, binary)?;
    let milliseconds = alternate(bench.rounds, [(0, plain), (1, checked)], |(side, command)| {
        let start = Instant::now();
        samples
            .iter_mut()
            .zip(figures(command, program.kernels)?)
            .for_each(|(it, new)| it[*side].push(new));
        Ok(start.elapsed().as_secs_f64() * 1e3)
    })?;
    let [plain, checked] = alternate(1, ["0", "1"], |checks| {
        peak_bytes(&["env", &format!("FERRY_CHECK={checks}")], binary, "vgpu")
    })?;
    let kernels = samples.into_iter().map(|it| it.map(median)).collect();
    Ok((Cost { milliseconds, extra_bytes: checked - plain }, kernels))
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
