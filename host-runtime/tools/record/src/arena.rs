//! What recording and replay must agree on about the arena.

use std::path::Path;

use ferry_runtime::plugin::DeviceAddr;
use ferry_runtime::{Device, InfoFlags, log_info};

/// An arena gets its memory in steps of this size.
const COMMIT_BYTES: usize = 8 << 20;

/// How much of an arena has memory when `used` bytes of it are in use. Replay follows the same
/// rule as recording, so that a stray access faults in both or in neither.
pub fn backed_bytes(used: usize, arena_bytes: usize) -> usize {
    used.next_multiple_of(COMMIT_BYTES).min(arena_bytes)
}

/// Logs LLVM's line for the start of `what`, which is `Record` or `Replay`.
pub fn announce(what: &str, device: &Device, base: DeviceAddr, bytes: usize, directory: &Path) {
    let line = format_args!(
        "{what} initialized with starting address {:#x}, memory size {bytes} bytes, and output \
         directory in {}",
        base.0,
        directory.display()
    );
    log_info(InfoFlags::KERNELS, device.number(), line);
}
