//! Valid programs that a compiler or Ferry refuses, and that are therefore not generated.
//!
//! Only a refusal with a message, or a crash of the compiler, belongs here. A wrong result does not.

use ferry_tests::Device;

use super::Generator;
use crate::model::{Directive, Language, Statement, Type, Var};

impl Generator {
    /// One of `names`, with no clauses yet.
    pub fn directive(&mut self, names: &[&'static str]) -> Directive {
        loop {
            let name = self.pick(names);
            let is_refused = match name {
                // flang: "expected OpenMP construct".
                "parallel loop" => true,
                // flang, in a loop construct: "A worksharing region may not be closely nested".
                "parallel sections" => true,
                // flang: "Call parameter type does not match function signature".
                "sections" => self.device == Device::Amdgpu,
                // flang crashes in `OpenMPIRBuilder::finalize`.
                "task" | "taskloop" => self.device == Device::Amdgpu,
                _ => false,
            };
            if !(self.is_fortran() && is_refused) {
                return Directive::new(name);
            }
        }
    }

    pub fn refuses_lastprivate(&self, directive: &Directive) -> bool {
        // flang: "not yet implemented: lastprivate clause in constructs other than simd/...".
        self.is_fortran() && directive.has("distribute") && !directive.has("simd")
    }

    pub fn refuses_collapse(&self, directive: &Directive) -> bool {
        // flang: "not yet implemented: Unhandled clause collapse in omp.loop_nest operation".
        self.is_fortran() && directive.has("taskloop")
    }

    pub fn refuses_reduction(&self, directive: &Directive, var: &Var) -> bool {
        // flang: "operand #0 does not dominate this use".
        let is_of_teams_loop =
            directive.has("teams") && directive.has("loop") && !var.extents.is_empty();
        // flang: "not yet implemented: Unhandled clause reduction in omp.taskloop operation".
        match self.language {
            Language::Fortran => is_of_teams_loop || directive.has("taskloop"),
            // clang: "Invalid record", from a `cmpxchg` whose operands differ in type.
            Language::C => var.ty == Type::Logical && !var.extents.is_empty(),
        }
    }

    /// Statements before or after the `distribute` in a `teams` region make flang crash.
    pub fn refuses_statements_in_teams(&self) -> bool {
        self.is_fortran()
    }

    /// flang crashes in `privatizeSymbol` on many constructs that are in a `block`.
    pub fn refuses_block(&self, body: &[Statement]) -> bool {
        self.is_fortran()
            && body.iter().any(|statement| match statement {
                Statement::Construct(it, _) if !it.has_any(&["atomic", "critical"]) => true,
                Statement::Construct(_, body)
                | Statement::Block(_, body)
                | Statement::Loop { body, .. } => self.refuses_block(body),
                _ => false,
            })
    }

    /// See the repair `section-step`.
    pub fn refuses_strided_update(&self) -> bool {
        self.is_fortran()
    }

    pub fn refuses_deferred_update(&self) -> bool {
        // flang: "not yet implemented: Unhandled clause depend in omp.target_update operation".
        self.is_fortran()
    }
}
