//! Names for the data of calls such as `omp_target_memcpy`, of which a run shows only the line.

use std::collections::BTreeMap;

use super::outline;
use super::outline::{Outline, Token, is_selector, is_word, text_of};
use crate::history::{Construct, Site};

/// A block goes by the pointer that it is assigned to, and a copy by its side on the host.
pub fn name_data_of_routines(sites: &mut [Site], read: &dyn Fn(&str) -> Option<String>) {
    let mut outlines = BTreeMap::new();
    for site in sites.iter_mut().filter(|site| site.construct == Construct::Routine) {
        let Some((file, line)) = site.place.file.as_deref().zip(site.place.line) else { continue };
        let parse = || read(file).map(|text| outline(file, &text));
        let Some(source) = outlines.entry(file.to_owned()).or_insert_with(parse) else { continue };
        site.expression = if site.allocations.count > 0 {
            source.only_call(line, "omp_target_alloc").and_then(|call| source.assigned_by(call))
        } else {
            let on_host = usize::from(site.sends.count > 0);
            let call = source.only_call(line, "omp_target_memcpy");
            call.and_then(|call| array_in(source.list(call + 1).get(on_host)?))
        };
    }
}

impl Outline {
    /// The position of the one call on `line` of a routine whose name starts with `routine`.
    fn only_call(&self, line: u32, routine: &str) -> Option<usize> {
        let mut calls = (0..self.tokens.len()).filter(|&at| {
            self.tokens[at].line == line
                && self.text(at).starts_with(routine)
                && self.text(at + 1) == "("
        });
        calls.next().filter(|_| calls.next().is_none())
    }

    /// The variable or member that gets the result of `call`.
    fn assigned_by(&self, call: usize) -> Option<String> {
        let ends_search = |token: &Token| {
            token.statement != self.tokens[call].statement
                || matches!(&*token.text, "=" | "," | ";")
        };
        let sign =
            self.tokens[..call].iter().rposition(ends_search).filter(|&at| self.text(at) == "=")?;
        let length = path_length(self.tokens[..sign].iter().rev());
        let is_whole = length > 0 && !is_selector(self.text((sign - length).wrapping_sub(1)));
        is_whole.then(|| text_of(&self.tokens[sign - length..sign]))
    }
}

/// The array that `argument` points into, if it plainly names one.
fn array_in(mut argument: &[Token]) -> Option<String> {
    loop {
        argument = match argument {
            [first, rest @ ..] if first.text == "&" => rest,
            [first, _, rest @ ..] if first.text == "c_loc" => return path_in(rest).map(text_of),
            // A cast. Anything else in brackets leaves no path behind.
            [first, ..] if first.text == "(" => {
                &argument[argument.iter().position(|it| it.text == ")")? + 1..]
            }
            _ => break,
        };
    }
    let path = path_in(argument)?;
    match (path, argument.get(path.len()).map(|token| &*token.text)) {
        (_, None | Some("[" | "+")) => Some(text_of(path)),
        ([container @ .., _, method], Some("(")) if method.text == "data" => {
            Some(text_of(container))
        }
        _ => None,
    }
}

fn path_in(tokens: &[Token]) -> Option<&[Token]> {
    Some(&tokens[..path_length(tokens.iter())]).filter(|path| !path.is_empty())
}

/// How many of `tokens` make a path such as `grid->cells`.
fn path_length<'a>(tokens: impl Iterator<Item = &'a Token>) -> usize {
    let fits = |(at, token): &(usize, &Token)| match at % 2 {
        0 => is_word(&token.text),
        _ => is_selector(&token.text),
    };
    let length = tokens.enumerate().take_while(fits).count();
    if length % 2 == 0 { length.saturating_sub(1) } else { length }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{Cost, Place};

    fn name(file: &str, statement: &str, tally: fn(&mut Site) -> &mut Cost) -> String {
        let mut site = Site::default();
        site.place = Place { file: Some(file.into()), line: Some(2), function: None };
        site.construct = Construct::Routine;
        *tally(&mut site) = Cost::one(1, 1);
        let mut sites = [site];
        name_data_of_routines(&mut sites, &|_| Some(format!("other = 1;\n{statement}")));
        sites[0].expression.clone().unwrap_or_default()
    }

    #[test]
    fn a_block_goes_by_its_pointer() {
        for (statement, expected) in [
            ("double *work = omp_target_alloc(n, 0);", "work"),
            ("s->on.card = static_cast<int *>(omp_target_alloc(n, 0));", "s->on.card"),
            ("rows[i].p = omp_target_alloc(n, 0);", ""),
            ("return omp_target_alloc(n, 0);", ""),
            ("a = omp_target_alloc(n, 0), b = omp_target_alloc(n, 0);", ""),
        ] {
            assert_eq!(name("a.cpp", statement, |it| &mut it.allocations), expected, "{statement}");
        }
    }

    #[test]
    fn a_copy_goes_by_its_side_on_the_host() {
        for (file, source, expected) in [
            ("a.c", "(const void *)&s.table[i]", "s.table"),
            ("a.c", "table + n", "table"),
            ("a.cpp", "field.data()", "field"),
            ("a.c", "lookup(n)", ""),
            ("a.c", "wide ? a : b", ""),
            ("a.f90", "C_LOC(g%u(1))", "g%u"),
        ] {
            let statement = format!("e = omp_target_memcpy(block, {source}, n, 0, 0, 0, host)");
            assert_eq!(name(file, &statement, |it| &mut it.sends), expected, "{source}");
        }
        assert_eq!(name("a.c", "omp_target_memcpy_async(u, d, n);", |it| &mut it.returns), "u");
    }
}
