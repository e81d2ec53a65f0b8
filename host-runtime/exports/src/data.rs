//! The data directives.

use std::ffi::{c_char, c_void};

use ferry_runtime::abi::map_type::MapType;
use ferry_runtime::abi::source::Ident;
use ferry_runtime::mapping::{Item, Role};
use ferry_runtime::plugin::HostAddr;
use ferry_runtime::{Construct, ConstructKind, Result};

use crate::compiler::{self, Clauses};
use crate::constants;
use crate::directive::Directive;

/// Carries out `target enter data`, `exit data` or `update`.
///
/// # Safety
/// The directive and its clauses are as a compiler emits them.
#[inline]
pub unsafe fn carry_out(directive: Directive, clauses: Clauses) {
    // SAFETY: the same contract, under which the program keeps the items' memory valid.
    unsafe {
        directive.carry_out(|construct| {
            clauses.read_into(construct.items())?;
            compiler::complete_labels(construct, HostAddr::NULL);
            constants::spare(construct.items());
            match directive.kind {
                ConstructKind::EnterData => enter(construct, clauses),
                ConstructKind::ExitData => construct.exit(),
                _ => update(construct, clauses),
            }
        });
    }
}

#[inline]
unsafe fn enter(construct: &mut Construct, clauses: Clauses) -> Result<()> {
    // SAFETY: as `carry_out`.
    unsafe { construct.enter()? };
    let mut position = 0;
    for index in 0..construct.items().len() {
        let item = &construct.items()[index];
        if item.role == Role::Component {
            continue;
        }
        if item.kind.contains(MapType::RETURN_PARAMETER) {
            // SAFETY: the array of bases is writable, and has an element for each such item.
            unsafe {
                *clauses.bases.add(position) = construct.device_base(index).on_host().as_ptr()
            };
        }
        position += 1;
    }
    Ok(())
}

#[inline]
unsafe fn update(construct: &mut Construct, clauses: Clauses) -> Result<()> {
    let mut position = 0;
    for index in 0..construct.items().len() {
        let item = construct.items()[index];
        if item.kind.contains(MapType::NON_CONTIGUOUS) {
            // SAFETY: as `carry_out`.
            for range in unsafe { clauses.section(position)? }.runs() {
                let kind = item.kind - MapType::NON_CONTIGUOUS;
                // SAFETY: each run is part of the item.
                unsafe { construct.update(&Item { range, kind, ..item })? };
            }
        } else {
            // SAFETY: as `carry_out`.
            unsafe { construct.update(&item)? };
        }
        position += usize::from(item.role != Role::Component);
    }
    Ok(())
}

/// The `nowait` forms have further parameters, for dependences that libomp has already honoured.
macro_rules! data_exports {
    ($($name:ident: $kind:ident, nowait = $nowait:literal;)*) => {$(
        #[unsafe(no_mangle)]
        unsafe extern "C" fn $name(
            ident: *const Ident,
            device: i64,
            count: i32,
            bases: *mut *mut c_void,
            begins: *const *mut c_void,
            sizes: *const i64,
            types: *const MapType,
            names: *const *const c_char,
            mappers: *const *const c_void,
        ) {
            let directive = Directive { kind: ConstructKind::$kind, ident, device, nowait: $nowait };
            let count = compiler::count(count);
            // SAFETY: the arguments are the compiler's.
            unsafe { carry_out(directive, Clauses { count, bases, begins, sizes, types, names, mappers }) }
        }
    )*};
}

data_exports! {
    __tgt_target_data_begin_mapper: EnterData, nowait = false;
    __tgt_target_data_begin_nowait_mapper: EnterData, nowait = true;
    __tgt_target_data_end_mapper: ExitData, nowait = false;
    __tgt_target_data_end_nowait_mapper: ExitData, nowait = true;
    __tgt_target_data_update_mapper: Update, nowait = false;
    __tgt_target_data_update_nowait_mapper: Update, nowait = true;
}
