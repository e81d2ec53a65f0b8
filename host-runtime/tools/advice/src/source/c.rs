//! The outline of C and C++.

use super::outline::{Function, Lines, Outline, is_data_directive, is_word, split};

const STATEMENTS: [&str; 6] = ["for", "while", "if", "switch", "catch", "constexpr"];
/// Statements nest no deeper than this in code that people write.
const DEEPEST_NESTING: u32 = 200;

pub fn outline(text: &str) -> Outline {
    let mut outline = Outline::default();
    // Each `#pragma omp`, with its words after `omp` and the position of the token that follows it.
    let mut pragmas = Vec::<(Lines, String, usize)>::new();
    let code = without_comments_or_strings(text);
    let mut lines = code.lines().zip(1..);
    while let Some((line, first)) = lines.next() {
        let Some(rest) = line.trim_start().strip_prefix('#') else {
            split(line, first, &mut outline.tokens);
            continue;
        };
        let (mut whole, mut last) = (rest.trim_end().to_owned(), first);
        while whole.ends_with('\\')
            && let Some((more, number)) = lines.next()
        {
            whole.pop();
            whole.extend([" ", more.trim_end()]);
            last = number;
        }
        let words = Vec::from_iter(whole.split_whitespace()).join(" ");
        if let Some(words) = words.strip_prefix("pragma omp ") {
            pragmas.push((first..=last, words.to_owned(), outline.tokens.len()));
        }
    }
    mark_statements(&mut outline);

    let last_line = |outline: &Outline, start: usize| {
        let end = outline.tokens.get(statement_end(outline, start, DEEPEST_NESTING));
        end.or(outline.tokens.last()).map_or(0, |token| token.line)
    };
    for (lines, words, next) in pragmas.iter().filter(|pragma| pragma.1.starts_with("target")) {
        outline.directives.push(lines.clone());
        if !is_data_directive(words) {
            outline.kernels.push(*lines.start()..=last_line(&outline, *next));
        }
    }
    for at in 0..outline.tokens.len() {
        let is_tail_of_do = || outline.text(outline.closing(at + 1) + 1) == ";";
        if matches!(outline.text(at), "for" | "do")
            || (outline.text(at) == "while" && !is_tail_of_do())
        {
            // A directive such as `parallel for` must stay next to its loop.
            let own = pragmas.iter().find(|it| it.2 == at && !is_standalone(&it.1));
            let first = own.map_or(outline.tokens[at].line, |pragma| *pragma.0.start());
            outline.loops.push(first..=last_line(&outline, at).max(first));
        } else if let Some(function) = function_at(&outline, at) {
            outline.functions.push(function);
        }
    }
    outline
}

fn is_standalone(words: &str) -> bool {
    is_data_directive(words)
        || ["taskwait", "barrier", "flush"].iter().any(|it| words.starts_with(it))
}

/// Blanks comments and what is between quotes, and keeps every line where it is.
fn without_comments_or_strings(text: &str) -> String {
    let (mut code, mut rest) = (String::new(), text);
    while let Some(start) = rest.find(['/', '"', '\'']) {
        let (before, from) = rest.split_at(start);
        code += before;
        let length = match from.as_bytes() {
            [b'/', b'/', ..] => from.find('\n').unwrap_or(from.len()),
            [b'/', b'*', ..] => from[2..].find("*/").map_or(from.len(), |end| end + 4),
            [b'/', ..] => 0,
            [b'\'', ..] if before.ends_with(|it: char| it.is_ascii_digit()) => 1,
            [quote, after @ ..] => {
                let mut is_escaped = false;
                let ends = |&byte: &u8| {
                    let ends = !is_escaped && (byte == *quote || byte == b'\n');
                    is_escaped = !is_escaped && byte == b'\\';
                    ends
                };
                after.iter().position(ends).map_or(from.len(), |end| end + 2)
            }
            [] => 0,
        };
        code.push(if length == 0 { '/' } else { ' ' });
        code.extend(from[..length].chars().filter(|&letter| letter == '\n'));
        rest = &from[length.max(1)..];
    }
    code + rest
}

/// A line can be put before a statement only where one ends. So the body of an `if` without braces
/// counts as part of the `if`, and so does an `else`.
fn mark_statements(outline: &mut Outline) {
    let (mut start, mut depth) = (None, 0);
    // The start of the last statement in each open block.
    let mut latest = vec![0];
    for token in &mut outline.tokens {
        let continued = latest.last().copied().filter(|_| token.text == "else");
        token.statement = *start.get_or_insert(continued.unwrap_or(token.line));
        latest.pop();
        match &*token.text {
            "}" => {}
            "{" => latest.extend([token.statement; 2]),
            _ => latest.push(token.statement),
        }
        depth += i32::from(token.text == "(") - i32::from(token.text == ")");
        if depth <= 0 && matches!(&*token.text, ";" | "{" | "}") {
            (start, depth) = (None, 0);
        }
    }
}

/// The position of the last token of the statement that starts at `start`.
fn statement_end(outline: &Outline, start: usize, depth: u32) -> usize {
    let Some(depth) = depth.checked_sub(1) else { return outline.tokens.len() };
    let body = |head: usize| statement_end(outline, outline.closing(head + 1) + 1, depth);
    match outline.text(start) {
        "{" => outline.closing(start),
        "for" | "while" | "switch" => body(start),
        "do" => body(statement_end(outline, start + 1, depth) + 1),
        "if" => match body(start) {
            end if outline.text(end + 1) == "else" => statement_end(outline, end + 2, depth),
            end => end,
        },
        _ => {
            let mut at = start;
            while !matches!(outline.text(at), ";" | "") {
                at = outline.closing(at) + 1;
            }
            at
        }
    }
}

fn function_at(outline: &Outline, at: usize) -> Option<Function> {
    let name = outline.text(at);
    if !is_word(name) || STATEMENTS.contains(&name) || outline.text(at + 1) != "(" {
        return None;
    }
    let is_qualifier = |&at: &usize| matches!(outline.text(at), "const" | "noexcept" | "override");
    let open = (outline.closing(at + 1) + 1..)
        .find(|at| !is_qualifier(at))
        .filter(|&at| outline.text(at) == "{")?;
    let parameters = outline.list(at + 1).into_iter().map(|parameter| {
        let declarator = parameter.iter().take_while(|token| !matches!(&*token.text, "[" | "="));
        declarator
            .filter(|token| is_word(&token.text))
            .last()
            .map(|token| token.text.clone())
            .unwrap_or_default()
    });
    let end = (outline.closing(open) + 1).min(outline.tokens.len());
    Some(Function { name: name.to_owned(), parameters: parameters.collect(), tokens: at..end })
}
