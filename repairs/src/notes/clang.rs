//! Lost scalars in C and C++. clang keeps a copy of each kernel for the host, and this reads that.

use ferry_abi::map_type::MapType;
use ferry_llvm::Module;
use ferry_llvm::ir::{Block, Function, Instruction, Layout, Opcode, Value};
use ferry_mapping::Variable;
use rustc_hash::FxHashSet;

use super::LostScalar;
use crate::clang::regions::{is_call_of, stores};

const KERNEL_PREFIX: &str = "__omp_offloading_";

/// Each with the call that launches its kernel.
pub fn lost_scalars<'m>(module: &'m Module<'m>) -> Vec<(Instruction<'m>, LostScalar)> {
    let layout = module.layout();
    let of_launch = |launch: Instruction<'m>| {
        Some(lost_in(&layout, launch)?.into_iter().map(move |it| (launch, it)))
    };
    module.calls_of("__tgt_target_kernel").into_iter().filter_map(of_launch).flatten().collect()
}

fn is_kernel_call(instruction: &Instruction<'_>) -> bool {
    instruction.callee().is_some_and(|it| it.name().starts_with(KERNEL_PREFIX))
}

fn users(value: Value<'_>) -> impl Iterator<Item = Instruction<'_>> {
    value.users().into_iter().filter_map(Value::as_instruction)
}

fn lost_in(layout: &Layout, launch: Instruction<'_>) -> Option<Vec<LostScalar>> {
    let fallback =
        launch.block().successors().first()?.instructions().into_iter().find(is_kernel_call)?;
    let list = |prefix: &str| {
        let stored =
            stores(layout, *launch.arguments().last()?).into_iter().map(|it| it.operands()[0]);
        stored
            .filter_map(Value::as_variable)
            .find(|it| it.name().starts_with(prefix))?
            .initialiser()
    };
    let (kinds, names) = (list(".offload_maptypes")?.as_words()?, list(".offload_mapnames"));
    let kinds = kinds.into_iter().map(MapType::from_bits_retain).enumerate();
    let parameters = kinds.filter(|(_, it)| it.contains(MapType::KERNEL_PARAMETER));
    let kernel = fallback.callee()?.as_function()?;
    let describe =
        |((index, kind), (argument, parameter)): ((usize, MapType), (Value<'_>, Value<'_>))| {
            let variable = captured(layout, argument)
                .filter(|_| kind.contains(MapType::LITERAL | MapType::IMPLICIT))?;
            let store = Flow::default()
                .unused_result(parameter)
                .filter(|_| is_read_after(layout, fallback, variable))?;
            let label = names
                .and_then(|it| it.operands().get(index)?.as_variable()?.initialiser()?.as_bytes());
            let label = String::from_utf8_lossy(&label.unwrap_or_default())
                .trim_end_matches('\0')
                .to_owned();
            let name = Variable::parse(label.leak()).map_or("", |it| it.expression).to_owned();
            let place = |it: Instruction<'_>| {
                it.source_positions().into_iter().next().map(|(path, line, _)| (path, line))
            };
            let (file, directive_line) = place(launch).unwrap_or_default();
            let store_line = place(store).map_or(directive_line, |it| it.1);
            Some(LostScalar {
                name,
                file: file.to_string_lossy().into_owned(),
                store_line,
                directive_line,
            })
        };
    Some(
        parameters
            .zip(fallback.arguments().into_iter().zip(kernel.parameters()))
            .filter_map(describe)
            .collect(),
    )
}

/// The variable whose value a kernel gets as `argument`. clang passes it through a slot as wide as a pointer.
fn captured<'m>(layout: &Layout, argument: Value<'m>) -> Option<Value<'m>> {
    let slot = argument.as_instruction().filter(|it| it.is(Opcode::LOAD))?.operands()[0];
    let [store] = stores(layout, slot)[..] else { return None };
    let mut value = store.operands()[0].as_instruction()?;
    // A `bool` is narrowed and widened again.
    while value.opcode()?.is_cast() {
        value = value.operands()[0].as_instruction()?;
    }
    value.is(Opcode::LOAD).then(|| value.operands()[0])
}

/// Whether the host may read `variable` after `fallback`, before it assigns to it.
fn is_read_after<'m>(layout: &Layout, fallback: Instruction<'m>, variable: Value<'m>) -> bool {
    if variable.opcode() != Some(Opcode::ALLOCA) {
        return true;
    }
    let kernels = fallback.function().instructions().into_iter().filter(is_kernel_call);
    let slots = FxHashSet::from_iter(
        kernels
            .flat_map(|it| it.arguments())
            .filter(|&it| captured(layout, it) == Some(variable))
            .map(|it| it.operands()[0]),
    );
    let is_capture = |load: Instruction<'m>| {
        users(load.value()).all(|it| it.is(Opcode::STORE) && slots.contains(&it.operands()[1]))
    };
    let (mut pending, mut seen) = (fallback.block().successors(), FxHashSet::default());
    while let Some(block) = pending.pop() {
        let uses = |it: &Instruction<'m>| {
            it.operands().contains(&variable) && !(it.is(Opcode::LOAD) && is_capture(*it))
        };
        match block.instructions().into_iter().find(uses) {
            Some(it) if it.is(Opcode::STORE) && it.operands()[1] == variable || is_lifetime(it) => {
            }
            Some(_) => return true,
            None => pending.extend(block.successors().into_iter().filter(|&it| seen.insert(it))),
        }
    }
    false
}

fn is_lifetime(instruction: Instruction<'_>) -> bool {
    instruction.callee().is_some_and(|it| it.name().starts_with("llvm.lifetime."))
}

/// What a value of the kernel has to do with the scalar.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Role {
    /// It is computed from the scalar.
    Value,
    /// It points to the scalar, or to one of clang's copies that stand for it.
    Scalar,
    /// It points to a temporary that holds a `Value`.
    Temporary,
    /// It points to a slot that holds a `Scalar`.
    Slot,
}

/// Follows a scalar through a kernel, whose regions are functions of their own.
#[derive(Default)]
struct Flow<'m> {
    pending: Vec<(Value<'m>, Role)>,
    seen: FxHashSet<(Value<'m>, Role)>,
    /// The addresses that depend on it, and so must turn out to be its own.
    destinations: Vec<Value<'m>>,
    store: Option<Instruction<'m>>,
}

impl<'m> Flow<'m> {
    /// A store to the scalar that `parameter` brings, if its values serve only to work out its next one.
    fn unused_result(mut self, parameter: Value<'m>) -> Option<Instruction<'m>> {
        self.add(parameter, Role::Value);
        while let Some((value, role)) = self.pending.pop() {
            for user in users(value).filter(|&it| !is_lifetime(it)) {
                match role {
                    Role::Value => self.follow_value(value, user)?,
                    _ => self.follow_address(value, role, user)?,
                }
            }
        }
        let is_own = |&it: &Value<'m>| {
            [Role::Scalar, Role::Temporary].iter().any(|&role| self.seen.contains(&(it, role)))
        };
        self.store.filter(|_| self.destinations.iter().all(is_own))
    }

    fn add(&mut self, value: Value<'m>, role: Role) {
        self.pending.extend(self.seen.insert((value, role)).then_some((value, role)));
    }

    fn follow_value(&mut self, value: Value<'m>, user: Instruction<'m>) -> Option<()> {
        match user.opcode()? {
            Opcode::STORE if user.operands()[1].opcode() == Some(Opcode::ALLOCA) => {
                self.add(
                    user.operands()[1],
                    if is_parameter(value) { Role::Scalar } else { Role::Temporary },
                );
            }
            Opcode::STORE => self.destinations.push(user.operands()[1]),
            Opcode::ATOMIC_RMW | Opcode::CMPXCHG => self.destinations.push(user.operands()[0]),
            Opcode::BR => self.follow_branch(user.block())?,
            _ if is_pure(user) => self.add(user.value(), Role::Value),
            _ => self.pass(value, Role::Value, user)?,
        }
        Some(())
    }

    /// As in `if (x > most) most = x`, the branch may decide on the scalar's next value, and on nothing else.
    fn follow_branch(&mut self, test: Block<'m>) -> Option<()> {
        let [then, other] = test.successors()[..] else { return None };
        let joins = |arm: Block<'m>, at: Block<'m>| arm.successors() == [at];
        let (arms, join) = match then.successors()[..] {
            _ if joins(other, then) => (vec![other], then),
            [join] if join == other => (vec![then], join),
            [join] if joins(other, join) => (vec![then, other], join),
            _ => return None,
        };
        for instruction in arms.into_iter().flat_map(Block::instructions) {
            match instruction.opcode()? {
                Opcode::STORE => self.destinations.push(instruction.operands()[1]),
                Opcode::LOAD | Opcode::BR | Opcode::GET_ELEMENT_PTR => {}
                _ => is_pure(instruction).then_some(())?,
            }
        }
        let choices = join.instructions().into_iter().filter(|it| it.is(Opcode::PHI));
        choices.for_each(|it| self.add(it.value(), Role::Value));
        Some(())
    }

    fn follow_address(
        &mut self,
        address: Value<'m>,
        role: Role,
        user: Instruction<'m>,
    ) -> Option<()> {
        let operands = user.operands();
        match user.opcode()? {
            Opcode::LOAD => {
                self.add(user.value(), if role == Role::Slot { Role::Scalar } else { Role::Value })
            }
            Opcode::STORE if operands[0] == address => {
                let is_slot = role == Role::Scalar && operands[1].opcode() == Some(Opcode::ALLOCA);
                is_slot.then(|| self.add(operands[1], Role::Slot))?;
            }
            Opcode::STORE | Opcode::ATOMIC_RMW | Opcode::CMPXCHG => {
                let is_copy = user.is(Opcode::STORE) && is_parameter(operands[0]);
                self.store = self.store.or((role == Role::Scalar && !is_copy).then_some(user));
                // `atomic capture` hands the old value on. A compare-and-swap's is only for its next try.
                if user.is(Opcode::ATOMIC_RMW) {
                    self.add(user.value(), Role::Value);
                }
            }
            _ if role == Role::Scalar => self.pass(address, role, user)?,
            _ => return None,
        }
        Some(())
    }

    /// Follows an argument of `call` into the body of a region.
    fn pass(&mut self, value: Value<'m>, role: Role, call: Instruction<'m>) -> Option<()> {
        let (arguments, forks) = (call.arguments(), ["__kmpc_fork_teams", "__kmpc_fork_call"]);
        // Such a call has three arguments of its own, and its body two.
        let is_fork = forks.iter().any(|it| is_call_of(call, it));
        let (body, shift) = if is_fork { (arguments[2], 1) } else { (call.callee()?, 0) };
        let is_clangs =
            |it: &Function<'m>| !it.is_declaration() && it.name().starts_with(KERNEL_PREFIX);
        let parameters = body.as_function().filter(is_clangs)?.parameters();
        for (at, _) in arguments.iter().enumerate().filter(|it| *it.1 == value) {
            self.add(*parameters.get(at.checked_sub(shift)?)?, role);
        }
        Some(())
    }
}

/// A `bool` is widened before it is stored.
fn is_parameter(value: Value<'_>) -> bool {
    match value.opcode() {
        Some(Opcode::ZEXT) => is_parameter(value.operands()[0]),
        _ => value.is_parameter(),
    }
}

fn is_pure(instruction: Instruction<'_>) -> bool {
    let is_maths = |name: String| {
        ["llvm.", "fmax", "fmin", "fabs"].iter().any(|it| name.starts_with(it))
            && !name.starts_with("llvm.mem")
    };
    let others = [Opcode::ICMP, Opcode::FCMP, Opcode::FNEG, Opcode::SELECT, Opcode::PHI];
    instruction.opcode().is_some_and(|it| it.is_cast() || it.is_binary() || others.contains(&it))
        || instruction.callee().map(Value::name).is_some_and(is_maths)
}
