//! What a module holds, and the types that it can use.

use std::ptr;

use super::{Function, Layout, Linkage, Symbol, Type, Value, Variable, Visibility, list, non_null};
use crate::Module;
use crate::sys::c_string;

const LIST: &str = "llvm.compiler.used";

impl Module<'_> {
    /// The file that it was compiled from, as the compiler was given it.
    pub fn source_name(&self) -> String {
        let mut length = 0;
        super::text(llvm!(GetSourceFileName(self.raw, &raw mut length)), length)
    }

    /// Changes that.
    pub fn set_source_name(&self, name: &str) {
        llvm!(SetSourceFileName(self.raw, name.as_ptr().cast(), name.len()));
    }

    /// Its functions, defined or declared.
    pub fn functions(&self) -> Vec<Function<'_>> {
        list(llvm!(GetFirstFunction(self.raw)), |it| llvm!(GetNextFunction(it)), Function::new)
    }

    /// Its global variables, defined or declared.
    pub fn variables(&self) -> Vec<Variable<'_>> {
        list(llvm!(GetFirstGlobal(self.raw)), |it| llvm!(GetNextGlobal(it)), Variable::new)
    }

    /// Its aliases.
    pub fn aliases(&self) -> Vec<Symbol<'_>> {
        list(llvm!(GetFirstGlobalAlias(self.raw)), |it| llvm!(GetNextGlobalAlias(it)), Symbol::new)
    }

    /// The function called `name`.
    pub fn function(&self, name: &str) -> Option<Function<'_>> {
        non_null(llvm!(GetNamedFunctionWithLength(self.raw, name.as_ptr().cast(), name.len())))
            .map(Function::new)
    }

    /// The variable called `name`.
    pub fn variable(&self, name: &str) -> Option<Variable<'_>> {
        non_null(llvm!(GetNamedGlobalWithLength(self.raw, name.as_ptr().cast(), name.len())))
            .map(Variable::new)
    }

    /// Declares a function. LLVM adds a suffix if the name is taken.
    pub fn add_function(&self, name: &str, ty: Type<'_>) -> Function<'_> {
        Function::new(llvm!(AddFunction(self.raw, c_string(name).as_ptr(), ty.0)))
    }

    /// Defines a variable. LLVM adds a suffix if the name is taken.
    pub fn add_variable<'m>(&'m self, name: &str, initialiser: Value<'m>) -> Variable<'m> {
        let ty = initialiser.ty();
        let variable = Variable::new(llvm!(AddGlobal(self.raw, ty.0, c_string(name).as_ptr())));
        variable.set_initialiser(initialiser);
        variable
    }

    /// Defines a variable in `address_space`. LLVM adds a suffix if the name is taken.
    pub fn add_variable_in<'m>(
        &'m self,
        address_space: u32,
        name: &str,
        initialiser: Value<'m>,
    ) -> Variable<'m> {
        let (ty, name) = (initialiser.ty().0, c_string(name));
        let variable = llvm!(AddGlobalInAddressSpace(self.raw, ty, name.as_ptr(), address_space));
        Variable::new(variable).set_initialiser(initialiser);
        Variable::new(variable)
    }

    /// Keeps the optimiser from removing `variable`, in a module for the host.
    pub fn keep<'m>(&'m self, variable: Variable<'m>) {
        let list = self.variable(LIST);
        let mut kept =
            list.and_then(Variable::initialiser).map(Value::operands).unwrap_or_default();
        kept.push(variable.value());
        list.into_iter().for_each(Variable::erase);
        self.add_kept_list(0, LIST, &kept);
    }

    /// Deletes a variable that only the list `llvm.compiler.used` refers to.
    pub fn erase_kept_variable<'m>(&'m self, variable: Variable<'m>) {
        if let Some(list) = self.variable(LIST) {
            let mut kept = list.initialiser().map(Value::operands).unwrap_or_default();
            kept.retain(|&it| it != variable.address_as(it.ty()));
            let space = llvm!(GetPointerAddressSpace(list.ty().0));
            list.erase();
            self.add_kept_list(space, LIST, &kept);
        }
        variable.erase();
    }

    /// Defines a list such as `llvm.used`, unless there are no `pointers` for it.
    pub fn add_kept_list<'m>(&'m self, address_space: u32, name: &str, pointers: &[Value<'m>]) {
        if let Some(first) = pointers.first() {
            let list = self.add_variable_in(address_space, name, first.ty().array_of(pointers));
            list.set_linkage(Linkage::Appending, Visibility::Default);
            list.set_section("llvm.metadata");
        }
    }

    /// Gives the name `name` to the `ty` that lies `offset` bytes into `variable`.
    pub fn add_alias<'m>(
        &'m self,
        name: &str,
        ty: Type<'m>,
        variable: Variable<'m>,
        offset: u64,
    ) -> Symbol<'m> {
        let (byte, offset) = (self.integer_type(8), self.integer_type(64).integer(offset));
        let address = llvm!(ConstGEP2(byte.0, variable.raw(), &raw const offset.0, 1));
        let space = llvm!(GetPointerAddressSpace(variable.ty().0));
        Symbol::new(llvm!(AddAlias2(self.raw, ty.0, space, address, c_string(name).as_ptr())))
    }

    /// A constant structure of `members`, with no padding between them.
    pub fn packed_structure<'m>(&'m self, members: &[Value<'m>]) -> Value<'m> {
        let (start, count) = (members.as_ptr().cast(), members.len() as u32);
        Value::new(llvm!(ConstStructInContext(self.context.raw, start, count, 1)))
    }

    /// The intrinsic `name`, such as `llvm.sqrt`, for the types that it is overloaded on.
    pub fn intrinsic(&self, name: &str, types: &[Type<'_>]) -> Function<'_> {
        let id = llvm!(LookupIntrinsicID(name.as_ptr().cast(), name.len()));
        assert_ne!(id, 0, "LLVM has no intrinsic `{name}`");
        let (start, count) = (types.as_ptr().cast(), types.len());
        Function::new(llvm!(GetIntrinsicDeclaration(self.raw, id, start, count)))
    }

    /// The nodes of the named metadata `!name`.
    pub fn named_metadata(&self, name: &str) -> Vec<Value<'_>> {
        let name = c_string(name);
        let count = llvm!(GetNamedMetadataNumOperands(self.raw, name.as_ptr()));
        let mut nodes = vec![ptr::null_mut(); count as usize];
        llvm!(GetNamedMetadataOperands(self.raw, name.as_ptr(), nodes.as_mut_ptr()));
        nodes.into_iter().map(Value::new).collect()
    }

    /// Keeps only those nodes of the named metadata `!name` that are wanted.
    pub fn retain_named_metadata(&self, name: &str, is_wanted: impl Fn(Value<'_>) -> bool) {
        let (nodes, name) = (self.named_metadata(name), c_string(name));
        let list = llvm!(GetOrInsertNamedMetadata(self.raw, name.as_ptr(), name.count_bytes()));
        llvm!(EraseNamedMetadata(list));
        for node in nodes.into_iter().filter(|&it| is_wanted(it)) {
            llvm!(AddNamedMetadataOperand(self.raw, name.as_ptr(), node.0));
        }
    }

    /// Removes the module flag called `key`, if it is there.
    pub fn remove_flag(&self, key: &str) {
        self.retain_named_metadata("llvm.module.flags", |flag| {
            let name = flag.node_operands().get(1).copied().flatten().and_then(Value::as_text);
            name.is_none_or(|name| name != key)
        });
    }

    /// Drops the assembly text that stands outside all functions.
    pub fn remove_top_level_assembly(&self) {
        llvm!(SetModuleInlineAsm2(self.raw, c"".as_ptr(), 0));
    }

    /// Its data layout, as IR writes it.
    pub fn layout_text(&self) -> String {
        super::c_text(llvm!(GetDataLayoutStr(self.raw)))
    }

    /// A copy of its present data layout.
    pub fn layout(&self) -> Layout {
        Layout(llvm!(CreateTargetData(llvm!(GetDataLayoutStr(self.raw)))))
    }

    /// The type of no value.
    pub fn void_type(&self) -> Type<'_> {
        Type::new(llvm!(VoidTypeInContext(self.context.raw)))
    }

    /// The integer type of `bits`.
    pub fn integer_type(&self, bits: u32) -> Type<'_> {
        Type::new(llvm!(IntTypeInContext(self.context.raw, bits)))
    }

    /// `float`.
    pub fn float_type(&self) -> Type<'_> {
        Type::new(llvm!(FloatTypeInContext(self.context.raw)))
    }

    /// `double`.
    pub fn double_type(&self) -> Type<'_> {
        Type::new(llvm!(DoubleTypeInContext(self.context.raw)))
    }

    /// The type of unnamed structures of `members`.
    pub fn structure_type(&self, members: &[Type<'_>]) -> Type<'_> {
        let (start, count) = (members.as_ptr().cast(), members.len() as u32);
        Type::new(llvm!(StructTypeInContext(self.context.raw, start, count, 0)))
    }

    /// The type of pointers into `address_space`.
    pub fn pointer_type(&self, address_space: u32) -> Type<'_> {
        Type::new(llvm!(PointerTypeInContext(self.context.raw, address_space)))
    }

    /// A constant array that holds `bytes` and a NUL.
    pub fn c_string(&self, bytes: &[u8]) -> Value<'_> {
        let (start, length) = (bytes.as_ptr().cast(), bytes.len());
        Value::new(llvm!(ConstStringInContext2(self.context.raw, start, length, 0)))
    }
}
