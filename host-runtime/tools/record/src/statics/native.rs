//! The local variables of an x86-64 image, which the dynamic loader does not know.

use std::collections::HashMap;
use std::ffi::CString;

use ferry_runtime::plugin::{DeviceAddr, Global, Module};
use object::{Architecture, File, Object, ObjectSection, ObjectSymbol, Symbol, SymbolKind};

/// The sections that stay writable. The last two are those of the large code model.
const WRITABLE: [&str; 4] = [".data", ".bss", ".ldata", ".lbss"];

pub struct Local {
    /// Its symbol. Further ones of the same name end in `#2`, `#3` and so on.
    pub name: String,
    /// Its address in the file.
    offset: u64,
    bytes: usize,
}

/// By name.
pub type Located = HashMap<String, Global>;

/// Empty for any other kind of `code`.
pub fn locals(code: &[u8]) -> Vec<Local> {
    with_file(code, |file| Some(locals_of(file))).unwrap_or_default()
}

/// Where they are in `module`, which was loaded from `code`.
pub fn locate(code: &[u8], module: &dyn Module) -> Located {
    let find = |file: &File<'_>| {
        let base = file.dynamic_symbols().find_map(|symbol| base_by(&symbol, module))?;
        let place = |Local { name, offset, bytes }| {
            (name, Global { address: base + offset as usize, bytes })
        };
        Some(locals_of(file).into_iter().map(place).collect())
    };
    with_file(code, find).unwrap_or_default()
}

fn with_file<T>(code: &[u8], read: impl FnOnce(&File<'_>) -> Option<T>) -> Option<T> {
    let elf = code.starts_with(&object::elf::ELFMAG).then_some(code)?;
    read(&File::parse(elf).ok().filter(|it| it.architecture() == Architecture::X86_64)?)
}

fn locals_of(file: &File<'_>) -> Vec<Local> {
    let mut namesakes = HashMap::new();
    let local = |symbol: Symbol<'_, '_>| {
        let section = file.section_by_index(symbol.section_index()?).ok()?;
        let end = symbol.address().checked_sub(section.address())?.checked_add(symbol.size())?;
        if !WRITABLE.contains(&section.name().ok()?) || end > section.size() {
            return None;
        }
        let name = symbol.name().ok()?.to_owned();
        let name = match *namesakes.entry(name.clone()).and_modify(|it| *it += 1).or_insert(1) {
            1 => name,
            number => format!("{name}#{number}"),
        };
        Some(Local { name, offset: symbol.address(), bytes: symbol.size() as usize })
    };
    let variables = file.symbols().filter(|it| it.kind() == SymbolKind::Data && it.size() > 0);
    variables.filter(ObjectSymbol::is_local).filter_map(local).collect()
}

/// Where the image starts, if `symbol` is a variable or kernel that `module` knows.
fn base_by(symbol: &Symbol<'_, '_>, module: &dyn Module) -> Option<DeviceAddr> {
    let name = CString::new(symbol.name_bytes().ok()?).ok()?;
    let variable = module.global(&name).ok()?.map(|global| global.address.0);
    // On the host device, a kernel's handle is its address.
    let address = variable.or_else(|| Some(module.kernel(&name).ok()??.handle.0 as u64))?;
    address.checked_sub(symbol.address()).map(DeviceAddr)
}
