//! For NVIDIA GPUs, clang guards the constructor of a local `static` with a plain flag. Many threads then
//! run it at once, and others use the object meanwhile.
//!
//! The repair calls the device runtime's guard, as clang itself does for AMD GPUs.

use ferry_llvm::Module;
use ferry_llvm::ir::{Builder, Comparison, Linkage, Opcode, Value, Visibility};

use crate::{FrontEnd, Refusal, Repair, Step};

pub const REPAIR: Repair = Repair {
    name: "local-statics",
    front_end: FrontEnd::Clang,
    releases: &[21, 22, 23],
    steps: &[Step::Compile(guard), Step::Convergent(ACQUIRE)],
};

const ACQUIRE: &str = "__cxa_guard_acquire";

fn guard(module: &Module<'_>) -> Result<(), Refusal> {
    let (byte, word) = (module.integer_type(8), module.integer_type(64));
    let flags = module.variables().into_iter().filter(|it| it.name().starts_with("_ZGVZ"));
    for flag in flags.filter(|_| module.triple().starts_with("nvptx")) {
        let (name, guard) = (flag.name(), module.add_variable("", word.zero()));
        match flag.is_local() {
            true => guard.make_local(),
            false => guard.set_linkage(Linkage::Weak, Visibility::Hidden),
        }
        for user in flag.users().into_iter().filter_map(Value::as_instruction) {
            let b = Builder::before(module, user);
            if user.is(Opcode::LOAD) {
                let is_mine = b.call_named(ACQUIRE, module.integer_type(32), &[guard.value()]);
                user.replace_with(b.resize(b.compare(Comparison::Equal, is_mine, b.i32(0)), byte));
            } else if user.is(Opcode::STORE) {
                b.call_named("__cxa_guard_release", module.void_type(), &[guard.value()]);
                user.erase();
            }
        }
        flag.replace_uses_with(guard.value());
        flag.erase();
        guard.set_name(&name);
    }
    Ok(())
}
