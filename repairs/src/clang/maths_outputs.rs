//! clang's headers promise that every thread may repeat a call of a maths function. That is false of those
//! that store through a pointer, such as `sincos`: in a kernel that the optimiser has turned from generic
//! to SPMD, all threads then write the team's variable.
//!
//! The repair withdraws the promise from them.

use ferry_llvm::Module;
use ferry_llvm::ir::{TypeKind, Value};

use crate::{FrontEnd, Refusal, Repair, Step};

pub const REPAIR: Repair = Repair {
    name: "maths-outputs",
    front_end: FrontEnd::Clang,
    releases: &[21, 22, 23],
    steps: &[Step::Compile(withdraw)],
};

const ASSUMPTIONS: &str = "llvm.assume";
const REPEATABLE: &str = "ompx_spmd_amenable";
const NO_OPENMP: &str = "omp_no_openmp";

fn withdraw(module: &Module<'_>) -> Result<(), Refusal> {
    for function in module.functions() {
        let assumed = function.setting(ASSUMPTIONS).unwrap_or_default();
        let is_pointer = |it: &Value<'_>| matches!(it.ty().kind(), TypeKind::Pointer(_));
        if assumed.contains(REPEATABLE)
            && assumed.contains(NO_OPENMP)
            && function.parameters().iter().any(is_pointer)
        {
            function.set_setting(ASSUMPTIONS, Some(NO_OPENMP));
            let calls = function.users().into_iter().filter_map(Value::as_instruction);
            calls.for_each(|it| it.remove_setting(ASSUMPTIONS));
        }
    }
    Ok(())
}
