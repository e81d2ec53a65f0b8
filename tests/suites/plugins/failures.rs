//! The part of the contract that only a stand-in driver can show.

use anyhow::{Context, Result, ensure};
use ferry_plugin::{HostAddr, MemoryKind};

use crate::rig::{Buffer, QueueExt, Rig, capturing_stderr, pattern, refusal, same};
use crate::{Check, checks, code, memory, pinning};

pub const CHECKS: &[Check] =
    checks![copies_and_launches_do_not_block, every_status_is_checked, a_forked_child_is_told_why];

/// The stand-in runs nothing until it is waited for, so any hidden wait shows.
fn copies_and_launches_do_not_block(rig: &Rig) -> Result<()> {
    let device = rig.device()?;
    let (input, mut output) = (pattern(100), vec![0u64; 100]);
    let (module, buffer) = (rig.load(&device)?, Buffer::new(&device, 100, MemoryKind::Device)?);
    let witness = Buffer::new(&device, 1, MemoryKind::Host)?;
    let mut queue = device.create_queue()?;
    queue.write(witness.address, &[0])?;
    // SAFETY: every range outlives the queue.
    unsafe { queue.copy_to_device(buffer.address, HostAddr::of(&*input), buffer.bytes) }?;
    queue.start(&*module, c"add", &[witness.address.0, 1, 1])?;
    // SAFETY: likewise.
    unsafe { queue.copy_to_host(HostAddr::of(output.as_mut_ptr()), buffer.address, buffer.bytes) }?;
    ensure!(!queue.is_idle()? && witness.peek() == 0, "something waited");
    queue.wait()?;
    ensure!(witness.peek() == 1);
    same(&output, &input)
}

/// Fails each call of these checks in turn. The plugin must tell of it, as an error or a warning,
/// and must neither break a rule nor leak on its way out.
fn every_status_is_checked(rig: &Rig) -> Result<()> {
    let scenarios: &[Check] = {
        use code::*;
        use memory::*;
        use pinning::*;
        checks![
            every_kind_of_memory_holds_data,
            a_copy_may_be_partly_pinned,
            events_finish_earlier_work_and_tell_the_time,
            polling_finishes_work,
            peers_copy_directly,
            kernels_run_in_order,
            all_shared_memory_can_be_had,
            constructors_and_destructors_run_by_priority,
            reserved_memory_is_used,
        ]
    };
    rig.allow_leaks();
    let stand_in = rig.stand_in();
    let before = stand_in.tally().calls;
    rig.discover()?;
    // Every scenario starts with these calls, so one of them is enough to try them.
    let mut first_call = [0, stand_in.tally().calls - before].into_iter();
    let mut start = 0;
    for (name, scenario) in scenarios.iter().filter(|(name, _)| !rig.subject.lacks(name)) {
        start = first_call.next().unwrap_or(start);
        let mut call = start;
        while fail_call(rig, call, *scenario).with_context(|| format!("call {call} of {name}"))? {
            call += 1;
        }
        ensure!(call > start, "{name} makes no calls");
    }
    Ok(())
}

fn reserved_memory_is_used(rig: &Rig) -> Result<()> {
    let device = rig.device()?;
    let mut reservation = device.reserve(ferry_plugin::DeviceAddr::NULL, 1 << 20)?;
    reservation.commit(8)?;
    device.create_queue()?.write(reservation.base(), &[1])
}

/// Returns whether `scenario` got as far as that call.
fn fail_call(rig: &Rig, call: u64, scenario: fn(&Rig) -> Result<()>) -> Result<bool> {
    let (stand_in, driver) = (rig.stand_in(), rig.subject.stand_in.as_ref().context("no driver")?);
    let before = stand_in.tally();
    stand_in.fail(c"", call, driver.failure);
    let (result, warnings) = capturing_stderr(|| scenario(rig))?;
    stand_in.fail(c"", 0, 0);
    let after = stand_in.tally();
    ensure!(after.misuses == before.misuses, "{warnings}");
    if after.injected == before.injected {
        return result.map(|()| false);
    }
    // A warning is about something that could not be given back.
    ensure!(after.live == before.live || !warnings.is_empty(), "it leaked after {result:?}");
    match result {
        Err(error) if error.is::<ferry_plugin::Error>() => {}
        Err(wrong_result) => return Err(wrong_result),
        Ok(()) => ensure!(
            !warnings.is_empty() || driver.dispensable_calls.contains(&call),
            "the failure went unnoticed"
        ),
    }
    Ok(true)
}

fn a_forked_child_is_told_why(rig: &Rig) -> Result<()> {
    let (device, mut status) = (rig.device()?, 0);
    // Every plugin stages a copy of this size, and the first leaves a pinned chunk for the next.
    let words = pattern(16 << 10);
    let buffer = Buffer::new(&device, words.len(), MemoryKind::Device)?;
    let mut queue = device.create_queue()?;
    queue.write(buffer.address, &words)?;
    let mut offload = || {
        refusal(device.create_queue(), &["forked child"])?;
        // SAFETY: both ranges outlive the queue.
        let copy =
            unsafe { queue.copy_to_device(buffer.address, HostAddr::of(&*words), buffer.bytes) };
        refusal(copy, &["forked child"])
    };
    // SAFETY: this process has one thread, and the child leaves without running any exit handler.
    unsafe {
        match libc::fork() {
            0 => libc::_exit(offload().is_err().into()),
            child => ensure!(libc::waitpid(child, &raw mut status, 0) == child),
        }
    }
    same(&[status], &[0])
}
