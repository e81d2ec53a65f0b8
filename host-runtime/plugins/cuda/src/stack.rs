//! Room for kernels whose stack has no bound that NVIDIA's tools can work out.
//!
//! The driver gives each kernel the stack that it needs, but one with recursion only 1 KiB. Nested
//! parallel regions count as recursion, since the runtime calls each through a pointer.

use std::collections::{HashMap, HashSet};

use ferry_plugin::Result;
use memchr::memmem;

use crate::api::*;
use crate::context::Context;

/// Every thread that the card can hold gets this much, which takes 1 to 2% of its memory.
const UNBOUNDED_STACK_BYTES: usize = 4 << 10;

/// Raises the limit if `image`, of any kind, needs that and the card has the memory.
pub fn make_room(context: &Context, image: &[u8]) -> Result<()> {
    if !cubin_is_unbounded(image) && !ptx_is_unbounded(image) {
        return Ok(());
    }
    let limit = CUlimit::CU_LIMIT_STACK_SIZE;
    // SAFETY: `out` is writable.
    if context.get(|cuda, out| unsafe { cuda.cuCtxGetLimit(out, limit) })? < UNBOUNDED_STACK_BYTES {
        // SAFETY: the driver checks the value.
        let raise = |cuda: &Api| unsafe { cuda.cuCtxSetLimit(limit, UNBOUNDED_STACK_BYTES) };
        context.attempt(&[CUDA_ERROR_OUT_OF_MEMORY], raise)?;
    }
    Ok(())
}

/// Looks for the attribute that `cuobjdump` calls `EIATTR_MIN_STACK_SIZE`: this tag, a symbol, and
/// a size of all ones.
fn cubin_is_unbounded(image: &[u8]) -> bool {
    let mut places = memmem::find_iter(image, b"\x04\x12\x08\x00");
    places.any(|at| image.get(at + 8..at + 12) == Some(&[0xff; 4]))
}

/// Whether functions name each other in a circle, or any but a kernel calls through a pointer.
fn ptx_is_unbounded(image: &[u8]) -> bool {
    let Some(start) = memmem::find(image, b".version ") else { return false };
    let text = String::from_utf8_lossy(&image[start..]);
    let mut functions: HashMap<_, HashSet<_>> = HashMap::new();
    for (header, body) in text.split("\n}").filter_map(|piece| piece.rsplit_once("\n{")) {
        let words: HashSet<_> = words(body).collect();
        let name = function_name(header);
        if words.contains("alloca") || name.is_some() && words.contains("callprototype") {
            return true;
        }
        functions.extend(name.zip(Some(words)));
    }
    loop {
        let is_leaf = |words: &HashSet<_>| !words.iter().any(|word| functions.contains_key(word));
        let leaves = functions.iter().filter(|(_, words)| is_leaf(words));
        let leaves: HashSet<_> = leaves.map(|(name, _)| *name).collect();
        if leaves.is_empty() {
            return !functions.is_empty();
        }
        functions.retain(|name, _| !leaves.contains(name));
    }
}

/// The name of what `header` ends in declaring, unless that is a kernel.
fn function_name(header: &str) -> Option<&str> {
    let (_, rest) = header.rsplit_once(".func").filter(|(_, rest)| !rest.contains(".entry"))?;
    let after_result = rest.trim_start().strip_prefix('(').and_then(|rest| rest.split_once(')'));
    words(after_result.map_or(rest, |(_, rest)| rest)).next()
}

fn words(text: &str) -> impl Iterator<Item = &str> {
    let code = text.lines().map(|line| line.split_once("//").map_or(line, |(code, _)| code));
    let words =
        code.flat_map(|line| line.split(|c: char| !c.is_alphanumeric() && !"_$".contains(c)));
    words.filter(|word| !word.is_empty())
}
