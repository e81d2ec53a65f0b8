//! In an SPMD kernel every thread runs the code around the parallel region, and clang gives each a
//! copy of its own of the variables there. So a variable that is private to `target` or `teams`, and
//! shared in the region, is not shared at all.
//!
//! Where the region may write such a variable, the first thread's copy moves to memory that the team
//! can reach, and every thread hands the region that copy. The others keep their initial values,
//! which a teams reduction combines like any others.

use std::collections::HashSet;

use ferry_llvm::Module;
use ferry_llvm::ir::{Builder, Function, Instruction, Layout, Opcode, TypeKind, Value};

use super::chunk_reductions::THREAD_COPIES;
use super::regions::{
    self, BODY, CAPTURES, FIRST_CAPTURE, PARALLEL, TEAMS_LIST, TEAMS_REDUCTION, call_runtime,
    is_call_of,
};
use crate::{FrontEnd, Refusal, Repair, Step};

pub const REPAIR: Repair = Repair {
    name: "spmd-team-variables",
    front_end: FrontEnd::Clang,
    releases: &[22],
    steps: &[Step::Compile(share_written_variables)],
};

fn share_written_variables(module: &Module<'_>) -> Result<(), Refusal> {
    let layout = module.layout();
    let mut all = module.calls_of(PARALLEL);
    all.retain(|region| regions::is_spmd_prologue(module, region.function()));
    let (mut variables, mut captures) = (Vec::new(), Vec::new());
    for &region in &all {
        let exempt = served_otherwise(&layout, region.function());
        let callers = std::iter::successors(Some(region.function()), |it| {
            Some(regions::only_call(*it)?.function())
        });
        let locals = callers.flat_map(Function::instructions).filter(|it| it.is(Opcode::ALLOCA));
        let before = captures.len();
        for local in locals.map(|it| it.value()).filter(|it| !exempt.contains(it)) {
            let mut flow = Flow::new(&layout, region);
            if flow.may_write(local) {
                // A pointer to an array section is captured by an address of its own.
                let holders =
                    flow.captures.iter().map(|it| regions::variable(&layout, it.operands()[0]));
                variables.extend(holders.chain([local]));
                captures.extend(flow.captures);
            }
        }
        if captures.len() > before {
            call_runtime(
                &Builder::after(module, region),
                "__ferry_end_sharing",
                module.void_type(),
                &[],
            );
        }
    }
    for store in distinct(captures) {
        let (b, own) = (Builder::before(module, store), store.operands()[0]);
        store.set_operand(0, call_runtime(&b, "__ferry_share", own.ty(), &[own]));
    }
    for variable in distinct(variables) {
        if let Some((local, bytes)) =
            variable.as_instruction().zip(regions::bytes_of(&layout, variable))
        {
            move_first_copy(module, local, bytes);
        }
    }
    Ok(())
}

fn distinct<T: Copy + Eq + std::hash::Hash>(items: Vec<T>) -> impl Iterator<Item = T> {
    let mut seen = HashSet::new();
    items.into_iter().filter(move |&it| seen.insert(it))
}

/// The variables of `function` for which the device runtime counts on a copy in each thread.
fn served_otherwise<'m>(layout: &Layout, function: Function<'m>) -> Vec<Value<'m>> {
    let distribution = regions::distribution(function);
    let mut found = distribution.map(|it| regions::last_values(layout, it)).unwrap_or_default();
    if function.setting(THREAD_COPIES).is_some() {
        let calls =
            function.instructions().into_iter().filter(|&it| is_call_of(it, TEAMS_REDUCTION));
        found.extend(calls.flat_map(|it| regions::listed(layout, it.arguments()[TEAMS_LIST])));
    }
    found
}

/// Gives the function's code the address that `__ferry_team_variable` chooses in place of `local`.
fn move_first_copy<'m>(module: &'m Module<'m>, local: Instruction<'m>, bytes: u64) {
    let (function, entry) = (local.function(), local.block());
    let cast = local.users().into_iter().filter_map(Value::as_instruction);
    let own = cast.into_iter().find(|it| it.is(Opcode::ADDRSPACE_CAST)).unwrap_or(local);
    let mut users = Vec::from_iter(own.users().into_iter().filter_map(Value::as_instruction));
    users.retain(|it| !it.callee().is_some_and(|it| it.name().starts_with("llvm.lifetime.")));

    // A kernel's entry block keeps its parameters and then starts the device runtime.
    let b = match function.is_kernel() {
        true => Builder::at_start(module, entry.successors()[0]),
        false => Builder::after(module, own),
    };
    let bytes = b.i64(bytes);
    let chosen = call_runtime(&b, "__ferry_team_variable", own.ty(), &[own.value(), bytes]);
    if function.is_kernel() {
        users.retain(|it| it.block() != entry);
        if regions::stores(&module.layout(), own.value()).iter().any(|it| it.block() == entry) {
            b.copy(chosen, own.value(), bytes);
        }
    }
    for user in users {
        let places = user.operands().into_iter().enumerate().filter(|(_, it)| *it == own.value());
        places.for_each(|(index, _)| user.set_operand(index, chosen));
    }
    let is_end = |it: &Instruction<'_>| match function.is_kernel() {
        true => is_call_of(*it, "__kmpc_target_deinit"),
        false => it.is(Opcode::RET),
    };
    for end in function.instructions().into_iter().filter(is_end) {
        let b = Builder::before(module, end);
        call_runtime(&b, "__ferry_end_team_variable", module.void_type(), &[chosen, bytes]);
    }
}

/// A value from which a variable can be reached.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
struct Path<'m> {
    value: Value<'m>,
    /// How many loads lead from it to the variable's address.
    loads: u32,
    is_in_region: bool,
}

/// Follows the address of one variable into one region.
struct Flow<'m, 'l> {
    layout: &'l Layout,
    region: Instruction<'m>,
    seen: HashSet<Path<'m>>,
    waiting: Vec<Path<'m>>,
    /// The stores by which the region captures it.
    captures: Vec<Instruction<'m>>,
}

impl<'m, 'l> Flow<'m, 'l> {
    /// An address that is buried deeper counts as lost from sight.
    const MOST_LOADS: u32 = 4;

    fn new(layout: &'l Layout, region: Instruction<'m>) -> Self {
        Self { layout, region, seen: HashSet::new(), waiting: Vec::new(), captures: Vec::new() }
    }

    fn may_write(&mut self, variable: Value<'m>) -> bool {
        self.add(Path { value: variable, loads: 0, is_in_region: false });
        let mut may_write = false;
        while let Some(path) = self.waiting.pop() {
            for user in path.value.users().into_iter().filter_map(Value::as_instruction) {
                may_write |= !self.follow(path, user) && path.is_in_region;
            }
        }
        may_write
    }

    fn add(&mut self, path: Path<'m>) {
        if self.seen.insert(path) {
            self.waiting.push(path);
        }
    }

    /// Says whether `user` leaves the variable as it is, and its address in sight.
    fn follow(&mut self, path: Path<'m>, user: Instruction<'m>) -> bool {
        let operands = user.operands();
        match user.opcode() {
            Some(Opcode::LOAD) => {
                if path.loads > 0
                    && matches!(user.ty().kind(), TypeKind::Pointer(_) | TypeKind::Structure)
                {
                    self.add(Path { value: user.value(), loads: path.loads - 1, ..path });
                }
            }
            Some(Opcode::STORE) if operands[0] == path.value => {
                return self.follow_store(path, user);
            }
            Some(Opcode::STORE | Opcode::ATOMIC_RMW | Opcode::CMPXCHG) => {
                return path.loads > 0 && operands[0] != path.value;
            }
            Some(Opcode::CALL | Opcode::INVOKE) => return self.follow_call(path, user),
            Some(Opcode::RET) => {
                for call in user.function().calls() {
                    self.add(Path { value: call.value(), ..path });
                }
            }
            // An address that has become a number may come back by any way.
            Some(Opcode::PTR_TO_INT) => return false,
            _ if matches!(user.ty().kind(), TypeKind::Integer(_) | TypeKind::Void) => {}
            _ => self.add(Path { value: user.value(), ..path }),
        }
        true
    }

    fn follow_store(&mut self, path: Path<'m>, store: Instruction<'m>) -> bool {
        let (slot, captures) = (store.operands()[1], self.region.arguments()[CAPTURES]);
        let index = regions::stores(self.layout, captures).iter().position(|&it| it == store);
        let body = self.region.arguments()[BODY].as_function();
        let Some((index, body)) = index.zip(body) else {
            return self.follow_into(slot, Path { loads: path.loads + 1, ..path });
        };
        self.captures.push(store);
        let value = body.parameters()[FIRST_CAPTURE + index];
        self.add(Path { value, is_in_region: true, ..path });
        true
    }

    /// Follows the local variable that `address` points into.
    fn follow_into(&mut self, address: Value<'m>, path: Path<'m>) -> bool {
        let value = self.layout.origin(address).base;
        let is_in_sight = value.opcode() == Some(Opcode::ALLOCA) && path.loads <= Self::MOST_LOADS;
        if is_in_sight {
            self.add(Path { value, ..path });
        }
        is_in_sight
    }

    fn follow_call(&mut self, path: Path<'m>, call: Instruction<'m>) -> bool {
        let Some(callee) = call.callee().and_then(Value::as_function) else { return false };
        let (name, arguments, parameters) = (callee.name(), call.arguments(), callee.parameters());
        if name.starts_with("llvm.memcpy.") || name.starts_with("llvm.memmove.") {
            return match arguments[0] == path.value {
                true => path.loads > 0,
                false => path.loads == 0 || self.follow_into(arguments[0], path),
            };
        }
        if callee.is_declaration() || arguments.len() != parameters.len() {
            return name.starts_with("llvm.lifetime.");
        }
        for (_, value) in arguments.into_iter().zip(parameters).filter(|(it, _)| *it == path.value)
        {
            self.add(Path { value, ..path });
        }
        true
    }
}
