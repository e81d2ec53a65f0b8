//! The entry points of older compilers. Their `nowait` forms block, as in LLVM, and have further
//! parameters for dependences that libomp has already honoured.

use std::cell::Cell;
use std::ffi::{c_char, c_int, c_void};
use std::ptr;

use ferry_runtime::ConstructKind;
use ferry_runtime::abi::launch::{KernelArguments, LaunchFlags};
use ferry_runtime::abi::map_type::MapType;
use ferry_runtime::abi::source::Ident;

use crate::compiler::{self, Clauses, NO_TEAMS};
use crate::directive::{Directive, NO_IDENT};
use crate::{data, launch};

thread_local! {
    /// For this thread's next launch.
    static TRIP_COUNT: Cell<u64> = const { Cell::new(0) };
}

#[unsafe(no_mangle)]
extern "C" fn __kmpc_push_target_tripcount(_device: i64, trip_count: u64) {
    TRIP_COUNT.set(trip_count);
}

#[unsafe(no_mangle)]
extern "C" fn __kmpc_push_target_tripcount_mapper(_: *const Ident, _device: i64, trip_count: u64) {
    TRIP_COUNT.set(trip_count);
}

unsafe fn target(
    ident: *const Ident,
    device: i64,
    key: *const c_void,
    clauses: Clauses,
    [teams, threads]: [i32; 2],
) -> c_int {
    let Clauses { count, bases, begins, sizes, types, names, mappers } = clauses;
    let arguments = KernelArguments {
        version: 1,
        count: count as u32,
        bases,
        begins,
        sizes,
        types,
        names,
        mappers,
        trip_count: TRIP_COUNT.take(),
        flags: LaunchFlags::empty(),
        teams: [0; 3],
        threads: [0; 3],
        dynamic_shared_bytes: 0,
    };
    // SAFETY: the arguments are the compiler's.
    unsafe { launch::__tgt_target_kernel(ident, device, teams, threads, key, &arguments) }
}

macro_rules! launch_exports {
    ($($plain:ident $with_mappers:ident ($($clause:ident),*) $grid:expr;)*) => {$(
        #[unsafe(no_mangle)]
        unsafe extern "C" fn $plain(
            device: i64,
            key: *const c_void,
            count: i32,
            bases: *mut *mut c_void,
            begins: *const *mut c_void,
            sizes: *const i64,
            types: *const MapType,
            $($clause: i32,)*
        ) -> c_int {
            let (names, mappers) = (ptr::null(), ptr::null());
            // SAFETY: the same contract.
            unsafe {
                $with_mappers(NO_IDENT, device, key, count, bases, begins, sizes, types, names, mappers, $($clause),*)
            }
        }

        #[unsafe(no_mangle)]
        unsafe extern "C" fn $with_mappers(
            ident: *const Ident,
            device: i64,
            key: *const c_void,
            count: i32,
            bases: *mut *mut c_void,
            begins: *const *mut c_void,
            sizes: *const i64,
            types: *const MapType,
            names: *const *const c_char,
            mappers: *const *const c_void,
            $($clause: i32,)*
        ) -> c_int {
            let count = compiler::count(count);
            let clauses = Clauses { count, bases, begins, sizes, types, names, mappers };
            // SAFETY: the arguments are the compiler's.
            unsafe { target(ident, device, key, clauses, $grid) }
        }
    )*};
}

launch_exports! {
    __tgt_target __tgt_target_mapper () [NO_TEAMS, 0];
    __tgt_target_nowait __tgt_target_nowait_mapper () [NO_TEAMS, 0];
    __tgt_target_teams __tgt_target_teams_mapper (teams, threads) [teams, threads];
    __tgt_target_teams_nowait __tgt_target_teams_nowait_mapper (teams, threads) [teams, threads];
}

macro_rules! data_exports {
    ($($kind:ident: $($name:ident)*;)*) => {$($(
        #[unsafe(no_mangle)]
        unsafe extern "C" fn $name(
            device: i64,
            count: i32,
            bases: *mut *mut c_void,
            begins: *const *mut c_void,
            sizes: *const i64,
            types: *const MapType,
        ) {
            let directive = Directive { kind: ConstructKind::$kind, ident: NO_IDENT, device, nowait: false };
            let (count, names, mappers) = (compiler::count(count), ptr::null(), ptr::null());
            // SAFETY: the arguments are the compiler's.
            unsafe { data::carry_out(directive, Clauses { count, bases, begins, sizes, types, names, mappers }) }
        }
    )*)*};
}

data_exports! {
    EnterData: __tgt_target_data_begin __tgt_target_data_begin_nowait;
    ExitData: __tgt_target_data_end __tgt_target_data_end_nowait;
    Update: __tgt_target_data_update __tgt_target_data_update_nowait;
}
