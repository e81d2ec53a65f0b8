//! clang makes two loops of `teams distribute parallel for`: one over chunks, and in it a parallel region
//! in which each thread takes an iteration. The optimiser then takes the chunk to be the largest team, so
//! if teams are launched smaller, most of them get no work.
//!
//! One loop that strides over the whole grid gives each thread the iterations that clang meant it to have.

use ferry_abi::schedule::{DISTRIBUTE_CHUNKED, DISTRIBUTE_WHOLE, GRID_CHUNKED, STATIC_CHUNKED};
use ferry_llvm::Module;
use ferry_llvm::ir::{Builder, Comparison, Flow, Instruction, Opcode, Value};

use super::regions::{self, SCHEDULE, has_schedule, is_call_of, only};
use crate::{FrontEnd, Refusal, Repair, Step};

pub const REPAIR: Repair = Repair {
    name: "chunk-loops",
    front_end: FrontEnd::Clang,
    releases: &[21, 22, 23],
    steps: &[Step::Compile(fuse_all)],
};

/// Places among the arguments of a parallel region, and of the call that starts a loop.
const CONDITION: usize = 2;
const THREADS: usize = 3;
const CHUNK: usize = 8;

fn fuse_all(module: &Module<'_>) -> Result<(), Refusal> {
    for region in regions::parallel_calls(module) {
        let Some([outer, inner]) = default_loops(module, region) else { continue };
        if run_once(module, region).is_some() {
            let number = |schedule: i32| module.integer_type(32).integer(schedule as u64);
            outer.set_operand(SCHEDULE, number(DISTRIBUTE_WHOLE));
            inner.set_operand(SCHEDULE, number(GRID_CHUNKED));
            narrow_test(module, inner);
        }
    }
    Ok(())
}

/// The calls that start the loops around and in `region`, if they have clang's default schedules and
/// all threads of each team take part.
fn default_loops<'m>(module: &Module<'_>, region: Instruction<'m>) -> Option<[Instruction<'m>; 2]> {
    let outer = regions::distribution(region.function())?;
    let inner = only(regions::spmd_region_code(module, region)?.into_iter().filter(|it| {
        it.callee().is_some_and(|it| it.name().starts_with("__kmpc_for_static_init"))
    }))?;
    let number = |call: Instruction<'_>, place: usize| call.arguments()[place].as_integer();
    let is_default = has_schedule(outer, DISTRIBUTE_CHUNKED)
        && is_team_size(outer.arguments()[CHUNK])
        && has_schedule(inner, STATIC_CHUNKED)
        && number(inner, CHUNK) == Some(1)
        && number(region, CONDITION) == Some(1)
        && number(region, THREADS).is_some_and(|it| it as i32 == -1);
    is_default.then_some([outer, inner])
}

fn is_team_size(chunk: Value<'_>) -> bool {
    chunk.as_instruction().is_some_and(|it| match it.opcode() {
        Some(opcode) if opcode.is_cast() => is_team_size(it.operands()[0]),
        _ => is_call_of(it, "__kmpc_get_hardware_num_threads_in_block"),
    })
}

/// Makes the loop around `region` end after its first iteration.
fn run_once<'m>(module: &'m Module<'m>, region: Instruction<'m>) -> Option<()> {
    let flow = Flow::of(region.function());
    let inside = flow.index.get(&region.block())?;
    let header = only((0..flow.blocks.len()).filter(|&it| flow.loop_at(it).contains(inside)))?;
    let (body, exits) = (flow.loop_at(header), flow.blocks[header].successors());
    let exit = only(exits.into_iter().filter(|it| !body.contains(&flow.index[it])))?;
    let back = flow.blocks[only(flow.latches(header))?].terminator();
    (back.block().successors().len() == 1).then(|| {
        Builder::before(module, back).jump(exit);
        back.erase();
    })
}

/// clang tests an `int` counter in 64 bits, in case it has overflowed. Across the grid, the runtime
/// deals so that it cannot.
fn narrow_test<'m>(module: &'m Module<'m>, start: Instruction<'m>) -> Option<()> {
    let header = only(start.block().successors().into_iter())?;
    let test = only(header.instructions().into_iter().filter(|it| it.is(Opcode::ICMP)))?;
    let [wide, upper] = test.operands()[..] else { return None };
    let counter = (wide.opcode()? == Opcode::SEXT).then(|| wide.operands()[0])?;
    let b = Builder::before(module, test);
    test.replace_with(b.compare(Comparison::LessOrEqual, counter, b.resize(upper, counter.ty())));
    Some(())
}
