//! Functions, variables and aliases, as the linker sees them.

use std::ptr;

use super::{Type, Value, non_null};
use crate::sys::Ref;

value_class! {
    /// A function, global variable or alias.
    Symbol: Value
}

value_class! {
    /// A global variable.
    Variable: Symbol
}

const EXTERNAL_LINKAGE: u32 = 0;
const LINK_ONCE_ODR_LINKAGE: u32 = 3;
const INTERNAL_LINKAGE: u32 = 8;
const PRIVATE_LINKAGE: u32 = 9;
const EXTERNAL_WEAK_LINKAGE: u32 = 12;

impl<'m> Symbol<'m> {
    /// Whether some other module must define it.
    pub fn is_declaration(self) -> bool {
        llvm!(IsDeclaration(self.raw())) != 0
    }

    /// Whether it is a declaration that may stay undefined, and is then null.
    pub fn is_optional(self) -> bool {
        llvm!(GetLinkage(self.raw())) == EXTERNAL_WEAK_LINKAGE
    }

    /// Whether only this module can name it.
    pub fn is_local(self) -> bool {
        matches!(llvm!(GetLinkage(self.raw())), INTERNAL_LINKAGE | PRIVATE_LINKAGE)
    }

    /// Hides it from other modules. Debuggers still see its name.
    pub fn make_local(self) {
        llvm!(SetVisibility(self.raw(), 0));
        llvm!(SetLinkage(self.raw(), INTERNAL_LINKAGE));
        let is_function = self.as_function().is_some_and(|it| it.value() == self.value());
        if is_function || self.as_variable().is_some() {
            llvm!(SetComdat(self.raw(), ptr::null_mut()));
            llvm!(SetSection(self.raw(), c"".as_ptr()));
        }
    }

    /// Lets a link leave an ordinary definition out, if nothing needs it.
    pub fn link_on_demand(self) {
        if llvm!(GetLinkage(self.raw())) == EXTERNAL_LINKAGE {
            llvm!(SetLinkage(self.raw(), LINK_ONCE_ODR_LINKAGE));
        }
    }

    /// The type of what it points at.
    pub fn content_type(self) -> Type<'m> {
        Type::new(llvm!(GlobalGetValueType(self.raw())))
    }

    /// Its address, as a constant of another pointer type.
    pub fn address_as(self, ty: Type<'m>) -> Value<'m> {
        Value::new(llvm!(ConstPointerCast(self.raw(), ty.0)))
    }
}

impl<'m> Variable<'m> {
    /// What it holds at first.
    pub fn initialiser(self) -> Option<Value<'m>> {
        non_null(llvm!(GetInitializer(self.raw()))).map(Value::new)
    }

    /// Defines it.
    pub fn set_initialiser(self, value: Value<'m>) {
        llvm!(SetInitializer(self.raw(), value.0));
    }

    /// Whether it is declared never to change.
    pub fn is_read_only(self) -> bool {
        llvm!(IsGlobalConstant(self.raw())) != 0
    }

    /// Says whether it never changes.
    pub fn set_constant(self, constant: bool) {
        llvm!(SetGlobalConstant(self.raw(), constant.into()));
    }

    /// The alignment that it asks for, or zero.
    pub fn alignment(self) -> u64 {
        llvm!(GetAlignment(self.raw())).into()
    }

    /// Changes that.
    pub fn set_alignment(self, bytes: u64) {
        llvm!(SetAlignment(self.raw(), bytes as u32));
    }

    /// Deletes it, and makes its users use poison.
    pub fn erase(self) {
        self.replace_uses_with(self.ty().poison());
        llvm!(DeleteGlobal(self.raw()));
    }
}
