//! flang's `ieee_arithmetic` has procedures for `real(10)`, a type that it refuses on NVPTX. So any
//! `use` of that module fails there.

use crate::{FrontEnd, Repair};

/// The command gives flang a copy of the module that lacks those procedures.
pub const REPAIR: Repair =
    Repair { name: "ieee-module", front_end: FrontEnd::Flang, releases: &[22], steps: &[] };

/// The name of the module's file.
pub const FILE: &str = "ieee_arithmetic.mod";

/// The text of the module file without those procedures, if it is such a file. Each has `_a10` in its
/// name, and an `interface` block of its own.
pub fn without_kind_10(module: &str) -> Option<String> {
    let (header, body) = module.split_once('\n')?;
    let (header, _) = header.split_once("sum:")?;
    let is_kind_10 = |line: &&str| line.contains("_a10");
    let (mut kept, mut lines) = (String::new(), body.split_inclusive('\n').peekable());
    while let Some(line) = lines.next() {
        if line == "interface\n" && lines.peek().is_some_and(is_kind_10) {
            lines.find(|line| *line == "end interface\n");
        } else if !is_kind_10(&line) {
            kept += line;
        }
    }
    Some(format!("{header}sum:{:016x}\n{kept}", fnv1a(&kept)))
}

/// The checksum of flang's module files.
fn fnv1a(text: &str) -> u64 {
    let step = |hash: u64, byte: u8| (hash ^ u64::from(byte)).wrapping_mul(0x100_0000_01b3);
    text.bytes().fold(0xcbf2_9ce4_8422_2325, step)
}
