//! Writes a program in C.

use super::{Syntax, Text, list};
use crate::model::{
    Binary, Directive, Expr, INT, Item, Operator, Place, Program, Statement, Storage, TAG, Type,
    Var,
};

const SYNTAX: Syntax = Syntax { item, operator };

pub fn program(text: &mut Text, program: &Program) {
    text.line("#include <stdbool.h>\n#include <stdio.h>\n#include <stdlib.h>\n");
    let (globals, locals): (Vec<_>, Vec<_>) =
        program.variables.iter().partition(|var| var.storage == Storage::DeclareTarget);
    text.line("#pragma omp begin declare target");
    globals.into_iter().for_each(|var| declare(text, var));
    for function in &program.functions {
        let parameters = list(&function.parameters, |var| declarator(var, &var.name));
        text.nest(format!("int {}({parameters}) {{", function.name), "}", |text| {
            function.variables.iter().for_each(|var| declare(text, var));
            statements(text, &function.body);
            text.line(format!("return {};", expr(&function.result)));
        });
    }
    text.line("#pragma omp end declare target\n");
    text.nest("int main(void) {", "}", |text| {
        locals.into_iter().for_each(|var| declare(text, var));
        statements(text, &program.body);
    });
}

fn type_name(ty: Type) -> &'static str {
    match ty {
        Type::Integer(1) => "signed char",
        Type::Integer(2) => "short",
        Type::Integer(4) => "int",
        Type::Integer(_) => "long",
        Type::Real(4) => "float",
        Type::Real(_) => "double",
        Type::Logical => "bool",
    }
}

fn declarator(var: &Var, name: &str) -> String {
    let mut extents: Vec<_> = var.extents.iter().map(|extent| format!("[{extent}]")).collect();
    let mut name = name.to_owned();
    if var.storage == Storage::Heap {
        extents.remove(0);
        name = format!("(*{name})");
    }
    format!("{} {name}{}", type_name(var.ty), extents.concat())
}

fn declare(text: &mut Text, var: &Var) {
    if var.is_member {
        let data = declarator(var, "data");
        text.line(format!("struct {{ int tag; {data}; }} {} = {{{TAG}}};", var.name));
    } else {
        text.line(declarator(var, &var.name) + ";");
    }
    if var.storage == Storage::Heap {
        text.line(format!("{0} = malloc({1} * sizeof *{0});", path(var), var.extents[0]));
    }
}

fn statements(text: &mut Text, body: &[Statement]) {
    body.iter().for_each(|it| statement(text, it));
}

fn statement(text: &mut Text, statement: &Statement) {
    let mut braces = |head: String, body| text.nest(head + "{", "}", |text| statements(text, body));
    match statement {
        Statement::Assign(to, value) => text.line(format!("{} = {};", place(to), expr(value))),
        Statement::Combine(to, how, value) => text.line(combine(to, *how, value)),
        Statement::Loop { index, first, last, step, body } => {
            let (declaration, index) = (declarator(index, &index.name), &index.name);
            let (first, last) = (expr(first), expr(last));
            let rest = match step {
                1 => format!("{index} < {last} + 1; {index}++"),
                2.. => format!("{index} <= {last}; {index} += {step}"),
                _ => format!("{index} >= {last}; {index} -= {}", -step),
            };
            braces(format!("for ({declaration} = {first}; {rest}) "), body);
        }
        Statement::IfEqual(left, right, body) => {
            braces(format!("if ({} == {}) ", expr(left), expr(right)), body);
        }
        Statement::Block(variables, body) => text.nest("{", "}", |text| {
            variables.iter().for_each(|var| declare(text, var));
            statements(text, body);
        }),
        Statement::Construct(directive, body) => {
            pragma(text, directive, body);
            if directive.is_loop() || directive.has("atomic") {
                statements(text, body);
            } else {
                text.nest("{", "}", |text| statements(text, body));
            }
        }
        Statement::Standalone(directive) => pragma(text, directive, &[]),
        Statement::Print(shown) => {
            let values = shown.subscripts.iter().cloned().chain([Expr::Read(shown.clone())]);
            let format = " %d".repeat(shown.subscripts.len() + 1);
            let values = list(values, |it| expr(&it));
            text.line(format!("printf(\"{}{format}\\n\", {values});", shown.var.name));
        }
    }
}

fn pragma(text: &mut Text, directive: &Directive, body: &[Statement]) {
    let mut words = vec!["#pragma omp".into(), directive.name.into()];
    if let ("atomic", [Statement::Combine(_, Operator::Min | Operator::Max, _)]) =
        (directive.name, body)
    {
        words.push("compare".into());
    }
    words.extend(SYNTAX.clauses(directive));
    text.line(words.join(" "));
}

fn combine(to: &Place, how: Operator, value: &Expr) -> String {
    let (to, value) = (place(to), format!("({}){}", type_name(to.var.ty), expr(value)));
    match how {
        Operator::Min => format!("if ({to} > {value}) {{ {to} = {value}; }}"),
        Operator::Max => format!("if ({to} < {value}) {{ {to} = {value}; }}"),
        Operator::And | Operator::Or => format!("{to} = {to} {} {value};", operator(how)),
        _ => format!("{to} {}= {value};", operator(how)),
    }
}

fn operator(operator: Operator) -> &'static str {
    match operator {
        Operator::Sum => "+",
        Operator::Product => "*",
        Operator::Min => "min",
        Operator::Max => "max",
        Operator::BitAnd => "&",
        Operator::BitOr => "|",
        Operator::BitXor => "^",
        Operator::And => "&&",
        Operator::Or => "||",
    }
}

fn item(item: &Item) -> String {
    match item {
        Item::Whole(var) if var.storage == Storage::Heap => {
            format!("{}[:{}]", path(var), var.extents[0])
        }
        Item::Whole(var) => path(var),
        Item::Section(var, rows) => {
            let step = if rows.step == 1 { String::new() } else { format!(":{}", rows.step) };
            let columns = var.extents.get(1).map_or(String::new(), |it| format!("[0:{it}]"));
            format!("{}[{}:{}{step}]{columns}", path(var), rows.first, rows.count)
        }
        Item::Structure(var) if var.storage == Storage::Heap => var.name.clone(),
        Item::Structure(var) => format!("{}.tag", var.name),
    }
}

fn path(var: &Var) -> String {
    if var.is_member { format!("{}.data", var.name) } else { var.name.clone() }
}

fn place(place: &Place) -> String {
    place.subscripts.iter().fold(path(&place.var), |text, it| format!("{text}[{}]", expr(it)))
}

fn expr(value: &Expr) -> String {
    match value {
        Expr::Constant(value) => value.to_string(),
        Expr::Read(from) if from.var.ty == INT => place(from),
        Expr::Read(from) => format!("(int){}", place(from)),
        Expr::Tag(var) => format!("{}.tag", var.name),
        Expr::Call(name, arguments) => format!("{name}({})", list(arguments, expr)),
        Expr::Binary(left, operator, right) => {
            let operator = match operator {
                Binary::Add => "+",
                Binary::Subtract => "-",
                Binary::Multiply => "*",
                Binary::Remainder => "%",
                Binary::BitAnd => "&",
                Binary::ShiftLeft => "<<",
                Binary::Equal => "==",
            };
            format!("({} {operator} {})", expr(left), expr(right))
        }
    }
}
