//! What AMDGPU bitcode was built for, read without LLVM.

use llvm_bitcode::BitStreamReader;
use llvm_bitcode::read::{BlockItem, BlockIter};

const MODULE_BLOCK: u32 = 8;
const ATTRIBUTE_GROUP_BLOCK: u32 = 10;

/// From the attributes of its functions. An image with none says nothing.
#[derive(Default)]
pub struct BuiltFor {
    pub processor: Option<String>,
    /// The link has folded this into the code, so it cannot be changed.
    pub wave_size: Option<u32>,
}

/// `None` if the bitcode is damaged.
pub fn built_for(bitcode: &[u8]) -> Option<BuiltFor> {
    let mut reader = BitStreamReader::new();
    let mut top_level = reader.iter_bitcode(bitcode.get(4..)?);
    loop {
        let BlockItem::Block(mut module) = top_level.try_next().ok()?? else { continue };
        if module.id != MODULE_BLOCK {
            continue;
        }
        while let Some(item) = module.try_next().ok()? {
            if let BlockItem::Block(mut groups) = item
                && groups.id == ATTRIBUTE_GROUP_BLOCK
            {
                return read_groups(&mut groups);
            }
        }
        return Some(BuiltFor::default());
    }
}

/// In a group's record, a string attribute is its key and its value, each ended by a zero.
fn read_groups(groups: &mut BlockIter<'_, '_>) -> Option<BuiltFor> {
    let mut built = BuiltFor::default();
    while let Some(item) = groups.try_next().ok()? {
        let BlockItem::Record(mut record) = item else { continue };
        let mut text = String::new();
        while let Some(field) = record.try_next().ok()? {
            text.push(u8::try_from(field).map_or('?', char::from));
        }
        let value = |key: &str| text.split_once(key)?.1.split('\0').next();
        if built.processor.is_none() {
            built.processor = value("target-cpu\0").map(str::to_owned);
        }
        for feature in value("target-features\0").unwrap_or_default().split(',') {
            let size = feature.strip_prefix("+wavefrontsize").and_then(|size| size.parse().ok());
            built.wave_size = built.wave_size.or(size);
        }
    }
    Some(built)
}
