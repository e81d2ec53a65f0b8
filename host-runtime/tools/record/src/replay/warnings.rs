//! What to say when a replay cannot give the kernel all that it had.

use std::collections::BTreeSet;

use super::global::LiveGlobal;
use super::stale::Stale;
use crate::{Description, Error, Result};

/// How many addresses or names a message lists.
const LISTED: usize = 5;

/// A warning, if some of the recorded statics, or of those `in_code`, are not among `live`.
pub fn of_statics(
    about: &Description,
    in_code: Vec<String>,
    live: &[LiveGlobal<'_>],
    may_be_used: impl Fn(&str) -> bool,
) -> Option<String> {
    let mut names = BTreeSet::from_iter(in_code);
    names.extend(about.statics.iter().map(|it| it.name.clone()));
    live.iter().for_each(|it| _ = names.remove(&it.saved.about.name));
    names.retain(|name| may_be_used(name));
    (!names.is_empty()).then(|| {
        format!(
            "`static` variables are not recorded, and have their initial values: {}\n\
             help: if an earlier kernel changes one that this one reads, make it an external \
             `declare target` variable",
            list(names.iter().map(|name| format!("`{name}`")), ", ")
        )
    })
}

/// An error if the kernel can reach one of the `stale` addresses, and otherwise a warning of any.
pub fn of_addresses(stale: &[Stale], ignore: bool) -> Result<Option<String>> {
    let (fatal, other): (Vec<_>, _) = stale.iter().partition(|it| it.is_reachable && !ignore);
    let lines = |found: &[&Stale]| list(found.iter().map(|it| it.text.clone()), "\n");
    if let Some(first) = fatal.first() {
        return Err(Error::Kernel(format!(
            "the record cannot be replayed, since it holds addresses that are not valid here:\n\
             {}\nhelp: {}; if the kernel does not use them, --ignore-addresses goes ahead",
            lines(&fatal),
            first.remedy()
        )));
    }
    let heading = "the kernel must not use these addresses, which are not valid here:";
    Ok((!other.is_empty()).then(|| format!("{heading}\n{}", lines(&other))))
}

fn list(items: impl ExactSizeIterator<Item = String>, separator: &str) -> String {
    let more = (items.len() > LISTED).then(|| format!("and {} more", items.len() - LISTED));
    Vec::from_iter(items.take(LISTED).chain(more)).join(separator)
}
