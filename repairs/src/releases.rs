//! What differs between the releases of clang by design, and not by a fault.
//!
//! A compiler's own name tells its release while a program is built. Once that runs, only the shape of
//! what it passes does, so the lookups here go by that.

use ferry_llvm::Module;
use ferry_llvm::ir::{Builder, Instruction, Opcode, Value};
pub use ferry_toolchain::llvm::{RELEASES_IN_WORDS, check_host_runtime};

/// How one release of clang speaks to the two runtimes.
#[derive(Debug)]
pub struct Interface {
    /// Its major version.
    pub release: u32,
    /// The objects of releases with the same number here can be linked into one image.
    pub generation: u32,
    /// The version of its kernel arguments.
    pub arguments_version: u32,
    /// The size of the constant beside each kernel.
    pub kernel_environment_bytes: usize,
    /// The layout of a launch's environment.
    pub launch_environment: LaunchLayout,
    /// Whether a kernel's implicit parameter comes after the others, and a kernel for a CPU takes them all
    /// through one array of pointers.
    pub implicit_parameter_is_last: bool,
    /// The function that runs a parallel region.
    pub parallel: &'static str,
    /// The function that reduces across teams.
    pub teams_reduction: TeamsReduction,
}

/// The two structures of [`ferry_abi::environment`] that a kernel's implicit parameter can point at.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum LaunchLayout {
    /// `LaunchEnvironment`.
    Counters,
    /// `WideLaunchEnvironment`.
    Wide,
}

/// A function that reduces across teams.
#[derive(Clone, Copy, Debug)]
pub struct TeamsReduction {
    /// Its symbol.
    pub name: &'static str,
    /// The place of the list of variables among its arguments. The shuffling function comes next.
    pub list: usize,
}

const CLANG_22: Interface = Interface {
    release: 22,
    generation: 1,
    arguments_version: 3,
    kernel_environment_bytes: 48,
    launch_environment: LaunchLayout::Counters,
    implicit_parameter_is_last: false,
    parallel: "__kmpc_parallel_60",
    teams_reduction: TeamsReduction { name: "__kmpc_nvptx_teams_reduce_nowait_v2", list: 4 },
};

/// From the oldest to the newest.
pub const INTERFACES: [Interface; 3] = [
    Interface { release: 21, parallel: "__kmpc_parallel_51", ..CLANG_22 },
    CLANG_22,
    Interface {
        release: 23,
        generation: 2,
        arguments_version: 5,
        kernel_environment_bytes: 40,
        launch_environment: LaunchLayout::Wide,
        implicit_parameter_is_last: true,
        teams_reduction: TeamsReduction { name: "__kmpc_gpu_xteam_reduce_nowait", list: 1 },
        ..CLANG_22
    },
];

impl Interface {
    /// That of `release`, if Ferry knows it.
    pub fn of_release(release: u32) -> Option<&'static Self> {
        INTERFACES.iter().find(|it| it.release == release)
    }

    /// One whose kernel arguments have this version, or are the next that were released after it.
    #[inline]
    pub fn of_arguments(version: u32) -> Option<&'static Self> {
        INTERFACES.iter().find(|it| it.arguments_version >= version)
    }

    /// One whose kernels' environments have this size.
    pub fn of_kernel_environment(bytes: usize) -> Option<&'static Self> {
        INTERFACES.iter().find(|it| it.kernel_environment_bytes == bytes)
    }
}

/// Whether `instruction` runs a parallel region. The arguments that all releases have are in the same places.
pub(crate) fn is_parallel(instruction: Instruction<'_>) -> bool {
    let name = instruction.callee().map(|it| it.name());
    INTERFACES.iter().any(|it| Some(it.parallel) == name.as_deref())
}

/// Every such call in one source's code.
pub(crate) fn parallel_calls<'m>(module: &'m Module<'m>) -> Vec<Instruction<'m>> {
    let calls = INTERFACES.iter().map(|it| module.calls_of(it.parallel));
    calls.into_iter().find(|it| !it.is_empty()).unwrap_or_default()
}

/// The place of the list of variables, if `instruction` reduces across teams.
pub(crate) fn teams_list(instruction: Instruction<'_>) -> Option<usize> {
    let name = instruction.callee()?.name();
    INTERFACES.iter().map(|it| it.teams_reduction).find(|it| it.name == name).map(|it| it.list)
}

/// Gives each local on an AMD GPU at most one generic address, through which all loads and stores go.
/// The repairs count on that, and clang 23 casts some locals only where it has to.
pub(crate) fn cast_locals_once(module: &Module<'_>) {
    for local in module.instructions().into_iter().filter(|it| it.is(Opcode::ALLOCA)) {
        let users = Vec::from_iter(local.users().into_iter().filter_map(Value::as_instruction));
        let casts = Vec::from_iter(users.iter().filter(|it| it.is(Opcode::ADDRSPACE_CAST)));
        let address = |it: &Instruction<'_>| {
            [Opcode::LOAD, Opcode::STORE].iter().position(|&kind| it.is(kind))
        };
        let accesses = users.iter().filter_map(|it| Some((it, address(it)?)));
        let accesses =
            Vec::from_iter(accesses.filter(|(it, at)| it.operands()[*at] == local.value()));
        let Some(first) = casts.first().filter(|_| casts.len() + accesses.len() > 1) else {
            continue;
        };
        let generic = Builder::after(module, local).resize(local.value(), first.ty());
        accesses.into_iter().for_each(|(access, at)| access.set_operand(at, generic));
        casts.into_iter().for_each(|it| it.replace_with(generic));
    }
}

/// Makes clang 21's regions call the function that a newer optimiser knows.
pub fn upgrade(module: &Module<'_>) {
    for call in module.calls_of(INTERFACES[0].parallel) {
        let (b, is_strict) = (Builder::before(module, call), module.integer_type(32).zero());
        let arguments = [call.arguments(), vec![is_strict]].concat();
        crate::clang::regions::call_runtime(&b, CLANG_22.parallel, call.ty(), &arguments);
        call.erase();
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn each_release_has_its_interface() {
        let mut releases = ferry_toolchain::llvm::RELEASES;
        releases.sort_unstable();
        assert_eq!(releases, super::INTERFACES.map(|it| it.release));
    }
}
