//! `LIBOMPTARGET_INFO`, checked against what LLVM's library prints for the same binary.

use std::collections::BTreeSet;

use anyhow::Result;
use ferry_tests::{Build, Device, Finish};
use regex_lite::Regex;

/// The lines that `logged.c` prints, with `P` for each address.
fn log(device: Device, info: &str, scenario: &str) -> Result<Vec<String>> {
    let binary = Build::new("host/support/logged.c", device).compile()?;
    let outcome = binary.run()?.args([scenario]).env("LIBOMPTARGET_INFO", info).succeed()?;
    let output = outcome.stderr + &outcome.stdout;
    let masked = Regex::new("0x[0-9a-f]{16}")?.replace_all(&output, "P");
    // The libraries need not have the same number of devices.
    let idle_device = Regex::new("^omptarget device [1-9].* table empty$")?;
    Ok(masked.lines().filter(|line| !idle_device.is_match(line)).map(String::from).collect())
}

#[test]
fn arguments_entries_launches_and_copies_are_llvms_line_for_line() -> Result<()> {
    for bit in ["1", "8", "16", "32"] {
        let mut logs = [log(Device::Host, bit, "")?, log(Device::Llvm, bit, "")?];
        logs.iter_mut().for_each(|log| log.sort());
        assert!(!logs[1].is_empty());
        assert_eq!(logs[0], logs[1], "LIBOMPTARGET_INFO={bit}");
    }
    Ok(())
}

#[test]
fn tables_are_llvms() -> Result<()> {
    for (info, scenario) in [("4", ""), ("0", "dump")] {
        let expected = log(Device::Llvm, info, scenario)?;
        assert!(expected.len() > 4);
        assert_eq!(log(Device::Host, info, scenario)?, expected, "LIBOMPTARGET_INFO={info}");
    }
    Ok(())
}

/// LLVM also logs its own repeated look-ups, which change no count.
#[test]
fn changes_of_reference_counts_are_llvms() -> Result<()> {
    let changes = |device| -> Result<BTreeSet<String>> {
        let mut lines = log(device, "2", "")?;
        lines.retain(|line| !line.contains("update suppressed"));
        Ok(lines.into_iter().collect())
    };
    assert!(changes(Device::Llvm)?.len() > 5);
    assert_eq!(changes(Device::Host)?, changes(Device::Llvm)?);
    Ok(())
}

#[test]
fn flags_can_be_hex_or_names() -> Result<()> {
    for (decimal, others) in
        [("36", &["0x24", "transfers,table", " Table, TRANSFERS\r"][..]), ("-1", &["all"])]
    {
        let expected = log(Device::Host, decimal, "")?;
        for other in others {
            assert_eq!(log(Device::Host, other, "")?, expected, "{other}");
        }
    }
    Ok(())
}

#[test]
fn a_bad_value_draws_one_warning_with_the_valid_forms() -> Result<()> {
    let binary = Build::new("host/devices.c", Device::Amdgpu).compile()?;
    for (name, form) in [
        ("FERRY_VGPU_DEVICES", "number"),
        ("FERRY_VGPU_SEED", "number"),
        ("LIBOMPTARGET_DEVICE_RTL_DEBUG", "tracing"),
        ("LIBOMPTARGET_HEAP_SIZE", "M"),
        ("LIBOMPTARGET_INFO", "transfers"),
        ("LIBOMPTARGET_JIT_OPT_LEVEL", "3"),
        ("LIBOMPTARGET_LOCK_MAPPED_HOST_BUFFERS", "mandatory"),
        ("LIBOMPTARGET_MEMORY_MANAGER_THRESHOLD", "M"),
        ("LIBOMPTARGET_MIN_THREADS_FOR_LOW_TRIP_COUNT", "number"),
        ("LIBOMPTARGET_REUSE_BLOCKS_FOR_HIGH_TRIP_COUNT", "off"),
        ("LIBOMPTARGET_SHARED_MEMORY_SIZE", "M"),
        ("LIBOMPTARGET_STACK_SIZE", "M"),
        ("LIBOMPTARGET_TREAT_ATTACH_AUTO_AS_ALWAYS", "off"),
    ] {
        let outcome = binary.run()?.args(["numbers"]).env(name, "lots").succeed()?;
        outcome
            .stderr_has(&[&format!(r#"\Aferry: warning: .*{name}="lots": use .*{form}.*\n\z"#)])?;
    }
    Ok(())
}

#[test]
fn the_program_can_switch_logging() -> Result<()> {
    let copies = log(Device::Host, "0", "switch")?;
    assert_eq!(copies.len(), 2);
    assert_eq!(copies, log(Device::Llvm, "0", "switch")?);
    Ok(())
}

/// LLVM prints `unknown`, as clang gives the enclosing item no name.
#[test]
fn members_are_logged_under_their_structures_name() -> Result<()> {
    let copies = log(Device::Host, "transfers", "members")?;
    let names: Vec<_> = copies.iter().filter_map(|line| line.split("Name=").nth(1)).collect();
    assert_eq!(names, ["data", "data"]);
    Ok(())
}

#[test]
fn lines_of_threads_never_mix() -> Result<()> {
    let whole = Regex::new(
        r"^omptarget device 0 info: Copying data from \w+ to \w+, \w+=P, \w+=P, Size=4, Name=\S+$",
    )?;
    let lines = log(Device::Host, "32", "threads")?;
    assert_eq!(lines.iter().find(|line| !whole.is_match(line)), None);
    assert_eq!(lines.len(), 8 * 50 * 2);
    Ok(())
}
