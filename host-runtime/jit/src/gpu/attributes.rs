//! What AMDGPU bitcode was built for, read without LLVM.

use ferry_bitcode::{self as bitcode, Damaged, MODULE_BLOCK};

const ATTRIBUTE_GROUP_BLOCK: u64 = 10;

/// From the attributes of its functions. An image with none says nothing.
#[derive(Default)]
pub struct BuiltFor {
    pub processor: Option<String>,
    /// The link has folded this into the code, so it cannot be changed.
    pub wave_size: Option<u32>,
}

pub fn built_for(bytes: &[u8]) -> Result<BuiltFor, Damaged> {
    let mut built = BuiltFor::default();
    let is_wanted = |block| [MODULE_BLOCK, ATTRIBUTE_GROUP_BLOCK].contains(&block);
    for record in bitcode::records(bytes, is_wanted) {
        let record = record?;
        if record.block == ATTRIBUTE_GROUP_BLOCK {
            built.learn(&record.text());
        }
    }
    Ok(built)
}

impl BuiltFor {
    /// In a group's record, a string attribute is its key and its value, each ended by a zero.
    fn learn(&mut self, group: &str) {
        let value = |key: &str| group.split_once(key)?.1.split('\0').next();
        if self.processor.is_none() {
            self.processor = value("target-cpu\0").map(str::to_owned);
        }
        let mut features = value("target-features\0").unwrap_or_default().split(',');
        let size = features.find_map(|it| it.strip_prefix("+wavefrontsize")?.parse().ok());
        self.wave_size = self.wave_size.or(size);
    }
}

#[cfg(test)]
mod tests {
    use ferry_plugin::Image;

    use super::*;
    use crate::llvm::Context;

    fn sample() -> Vec<u8> {
        let text = r#"
            target triple = "amdgcn-amd-amdhsa"
            define i32 @twice(i32 %x) "target-cpu"="gfx1100" "target-features"="+dpp,+wavefrontsize32" {
              %y = add i32 %x, %x
              ret i32 %y
            }"#;
        Context::new().unwrap().parse(text.as_bytes(), "sample").unwrap().to_bitcode()
    }

    #[test]
    fn what_llvm_writes_is_read() {
        let bytes = sample();
        let built = built_for(&bytes).unwrap();
        assert_eq!((built.processor.as_deref(), built.wave_size), (Some("gfx1100"), Some(32)));
        assert!(!bitcode::is_damaged(&bytes));
        assert!(built_for(&bytes[..bytes.len() / 2]).is_err());
    }

    /// A run of ones turns whichever count it meets into a vast one.
    #[test]
    fn no_count_in_damaged_bitcode_is_trusted() {
        let whole = sample();
        let mut refused = 0;
        for at in 4..whole.len() - 8 {
            let mut bytes = whole.clone();
            bytes[at..at + 6].fill(0xff);
            let is_readable = Image::identify(&bytes).is_ok() & built_for(&bytes).is_ok();
            refused += usize::from(!is_readable);
        }
        assert!(refused > 100, "{refused} of {}", whole.len());
    }
}
