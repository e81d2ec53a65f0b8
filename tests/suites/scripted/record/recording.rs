//! What is recorded, and what is left when recording goes wrong.

use std::fs;

use anyhow::Result;
use ferry_builder::files;
use ferry_tests::{Build, Device, Finish, Status, command, prefix};
use serde_json::json;

use super::{Record, record, recording, scenes};

#[test]
fn llvms_variables_give_llvms_report_and_limits() -> Result<()> {
    let mut run = Build::new("record/support/two_kernels.c", Device::Nvptx).compile()?.run()?;
    let folder = run.folder().canonicalize()?.join("a/b");
    run.env("LIBOMPTARGET_RECORD", "1").env("LIBOMPTARGET_RECORD_DIR", "a/b");
    let outcome = run.env("LIBOMPTARGET_RECORD_REPORT", "1").succeed()?.quiet()?;
    let [first, second] = Record::all_in(&folder)?;
    let row = |record: &Record, launches| {
        let (keys, file) = (record.keys(), record.0.file_name().unwrap_or_default().display());
        format!("{file}, {}, {}, {launches}", keys["Name"].as_str().unwrap_or(""), keys["TimeNs"])
    };
    outcome.stdout_is(&format!(
        "2994003\n=== Kernel Record Report ===\nDirectory: {}\nTotal Instances: 2\n\
         JSON Filename, Kernel Name, Time (ns), Occurrences:\n{}\n{}\n\
         === End Kernel Record Report ===\n",
        folder.display(),
        row(&first, 3),
        row(&second, 1)
    ))?;

    assert_eq!(first.keys()["TeamsLimits"], json!([0, 0]));
    assert!(fs::read(first.part("image"))?.starts_with(b"BC\xc0\xde"));
    first.verifies_on_other_grids()?;
    assert_eq!(fs::read(first.part("replay_output"))?, fs::read(first.part("record_output"))?);
    second.verifies("--num-threads=127")?.quiet()?;
    second.refuses("threads", 1024, [1, 128])?;
    second.refuses("teams", 2, [1, 1])?;
    second.verifies("--num-teams=2 --ignore-limits")?.quiet()?;
    second.verifies("--num-threads=1024 --ignore-limits")?.stderr_has(&["it gets 1x128"])?;

    for name in ["LIBOMPTARGET_RECORD_REPORT_FILE", "LIBOMPTARGET_RECORD_REPORT_FILENAME"] {
        run.env(name, name).env("LIBOMPTARGET_RECORD_OUTPUT", "0");
        run.succeed()?.stdout_is("2994003\n")?;
        assert_eq!(fs::read_to_string(folder.join(name))?.matches(".json").count(), 2);
    }
    // The outputs of the first run must not pass for those of the new records.
    first.fails("--verify", &["failed to read the kernel record output file", "RECORD_OUTPUT"])?;
    Ok(())
}

#[test]
fn clauses_set_the_limits() -> Result<()> {
    let build = Build::new("record/support/two_kernels.c", Device::Nvptx);
    let mut run = build.flags(["-DCLAUSES=num_teams(4) thread_limit(1024)"]).compile()?.run()?;
    run.env("LIBOMPTARGET_RECORD", "on").succeed()?.quiet()?;
    let [first, _] = Record::all_in(run.folder())?;
    first.verifies("--num-threads=1024")?.quiet()?;
    first.refuses("threads", 2048, [1, 1024])?;
    first.refuses("teams", 3, [4, 4])
}

#[test]
fn launches_are_selected_by_name_line_and_number() -> Result<()> {
    // The program frees five times what the arena can hold.
    let (_run, [step, end]) = record(Device::Host, "steps", "--memory-size 9M")?;
    assert_eq!((step.count("record_input")?, end.count("record_input")?), (0, 5));
    assert_eq!(fs::read(end.part("record_input"))?.len(), end.offset_of("count") + 16);

    let line = &step.keys()["Source"]["Line"];
    let (_run, chosen) =
        record::<3>(Device::Host, "steps", &format!("--line scenes.c:{line} --launch 2,4-9"))?;
    for (record, before) in chosen.iter().zip([1, 3, 4]) {
        assert_eq!(record.count("record_input")?, before);
        record.verifies("")?;
    }
    let (_run, [last]) =
        record(Device::Host, "steps", &format!("--kernel steps_l{line} --launch last"))?;
    assert_eq!((last.count("record_output")?, &last.keys()["Launch"]), (5, &json!(5)));

    let missed = recording(Device::Host, "steps", "--line other.c:1")?.finish()?;
    missed.ended(Status::Code(1))?.stderr_has(&["no launch matches", "scenes.c.*: 5 launches"])?;
    let idle = recording(Device::Host, "steps", "--device-id 1")?.finish()?;
    idle.ended(Status::Code(1))?.stderr_has(&["LIBOMPTARGET_RECORD_DEVICE=0"])?;
    let full = recording(Device::Host, "large", "--memory-size 1M")?.finish()?;
    full.ended(Status::Failure)?
        .stderr_has(&["run out of record replay memory: `bytes", "MEMSIZE"])?;
    Ok(())
}

#[test]
fn ranks_get_folders_of_their_own() -> Result<()> {
    let mut run = recording(Device::Host, "reduction", "--dir out --info kernels")?;
    for rank in ["0", "1"] {
        let started = "Record initialized with starting address 0x[0-9a-f]+, memory size 8589934592 \
                       bytes, and output directory in /.*/out/rank";
        run.env("OMPI_COMM_WORLD_RANK", rank).succeed()?.stderr_has(&[started])?;
        Record::all_in::<1>(&run.folder().join(format!("out/rank{rank}")))?;
    }
    Ok(())
}

#[test]
fn a_crash_leaves_a_record_that_crashes() -> Result<()> {
    let unsaved = recording(Device::Nvptx, "crash", "")?.finish()?.ended(Status::Failure)?;
    unsaved.stderr_has(&["launch 3 of .* failed, and has no record", "--launch 3`"])?;

    let mut run = recording(Device::Nvptx, "crash", "--launch 3 --report")?;
    run.finish()?.ended(Status::Failure)?.stdout_has(&["Total Instances: 1"])?;
    let [record] = Record::all_in(run.folder())?;
    let fault = ["failed to replay kernel", r"scenes\.c:\d+.* at address 0x0+ ", "failed too"];
    record.fails("--verify", &fault)?;

    // On the host device the fault ends the process.
    let mut run = recording(Device::Host, "crash", "--launch last")?;
    run.finish()?
        .ended(Status::Signal(libc::SIGSEGV))?
        .stderr_has(&["launch 3 .*did not finish"])?;
    let [record] = Record::all_in(run.folder())?;
    record.replay("--verify").finish()?.ended(Status::Signal(libc::SIGSEGV))?;
    Ok(())
}

/// A limit on the size of files stands for a full disk, and its signal for a kill in mid-write.
#[test]
fn a_full_disk_or_a_kill_leaves_no_record_not_even_an_older_one() -> Result<()> {
    for (trap, status) in [("''", Status::Code(1)), ("-", Status::Signal(libc::SIGXFSZ))] {
        let mut shell = command("bash");
        let script = r#""$0" record -- "$@" && trap $TRAP XFSZ && ulimit -f 1024 && exec "$0" record -- "$@""#;
        shell.args(["-c", &script.replace("$TRAP", trap)]).arg(prefix().ferry());
        let mut run = scenes(Device::Host)?.run_under(shell)?;
        let outcome = run.args(["large"]).finish()?.ended(status)?;
        Record::all_in::<0>(run.folder())?;
        if status == Status::Code(1) {
            outcome
                .stdout_is("42\n42\n")?
                .stderr_has(&["is not recorded: .*record_input: File too"])?;
            assert_eq!(files::walk(run.folder())?.len(), 0);
        }
    }
    Ok(())
}

#[test]
fn concurrent_threads_give_consistent_snapshots() -> Result<()> {
    let (_run, records) = record::<12>(Device::Nvptx, "threads", "--launch all")?;
    for (index, record) in records.iter().enumerate() {
        let (input, start) = (fs::read(record.part("record_input"))?, record.offset_of("pairs"));
        let ints: Vec<_> = input[start..][..32_000]
            .as_chunks()
            .0
            .iter()
            .map(|it| i32::from_ne_bytes(*it))
            .collect();
        assert!(ints.chunks(2000).all(|row| row.iter().all(|it| *it == row[0])));
        // Each earlier launch has added one to one row.
        assert_eq!(ints.iter().step_by(2000).sum::<i32>(), index as i32);
        record.verifies("")?;
    }
    Ok(())
}
