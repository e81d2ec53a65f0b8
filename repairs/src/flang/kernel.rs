//! The parts of a kernel, as flang leaves them in LLVM's IR.

use ferry_llvm::Module;
use ferry_llvm::ir::{Builder, Function, Instruction, Value, Variable};

// The members of a kernel's configuration.
const USES_STATE_MACHINE: usize = 0;
const MODE: usize = 2;
const MIN_THREADS: usize = 3;
const MAX_THREADS: usize = 4;

const GENERIC: u64 = 1;
const CONVERTED: u64 = 3;

/// The constant that tells both runtimes how to run a kernel.
#[derive(Clone, Copy)]
pub struct Configuration<'m> {
    environment: Variable<'m>,
    /// A second copy of the mode, for LLVM's passes.
    mode: Option<Variable<'m>>,
}

impl<'m> Configuration<'m> {
    pub fn of(module: &'m Module<'m>, kernel: Function<'m>) -> Option<Self> {
        let variable = |suffix| module.variable(&format!("{}_{suffix}", kernel.name()));
        Some(Self { environment: variable("kernel_environment")?, mode: variable("exec_mode") })
    }

    fn member(self, index: usize) -> Option<u64> {
        self.environment.initialiser()?.operands().first()?.operands().get(index)?.as_integer()
    }

    /// Constants fold, so `builder` adds no instruction.
    fn set_member(self, builder: &Builder<'m>, index: usize, value: u64) {
        let environment = self.environment.initialiser().expect("it is a definition");
        let mut parts = environment.operands();
        let mut members = parts[0].operands();
        members[index] = members[index].ty().integer(value);
        parts[0] = builder.assemble(parts[0].ty(), &members);
        self.environment.set_initialiser(builder.assemble(environment.ty(), &parts));
    }

    pub fn is_generic(self) -> bool {
        self.member(MODE) == Some(GENERIC)
    }

    /// Whether it says that its sequential code is guarded, which only OpenMPOpt could make true.
    pub fn claims_conversion(self) -> bool {
        self.member(MODE) == Some(CONVERTED)
    }

    pub fn make_generic(self, builder: &Builder<'m>) {
        self.set_member(builder, MODE, GENERIC);
        self.set_member(builder, USES_STATE_MACHINE, 1);
        self.mode.inspect(|it| it.set_initialiser(it.content_type().integer(GENERIC)));
    }

    pub fn max_threads(self) -> Option<u64> {
        self.member(MAX_THREADS)
    }

    /// Sets the limit, which is also what a launch gets if it asks for no number.
    pub fn set_threads(self, builder: &Builder<'m>, threads: u64) {
        self.set_member(builder, MIN_THREADS, threads);
        self.set_member(builder, MAX_THREADS, threads);
    }
}

/// The kernel, and the functions that hold its code outside parallel regions: the bodies of `teams`
/// and `distribute`. Nothing else calls those.
pub fn team_functions(kernel: Function<'_>) -> Vec<Function<'_>> {
    let (mut functions, mut done) = (vec![kernel], 0);
    while let Some(&function) = functions.get(done) {
        functions.extend(function.instructions().into_iter().filter_map(entered_function));
        done += 1;
    }
    functions
}

/// The body of `teams` or `distribute` that `call` runs.
pub fn entered_function(call: Instruction<'_>) -> Option<Function<'_>> {
    let callee = call.callee()?;
    let is_loop = callee.name().starts_with("__kmpc_distribute_static_loop_");
    let body: Value<'_> = if is_loop { call.arguments()[1] } else { callee };
    body.as_function().filter(|it| it.name().contains("..omp_par"))
}
