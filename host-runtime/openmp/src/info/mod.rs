//! `LIBOMPTARGET_INFO`: the event stream as text, in LLVM's line formats.

mod lines;
mod table;

use std::fmt::Display;
use std::sync::Once;
use std::sync::atomic::{AtomicU32, Ordering};

use ferry_mapping::SourceLocation;
use ferry_settings::{Setting, mask_forms, parse_mask, stderr};

use crate::{Context, Device, Event, Tool, tool};
pub use table::describe_mappings;

bitflags::bitflags! {
    /// What to log.
    #[derive(Clone, Copy, Debug, PartialEq, Eq)]
    pub struct InfoFlags: u32 {
        /// Each construct and its items.
        const ARGUMENTS = 0x1;
        /// Items that were already present.
        const PRESENT = 0x2;
        /// The whole table after each construct.
        const TABLE = 0x4;
        /// Mappings that are made and removed.
        const CHANGES = 0x8;
        /// Launches and their grids.
        const KERNELS = 0x10;
        /// Copies.
        const TRANSFERS = 0x20;
        /// Pointers to nothing that is mapped.
        const UNMAPPED = 0x40;
    }
}

const NAMES: &[(&str, u32)] = &[
    ("arguments", InfoFlags::ARGUMENTS.bits()),
    ("present", InfoFlags::PRESENT.bits()),
    ("table", InfoFlags::TABLE.bits()),
    ("changes", InfoFlags::CHANGES.bits()),
    ("kernels", InfoFlags::KERNELS.bits()),
    ("transfers", InfoFlags::TRANSFERS.bits()),
    ("unmapped", InfoFlags::UNMAPPED.bits()),
];

impl Setting for InfoFlags {
    fn forms() -> String {
        mask_forms(NAMES)
    }

    fn parse(text: &str) -> Option<Self> {
        parse_mask(text, NAMES).map(Self::from_bits_truncate)
    }
}

struct Log(AtomicU32);

static LOG: Log = Log(AtomicU32::new(0));

/// Replaces what `LIBOMPTARGET_INFO` chose, for the whole process.
pub fn set_info_flags(flags: InfoFlags) {
    // The variable is read first, or it would win later.
    attach_from_environment();
    LOG.set(flags);
}

/// Adds a tool's own line about device `number` to the log, if `flags` are being logged.
pub fn log_info(flags: InfoFlags, number: usize, line: impl Display) {
    if LOG.flags().contains(flags) {
        stderr::write(&prefixed(number, [line.to_string()]));
    }
}

pub(crate) fn attach_from_environment() {
    static READ: Once = Once::new();
    READ.call_once(|| {
        if let Some(flags) = ferry_settings::read("LIBOMPTARGET_INFO") {
            LOG.set(flags);
        }
    });
}

impl Log {
    fn set(&'static self, flags: InfoFlags) {
        static ATTACHED: Once = Once::new();
        self.0.store(flags.bits(), Ordering::Relaxed);
        if !flags.is_empty() {
            ATTACHED.call_once(|| tool::attach(self));
        }
    }

    fn flags(&self) -> InfoFlags {
        InfoFlags::from_bits_truncate(self.0.load(Ordering::Relaxed))
    }
}

impl Tool for Log {
    fn on_event(&self, context: &Context, event: &Event<'_>) {
        let flags = self.flags();
        let text = match event {
            Event::ConstructEnd if flags.contains(InfoFlags::TABLE) => {
                let devices = ferry_core::Device::all().map(Device::of);
                devices.map(|device| describe_mappings(device, context.location())).collect()
            }
            Event::DeviceStopped if flags.contains(InfoFlags::TABLE) => {
                describe_mappings(context.device, SourceLocation::RUNTIME)
            }
            _ => lines::describe(flags, context, event),
        };
        stderr::write(&text);
    }
}

/// `lines`, each with the prefix of device `number` and a line end.
fn prefixed(number: usize, lines: impl IntoIterator<Item = String>) -> String {
    lines.into_iter().map(|line| format!("omptarget device {number} info: {line}\n")).collect()
}
