//! The `omp_` routines that only ask.

use ferry_abi::extension::marks::Mark;

use core::{ptr, slice};

use ferry_abi::environment::IndirectCall;

use super::environment::device;
use super::status::Status;
use super::team::Width;
use super::{Location, Opaque, mode};
use crate::arch;
use crate::portable::schedule::Member;

/// `omp_invalid_device`.
const INVALID_DEVICE: i32 = -2;

fn level() -> u32 {
    Status::current().level()
}

/// This thread's ancestor at `level`. Only the outermost region has more than one thread.
fn ancestor(level: u32) -> Member {
    if level == 1 { Width::outermost().member() } else { Member::ALONE }
}

fn ancestor_number(wanted: i32, number: impl Fn(Member) -> u32) -> i32 {
    let wanted = u32::try_from(wanted).ok().filter(|&wanted| wanted <= level());
    wanted.map_or(-1, |wanted| number(ancestor(wanted)).cast_signed())
}

fn active_levels() -> u32 {
    (level() > 0 && ancestor(1).size > 1).into()
}

forward! {
    fn omp_get_thread_num() -> u32 = {
        super::nesting::mark_in_tasks(Mark::TaskIsSerial);
        ancestor(level()).rank
    };
    fn omp_get_num_threads() -> u32 = ancestor(level()).size;
    fn omp_get_ancestor_thread_num(level: i32) -> i32 = ancestor_number(level, |it| it.rank);
    fn omp_get_team_size(level: i32) -> i32 = ancestor_number(level, |it| it.size);
    fn omp_get_level() -> u32 = level();
    fn __kmpc_parallel_level(_: Location, _: i32) -> u16 = level() as u16;
    fn omp_get_active_level() -> u32 = active_levels();
    fn omp_in_parallel() -> u32 = active_levels();
    fn omp_get_supported_active_levels() -> u32 = 1;
    fn omp_get_nested() -> i32 = 0;
    fn omp_get_dynamic() -> i32 = 0;
    fn omp_get_thread_limit() -> u32 = mode::thread_limit();
    fn omp_get_num_procs() -> u32 = arch::block_size();

    fn omp_get_team_num() -> u32 = arch::block();
    fn omp_get_num_teams() -> u32 = arch::grid_size();

    fn omp_in_final() -> i32 = Status::current().has(Status::FINAL).into();
    fn omp_in_explicit_task() -> i32 = Status::current().has(Status::EXPLICIT).into();
    fn omp_get_max_task_priority() -> i32 = 0;

    /// A GPU has no places.
    fn omp_get_proc_bind() -> i32 = 0;
    fn omp_get_num_places() -> i32 = 0;
    fn omp_get_place_num() -> i32 = -1;
    fn omp_get_place_num_procs(_place: i32) -> i32 = 0;
    fn omp_get_place_proc_ids(_place: i32, _ids: Opaque) = ();
    fn omp_get_partition_num_places() -> i32 = 0;
    fn omp_get_partition_place_nums(_places: Opaque) = ();

    fn omp_is_initial_device() -> i32 = 0;
    fn omp_get_num_devices() -> u32 = device().device_count;
    fn omp_get_initial_device() -> u32 = device().device_count;
    fn omp_get_device_num() -> u32 = device().device_number;
    fn omp_get_default_device() -> u32 = device().device_number;

    /// Only the host knows the devices' identifiers.
    fn omp_get_uid_from_device(_device: i32) -> Opaque = ptr::null_mut();
    fn omp_get_device_from_uid(_uid: Opaque) -> i32 = INVALID_DEVICE;

    fn omp_get_wtime() -> f64 = arch::ticks() as f64 / device().clock_hz as f64;
    fn omp_get_wtick() -> f64 = 1.0 / device().clock_hz as f64;
}

// The names that Fortran gives these if it declares them `external`, rather than use `omp_lib`.
forward! {
    fn omp_get_thread_num_() -> u32 = omp_get_thread_num();
    fn omp_get_num_threads_() -> u32 = omp_get_num_threads();
    fn omp_get_team_num_() -> u32 = omp_get_team_num();
    fn omp_get_num_teams_() -> u32 = omp_get_num_teams();
    fn omp_is_initial_device_() -> i32 = omp_is_initial_device();
    fn omp_get_wtime_() -> f64 = omp_get_wtime();
}

/// The device's version of a `declare target indirect` function. Any other pointer is left as it is.
#[unsafe(no_mangle)]
extern "C" fn __llvm_omp_indirect_call_lookup(function: Opaque) -> Opaque {
    trace!();
    let (table, count) =
        (device().indirect_calls as *const IndirectCall, device().indirect_call_count);
    if table.is_null() {
        return function;
    }
    // SAFETY: the host made a table of that length, which lasts as long as the image.
    let table = unsafe { slice::from_raw_parts(table, count as usize) };
    let found = table.binary_search_by_key(&(function.addr() as u64), |entry| entry.host);
    found.ok().and_then(|at| table.get(at)).map_or(function, |entry| entry.device as Opaque)
}
