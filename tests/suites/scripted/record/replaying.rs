//! What replay reproduces, and what it says when it cannot.

use std::fs;

use anyhow::Result;
use ferry_builder::files;
use ferry_setup::vendor;
use ferry_tests::{Build, Device, Finish, Launches, ferry};
use serde_json::json;

use super::{Record, VERIFIED, record, recording, scenes};

#[test]
fn globals_nested_pointers_and_reductions_verify_on_any_grid() -> Result<()> {
    for (scene, array) in
        [("globals", "out"), ("nested", "matrix.rows[row][0:N]"), ("reduction", "values")]
    {
        let (_run, [record]) = record(Device::Nvptx, scene, "")?;
        record.verifies_on_other_grids()?;
        record.verifies("--repetitions=3")?.stdout_has(&[r"time \(1\): \d+ ns", r"time \(3\)"])?;

        let at = record.offset_of(array) + 1234;
        let replayed = fs::read(record.part("record_output"))?[at];
        record.edit("record_output", |bytes| bytes[at] ^= 0x40)?;
        let difference = format!(
            "`{}`: 1 byte differs, at offset 1234 \\(offset {at} of the snapshot\\): \
             recorded {:#04x}, replayed {replayed:#04x}",
            regex_lite::escape(array),
            replayed ^ 0x40
        );
        record
            .fails("--verify", &["Error: replay device memory failed to verify$", &difference])?;
    }
    Ok(())
}

#[test]
fn other_devices_replay_too() -> Result<()> {
    for scene in ["globals", "nested", "reduction"] {
        let (_run, [on_host]) = record(Device::Host, scene, "")?;
        on_host.verifies("--device-id=2 --repetitions=2")?.quiet()?;
        on_host.fails("--device-id=9", &["there is no device 9", "host 3"])?;
        let (_run, [on_amd]) = record(Device::Amdgpu, scene, "")?;
        on_amd.verifies("--num-teams=3 --num-threads=256")?.quiet()?;
    }
    Ok(())
}

/// The promise to users: this record is never made again, and nothing here is ever loosened.
#[test]
fn the_committed_record_of_version_1_replays() -> Result<()> {
    let (folder, record) = Record::fixture()?;
    record.verifies_on_other_grids()?;
    record.verifies("--load-bitcode")?.quiet()?;
    record.replay("").succeed()?.stdout_has(&["Replay done, verification skipped$"])?;
    ferry("replay").arg("--show").arg(folder.path()).succeed()?.stdout_has(&[
        r"^Source +source\.c:37:1, in main$",
        r"^Threads +64 \(1 to 128 allowed\)$",
        r"^Settings +LIBOMPTARGET_HEAP_SIZE=1M$",
        r"^Format +version 1,",
        r"^3 +0x0000153940000240 +sum$",
        r"^holder\.values\[0:N\] +mapped +128 +400 +source\.c:37:1$",
        r"^operations +16$",
    ])?;

    // `scale` is the first global, and the bytes after `sum` are no variable's.
    record.edit("globals_output", |bytes| bytes[4 + 12 + "scale\0".len()] = 8)?;
    record.edit("record_output", |bytes| bytes[record.offset_of("sum") + 8] = 1)?;
    record.fails(
        "--verify",
        &["the memory after `sum`: 1 byte", "global `scale`.* was 8 and is 7"],
    )?;
    Ok(())
}

#[test]
fn a_tolerance_allows_for_reordered_sums_only() -> Result<()> {
    let (_run, [record]) = record(Device::Nvptx, "rounding", "")?;
    let serial = "--num-teams=1 --num-threads=1";
    record
        .fails(&format!("--verify {serial}"), &["`sum`.* as double", "help: .*--tolerance 1e-"])?;
    record.verifies(&format!("{serial} --tolerance 1e-4"))?.stdout_has(&["2 numbers differ"])?;
    let strict =
        record.fails(&format!("--verify {serial} --tolerance 1e-10"), &["`coarse`.* as float"])?;
    assert!(!strict.stderr.contains("`sum`"), "{strict}");
    Ok(())
}

#[test]
fn addresses_that_have_moved_are_refused_where_the_kernel_can_reach_them() -> Result<()> {
    let found = [
        "offset 0 of `saved` holds the address of a device function",
        "offset 0 of `global` holds the address of the global `scale`",
    ];
    for device in [Device::Nvptx, Device::Host] {
        let (_run, [stores, follows, bystander]) = record(device, "addresses", "")?;
        stores.verifies("")?.stdout_has(&["2 words hold an address"])?.quiet()?;
        follows.fails("", &["cannot be replayed", found[0], found[1], "--ignore-addresses"])?;
        bystander.verifies("")?.stderr_has(&["Warning", found[0], found[1]])?;
    }
    let (_run, [_, follows]) = record(Device::Amdgpu, "heap", "")?;
    follows.fails("", &["offset 0 of `block` holds .* an earlier kernel's `malloc`"])?;
    let (_run, [through_table]) = record(Device::Nvptx, "indirect", "")?;
    through_table.verifies("")?.quiet().map(drop)
}

#[test]
#[cfg_attr(feature = "no-vendor-tools", ignore = "needs the CUDA toolkit")]
fn a_record_from_a_gpu_replays_on_the_virtual_gpu() -> Result<()> {
    vendor::cuda()?;
    let (driver, twin) = (tempfile::tempdir()?, scenes(Device::Nvptx)?.path);
    let stand_in = ferry_tests::stand_in("ferry-stand-in-cuda")?;
    files::symlink(&stand_in, &driver.path().join("libcuda.so.1"))?;
    let on_gpu = [
        ("FERRY_DEVICE", "cuda".as_ref()),
        ("LD_LIBRARY_PATH", driver.path().as_os_str()),
        ("STAND_IN_BITCODE", twin.as_os_str()),
    ];
    for (scene, launch) in [("globals", 1), ("reduction", 1), ("statics", 3)] {
        let mut run = recording(Device::Nvptx, scene, &format!("--device-id 1 --launch {launch}"))?;
        on_gpu.iter().for_each(|(name, value)| _ = run.env(name, value));
        let outcome = run.env("OMP_DEFAULT_DEVICE", "1").succeed()?;
        assert!(!outcome.stderr.contains("stand-in: "), "{outcome}");
        let [record] = Record::all_in(run.folder())?;
        assert_eq!(record.keys()["Origin"]["Plugin"], "cuda");
        assert!(fs::read_to_string(record.part("image"))?.contains(".target sm_90"));

        record.replay("--verify").envs(on_gpu).succeed()?.stdout_has(&[VERIFIED])?.quiet()?;
        match scene {
            "statics" => record.verifies("")?.quiet().map(drop)?,
            _ => record.verifies_on_other_grids()?,
        }
        fs::remove_file(record.part("bc"))?;
        let without_bitcode = record.replay("").env("FERRY_DEVICE", "vgpu").finish()?;
        without_bitcode
            .stderr_has(&["failed to activate record replay", "runs NVPTX .* bitcode"])?;
    }
    Ok(())
}

#[test]
fn a_replayed_kernel_can_be_traced() -> Result<()> {
    let build = Build::new("record/support/two_kernels.c", Device::Nvptx);
    let mut run = build.flags(["-fopenmp-target-debug=2"]).compile()?.run()?;
    run.env("LIBOMPTARGET_RECORD", "1").succeed()?.quiet()?;
    let [first, _] = Record::all_in(run.folder())?;
    first.verifies("--trace 1:0")?.stderr_has(&["__kmpc_target_init"]).map(drop)
}

#[test]
fn static_variables_are_restored_and_compared_or_else_named() -> Result<()> {
    for device in [Device::Host, Device::Nvptx, Device::Amdgpu] {
        let (_run, [third]) = record(device, "statics", "--launch 3")?;
        third.verifies("--repetitions=2")?.quiet()?;
        third
            .replay("--show")
            .succeed()?
            .stdout_has(&["^Static +Bytes$", r"^ticket\.issued +4$"])?;

        third.edit("statics_output", |bytes| *bytes.last_mut().expect("it has some") ^= 1)?;
        third.fails("--verify", &["the static `.*`: 1 byte differs"])?;
        third.edit("statics", |bytes| *bytes.last_mut().expect("it has some") ^= 1)?;
        third.fails("", &[r"\.statics: its checksum is"])?;
        // So it is in the records of earlier releases.
        third.edit_keys(|keys| keys["Statics"] = json!([]))?;
        let unsaved = r"Warning: `static` variables are not recorded.*: `ticket\.issued`, `y1`$";
        third.fails("--verify", &[unsaved, "`out`.* was 12 and is 5"])?;
    }
    Ok(())
}

#[test]
fn the_entry_points_of_llvms_tool_record_and_replay() -> Result<()> {
    let mut run = Build::new("record/support/entry_points.c", Device::Nvptx).compile()?.run()?;
    // The name is too long for the outcome's own storage.
    let folder = run.folder().join("long-".repeat(30));
    run.args([&folder]).succeed()?.quiet()?.stdout_has(&["Total Instances: 1"])?;
    let [record] = Record::all_in(&folder)?;
    let keys = record.keys();
    assert_eq!(keys["VAllocAddr"], 0x2000_0000_0000_u64);
    let name = keys["Name"].as_str().unwrap_or_default().to_owned();
    let numbers =
        [&keys["NumTeams"], &keys["NumThreads"], &keys["ArgPtrs"][1]].map(|it| it.to_string());
    run.args([record.part("image"), record.part("record_input")]).args([name]).args(numbers);
    let replayed = run.launches(Launches::None).succeed()?.quiet()?;
    replayed.stdout_is(&format!("{}\n", record.part("replay_output").display()))?;
    assert_eq!(fs::read(record.part("replay_output"))?, fs::read(record.part("record_output"))?);
    Ok(())
}
