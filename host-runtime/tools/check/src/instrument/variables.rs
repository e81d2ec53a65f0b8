//! Keeps an image's variables apart, so that an access just outside one never lands in another.

use ferry_jit::llvm::Module;
use ferry_jit::llvm::ir::{Layout, Opcode, Type, TypeKind, Value, Variable};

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

/// The stock AMDGPU linker packs shared variables into structures. This takes those apart again.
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
        if has_bare_offset(&layout, packed.value(), ty) {
            continue;
        }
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

/// Whether code steps from `start` past the first member of `ty` by a count of bytes. That may be the
/// start of one member or the end of another, so they must stay together.
fn has_bare_offset<'m>(layout: &Layout, start: Value<'m>, ty: Type<'m>) -> bool {
    start.users().into_iter().any(|user| match user.stepped_type() {
        Some(stepped) if stepped != ty => {
            layout.origin(user).offset >= Some(layout.size(ty.parts()[0]).cast_signed())
        }
        _ => user.opcode() == Some(Opcode::ADDRSPACE_CAST) && has_bare_offset(layout, user, ty),
    })
}

#[cfg(test)]
mod tests {
    use ferry_jit::llvm::Context;

    fn variables_after(address: &str) -> usize {
        let text = format!(
            "%packed = type {{ [8 x i8], i32 }}
             @llvm.amdgcn.module.lds = internal addrspace(3) global %packed poison
             define i32 @read() {{
               %value = load i32, ptr addrspace(3) getelementptr {address}
               ret i32 %value
             }}"
        );
        let context = Context::new().unwrap();
        let module = context.parse(text.as_bytes(), "packed").unwrap();
        super::separate_shared(&module);
        module.variables().len()
    }

    #[test]
    fn members_stay_together_if_code_counts_bytes_from_one_to_another() {
        let start = "ptr addrspace(3) @llvm.amdgcn.module.lds";
        assert_eq!(variables_after(&format!("(%packed, {start}, i32 0, i32 1)")), 2);
        assert_eq!(variables_after(&format!("(i8, {start}, i32 4)")), 2);
        assert_eq!(variables_after(&format!("(i8, {start}, i32 8)")), 1);
    }
}
