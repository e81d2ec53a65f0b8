//! Keeps an image's variables apart, so that an access just outside one never lands in another.

use ferry_jit::llvm::Module;
use ferry_jit::llvm::ir::{TypeKind, Variable};

/// Starts the name of the variable that holds one of the program's between two red zones.
pub const PADDED_PREFIX: &str = "check.padded.";

const SHARED_ADDRESS_SPACE: u32 = 3;

/// How the names of the compiler's and the runtime's own variables start.
const RESERVED: [&str; 9] =
    ["llvm.", ".", "__omp", "__ferry", "__oclc", "__llvm", "_R", "_ZT", "_QQ"];

/// Puts red zones around each variable that the host can map.
pub fn pad(module: &Module<'_>) {
    let layout = module.layout();
    for variable in module.variables() {
        let (name, ty) = (variable.name(), variable.content_type());
        let (Some(contents), TypeKind::Pointer(space)) =
            (variable.initialiser(), variable.ty().kind())
        else {
            continue;
        };
        let is_reserved = RESERVED.iter().any(|start| name.starts_with(start));
        if variable.is_local() || is_reserved || space == SHARED_ADDRESS_SPACE {
            continue;
        }
        let alignment = variable.alignment().max(layout.alignment(ty));
        let zone_bytes = layout.size(ty).clamp(256, 16 << 10).next_multiple_of(alignment);
        let zone = module.integer_type(8).array(zone_bytes).zero();
        let contents = module.packed_structure(&[zone, contents, zone]);
        let padded = module.add_variable_in(space, &format!("{PADDED_PREFIX}{name}"), contents);
        padded.set_alignment(alignment);
        variable.set_name("");
        variable.replace_uses_with(module.add_alias(&name, ty, padded, zone_bytes).value());
        variable.erase();
    }
}

/// The AMDGPU linker packs shared variables into structures. This takes those apart again.
pub fn separate_shared(module: &Module<'_>) {
    let is_packed = |variable: &Variable<'_>| {
        let name = variable.name();
        name.starts_with("llvm.amdgcn.")
            && name.ends_with(".lds")
            && variable.content_type().kind() == TypeKind::Structure
    };
    let layout = module.layout();
    for packed in module.variables().into_iter().filter(is_packed) {
        let ty = packed.content_type();
        let separate = |index: usize| {
            let contents = ty.parts()[index].poison();
            let member = module.add_variable_in(SHARED_ADDRESS_SPACE, "__shared", contents);
            member.make_local();
            let alignment = layout.offset(ty, index) | packed.alignment().max(layout.alignment(ty));
            member.set_alignment(1 << alignment.trailing_zeros());
            member.value()
        };
        let members: Vec<_> = (0..ty.parts().len()).map(separate).collect();
        for user in packed.users().into_iter().filter(|it| it.stepped_type() == Some(ty)) {
            let indices: Vec<_> = user.operands()[1..].iter().map(|it| it.as_integer()).collect();
            if let [Some(0), Some(index)] = indices[..] {
                user.replace_uses_with(members[index as usize]);
            }
        }
        packed.replace_uses_with(members[0]);
        packed.erase();
    }
}
