//! Debug information.

use std::collections::{HashMap, HashSet};
use std::ffi::{OsStr, c_char};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use super::{Instruction, Value, list, non_null};
use crate::Module;
use crate::enums;
use crate::sys::{self, Ref};

impl Module<'_> {
    /// Gives real line tables to code that has only line directives, as optimised NVPTX code does.
    /// Debuggers ignore the directives, which belong to no unit.
    pub fn complete_line_tables(&self) {
        let units = self.named_metadata("llvm.dbg.cu").into_iter();
        let replacements: HashMap<_, _> =
            units.filter(|&it| has_only_directives(it)).map(|it| (it, self.add_unit(it))).collect();
        if replacements.is_empty() {
            return;
        }
        let node = |metadata| Value::new(llvm!(MetadataAsValue(self.context.raw, metadata)));
        let mut pending: Vec<_> = self.scopes().into_iter().map(node).collect();
        let mut seen = HashSet::new();
        while let Some(scope) = pending.pop() {
            if !seen.insert(scope) {
                continue;
            }
            let operands = scope.node_operands();
            let unit = operands
                .iter()
                .zip(0..)
                .find_map(|(it, at)| Some((replacements.get(&(*it)?)?, at)));
            match unit {
                Some((&unit, at)) => llvm!(ReplaceMDNodeOperandWith(scope.0, at, unit)),
                // A block's second operand is the scope around it.
                None => pending.extend(operands.get(1).copied().flatten()),
            }
        }
    }

    /// Changes the file that each compile unit says it was made from.
    pub fn rename_units(&self, folder: &str, name: &str) {
        for unit in self.named_metadata("llvm.dbg.cu") {
            for (at, text) in [(1, folder), (0, name)] {
                // A change can merge the node with an equal one, so it is looked up each time.
                let file = llvm!(DIScopeGetFile(llvm!(ValueAsMetadata(unit.0))));
                let (start, bytes) = (text.as_ptr().cast(), text.len() as u32);
                let text = llvm!(MDStringInContext(self.context.raw, start, bytes));
                let file = llvm!(MetadataAsValue(self.context.raw, file));
                llvm!(ReplaceMDNodeOperandWith(file, at, llvm!(ValueAsMetadata(text))));
            }
        }
    }

    /// The scopes of all code, inlined or not.
    fn scopes(&self) -> HashSet<Ref> {
        let mut scopes = HashSet::new();
        for function in self.functions() {
            scopes.extend(non_null(llvm!(GetSubprogram(function.raw()))));
            for instruction in function.instructions() {
                let innermost = llvm!(InstructionGetDebugLoc(instruction.raw()));
                let outer = |location| llvm!(DILocationGetInlinedAt(location));
                scopes
                    .extend(list(innermost, outer, |location| llvm!(DILocationGetScope(location))));
            }
        }
        scopes
    }

    /// Adds a unit with line tables, for the file of the unit `like`.
    fn add_unit(&self, like: Value<'_>) -> Ref {
        let (builder, none) = (llvm!(CreateDIBuilder(self.raw)), c"".as_ptr());
        let file = llvm!(DIScopeGetFile(llvm!(ValueAsMetadata(like.0))));
        #[rustfmt::skip]
        let unit = llvm!(DIBuilderCreateCompileUnit(
            builder, enums::DWARFSourceLanguageC_plus_plus, file, none, 0, 1, none, 0, 0, none, 0,
            enums::DWARFEmissionLineTablesOnly, 0, 0, 0, none, 0, none, 0
        ));
        llvm!(DIBuilderFinalize(builder));
        llvm!(DisposeDIBuilder(builder));
        unit
    }
}

impl Instruction<'_> {
    /// Its file, line and column, and then those of each call that it was inlined at.
    pub fn source_positions(self) -> Vec<(PathBuf, u32, u32)> {
        let position = |location| {
            let file = non_null(llvm!(DIScopeGetFile(llvm!(DILocationGetScope(location)))))?;
            let [mut folder_bytes, mut name_bytes] = [0; 2];
            let folder = llvm!(DIFileGetDirectory(file, &raw mut folder_bytes));
            let name = llvm!(DIFileGetFilename(file, &raw mut name_bytes));
            // SAFETY: the file holds both texts, with these lengths.
            let path = unsafe { path(folder, folder_bytes).join(path(name, name_bytes)) };
            Some((path, llvm!(DILocationGetLine(location)), llvm!(DILocationGetColumn(location))))
        };
        let outer = |location| llvm!(DILocationGetInlinedAt(location));
        list(llvm!(InstructionGetDebugLoc(self.raw())), outer, position)
            .into_iter()
            .flatten()
            .collect()
    }
}

/// # Safety
/// `start` has that many `bytes` for `'a`.
unsafe fn path<'a>(start: *const c_char, bytes: u32) -> &'a Path {
    // SAFETY: the caller's promise. An empty text may be null.
    let text =
        (bytes != 0).then(|| unsafe { std::slice::from_raw_parts(start.cast(), bytes as usize) });
    Path::new(OsStr::from_bytes(text.unwrap_or_default()))
}

/// The C API has no other way to read this field.
fn has_only_directives(unit: Value<'_>) -> bool {
    let text = llvm!(PrintValueToString(unit.0));
    // SAFETY: the message is ours to free.
    unsafe { sys::take_message(text) }.contains("emissionKind: DebugDirectivesOnly")
}
