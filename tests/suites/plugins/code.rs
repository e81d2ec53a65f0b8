//! The contract for images, kernels and faults.

use std::ffi::CStr;
use std::fs;

use anyhow::{Context, Result, ensure};
use ferry_plugin::{DeviceAddr, Error, Grid, Image, MemoryKind, Module};

use crate::rig::{Buffer, QueueExt, Rig, pattern, refusal, same};
use crate::{Check, checks, images};

pub const CHECKS: &[Check] = checks![
    kernels_run_in_order,
    each_load_has_its_own_variables,
    foreign_and_damaged_images_are_refused,
    an_image_may_lie_anywhere,
    parents_may_be_dropped_first,
];

pub const GPU_CHECKS: &[Check] = checks![
    grids_have_three_dimensions,
    all_shared_memory_can_be_had,
    constructors_and_destructors_run_by_priority,
    a_trap_is_blamed_on_its_kernel,
    a_bad_address_is_blamed_on_its_kernel,
];

fn variable(module: &dyn Module, name: &CStr) -> Result<DeviceAddr> {
    let global = module.global(name)?.context("the variable is missing")?;
    ensure!(global.bytes == 8);
    Ok(global.address)
}

pub fn kernels_run_in_order(rig: &Rig) -> Result<()> {
    let device = rig.device()?;
    let module = rig.load(&device)?;
    ensure!(module.kernel(c"absent")?.is_none() && module.global(c"absent")?.is_none());
    let limits = module.kernel(c"add")?.context("the kernel is missing")?.limits;
    ensure!((1..=limits.max_threads).contains(&limits.default_threads), "{limits:?}");
    ensure!((1..=limits.max_teams).contains(&limits.default_teams), "{limits:?}");

    let words = pattern(1000);
    let buffer = Buffer::new(&device, words.len(), MemoryKind::Device)?;
    let mut queue = device.create_queue()?;
    queue.write(buffer.address, &words)?;
    queue.start(&*module, c"add", &[buffer.address.0, 1000, 5])?;
    // A bare kernel may be given more than it takes.
    queue.start(&*module, c"add", &[buffer.address.0, 1000, 1 << 40, 0])?;
    let expected = Vec::from_iter(words.iter().map(|word| word.wrapping_add(5 + (1 << 40))));
    same(&queue.read(buffer.address, words.len())?, &expected)
}

fn each_load_has_its_own_variables(rig: &Rig) -> Result<()> {
    let device = rig.device()?;
    let (first, second) = (rig.load(&device)?, rig.load(&device)?);
    let mut queue = device.create_queue()?;
    queue.write(variable(&*first, c"total")?, &[50])?;
    for (module, expected) in [(&first, 100), (&second, 14)] {
        queue.start(&**module, c"double_total", &[])?;
        same(&queue.read(variable(&**module, c"total")?, 1)?, &[expected])?;
    }
    Ok(())
}

fn foreign_and_damaged_images_are_refused(rig: &Rig) -> Result<()> {
    let (plugin, device, own) = (rig.discover()?, rig.device()?, rig.image()?);
    let own = Image::identify(&own)?;
    plugin.accepts(0, &own)?;
    let foreign = fs::read(if rig.subject.is_gpu { images::host() } else { images::nvptx() }?)?;
    let foreign = Image::identify(&foreign)?;
    let cut_short = Image { bytes: &own.bytes[..own.bytes.len() / 2], ..own };
    for refused in [plugin.accepts(0, &foreign), device.load(&cut_short).map(drop)] {
        let error = refusal(refused, &[])?;
        ensure!(matches!(error, Error::Image(_)), "{error}");
    }
    rig.load(&device).map(drop)
}

fn an_image_may_lie_anywhere(rig: &Rig) -> Result<()> {
    let shifted = [&[0], &*rig.image()?].concat();
    let image = Image::identify(&shifted[1..])?;
    rig.discover()?.accepts(0, &image)?;
    variable(&*rig.device()?.load(&image)?, c"total").map(drop)
}

fn parents_may_be_dropped_first(rig: &Rig) -> Result<()> {
    let device = rig.device()?;
    let (module, mut queue) = (rig.load(&device)?, device.create_queue()?);
    drop(device);
    queue.start(&*module, c"double_total", &[])?;
    let event = queue.record()?;
    same(&queue.read(variable(&*module, c"total")?, 1)?, &[14])?;
    drop((module, queue));
    Ok(event.time().map(drop)?)
}

fn grids_have_three_dimensions(rig: &Rig) -> Result<()> {
    let device = rig.device()?;
    let (module, buffer) = (rig.load(&device)?, Buffer::new(&device, 7, MemoryKind::Device)?);
    let mut queue = device.create_queue()?;
    queue.write(buffer.address, &[0; 7])?;
    let grid = Grid { teams: [2, 3, 4], threads: [7, 6, 5] };
    queue.start_on(&*module, c"measure", grid, 0, &[buffer.address.0])?;
    same(&queue.read(buffer.address, 7)?, &[2, 3, 4, 7, 6, 5, 24 * 210])
}

pub fn all_shared_memory_can_be_had(rig: &Rig) -> Result<()> {
    let device = rig.device()?;
    let module = rig.load(&device)?;
    let limits = module.kernel(c"reverse")?.context("the kernel is missing")?.limits;
    let bytes = limits.max_dynamic_shared_bytes;
    ensure!(bytes >= 32 << 10);
    let mut words = pattern(bytes as usize / 8);
    let buffer = Buffer::new(&device, words.len(), MemoryKind::Device)?;
    let mut queue = device.create_queue()?;
    queue.write(buffer.address, &words)?;
    let arguments = [buffer.address.0, words.len() as u64];
    queue.start_on(&*module, c"reverse", Grid::linear(1, limits.max_threads), bytes, &arguments)?;
    words.reverse();
    same(&queue.read(buffer.address, words.len())?, &words)
}

pub fn constructors_and_destructors_run_by_priority(rig: &Rig) -> Result<()> {
    let device = rig.device()?;
    run_both_lists(&*device, &*rig.load(&device)?)
}

pub fn run_both_lists(device: &dyn ferry_plugin::Device, module: &dyn Module) -> Result<()> {
    let (mut queue, history) = (device.create_queue()?, variable(module, c"history")?);
    same(&queue.read(history, 1)?, &[9])?;
    module.run_constructors()?;
    same(&queue.read(history, 1)?, &[9234])?;
    module.run_destructors()?;
    same(&queue.read(history, 1)?, &[923456])
}

fn a_trap_is_blamed_on_its_kernel(rig: &Rig) -> Result<()> {
    check_blame(rig, c"trap", &[])
}

fn a_bad_address_is_blamed_on_its_kernel(rig: &Rig) -> Result<()> {
    check_blame(rig, c"add", &[8, 1, 1])
}

/// Only the kernel's own queue reports a fault. Another either goes on, or names that kernel.
fn check_blame(rig: &Rig, kernel: &CStr, arguments: &[u64]) -> Result<()> {
    rig.allow_leaks();
    let device = rig.device()?;
    let (module, pinned) = (rig.load(&device)?, Buffer::new(&device, 1, MemoryKind::Host)?);
    let (mut queue, mut bystander) = (device.create_queue()?, device.create_queue()?);
    bystander.write(pinned.address, &[6])?;
    let ran = queue.start(&*module, kernel, arguments).and_then(|()| queue.read(pinned.address, 1));
    let error = refusal(ran, &[])?;
    ensure!(matches!(error, Error::Fault(_)), "{error}");
    if let failed @ Err(_) = bystander.read(pinned.address, 1) {
        let error = refusal(failed, &[&format!("`{}`", kernel.to_str()?)])?;
        ensure!(!matches!(error, Error::Fault(_)), "{error}");
    }
    same(&[pinned.peek()], &[6])
}
