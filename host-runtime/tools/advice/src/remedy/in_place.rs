//! Remedies that change, move or delete one clause.

use super::syntax::{directive, item, line, list, map_type, subject};
use crate::Step;
use crate::findings::Waste;
use crate::history::{Construct, Site};

/// `is_in_loop` if the source shows a loop around the site, in its own function.
pub fn steps(site: &Site, waste: &Waste, is_in_loop: bool) -> Vec<Step> {
    let is_copy = matches!(site.construct, Construct::Update | Construct::Routine);
    match site.construct {
        // The function's other calls may well need the copy.
        _ if is_copy
            && waste.resends.is_some()
            && !is_in_loop
            && !site.resent_from.is_empty()
            && site.first_sends > 0 =>
        {
            let calls = list(site.resent_from.iter().map(line), "and");
            let text = format!(
                "When it is called from {calls}, {} sends what the device already has. Make that call only after the host changes the data.",
                line(&site.place)
            );
            vec![Step::new(text, "")]
        }
        Construct::Routine => routine(site, waste),
        _ if waste.unused_allocations.is_some() => {
            let kind = map_type(site.sends.count > 0, site.returns.count > 0);
            let text = format!(
                "Take {} out of {}, and out of any directive that updates or releases it. Delete:",
                subject(site),
                line(&site.place)
            );
            vec![Step::new(text, format!("map({kind}: {})", item(site)))]
        }
        Construct::Update => update(site, waste, is_in_loop),
        _ => map(site, waste),
    }
}

fn update(site: &Site, waste: &Waste, is_in_loop: bool) -> Vec<Step> {
    let at = line(&site.place);
    let code = |motion| directive(&site.place, &format!("target update {motion}({})", item(site)));
    let delete = || format!("Delete this from {at}:");
    let sending = match (waste.unused_sends, waste.resends) {
        (Some(unused), _) if unused.count == site.sends.count => Some(delete()),
        (Some(_), _) => {
            Some(format!("Move this from {at} to just before the kernel that reads it:"))
        }
        (_, Some(_)) if site.resends.needed() > 0 => Some(format!(
            "Move this from {at} to just after the code that changes {}:",
            subject(site)
        )),
        (_, Some(_)) if site.first_sends == 1 && is_in_loop => {
            Some(format!("Move this from {at} to before its loop:"))
        }
        (_, Some(_)) if site.first_sends > 0 => {
            Some(format!("Run this, at {at}, only for data that the host has changed:"))
        }
        (_, resends) => resends.map(|_| delete()),
    };
    let fetching = match waste.unchanged_returns {
        Some(_) => Some(delete()),
        None => waste.repeated_returns.map(|_| {
            format!("Move this from {at} to just after the kernel that computes {}:", subject(site))
        }),
    };
    let steps = [(sending, "to"), (fetching, "from")].into_iter();
    steps.filter_map(|(text, motion)| Some(Step::new(text?, code(motion)))).collect()
}

fn map(site: &Site, waste: &Waste) -> Vec<Step> {
    let (at, item) = (line(&site.place), item(site));
    let sends = site.sends.count > 0 && waste.unused_sends.is_none();
    let returns = site.returns.count > 0 && waste.unchanged_returns.is_none();
    // Data that is already present is only copied by `always`.
    if waste.resends.is_some() || waste.repeated_returns.is_some() {
        let keeps = (sends && waste.resends.is_none(), returns && waste.repeated_returns.is_none());
        let always = if keeps == (false, false) { "" } else { "always, " };
        let clause = format!("map({always}{}: {item})", map_type(keeps.0, keeps.1));
        let mut steps = vec![Step::new(format!("At {at}, write:"), clause)];
        let update = |motion| directive(&site.place, &format!("target update {motion}({item})"));
        if waste.resends.is_some() && site.first_sends + site.resends.needed() > 0 {
            steps.push(Step::new(
                format!("After the host changes {}, add:", subject(site)),
                update("to"),
            ));
        }
        if waste.repeated_returns.is_some() {
            steps.push(Step::new(
                format!("After a kernel changes {}, add:", subject(site)),
                update("from"),
            ));
        }
        return steps;
    }
    let kind =
        if site.construct == Construct::ExitData { "release" } else { map_type(sends, returns) };
    let is_present = (sends || returns) && site.allocations.count == 0 && site.fresh_sends == 0;
    let always = if is_present && site.construct == Construct::Target { "always, " } else { "" };
    vec![Step::new(format!("At {at}, write:"), format!("map({always}{kind}: {item})"))]
}

fn routine(site: &Site, waste: &Waste) -> Vec<Step> {
    let allocation = format!("omp_target_alloc({}, device)", site.bytes);
    let copy = format!("omp_target_memcpy(..., {}, ...)", site.bytes);
    let call = match site.place.line {
        Some(_) => format!("the call at {}", line(&site.place)),
        None => "this call".to_owned(),
    };
    let fetches = waste.unchanged_returns.or(waste.repeated_returns);
    let steps = [
        (waste.unused_allocations, "Delete", "and its omp_target_free", &allocation),
        (
            waste.reallocations,
            "Make",
            "once, before the loop, and free the block after it",
            &allocation,
        ),
        (waste.unused_sends, "Make", "only when a kernel is to read the data", &copy),
        (waste.resends, "Make", "only after the host changes the data", &copy),
        (fetches, "Make", "only after a kernel changes the data", &copy),
    ];
    let due = steps.into_iter().filter(|(waste, ..)| waste.is_some());
    due.map(|(_, verb, rest, code)| Step::new(format!("{verb} {call} {rest}:"), code)).collect()
}
