//! Where the host may read an array.

use super::outline::{Function, Lines, Outline, Token, is_selector, is_word, text_of, tokens_of};

/// A place for the `target update` that a read needs.
#[derive(Debug, PartialEq, Eq)]
pub struct HostUse {
    pub before_line: u32,
    /// That of the `if` which guards the read, where no line fits between the two.
    pub condition: Option<String>,
}

impl Outline {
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

    pub fn host_uses(
        &self,
        lines: Lines,
        name: &str,
        directives: &[u32],
        depth: u32,
    ) -> Vec<HostUse> {
        let (path, offloading) = (tokens_of(name), self.leading_to(directives, depth));
        // Any function can use a global without being given it.
        let is_global = path.first().is_some_and(|base| self.is_global(&base.text));
        let found =
            self.uses(lines.clone(), &path, &offloading, if is_global { depth.min(2) } else { 0 });
        let offloads = |inner: &Lines| {
            directives.iter().any(|line| inner.contains(line))
                || self
                    .tokens
                    .iter()
                    .any(|it| inner.contains(&it.line) && offloading.contains(&&*it.text))
        };
        // One update serves a whole loop over the elements.
        let place = |at: usize| {
            let holds =
                |it: &&Lines| it.start() > lines.start() && it.contains(&self.tokens[at].line);
            let outermost = self
                .loops
                .iter()
                .filter(holds)
                .filter(|it| !offloads(it))
                .map(|it| *it.start())
                .min();
            let statement = self.tokens[at].statement;
            match outermost.filter(|&first| first <= statement) {
                Some(first) => HostUse { before_line: first, condition: None },
                None => HostUse { before_line: statement, condition: self.guard(at) },
            }
        };
        let mut uses = Vec::from_iter(found.into_iter().map(place));
        uses.dedup();
        uses
    }

    /// The condition of an `if` that starts the statement of `at` and ends before it, if it is
    /// harmless to test twice.
    fn guard(&self, at: usize) -> Option<String> {
        let start = self.tokens.partition_point(|token| token.line < self.tokens[at].statement);
        let close = self.closing(start + 1);
        let is_guard =
            self.text(start) == "if" && close < at && (close..at).all(|it| self.text(it) != "else");
        let condition = self.tokens.get(start + 2..close).filter(|_| is_guard)?;
        let calls = condition
            .windows(2)
            .any(|it| is_word(&it[0].text) && it[0].text != "mod" && it[1].text == "(");
        let text = text_of(condition);
        // Strings and characters have been blanked, and leave an operator at the end.
        let is_whole = text.ends_with(|it: char| it.is_alphanumeric() || it == ')');
        (is_whole && !calls && !text.contains("++") && !text.contains("--")).then_some(text)
    }

    /// The positions of the uses, looking through `depth` levels of calls.
    fn uses(&self, lines: Lines, path: &[Token], offloading: &[&str], depth: u32) -> Vec<usize> {
        let first = self.tokens.partition_point(|token| token.line < *lines.start());
        let inside =
            (first..self.tokens.len()).take_while(|&at| lines.contains(&self.tokens[at].line));
        let on_host =
            inside.filter(|&at| !self.kernels.iter().any(|it| it.contains(&self.tokens[at].line)));
        let calls_user = |at: usize| {
            let is_callee =
                |it: &&Function| it.name == self.text(at) && !offloading.contains(&&*it.name);
            let body = self.functions.iter().find(is_callee).and_then(|it| self.lines_of(it));
            body.is_some_and(|body| {
                body != lines && !self.uses(body, path, offloading, depth - 1).is_empty()
            })
        };
        on_host
            .filter(|&at| self.reads(at, path, offloading) || (depth > 0 && calls_user(at)))
            .collect()
    }

    /// Whether the array called `path` stands at `at`, and its elements may be read there.
    fn reads(&self, at: usize, path: &[Token], offloading: &[&str]) -> bool {
        const NO_READERS: [&str; 9] = [
            "swap",
            "sizeof",
            "free",
            "size",
            "shape",
            "lbound",
            "ubound",
            "allocated",
            "move_alloc",
        ];
        let is_mention =
            path.iter().enumerate().all(|(offset, it)| self.text(at + offset) == it.text);
        if !is_mention || is_selector(self.text(at.wrapping_sub(1))) {
            return false;
        }
        let is_arrow = |at: usize| [self.text(at), self.text(at.wrapping_add(1))] == ["=", ">"];
        let is_element = self.text(at + path.len()) == "[";
        match self.opening_before(at).map(|open| self.text(open.wrapping_sub(1))) {
            Some(callee) if offloading.contains(&callee) || NO_READERS.contains(&callee) => {
                is_element
            }
            Some(callee) => is_element || self.is_fortran || is_word(callee),
            // The name alone is a pointer in C, as it is beside Fortran's arrow.
            None => {
                is_element
                    || (self.is_fortran
                        && !is_arrow(at + path.len())
                        && !is_arrow(at.wrapping_sub(2)))
            }
        }
    }
}
