//! Writes a program as source text. Each language has a [`Syntax`]; what they share is here.

mod c;
mod fortran;

use crate::model::{Clause, Directive, Item, Language, Operator, Program};

pub fn source(program: &Program, language: Language) -> String {
    let mut text = Text::default();
    match language {
        Language::C => c::program(&mut text, program),
        Language::Fortran => fortran::program(&mut text, program),
    }
    text.text
}

#[derive(Default)]
struct Text {
    text: String,
    depth: usize,
}

impl Text {
    fn line(&mut self, line: impl AsRef<str>) {
        self.text += &format!("{}{}\n", "  ".repeat(self.depth), line.as_ref());
    }

    fn nest(&mut self, open: impl AsRef<str>, close: &str, body: impl FnOnce(&mut Self)) {
        self.line(open);
        self.depth += 1;
        body(self);
        self.depth -= 1;
        if !close.is_empty() {
            self.line(close);
        }
    }
}

/// How a language spells the parts of clauses.
struct Syntax {
    item: fn(&Item) -> String,
    operator: fn(Operator) -> &'static str,
}

impl Syntax {
    fn clauses(&self, directive: &Directive) -> Vec<String> {
        let spell = |clause: &Clause| match clause {
            Clause::Text(text) => text.clone(),
            Clause::Item { name, modifier: "", item } => format!("{name}({})", (self.item)(item)),
            Clause::Item { name, modifier, item } => {
                format!("{name}({modifier}: {})", (self.item)(item))
            }
            Clause::Reduction(operator, var) => {
                format!("reduction({}: {})", (self.operator)(*operator), var.name)
            }
        };
        directive.clauses.iter().map(spell).collect()
    }
}

fn list<T>(items: impl IntoIterator<Item = T>, spell: impl FnMut(T) -> String) -> String {
    items.into_iter().map(spell).collect::<Vec<_>>().join(", ")
}
