//! Turns waste into changes to the source.

mod in_place;
mod region;
mod syntax;

use std::collections::BTreeMap;

use crate::findings::Waste;
use crate::history::{Site, SiteId, group_of};
use crate::report::bare_name;
use crate::source::Sources;
use crate::{Advice, Step};

/// A site, and what it wastes.
#[derive(Clone, Copy)]
struct Judged<'a> {
    id: SiteId,
    site: &'a Site,
    waste: Waste,
}

/// The advice for one process. `read` gives the text of a source file.
pub fn advise(sites: &[Site], read: &dyn Fn(&str) -> Option<String>) -> Vec<Advice> {
    let sources = Sources::new(sites, read);
    let judged =
        sites.iter().enumerate().map(|(id, site)| Judged { id, site, waste: Waste::at(site) });
    let mut groups = BTreeMap::<SiteId, Vec<Judged<'_>>>::new();
    judged.clone().for_each(|it| groups.entry(group_of(sites, it.id)).or_default().push(it));
    // The first group holds the sites that there was no room to tell apart.
    groups.remove(&0);
    groups.retain(|_, group| group.iter().any(|it| it.waste.wants_longer_mapping(it.site)));
    let regions = region::steps(&Vec::from_iter(groups.into_values()), &sources);

    let mut advice = Vec::new();
    for Judged { id, site, waste } in judged.filter(|it| group_of(sites, it.id) != 0) {
        let steps = || match regions.get(&id).filter(|_| waste.unused_allocations.is_none()) {
            Some(steps) => steps.clone(),
            None => in_place::steps(site, &waste, sources.is_in_loop(site)),
        };
        for finding in waste.findings(site) {
            let steps = steps();
            advice.push(Advice {
                kind: finding.kind,
                waste: None,
                variable: site.expression.as_deref().map(|it| bare_name(it).to_owned()),
                expression: site.expression.clone(),
                place: site.place.clone(),
                cost: finding.cost,
                estimated: finding.estimated,
                message: format!("{} {}", syntax::subject(site), finding.message),
                directive: steps.first().map(|step| step.code.clone()).unwrap_or_default(),
                steps,
            });
        }
    }
    advice
}

impl Step {
    fn new(text: impl Into<String>, code: impl Into<String>) -> Self {
        Self { text: text.into(), code: code.into(), file: None, before_line: None }
    }

    fn inserted(self, file: &str, line: u32) -> Self {
        Self { file: Some(file.to_owned()), before_line: Some(line), ..self }
    }
}
