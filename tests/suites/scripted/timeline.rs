//! `LIBOMPTARGET_PROFILE`, and the timelines of several processes.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::Path;

use anyhow::{Context, Result};
use ferry_builder::files;
use ferry_tests::{Binary, Build, Device, Execution, Finish, Status, command, ferry, stand_in};
use serde_json::{Value, json};

const VARIABLE: &str = "LIBOMPTARGET_PROFILE";

pub fn events_program(device: Device) -> Result<Binary> {
    let mut build = Build::new("profile/support/events.c", device);
    build.sources.push(build.sources[0].with_file_name("tool.c"));
    build.compile()
}

/// Runs events.c where work ends as it is submitted, and on the stand-in driver, where it is queued.
pub fn on_each_kind_of_queue(check: impl Fn(&mut Execution) -> Result<()>) -> Result<()> {
    check(&mut events_program(Device::Host)?.run()?)?;
    check(&mut on_stand_in(&events_program(Device::Nvptx)?, None)?)
}

/// A run of `binary`, under any `wrapper`, on the stand-in for CUDA's driver.
pub fn on_stand_in(binary: &Binary, wrapper: Option<std::process::Command>) -> Result<Execution> {
    ferry_setup::vendor::cuda()?;
    let mut run = wrapper.map_or_else(|| binary.run(), |wrapper| binary.run_under(wrapper))?;
    let driver = run.folder().join("driver");
    files::symlink(&stand_in("ferry-stand-in-cuda")?, &driver.join("libcuda.so.1"))?;
    run.env("LD_LIBRARY_PATH", driver).env("FERRY_DEVICE", "cuda");
    run.env("STAND_IN_BITCODE", binary.path.with_file_name(""));
    Ok(run)
}

pub fn read_json(path: &Path) -> Result<Value> {
    serde_json::from_slice(&fs::read(path)?).with_context(|| path.display().to_string())
}

/// The events of the timeline at `path` whose `key` has `value`.
fn events(path: &Path, key: &str, value: &str) -> Result<Vec<Value>> {
    let all = read_json(path)?["traceEvents"].take();
    let all: Vec<Value> = serde_json::from_value(all)?;
    Ok(all.into_iter().filter(|event| event[key] == value).collect())
}

fn kernel_count(path: &Path) -> Result<usize> {
    Ok(events(path, "cat", "kernel")?.len())
}

fn interval(event: &Value) -> (f64, f64) {
    let start = event["ts"].as_f64().unwrap();
    (start, start + event["dur"].as_f64().unwrap())
}

/// Times are rounded to nanoseconds, and added as floating point.
const ROUNDING: f64 = 0.002;

#[test]
#[cfg_attr(feature = "no-vendor-tools", ignore = "needs the CUDA toolkit")]
fn every_event_of_every_thread_is_there_beside_ompt() -> Result<()> {
    on_each_kind_of_queue(|run| {
        run.args(["threads"]).env(VARIABLE, "t.json").env("TOOL", "emi");
        run.env("LIBOMPTARGET_PROFILE_GRANULARITY", "0");
        run.succeed()?.quiet()?.stdout_has(&["^callbacks: 100 regions, 100 kernels"])?;
        let path = run.folder().join("t.json");
        let (kernels, copies) = (events(&path, "cat", "kernel")?, events(&path, "cat", "copy")?);
        let named = |name: &str| copies.iter().filter(|it| it["name"] == name).count();
        let names = ["row[0:N] to-device", "row[0:N] to-host", "data[0:N] to-host", "to-device"];
        assert_eq!((kernels.len(), copies.len(), names.map(named)), (100, 201, [50, 50, 50, 1]));
        assert!(copies.iter().all(|it| it["args"]["bytes"] == 2048));
        let in_add_one =
            |it: &&Value| it["args"]["function"] == "add_one" && it["args"]["line"] == 16;
        assert_eq!(kernels.iter().filter(in_add_one).count(), 50);
        assert!(kernels.iter().all(|it| it["ph"] == "X" && it["args"]["teams"] == 1));

        let mut tracks = BTreeMap::<_, Vec<_>>::new();
        kernels
            .iter()
            .chain(&copies)
            .for_each(|it| tracks.entry(it["tid"].as_u64()).or_default().push(interval(it)));
        assert!(tracks.len() >= 2);
        for track in tracks.values_mut() {
            track.sort_by(|a, b| a.partial_cmp(b).unwrap());
            assert!(track.windows(2).all(|it| it[0].1 <= it[1].0 + ROUNDING), "{track:?}");
        }
        let in_directives = events(&path, "cat", "host")?;
        let phases =
            ["X", "b", "e"].map(|ph| in_directives.iter().filter(|it| it["ph"] == ph).count());
        assert_eq!(phases, [50; 3]);
        let memory = events(&path, "ph", "C")?;
        assert_eq!((memory.len(), &memory[201]["args"]), (202, &json!({ "bytes": 0 })));
        Ok(())
    })
}

#[test]
fn no_way_of_dying_loses_an_event() -> Result<()> {
    for signal in [libc::SIGABRT, libc::SIGSEGV, libc::SIGKILL] {
        let mut run = events_program(Device::Host)?.run()?;
        run.args(["2000", &signal.to_string()]).env(VARIABLE, "deep/er/t.json");
        run.finish()?.ended(Status::Signal(signal))?;
        assert_eq!(kernel_count(&run.folder().join("deep/er/t.json"))?, 2000);
    }
    let mut profile = ferry("profile");
    profile.arg("--");
    let mut run = events_program(Device::Host)?.run_under(profile)?;
    let outcome = run.args(["30", "6"]).finish()?.ended(Status::Signal(libc::SIGABRT))?;
    outcome.stderr_has(&[
        "Kernels: 30,",
        "round-trip +events.c:16 +`data`",
        "did not end normally",
    ])?;
    Ok(())
}

#[test]
fn a_forked_child_gets_a_file_of_its_own() -> Result<()> {
    let mut run = events_program(Device::Host)?.run()?;
    run.args(["fork"]).env(VARIABLE, "out/t.json").succeed()?.quiet()?;
    let counts =
        files::walk(&run.folder().join("out"))?.into_iter().map(|path| kernel_count(&path));
    assert_eq!(counts.collect::<Result<BTreeSet<_>>>()?, [5, 2001].into());
    assert_eq!(kernel_count(&run.folder().join("out/t.json"))?, 2001);
    Ok(())
}

#[test]
fn a_pipe_takes_the_timeline_and_a_bad_file_does_not_stop_the_program() -> Result<()> {
    let binary = events_program(Device::Host)?;
    let piped = binary.run()?.args(["700"]).env(VARIABLE, "/dev/stdout").succeed()?.stdout;
    let piped: Value = serde_json::from_str(&piped)?;
    assert_eq!(
        piped["traceEvents"].as_array().unwrap().iter().filter(|it| it["cat"] == "kernel").count(),
        700
    );
    for (file, warning) in
        [("/dev/null/t.json", "cannot write the timeline"), ("/dev/full", "ends early")]
    {
        binary
            .run()?
            .args(["700"])
            .env(VARIABLE, file)
            .succeed()?
            .stderr_has(&[warning, "^help: "])?;
    }
    Ok(())
}

#[test]
fn a_named_pipe_is_opened_only_once() -> Result<()> {
    let mut shell = command("sh");
    let script = r#"mkfifo pipe && { cat pipe > t.json & "$0" profile -o pipe -- "$@" && wait; }"#;
    shell.args(["-c", script]).arg(ferry_tests::prefix().ferry());
    let mut run = events_program(Device::Host)?.run_under(shell)?;
    run.args(["3"]).succeed()?;
    assert_eq!(kernel_count(&run.folder().join("t.json"))?, 3);
    Ok(())
}

#[test]
fn device_trace_spans_lie_under_their_kernel() -> Result<()> {
    let build = Build::new("profile/support/traced.c", Device::Amdgpu);
    let mut run = build.flags(["-fopenmp-target-debug=2"]).compile()?.run()?;
    run.env(VARIABLE, "t.json")
        .env("LIBOMPTARGET_DEVICE_RTL_DEBUG", "2")
        .env("FERRY_TRACE", "0:0-1")
        .succeed()?;
    let path = run.folder().join("t.json");
    let (kernels, spans) =
        (events(&path, "cat", "kernel")?, events(&path, "cat", "device-runtime")?);
    let holds = |kernel: &Value, span: &Value| {
        let (outer, inner) = (interval(kernel), interval(span));
        outer.0 <= inner.0 && inner.1 <= outer.1 + ROUNDING
    };
    assert!(spans.iter().all(|span| kernels.iter().any(|kernel| holds(kernel, span))));
    for (kernel, thread) in kernels.iter().flat_map(|kernel| [(kernel, 0), (kernel, 1)]) {
        let is_own = |span: &&Value| holds(kernel, span) && span["args"]["thread"] == thread;
        let span = spans.iter().find(is_own).context("a thread has no span")?;
        assert_eq!(span["tid"] == kernel["tid"], thread == 0);
    }
    assert_eq!(kernels.len(), 2);
    Ok(())
}

pub fn two_ranks() -> std::process::Command {
    let mut mpirun = command("mpiexec.mpich");
    mpirun.args(["-launcher", "fork", "-localhost", "127.0.0.1", "-n", "2"]);
    mpirun
}

#[test]
fn ranks_write_their_own_timelines_and_these_merge() -> Result<()> {
    let mut run = events_program(Device::Host)?.run_under(two_ranks())?;
    run.args(["10"]).env(VARIABLE, "t.json").env("FERRY_PROFILE_ADVICE", "on").succeed()?;
    let folder = run.folder();
    assert!(!folder.join("t.json").exists());
    let merge = |words: &str| ferry("profile").args(words.split(' ')).current_dir(folder).finish();

    let merged =
        merge("-o all.json --json all.report --merge t.rank0.json t.rank1.json")?.success()?;
    let merged =
        merged.stdout_has(&["2 processes", "Kernels: 20,", r"round-trip .* \(18 times"])?;
    let kernels = events(&folder.join("all.json"), "cat", "kernel")?;
    assert_eq!(
        (kernels.len(), BTreeSet::from_iter(kernels.iter().map(|it| it["pid"].as_u64())).len()),
        (20, 2)
    );
    let names = events(&folder.join("all.json"), "name", "process_name")?;
    assert_eq!(
        Vec::from_iter(names.iter().map(|it| &it["args"]["name"])),
        ["events rank 0", "events rank 1"]
    );
    for again in ["--merge all.json", "--merge all.report"] {
        merge(again)?.success()?.stdout_is(&merged.stdout)?;
    }

    fs::write(folder.join("other.json"), r#"{"traceEvents":[]}"#)?;
    let refusals = [
        ("--merge t.rank0.json all.json", "would count twice"),
        ("-o t.rank0.json --merge t.rank0.json", "both read and written"),
        ("--merge other.json", "other.json is not a profile"),
        ("-o new.json --merge all.report", "no timeline to join"),
    ];
    for (words, message) in refusals {
        merge(words)?.ended(Status::Code(1))?.stderr_has(&[message, "^help: "])?;
    }
    assert_eq!(kernel_count(&folder.join("t.rank0.json"))?, 10);
    Ok(())
}

#[test]
fn ferry_profile_works_on_either_side_of_mpirun() -> Result<()> {
    let (binary, mpirun) = (events_program(Device::Host)?, two_ranks());
    let mut outside = ferry("profile");
    outside
        .args(["--timeline", "t-%r.json", "--"])
        .arg(mpirun.get_program())
        .args(mpirun.get_args());
    let mut run = binary.run_under(outside)?;
    run.args(["10"]).succeed()?.stderr_has(&["2 processes", "Kernels: 20,"])?;
    assert_eq!(kernel_count(&run.folder().join("t-1.json"))?, 10);

    let mut inside = two_ranks();
    inside.arg(ferry_tests::prefix().ferry()).args(["profile", "--json", "r.json", "--"]);
    let mut run = binary.run_under(inside)?;
    run.args(["10"]).succeed()?;
    for rank in 0..2 {
        let report = read_json(&run.folder().join(format!("r.rank{rank}.json")))?;
        assert_eq!(
            (&report["processes"][0]["rank"], &report["kernels"][0]["count"]),
            (&json!(rank), &json!(10))
        );
    }
    Ok(())
}
