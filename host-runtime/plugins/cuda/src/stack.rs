//! Room for kernels whose stack has no bound that NVIDIA's tools can work out.
//!
//! The driver gives each kernel the stack that it needs, but one with recursion only 1 KiB. Nested
//! parallel regions count as recursion, since the runtime calls each through a pointer.

use std::collections::{HashMap, HashSet};

use ferry_plugin::Result;
use ferry_plugin_common::Calls;
use memchr::memmem;
use object::elf::ELFMAG;
use object::{Object, ObjectSection};

use crate::api::*;
use crate::context::Context;

/// What recursion gets beyond the largest frame. Every thread that the card can hold has a stack,
/// so this takes 1 to 2% of its memory.
const RECURSION_BYTES: usize = 4 << 10;

/// Frames smaller than this are taken to be among those of the recursion.
const FRAME_UNIT_BYTES: usize = 1 << 10;

/// What `cuobjdump` calls `EIATTR_FRAME_SIZE` and `EIATTR_MIN_STACK_SIZE`.
const FRAME_SIZE: u8 = 0x11;
const STACK_SIZE: u8 = 0x12;

/// Raises the limit if `image`, of any kind, needs that, and as far as the card has the memory.
pub fn make_room(context: &Context, image: &[u8]) -> Result<()> {
    let Some(frame) = unbounded_cubin_frame(image).max(unbounded_ptx_frame(image)) else {
        return Ok(());
    };
    let limit = CUlimit::CU_LIMIT_STACK_SIZE;
    // SAFETY: `out` is writable.
    let present = context.get(|cuda, out| unsafe { cuda.cuCtxGetLimit(out, limit) })?;
    let wanted = RECURSION_BYTES.saturating_add(frame - frame % FRAME_UNIT_BYTES);
    for bytes in [wanted, RECURSION_BYTES].into_iter().filter(|&bytes| bytes > present) {
        // SAFETY: the driver checks the value.
        let raise = |cuda: &Api| unsafe { cuda.cuCtxSetLimit(limit, bytes) };
        if context.attempt(&[CUDA_ERROR_OUT_OF_MEMORY, CUDA_ERROR_INVALID_VALUE], raise)? {
            break;
        }
    }
    Ok(())
}

/// The largest frame of the cubins in `image`, if the linker found no bound for a kernel's stack.
fn unbounded_cubin_frame(image: &[u8]) -> Option<usize> {
    let cubins = memmem::find_iter(image, &ELFMAG).map(|at| object::File::parse(&image[at..]));
    let sections = cubins.filter_map(|cubin| cubin.ok()?.section_by_name(".nv.info")?.data().ok());
    let sections = Vec::from_iter(sections);
    let sizes = |attribute| sections.iter().flat_map(move |section| sizes(section, attribute));
    let is_unbounded = sizes(STACK_SIZE).any(|bytes| bytes == u32::MAX);
    is_unbounded.then(|| sizes(FRAME_SIZE).max().unwrap_or(0) as usize)
}

/// Each function's value of `attribute`, which is stored as a tag, a symbol and that value.
fn sizes(section: &[u8], attribute: u8) -> impl Iterator<Item = u32> {
    let records = section.as_chunks().0.array_windows();
    let records = records.filter(move |[tag, _, _]| *tag == [4, attribute, 8, 0]);
    records.map(|[_, _, value]| u32::from_le_bytes(*value))
}

/// Likewise for PTX, in which LLVM declares each frame as `__local_depot<number>[<bytes>]`.
fn unbounded_ptx_frame(image: &[u8]) -> Option<usize> {
    let text = String::from_utf8_lossy(&image[memmem::find(image, b".version ")?..]);
    let frame = |rest: &str| {
        let rest = rest.trim_start_matches(|c: char| c.is_ascii_digit());
        rest.strip_prefix('[')?.split_once(']')?.0.parse().ok()
    };
    is_unbounded(&text).then(|| text.split("__local_depot").filter_map(frame).max().unwrap_or(0))
}

/// Whether functions name each other in a circle, or any but a kernel calls through a pointer.
fn is_unbounded(text: &str) -> bool {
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
