//! Runs a bundle. Whatever its programs do, the table is printed in time.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::fs::{self, File};
use std::io::Write;
use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::sync::{Arc, Mutex, mpsc};
use std::time::{Duration, Instant};
use std::{env, process, thread};

use anyhow::{Context, Result, anyhow};
use clap::Args;
use ferry_tests::{Binary, Case, Finish, command};

use crate::plan::{self, Benchmark, Contender, Plan, Program, Test};
use crate::report::Report;

/// Starting a context takes much of a test's time, and several can start at once.
const TESTS_AT_ONCE: usize = 4;

const RUST_EXAMPLE: &str = "examples/rust";

/// Failures beyond these are only in the log.
const PRINTED_FAILURES: usize = 3;
const LISTED_FAILURES: usize = 25;

#[derive(Args)]
pub struct Options {
    /// Run only the tests and benchmarks whose names contain this
    filter: Option<String>,
    /// Seconds for the whole run, of which the tests may take 60%
    #[arg(long, value_name = "SECONDS", default_value_t = 460)]
    limit: u32,
    /// Seconds after which one program counts as hung
    #[arg(long, value_name = "SECONDS", default_value_t = 30)]
    timeout: u32,
    /// Where to write the output of all that fails [default: a temporary file]
    #[arg(long, value_name = "FILE")]
    log: Option<PathBuf>,
}

struct Machine {
    root: PathBuf,
    cxx_folder: Option<PathBuf>,
    plugin: String,
    timeout: Duration,
}

struct Results {
    report: Report,
    log: File,
    failures: usize,
}

pub fn run(options: &Options) -> Result<ExitCode> {
    let start = Instant::now();
    let limit = Duration::from_secs(options.limit.into());
    let root = env::current_exe()?.ancestors().nth(2).context("no bundle")?.to_owned();
    let text = fs::read(root.join(plan::FILE)).context("cannot read the bundle's plan")?;
    let Plan { plugin, gpus, mut tests, mut benchmarks, rust_example } =
        serde_json::from_slice(&text)?;
    let filter = options.filter.as_deref().unwrap_or_default();
    tests.retain(|test| test.case.contains(filter));
    benchmarks.retain(|benchmark| benchmark.rows.iter().any(|row| row.contains(filter)));
    let rust_example = Vec::from_iter(rust_example.filter(|_| RUST_EXAMPLE.contains(filter)));
    let chosen = tests.len() + benchmarks.len() + rust_example.len();
    anyhow::ensure!(chosen > 0, "nothing has `{filter}` in its name");

    if root.join(plan::PACKED).exists() {
        let mut tar = command("tar");
        tar.current_dir(&root).args(["--no-same-owner", "-xzf", plan::PACKED]).succeed().context(
            "cannot unpack the programs\nhelp: copy the bundle to a folder that you can write to",
        )?;
    }

    let default_log = env::temp_dir().join(format!("ferry-bundle-{}.log", process::id()));
    let log_path = options.log.clone().unwrap_or(default_log);
    let log =
        File::create(&log_path).with_context(|| format!("cannot write {}", log_path.display()))?;
    let mut results = Results { report: Report::default(), log, failures: 0 };
    let cxx_folder = Some(root.join(plan::CXX_FOLDER)).filter(|folder| {
        // SAFETY: the C++ library's initialisers only set up state of its own.
        unsafe { libloading::Library::new(folder.join(plan::CXX_LIBRARY)) }.is_ok()
    });
    let machine = Arc::new(Machine {
        root,
        cxx_folder,
        plugin,
        timeout: Duration::from_secs(options.timeout.into()),
    });

    let devices = before(start + limit / 10, 1, vec![()], &machine, Machine::devices).remove(0);
    println!("Built for {gpus}.\n{}", devices.unwrap_or_else(|error| format!("{error:#}")));
    run_tests(&machine, tests, start + limit * 3 / 5, &mut results)?;
    for outcome in before(start + limit * 7 / 10, 1, rust_example, &machine, Machine::example) {
        let verdict = match outcome {
            Ok(()) => "1/1",
            Err(error) => results.fail(RUST_EXAMPLE, Contender::Jit, &error)?,
        };
        results.report.set(RUST_EXAMPLE, Contender::Jit, verdict);
    }
    run_benchmarks(&machine, benchmarks, start + limit, &mut results)?;

    let seconds = start.elapsed().as_secs();
    println!(
        "{} failures in {seconds} s; see {}\n\n{}",
        results.failures,
        log_path.display(),
        results.report
    );
    Ok(ExitCode::from(u8::from(results.failures > 0)))
}

#[derive(Debug)]
struct NoTime;

impl std::fmt::Display for NoTime {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str("the run's time was up")
    }
}

/// Does `jobs` on threads that are left behind at the `deadline`, since a process that is stuck in
/// a driver cannot be killed. `work` is told how long it may take.
fn before<J: Send + 'static, T: Send + 'static>(
    deadline: Instant,
    workers: usize,
    jobs: Vec<J>,
    machine: &Arc<Machine>,
    work: fn(&Machine, J, Duration) -> Result<T>,
) -> Vec<Result<T>> {
    /// For a program that is killed at the deadline to die.
    const GRACE: Duration = Duration::from_secs(2);
    let mut results = Vec::from_iter(jobs.iter().map(|_| Err(anyhow!(NoTime))));
    let jobs = Arc::new(Mutex::new(jobs.into_iter().enumerate()));
    let (sender, receiver) = mpsc::channel();
    for sender in vec![sender; workers] {
        let (jobs, machine) = (Arc::clone(&jobs), Arc::clone(machine));
        thread::spawn(move || {
            let next = || jobs.lock().ok()?.next();
            while let Some(left) = deadline.checked_duration_since(Instant::now())
                && let Some((index, job)) = next()
                && sender.send((index, work(&machine, job, left.min(machine.timeout)))).is_ok()
            {
            }
        });
    }
    while let Ok((index, result)) = receiver.recv_timeout((deadline + GRACE) - Instant::now()) {
        results[index] = result;
    }
    results
}

fn run_tests(
    machine: &Arc<Machine>,
    tests: Vec<Test>,
    deadline: Instant,
    results: &mut Results,
) -> Result<()> {
    let cases = ferry_tests::cases_in(&machine.root.join("sources"))?;
    let job = |test: &Test| {
        let case =
            cases.iter().find(|case| case.name == test.case).context("a source is missing")?;
        Ok((case.clone(), test.program.clone()))
    };
    let jobs = tests.iter().map(job).collect::<Result<_>>()?;
    let outcomes = before(deadline, TESTS_AT_ONCE, jobs, machine, Machine::test);

    let mut topics = BTreeMap::<_, (usize, usize)>::new();
    for (test, outcome) in tests.iter().zip(&outcomes) {
        let topic = test.case.split('/').next().unwrap_or_default();
        let (passed, all) = topics.entry((topic, test.program.contender as usize)).or_default();
        (*passed, *all) = (*passed + usize::from(outcome.is_ok()), *all + 1);
    }
    for ((topic, column), (passed, all)) in topics {
        results.report.set(
            &format!("tests: {topic}"),
            Contender::ALL[column],
            format!("{passed}/{all}"),
        );
    }
    for (Test { case, program }, outcome) in tests.iter().zip(outcomes) {
        if let Err(error) = outcome {
            let verdict = results.fail(case, program.contender, &error)?;
            if results.failures <= LISTED_FAILURES {
                results.report.set(case, program.contender, verdict);
            }
        }
    }
    Ok(())
}

fn run_benchmarks(
    machine: &Arc<Machine>,
    benchmarks: Vec<Benchmark>,
    deadline: Instant,
    results: &mut Results,
) -> Result<()> {
    let outcomes = before(deadline, 1, benchmarks.clone(), machine, Machine::measure);
    for (Benchmark { program, rows, unit, .. }, outcome) in benchmarks.iter().zip(outcomes) {
        let cells = match outcome {
            Ok(figures) => figures,
            Err(error) => {
                vec![results.fail(&rows.join(", "), program.contender, &error)?.into(); rows.len()]
            }
        };
        for (row, cell) in rows.iter().zip(cells) {
            results.report.set(&format!("{row} ({unit})"), program.contender, cell);
        }
    }
    Ok(())
}

impl Results {
    /// Logs a failure, and returns a word for its cell.
    fn fail(
        &mut self,
        name: &str,
        contender: Contender,
        error: &anyhow::Error,
    ) -> Result<&'static str> {
        let text = format!("--- {name} ({}): {error:#}\n", contender.name());
        self.failures += 1;
        if self.failures <= PRINTED_FAILURES {
            println!("{text}");
        }
        self.log.write_all(text.as_bytes())?;
        Ok(if error.is::<NoTime>() {
            "not run"
        } else if error.to_string().starts_with("still running") {
            "HUNG"
        } else {
            "FAILED"
        })
    }
}

impl Machine {
    /// The machine's own folders stay on the path, as containers keep the driver in one.
    fn variables(&self, program: &Program) -> Result<Vec<(&'static str, OsString)>> {
        let peer = (program.contender == Contender::Llvm).then(|| self.root.join("llvm19"));
        let own = peer.into_iter().chain([self.root.join("lib")]).chain(self.cxx_folder.clone());
        let inherited = env::var_os("LD_LIBRARY_PATH").filter(|list| !list.is_empty());
        let folders = own.chain(inherited.iter().flat_map(env::split_paths));
        let mut variables = vec![
            ("LD_LIBRARY_PATH", env::join_paths(folders)?),
            ("FERRY_DEVICE", self.plugin.as_str().into()),
            ("FERRY_CACHE_DIR", env::temp_dir().join("ferry-bundle-cache").into()),
        ];
        let compiled = program.compiled.iter().map(|path| self.root.join(path).into());
        variables.extend(compiled.map(|path| ("LIBOMPTARGET_JIT_REPLACEMENT_OBJECT", path)));
        Ok(variables)
    }

    fn devices(&self, (): (), limit: Duration) -> Result<String> {
        let ferry = Program {
            contender: Contender::Aot,
            path: Path::new("bin/ferry").into(),
            compiled: None,
        };
        let mut devices = command(self.root.join(&ferry.path));
        let outcome = devices.arg("devices").envs(self.variables(&ferry)?).finish_within(limit)?;
        Ok(outcome.stdout + &outcome.stderr)
    }

    fn test(&self, (case, program): (Case, Program), limit: Duration) -> Result<()> {
        let binary = Binary { path: self.root.join(&program.path), device: case.build.device };
        let mut execution = case.execution(&binary)?;
        for (name, value) in self.variables(&program)? {
            execution.env(name, value);
        }
        case.check(execution.finish_within(limit)?)
    }

    fn example(&self, program: Program, limit: Duration) -> Result<()> {
        let mut example = command(self.root.join(&program.path));
        example.args(program.compiled.iter().map(|image| self.root.join(image)));
        example.envs(self.variables(&program)?).finish_within(limit)?.success().map(drop)
    }

    /// The figure of each row.
    fn measure(&self, benchmark: Benchmark, limit: Duration) -> Result<Vec<String>> {
        let mut program = command(self.root.join(&benchmark.program.path));
        program.args(&benchmark.arguments).envs(self.variables(&benchmark.program)?);
        let outcome =
            program.env("OMP_TARGET_OFFLOAD", "mandatory").finish_within(limit)?.success()?;
        let figure = |row: &String| {
            let mut lines = outcome.stdout.lines().filter_map(|line| line.split_once('\t'));
            let found = lines.find(|(name, _)| name == row).map(|(_, figure)| figure.to_owned());
            found.with_context(|| format!("no figure for {row}\n{outcome}"))
        };
        benchmark.rows.iter().map(figure).collect()
    }
}
