//! The outline of Fortran.

use std::ops::Range;

use super::outline::{Function, Lines, Outline, is_data_directive, is_word, split};

/// A statement or directive with its continuation lines joined, in lower case.
struct Statement {
    lines: Lines,
    text: String,
    is_directive: bool,
}

pub fn outline(text: &str, is_fixed_form: bool) -> Outline {
    let mut outline = Outline { is_fortran: true, ..Outline::default() };
    // Each open loop's first line, the label that ends it, and whether it is a kernel.
    let mut loops = Vec::<(u32, Option<String>, bool)>::new();
    let mut functions = Vec::<Function>::new();
    let (mut loop_directive, mut open_kernel) = (None, None);
    for Statement { lines, text, is_directive } in statements(text, is_fixed_form) {
        let (first, last) = (*lines.start(), *lines.end());
        if is_directive {
            let mut words = text.split([' ', '(']);
            let has_loop = words.any(|it| ["do", "loop", "distribute", "simd"].contains(&it));
            let is_kernel = text.starts_with("target") && !is_data_directive(&text);
            if text.starts_with("target") {
                outline.directives.push(lines);
            }
            if text.starts_with("end") {
                let ends_kernel = text.starts_with("end target");
                outline.kernels.extend(open_kernel.take_if(|_| ends_kernel).map(|it| it..=last));
            } else if has_loop {
                loop_directive = Some((first, is_kernel));
            } else if is_kernel {
                open_kernel = Some(first);
            }
            continue;
        }
        let start = outline.tokens.len();
        split(&text, first, &mut outline.tokens);
        let end = outline.tokens.len();
        let label = Some(outline.text(start).to_owned()).filter(|it| it.parse::<u32>().is_ok());
        let head = start + usize::from(label.is_some());
        let head = if outline.text(head + 1) == ":" { head + 2 } else { head };
        let (word, next) = (outline.text(head), outline.text(head + 1));
        let ends_loop = word == "enddo" || (word, next) == ("end", "do");

        let directive = loop_directive.take();
        if word == "do" && next != "=" {
            let (first, is_kernel) = directive.unwrap_or((first, false));
            loops.push((first, next.parse::<u32>().is_ok().then(|| next.to_owned()), is_kernel));
        } else if ends_function(word, next) {
            outline
                .functions
                .extend(functions.pop().map(|it| Function { tokens: it.tokens.start..end, ..it }));
        } else if let Some(function) = function_in(&outline, head..end) {
            functions.push(function);
        }
        let labelled = loops.iter().rev().take_while(|it| label.is_some() && it.1 == label).count();
        for (first, _, is_kernel) in
            loops.split_off(loops.len().saturating_sub(labelled.max(ends_loop.into())))
        {
            if is_kernel { &mut outline.kernels } else { &mut outline.loops }.push(first..=last);
        }
    }
    outline
}

fn ends_function(word: &str, next: &str) -> bool {
    let unit = if word == "end" {
        Some(next)
    } else {
        word.strip_prefix("end").filter(|it| !it.is_empty())
    };
    unit.is_some_and(|unit| ["", "subroutine", "function", "program"].contains(&unit))
}

fn function_in(outline: &Outline, statement: Range<usize>) -> Option<Function> {
    let is_keyword = |&at: &usize| {
        ["subroutine", "function", "program"].contains(&outline.text(at))
            && is_word(outline.text(at + 1))
    };
    let name = statement.clone().find(is_keyword)? + 1;
    let list = if outline.text(name + 1) == "(" { outline.list(name + 1) } else { Vec::new() };
    let parameters = list.iter().map(|it| it.first().map(|it| it.text.clone()).unwrap_or_default());
    Some(Function {
        name: outline.text(name).to_owned(),
        parameters: parameters.collect(),
        tokens: name..statement.end,
    })
}

fn statements(text: &str, is_fixed_form: bool) -> Vec<Statement> {
    let (mut statements, mut continues) = (Vec::<Statement>::new(), false);
    for (line, number) in text.to_ascii_lowercase().lines().zip(1..) {
        let is_comment = is_fixed_form && line.starts_with(['c', '*']);
        let body = if is_comment { &line[1..] } else { line.trim_start() };
        let directive = body.strip_prefix(if is_comment { "$omp" } else { "!$omp" });
        if (is_comment && directive.is_none()) || body.starts_with('#') {
            continue;
        }
        let is_marked = is_fixed_form
            && (directive.is_some() || line.starts_with("     "))
            && line.as_bytes().get(5).is_some_and(|mark| !b" 0\t".contains(mark));
        let code = if is_marked { line.get(6..) } else { directive };
        let code = without_comments_or_strings(code.unwrap_or(body));
        let words = Vec::from_iter(code.split_whitespace()).join(" ");
        if words.is_empty() {
            continue;
        }
        let text = words.trim_matches(['&', ' ']).to_owned();
        match statements.last_mut().filter(|_| continues || is_marked) {
            Some(earlier) => {
                earlier.text.extend([" ", &text]);
                earlier.lines = *earlier.lines.start()..=number;
            }
            None => statements.push(Statement {
                lines: number..=number,
                text,
                is_directive: directive.is_some(),
            }),
        }
        continues = words.ends_with('&');
    }
    statements
}

fn without_comments_or_strings(line: &str) -> String {
    let (mut code, mut quote) = (String::new(), None);
    for letter in line.chars() {
        match (quote, letter) {
            (None, '!') => break,
            (None, '"' | '\'') => quote = Some(letter),
            (None, _) => code.push(letter),
            (Some(open), _) => quote = quote.filter(|_| letter != open),
        }
    }
    code
}
