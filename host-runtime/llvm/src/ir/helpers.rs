//! The functions that a pass adds to a module, for the code that it inserts to call.

use super::{AttributeIndex, Builder, Function, Type, Value};
use crate::Module;

impl<'m> Module<'m> {
    /// Adds a local function, and gives a builder for its body.
    pub fn add_helper(&'m self, name: &str, ty: Type<'m>) -> (Function<'m>, Builder<'m>) {
        let function = self.add_function(name, ty);
        function.make_local();
        function.add_attribute(AttributeIndex::Function, "nounwind", 0);
        (function, Builder::at_end(self, function.append_block()))
    }
}

impl<'m> Builder<'m> {
    /// A call of the function `name`, which is declared if the module lacks it.
    pub fn call_named(&self, name: &str, result: Type<'m>, arguments: &[Value<'m>]) -> Value<'m> {
        let ty = signature(result, arguments);
        let declare = || self.module.add_function(name, ty);
        self.call_pointer(ty, self.module.function(name).unwrap_or_else(declare).value(), arguments)
    }

    /// A call of the helper `name`, whose body `define` builds on the first call. Every call of one
    /// helper has the same types.
    pub fn call_helper(
        &self,
        name: &str,
        result: Type<'m>,
        arguments: &[Value<'m>],
        define: impl FnOnce(Function<'m>, &Builder<'m>),
    ) -> Value<'m> {
        let helper = self.module.function(name).unwrap_or_else(|| {
            let (helper, body) = self.module.add_helper(name, signature(result, arguments));
            define(helper, &body);
            helper
        });
        self.call(helper, arguments)
    }
}

fn signature<'m>(result: Type<'m>, arguments: &[Value<'m>]) -> Type<'m> {
    result.function(&arguments.iter().map(|it| it.ty()).collect::<Vec<_>>())
}
