//! The host runtime against LLVM's: the same binaries, on each library's host device.

use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Result, ensure};
use ferry_builder::setup::Need;
use ferry_builder::{Run, status};
use ferry_setup::apt;
use ferry_toolchain::llvm;

use super::measure::{alternate, figure, geometric_mean, milliseconds};
use super::report::{Goal, Table, number};
use super::{Bench, offloaded};

/// The launch, map, update and query cases of overheads.c, which make up the mean.
const EVERYDAY_CASES: [&str; 8] = [
    "launch_empty",
    "launch_8_present",
    "launch_8_tofrom",
    "launch_2_threads",
    "enter_exit_1e3",
    "enter_exit_1e5",
    "update_small",
    "is_present",
];

/// The other cases, with how many times faster than LLVM each is to be.
const OTHER_CASES: [(&str, f64); 3] =
    [("mapper_deep", 100.0), ("nowait_chain", 3.0), ("copy_256m", 1.0)];

/// A start takes milliseconds and varies much, so it gets this many turns in each round.
const STARTS_PER_ROUND: usize = 25;

struct Comparison<'a> {
    bench: &'a Bench<'a>,
    /// LLVM's, then Ferry's.
    libraries: [PathBuf; 2],
    figures: Table,
    goals: Table,
}

pub fn run(bench: &Bench) -> Result<()> {
    apt::install(&[Need::LlvmLibrary(llvm::libomptarget)])?;
    let mut comparison = Comparison {
        bench,
        libraries: [llvm::libomptarget()?, bench.prefix.host_library()],
        figures: Table::new("Host runtime", &["Case", "Unit", "LLVM", "Ferry", "LLVM / Ferry"]),
        goals: Table::of_goals("Host runtime: goals"),
    };
    comparison.overheads()?;
    comparison.scaling()?;
    if bench.wants("startup") {
        comparison.startup()?;
    }
    comparison.figures.print();
    comparison.goals.print();
    Ok(())
}

impl Comparison<'_> {
    fn overheads(&mut self) -> Result<()> {
        let program = self.compile("overheads")?;
        let mut times = Vec::new();
        for case in EVERYDAY_CASES.into_iter().filter(|case| self.bench.wants(case)) {
            times.push((case, self.compare(&program, &[case], "ns", self.bench.rounds)?));
        }
        if times.len() == EVERYDAY_CASES.len() {
            let ratios = Vec::from_iter(times.iter().map(|(_, [llvm, ferry])| llvm / ferry));
            let name = "Speed-up, geometric mean of the first eight cases";
            self.goals.goal(name, geometric_mean(&ratios), "x", Goal::AtLeast(10.0));
            let least = ratios.into_iter().fold(f64::INFINITY, f64::min);
            self.goals.goal("Speed-up, the least of those", least, "x", Goal::AtLeast(4.0));
        }
        let ferry = |name| times.iter().find(|(case, _)| *case == name).map(|(_, [_, ours])| ours);
        if let (Some(one), Some(two)) = (ferry("launch_8_tofrom"), ferry("launch_2_threads")) {
            self.goals.goal(
                "Throughput of two threads over one",
                one / two,
                "x",
                Goal::AtLeast(1.3),
            );
        }
        for (case, least) in OTHER_CASES.into_iter().filter(|(case, _)| self.bench.wants(case)) {
            // LLVM takes a quarter of a minute for one turn of the mapper.
            let rounds = if case == "mapper_deep" { 1 } else { self.bench.rounds };
            let [llvm, ferry] = self.compare(&program, &[case], "ns", rounds)?;
            self.goals.goal(&format!("Speed-up, {case}"), llvm / ferry, "x", Goal::AtLeast(least));
        }
        Ok(())
    }

    fn scaling(&mut self) -> Result<()> {
        let program = self.compile("scaling")?;
        if self.bench.wants("mapper_scaling") {
            status("Measuring", "mapper_scaling");
            let sizes = ["10000", "100000", "1000000"];
            let runs = sizes.map(|size| on(&self.libraries[1], &program, &["mapper_deep", size]));
            let times = alternate(self.bench.rounds, runs, |run| figure(run, "mapper_deep"))?;
            for (size, time) in sizes.into_iter().zip(times) {
                let cells = ["ns".into(), String::new(), number(time)];
                self.figures.row(&format!("mapper_scaling {size}"), cells);
            }
            // Quadratic growth would give 100. Caches alone account for a little.
            let name = "mapper_deep, cost per element at 1,000,000 over that at 10,000";
            self.goals.goal(name, times[2] / times[0], "x", Goal::AtMost(2.0));
        }
        if self.bench.wants("task_chain") {
            self.compare(&program, &["task_chain", "2000"], "ns", self.bench.rounds)?;
        }
        if self.bench.wants("mapping_bytes") {
            let [_, ferry] = self.compare(&program, &["mapping_bytes", "1000000"], "B", 1)?;
            self.goals.goal("Memory per live 64-byte mapping", ferry, " B", Goal::AtMost(320.0));
        }
        Ok(())
    }

    fn startup(&mut self) -> Result<()> {
        let program = self.compile("startup")?;
        let mut clang = Command::new(llvm::tool("clang")?);
        let alone = self.bench.compile(clang.args(["-O2", "-fopenmp"]), "startup.c", "libomp")?;
        let [llvm, ferry] = &self.libraries;
        let runs = || [on(llvm, &program, &[]), on(ferry, &program, &[]), on(ferry, &alone, &[])];
        let times = alternate(self.bench.rounds * STARTS_PER_ROUND, runs(), milliseconds)?;
        let peak = |run: &mut Command| Ok(figure(run, "peak_kib")? / 1024.0);
        let peaks = alternate(self.bench.rounds, runs(), peak)?;
        for (what, unit, [llvm, ferry, alone], most) in
            [("time", "ms", times, 1.5), ("memory", "MiB", peaks, 5.0)]
        {
            self.row(&format!("startup {what}"), unit, [llvm, ferry]);
            let name = format!("Start-up {what} beyond libomp's own {} {unit}", number(alone));
            self.goals.goal(&name, ferry - alone, &format!(" {unit}"), Goal::AtMost(most));
        }
        Ok(())
    }

    /// Builds `<name>.c` once, and proves that each library can be chosen for it.
    fn compile(&self, name: &str) -> Result<PathBuf> {
        let mut compiler = self.bench.host_compiler();
        let program = self.bench.compile(&mut compiler, &format!("{name}.c"), name)?;
        for library in &self.libraries {
            let loaded = on(library, &program, &[]).env("LD_TRACE_LOADED_OBJECTS", "1").read()?;
            let library = library.to_string_lossy();
            ensure!(loaded.contains(&*library), "{name} would not load {library}:\n{loaded}");
        }
        Ok(program)
    }

    /// Adds a row for the figure that `program` prints under the name of its first argument.
    fn compare(
        &mut self,
        program: &Path,
        arguments: &[&str],
        unit: &str,
        rounds: usize,
    ) -> Result<[f64; 2]> {
        let name = arguments[0];
        status("Measuring", name);
        let runs = self.libraries.each_ref().map(|library| on(library, program, arguments));
        let figures = alternate(rounds, runs, |run| figure(run, name))?;
        self.row(name, unit, figures);
        Ok(figures)
    }

    fn row(&mut self, name: &str, unit: &str, [llvm, ferry]: [f64; 2]) {
        self.figures.row(name, [unit.into(), number(llvm), number(ferry), number(llvm / ferry)]);
    }
}

/// A run of `program` on the host device of `library`.
fn on(library: &Path, program: &Path, arguments: &[&str]) -> Command {
    let mut command = offloaded(program, arguments);
    command.env("FERRY_DEVICE", "host").env("LD_LIBRARY_PATH", library.with_file_name(""));
    command
}
