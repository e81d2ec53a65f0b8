//! A kernel of a loaded image, and the grids that suit it.

use std::sync::Arc;

use ferry_plugin::{Error, KernelHandle, KernelLimits, Launch, Result};
use ferry_plugin_common::{clamp_defaults, default_grid};

use crate::card::{Card, Vendor};
use crate::events::{self, Subscription};
use crate::library::Library;
use crate::machine::Machine;
use crate::manifest::KernelEntry;
use crate::registers::EntryPoint;

/// Enough to even out teams that take different times.
const TEAMS_PER_CORE: u32 = 4;
/// Programs written for GPUs take it for granted that there are many.
const FEWEST_DEFAULT_TEAMS: u32 = 17;
/// The default team of a kernel that never synchronises. Its threads cost next to nothing, so each
/// takes one iteration of a loop, and together they walk through memory in order.
const LOOPED_THREADS: u32 = 256;

pub struct LoadedKernel {
    pub about: KernelEntry,
    pub entry: EntryPoint,
    pub library: Arc<Library>,
    pub subscription: Arc<Subscription>,
    pub machine: Arc<Machine>,
}

impl LoadedKernel {
    pub fn handle(self: &Arc<Self>) -> KernelHandle {
        KernelHandle(Arc::as_ptr(self) as usize)
    }

    /// # Safety
    /// `handle` came from an image that is still live.
    pub unsafe fn of(handle: KernelHandle) -> Arc<Self> {
        // SAFETY: the handle is the pointer of an `Arc` that the image holds.
        unsafe {
            Arc::increment_strong_count(handle.0 as *const Self);
            Arc::from_raw(handle.0 as *const Self)
        }
    }

    pub fn limits(&self) -> Result<KernelLimits> {
        let (card, about) = (&self.library.manifest.card, &self.about);
        if about.shared_bytes > card.static_shared_bytes() {
            return Err(Error::Image(format!(
                "kernel `{}` has {} bytes of shared variables, but {} allows {}\n\
                 help: make them smaller, or keep them in global memory",
                about.name,
                about.shared_bytes,
                card.name(),
                card.static_shared_bytes()
            )));
        }
        let two_warps = (2 * card.warp_size).min(about.max_threads);
        // A seed means the same run on every machine.
        let settings = self.machine.settings;
        let cores = if settings.seed.is_some() { 1 } else { settings.cores as u32 };
        let limits = KernelLimits {
            warp_size: card.warp_size,
            default_threads: if about.synchronises {
                two_warps
            } else {
                LOOPED_THREADS.min(about.max_threads)
            },
            min_default_threads: two_warps,
            max_threads: about.max_threads,
            // With an odd count, a thread's iterations spread over the cache's sets.
            default_teams: (TEAMS_PER_CORE * cores).max(FEWEST_DEFAULT_TEAMS) | 1,
            max_iterations_per_thread: (!about.synchronises).then_some(1),
            max_teams: card.grid_extents()[0].min(i32::MAX as u32),
            max_dynamic_shared_bytes: (card.shared_bytes() - about.shared_bytes) as u32,
        };
        Ok(if events::uses_card_grids() { with_defaults_of(card, limits) } else { limits })
    }

    /// Refuses a launch for what [`KernelLimits`] cannot express.
    pub fn check(&self, launch: &Launch<'_>) -> Result<()> {
        let (card, about, grid) = (&self.library.manifest.card, &self.about, launch.grid);
        let refuse =
            |what: String| Err(Error::Unsupported(format!("cannot launch a kernel {what}")));
        let extents = [
            ("threads", grid.threads, card.team_extents()),
            ("teams", grid.teams, card.grid_extents()),
        ];
        for (what, wanted, most) in extents {
            if wanted.iter().zip(most).any(|(wanted, most)| !(1..=most).contains(wanted)) {
                return refuse(format!("with {wanted:?} {what}: {} allows {most:?}", card.name()));
            }
        }
        let threads: u32 = grid.threads.iter().product();
        if threads > about.max_threads {
            return refuse(format!("with {threads} threads: it allows {}", about.max_threads));
        }
        if grid.teams.iter().map(|&it| u128::from(it)).product::<u128>() > i64::MAX as u128 {
            return refuse(format!("with {:?} teams: they cannot be counted", grid.teams));
        }
        let shared = about.shared_bytes + u64::from(launch.dynamic_shared_bytes);
        if shared > card.shared_bytes() {
            let (card, most) = (card.name(), card.shared_bytes());
            return refuse(format!("with {shared} bytes of shared memory: {card} has {most}"));
        }
        if launch.arguments.len() < about.argument_bytes {
            let (given, wanted) = (launch.arguments.len(), about.argument_bytes);
            return refuse(format!("with {given} bytes of arguments: it takes {wanted}"));
        }
        Ok(())
    }
}

fn with_defaults_of(card: &Card, limits: KernelLimits) -> KernelLimits {
    let units = card.model().multiprocessors;
    let (default_threads, default_teams) = match card.vendor {
        Vendor::Nvidia => (default_grid::NVIDIA_THREADS, default_grid::NVIDIA_TEAMS),
        Vendor::Amd => (default_grid::AMD_THREADS, units * default_grid::AMD_TEAMS_PER_UNIT),
    };
    clamp_defaults(KernelLimits {
        default_threads,
        default_teams,
        min_default_threads: default_grid::FEWEST_THREADS,
        max_iterations_per_thread: None,
        ..limits
    })
}
