//! A kernel of a loaded code object, and the packet that starts it.

use ferry_plugin::{DeviceAddr, Error, KernelLimits, Launch, Result};
use ferry_plugin_common::clamp_defaults;

use crate::api::*;
use crate::arguments::{self, Layout};
use crate::code_object::KernelMetadata;

pub struct Function {
    descriptor: DeviceAddr,
    pub layout: Layout,
    shared_bytes: u32,
    stack_bytes: u32,
}

impl Function {
    /// `dynamic_stack_bytes` are for a kernel whose need the compiler could not work out.
    pub fn new(kernel: &KernelMetadata, descriptor: DeviceAddr, dynamic_stack_bytes: u32) -> Self {
        let least = if kernel.has_dynamic_stack { dynamic_stack_bytes } else { 0 };
        Self {
            descriptor,
            layout: Layout::of(kernel),
            shared_bytes: kernel.shared_bytes,
            stack_bytes: kernel.stack_bytes.max(least),
        }
    }

    /// The packet for `launch`, still without its header, arguments and signal.
    pub fn packet(&self, launch: &Launch<'_>) -> Result<hsa_kernel_dispatch_packet_t> {
        let (teams, threads) = (launch.grid.teams, launch.grid.threads);
        let extent = |axis: usize| {
            teams[axis].checked_mul(threads[axis]).ok_or_else(|| {
                Error::Unsupported(format!(
                    "{} teams of {} threads are more than an AMD GPU has along one axis\n\
                     help: ask for fewer than 2^32 threads",
                    teams[axis], threads[axis]
                ))
            })
        };
        Ok(hsa_kernel_dispatch_packet_t {
            setup: arguments::dimensions(launch.grid)
                << HSA_KERNEL_DISPATCH_PACKET_SETUP_DIMENSIONS,
            workgroup_size_x: threads[0] as u16,
            workgroup_size_y: threads[1] as u16,
            workgroup_size_z: threads[2] as u16,
            grid_size_x: extent(0)?,
            grid_size_y: extent(1)?,
            grid_size_z: extent(2)?,
            private_segment_size: self.stack_bytes,
            group_segment_size: self.shared_bytes + launch.dynamic_shared_bytes,
            kernel_object: self.descriptor.0,
            ..Default::default()
        })
    }
}

/// What `kernel` leaves of the limits of its `card`.
pub fn limits(kernel: &KernelMetadata, card: KernelLimits) -> Result<KernelLimits> {
    let spare_shared_bytes = card.max_dynamic_shared_bytes.checked_sub(kernel.shared_bytes);
    let max_threads = kernel.max_threads.min(card.max_threads);
    Ok(clamp_defaults(KernelLimits {
        warp_size: kernel.wave_size,
        max_threads,
        // A packet counts the threads of a grid in 32 bits.
        max_teams: u32::MAX / max_threads,
        max_dynamic_shared_bytes: spare_shared_bytes.ok_or_else(|| {
            Error::Image(format!(
                "kernel `{}` needs {} bytes of shared memory, and this GPU has {}\n\
                     help: make the variables that its teams share smaller",
                kernel.name, kernel.shared_bytes, card.max_dynamic_shared_bytes
            ))
        })?,
        ..card
    }))
}
