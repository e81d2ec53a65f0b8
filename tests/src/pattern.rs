//! Regular expressions that output must or must not match.

use anyhow::{Context, Result};
use regex_lite::{Regex, RegexBuilder};

/// One demand on a stream. `^` and `$` match at each line.
#[derive(Clone, Debug)]
pub enum Pattern {
    /// It matches, after the match of the previous `Next`.
    Next(Regex),
    /// It matches exactly this often, anywhere.
    Count(usize, Regex),
}

impl Pattern {
    pub(crate) fn regex(text: &str) -> Result<Regex> {
        let regex = RegexBuilder::new(text).multi_line(true).build();
        regex.with_context(|| format!("bad pattern `{text}`"))
    }

    pub(crate) fn in_order(texts: &[&str]) -> Result<Vec<Self>> {
        texts.iter().map(|text| Self::regex(text).map(Self::Next)).collect()
    }

    /// The error completes a sentence about the stream.
    pub(crate) fn check(patterns: &[Self], text: &str) -> Result<(), String> {
        let mut position = 0;
        for pattern in patterns {
            match pattern {
                Self::Next(regex) => match regex.find_at(text, position) {
                    Some(found) => position = found.end(),
                    None if regex.is_match(text) => return Err(format!("has `{regex}` too early")),
                    None => return Err(format!("lacks `{regex}`")),
                },
                Self::Count(wanted, regex) => {
                    let count = regex.find_iter(text).count();
                    if count != *wanted {
                        return Err(format!("has `{regex}` {count} times, not {wanted}"));
                    }
                }
            }
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn order_and_counts_are_enforced() {
        let in_order = |texts| Pattern::check(&Pattern::in_order(texts).unwrap(), "a\nb\na\n");
        assert_eq!(in_order(&["^b$", "a"]), Ok(()));
        assert_eq!(in_order(&["b", "b"]), Err("has `b` too early".into()));
        assert_eq!(in_order(&["c"]), Err("lacks `c`".into()));
        let never = [Pattern::Count(0, Pattern::regex("a").unwrap())];
        assert_eq!(Pattern::check(&never, "a a"), Err("has `a` 2 times, not 0".into()));
    }
}
