//! Values, and the statements that store them.
//!
//! No operand exceeds a few hundred, and no loop nest a few thousand iterations, so nothing
//! overflows and every sum is exact even in single precision.

use super::Generator;
use super::scope::{Access, Accumulator, Scope};
use crate::model::Binary::{Add, BitAnd, Equal, Multiply, Remainder, ShiftLeft, Subtract};
use crate::model::{Directive, Expr, INT, Operator, Place, Range, Statement, Type};

pub const NUMBERS: [Type; 5] = [INT, INT, Type::Integer(8), Type::Real(4), Type::Real(8)];
const INTEGERS: [Type; 5] = [INT, INT, Type::Integer(8), Type::Integer(2), Type::Integer(1)];

impl Generator {
    /// A value from 0 up to `limit`, which it stays below.
    pub fn value(&mut self, scope: &Scope, limit: i32) -> Expr {
        let mut sum = self.operand(scope).with(Multiply, self.rng.i32(2..90));
        // Every index counts, so that no iteration can stand in for another.
        for index in &scope.indices {
            sum = sum.with(Add, Expr::from(index).with(Multiply, self.rng.i32(1..40)));
        }
        let other = self.operand(scope);
        let other = match self.plain_function.clone() {
            Some(name) if self.one_in(8) => Expr::Call(name, vec![other, self.operand(scope)]),
            _ => other,
        };
        sum.with(Add, other).with(Remainder, limit)
    }

    fn operand(&mut self, scope: &Scope) -> Expr {
        if scope.inputs.is_empty() {
            return self.rng.i32(1..60).into();
        }
        // Later inputs are the results of inner constructs, which must show in the output.
        let count = scope.inputs.len();
        let input = &scope.inputs[self.rng.usize(..count).max(self.rng.usize(..count))];
        if input.var.is_member && self.one_in(4) {
            return Expr::Tag(input.var.clone());
        }
        self.read(input, scope)
    }

    /// Some element of `place`, cut down to the size of an operand.
    pub fn read(&mut self, place: &Place, scope: &Scope) -> Expr {
        Expr::Read(self.element(place, self.core, scope)).with(BitAnd, 255)
    }

    /// Gives `place` the subscripts that it lacks.
    fn element(&mut self, place: &Place, rows: Range, scope: &Scope) -> Place {
        let mut place = place.clone();
        while let Some(&extent) = place.var.extents.get(place.subscripts.len()) {
            let is_row = place.subscripts.is_empty() && extent == self.rows;
            let range = if is_row { rows } else { Range::between(0, extent - 1) };
            let offset = self.rng.i32(..).rem_euclid(range.count);
            place = place.at(if scope.indices.is_empty() {
                (range.first + offset * range.step).into()
            } else {
                let index = Expr::from(&self.pick(&scope.indices));
                let mut it = index.with(Add, offset).with(Remainder, range.count);
                if range.step != 1 {
                    it = it.with(Multiply, range.step);
                }
                if range.first == 0 { it } else { it.with(Add, range.first) }
            });
        }
        place
    }

    /// Changes an element of `output`, so that doing it twice or never gives another result.
    pub fn update(&mut self, output: &Place, scope: &Scope) -> Statement {
        let place = self.element(output, scope.rows, scope);
        let old = Expr::Read(place.clone()).with(Multiply, 3);
        Statement::Assign(place, old.with(Add, self.value(scope, 101)).with(Remainder, 1009))
    }

    /// A new accumulator, which nothing declares yet.
    pub fn accumulator(&mut self) -> Accumulator {
        use Operator::{And, BitAnd, BitOr, BitXor, Max, Min, Or, Product, Sum};
        let operator = self
            .pick(&[Sum, Sum, Sum, Sum, Sum, Product, Min, Max, BitAnd, BitOr, BitXor, And, Or]);
        let ty = match operator {
            Sum | Product | Min | Max => self.pick(&NUMBERS),
            BitAnd | BitOr | BitXor => self.pick(&INTEGERS),
            And | Or => Type::Logical,
        };
        let extents = if self.one_in(5) { vec![self.rng.i32(2..6)] } else { Vec::new() };
        let var = self.variable("r", ty, &extents).into();
        Accumulator { var, operator: Some(operator), access: Access::Exclusive, is_copy: false }
    }

    /// A new accumulator for `lastprivate` or `ordered`, which nothing declares yet.
    pub fn ordered_accumulator(&mut self) -> Accumulator {
        let ty = self.pick(&NUMBERS);
        let var = self.variable("last", ty, &[]).into();
        Accumulator { var, operator: None, access: Access::Exclusive, is_copy: false }
    }

    /// Gives it a value that shows in the result, unless its operator would then hide all others.
    pub fn initialize(&mut self, accumulator: &Accumulator, scope: &Scope) -> Vec<Statement> {
        let initialize = |place| {
            let value = match accumulator.operator {
                Some(Operator::Product) => 3.into(),
                None | Some(Operator::Sum | Operator::BitXor) => self.value(scope, 101),
                Some(operator) => identity(operator, accumulator.var.ty).into(),
            };
            Statement::Assign(place, value)
        };
        elements(accumulator).into_iter().map(initialize).collect()
    }

    /// Contributes to an accumulator that has an operator.
    pub fn contribute(&mut self, to: &Accumulator, operator: Operator, scope: &Scope) -> Statement {
        let place = self.element(&(&to.var).into(), scope.rows, scope);
        // These operators saturate, so few iterations may have an effect.
        let rare = self.value(scope, (scope.iterations / 3) | 3).with(Equal, 1);
        let bit = rare.clone().with(ShiftLeft, self.value(scope, value_bits(to.var.ty)));
        let value = match operator {
            Operator::Sum => self.value(scope, 31).with(Add, 1),
            Operator::Product => {
                let sign = Expr::from(1).with(Subtract, rare.with(Multiply, 2));
                sign.with(Multiply, scope.once.clone().with(Add, 1))
            }
            Operator::Min | Operator::Max => self.value(scope, 10007).with(Subtract, 5000),
            Operator::BitAnd => Expr::from(identity(operator, to.var.ty)).with(Subtract, bit),
            Operator::BitOr => bit,
            Operator::BitXor => self.value(scope, 127),
            Operator::And => Expr::from(1).with(Subtract, rare),
            Operator::Or => rare,
        };
        protect(to, Statement::Combine(place, operator, value))
    }
}

/// Puts an update of `accumulator` in the construct that its access calls for.
pub fn protect(accumulator: &Accumulator, update: Statement) -> Statement {
    let directive = match accumulator.access {
        Access::Exclusive => return update,
        Access::Undecided => unreachable!("only a construct can update it"),
        Access::Atomic => Directive::new("atomic"),
        Access::Critical => {
            let mut critical = Directive::new("critical");
            // Every update of one variable must use the same name, or none.
            if accumulator.var.name.ends_with(['0', '3', '6']) {
                critical.add(format!("({}_lock)", accumulator.var.name));
            }
            critical
        }
    };
    Statement::Construct(directive, vec![update])
}

pub fn elements(accumulator: &Accumulator) -> Vec<Place> {
    let whole = Place::from(&accumulator.var);
    match accumulator.var.extents.first() {
        Some(&extent) => (0..extent).map(|it| whole.clone().at(it.into())).collect(),
        None => vec![whole],
    }
}

/// A value that no contribution to a variable of type `ty` is changed by.
pub fn identity(operator: Operator, ty: Type) -> i32 {
    match operator {
        Operator::Sum | Operator::BitOr | Operator::BitXor | Operator::Or => 0,
        Operator::Product | Operator::And => 1,
        Operator::Min => 20000,
        Operator::Max => -20000,
        Operator::BitAnd => i32::MAX >> (31 - value_bits(ty)),
    }
}

fn value_bits(ty: Type) -> i32 {
    match ty {
        Type::Integer(bytes @ ..4) => i32::from(bytes) * 8 - 1,
        _ => 31,
    }
}
