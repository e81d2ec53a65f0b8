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

pub fn is_word(text: &str) -> bool {
    text.starts_with(|it: char| it.is_alphabetic() || it == '_')
}

fn is_selector(text: &str) -> bool {
    [".", "->", "%"].contains(&text)
}

fn tokens_of(text: &str) -> Vec<Token> {
    let mut tokens = Vec::new();
    split(text, 0, &mut tokens);
    tokens
}

fn text_of(tokens: &[Token]) -> String {
    let text =
        tokens.iter().flat_map(|token| [if token.is_spaced { " " } else { "" }, &token.text]);
    String::from_iter(text).trim_start().to_owned()
}

impl Outline {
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

    fn function_at(&self, line: u32) -> Option<&Function> {
        let holds = |it: &&Function| {
            let ends =
                self.tokens.get(it.tokens.clone()).and_then(|all| all.first().zip(all.last()));
            ends.is_some_and(|(first, last)| (first.line..=last.line).contains(&line))
        };
        self.functions.iter().filter(holds).min_by_key(|it| it.tokens.len())
    }

    /// The positions of the name in each call of `function`.
    fn calls(&self, function: &Function) -> impl Iterator<Item = usize> {
        let is_inside =
            |at: usize| self.functions.iter().any(|it| it.tokens.start < at && at < it.tokens.end);
        let is_call = move |&at: &usize| {
            self.text(at) == function.name
                && (self.text(at + 1) == "(" || self.text(at.wrapping_sub(1)) == "call")
        };
        (0..self.tokens.len()).filter(is_call).filter(move |&at| is_inside(at))
    }

    /// Whether `name` is mentioned outside every function.
    fn is_global(&self, name: &str) -> bool {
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
    fn opening_before(&self, position: usize) -> Option<usize> {
        let (statement, mut depth) = (self.tokens[position].statement, 0);
        let mut earlier =
            (0..position).rev().take_while(|&at| self.tokens[at].statement == statement);
        earlier.find(|&at| {
            depth += i32::from(self.text(at) == ")") - i32::from(self.text(at) == "(");
            depth < 0
        })
    }

    /// The names that `item` is made of, without those of members.
    fn names_in(item: &[Token]) -> impl Iterator<Item = (usize, &str)> {
        let is_name =
            |&at: &usize| is_word(&item[at].text) && (at == 0 || !is_selector(&item[at - 1].text));
        (0..item.len()).filter(is_name).map(|at| (at, &*item[at].text))
    }

    pub fn loops_around(&self, line: u32, item: &str, depth: u32) -> Vec<(Lines, String)> {
        let Some(function) = self.function_at(line) else { return Vec::new() };
        let tokens = tokens_of(item);
        let around = self.loops.iter().filter(|lines| lines.contains(&line));
        // A directive's own loop, which is its kernel, starts with it.
        let around = around.filter(|lines| {
            !self.directives.iter().any(|it| it.start() == lines.start() && it.contains(&line))
        });
        if let Some(lines) = around.min_by_key(|lines| lines.end() - lines.start()) {
            let before = self.tokens[function.tokens.clone()]
                .iter()
                .take_while(|it| it.line < *lines.start());
            let exists = |name: &str| {
                self.is_fortran
                    || name == "this"
                    || before.clone().any(|it| it.text == name)
                    || self.is_global(name)
            };
            let is_sayable = Self::names_in(&tokens).all(|(_, name)| exists(name));
            return Vec::from_iter(is_sayable.then(|| (lines.clone(), item.to_owned())));
        }
        let through = |call: usize| {
            let item = self.in_callers_terms(&tokens, function, call)?;
            Some(self.loops_around(self.tokens[call].line, &item, depth.checked_sub(1)?))
        };
        self.calls(function).filter_map(through).flatten().collect()
    }

    /// `item` with the arguments of the call at `call` in place of the parameters of `function`.
    fn in_callers_terms(&self, item: &[Token], function: &Function, call: usize) -> Option<String> {
        let arguments = if self.text(call + 1) == "(" { self.list(call + 1) } else { Vec::new() };
        let mut words = Vec::from_iter(item.iter().map(|token| token.text.clone()));
        for (at, name) in Self::names_in(item) {
            let Some(number) = function.parameters.iter().position(|it| it == name) else {
                if self.is_global(name) || name == "sizeof" { continue } else { return None }
            };
            let argument = *arguments.get(number)?;
            let is_path =
                |it: &[Token]| it.iter().all(|it| is_word(&it.text) || is_selector(&it.text));
            words[at] = match argument {
                // The whole array holds any section of it, whatever bounds the callee gives it.
                _ if self.is_fortran && at == 0 && !item.iter().any(|it| it.text == "%") => {
                    return is_path(argument).then(|| text_of(argument));
                }
                [sign, path @ ..]
                    if sign.text == "&" && is_path(path) && words.get(at + 1)? == "->" =>
                {
                    words[at + 1] = ".".to_owned();
                    text_of(path)
                }
                _ if is_path(argument) => text_of(argument),
                _ if at == 0 => return None,
                [number] => number.text.clone(),
                _ => format!("({})", text_of(argument)),
            };
        }
        let spaced = |(token, word): (&Token, String)| {
            if token.is_spaced { format!(" {word}") } else { word }
        };
        Some(item.iter().zip(words).map(spaced).collect())
    }

    /// The functions that hold one of `lines`, or reach such a function in at most `depth` calls.
    fn leading_to(&self, lines: &[u32], depth: u32) -> Vec<&str> {
        let functions = Vec::from_iter(lines.iter().filter_map(|&line| self.function_at(line)));
        let mut names = Vec::from_iter(functions.iter().map(|function| &*function.name));
        if let Some(depth) = depth.checked_sub(1) {
            let mut calls = Vec::from_iter(
                functions.iter().flat_map(|it| self.calls(it)).map(|at| self.tokens[at].line),
            );
            calls.sort_unstable();
            calls.dedup();
            names.extend(self.leading_to(&calls, depth));
        }
        names
    }

    pub fn host_uses(&self, lines: Lines, name: &str, directives: &[u32], depth: u32) -> Vec<u32> {
        let (path, offloading) = (tokens_of(name), self.leading_to(directives, depth));
        let is_use = |&at: &usize| {
            let line = self.tokens[at].line;
            let is_mention = lines.contains(&line)
                && path.iter().enumerate().all(|(offset, it)| self.text(at + offset) == it.text)
                && !is_selector(self.text(at.wrapping_sub(1)))
                && !self.kernels.iter().any(|kernel| kernel.contains(&line));
            is_mention && {
                let callee = self.opening_before(at).map(|open| self.text(open.wrapping_sub(1)));
                let is_element = self.text(at + path.len()) == "[";
                match callee {
                    Some(callee) if offloading.contains(&callee) || callee == "swap" => is_element,
                    Some(callee) => is_element || self.is_fortran || is_word(callee),
                    // In C the name alone is a pointer, as in a swap.
                    None => is_element || self.is_fortran,
                }
            }
        };
        let mut statements = Vec::from_iter(
            (0..self.tokens.len()).filter(is_use).map(|at| self.tokens[at].statement),
        );
        statements.dedup();
        statements
    }
}
