//! What the profiler costs: on the host device, whose launches are the shortest, and with counters.

use std::fs;
use std::path::PathBuf;
use std::process::Command;

use anyhow::Result;

use super::measure::{alternate, figure, milliseconds, peak_kib};
use super::report::{Goal, Table, number};
use super::{Bench, GPUS, offloaded};

/// Each case of profiled.c, with the events in one of its steps.
const CASES: [(&str, u32); 2] = [("launch", 1), ("mapped", 5)];
const EVENTS_PER_RUN: u32 = 500_000;

/// An empty launch asks whether there is a tool as it begins, launches and ends.
const CHECKS_PER_LAUNCH: f64 = 3.0;

/// The size of the solver's arrays in KiB, and its steps. The first is that of jacobi.c.
const SOLVERS: [(&str, &str); 2] = [("128", "2000"), ("4096", "1000")];

struct Costs<'a> {
    bench: &'a Bench<'a>,
    program: PathBuf,
    timeline: PathBuf,
    figures: Table,
    goals: Table,
}

pub fn run(bench: &Bench) -> Result<()> {
    let program = bench.compile(bench.host_compiler().arg("-g"), "profiled.c", "profiled")?;
    let mut costs = Costs {
        bench,
        timeline: program.with_extension("json"),
        program,
        figures: Table::new("Profiler", &["Case", "Unit", "Without", "With"]),
        goals: Table::of_goals("Profiler: goals"),
    };
    if bench.wants("timeline") {
        costs.timeline()?;
    }
    if bench.wants("advice") {
        costs.advice()?;
    }
    if bench.wants("counters") {
        costs.counters()?;
    }
    if bench.wants("memory") {
        costs.memory()?;
    }
    costs.figures.print();
    costs.goals.print();
    Ok(())
}

impl Costs<'_> {
    fn command(&self, case: &str, count: u32, has_timeline: bool) -> Command {
        let mut command = offloaded(&self.program, [case, &count.to_string()]);
        command.envs(has_timeline.then_some(("LIBOMPTARGET_PROFILE", &self.timeline)));
        command
    }

    fn timeline(&mut self) -> Result<()> {
        for (case, events) in CASES {
            let contenders =
                [false, true].map(|it| self.command(case, EVENTS_PER_RUN / events, it));
            let [without, with] =
                alternate(self.bench.rounds * 3, contenders, |it| figure(it, "ns"))?;
            self.figures
                .row(&format!("timeline: {case}"), ["ns".into(), number(without), number(with)]);
            let each = (with - without) / f64::from(events);
            self.goals.goal(
                &format!("Timeline, each event of {case}"),
                each,
                " ns",
                Goal::AtMost(300.0),
            );
            if case == "launch" {
                // It is far too small to be seen by comparing two builds, so it is timed alone.
                let check = [self.command("check", 50_000_000, false)];
                let [check] = alternate(self.bench.rounds, check, |it| figure(it, "ns"))?;
                let share = 100.0 * CHECKS_PER_LAUNCH * check / without;
                self.goals.goal("No tool, share of an empty launch", share, "%", Goal::AtMost(1.0));
            }
        }
        Ok(fs::remove_file(&self.timeline)?)
    }

    /// The whole command is timed, with its analysis.
    fn advice(&mut self) -> Result<()> {
        for (kib, steps) in SOLVERS {
            let contenders = ["run", "profile"].map(|subcommand| {
                let mut ferry = offloaded(&self.bench.prefix.ferry(), [subcommand, "--"]);
                ferry.arg(&self.program).args(["solver", steps, kib]);
                ferry
            });
            let [without, with] = alternate(self.bench.rounds, contenders, milliseconds)?;
            let name = format!("{steps} kernels of 1 ms, arrays of {kib} KiB");
            self.figures
                .row(&format!("advice: {name}"), ["ms".into(), number(without), number(with)]);
            self.goals.goal(
                &format!("Advice, {name}"),
                100.0 * (with / without - 1.0),
                "%",
                Goal::AtMost(5.0),
            );
        }
        Ok(())
    }

    /// The whole command is timed, with its images in the cache.
    fn counters(&mut self) -> Result<()> {
        for (name, gpu) in ["kernels", "teams"].into_iter().flat_map(|it| GPUS.map(|gpu| (it, gpu)))
        {
            let mut cc = self.bench.ferry("cc");
            cc.args(["-g", "-O2", "-fopenmp-extensions", &format!("--offload-arch={gpu}")]);
            let program = self.bench.compile(&mut cc, &format!("{name}.c"), "counted")?;
            let mut contenders =
                [&["run", "--"][..], &["profile", "--counters", "--"]].map(|words| {
                    let mut ferry = offloaded(&self.bench.prefix.ferry(), words);
                    ferry.arg(&program).env("FERRY_DEVICE", "vgpu");
                    ferry
                });
            contenders.iter_mut().try_for_each(|it| milliseconds(it).map(drop))?;
            let [without, with] = alternate(self.bench.rounds, contenders, milliseconds)?;
            let row = format!("counters: {name}.c, {gpu}");
            self.figures.row(&row, ["ms".into(), number(without), number(with)]);
            self.goals.goal(&row, with / without, "x", Goal::AtMost(10.0));
        }
        Ok(())
    }

    fn memory(&mut self) -> Result<()> {
        let mut peaks = Vec::new();
        for events in [100_000, 10_000_000] {
            let program = figure(&mut self.command("mapped", events / 5, true), "peak_kib")?;
            let analysis =
                peak_kib(self.bench.ferry("profile").arg("--merge").arg(&self.timeline))?;
            peaks.push([program, analysis]);
        }
        for (index, name) in ["the program", "`ferry profile`"].into_iter().enumerate() {
            let name = format!("Peak memory of {name}, 10 million events less 100 thousand");
            self.goals.goal(&name, peaks[1][index] - peaks[0][index], " KiB", Goal::AtMost(1024.0));
        }
        Ok(fs::remove_file(&self.timeline)?)
    }
}
