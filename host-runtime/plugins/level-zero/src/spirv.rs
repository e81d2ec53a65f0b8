//! What a SPIR-V module needs from others. The driver would say only that it does not build.

use ferry_plugin::{Error, Result};

const HEADER_WORDS: usize = 5;
const OP_NAME: u32 = 5;
const OP_ENTRY_POINT: u32 = 15;
const OP_FUNCTION: u32 = 54;
const OP_FUNCTION_END: u32 = 56;
const OP_DECORATE: u32 = 71;
const LINKAGE_ATTRIBUTES: u32 = 41;
const IMPORT: u32 = 1;

/// Refuses a module that is cut short, or needs what Ferry cannot give it.
pub fn check(module: &[u8]) -> Result<()> {
    let symbols = symbols(module)
        .ok_or_else(|| Error::Image("the SPIR-V module is damaged or cut short".to_owned()))?;
    let is_of_runtime =
        |name: &str| ["__kmpc_", "omp_", "ompx_"].iter().any(|it| name.starts_with(it));
    if let Some((name, _)) =
        symbols.iter().find(|(name, imported)| *imported && is_of_runtime(name))
    {
        return Err(Error::Image(format!(
            "the kernels call `{name}`, and Ferry has no device runtime for Intel GPUs\n\
             help: use only `target teams ompx_bare` regions that call no OpenMP function"
        )));
    }
    // LLVM 22 leaves the lists as they are, and its successor gathers them into these kernels.
    let lists =
        ["llvm.global_ctors", "llvm.global_dtors", "spirv$device$init", "spirv$device$fini"];
    if symbols.iter().any(|(name, _)| lists.contains(&name.as_str())) {
        return Err(Error::Image(
            "the image has constructors or destructors, which Ferry cannot run on an Intel GPU\n\
             help: give `declare target` variables constant initialisers"
                .to_owned(),
        ));
    }
    Ok(())
}

/// The names of kernels, variables and functions, each with whether it is imported.
fn symbols(module: &[u8]) -> Option<Vec<(String, bool)>> {
    let (words, []) = module.as_chunks::<4>() else { return None };
    let (mut rest, mut symbols, mut in_function) = (words.get(HEADER_WORDS..)?, Vec::new(), false);
    let text = |words: &[[u8; 4]]| {
        let bytes = words.as_flattened().split(|&byte| byte == 0).next().unwrap_or_default();
        String::from_utf8_lossy(bytes).into_owned()
    };
    while let Some(&first) = rest.first() {
        let (length, opcode) =
            (u32::from_le_bytes(first) >> 16, u32::from_le_bytes(first) & 0xffff);
        let operands = rest.get(1..length as usize)?;
        match (opcode, operands) {
            (OP_FUNCTION | OP_FUNCTION_END, _) => in_function = opcode == OP_FUNCTION,
            (OP_NAME, [_, name @ ..]) | (OP_ENTRY_POINT, [_, _, name @ ..]) => {
                symbols.push((text(name), false))
            }
            (OP_DECORATE, [_target, decoration, name @ .., linkage])
                if u32::from_le_bytes(*decoration) == LINKAGE_ATTRIBUTES =>
            {
                symbols.push((text(name), u32::from_le_bytes(*linkage) == IMPORT));
            }
            _ => {}
        }
        rest = &rest[length as usize..];
    }
    (!in_function).then_some(symbols)
}
