//! Kernels, and what it takes to start one.

/// A plugin's own name for a kernel. It is valid while the [`Module`](crate::Module) lives.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct KernelHandle(pub usize);

/// A kernel of a loaded image.
#[derive(Clone, Copy, Debug)]
pub struct Kernel {
    /// What to launch.
    pub handle: KernelHandle,
    /// The grids it can run on.
    pub limits: KernelLimits,
}

/// The grids that a device can give one kernel. They are per kernel because registers limit the
/// team size, and because the virtual GPU takes its warp size from the image.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct KernelLimits {
    /// Threads that run in lock step.
    pub warp_size: u32,
    /// Threads per team when the program does not say.
    pub default_threads: u32,
    /// Fewest threads per team to choose when a short loop is spread over more teams.
    pub min_default_threads: u32,
    /// Most threads per team.
    pub max_threads: u32,
    /// Most teams to choose when the program does not say.
    pub default_teams: u32,
    /// Most iterations of a loop to give each thread, even if that takes more teams than the default.
    pub max_iterations_per_thread: Option<u32>,
    /// Most teams.
    pub max_teams: u32,
    /// Most bytes of dynamic shared memory, beside the kernel's static shared memory.
    pub max_dynamic_shared_bytes: u32,
}

/// Teams and threads of a launch, each as x, y, z. No extent is zero.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Grid {
    /// Teams, also known as blocks or work-groups.
    pub teams: [u32; 3],
    /// Threads in each team.
    pub threads: [u32; 3],
}

impl Grid {
    /// A grid that extends along x only.
    pub const fn linear(teams: u32, threads: u32) -> Self {
        Self { teams: [teams, 1, 1], threads: [threads, 1, 1] }
    }
}

/// Tells a launch from all others of the process. A tool uses it to match what a device says about a
/// kernel with what the host runtime said about it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct LaunchId(pub u64);

impl LaunchId {
    /// Stands for any launch that tools were not told of, such as one that runs constructors.
    pub const INTERNAL: Self = Self(0);
}

/// One launch, already checked against the kernel's [`KernelLimits`].
#[derive(Clone, Copy, Debug)]
pub struct Launch<'a> {
    /// Which launch this is.
    pub id: LaunchId,
    /// The kernel.
    pub kernel: KernelHandle,
    /// Its grid.
    pub grid: Grid,
    /// Bytes of dynamic shared memory per team.
    pub dynamic_shared_bytes: u32,
    /// The parameters laid out as a C structure, in a buffer of any alignment. For an OpenMP kernel
    /// each is 8 bytes, and a bare kernel may take fewer bytes than are given.
    pub arguments: &'a [u8],
}
