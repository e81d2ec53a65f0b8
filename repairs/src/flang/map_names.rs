//! Names and places as flang 22 gives them.
//!
//! A name has its first two fields swapped, and the data of an allocatable has no name at all,
//! though its descriptor has. Nor has a variable that is mapped implicitly.
//! A kernel has no place, and a data directive has one without a file.

use std::cell::RefCell;

use ferry_abi::map_type::MapType;
use ferry_mapping::{Item, Role, SourceLocation, Variable};
use ferry_plugin::HostAddr;
use rustc_hash::FxHashMap;

use super::fir::Module;
use crate::{FrontEnd, Refusal, Repair, Step};

/// The host runtime applies the rest of it to each directive.
pub const REPAIR: Repair = Repair {
    name: "map-names",
    front_end: FrontEnd::Flang,
    releases: &[22],
    steps: &[Step::Fir(name_implicit_maps)],
};

const NO_FILE: &str = "FIRModule";

/// The runtime gets the name in a mapping's location, and not its `name`.
fn name_implicit_maps(module: &mut Module) -> Result<(), Refusal> {
    if module.is_for_device() {
        return Ok(());
    }
    for id in module.all(&["omp.map.info"]) {
        let mapping = &module[id];
        let Some(name) = mapping.text("name").filter(|it| !it.is_empty()) else { continue };
        // `do concurrent` gives a symbol, such as `_QFEa`, and a component's is like `g.v.implicit_map`.
        let name = if name.starts_with("_Q") {
            name.rsplit(char::is_uppercase).next().unwrap_or(name)
        } else {
            name
        };
        let name = name.trim_end_matches(".implicit_map").replace('.', "%");
        let is_copied =
            mapping.property("map_capture_type").is_some_and(|it| it.contains("ByCopy"));
        if is_copied || mapping.location().contains("\"(") {
            continue;
        }
        let declaration = module.producer(&mapping.operands[0]).unwrap_or(id);
        let location = format!("loc(\"{name}\"{})", &module[declaration].location()["loc".len()..]);
        module.edit(id).set_location(&location);
    }
    Ok(())
}

/// `variable`, which was read in clang's order, with its fields put right if it is flang's.
pub fn reorder(variable: Variable) -> Variable {
    let (file, name) = (variable.expression, variable.declared.file);
    // A C file has an extension, which a Fortran name cannot have.
    let is_name = !name.split('(').next().unwrap_or(name).contains(['.', '/']);
    if !is_name || !file.contains('.') || !REPAIR.is_enabled() {
        return variable;
    }
    Variable { expression: name, declared: SourceLocation { file, ..variable.declared } }
}

/// Fills in what flang left out of a construct's `items`, and returns its place if `given` is not it.
///
/// `kernel` is null if it has none. `origin` gives the symbol and line that a kernel is named for.
#[inline]
pub fn complete(
    given: &'static SourceLocation,
    items: &mut [Item],
    kernel: HostAddr,
    origin: fn(HostAddr) -> Option<(String, u32)>,
) -> Option<&'static SourceLocation> {
    if items.is_empty() || (given.is_known() && given.file != NO_FILE) || !REPAIR.is_enabled() {
        return None;
    }
    // A variable from a module that was compiled earlier is declared in its `.mod` file.
    let in_source = |it: &&SourceLocation| it.is_known() && !it.file.ends_with(".mod");
    let declared = items.iter().map(|item| &item.variable.declared).find(in_source);
    name_members(items);
    Some(locate(given, declared?, kernel, origin))
}

/// Implicit maps have no name if flang was run directly. The data of an allocatable says where it is
/// declared; items without a descriptor give the place of whatever flang read last.
fn name_members(items: &mut [Item]) {
    let mut before = Variable::UNKNOWN;
    for item in items {
        match item.role {
            _ if item.variable.is_known() => {}
            Role::MemberOf(_) if before.is_known() => item.variable = before,
            _ if item.kind.contains(MapType::POINTER_AND_OBJECT) => {}
            _ => item.variable = Variable::UNKNOWN,
        }
        before = item.variable;
    }
}

#[cold]
fn locate(
    given: &'static SourceLocation,
    declared: &'static SourceLocation,
    kernel: HostAddr,
    origin: fn(HostAddr) -> Option<(String, u32)>,
) -> &'static SourceLocation {
    thread_local! {
        static FOUND: RefCell<FxHashMap<[HostAddr; 3], &'static SourceLocation>> = RefCell::default();
    }
    let find = || {
        let origin = origin(kernel);
        let (function, line) = match &origin {
            // Such as `_QMmodulePstep`. Only the separators are capitals.
            Some((symbol, line)) => (symbol.rsplit(char::is_uppercase).next(), *line),
            None => (None, given.line),
        };
        let function = function.unwrap_or(given.function);
        SourceLocation::intern(declared.file, function, line, given.column)
    };
    let key = [HostAddr::of(given), HostAddr::of(declared), kernel];
    FOUND.try_with(|found| *found.borrow_mut().entry(key).or_insert_with(find)).unwrap_or(given)
}
