//! Code that one thread runs: statements, plain loops, and the constructs that it meets.

use super::Generator;
use super::scope::Scope;
use crate::model::Binary::{Add, Equal, Multiply};
use crate::model::{Directive, Expr, INT, Place, Range, Statement, Type, Var};

/// Bounds the iterations of a loop nest.
const MOST_ITERATIONS: i32 = 4000;

const NESTED: [&str; 12] = [
    "parallel for",
    "parallel for",
    "parallel for",
    "parallel for simd",
    "parallel",
    "parallel",
    "parallel sections",
    "parallel loop",
    "simd",
    "loop",
    "task",
    "taskloop",
];

impl Generator {
    /// Updates every output and accumulator of `scope`, perhaps around inner loops and constructs.
    pub fn sequential(&mut self, mut scope: Scope) -> Vec<Statement> {
        let (mut locals, mut body) = (Vec::new(), Vec::new());
        if self.one_in(3) {
            let local = Var::new(self.variable("t", INT, &[]));
            body.push(Statement::Assign((&local).into(), self.local_value(&scope)));
            scope.inputs.push((&local).into());
            locals.push(local);
        }
        if !scope.outputs.is_empty() && self.one_in(3) {
            let output = self.pick(&scope.outputs);
            body.push(self.update(&output, &scope));
        }
        let mut results = Vec::new();
        while self.constructs_left > 0 && !self.one_in(4) {
            self.constructs_left -= 1;
            let mut inner = scope.clone();
            inner.accumulators.retain(|it| it.operator.is_some() && !self.one_in(3));
            let own: Vec<_> =
                (0..self.rng.usize(..3))
                    .map(|_| {
                        if self.one_in(5) { self.ordered_accumulator() } else { self.accumulator() }
                    })
                    .collect();
            for accumulator in &own {
                body.extend(self.initialize(accumulator, &scope));
            }
            inner.accumulators.extend(own.iter().cloned());
            body.extend(self.nested(inner));
            results.extend(own.iter().map(|it| Place::from(&it.var)));
            locals.extend(own.into_iter().map(|it| it.var));
        }
        scope.inputs.extend(results);
        body.extend(self.updates(&scope));
        self.with_locals(locals, body)
    }

    fn local_value(&mut self, scope: &Scope) -> Expr {
        let may_have_constructs = !scope.in_simd && !scope.in_loop && scope.iterations < 300;
        match self.parallel_function.clone() {
            Some(name) if may_have_constructs && self.one_in(2) => {
                Expr::Call(name, vec![self.value(scope, 53), self.value(scope, 59)])
            }
            _ => self.value(scope, 211),
        }
    }

    fn updates(&mut self, scope: &Scope) -> Vec<Statement> {
        let mut updates: Vec<_> = scope.outputs.iter().map(|it| self.update(it, scope)).collect();
        for accumulator in &scope.accumulators {
            let Some(operator) = accumulator.operator else { continue };
            let update = self.contribute(accumulator, operator, scope);
            updates.push(if self.one_in(5) {
                Statement::IfEqual(self.value(scope, 3), 1.into(), vec![update])
            } else {
                update
            });
        }
        updates
    }

    fn nested(&mut self, scope: Scope) -> Vec<Statement> {
        let mut directive = self.directive(&NESTED);
        let name = directive.name;
        let is_task = name.starts_with("task");
        if scope.in_simd || (scope.in_loop && is_task) || self.one_in(8) {
            return vec![self.plain_loop(scope, Self::sequential)];
        }

        if name == "loop" {
            directive.add("bind(thread)");
        }
        if name != "task" {
            return vec![self.construct(directive, scope)];
        }
        // The tasks run one after another, so each has all that this thread has.
        let token = Var::new(self.variable("token", INT, &[]));
        let mut body = Vec::new();
        for _ in 0..self.rng.usize(1..3) {
            let mut task = Directive::new("task");
            task.add(format!("depend(inout: {})", token.name));
            body.push(self.construct(task, scope.clone()));
        }
        body.push(Statement::Standalone(Directive::new("taskwait")));
        self.with_locals(vec![token], body)
    }

    /// A loop that belongs to no construct.
    pub fn plain_loop(
        &mut self,
        scope: Scope,
        body: impl FnOnce(&mut Self, Scope) -> Vec<Statement>,
    ) -> Statement {
        self.iterate(scope, false, true, body)
    }

    /// A loop over the scope's next dimension. Each iteration gets its own part of the outputs.
    /// If they are `concurrent`, an output that has no such parts becomes an input.
    pub fn iterate(
        &mut self,
        mut scope: Scope,
        concurrent: bool,
        needs_private_index: bool,
        body: impl FnOnce(&mut Self, Scope) -> Vec<Statement>,
    ) -> Statement {
        let ty = self.pick(&[INT, INT, INT, Type::Integer(8)]);
        let index = Var::new(self.variable("i", ty, &[]));
        // In C, the loop itself declares its index.
        if self.is_fortran() {
            self.declare(index.clone());
            if needs_private_index {
                self.privatize(&index);
            }
        }
        let range = match scope.dimension {
            0 => scope.rows,
            1 => Range::between(0, self.columns - 1),
            _ => Range::between(0, self.rng.i32(0..=(MOST_ITERATIONS / scope.iterations).min(40))),
        };
        for output in std::mem::take(&mut scope.outputs) {
            match (output.is_element(), concurrent) {
                (false, _) => scope.outputs.push(output.at((&index).into())),
                (true, false) => scope.outputs.push(output),
                (true, true) => scope.inputs.push(output),
            }
        }
        scope.indices.push(index.clone());
        scope.iterations *= range.count;
        scope.once = scope.once.with(Multiply, Expr::from(&index).with(Equal, range.last()));
        scope.dimension += 1;

        let (first, last) = (Expr::from(range.first), self.bound(range.last()));
        let body = body(self, scope);
        if self.one_in(5) {
            Statement::Loop { index, first: last, last: first, step: -range.step, body }
        } else {
            Statement::Loop { index, first, last, step: range.step, body }
        }
    }

    /// An expression with this value, which may be known only at run time.
    fn bound(&mut self, value: i32) -> Expr {
        if self.parameters.is_empty() || self.one_in(2) {
            return value.into();
        }
        let (parameter, known) = self.pick(&self.parameters.clone());
        Expr::from(&parameter).with(Add, value - known)
    }
}
