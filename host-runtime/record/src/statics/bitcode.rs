//! Finds the `static` variables of device code. No symbol leads to them, so no record holds them.

use llvm_bitcode::BitStreamReader;
use llvm_bitcode::bitcode::RecordIter;
use llvm_bitcode::read::BlockItem;

// From LLVM's `LLVMBitCodes.h`.
const MODULE_BLOCK: u32 = 8;
const STRING_TABLE_BLOCK: u32 = 23;
const VARIABLE_RECORD: u64 = 7;
const INTERNAL_LINKAGE: u64 = 3;

/// The generic and the global address space. Shared memory lasts for one launch only.
const LASTING_SPACES: [u64; 2] = [0, 1];

/// How the names of the compiler's own variables start, and of the device runtime's.
const NOT_THE_PROGRAMS: [&str; 4] = [".", "__", "_R", "_ZN4ompx"];

/// The names of the program's variables in `image` that are writable and local to it. None for
/// native code, which does not say.
pub fn names(image: &[u8]) -> Vec<String> {
    image.strip_prefix(b"BC\xc0\xde").and_then(read).unwrap_or_default()
}

fn read(stream: &[u8]) -> Option<Vec<String>> {
    let mut reader = BitStreamReader::new();
    let (mut top_level, mut places) = (reader.iter_bitcode(stream), Vec::new());
    loop {
        let BlockItem::Block(mut block) = top_level.try_next().ok()?? else { continue };
        let id = block.id;
        while [MODULE_BLOCK, STRING_TABLE_BLOCK].contains(&id)
            && let Some(item) = block.try_next().ok()?
        {
            let BlockItem::Record(mut record) = item else { continue };
            if id == STRING_TABLE_BLOCK {
                let table = record.blob().ok()?;
                let name =
                    |&(start, length)| str::from_utf8(table.get(start..)?.get(..length)?).ok();
                let is_own = |name: &&str| !NOT_THE_PROGRAMS.iter().any(|it| name.starts_with(it));
                return Some(
                    places.iter().filter_map(name).filter(is_own).map(String::from).collect(),
                );
            }
            if record.id == VARIABLE_RECORD {
                places.extend(place_of_name(&mut record));
            }
        }
    }
}

/// Where the string table has the name of a variable, if it is such a one.
fn place_of_name(record: &mut RecordIter<'_, '_>) -> Option<(usize, usize)> {
    let [start, length, _type, flags, _initialiser, linkage] = [(); 6].map(|()| record.u64().ok());
    let (is_constant, space) = (flags? & 1 != 0, flags? >> 2);
    let is_static = linkage? == INTERNAL_LINKAGE && !is_constant && LASTING_SPACES.contains(&space);
    is_static.then_some((start? as usize, length? as usize))
}
