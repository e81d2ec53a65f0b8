//! The constructs in a kernel, with their clauses and what their regions hold.

use super::Generator;
use super::expression::{elements, identity, protect};
use super::scope::{Access, Accumulator, Scope};
use crate::model::{Clause, Directive, Expr, Item, Place, Statement, Storage, Type, Var};

const TEAMS: [&str; 5] =
    ["teams", "teams", "teams distribute", "teams distribute parallel for", "teams loop"];
const IN_TEAMS: [&str; 6] = [
    "distribute",
    "distribute",
    "distribute simd",
    "distribute parallel for",
    "distribute parallel for",
    "distribute parallel for simd",
];
const IN_PARALLEL: [&str; 8] =
    ["for", "for", "for", "for simd", "loop", "sections", "single", "masked"];
const SCHEDULES: [&str; 8] =
    ["static", "static, 1", "static, 5", "dynamic", "dynamic, 3", "guided", "auto", "runtime"];

impl Generator {
    /// Completes `directive` with clauses and a region.
    pub fn construct(&mut self, mut directive: Directive, mut scope: Scope) -> Statement {
        self.add_tuning(&mut directive);
        self.add_firstprivate(&mut directive, &scope);
        scope.in_simd |= directive.has("simd");
        scope.in_loop |= directive.has("loop");
        let mut by_order = Vec::new();
        for accumulator in std::mem::take(&mut scope.accumulators) {
            if accumulator.operator.is_none() && directive.is_loop() {
                by_order.push(accumulator);
            } else if let Some(access) = self.share(&mut directive, &accumulator, &scope) {
                let is_copy = accumulator.is_copy || directive.reduces(&accumulator.var);
                scope.accumulators.push(Accumulator { access, is_copy, ..accumulator });
            }
        }

        let takes_private = directive.name != "masked";
        if takes_private {
            self.privates.push(Vec::new());
        }
        let body = match directive.name.rsplit(' ').next() {
            _ if directive.is_loop() => vec![self.loops(&mut directive, scope, &by_order)],
            Some("target") if self.one_in(2) => {
                let teams = self.directive(&TEAMS);
                vec![self.construct(teams, scope)]
            }
            Some("teams" | "parallel") => self.replicated(scope, directive.has("teams")),
            Some("sections") => self.sections(&scope),
            _ => self.sequential(scope),
        };
        for var in self.privates.pop_if(|_| takes_private).unwrap_or_default() {
            directive.add_item("private", "", Item::Whole(var));
        }
        Statement::Construct(directive, body)
    }

    /// Adds clauses that must not change the result.
    fn add_tuning(&mut self, directive: &mut Directive) {
        let clauses: [(_, _, &[&str]); 7] = [
            ("teams", "num_teams", &["1", "2", "3", "7", "40"]),
            ("teams", "thread_limit", &["1", "8", "33", "64", "128"]),
            ("distribute", "dist_schedule", &["static", "static, 1", "static, 7", "static, 64"]),
            ("parallel", "num_threads", &["1", "2", "5", "32", "47", "64", "96"]),
            ("for", "schedule", &SCHEDULES),
            ("simd", "simdlen", &["2", "8"]),
            ("taskloop", "grainsize", &["1", "6"]),
        ];
        for (leaf, clause, arguments) in clauses {
            if directive.has(leaf) && self.rng.u32(..5) < 2 {
                directive.add(format!("{clause}({})", self.pick(arguments)));
            }
        }
        if directive.has("parallel") && !self.parameters.is_empty() && self.one_in(10) {
            let (parameter, value) = self.pick(&self.parameters.clone());
            let limit = value - self.rng.i32(0..2);
            directive.add(format!("if(parallel: {} > {limit})", parameter.name));
        }
        if directive.has_any(&["task", "taskloop"]) {
            directive.add("default(shared)");
        }
    }

    fn add_firstprivate(&mut self, directive: &mut Directive, scope: &Scope) {
        // On `distribute` or `for`, the variable would have to be shared in the enclosing region.
        let leaf = directive.name.split(' ').next();
        if !matches!(leaf, Some("target" | "teams" | "parallel" | "task" | "taskloop")) {
            return;
        }
        for Place { var, .. } in &scope.inputs {
            let is_small = var.storage == Storage::Automatic && var.extents.first() < Some(&6);
            if is_small && self.one_in(4) {
                directive.add_item("firstprivate", "", Item::Whole(var.clone()));
            }
        }
    }

    /// Chooses how the region of `directive` updates `accumulator`, if it can.
    fn share(
        &mut self,
        directive: &mut Directive,
        accumulator: &Accumulator,
        scope: &Scope,
    ) -> Option<Access> {
        let starts_threads = directive.has_any(&["teams", "parallel", "taskloop"]);
        let Some(operator) = accumulator.operator else {
            // It waits, shared, for a loop construct.
            return Some(if starts_threads { Access::Undecided } else { accumulator.access });
        };
        if accumulator.is_copy && directive.has_any(&["task", "taskloop"]) {
            return None;
        }
        let allows_atomic = !scope.in_loop && accumulator.var.ty != Type::Logical;
        // `critical` excludes only the threads of one team.
        let allows_critical = !scope.in_loop && !scope.in_simd && !directive.has("teams");
        match accumulator.access {
            Access::Atomic => return allows_atomic.then_some(Access::Atomic),
            Access::Critical => return allows_critical.then_some(Access::Critical),
            Access::Undecided if directive.has_any(&["single", "masked"]) => {
                return Some(Access::Exclusive);
            }
            Access::Undecided => {}
            Access::Exclusive if starts_threads => {}
            Access::Exclusive if !scope.in_simd && !directive.has("loop") => {
                return Some(Access::Exclusive);
            }
            // A worksharing construct cannot reduce into a variable that is private to a thread.
            Access::Exclusive if directive.has("for") || is_bound_to_parallel(directive) => {
                return None;
            }
            Access::Exclusive => {}
        }
        match self.rng.u32(..6) {
            0 if allows_atomic => Some(Access::Atomic),
            1 if allows_critical => Some(Access::Critical),
            2..5 if directive.name.ends_with("parallel") => Some(Access::Undecided),

            _ if self.refuses_reduction(directive, &accumulator.var) => None,
            _ => {
                directive.clauses.push(Clause::Reduction(operator, accumulator.var.clone()));
                Some(Access::Exclusive)
            }
        }
    }

    /// The one or two loops of a loop construct.
    fn loops(
        &mut self,
        directive: &mut Directive,
        mut scope: Scope,
        by_order: &[Accumulator],
    ) -> Statement {
        let unfilled = self.unfilled.take_if(|_| scope.dimension == 0);
        let collapses = unfilled.is_none() && self.one_in(4) && !self.refuses_collapse(directive);
        if collapses {
            directive.add("collapse(2)");
        }
        // Other threads may read any part of an output that this loop leaves alone.
        let kept = scope.outputs.extract_if(1.min(scope.outputs.len()).., |_| self.one_in(3));
        scope.inputs.extend(kept.collect::<Vec<_>>());

        let may_order = directive.has("for")
            && !directive.has_any(&["distribute", "simd"])
            && !scope.in_loop
            && !by_order.is_empty();
        let is_ordered = may_order && self.one_in(2);
        // `loop` allows `lastprivate` only for its index.
        let by_order = if directive.has("loop") || self.refuses_lastprivate(directive) {
            &[]
        } else {
            by_order
        };
        if is_ordered {
            directive.add("ordered");
        } else {
            for accumulator in by_order {
                directive.add_item("lastprivate", "", Item::Whole(accumulator.var.clone()));
            }
        }

        let body = |this: &mut Self, scope: Scope| {
            let mut body = this.sequential(scope.clone());
            if let (Some(array), Some(row)) = (&unfilled, scope.indices.last()) {
                let element = Place::from(array).at(row.into());
                body.push(Statement::Assign(element, this.value(&scope, 1009)));
            }
            let last = by_order.iter().map(|it| Place::from(&it.var));
            if is_ordered {
                let updates = last.map(|place| this.update(&place, &scope)).collect();
                body.push(Statement::Construct(Directive::new("ordered"), updates));
            } else {
                body.extend(last.map(|place| Statement::Assign(place, this.value(&scope, 1009))));
            }
            body
        };
        // Fortran's index keeps its last value after these, so each thread needs its own.
        let outlives = directive.has("simd") || directive.name == "loop";
        let known = self.variables.len();
        let nest = if collapses {
            self.iterate(scope, true, false, |this, it| vec![this.iterate(it, true, false, body)])
        } else {
            self.iterate(scope, true, false, body)
        };
        if let (true, [.., outer, _]) = (outlives && self.is_fortran(), &mut self.privates[..]) {
            outer.extend(self.variables[known..][..1 + usize::from(collapses)].iter().cloned());
        }
        nest
    }

    /// A region that every team or thread runs. Some accumulators are gathered by hand: each team
    /// or thread has a partial result, which it combines with the whole at the end.
    fn replicated(&mut self, mut scope: Scope, is_teams: bool) -> Vec<Statement> {
        let (mut locals, mut body, mut merges) = (Vec::new(), Vec::new(), Vec::new());
        for accumulator in &mut scope.accumulators {
            let Some(operator) = accumulator.operator else { continue };
            let can_merge = match accumulator.access {
                Access::Exclusive => true,
                Access::Undecided => false,
                // Neither construct may be nested directly in `teams`.
                Access::Atomic | Access::Critical => !is_teams,
            };
            if !can_merge || (is_teams && self.refuses_statements_in_teams()) || self.one_in(2) {
                continue;
            }
            let (ty, extents) = (accumulator.var.ty, &accumulator.var.extents);
            let var = Var::new(self.variable("part", ty, extents));
            let part = Accumulator {
                var,
                operator: Some(operator),
                access: Access::Exclusive,
                is_copy: false,
            };
            for (whole, part) in elements(accumulator).into_iter().zip(elements(&part)) {
                body.push(Statement::Assign(part.clone(), identity(operator, ty).into()));
                let merge = Statement::Combine(whole, operator, Expr::Read(part));
                merges.push(protect(accumulator, merge));
            }
            locals.push(part.var.clone());
            *accumulator = part;
        }
        body.extend(if is_teams { self.in_teams(scope) } else { self.in_parallel(scope) });
        body.extend(merges);
        self.with_locals(locals, body)
    }

    /// Teams cannot wait for each other, so they share out just one loop.
    fn in_teams(&mut self, scope: Scope) -> Vec<Statement> {
        let directive = self.directive(&IN_TEAMS);
        vec![self.construct(directive, scope)]
    }

    /// Constructs with a barrier between each and the next, so that one may read what another wrote.
    fn in_parallel(&mut self, scope: Scope) -> Vec<Statement> {
        let mut body = Vec::new();
        loop {
            let is_last = self.constructs_left == 0 || self.one_in(4);
            self.constructs_left -= u32::from(!is_last);
            let mut directive = self.directive(&IN_PARALLEL);
            let mut waits = directive.name != "masked";
            if directive.name == "loop" {
                directive.add(BIND_PARALLEL);
            } else if waits && self.one_in(3) {
                directive.add("nowait");
                waits = false;
            }
            body.push(self.construct(directive, scope.clone()));
            if is_last {
                return body;
            } else if !waits {
                body.push(Statement::Standalone(Directive::new("barrier")));
            }
        }
    }

    fn sections(&mut self, scope: &Scope) -> Vec<Statement> {
        let count = self.rng.usize(2..4);
        let section = |number| {
            let mut scope = scope.clone();
            scope.outputs = scope.outputs.into_iter().skip(number).step_by(count).collect();
            Statement::Construct(Directive::new("section"), self.sequential(scope))
        };
        (0..count).map(section).collect()
    }
}

const BIND_PARALLEL: &str = "bind(parallel)";

fn is_bound_to_parallel(directive: &Directive) -> bool {
    directive.clauses.iter().any(|it| matches!(it, Clause::Text(text) if text == BIND_PARALLEL))
}
