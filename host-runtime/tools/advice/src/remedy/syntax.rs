//! Directives, clauses and places as text.

use crate::Place;
use crate::history::{Construct, Site};
use crate::report::bare_name;
use crate::source::Language;

/// The directive with these words, on as many lines as its language needs.
pub fn directive(place: &Place, words: &str) -> String {
    let (first, next, mark, width) = match Language::of(place) {
        Language::C => return format!("#pragma omp {words}"),
        Language::Fortran => ("!$omp", "!$omp&", " &", 100),
        Language::FixedFortran => ("!$omp", "!$omp&", "", 72),
    };
    let mut lines = vec![first.to_owned()];
    for word in words.split(' ') {
        match lines.last_mut() {
            Some(line) if line.len() + 1 + word.len() <= width => line.extend([" ", word]),
            _ => lines.push(format!("{next} {word}")),
        }
    }
    lines.join(&format!("{mark}\n"))
}

pub fn map_type(to: bool, from: bool) -> &'static str {
    match (to, from) {
        (true, true) => "tofrom",
        (true, false) => "to",
        (false, true) => "from",
        (false, false) => "alloc",
    }
}

/// The item for a clause, or a blank for the user to fill in.
pub fn item(site: &Site) -> String {
    site.expression.clone().unwrap_or_else(|| format!("<array of {} bytes>", site.bytes))
}

/// What a sentence calls the item.
pub fn subject(site: &Site) -> String {
    match &site.expression {
        Some(expression) => format!("`{}`", bare_name(expression)),
        None if site.construct == Construct::Routine => format!("a block of {} bytes", site.bytes),
        None => format!("an array of {} bytes", site.bytes),
    }
}

/// Such as `jacobi.c:12`.
pub fn line(place: &Place) -> String {
    match (&place.file, place.line, &place.function) {
        (Some(file), Some(line), _) => line_of(file, line),
        (None, Some(line), Some(function)) => format!("line {line} in `{function}`"),
        _ => "its directive".to_owned(),
    }
}

pub fn line_of(file: &str, line: u32) -> String {
    format!("{}:{line}", file.rsplit('/').next().unwrap_or(file))
}

/// Such as `a, b and c`.
pub fn list(words: impl IntoIterator<Item = String>, conjunction: &str) -> String {
    match Vec::from_iter(words).as_slice() {
        [most @ .., last] if !most.is_empty() => {
            format!("{} {conjunction} {last}", most.join(", "))
        }
        few => few.concat(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn fortran_lines_are_continued() {
        let words = format!("target data map(to: {})", ["pressure(1:n)"; 8].join(", "));
        let place = |file: &str| Place { file: Some(file.to_owned()), ..Place::default() };
        assert!(!directive(&place("a.cpp"), &words).contains('\n'));
        assert!(directive(&place("a.F90"), &words).contains(", &\n!$omp& pressure"));
        assert!(
            directive(&place("a.f"), &words).lines().all(|it| it.len() <= 72 && !it.ends_with('&'))
        );
    }
}
