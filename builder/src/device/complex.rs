//! Gives the device runtime's complex functions the names and signatures that compilers call.
//!
//! rustc's part defines `__ferry_complex_<name>`, which takes the parts of each argument as doubles.

use std::fmt::Write;

use ferry_llvm::Module;
use ferry_llvm::ir::TypeKind;

const PREFIX: &str = "__ferry_complex_";

/// How a call passes a complex argument.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Passing {
    /// As the address of a copy.
    ByAddress,
    /// As its two parts.
    Parts,
    /// As a structure.
    Structure,
    /// As an array of integers, and so is a result.
    Words,
}

/// A set of entry points, one for each function.
#[derive(Clone, Copy)]
pub struct Form {
    /// What comes before and after C's name.
    pub affixes: [&'static str; 2],
    /// `float` or `double`.
    pub real: &'static str,
    pub passing: Passing,
}

/// The IR of the entry points in all `forms`.
pub fn entry_points(from_rustc: &Module<'_>, forms: &[Form]) -> String {
    let mut text = String::new();
    for function in from_rustc.definitions() {
        let symbol = function.name();
        let Some(name) = symbol.strip_prefix(PREFIX) else { continue };
        let arguments = function.parameters().len() / 2;
        let gives_complex = function.result_type().kind() == TypeKind::Structure;
        let result = if gives_complex { "{ double, double }" } else { "double" };
        text += &format!(
            "declare {result} @{symbol}({}) unnamed_addr\n",
            vec!["double"; 2 * arguments].join(", ")
        );
        forms.iter().for_each(|form| text += &form.entry_point(name, arguments, gives_complex));
    }
    text
}

impl Form {
    fn entry_point(self, name: &str, arguments: usize, gives_complex: bool) -> String {
        let (real, [before, after]) = (self.real, self.affixes);
        let mut body = Body { form: self, text: String::new(), values: 0 };
        let parameters =
            Vec::from_iter((0..arguments).map(|index| self.parameter(index))).join(", ");
        let parts =
            (0..2 * arguments).map(|part| format!("double {}", body.read(part / 2, part % 2)));
        let parts = Vec::from_iter(parts).join(", ");
        let (result_type, result) = if gives_complex {
            let pair = body.add(format!("call {{ double, double }} @{PREFIX}{name}({parts})"));
            (self.aggregate(), body.repack(&pair))
        } else {
            let number = body.add(format!("call double @{PREFIX}{name}({parts})"));
            (real.to_owned(), body.convert(number, "double", real))
        };
        format!(
            "define weak hidden {result_type} @{before}{name}{after}({parameters}) alwaysinline nounwind {{\n\
             {}  ret {result_type} {result}\n}}\n",
            body.text
        )
    }

    fn member(self) -> &'static str {
        if self.passing == Passing::Words { "i32" } else { self.real }
    }

    fn aggregate(self) -> String {
        let member = self.member();
        if self.passing == Passing::Words {
            format!("[2 x {member}]")
        } else {
            format!("{{ {member}, {member} }}")
        }
    }

    fn parameter(self, index: usize) -> String {
        let (real, aggregate) = (self.real, self.aggregate());
        match self.passing {
            Passing::ByAddress => format!("ptr byval({aggregate}) %z{index}"),
            Passing::Parts => format!("{real} %z{index}.0, {real} %z{index}.1"),
            Passing::Structure | Passing::Words => format!("{aggregate} %z{index}"),
        }
    }
}

/// The instructions of an entry point. Each method returns the name of the value that it makes.
struct Body {
    form: Form,
    text: String,
    values: usize,
}

impl Body {
    fn add(&mut self, instruction: String) -> String {
        self.values += 1;
        writeln!(self.text, "  %v{} = {instruction}", self.values)
            .expect("a string takes any text");
        format!("%v{}", self.values)
    }

    fn convert(&mut self, value: String, from: &str, to: &str) -> String {
        let cast = match (from, to) {
            ("float", "double") => "fpext",
            ("double", "float") => "fptrunc",
            _ => "bitcast",
        };
        self.add(format!("{cast} {from} {value} to {to}"))
    }

    /// One part of an argument, as a double.
    fn read(&mut self, index: usize, part: usize) -> String {
        let (form, aggregate) = (self.form, self.form.aggregate());
        let member = match form.passing {
            Passing::Parts => format!("%z{index}.{part}"),
            Passing::ByAddress => {
                let whole = self.add(format!("load {aggregate}, ptr %z{index}"));
                self.add(format!("extractvalue {aggregate} {whole}, {part}"))
            }
            Passing::Structure | Passing::Words => {
                self.add(format!("extractvalue {aggregate} %z{index}, {part}"))
            }
        };
        let real = self.convert(member, form.member(), form.real);
        self.convert(real, form.real, "double")
    }

    /// A pair of doubles, as this form returns it.
    fn repack(&mut self, pair: &str) -> String {
        let (form, aggregate) = (self.form, self.form.aggregate());
        (0..2).fold("poison".to_owned(), |whole, part| {
            let double = self.add(format!("extractvalue {{ double, double }} {pair}, {part}"));
            let real = self.convert(double, "double", form.real);
            let member = self.convert(real, form.real, form.member());
            self.add(format!("insertvalue {aggregate} {whole}, {} {member}, {part}", form.member()))
        })
    }
}
