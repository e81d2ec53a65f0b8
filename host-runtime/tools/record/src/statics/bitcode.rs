//! Finds the `static` variables of device code. No symbol leads to them, so no record holds them.

use ferry_bitcode::{self as bitcode, MODULE_BLOCK, Record};

// From LLVM's `LLVMBitCodes.h`.
const STRING_TABLE_BLOCK: u64 = 23;
const VARIABLE_RECORD: u64 = 7;
const INTERNAL_LINKAGE: u64 = 3;

/// The generic and the global address space. Shared memory lasts for one launch only.
const LASTING_SPACES: [u64; 2] = [0, 1];

/// How the names of the compiler's own variables start, and of the device runtime's.
const NOT_THE_PROGRAMS: [&str; 4] = [".", "__", "_R", "_ZN4ompx"];

/// The names of the program's variables in `image` that are writable and local to it. None for
/// native code, which does not say.
pub fn names(image: &[u8]) -> Vec<String> {
    let is_wanted = |block| [MODULE_BLOCK, STRING_TABLE_BLOCK].contains(&block);
    let mut places = Vec::new();
    for record in bitcode::records(image, is_wanted).flatten() {
        if record.block == STRING_TABLE_BLOCK {
            let name =
                |&(start, length)| str::from_utf8(record.blob.get(start..)?.get(..length)?).ok();
            let is_own = |name: &&str| !NOT_THE_PROGRAMS.iter().any(|it| name.starts_with(it));
            return places.iter().filter_map(name).filter(is_own).map(String::from).collect();
        }
        if record.code == VARIABLE_RECORD {
            places.extend(place_of_name(&record));
        }
    }
    Vec::new()
}

/// Where the string table has the name of a variable, if it is such a one.
fn place_of_name(record: &Record<'_>) -> Option<(usize, usize)> {
    let &[start, length, _type, flags, _initialiser, linkage] = record.fields.first_chunk()?;
    let (is_constant, space) = (flags & 1 != 0, flags >> 2);
    let is_static = linkage == INTERNAL_LINKAGE && !is_constant && LASTING_SPACES.contains(&space);
    is_static.then_some((start as usize, length as usize))
}
