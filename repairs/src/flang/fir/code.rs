//! New code. It may use each dialect's own short syntax, which MLIR reads beside the generic one.

use super::{Block, Id, Module, Operation, ROOT};

/// Operations that are yet to be placed, all with one source location.
#[derive(Clone, Debug)]
pub struct Code {
    text: String,
    location: String,
    /// The start of the names that it gives.
    stem: String,
    names_given: usize,
}

impl Code {
    fn new_name(&mut self) -> String {
        self.names_given += 1;
        format!("{}.{}", self.stem, self.names_given)
    }

    /// Adds an operation, or the last line of one.
    pub fn line(&mut self, text: &str) {
        self.text.extend([text, " ", &self.location, "\n"]);
    }

    /// Adds an operation, and returns the name of its result.
    pub fn value(&mut self, text: &str) -> String {
        let name = self.new_name();
        self.line(&format!("{name} = {text}"));
        name
    }

    /// Gives `value` a second name.
    pub fn alias(&mut self, name: &str, value: &str, ty: &str) {
        self.line(&format!("{name} = fir.convert {value} : ({ty}) -> {ty}"));
    }

    pub fn constant(&mut self, value: i64) -> String {
        self.value(&format!("arith.constant {value} : index"))
    }

    /// Arithmetic on two values of type `index`.
    pub fn index(&mut self, operation: &str, left: &str, right: &str) -> String {
        self.value(&format!("arith.{operation} {left}, {right} : index"))
    }

    /// Adds a loop from `first` to `last`, both included. `body` is given its counter.
    pub fn repeat(&mut self, first: &str, last: &str, body: impl FnOnce(&mut Self, &str)) {
        let counter = self.start_loop(first, last);
        body(self, &counter);
        self.end_loop();
    }

    /// Starts such a loop, and returns its counter. Other code may end it.
    pub fn start_loop(&mut self, first: &str, last: &str) -> String {
        let (step, counter) = (self.constant(1), self.new_name());
        let sizes = "operandSegmentSizes = array<i32: 1, 1, 1, 0, 0>";
        self.text += &format!("\"fir.do_loop\"({first}, {last}, {step}) <{{{sizes}}}> ({{\n");
        self.text += &format!("^bb0({counter}: index {}):\n", self.location);
        counter
    }

    pub fn end_loop(&mut self) {
        self.line("fir.result");
        self.line("}) : (index, index, index) -> ()");
    }

    /// Starts code that runs only if `condition` holds.
    pub fn start_if(&mut self, condition: &str) {
        self.text += &format!("fir.if {condition} {{\n");
    }

    pub fn end_if(&mut self) {
        self.line("}");
    }

    /// Adds `operation`, which has no regions, with a new name for its result. Returns that name.
    pub fn add(&mut self, mut operation: Operation) -> String {
        if !operation.results.is_empty() {
            operation.results = self.new_name();
        }
        operation.code_before.clear();
        operation.code_after.clear();
        Module::default().write(&operation, "%", &mut self.text);
        operation.results
    }

    /// Adds copies of `operations`, whose other values are the first of each of `bindings`: a name
    /// there, the value for it here, and their type. Returns what their names now have for a `%`.
    pub fn copy(&mut self, module: &Module, operations: &[Id], bindings: &[[&str; 3]]) -> String {
        let prefix = self.new_name() + ".";
        for [name, value, ty] in bindings {
            self.alias(&name.replacen('%', &prefix, 1), value, ty);
        }
        operations.iter().for_each(|&id| module.write(&module[id], &prefix, &mut self.text));
        prefix
    }

    /// Adds a copy of a region's only block, whose `arguments` have type `ty`. Returns what it yields.
    pub fn inline(
        &mut self,
        module: &Module,
        block: &Block,
        arguments: &[&str],
        ty: &str,
    ) -> String {
        let (&last, operations) = block.operations.split_last().expect("a block has a terminator");
        let bindings = block.arguments.iter().zip(arguments).map(|(it, value)| [&it.0, *value, ty]);
        let prefix = self.copy(module, operations, &Vec::from_iter(bindings));
        module[last].operands.first().map(|it| it.replacen('%', &prefix, 1)).unwrap_or_default()
    }
}

impl Module {
    /// Starts code that has the location of `id`.
    pub(crate) fn code_at(&mut self, id: Id) -> Code {
        self.names_given += 1;
        let (location, stem) = (self[id].location().into(), format!("%f{}", self.names_given));
        Code { text: String::new(), location, stem, names_given: 0 }
    }

    pub(crate) fn put_before(&mut self, id: Id, code: Code) {
        self.edit(id).code_before += &code.text;
    }

    pub(crate) fn put_after(&mut self, id: Id, code: Code) {
        self.edit(id).code_after += &code.text;
    }

    /// Puts `code` first in the first region of `id`.
    pub(crate) fn put_inside(&mut self, id: Id, code: Code) {
        self.edit(id).regions[0][0].code_at_start += &code.text;
    }

    /// Declares a function of the host's, unless that has been done.
    pub(crate) fn declare_for_host(&mut self, name: &str, parameters: &str) {
        let text = format!("func.func private @{name}{parameters}");
        if !self[ROOT].entry().code_at_start.contains(&text) {
            let mut code = self.code_at(ROOT);
            code.line(&text);
            self.put_inside(ROOT, code);
        }
    }

    /// Adds a function for the device, unless there is one of that name. `signature` follows the name.
    /// With no `body`, it is only declared.
    pub(crate) fn add_function(&mut self, name: &str, signature: &str, body: Option<Code>) {
        let head = format!("func.func private @{name}(");
        if self[ROOT].entry().code_at_start.contains(&head) || self.symbol(name).is_some() {
            return;
        }
        let linkage = if body.is_some() { "llvm.linkage = #llvm.linkage<internal>, " } else { "" };
        let target = "device_type = (nohost), capture_clause = (to), automap = false";
        let mut code = self.code_at(ROOT);
        code.text = format!(
            "func.func private @{name}{signature} attributes \
             {{{linkage}omp.declare_target = #omp.declaretarget<{target}>}}"
        );
        if let Some(body) = body {
            code.text += &format!(" {{\n{}}}", body.text);
            code.location = body.location;
        }
        code.line("");
        self.put_inside(ROOT, code);
    }
}
