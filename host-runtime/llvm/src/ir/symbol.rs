//! Functions, variables and aliases, as the linker sees them.

use std::ptr;

use super::{Type, Value, c_text, non_null};
use crate::enums;
use crate::sys::{Ref, c_string};

value_class! {
    /// A function, global variable or alias.
    Symbol: Value
}

value_class! {
    /// A global variable.
    Variable: Symbol
}

/// How a link treats a symbol.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[repr(u32)]
pub enum Linkage {
    /// `external`.
    External = enums::ExternalLinkage,
    /// `weak`.
    Weak = enums::WeakAnyLinkage,
    /// `weak_odr`.
    WeakAndAlike = enums::WeakODRLinkage,
    /// `appending`.
    Appending = enums::AppendingLinkage,
    /// `internal`.
    Internal = enums::InternalLinkage,
}

/// Who can name a symbol once it is linked.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[repr(u32)]
pub enum Visibility {
    /// `default`.
    Default = enums::DefaultVisibility,
    /// `hidden`.
    Hidden = enums::HiddenVisibility,
    /// `protected`.
    Protected = enums::ProtectedVisibility,
}

impl<'m> Symbol<'m> {
    /// Whether some other module must define it.
    pub fn is_declaration(self) -> bool {
        llvm!(IsDeclaration(self.raw())) != 0
    }

    /// Whether it is a declaration that may stay undefined, and is then null.
    pub fn is_optional(self) -> bool {
        llvm!(GetLinkage(self.raw())) == enums::ExternalWeakLinkage
    }

    /// Whether only this module can name it.
    pub fn is_local(self) -> bool {
        matches!(llvm!(GetLinkage(self.raw())), enums::InternalLinkage | enums::PrivateLinkage)
    }

    /// Whether it is local, and has no entry in the symbol table either.
    pub fn is_private(self) -> bool {
        llvm!(GetLinkage(self.raw())) == enums::PrivateLinkage
    }

    /// Whether only the modules that are linked with this one can name it.
    pub fn is_hidden(self) -> bool {
        llvm!(GetVisibility(self.raw())) == enums::HiddenVisibility
    }

    /// Whether nothing depends on its address, so that it may be copied or merged.
    pub fn has_unnamed_address(self) -> bool {
        llvm!(GetUnnamedAddress(self.raw())) == enums::GlobalUnnamedAddr
    }

    /// Changes its linkage and visibility.
    pub fn set_linkage(self, linkage: Linkage, visibility: Visibility) {
        llvm!(SetLinkage(self.raw(), linkage as u32));
        llvm!(SetVisibility(self.raw(), visibility as u32));
    }

    /// The section that it asks for, which is empty for none.
    pub fn section(self) -> String {
        c_text(llvm!(GetSection(self.raw())))
    }

    /// Changes that, for a function or variable.
    pub fn set_section(self, name: &str) {
        llvm!(SetSection(self.raw(), c_string(name).as_ptr()));
    }

    /// Hides it from other modules. Debuggers still see its name.
    pub fn make_local(self) {
        self.set_linkage(Linkage::Internal, Visibility::Default);
        let is_function = self.as_function().is_some_and(|it| it.value() == self.value());
        if is_function || self.as_variable().is_some() {
            llvm!(SetComdat(self.raw(), ptr::null_mut()));
            self.set_section("");
        }
    }

    /// Lets a link leave an ordinary definition out, if nothing needs it.
    pub fn link_on_demand(self) {
        if llvm!(GetLinkage(self.raw())) == enums::ExternalLinkage {
            llvm!(SetLinkage(self.raw(), enums::LinkOnceODRLinkage));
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

    /// Says that it may not hold its initialiser when the code starts.
    pub fn set_externally_initialised(self) {
        llvm!(SetExternallyInitialized(self.raw(), 1));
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
