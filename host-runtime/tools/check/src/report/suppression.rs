//! Rules for findings that the user knows of.

use std::path::Path;
use std::str::FromStr;
use std::{fmt, fs, iter};

use super::finding::{Finding, Location};
use super::kind::Kind;

/// Hides findings by kind, place and variable: `KIND[:FILE][:LINE][:variable=NAME]`. The kind may be `*`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Suppression {
    kind: Option<Kind>,
    file: Option<String>,
    line: Option<u32>,
    variable: Option<String>,
}

impl fmt::Display for Suppression {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.kind.map_or("*", Kind::name))?;
        self.file.iter().try_for_each(|it| write!(f, ":{it}"))?;
        self.line.iter().try_for_each(|it| write!(f, ":{it}"))?;
        self.variable.iter().try_for_each(|it| write!(f, ":variable={it}"))
    }
}

impl FromStr for Suppression {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let named = ["variable=", "var="].iter().find_map(|it| text.split_once(it));
        let variable = named.map(|it| it.1.trim().trim_matches('`').to_owned());
        let text = named.map_or(text, |it| it.0).trim();
        let is_separator = |c: char| c == ':' || c == '@' || c.is_whitespace();
        let (kind, place) = text.split_once(is_separator).unwrap_or((text, ""));
        let kind = match &*kind.to_ascii_lowercase().replace('_', "-").replace("ised", "ized") {
            "*" | "all" => None,
            "" if variable.is_some() => None,
            name => Some(*Kind::ALL.iter().find(|it| it.name() == name).ok_or_else(|| {
                let names: Vec<_> = Kind::ALL.iter().map(|kind| kind.name()).collect();
                format!(
                    "`{kind}` is no kind of finding\n\
                     help: write KIND[:FILE][:LINE][:variable=NAME], where KIND is `*` or one of {}",
                    names.join(", ")
                )
            })?),
        };
        // A place that was copied from a report has a column too.
        let (mut file, mut line) = (place.trim_matches(is_separator), None);
        for _ in 0..2 {
            let (rest, last) = file.rsplit_once(':').unwrap_or(("", file));
            if let Ok(number) = last.trim().parse() {
                (file, line) = (rest.trim_end(), Some(number));
            }
        }
        let file = Some(file.trim_start_matches("./")).filter(|it| !["", "*"].contains(it));
        Ok(Self { kind, file: file.map(str::to_owned), line, variable })
    }
}

impl Suppression {
    /// Reads rules that commas separate.
    pub fn parse_list(text: &str) -> Result<Vec<Self>, String> {
        text.split(',').filter(|rule| !rule.trim().is_empty()).map(str::parse).collect()
    }

    /// Reads a file with a rule on each line, in which `#` starts a comment.
    pub fn read_file(path: &Path) -> Result<Vec<Self>, String> {
        let name = path.display();
        let bytes = fs::read(path).map_err(|error| format!("cannot read {name}: {error}"))?;
        let text = String::from_utf8_lossy(&bytes);
        let lines = text.trim_start_matches('\u{feff}').lines();
        let rules = lines.map(|line| line.split('#').next().unwrap_or_default().trim()).zip(1..);
        let parse = |(rule, number): (&str, u32)| {
            rule.parse().map_err(|why| format!("{name}:{number}: {why}"))
        };
        rules.filter(|(rule, _)| !rule.is_empty()).map(parse).collect()
    }

    /// The place may be the access or a directive that the finding shows.
    pub(crate) fn matches(&self, finding: &Finding) -> bool {
        let mut places =
            iter::once(&finding.location).chain(finding.related.iter().map(|it| &it.location));
        let is_called = |name: &str| {
            let is_it = |own: &String| match finding.location.is_fortran() {
                true => own.eq_ignore_ascii_case(name),
                false => own == name,
            };
            finding.variable.iter().chain(&finding.expression).any(is_it)
        };
        // People also write a variable where the file goes.
        let is_bare_name = self.line.is_none() && self.file.as_deref().is_some_and(is_called);
        self.kind.is_none_or(|kind| kind == finding.kind)
            && self.variable.as_deref().is_none_or(is_called)
            && (is_bare_name || places.any(|place| self.names(place)))
    }

    fn names(&self, place: &Location) -> bool {
        let mut spellings = [&place.file, &place.path].into_iter().flatten();
        self.line.is_none_or(|line| place.line == Some(line))
            && self
                .file
                .as_ref()
                .is_none_or(|file| spellings.any(|it| Path::new(it).ends_with(file)))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn rules_are_read_as_people_type_them() {
        let cases = [
            ("lost-result", Some(Kind::LostResult), None, None),
            (" Lost_Result:12 ", Some(Kind::LostResult), None, Some(12)),
            (
                "uninitialised-read ./src/a b.c:7",
                Some(Kind::UninitializedRead),
                Some("src/a b.c"),
                Some(7),
            ),
            ("*:a.c:7:31", None, Some("a.c"), Some(7)),
            ("stale-data: a.c", Some(Kind::StaleData), Some("a.c"), None),
        ];
        for (text, kind, file, line) in cases {
            assert_eq!(
                text.parse(),
                Ok(Suppression { kind, file: file.map(String::from), line, variable: None })
            );
        }
        let spelt = |text: &str| text.parse::<Suppression>().unwrap().to_string();
        assert_eq!(spelt("Lost-Result a.c:7 var=`s.p`"), "lost-result:a.c:7:variable=s.p");
        assert_eq!(spelt("variable=x"), "*:variable=x");
        assert!("stale:3".parse::<Suppression>().unwrap_err().contains("stale-data"));
    }

    #[test]
    fn a_file_is_matched_by_whole_components() {
        let place =
            Location { file: Some("src/data.c".into()), line: Some(7), ..Location::default() };
        let names = |rule: &str| rule.parse::<Suppression>().unwrap().names(&place);
        assert!(names("*:data.c:7") && names("*:src/data.c") && names("*:7"));
        assert!(!names("*:a.c:7") && !names("*:data.c:8"));
    }
}
