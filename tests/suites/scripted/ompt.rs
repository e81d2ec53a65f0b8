//! OMPT, as a real tool sees it.

use anyhow::Result;
use ferry_tests::{Device, Finish};

use crate::timeline::{events_program, on_each_kind_of_queue};

const ALL_CALLBACKS: &str = "FERRY_OMPT_ALL_CALLBACKS";

fn sequence(device: Device, tool: &str, all: &str) -> Result<String> {
    let mut binary = events_program(Device::Host)?;
    binary.device = device;
    Ok(binary.run()?.args(["sequence"]).env("TOOL", tool).env(ALL_CALLBACKS, all).succeed()?.stdout)
}

#[test]
fn a_tool_sees_the_same_sequence_as_on_llvm() -> Result<()> {
    // With `more` it also registers the callbacks that libomp answers with `ompt_set_never`.
    for tool in ["log plain more", "log emi more"] {
        let theirs = sequence(Device::Llvm, tool, "")?;
        assert_eq!(theirs.matches("submit").count(), 4, "{theirs}");
        assert!(!theirs.contains("in program 0"), "{theirs}");
        assert_eq!(sequence(Device::Host, tool, "")?, theirs);
    }
    Ok(())
}

#[test]
fn maps_and_unloads_are_reported_on_request() -> Result<()> {
    for tool in ["log plain more", "log emi more"] {
        let log = sequence(Device::Host, tool, "1")?;
        let maps = log.lines().filter_map(|line| line.strip_prefix("  map "));
        let maps = Vec::from_iter(maps.map(|line| line.replace(" bytes flags ", ":"))).join(" ");
        let expected = "6144:0x2 2048:0x3 4096:0x1 2048:0x3 4096:0x3 2048:0x1 4096:0x2 6144:0x4 \
                        4096:0x23 6144:0x23 2048:0x1 4096:0x2 6144:0x8 2048:0x1 4096:0x1 2048:0x2 \
                        2048:0x10 4096:0x2";
        assert_eq!(maps, expected);
        assert!(log.ends_with("unload on 0, module 0\nfinalize\ntool ends\n"), "{log}");
    }
    Ok(())
}

#[test]
#[cfg_attr(feature = "no-vendor-tools", ignore = "needs the CUDA toolkit")]
fn callbacks_and_records_are_complete_under_threads_and_nowait() -> Result<()> {
    let counts = "100 regions, 100 kernels, 101 allocations, 101 to, 100 from, 101 frees";
    let expected = format!(
        "callbacks: {counts}\nrecords: {counts}\n\
         100 items mapped; left open: 0 regions, 0 modules, 0 buffers\n"
    );
    for tool in ["plain more trace", "emi more trace"] {
        on_each_kind_of_queue(|run| {
            run.args(["threads"])
                .env("TOOL", tool)
                .env(ALL_CALLBACKS, "1")
                .succeed()?
                .quiet()?
                .stdout_is(&expected)
                .map(drop)
        })?;
    }
    Ok(())
}

#[test]
fn a_trace_can_be_paused_and_stopped() -> Result<()> {
    let mut run = events_program(Device::Host)?.run()?;
    let outcome = run.args(["steered"]).env("TOOL", "plain trace").succeed()?.quiet()?;
    outcome.stdout_has(&["^callbacks: 4 regions, 4 kernels", "^records: 2 regions, 2 kernels"])?;
    Ok(())
}
