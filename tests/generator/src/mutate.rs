//! Drops one clause or barrier from a valid program, where that is certain to make a race.
//!
//! The certainty comes from the program's text alone: a loop that several threads share, with a statement
//! that every iteration runs. So it owes nothing to the race detector that the mutant is to test.

use std::collections::HashMap;

use fastrand::Rng;

use crate::model::{
    Binary, Clause, Directive, Expr, INT, Item, Place, Program, Statement, Storage, Var, Variable,
};

/// More than any chunk that the generator gives one thread.
const FEWEST_ITERATIONS: i32 = 8;
const EXCHANGED: i32 = 50;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Dropped {
    Reduction,
    Private,
    /// `atomic` or `critical`.
    Exclusion,
    Barrier,
}

impl Dropped {
    pub fn of(seed: u64) -> Self {
        let kinds = [Self::Reduction, Self::Private, Self::Exclusion, Self::Barrier];
        kinds[Rng::with_seed(seed).usize(..kinds.len())]
    }
}

/// What is known of the constructs around a statement.
#[derive(Clone, Copy, Default)]
struct Around {
    in_teams: bool,
    in_parallel: bool,
    /// Whether the innermost parallel region is sure to have several threads.
    has_threads: bool,
    is_limited: bool,
}

struct Mutator {
    /// The variables that the main program sets to a constant.
    constants: HashMap<String, i32>,
    /// The chances met so far, and the number of the one to take.
    chances: Vec<Dropped>,
    chosen: Option<usize>,
    /// If not, it only adds what the mutant has too.
    drops: bool,
    added: Vec<Var>,
    /// The variable that then races.
    racing: Option<String>,
}

/// Changes `program` to its mutant if it `drops`, and else to that one's original. Gives
/// the variable that then races, or `None` if there is no chance to drop that `kind`.
pub fn mutate(program: &mut Program, kind: Dropped, seed: u64, drops: bool) -> Option<String> {
    let constant = |it: &Statement| match it {
        Statement::Assign(place, Expr::Constant(value)) => Some((place.var.name.clone(), *value)),
        _ => None,
    };
    let constants = program.body.iter().filter_map(constant).collect();
    let mut mutator = Mutator {
        constants,
        chances: Vec::new(),
        chosen: None,
        drops,
        added: Vec::new(),
        racing: None,
    };
    mutator.walk(&mut program.body, Around::default());

    let (chances, mut rng) = (std::mem::take(&mut mutator.chances), Rng::with_seed(seed));
    mutator.chosen =
        Some(rng.choice(Vec::from_iter((0..chances.len()).filter(|&it| chances[it] == kind)))?);
    mutator.walk(&mut program.body, Around::default());
    program.variables.extend(mutator.added);
    mutator.racing
}

fn has_clause(directive: &Directive, starts: &[&str]) -> bool {
    let matches = |it: &Clause| matches!(it, Clause::Text(text) if starts.iter().any(|it| text.starts_with(it)));
    directive.clauses.iter().any(matches)
}

/// The statements of `body` that run whenever it does, outside any further construct.
fn certain(body: &mut [Statement]) -> Vec<&mut Statement> {
    let mut found = Vec::new();
    for statement in body {
        match statement {
            Statement::Block(_, body) | Statement::Loop { body, .. } => found.extend(certain(body)),
            _ => found.push(statement),
        }
    }
    found
}

fn scalar_written(statement: &Statement) -> Option<&Var> {
    match statement {
        Statement::Assign(place, _) | Statement::Combine(place, ..) => {
            Some(&place.var).filter(|it| it.extents.is_empty())
        }
        _ => None,
    }
}

impl Mutator {
    fn value(&self, expr: &Expr) -> Option<i32> {
        match expr {
            Expr::Constant(value) => Some(*value),
            Expr::Read(place) => self.constants.get(&place.var.name).copied(),
            Expr::Binary(left, Binary::Add, right) => Some(self.value(left)? + self.value(right)?),
            Expr::Binary(left, Binary::Subtract, right) => {
                Some(self.value(left)? - self.value(right)?)
            }
            _ => None,
        }
    }

    /// Counts a chance, and tells whether it is the one to take.
    fn takes(&mut self, kind: Dropped, racing: &str) -> bool {
        self.chances.push(kind);
        let is_chosen = self.chosen == Some(self.chances.len() - 1);
        self.racing = self.racing.take().or(is_chosen.then(|| racing.to_owned()));
        is_chosen
    }

    fn walk(&mut self, body: &mut [Statement], around: Around) {
        for statement in certain(body) {
            let Statement::Construct(directive, body) = statement else { continue };
            if directive
                .has_any(&["single", "masked", "sections", "task", "taskloop", "loop", "simd"])
            {
                continue;
            }
            let mut inner = around;
            inner.in_teams |= directive.has("teams");
            // In a generic kernel, the main thread's warp counts against the limit.
            let is_small =
                has_clause(directive, &["thread_limit(8)", "thread_limit(33)", "thread_limit(64)"]);
            inner.is_limited |= has_clause(directive, &["thread_limit(1)"])
                || is_small && !directive.has("parallel");
            if directive.has("parallel") {
                let is_serial = around.in_parallel
                    || inner.is_limited
                    || has_clause(directive, &["if(", "num_threads(1)"]);
                (inner.in_parallel, inner.has_threads) = (true, !is_serial);
            }
            if inner.has_threads && directive.has("for") {
                self.in_loop(directive, body, around);
            } else if inner.has_threads && directive.name.ends_with("parallel") && !inner.in_teams {
                self.add_exchange(body);
            }
            self.walk(body, inner);
        }
    }

    fn in_loop(&mut self, directive: &mut Directive, body: &mut [Statement], around: Around) {
        let [Statement::Loop { first, last, step, body, .. }] = body else { return };
        let iterations =
            self.value(first).zip(self.value(last)).map(|(first, last)| (last - first) / *step + 1);
        // With `distribute`, a team may get a single iteration. Then only what teams share is sure to race.
        let is_distributed = directive.has("distribute");
        let is_spread = !is_distributed
            || directive.has("teams") && !has_clause(directive, &["dist_schedule(static, 1)"]);
        if iterations.is_none_or(|it| it < FEWEST_ITERATIONS) || !is_spread {
            return;
        }
        for statement in certain(body) {
            if let Statement::Construct(guard, update) = statement
                && guard.has_any(&["atomic", "critical"])
                && let Some(var) = update.first().and_then(scalar_written)
            {
                if self.takes(Dropped::Exclusion, &var.name) && self.drops {
                    *statement = update.remove(0);
                }
                continue;
            }
            // Inside `teams`, each team may have a copy of its own, and too few iterations.
            let Some(var) =
                scalar_written(statement).filter(|_| !is_distributed || !around.in_teams)
            else {
                continue;
            };
            let kind = match directive.reduces(var) {
                true => Dropped::Reduction,
                // The optimiser removes a variable that the host does not see.
                false if directive.lists("private", var) && directive.has("target") => {
                    Dropped::Private
                }
                false => continue,
            };
            if self.takes(kind, &var.name) && self.drops {
                directive.clauses.retain(|clause| match clause {
                    Clause::Reduction(_, it) | Clause::Item { item: Item::Whole(it), .. } => {
                        it != var
                    }
                    _ => true,
                });
                if directive.has("target") {
                    directive.add_item("map", "tofrom", Item::Whole(var.clone()));
                }
            }
        }
    }

    /// No barrier of a generated region is certain to matter, so this adds one that is.
    fn add_exchange(&mut self, body: &mut Vec<Statement>) {
        if !self.takes(Dropped::Barrier, "given") {
            return;
        }
        let variable = |name: &str, extents: &[i32]| {
            let (name, extents) = (name.to_owned(), extents.to_vec());
            Var::new(Variable {
                name,
                ty: INT,
                extents,
                lower_bound: 0,
                storage: Storage::Automatic,
                is_member: false,
            })
        };
        let [given, taken, index] = [
            variable("given", &[EXCHANGED]),
            variable("taken", &[EXCHANGED]),
            variable("turn", &[]),
        ];
        let share = |directive, statement| {
            let (first, last) = (0.into(), (EXCHANGED - 1).into());
            Statement::Construct(
                directive,
                vec![Statement::Loop {
                    index: index.clone(),
                    first,
                    last,
                    step: 1,
                    body: vec![statement],
                }],
            )
        };
        let (mut first, mirrored) =
            (Directive::new("for"), Expr::from(EXCHANGED - 1).with(Binary::Subtract, &index));
        first.add("nowait");
        let give = share(
            first,
            Statement::Assign(Place::from(&given).at((&index).into()), (&index).into()),
        );
        let take = Statement::Assign(
            Place::from(&taken).at((&index).into()),
            Expr::Read(Place::from(&given).at(mirrored)),
        );
        let barrier = (!self.drops).then(|| Statement::Standalone(Directive::new("barrier")));
        body.splice(
            ..0,
            [give].into_iter().chain(barrier).chain([share(Directive::new("for"), take)]),
        );
        self.added.extend([given, taken, index]);
    }
}
