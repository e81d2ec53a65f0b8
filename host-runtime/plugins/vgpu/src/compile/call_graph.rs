//! Which functions can call which.

use std::collections::{HashMap, HashSet};

use ferry_jit::llvm::Module;
use ferry_jit::llvm::ir::{Function, Instruction, Value};

use super::emit::{is_thunk, thunk};
use super::kernels::KernelFacts;
use crate::services;

pub struct CallGraph<'m> {
    callees: HashMap<Function<'m>, HashSet<Function<'m>>>,
    /// What an indirect call may reach.
    address_taken: Vec<Function<'m>>,
}

impl<'m> CallGraph<'m> {
    pub fn of(module: &'m Module<'_>, kernels: &[KernelFacts]) -> Self {
        let functions = module.definitions();
        let kernels: HashSet<_> = kernels.iter().map(|kernel| kernel.function(module)).collect();
        let escapes = |function: &Function<'m>| {
            let only_calls = |user: Value<'m>| {
                user.as_instruction().is_some_and(|call| {
                    call.callee() == Some(function.value()) && !call.arguments().contains(function)
                })
            };
            !kernels.contains(function) && !function.users().into_iter().all(only_calls)
        };
        let address_taken = functions.iter().copied().filter(escapes).collect();
        let mut graph = Self { callees: HashMap::new(), address_taken };
        for function in functions {
            let calls = if is_thunk(function) { Vec::new() } else { function.instructions() };
            let callees = calls.into_iter().flat_map(|call| graph.targets(call)).collect();
            graph.callees.insert(function, callees);
        }
        graph
    }

    /// What `instruction` may call.
    pub fn targets(&self, instruction: Instruction<'m>) -> Vec<Function<'m>> {
        match instruction.callee().map(Value::as_function) {
            Some(Some(function)) => vec![function],
            Some(None) => self.address_taken.clone(),
            None => Vec::new(),
        }
    }

    /// Whether `function` is called only by name, and never from within itself.
    pub fn can_inline(&self, function: Function<'m>) -> bool {
        let callees = self.callees.get(&function).into_iter().flatten().copied();
        !self.address_taken.contains(&function)
            && !close(callees, &self.callees).contains(&function)
    }

    /// `root`, and all that it may call.
    pub fn reached_from(&self, root: Function<'m>) -> HashSet<Function<'m>> {
        close([root], &self.callees)
    }

    /// The functions in which threads can meet, at a barrier or in a warp.
    pub fn synchronising(&self, module: &'m Module<'_>) -> HashSet<Function<'m>> {
        let meetings = [services::BARRIER, services::WARP, services::CONVERGE];
        self.reaching(meetings.into_iter().filter_map(|service| thunk(module, service)))
    }

    /// `goals`, and all that may call one.
    pub fn reaching(&self, goals: impl IntoIterator<Item = Function<'m>>) -> HashSet<Function<'m>> {
        let mut callers: HashMap<_, HashSet<_>> = HashMap::new();
        for (&caller, callees) in &self.callees {
            callees
                .iter()
                .for_each(|&callee| _ = callers.entry(callee).or_default().insert(caller));
        }
        close(goals, &callers)
    }
}

fn close<'m>(
    start: impl IntoIterator<Item = Function<'m>>,
    edges: &HashMap<Function<'m>, HashSet<Function<'m>>>,
) -> HashSet<Function<'m>> {
    let (mut found, mut pending) = (HashSet::new(), Vec::from_iter(start));
    while let Some(function) = pending.pop() {
        if found.insert(function) {
            pending.extend(edges.get(&function).into_iter().flatten());
        }
    }
    found
}
