//! On a GPU, flang drops `schedule`, `dist_schedule` and `ordered`, and always asks the runtime for its
//! own choice of chunks.
//!
//! FIR has no way to reach that call. So each loop's body is given a marker that takes the chunk, and
//! the marker's argument is moved to the call once there is one.

use ferry_abi::extension::marks::LOOP_IS_ORDERED;
use ferry_llvm::ir::{Builder, Comparison, Instruction, Opcode, Value};

use super::fir::{self, Clause};
use crate::{FrontEnd, Refusal, Repair, Step};

pub const REPAIR: Repair = Repair {
    name: "schedules",
    front_end: FrontEnd::Flang,
    releases: &[22],
    steps: &[Step::Fir(mark_chunks), Step::Compile(pass_chunks)],
};

const TEAM_MARKER: &str = "__ferry_team_chunk";
const THREAD_MARKER: &str = "__ferry_thread_chunk";
const ORDERED_MARKER: &str = "__ferry_ordered_chunk";

/// To the runtime, the largest count asks for one block each.
const BLOCKS: i64 = -1;
/// The largest that is a true size.
const LONGEST: i64 = -2;

fn mark_chunks(module: &mut fir::Module) -> Result<(), Refusal> {
    if !module.is_for_device() {
        return Ok(());
    }
    for wrapper in module.all(&["omp.wsloop", "omp.distribute"]) {
        let directive = &module[wrapper];
        let is_static = directive.property("dist_schedule_static").is_some()
            || directive.property("schedule_kind").is_some_and(|it| it.contains("static"));
        let is_ordered = directive.property("ordered").is_some();
        let chunk = match directive.range(Clause::Chunk).next() {
            Some(at) => {
                let (value, ty) = (&directive.operands[at], directive.operand_types()[at]);
                format!("fir.convert {value} : ({ty}) -> i64")
            }
            None if is_static || is_ordered => format!("arith.constant {BLOCKS} : i64"),
            None => continue,
        };
        let marker = match &*directive.name {
            _ if is_ordered => ORDERED_MARKER,
            "omp.wsloop" => THREAD_MARKER,
            _ => TEAM_MARKER,
        };
        let Some(nest) = module.inside(wrapper).find(|&it| module[it].name == "omp.loop_nest")
        else {
            continue;
        };
        let (mut outside, mut inside) = (module.code_at(wrapper), module.code_at(wrapper));
        inside.line(&format!("fir.call @{marker}({}) : (i64) -> ()", outside.value(&chunk)));
        module.put_before(module.outermost_wrapper(wrapper), outside);
        module.put_inside(nest, inside);
        module.add_function(marker, "(i64)", None);
    }
    Ok(())
}

fn pass_chunks(module: &ferry_llvm::Module<'_>) -> Result<(), Refusal> {
    for name in [TEAM_MARKER, THREAD_MARKER, ORDERED_MARKER] {
        for marker in module.calls_of(name) {
            let users = marker.function().users().into_iter().filter_map(Value::as_instruction);
            for call in users {
                let routine = call.callee().map(Value::name).unwrap_or_default();
                if routine.contains("_static_loop_") {
                    // The chunks come before the last argument, and that of the teams comes first.
                    let is_first = name == TEAM_MARKER && routine.contains("distribute_for");
                    let at = call.arguments().len() - 2 - usize::from(is_first);
                    call.set_operand(at, chunk(module, marker, call, call.arguments()[at]));
                    if name == ORDERED_MARKER {
                        let flags = call.arguments()[at + 1].ty().integer(LOOP_IS_ORDERED.into());
                        call.set_operand(at + 1, flags);
                    }
                }
            }
            marker.erase();
        }
        module.function(name).into_iter().for_each(|marker| marker.erase());
    }
    Ok(())
}

/// The argument of `marker`, as `call` can have it in place of `old`.
fn chunk<'m>(
    module: &'m ferry_llvm::Module<'m>,
    marker: Instruction<'m>,
    call: Instruction<'m>,
    old: Value<'m>,
) -> Value<'m> {
    let (builder, mut chunk) = (Builder::before(module, call), marker.arguments()[0]);
    if let Some(constant) = chunk.as_integer().filter(|it| it.cast_signed() < 0) {
        return old.ty().integer(constant);
    }
    if chunk.opcode() == Some(Opcode::LOAD) {
        // The body has it from its context, which `call` is about to pass.
        let offset = module.layout().origin(chunk.operands()[0]).offset.expect("it is a member");
        let member = builder.offset(call.arguments()[2], builder.i64(offset.cast_unsigned()));
        chunk = builder.load(chunk.ty(), member).value();
    }
    let most = builder.resize(old.ty().integer(LONGEST.cast_unsigned()), chunk.ty());
    let fits = builder.compare(Comparison::Below, chunk, most);
    builder.resize(builder.select(fits, chunk, most), old.ty())
}
