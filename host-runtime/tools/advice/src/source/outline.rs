//! The little that is known of a source file, whatever its language.

use std::ops::{Range, RangeInclusive};

pub type Lines = RangeInclusive<u32>;

#[derive(Default)]
pub struct Outline {
    pub is_fortran: bool,
    /// Without comments or directives. Fortran's are in lower case.
    pub tokens: Vec<Token>,
    /// The lines that each `target` directive stands on.
    pub directives: Vec<Lines>,
    pub loops: Vec<Lines>,
    /// The code that runs on the device.
    pub kernels: Vec<Lines>,
    pub functions: Vec<Function>,
}

pub struct Token {
    pub text: String,
    pub line: u32,
    /// The first line of its statement.
    pub statement: u32,
    /// Whether a space comes before it.
    pub is_spaced: bool,
}

pub struct Function {
    pub name: String,
    pub parameters: Vec<String>,
    /// From its name to its end.
    pub tokens: Range<usize>,
}

/// Appends the words, numbers, strings and marks of `text`.
pub fn split(text: &str, line: u32, tokens: &mut Vec<Token>) {
    let mut rest = text;
    while let Some(first) = rest.trim_start().chars().next() {
        let is_spaced = !rest.starts_with(first);
        rest = rest.trim_start();
        let length = match first {
            _ if is_word(rest) || first.is_ascii_digit() => {
                rest.find(|it: char| !it.is_alphanumeric() && it != '_').unwrap_or(rest.len())
            }
            _ if rest.starts_with("->") || rest.starts_with("::") => 2,
            _ => first.len_utf8(),
        };
        tokens.push(Token { text: rest[..length].to_owned(), line, statement: line, is_spaced });
        rest = &rest[length..];
    }
}

/// Whether the `words` after `omp` move data, and run no kernel.
pub fn is_data_directive(words: &str) -> bool {
    ["data", "enter", "exit", "update"].iter().any(|it| words.starts_with(&format!("target {it}")))
}

pub fn is_word(text: &str) -> bool {
    text.starts_with(|it: char| it.is_alphabetic() || it == '_')
}

pub fn is_selector(text: &str) -> bool {
    [".", "->", "%"].contains(&text)
}

pub fn tokens_of(text: &str) -> Vec<Token> {
    let mut tokens = Vec::new();
    split(text, 0, &mut tokens);
    tokens
}

pub fn text_of(tokens: &[Token]) -> String {
    let text =
        tokens.iter().flat_map(|token| [if token.is_spaced { " " } else { "" }, &token.text]);
    String::from_iter(text).trim_start().to_owned()
}

impl Outline {
    /// Only the run shows whether a `do concurrent` is a kernel, as it has no directive.
    pub fn note_launch(&mut self, line: u32) {
        let is_concurrent = |lines: &mut Lines| self.is_fortran && *lines.start() == line;
        for lines in self.loops.extract_if(.., is_concurrent) {
            self.directives.push(line..=line);
            self.kernels.push(lines);
        }
    }

    pub fn text(&self, position: usize) -> &str {
        self.tokens.get(position).map_or("", |token| &token.text)
    }

    /// The position of the bracket that closes the one at `open`, or else the end.
    pub fn closing(&self, open: usize) -> usize {
        let mut depth = 0;
        let closes = |&position: &usize| {
            match self.text(position) {
                "(" | "[" | "{" => depth += 1,
                ")" | "]" | "}" => depth -= 1,
                _ => {}
            }
            depth <= 0
        };
        (open..self.tokens.len()).find(closes).unwrap_or(self.tokens.len())
    }

    /// What stands between the commas of the list that opens at `open`.
    pub fn list(&self, open: usize) -> Vec<&[Token]> {
        let (close, mut parts) = (self.closing(open), Vec::new());
        let (mut start, mut position) = (open + 1, open + 1);
        while position <= close {
            if position == close || self.text(position) == "," {
                parts.push(&self.tokens[start..position]);
                start = position + 1;
            } else if ["(", "[", "{"].contains(&self.text(position)) {
                position = self.closing(position);
            }
            position += 1;
        }
        parts
    }

    pub fn has_directive_at(&self, line: u32) -> bool {
        self.directives.iter().any(|lines| lines.contains(&line))
    }

    pub fn function_at(&self, line: u32) -> Option<&Function> {
        let holds = |it: &&Function| self.lines_of(it).is_some_and(|lines| lines.contains(&line));
        self.functions.iter().filter(holds).min_by_key(|it| it.tokens.len())
    }

    pub fn lines_of(&self, function: &Function) -> Option<Lines> {
        let tokens = self.tokens.get(function.tokens.clone())?;
        Some(tokens.first()?.line..=tokens.last()?.line)
    }

    pub fn rest_of_function(&self, line: u32) -> Option<Lines> {
        Some(line..=*self.lines_of(self.function_at(line)?)?.end())
    }

    /// The positions of the name in each call of `function`.
    pub fn calls(&self, function: &Function) -> impl Iterator<Item = usize> {
        let is_inside =
            |at: usize| self.functions.iter().any(|it| it.tokens.start < at && at < it.tokens.end);
        let is_call = move |&at: &usize| {
            self.text(at) == function.name
                && (self.text(at + 1) == "(" || self.text(at.wrapping_sub(1)) == "call")
        };
        (0..self.tokens.len()).filter(is_call).filter(move |&at| is_inside(at))
    }

    /// Whether `name` is mentioned outside every function.
    pub fn is_global(&self, name: &str) -> bool {
        let mut mentions = (0..self.tokens.len()).filter(|&at| self.text(at) == name);
        mentions.any(|at| {
            !self.functions.iter().any(|it| it.tokens.contains(&at)) && !self.is_in_list(at)
        })
    }

    /// Whether the token is in round brackets, as a prototype's parameters and a call's arguments are.
    fn is_in_list(&self, position: usize) -> bool {
        self.opening_before(position).is_some()
    }

    /// The innermost round bracket of its statement that is open at `position`.
    pub fn opening_before(&self, position: usize) -> Option<usize> {
        let (statement, mut depth) = (self.tokens[position].statement, 0);
        let mut earlier =
            (0..position).rev().take_while(|&at| self.tokens[at].statement == statement);
        earlier.find(|&at| {
            depth += i32::from(self.text(at) == ")") - i32::from(self.text(at) == "(");
            depth < 0
        })
    }
}
