//! The variables that choose what is traced, and how much the rings hold.

use ferry_abi::extension::{SELECTIONS, Selection};
use ferry_settings::{ByteSize, Setting, parse_integer, read};

pub const OUTPUT_SIZE_VARIABLE: &str = "FERRY_PRINTF_BUFFER_SIZE";
pub const TRACE_SIZE_VARIABLE: &str = "FERRY_TRACE_BUFFER_SIZE";

const EVERY: [u32; 2] = [0, u32::MAX];

/// What the user chose.
#[derive(Clone, Debug)]
pub struct Settings {
    pub(crate) traced: Option<Traced>,
    pub(crate) output_bytes: u64,
    pub(crate) trace_bytes: u64,
}

impl Settings {
    /// Reads `FERRY_TRACE`, `FERRY_TRACE_BUFFER_SIZE` and `FERRY_PRINTF_BUFFER_SIZE`.
    pub fn from_environment() -> Self {
        let size = |name, default| read(name).map_or(default, |ByteSize(bytes)| bytes);
        Self {
            traced: read("FERRY_TRACE"),
            output_bytes: size(OUTPUT_SIZE_VARIABLE, 4 << 20),
            trace_bytes: size(TRACE_SIZE_VARIABLE, 16 << 20),
        }
    }

    pub(crate) fn selections(&self) -> [Selection; SELECTIONS] {
        let first_thread = [Selection { teams: [0, 0], threads: [0, 0] }];
        let chosen = self.traced.as_ref().map_or(&first_thread[..], |Traced(chosen)| chosen);
        std::array::from_fn(|index| chosen.get(index).copied().unwrap_or(Selection::NONE))
    }
}

/// The value of `FERRY_TRACE`.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Traced(Vec<Selection>);

impl Setting for Traced {
    fn forms() -> String {
        format!("all, or up to {SELECTIONS} TEAMS:THREADS such as 0:*, 2:0-31 or 0:0,1-3:5")
    }

    fn parse(text: &str) -> Option<Self> {
        let chosen: Vec<_> = text.split(',').map(selection).collect::<Option<_>>()?;
        (chosen.len() <= SELECTIONS).then_some(Self(chosen))
    }
}

/// A team alone stands for all its threads.
fn selection(text: &str) -> Option<Selection> {
    let (teams, threads) = text.split_once(':').unwrap_or((text, "*"));
    Some(Selection { teams: range(teams)?, threads: range(threads)? })
}

fn range(text: &str) -> Option<[u32; 2]> {
    if matches!(text.trim(), "*" | "all") {
        return Some(EVERY);
    }
    let number = |text: &str| u32::try_from(parse_integer(text.trim())?).ok();
    let (first, last) = text.split_once('-').unwrap_or((text, text));
    Some([number(first)?, number(last)?]).filter(|[first, last]| first <= last)
}

#[cfg(test)]
mod tests {
    use ferry_settings::parse;

    use super::*;

    fn check(text: &str, expected: &[([u32; 2], [u32; 2])]) {
        let expected = expected.iter().map(|&(teams, threads)| Selection { teams, threads });
        assert_eq!(parse(text), Some(Traced(expected.collect())), "{text:?}");
    }

    #[test]
    fn selections_are_read_as_people_type_them() {
        check("ALL", &[(EVERY, EVERY)]);
        check("0:*", &[([0, 0], EVERY)]);
        check(" 2 : 0 - 0x1F\r", &[([2, 2], [0, 31])]);
        check("*:0, 3", &[(EVERY, [0, 0]), ([3, 3], EVERY)]);
    }

    #[test]
    fn bad_selections_are_refused() {
        for text in ["0:", ":0", "3-1:0", "-1:0", "0:0:0", "x", "4294967296", "0,1,2,3,4,5,6,7,8"] {
            assert_eq!(parse::<Traced>(text), None, "{text:?}");
        }
    }
}
