//! Writes a program in Fortran, whose subscripts are reversed and start at a variable's lower bound.

use super::{Syntax, Text, list};
use crate::model::{
    Binary, Directive, Expr, INT, Item, Operator, Place, Program, Statement, Storage, TAG, Type,
    Var,
};

const SYNTAX: Syntax = Syntax { item, operator };

pub fn program(text: &mut Text, program: &Program) {
    let (globals, locals): (Vec<_>, Vec<_>) =
        program.variables.iter().partition(|var| var.storage == Storage::DeclareTarget);
    text.nest("module device_code", "end module\n", |text| {
        text.line("implicit none");
        for var in globals {
            declare(text, var);
            text.line(format!("!$omp declare target({})", var.name));
        }
        text.line("contains");
        for function in &program.functions {
            let parameters = list(&function.parameters, |var| var.name.clone());
            let head = format!("recursive integer function {}({parameters})", function.name);
            text.nest(head + " result(r)", "end function", |text| {
                text.line("!$omp declare target");
                text.line(format!("integer, intent(in) :: {parameters}"));
                function.variables.iter().for_each(|var| declare(text, var));
                statements(text, &function.body);
                text.line(format!("r = {}", expr(&function.result)));
            });
        }
    });
    text.nest("program generated", "end program", |text| {
        text.line("use device_code");
        text.line("implicit none");
        locals.iter().for_each(|var| declare(text, var));
        for var in locals {
            if var.is_member {
                text.line(format!("{}%tag = {TAG}", var.name));
            }
            if var.storage == Storage::Heap {
                text.line(format!("allocate ({}{})", path(var), bounds(var)));
            }
        }
        statements(text, &program.body);
    });
}

fn bounds(var: &Var) -> String {
    let lower = var.lower_bound;
    dimensions(var.extents.iter().map(|extent| format!("{lower}:{}", lower + extent - 1)))
}

/// Parenthesises subscripts that are in C's order.
fn dimensions(parts: impl DoubleEndedIterator<Item = String>) -> String {
    let parts = list(parts.rev(), |it| it);
    if parts.is_empty() { parts } else { format!("({parts})") }
}

fn declare(text: &mut Text, var: &Var) {
    let ty = match var.ty {
        Type::Integer(kind) => format!("integer({kind})"),
        Type::Real(kind) => format!("real({kind})"),
        Type::Logical => "logical".into(),
    };
    let name = if var.is_member { "data" } else { &var.name };
    let declaration = if var.storage == Storage::Heap {
        format!("{ty}, allocatable :: {name}{}", dimensions(var.extents.iter().map(|_| ":".into())))
    } else {
        format!("{ty} :: {name}{}", bounds(var))
    };
    if var.is_member {
        text.nest(format!("type {}_type", var.name), "end type", |text| {
            text.line("integer :: tag");
            text.line(declaration);
        });
        text.line(format!("type({0}_type) :: {0}", var.name));
    } else {
        text.line(declaration);
    }
}

fn statements(text: &mut Text, body: &[Statement]) {
    body.iter().for_each(|it| statement(text, it));
}

fn statement(text: &mut Text, statement: &Statement) {
    match statement {
        Statement::Assign(to, value) => text.line(format!("{} = {}", place(to), stored(to, value))),
        Statement::Combine(to, how, value) => {
            let (to, value, how) = (place(to), stored(to, value), operator(*how));
            if how.starts_with(char::is_alphabetic) {
                text.line(format!("{to} = {how}({to}, {value})"));
            } else {
                text.line(format!("{to} = {to} {how} {value}"));
            }
        }
        Statement::Loop { index, first, last, step, body } => {
            let step = if *step == 1 { String::new() } else { format!(", {step}") };
            let head = format!("do {} = {}, {}{step}", index.name, expr(first), expr(last));
            text.nest(head, "end do", |text| statements(text, body));
        }
        Statement::IfEqual(left, right, body) => {
            let head = format!("if ({} == {}) then", expr(left), expr(right));
            text.nest(head, "end if", |text| statements(text, body));
        }
        Statement::Block(variables, body) => text.nest("block", "end block", |text| {
            variables.iter().for_each(|var| declare(text, var));
            statements(text, body);
        }),
        Statement::Construct(directive, body) => construct(text, directive, body),
        Statement::Standalone(directive) => {
            text.line(sentinel(directive.name, &SYNTAX.clauses(directive)));
        }
        Statement::Print(shown) => {
            let values = shown.subscripts.iter().cloned().chain([Expr::Read(shown.clone())]);
            let values = list(values, |it| expr(&it));
            text.line(format!("print '(a, *(1x, i0))', '{}', {values}", shown.var.name));
        }
    }
}

fn construct(text: &mut Text, directive: &Directive, body: &[Statement]) {
    let name = directive.name.replace("for", "do");
    // These belong on the end directive: the name of a `critical`, and a worksharing `nowait`.
    let (mut clauses, mut at_end) = (SYNTAX.clauses(directive), Vec::new());
    if directive.has("critical") {
        at_end.clone_from(&clauses);
    } else if !directive.has("target") {
        at_end.extend(clauses.extract_if(.., |clause| clause == "nowait"));
    }
    let needs_end = !directive.is_loop() && !directive.has_any(&["atomic", "section"]);
    let end = (needs_end || !at_end.is_empty()).then(|| sentinel(&format!("end {name}"), &at_end));
    text.nest(sentinel(&name, &clauses), &end.unwrap_or_default(), |text| statements(text, body));
}

fn sentinel(name: &str, clauses: &[String]) -> String {
    clauses.iter().fold(format!("!$omp {name}"), |line, clause| line + " " + clause)
}

fn operator(operator: Operator) -> &'static str {
    match operator {
        Operator::Sum => "+",
        Operator::Product => "*",
        Operator::Min => "min",
        Operator::Max => "max",
        Operator::BitAnd => "iand",
        Operator::BitOr => "ior",
        Operator::BitXor => "ieor",
        Operator::And => ".and.",
        Operator::Or => ".or.",
    }
}

fn item(item: &Item) -> String {
    match item {
        Item::Whole(var) => path(var),
        Item::Section(var, rows) => {
            let step = if rows.step == 1 { String::new() } else { format!(":{}", rows.step) };
            let (first, last) = (rows.first + var.lower_bound, rows.last() + var.lower_bound);
            let columns = if var.extents.len() == 2 { ":, " } else { "" };
            format!("{}({columns}{first}:{last}{step})", path(var))
        }
        Item::Structure(var) => format!("{}%tag", var.name),
    }
}

fn path(var: &Var) -> String {
    if var.is_member { format!("{}%data", var.name) } else { var.name.clone() }
}

fn place(place: &Place) -> String {
    let subscript = |it: &Expr| match place.var.lower_bound {
        0 => expr(it),
        lower => format!("{} {lower:+}", expr(it)),
    };
    path(&place.var) + &dimensions(place.subscripts.iter().map(subscript))
}

/// `value`, converted to the type of `to`.
fn stored(to: &Place, value: &Expr) -> String {
    match to.var.ty {
        INT => expr(value),
        Type::Integer(kind) => format!("int({}, {kind})", expr(value)),
        Type::Real(kind) => format!("real({}, {kind})", expr(value)),
        Type::Logical => format!("({} /= 0)", expr(value)),
    }
}

fn expr(value: &Expr) -> String {
    match value {
        Expr::Constant(value @ ..0) => format!("({value})"),
        Expr::Constant(value) => value.to_string(),
        Expr::Read(from) => match from.var.ty {
            INT => place(from),
            Type::Logical => format!("merge(1, 0, {})", place(from)),
            _ => format!("int({})", place(from)),
        },
        Expr::Tag(var) => format!("{}%tag", var.name),
        Expr::Call(name, arguments) => format!("{name}({})", list(arguments, expr)),
        Expr::Binary(left, operator, right) => {
            let (left, right) = (expr(left), expr(right));
            match operator {
                Binary::Add => format!("({left} + {right})"),
                Binary::Subtract => format!("({left} - {right})"),
                Binary::Multiply => format!("({left} * {right})"),
                Binary::Remainder => format!("mod({left}, {right})"),
                Binary::BitAnd => format!("iand({left}, {right})"),
                Binary::ShiftLeft => format!("ishft({left}, {right})"),
                Binary::Equal => format!("merge(1, 0, {left} == {right})"),
            }
        }
    }
}
