//! Records that have been through editors, scripts and interrupted copies.

use std::fs::{self, File};

use anyhow::Result;
use serde_json::{Value, json};

use super::Record;

#[test]
fn a_rewritten_json_file_replays() -> Result<()> {
    let (_folder, record) = Record::fixture()?;
    let text = fs::read_to_string(&record.0)?;
    let windows = format!("\u{feff}{}", text.replace('\n', "\r\n").replace("  ", "\t"));
    let utf16 = windows.encode_utf16().flat_map(u16::to_le_bytes).collect();
    // A tool that holds numbers as doubles changes the argument 0.1, and must not.
    let rounded = text.replace("4591870180066957722", "4.591870180066958e+18");
    assert_ne!(rounded, text);
    let sorted = record.keys().to_string();
    for rewritten in [windows.into_bytes(), utf16, rounded.into_bytes(), sorted.into_bytes()] {
        fs::write(&record.0, rewritten)?;
        record.verifies("")?.quiet()?;
    }
    record.edit_keys(|keys| keys["FromALaterRelease"] = json!({"Any": [1]}))?;
    record.verifies("")?.quiet()?;
    // An argument that is changed on purpose does take effect.
    record.edit_keys(|keys| keys["ArgPtrs"][2] = json!(0.5f64.to_bits()))?;
    record.fails("--verify", &["failed to verify", "`sum`"]).map(drop)
}

#[test]
fn a_record_with_only_llvms_keys_and_files_replays() -> Result<()> {
    let (_run, [record]) = super::record(ferry_tests::Device::Nvptx, "nested", "")?;
    let llvms = "Name NumArgs NumTeams NumThreads SharedMemorySize LoopTripCount DeviceId \
                 VAllocAddr VAllocSize TeamsLimits ThreadsLimits ArgPtrs ArgOffsets";
    record
        .edit_keys(|keys| *keys = llvms.split(' ').map(|key| (key, keys[key].clone())).collect())?;
    fs::remove_file(record.part("globals_output"))?;
    let outcome = record.verifies("--num-teams 2")?;
    let outcome =
        outcome.stderr_has(&["Warning: `static` variables are not recorded", "help: "])?;
    assert_eq!(outcome.stderr.lines().count(), 2, "{outcome}");
    record.edit("record_output", |bytes| bytes[5000] ^= 1)?;
    record.fails("--verify", &["device memory: 1 byte differs, at offset 5000"]).map(drop)
}

#[test]
fn bad_keys_get_llvms_message_then_the_file_and_the_cause() -> Result<()> {
    let cases: [(&str, Value, &str, &str); 13] = [
        ("NumTeams", json!("2"), "failed to read JSON integer NumTeams", "wrong type"),
        ("NumThreads", json!(1u64 << 32), "failed to read JSON integer NumThreads", "out of range"),
        ("Name", json!(5), "failed to read JSON string Name", "5 is of the wrong type"),
        ("ArgPtrs", json!(null), "failed to read JSON array ArgPtrs", "null"),
        ("ArgOffsets", json!([0.5]), "failed to read an integer from JSON array ArgOffsets", "0.5"),
        ("TeamsLimits", json!([1]), "TeamsLimits and ThreadsLimits must have a min and max", "1"),
        ("TeamsLimits", json!([0, 4]), "TeamsLimits min and max are inconsistent", "0 and 4"),
        ("ThreadsLimits", json!([1, 0]), "ThreadsLimits min and max are inconsistent", "1 and 0"),
        ("NumArgs", json!(4_000_000_000u32), "invalid JSON file", "NumArgs is 4000000000"),
        ("VAllocSize", json!(i64::MAX), "invalid JSON file", "no device can reserve"),
        ("VAllocSize", json!(100), "failed to read the kernel record input file", "only 100"),
        ("VAllocAddr", json!(0), "invalid JSON file", "VAddr cannot be null when replaying"),
        ("FormatVersion", json!(2), "invalid JSON file", "this Ferry reads up to 1"),
    ];
    for (key, value, summary, cause) in cases {
        let (_folder, record) = Record::fixture()?;
        record.edit_keys(|keys| keys[key] = value)?;
        record.fails("", &[&format!("Error: {summary}$"), &format!(r"/record\.\w+: .*{cause}")])?;
    }
    let (_folder, record) = Record::fixture()?;
    record.fails("--repetitions=0", &["Error: invalid number of repetitions$"])?;
    record.edit_keys(|keys| keys["VAllocAddr"] = json!(1u64 << 60))?;
    record
        .fails("", &["failed to activate", "could not reserve recorded virtual address"])
        .map(drop)
}

#[test]
fn missing_short_and_huge_files_are_named() -> Result<()> {
    let parts = [
        ("json", "(failed read the kernel info|invalid) JSON"),
        ("globals", "failed to read the globals"),
        ("globals_output", "failed to read the globals"),
        ("image", "failed to read the kernel image"),
        ("record_input", "failed to read the kernel record input"),
        ("record_output", "failed to read the kernel record output"),
    ];
    for (extension, summary) in parts {
        // The huge file is sparse, and would take minutes to read.
        for bytes in [None, Some(50), Some(1 << 40)] {
            let (_folder, record) = Record::fixture()?;
            match bytes {
                Some(bytes) => {
                    File::options().write(true).open(record.part(extension))?.set_len(bytes)?
                }
                None => fs::remove_file(record.part(extension))?,
            }
            let named = format!(r"/record\.{extension}: \w+");
            record.fails("--verify", &[&format!("Error: {summary} file$"), &named])?;
        }
    }
    let (_folder, record) = Record::fixture()?;
    record.edit("record_input", |bytes| bytes[200] ^= 1)?;
    for options in ["", "--show"] {
        record.fails(options, &[r"record\.record_input: its checksum is", "help: "])?;
    }
    Ok(())
}
