//! The names of variables, from clauses, from symbols, and as a last resort from the source.

use std::fs;

use ferry_runtime::mapping::{SourceLocation, Variable};

use crate::report::Location;

/// One lasting variable for each symbol.
pub fn variable_named(symbol: &str) -> &'static Variable {
    Variable::intern(symbol, SourceLocation::UNKNOWN)
}

fn is_word(c: char) -> bool {
    c.is_alphanumeric() || c == '_' || c == '$'
}

/// A clause's item or a symbol, without subscripts or decoration.
pub fn bare(expression: &str) -> String {
    let symbol = expression.split("_decl_tgt_ref_ptr").next().unwrap_or(expression);
    if ["_Z", "_Q", "_RN"].iter().any(|it| symbol.starts_with(it)) {
        let name = ferry_symbols::demangle(symbol.split('.').next().unwrap_or(symbol));
        return name.rsplit("::").next().unwrap_or(&name).to_owned();
    }
    let (mut name, mut depth) = (String::new(), 0);
    for c in symbol.chars() {
        match c {
            '[' => depth += 1,
            '(' if depth > 0 || name.ends_with(is_word) => depth += 1,
            ']' | ')' if depth > 0 => depth -= 1,
            '(' | ')' | '*' | '&' | ' ' => {}
            _ if depth == 0 => name.push(c),
            _ => {}
        }
    }
    name.strip_prefix("this->").unwrap_or(&name).to_owned()
}

pub fn source_line(location: &Location, line: u32) -> Option<String> {
    let bytes = fs::read(location.path.as_ref()?).ok()?;
    Some(
        String::from_utf8_lossy(bytes.split(|&it| it == b'\n').nth(line.checked_sub(1)? as usize)?)
            .into(),
    )
}

/// The text of a line before its column, and from there on.
fn around(location: &Location) -> Option<(String, String)> {
    let line = source_line(location, location.line?)?;
    let (before, after) = line.split_at_checked(location.column? as usize - 1)?;
    Some((before.to_owned(), after.to_owned()))
}

/// The variable that receives the result of the call at `location`.
pub fn assigned_at(location: &Location) -> Option<String> {
    last_name(around(location)?.0.rsplit_once('=')?.0)
}

/// The variable that receives the result of the call at `location` in the end, if functions only hand that on.
pub fn outside_wrappers(location: &Location, callers: &[Location]) -> Option<String> {
    const WRAPPER_LINES: u32 = 16;
    let (mut inner, mut name) = (location, None);
    for caller in callers {
        let (first, held) = (inner.line?, assigned_at(inner));
        let lines = (first..first + WRAPPER_LINES).map_while(|line| source_line(inner, line));
        let mut body = lines.take_while(|it| !it.starts_with('}'));
        let is_returned = match &held {
            Some(held) => {
                body.any(|it| it.split_once("return").is_some_and(|it| is_read_in(it.1, held)))
            }
            None => around(inner).is_some_and(|it| it.0.contains("return")),
        };
        if !is_returned {
            break;
        }
        (inner, name) = (caller, assigned_at(caller).or(name));
    }
    name
}

/// The variable that the access at `location` names.
pub fn accessed_at(location: &Location) -> Option<String> {
    let (before, after) = around(location)?;
    name_at(&before, &after).filter(|_| location.is_fortran() || !is_call(&after))
}

/// Whether C source starts with a call, as at an access that `memset` or an inlined function makes.
fn is_call(text: &str) -> bool {
    let rest = text.trim_start_matches(|c| is_word(c) || c == ':');
    rest.len() < text.len() && rest.trim_start().starts_with('(')
}

/// Clang puts a load at its operand, and a store at its operator.
fn name_at(before: &str, after: &str) -> Option<String> {
    let operand = after.trim_start_matches(['*', '(']);
    if !operand.starts_with(is_word) {
        return last_name(before);
    }
    let mut length = 0;
    loop {
        length += operand[length..].find(|c| !is_word(c)).unwrap_or(operand.len() - length);
        match [".", "->", "%"].iter().find(|&it| operand[length..].starts_with(it)) {
            Some(separator) => length += separator.len(),
            None => break,
        }
    }
    last_name(&format!("{}{}", if operand == after { before } else { "" }, &operand[..length]))
}

/// The variable, with its members, that `text` ends with.
fn last_name(text: &str) -> Option<String> {
    let (text, mut depth) = (text.trim_end(), 0);
    let is_part = |&(at, c): &(usize, char)| {
        depth += i32::from(c == ']') - i32::from(c == '[');
        let is_arrow = text[at..].starts_with("->") || c == '>' && text[..at].ends_with('-');
        depth > 0 || (depth == 0 && (is_word(c) || matches!(c, '[' | '.' | '%') || is_arrow))
    };
    let (start, _) = text.char_indices().rev().take_while(is_part).last()?;
    Some(bare(&text[start..]))
        .filter(|name| name.starts_with(|c: char| c.is_alphabetic() || c == '_'))
}

/// Whether `line` has `name` anywhere but as what it assigns to.
pub fn is_read_in(line: &str, name: &str) -> bool {
    let is_assignment = |at: usize| {
        !line[at + 1..].starts_with('=') && !line[..at].ends_with(|c| "+-*/%&|^<>=!".contains(c))
    };
    let assigned =
        line.match_indices('=').map(|(at, _)| at).find(|&at| is_assignment(at)).unwrap_or(0);
    let name = name.rsplit(|c| !is_word(c)).next().unwrap_or(name);
    line[assigned..].split(|c| !is_word(c)).any(|word| word.eq_ignore_ascii_case(name))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn names_lose_their_subscripts_and_decoration() {
        let cases = [
            ("a[0:n[1]]", "a"),
            ("grid->rows[i].cells[:n]", "grid->rows.cells"),
            ("(*p)[0:4]", "p"),
            ("this->data[0:n]", "data"),
            ("t%v(1:size(w))", "t%v"),
            ("_ZN5maths5tableE", "table"),
            ("_QMgridEcells", "cells"),
            ("linked_decl_tgt_ref_ptr", "linked"),
        ];
        for (expression, name) in cases {
            assert_eq!(bare(expression), name);
        }
    }

    #[test]
    fn an_access_is_named_by_its_column() {
        let cases = [
            ("  tile[t + row[1]] |= x;", "tile"),
            ("sum += |s->data[i];", "s->data"),
            ("sum += node->|value;", "node->value"),
            ("sum += table[|counts[k][i]];", "counts"),
            ("table[rows[i].|first] = 0;", "rows.first"),
            ("x = 2 * |*p;", "p"),
            ("if (c) *out |= 1;", "out"),
        ];
        for (line, name) in cases {
            let (before, after) = line.split_once('|').unwrap();
            assert_eq!(name_at(before, after).unwrap(), name, "{line}");
        }
    }

    #[test]
    fn assigning_is_not_reading() {
        assert!(is_read_in("out[i] = tmp[i] + 1;", "tmp") && is_read_in("tmp[i] += 2;", "tmp"));
        assert!(!is_read_in("tmp[i + n] = x;", "tmp") && !is_read_in("b[i] = tmp2;", "tmp"));
    }
}
