//! Runs a bundle. Whatever its programs do, the table is printed in time.

use std::collections::BTreeMap;
use std::num::NonZeroUsize;
use std::path::PathBuf;
use std::process::ExitCode;
use std::time::{Duration, Instant};
use std::{env, fs, process};

use anyhow::{Context, Result, ensure};
use clap::Args;
use ferry_tests::Case;
use ferry_toolchain::find_program;

use crate::counters::{self, Counts};
use crate::deadline::Schedule;
use crate::machine::Machine;
use crate::plan::{self, Benchmark, Contender, Plan, Program, Test};
use crate::report::{Log, Report};

const RUST_EXAMPLE: &str = "examples/rust";
const COUNTERS: &str = "counters against ncu";

/// Failed tests beyond these get no row of their own.
const LISTED_FAILURES: usize = 25;

#[derive(Args)]
pub struct Options {
    /// Run only the tests and benchmarks whose names contain this
    filter: Option<String>,
    /// Seconds for the whole run, of which the tests may take 60%
    #[arg(long, value_name = "SECONDS", default_value_t = 460)]
    limit: u32,
    /// Seconds after which one program counts as hung
    #[arg(long, value_name = "SECONDS", default_value_t = 60)]
    timeout: u32,
    /// Tests to run at once; a GPU in exclusive mode takes only 1
    #[arg(long, short, value_name = "COUNT", default_value = "4")]
    jobs: NonZeroUsize,
    /// Where to write the output of all that fails [default: a temporary file]
    #[arg(long, value_name = "FILE")]
    log: Option<PathBuf>,
}

struct Session {
    /// Threads that are left behind may use it for ever.
    machine: &'static Machine,
    /// How many tests of each topic have passed, and how many have run.
    topics: BTreeMap<(String, Contender), (usize, usize)>,
    report: Report,
    log: Log,
}

pub fn run(options: &Options) -> Result<ExitCode> {
    let start = Instant::now();
    let until = |percent: u32| Schedule {
        deadline: start + Duration::from_secs(options.limit.into()) * percent / 100,
        timeout: Duration::from_secs(options.timeout.into()),
        workers: 1,
    };
    let root = env::current_exe()?.ancestors().nth(2).context("no bundle")?.to_owned();
    let text = fs::read(root.join(plan::FILE)).context("cannot read the bundle's plan")?;
    let plan = choose(serde_json::from_slice(&text)?, options.filter.as_deref().unwrap_or(""))?;
    let machine = &*Box::leak(Box::new(Machine::prepare(root, plan.plugin)?));
    let default_log = || env::temp_dir().join(format!("ferry-bundle-{}.log", process::id()));
    let log = Log::create(options.log.clone().unwrap_or_else(default_log))?;
    let mut session = Session { machine, topics: BTreeMap::new(), report: Report::default(), log };

    let devices = until(10).run(vec![()], |(), limit| machine.devices(limit)).remove(0);
    println!("Built for {}.\n{}", plan.gpus, devices.unwrap_or_else(|error| format!("{error:#}")));
    // A GPU in exclusive mode has no room for a second context.
    if options.jobs.get() > 1 {
        let kept = until(10).run(vec![()], |(), _| machine.keep_gpu_awake()).remove(0);
        kept.unwrap_or_else(|error| println!("No context is kept open: {error:#}"));
    }
    // A fault in host memory that a GPU shares can hang its driver, so such tests come last.
    let (unified, tests): (Vec<_>, _) =
        find_cases(machine, &plan.tests)?.into_iter().partition(|(case, _)| is_unified(case));
    // Starting a context takes much of a test's time, and several can start at once.
    session.test(tests, Schedule { workers: options.jobs.get(), ..until(60) })?;
    session.try_example(plan.rust_example, until(70))?;
    session.compare_counts(plan.counts, until(80))?;
    session.measure(&plan.benchmarks, until(if unified.is_empty() { 100 } else { 95 }))?;
    session.test(unified, until(100))?;

    let Session { report, log: Log { failures, path, .. }, .. } = session;
    let seconds = start.elapsed().as_secs();
    println!("{failures} failures in {seconds} s; see {}\n\n{report}", path.display());
    Ok(ExitCode::from(u8::from(failures > 0)))
}

/// What of `plan` has `filter` in its name.
fn choose(mut plan: Plan, filter: &str) -> Result<Plan> {
    plan.tests.retain(|test| test.case.contains(filter));
    plan.benchmarks.retain(|benchmark| benchmark.rows.iter().any(|row| row.contains(filter)));
    plan.rust_example = plan.rust_example.filter(|_| RUST_EXAMPLE.contains(filter));
    plan.counts.retain(|_, _| COUNTERS.contains(filter));
    let is_empty = plan.tests.is_empty() && plan.benchmarks.is_empty() && plan.counts.is_empty();
    ensure!(!is_empty || plan.rust_example.is_some(), "nothing has `{filter}` in its name");
    Ok(plan)
}

fn find_cases(machine: &Machine, tests: &[Test]) -> Result<Vec<(Case, Program)>> {
    let cases = machine.cases()?;
    let find = |test: &Test| {
        let case = cases.iter().find(|case| case.name == test.case);
        let case = case.with_context(|| format!("the source of {} is missing", test.case))?;
        Ok((case.clone(), test.program.clone()))
    };
    let mut found = tests.iter().map(find).collect::<Result<Vec<_>>>()?;
    let oracle = Program { contender: Contender::Cuda, path: PathBuf::new(), compiled: None };
    let twins = found.iter().filter(|it| machine.has_oracle(&it.0));
    found.extend(Vec::from_iter(twins.map(|it| (it.0.clone(), oracle.clone()))));
    Ok(found)
}

fn is_unified(case: &Case) -> bool {
    fs::read_to_string(&case.build.sources[0]).is_ok_and(|it| it.contains("unified_shared_memory"))
}

impl Session {
    fn test(&mut self, tests: Vec<(Case, Program)>, schedule: Schedule) -> Result<()> {
        let machine = self.machine;
        let outcomes =
            schedule.run(tests.clone(), |(case, it), limit| machine.test(&case, &it, limit));

        for ((case, program), outcome) in tests.iter().zip(&outcomes) {
            let topic = case.name.split('/').next().unwrap_or_default().to_owned();
            let (passed, all) = self.topics.entry((topic, program.contender)).or_default();
            (*passed, *all) = (*passed + usize::from(outcome.is_ok()), *all + 1);
        }
        for ((topic, contender), (passed, all)) in &self.topics {
            self.report.set(&format!("tests: {topic}"), *contender, format!("{passed}/{all}"));
        }
        for ((case, program), outcome) in tests.iter().zip(outcomes) {
            let Err(error) = outcome else { continue };
            let verdict = self.log.add(&case.name, program.contender, &error)?;
            if self.log.failures <= LISTED_FAILURES {
                self.report.set(&case.name, program.contender, verdict);
            }
        }
        Ok(())
    }

    fn try_example(&mut self, example: Option<Program>, schedule: Schedule) -> Result<()> {
        let (machine, examples) = (self.machine, Vec::from_iter(example));
        for outcome in schedule.run(examples, |example, limit| machine.example(&example, limit)) {
            let verdict = match outcome {
                Ok(()) => "1/1",
                Err(error) => self.log.add(RUST_EXAMPLE, Contender::Jit, &error)?,
            };
            self.report.set(RUST_EXAMPLE, Contender::Jit, verdict);
        }
        Ok(())
    }

    fn compare_counts(&mut self, counts: Counts, schedule: Schedule) -> Result<()> {
        let (sources, kernels) = (self.machine.sources(), counts.len());
        let has_tools = ["nvcc", "ncu"].iter().all(|it| find_program(it).is_some());
        if kernels > 0 && !has_tools {
            self.report.set(COUNTERS, Contender::Cuda, "skipped");
        }
        let jobs = Vec::from_iter(Some(counts).filter(|_| kernels > 0 && has_tools));
        for outcome in schedule.run(jobs, move |it, limit| counters::compare(&it, &sources, limit))
        {
            let verdict = match outcome {
                Ok(()) => format!("{kernels}/{kernels}"),
                Err(error) => self.log.add(COUNTERS, Contender::Cuda, &error)?.to_owned(),
            };
            self.report.set(COUNTERS, Contender::Cuda, verdict);
        }
        Ok(())
    }

    fn measure(&mut self, benchmarks: &[Benchmark], schedule: Schedule) -> Result<()> {
        let machine = self.machine;
        let outcomes = schedule.run(benchmarks.to_vec(), |it, limit| machine.measure(&it, limit));
        for (Benchmark { program, rows, unit, .. }, outcome) in benchmarks.iter().zip(outcomes) {
            let cells = outcome.or_else(|error| {
                let verdict = self.log.add(&rows.join(", "), program.contender, &error)?;
                anyhow::Ok(vec![verdict.to_owned(); rows.len()])
            })?;
            for (row, cell) in rows.iter().zip(cells) {
                self.report.set(&format!("{row} ({unit})"), program.contender, cell);
            }
        }
        Ok(())
    }
}
