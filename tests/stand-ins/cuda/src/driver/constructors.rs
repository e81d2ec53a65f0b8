//! The kernels that LLVM adds to walk the host's table of constructors or destructors.
//!
//! Bitcode has no such kernels or variables. So each entry's variable holds a token here, and the
//! kernel checks the table of tokens before it lets the twin run its own list.

use std::collections::BTreeMap;
use std::ffi::{CStr, CString};
use std::sync::Arc;
use std::{ptr, slice};

use ferry_plugin::Error;
use ferry_stand_in::{Twin, Work};

use super::*;

/// What the variable `name` starts out with, if it is an entry: its priority, above its own address.
pub fn token(name: &CStr, address: usize) -> Option<u64> {
    let (_, rest) = name.to_str().ok()?.split_once("_array_object_")?;
    Some(rest.rsplit('_').next()?.parse::<u64>().ok()? << 48 | address as u64)
}

/// The work of `kernel`, if it is one of the two. Each of `variables` has an address and a size.
pub fn walk_table(
    kernel: &CStr,
    variables: &BTreeMap<CString, (usize, usize)>,
    twin: &Arc<Twin>,
) -> Outcome<Option<Work>> {
    let Some(phase) = kernel.to_str().ok().and_then(|it| it.strip_prefix("nvptx$device$")) else {
        return Ok(None);
    };
    let named = |part: &str| {
        let prefix = format!("__{phase}_array_{part}");
        variables.iter().filter(move |(name, _)| name.to_bytes().starts_with(prefix.as_bytes()))
    };
    let mut tokens: Vec<_> = named("object_").filter_map(|(name, it)| token(name, it.0)).collect();
    tokens.sort_unstable();
    let bounds = ["start", "end"].map(|part| named(part).next().map(|(_, it)| it.0));
    let [Some(start), Some(end)] = bounds else { return Err(CUDA_ERROR_INVALID_IMAGE.into()) };
    let (twin, constructs) = (Arc::clone(twin), phase == "init");
    Ok(Some(Work::new(move || {
        // SAFETY: both are variables of the module, which outlives the work.
        let [start, end] =
            [start, end].map(|at| unsafe { *ptr::with_exposed_provenance::<usize>(at) });
        let wrong = || Error::Driver("the table does not hold each entry, by priority".into());
        if end.wrapping_sub(start) != size_of_val(&*tokens) {
            return Err(wrong());
        }
        // SAFETY: the real kernel would read as much.
        let table: &[u64] =
            unsafe { slice::from_raw_parts(ptr::with_exposed_provenance(start), tokens.len()) };
        if !table.is_sorted_by_key(|token| token >> 48)
            || !tokens.iter().all(|it| table.contains(it))
        {
            return Err(wrong());
        }
        twin.run_list(constructs)
    })))
}
