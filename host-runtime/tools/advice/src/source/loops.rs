//! The loops that repeat a directive, and what its items are called there.

use super::outline::{Function, Lines, Outline, Token, is_selector, is_word, text_of, tokens_of};

impl Outline {
    /// The names that `item` is made of, without those of members.
    fn names_in(item: &[Token]) -> impl Iterator<Item = (usize, &str)> {
        let is_name =
            |&at: &usize| is_word(&item[at].text) && (at == 0 || !is_selector(&item[at - 1].text));
        (0..item.len()).filter(is_name).map(|at| (at, &*item[at].text))
    }

    /// Whether C declares `name` on one of `lines`, with a type before it and a value after.
    fn declares(&self, lines: &Lines, name: &str) -> bool {
        let has_type = |at: usize| {
            let before = (0..at).rev().map(|at| self.text(at)).find(|it| !["*", "&"].contains(it));
            before.is_some_and(|word| is_word(word) && !["else", "do", "return"].contains(&word))
        };
        let mut mentions = (0..self.tokens.len())
            .filter(|&at| self.text(at) == name && lines.contains(&self.tokens[at].line));
        !self.is_fortran
            && mentions
                .any(|at| has_type(at) && self.text(at + 1) == "=" && self.text(at + 2) != "=")
    }

    /// The innermost loops that run `line`, through up to `depth` calls, with `item` in their terms.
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
            let is_sayable = Self::names_in(&tokens)
                .all(|(_, name)| exists(name) && !self.declares(lines, name));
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
}
