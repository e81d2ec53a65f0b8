//! The remedy for data that is mapped over and over: one `target data` region around it all.
//!
//! Such a region silences every map of the data inside it. So a group, which is all the sites that
//! handle the same data under any name, is treated as a whole, and copies that were needed get
//! `always` or a `target update`.

use std::collections::{BTreeMap, BTreeSet};

use super::Judged;
use super::syntax::{directive, item, line, line_of, list, map_type, subject};
use crate::history::{Construct, Site, SiteId};
use crate::report::bare_name;
use crate::source::{Language, Loop, Scope, Sources};
use crate::{Place, Step};

/// Where a region goes. Groups with the same anchor share a directive.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
enum Anchor<'a> {
    /// Around a loop that was found in the source.
    Loop(Loop<'a>),
    /// Around whatever repeats these directives. No directive is given for that.
    Repeats(BTreeSet<&'a Place>),
    /// Around these directives, which run once.
    Sequence(BTreeSet<&'a Place>),
    /// No one clause names all the data.
    Ranges(SiteId),
}

struct Plan<'a> {
    group: &'a [Judged<'a>],
    anchor: Anchor<'a>,
    /// The items, as they are called at the anchor.
    items: Vec<String>,
    to: bool,
    from: bool,
    /// Whether the host changes the data between kernels, or no copy is known to be needless.
    keeps_copies: bool,
}

/// The steps for each site of `groups` that maps or unmaps.
pub fn steps<'a>(
    groups: &'a [Vec<Judged<'a>>],
    sources: &'a Sources<'a>,
) -> BTreeMap<SiteId, Vec<Step>> {
    let mut by_anchor = BTreeMap::<Anchor<'_>, Vec<Plan<'_>>>::new();
    for plan in groups.iter().map(|group| Plan::new(group, sources)) {
        by_anchor.entry(plan.anchor.clone()).or_default().push(plan);
    }
    let mut by_site = BTreeMap::new();
    for (anchor, plans) in &by_anchor {
        let mut steps = enclose(anchor, plans);
        let further = plans.iter().flat_map(Plan::further_steps).chain(fetches(plans, sources));
        for step in further.filter(|_| !matches!(anchor, Anchor::Repeats(_))) {
            if !steps.contains(&step) {
                steps.push(step);
            }
        }
        by_site.extend(plans.iter().flat_map(|plan| plan.group).map(|it| (it.id, steps.clone())));
    }
    by_site
}

/// Whether every send of the site has to stay.
fn must_send(it: &Judged<'_>) -> bool {
    let Site { sends, undoes_kernel, .. } = *it.site;
    let is_wasted = it.waste.resends.is_some() || it.waste.unused_sends.is_some();
    !is_wasted && (sends.count > 1 || undoes_kernel)
}

fn brings_results(it: &Judged<'_>) -> bool {
    it.site.returns.count > 0 && it.waste.unchanged_returns.is_none()
}

impl<'a> Plan<'a> {
    fn new(group: &'a [Judged<'a>], sources: &'a Sources<'a>) -> Self {
        let any = |test: fn(&Judged<'_>) -> bool| group.iter().any(test);
        let keeps_copies = any(|it| must_send(it) || it.site.resends.needed() > 0)
            || !any(|it| it.waste.resends.is_some());
        let (anchor, items) = locate(group, sources);
        let is_all_inside = group.iter().all(|it| it.site.allocations.count != 1)
            || !matches!(anchor, Anchor::Loop(_));
        let starts_on_device = is_all_inside && !any(|it| it.site.first_sends > 0);
        let to =
            any(|it| it.site.sends.count > 0 && it.waste.unused_sends.is_none() && !must_send(it));
        let from = !keeps_copies && any(brings_results);
        Self { group, anchor, items, to: to && !(starts_on_device && from), from, keeps_copies }
    }

    /// What keeps the program right once the region is there.
    fn further_steps(&self) -> Vec<Step> {
        let mut steps = Vec::new();
        for it in self.group.iter().filter(|it| !it.site.has_members) {
            let Judged { site, waste, .. } = it;
            let (sends, returns) = (must_send(it), self.keeps_copies && brings_results(it));
            if sends || returns {
                let clause = format!("map(always, {}: {})", map_type(sends, returns), item(site));
                steps.push(Step::new(format!("At {}, write:", line(&site.place)), clause));
            }
            if waste.resends.is_some() && site.resends.needed() > 0 {
                let update = directive(&site.place, &format!("target update to({})", item(site)));
                steps.push(Step::new(
                    format!("After the host changes {}, add:", subject(site)),
                    update,
                ));
            }
        }
        for it in self.group {
            if let Some(place) = &it.site.deleted_at {
                let text = format!("At {}, in place of `delete`, write:", line(place));
                steps.push(Step::new(text, format!("map(release: {})", item(it.site))));
            }
        }
        steps
    }

    /// The reads on the host that the source shows, each with its item. The run does not show them.
    fn host_reads(&self, all: &[Plan<'_>], sources: &Sources<'a>) -> Vec<(String, Step)> {
        let Anchor::Loop(around) = self.anchor else { return Vec::new() };
        let mut scopes =
            Vec::from_iter(self.items.iter().map(|it| (Scope::Loop(around), it.clone())));
        // A routine that the loop calls may use its own results.
        for Judged { site, .. } in self.group.iter().filter(|it| brings_results(it)) {
            if let Some((file, line)) = site.place.file.as_deref().zip(site.place.line)
                && !(around.first..=around.last).contains(&line)
                && sources.loops_around(site).iter().any(|(other, _)| *other == around)
            {
                scopes.push((Scope::AfterDirective { file, line }, item(site)));
            }
        }
        let directives =
            Vec::from_iter(all.iter().flat_map(|plan| plan.group).map(|it| &it.site.place));
        let mut reads = Vec::new();
        for (scope, item) in scopes {
            let (name, file) = (bare_name(&item), scope.file());
            reads.extend(sources.host_uses(scope, name, &directives).into_iter().map(|found| {
                let (at, condition) =
                    (found.before_line, found.condition.map(|it| format!(" if({it})")));
                let update = format!("target update from({item}){}", condition.unwrap_or_default());
                let text = format!(
                    "The host uses `{name}` at {}. Before that line, add:",
                    line_of(file, at)
                );
                (
                    item.clone(),
                    Step::new(text, directive(directives[0], &update)).inserted(file, at),
                )
            }));
        }
        reads
    }
}

/// The updates for the host's reads of results that now stay on the device.
fn fetches<'a>(plans: &[Plan<'a>], sources: &Sources<'a>) -> Vec<Step> {
    let kept = || plans.iter().filter(|plan| plan.from);
    let (read, mut steps): (Vec<_>, Vec<_>) =
        kept().flat_map(|plan| plan.host_reads(plans, sources)).unzip();
    let unread =
        distinct(kept().flat_map(|plan| &plan.items).filter(|it| !read.contains(it)).cloned());
    if !unread.is_empty() {
        let names = list(unread.iter().map(|item| format!("`{}`", bare_name(item))), "or");
        let text =
            format!("Only if the host reads {names} inside that region, add before it does:");
        let update = format!("target update from({})", unread.join(", "));
        steps.push(Step::new(text, directive(&plans[0].group[0].site.place, &update)));
    }
    steps
}

/// Finds where the region goes, and what the data is called there.
fn locate<'a>(group: &'a [Judged<'a>], sources: &'a Sources<'a>) -> (Anchor<'a>, Vec<String>) {
    let named = || {
        group
            .iter()
            .map(|it| it.site)
            .filter(|it| !it.has_members && it.construct != Construct::ExitData)
    };
    let repeated = || named().filter(|site| site.allocations.count.max(site.sends.count) > 1);
    let ranges: u64 = group.iter().map(|it| it.site.new_ranges).sum();
    // Arrays that trade places take no more names than there are arrays.
    let covers = |items: &[String]| items.len() as u64 >= ranges;

    let mut loops = BTreeMap::<Loop<'_>, Vec<String>>::new();
    for (found, item) in repeated().flat_map(|site| sources.loops_around(site)) {
        loops.entry(found).or_default().push(item);
    }
    let best = loops.into_iter().max_by_key(|(_, items)| items.len());
    if let Some((found, items)) = best.map(|(found, items)| (found, distinct(items)))
        && covers(&items)
    {
        return (Anchor::Loop(found), items);
    }
    // Names from different functions cannot stand in one directive.
    let first = repeated().chain(named()).next().unwrap_or(group[0].site);
    let items = named().filter(|site| site.place.function == first.place.function).map(item);
    let items = if first.expression.is_some() { distinct(items) } else { vec![item(first)] };
    let places =
        |sites: &mut dyn Iterator<Item = &'a Site>| sites.map(|site| &site.place).collect();
    let anchor = match repeated().next() {
        _ if first.expression.is_some() && !covers(&items) => Anchor::Ranges(group[0].id),
        Some(_) => Anchor::Repeats(places(&mut repeated())),
        None => Anchor::Sequence(places(&mut group.iter().map(|it| it.site))),
    };
    (anchor, items)
}

/// The first item of each name.
fn distinct(items: impl IntoIterator<Item = String>) -> Vec<String> {
    let mut seen = BTreeSet::new();
    items.into_iter().filter(|item| seen.insert(bare_name(item).to_owned())).collect()
}

/// The steps that write the region itself.
fn enclose(anchor: &Anchor<'_>, plans: &[Plan<'_>]) -> Vec<Step> {
    let place = &plans[0].group[0].site.place;
    let mut by_type = BTreeMap::<_, Vec<String>>::new();
    for plan in plans {
        let order = (!(plan.to && plan.from), !plan.to, !plan.from);
        by_type
            .entry((order, map_type(plan.to, plan.from)))
            .or_default()
            .extend(plan.items.clone());
    }
    let clauses = by_type
        .into_iter()
        .map(|((_, kind), items)| format!("map({kind}: {})", distinct(items).join(", ")));
    let begin = directive(place, &format!("target data {}", Vec::from_iter(clauses).join(" ")));
    let end = (Language::of(place) != Language::C).then(|| directive(place, "end target data"));
    let lines = |places: &BTreeSet<&Place>| list(places.iter().map(|place| line(place)), "and");

    let text = match anchor {
        Anchor::Loop(found) => {
            let [first, last] = [found.first, found.last].map(|at| line_of(found.file, at));
            let begin = Step::new(format!("Before the loop at {first}, add:"), begin);
            let end = end.map(|end| Step::new(format!("After its end at {last}, add:"), end));
            let end = end.map(|end| end.inserted(found.file, found.last + 1));
            return [begin.inserted(found.file, found.first)].into_iter().chain(end).collect();
        }
        // The data may have other names around that loop, or be made anew inside it.
        Anchor::Repeats(places) => {
            let items = distinct(plans.iter().flat_map(|it| it.items.clone()));
            let text = format!(
                "Keep {} mapped across the loop that repeats {}. Data that is allocated inside that loop must first be allocated outside it.",
                list(items.iter().map(|it| format!("`{}`", bare_name(it))), "and"),
                lines(places)
            );
            return vec![Step::new(text, "")];
        }
        Anchor::Sequence(places) => format!("Around one block that holds {}, add:", lines(places)),
        Anchor::Ranges(_) => {
            let (plan, items) = (&plans[0], plans[0].items.join(", "));
            let ranges: u64 = plan.group.iter().map(|it| it.site.new_ranges).sum();
            let text = format!(
                "{} maps {ranges} different ranges. Once for each, before the loop, run:",
                line(place)
            );
            let enter = format!("target enter data map({}: {items})", map_type(plan.to, false));
            let exit = format!(
                "target exit data map({}: {items})",
                if plan.from { "from" } else { "release" }
            );
            let after = Step::new("Once for each, after the loop, run:", directive(place, &exit));
            return vec![Step::new(text, directive(place, &enter)), after];
        }
    };
    [Step::new(text, begin)]
        .into_iter()
        .chain(end.map(|end| Step::new("At its end, add:", end)))
        .collect()
}
