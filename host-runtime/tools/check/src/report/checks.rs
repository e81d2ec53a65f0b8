//! Which kinds of bug are looked for.

use std::str::FromStr;

use super::Kind;

const GROUPS: [(&str, &[Kind]); 6] = {
    use Kind::*;
    [
        ("all", Kind::ALL),
        (
            "mapping",
            &[
                StaleData,
                LostResult,
                ClobberedHostData,
                UnmappedPointer,
                SkippedUpdate,
                StillMapped,
                StaleHostRead,
                MappingError,
            ],
        ),
        (
            "memory",
            &[
                OutOfBounds,
                UseAfterFree,
                DoubleFree,
                InvalidFree,
                PrivateAccess,
                HostAccess,
                Fault,
                ApiError,
                MemoryLeak,
            ],
        ),
        ("uninitialized", &[UninitializedRead]),
        ("races", &[DataRace]),
        ("sync", &[DivergentBarrier, HardwareHazard]),
    ]
};

/// A set of kinds. It is parsed from a list of groups and kinds, each of which `no-` takes away.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Checks(u32);

impl Checks {
    fn of(kinds: &[Kind]) -> Self {
        Self(kinds.iter().fold(0, |all, &kind| all | 1 << kind as u32))
    }

    /// Whether `kind` is looked for.
    pub fn has(self, kind: Kind) -> bool {
        self.0 >> kind as u32 & 1 == 1
    }

    /// Code that relies on lock step shows as a race.
    pub(crate) fn finds_races(self) -> bool {
        self.has(Kind::DataRace) || self.has(Kind::HardwareHazard)
    }
}

impl Default for Checks {
    fn default() -> Self {
        Self::of(Kind::ALL)
    }
}

impl FromStr for Checks {
    type Err = String;

    fn from_str(list: &str) -> Result<Self, String> {
        let groups = Vec::from_iter(GROUPS.iter().map(|it| it.0)).join(", ");
        let help = format!(
            "help: list any of {groups}, or kinds such as data-race; no-races leaves a group out"
        );
        let (list, mut chosen) = (list.to_lowercase().replace('_', "-"), None);
        for word in list.split([',', ' ']).filter(|it| !it.is_empty()) {
            let left_out = word.strip_prefix("no-").or(word.strip_prefix('-'));
            let name = left_out.unwrap_or(word);
            let group = GROUPS
                .iter()
                .find(|it| it.0 == name || it.0.strip_suffix('s') == Some(name))
                .map(|it| it.1);
            let kind = || Kind::ALL.iter().find(|it| it.name() == name).map(std::slice::from_ref);
            let named =
                Self::of(group.or_else(kind).ok_or(format!("there is no check `{name}`\n{help}"))?)
                    .0;
            chosen = Some(match left_out {
                Some(_) => chosen.unwrap_or(Self::default().0) & !named,
                None => chosen.unwrap_or(0) | named,
            });
        }
        chosen
            .filter(|&it| it != 0)
            .map(Self)
            .ok_or(format!("the list leaves nothing to check\n{help}"))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn groups_and_kinds_are_added_and_taken_away() {
        let kinds = |list: &str| {
            list.parse().map(|it: Checks| {
                Vec::from_iter(Kind::ALL.iter().copied().filter(|&kind| it.has(kind)))
            })
        };
        assert_eq!(kinds("Races, STALE_DATA"), Ok(vec![Kind::StaleData, Kind::DataRace]));
        assert_eq!(kinds("sync,no-hardware-hazard"), Ok(vec![Kind::DivergentBarrier]));
        assert_eq!(kinds("no-races"), kinds("mapping,memory,uninitialized,sync"));
        assert!(kinds("rases").unwrap_err().starts_with("there is no check `rases`"));
        assert!(kinds("no-all").is_err() && kinds("").is_err());
    }
}
