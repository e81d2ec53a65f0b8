//! Makes a valid program from a seed.
//!
//! Invariant: OpenMP specifies all that the program prints, and that is what it prints with its
//! directives ignored. Three things keep it so:
//!
//! - a [`Scope`] says what the code at one point may read and write without a race;
//! - `host` tracks which rows are newer on which side, and copies them before they are used;
//! - `expression` keeps all arithmetic exact, so the order of a reduction does not matter.

mod construct;
mod expression;
mod host;
mod refused;
mod scope;
mod sequential;

use std::mem;

use fastrand::Rng;
use ferry_tests::Device;
use scope::Scope;

use crate::model::{
    Expr, Function, INT, Language, Program, Range, Statement, Storage, Type, Var, Variable,
};

/// The rows and columns of a program's arrays. Either may outnumber the threads of a team.
const SHAPES: [(i32, i32); 5] = [(300, 5), (130, 9), (45, 33), (24, 70), (14, 150)];

pub fn program(seed: u64, language: Language, device: Device, kernels: u32) -> Program {
    let mut rng = Rng::with_seed(seed);
    let (rows, columns) = SHAPES[rng.usize(..SHAPES.len())];
    let mut generator = Generator {
        core: Range::between(rng.i32(0..4), rows - rng.i32(1..4)),
        rng,
        language,
        device,
        rows,
        columns,
        names: 0,
        variables: Vec::new(),
        privates: Vec::new(),
        parameters: Vec::new(),
        plain_function: None,
        parallel_function: None,
        constructs_left: 0,
        unfilled: None,
    };
    let functions = vec![generator.function(0), generator.function(1)];
    let body = generator.main(kernels);
    Program { variables: generator.variables, functions, body }
}

struct Generator {
    rng: Rng,
    language: Language,
    /// Decides only which forms the compiler refuses.
    device: Device,
    rows: i32,
    columns: i32,
    /// The rows that kernels use. Every mapped section includes them.
    core: Range,
    /// How many names have been made.
    names: u32,
    /// What the function being made declares.
    variables: Vec<Var>,
    /// For each enclosing construct that takes a `private` clause, the variables to put there.
    privates: Vec<Vec<Var>>,
    /// Scalars that never change, with their values. The device's compiler cannot see those.
    parameters: Vec<(Var, i32)>,
    /// The name of a function without constructs, which any expression may call.
    plain_function: Option<String>,
    /// The name of a function that may have constructs.
    parallel_function: Option<String>,
    /// Bounds the size of the kernel or function being made, and so the time to compile it.
    constructs_left: u32,
    /// An array that the next loop over rows is to fill without reading it.
    unfilled: Option<Var>,
}

impl Generator {
    fn one_in(&mut self, times: u32) -> bool {
        self.rng.u32(..times) == 0
    }

    fn pick<T: Clone>(&mut self, choices: &[T]) -> T {
        choices[self.rng.usize(..choices.len())].clone()
    }

    fn is_fortran(&self) -> bool {
        self.language == Language::Fortran
    }

    fn name(&mut self, stem: &str) -> String {
        self.names += 1;
        format!("{stem}{}", self.names)
    }

    /// An automatic variable, which nothing declares yet.
    fn variable(&mut self, stem: &str, ty: Type, extents: &[i32]) -> Variable {
        Variable {
            name: self.name(stem),
            ty,
            extents: extents.to_vec(),
            lower_bound: self.pick(&[1, 1, 0, -2]),
            storage: Storage::Automatic,
            is_member: false,
        }
    }

    /// Declares a variable in the function being made.
    fn declare(&mut self, var: impl Into<Var>) -> Var {
        let var = var.into();
        self.variables.push(var.clone());
        var
    }

    /// Gives each thread that runs the code being made a copy of `var`.
    fn privatize(&mut self, var: &Var) {
        if let Some(privates) = self.privates.last_mut() {
            privates.push(var.clone());
        }
    }

    /// Wraps `body` in the declarations of `locals`: a block, or else a `private` clause.
    fn with_locals(&mut self, locals: Vec<Var>, body: Vec<Statement>) -> Vec<Statement> {
        let as_block = self.one_in(if self.is_fortran() { 5 } else { 2 });
        if as_block && !locals.is_empty() && !self.refuses_block(&body) {
            return vec![Statement::Block(locals, body)];
        }
        for var in locals {
            self.privatize(&var);
            self.declare(var);
        }
        body
    }

    fn function(&mut self, constructs: u32) -> Function {
        let name = self.name("f");
        let parameters = Vec::from(["x", "y"].map(|it| Var::new(self.variable(it, INT, &[]))));
        let mut scope = Scope::new(self.core, parameters.iter().map(Into::into).collect());
        scope.dimension = 2;
        let (mut body, result): (_, Expr);
        if constructs == 0 {
            (body, result) = (Vec::new(), self.value(&scope, 61));
            self.plain_function = Some(name.clone());
        } else {
            self.constructs_left = constructs;
            let total = self.accumulator();
            self.declare(total.var.clone());
            body = self.initialize(&total, &scope);
            scope.accumulators.push(total.clone());
            body.extend(self.sequential(scope.clone()));
            result = self.read(&(&total.var).into(), &scope);
            self.parallel_function = Some(name.clone());
        }
        Function { name, parameters, variables: mem::take(&mut self.variables), body, result }
    }
}
