//! The clauses of a directive, read from preprocessed text that clang has accepted.

/// A directive, split into the lists of `to` and `from` and all else.
#[derive(Debug, Default)]
pub struct Directive<'a> {
    pub items: Vec<Item<'a>>,
    /// Such as `device(1)` and `nowait`.
    pub other_clauses: Vec<&'a str>,
}

/// One entry of the list of `to` or `from`.
#[derive(Debug)]
pub struct Item<'a> {
    /// The clause up to its list, such as `to(present:`.
    pub opening: &'a str,
    pub text: &'a str,
    /// The array or pointer that the first section selects from.
    pub base: &'a str,
    /// The first section, and each subscript after it.
    pub dimensions: Vec<Dimension<'a>>,
}

/// `[lower:length:step]`. A plain subscript has a length of 1.
#[derive(Debug, PartialEq, Eq)]
pub struct Dimension<'a> {
    pub lower: &'a str,
    /// `None` stands for the rest of the array.
    pub length: Option<&'a str>,
    pub step: &'a str,
}

impl<'a> Directive<'a> {
    /// Reads the text that follows the directive's name.
    pub fn parse(text: &'a str) -> Self {
        let (mut directive, mut start) = (Self::default(), 0);
        for (opening, closing) in groups(text, '(') {
            let words = text[start..opening].trim_end();
            let name = start + words.rfind([' ', ',']).map_or(0, |at| at + 1);
            directive.add_words(&text[start..name]);
            match text[name..opening].trim_end() {
                "to" | "from" => directive.add_list(&text[name..closing], opening + 1 - name),
                _ => directive.other_clauses.push(&text[name..=closing]),
            }
            start = closing + 1;
        }
        directive.add_words(&text[start..]);
        directive
    }

    /// What each clause called `name` has in its parentheses.
    pub fn arguments(&self, name: &'a str) -> impl Iterator<Item = &'a str> {
        self.other_clauses.iter().filter_map(move |clause| {
            clause.strip_prefix(name)?.trim_start().strip_prefix('(')?.strip_suffix(')')
        })
    }

    fn add_words(&mut self, text: &'a str) {
        self.other_clauses.extend(text.split([' ', ',']).filter(|word| !word.is_empty()));
    }

    /// `clause` lacks its last parenthesis, and its arguments begin at `start`.
    fn add_list(&mut self, clause: &'a str, start: usize) {
        let list = split(&clause[start..], ':').pop().unwrap_or_default();
        let opening = &clause[..clause.len() - list.len()];
        self.items.extend(split(list, ',').into_iter().map(|it| Item::parse(opening, it.trim())));
    }
}

impl<'a> Item<'a> {
    pub fn parse(opening: &'a str, text: &'a str) -> Self {
        let (mut subscripts, mut end) = (Vec::new(), text.len());
        for (first, last) in groups(text, '[').into_iter().rev() {
            if text[last + 1..end].trim().is_empty() {
                subscripts.insert(0, (first, split(&text[first + 1..last], ':')));
                end = first;
            }
        }
        let sections = Vec::from_iter(subscripts.iter().skip_while(|(_, parts)| parts.len() == 1));
        let base = sections.first().map_or(text, |(start, _)| text[..*start].trim_end());
        let dimensions = sections.iter().map(|(_, parts)| Dimension::new(parts)).collect();
        Self { opening, text, base, dimensions }
    }
}

impl<'a> Dimension<'a> {
    fn new(parts: &[&'a str]) -> Self {
        let part = |index: usize| parts.get(index).map(|it| it.trim()).filter(|it| !it.is_empty());
        let length = if parts.len() == 1 { Some("1") } else { part(1) };
        Self { lower: part(0).unwrap_or("0"), length, step: part(2).unwrap_or("1") }
    }
}

/// The characters of `text` that are in no literal and no brackets, and the outermost brackets.
fn top_level(text: &str) -> Vec<(usize, char)> {
    let (mut found, mut depth, mut characters) = (Vec::new(), 0u32, text.char_indices());
    while let Some((at, character)) = characters.next() {
        // A quote in a number separates its digits.
        let word = text[..at].rsplit(|it: char| !it.is_alphanumeric()).next().unwrap_or_default();
        if character == '"' || (character == '\'' && !word.starts_with(char::is_numeric)) {
            while let Some((_, next)) = characters.next().filter(|(_, it)| *it != character) {
                if next == '\\' {
                    characters.next();
                }
            }
            continue;
        }
        depth = depth.saturating_sub(")]}".contains(character).into());
        found.extend((depth == 0).then_some((at, character)));
        depth += u32::from("([{".contains(character));
    }
    found
}

/// The places of each outermost `bracket` and of the one that closes it.
pub fn groups(text: &str, bracket: char) -> Vec<(usize, usize)> {
    let characters = top_level(text);
    let pairs = characters.array_windows().filter(|[(_, first), _]| *first == bracket);
    pairs.map(|[(first, _), (last, _)]| (*first, *last)).collect()
}

/// Splits at each outermost `separator` that is no part of `::` or `?:`.
pub fn split(text: &str, separator: char) -> Vec<&str> {
    let (mut parts, mut start, mut conditions) = (Vec::new(), 0, 0u32);
    for (at, character) in top_level(text) {
        match character {
            '?' => conditions += 1,
            ':' if text[..at].ends_with(':') || text[at + 1..].starts_with(':') => {}
            ':' if conditions > 0 => conditions -= 1,
            _ if character == separator => {
                parts.push(&text[start..at]);
                start = at + 1;
            }
            _ => {}
        }
    }
    parts.push(&text[start..]);
    parts
}

#[cfg(test)]
mod tests {
    use super::*;

    fn describe(text: &str) -> Vec<String> {
        let directive = Directive::parse(text);
        let item = |item: &Item<'_>| {
            let dimensions = item.dimensions.iter().map(|Dimension { lower, length, step }| {
                format!(" <{lower}|{}|{step}>", length.unwrap_or("rest"))
            });
            format!("{} {}{}", item.opening, item.base, String::from_iter(dimensions))
        };
        directive.items.iter().map(item).chain([directive.other_clauses.join("|")]).collect()
    }

    #[test]
    fn clauses_and_sections_are_told_apart() {
        assert_eq!(
            describe(" nowait, to (present, mapper(m): n, s.a[2][1: :k][3]) if(c)from(p[:n])"),
            [
                "to (present, mapper(m): n",
                "to (present, mapper(m): s.a[2] <1|rest|k> <3|1|1>",
                "from( p <0|n|1>",
                "nowait|if(c)"
            ]
        );
    }

    #[test]
    fn colons_and_brackets_in_expressions_separate_nothing() {
        assert_eq!(
            describe(r#"to(ns::a[b[0]].c[x ? 1'0 : ']' : f(1, "\":") : T::step])"#),
            [r#"to( ns::a[b[0]].c <x ? 1'0 : ']'|f(1, "\":")|T::step>"#, ""]
        );
    }
}
