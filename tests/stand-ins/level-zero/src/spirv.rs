//! The kernels and symbols of a SPIR-V module, and the stand-in's own "native code".

use std::collections::{BTreeMap, BTreeSet};
use std::ffi::{CStr, CString};

const MAGIC: u32 = 0x0723_0203;
const ELF_HEADER_BYTES: usize = 64;

#[derive(Default)]
pub struct Interface {
    /// The number of parameters of each.
    pub kernels: BTreeMap<CString, usize>,
    pub exports: BTreeSet<CString>,
    pub imports: BTreeSet<CString>,
}

/// `None` if it is no valid module.
pub fn read(module: &[u8]) -> Option<Interface> {
    let words = Vec::from_iter(module.as_chunks().0.iter().map(|word| u32::from_le_bytes(*word)));
    let name = |at: usize| Some(CStr::from_bytes_until_nul(module.get(at * 4..)?).ok()?.to_owned());
    let (mut interface, mut at) =
        (Interface::default(), (words.first() == Some(&MAGIC)).then_some(5)?);
    let (mut entry_points, mut parameters, mut function) = (Vec::new(), BTreeMap::new(), 0);
    while let Some(first) = words.get(at) {
        let instruction = words.get(at..at + (first >> 16).max(1) as usize)?;
        match (first & 0xffff, instruction) {
            // OpEntryPoint, OpFunction, OpFunctionParameter, and OpDecorate with LinkageAttributes.
            (15, [_, _, function, ..]) => entry_points.push((*function, name(at + 3)?)),
            (54, [_, _, result, ..]) => function = *result,
            (55, _) => *parameters.entry(function).or_default() += 1,
            (71, [_, _, 41, .., 0]) => drop(interface.exports.insert(name(at + 3)?)),
            (71, [_, _, 41, .., 1]) => drop(interface.imports.insert(name(at + 3)?)),
            _ => {}
        }
        at += instruction.len();
    }
    let count = |function| parameters.get(&function).copied().unwrap_or(0);
    interface
        .kernels
        .extend(entry_points.into_iter().map(|(function, name)| (name, count(function))));
    interface.imports.retain(|name| !name.to_string_lossy().contains("__spirv_"));
    Some(interface)
}

/// The module itself, after the header of an ELF file for Intel GPUs that has no sections.
pub fn to_native(module: &[u8]) -> Vec<u8> {
    let mut header = [0; ELF_HEADER_BYTES];
    header[..7].copy_from_slice(b"\x7fELF\x02\x01\x01");
    header[18] = 205;
    [&header, module].concat()
}

pub fn from_native(code: &[u8]) -> Option<&[u8]> {
    code.strip_prefix(to_native(&[]).as_slice())
}
