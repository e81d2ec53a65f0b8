//! Which of a site's tallies amount to waste.
//!
//! Equal bytes can be chance: a halo is zero until the wave arrives. So a pattern has to hold for the
//! whole run of a clause, or be broken only by single changes.

use crate::history::{Construct, Site};
use crate::{Cost, Kind};

/// Fewer are a warm-up or a second phase, rather than a loop.
const FEWEST_REALLOCATIONS: u64 = 3;

/// What is wasted at one site.
#[derive(Clone, Copy, Default)]
pub struct Waste {
    pub unused_allocations: Option<Cost>,
    pub unused_sends: Option<Cost>,
    pub resends: Option<Cost>,
    pub unchanged_returns: Option<Cost>,
    pub repeated_returns: Option<Cost>,
    pub reallocations: Option<Cost>,
}

pub struct Finding {
    pub kind: Kind,
    pub cost: Cost,
    pub estimated: bool,
    pub message: &'static str,
}

/// Whether comparing all copies in full might find more waste at `site`.
pub fn is_doubtful(site: &Site) -> bool {
    let is_unchecked =
        site.resends.needless().count > 0 && !site.found_intact && !site.undoes_kernel;
    is_unchecked || site.resends.is_doubtful() || site.unchanged_returns.is_doubtful()
}

impl Waste {
    pub fn at(site: &Site) -> Self {
        let all_of =
            |part: Cost, whole: Cost| (part.count > 0 && part.count == whole.count).then_some(part);
        let (unused, sends) = (site.unused_sends, site.sends);
        let is_mostly_unused =
            unused.count >= 2 && unused.count * 4 >= sends.count * 3 && site.fresh_sends == 0;
        let unused_sends = all_of(unused, sends).or(is_mostly_unused.then_some(unused));
        let unused_allocations = all_of(site.unused_allocations, site.allocations);
        if unused_allocations.is_some() {
            return Self { unused_allocations, unused_sends, ..Self::default() };
        }

        let (resends, needed) = (site.resends.needless(), site.resends.needed());
        let is_pattern = resends.count > 0
            && resends.count >= needed + site.first_sends.saturating_sub(1)
            && (needed == 0 || (site.resends.longest_streak == 1 && resends.count >= 2));
        let is_safe = site.found_intact && !site.undoes_kernel && unused_sends.is_none();

        let unchanged = site.unchanged_returns.needless();
        let repeated = site.repeated_returns.needless();
        let repeats_all = repeated.count >= 2
            && site.repeated_returns.needed() == 0
            && repeated.count * 2 >= site.returns.count;
        let again = site.reallocations;
        let reallocates =
            again.count >= FEWEST_REALLOCATIONS && again.count * 2 >= site.allocations.count;
        Self {
            unused_allocations,
            unused_sends,
            resends: (is_pattern && is_safe).then_some(resends),
            unchanged_returns: all_of(unchanged + site.zero_returns, site.returns)
                .filter(|_| unchanged.count > 0),
            repeated_returns: repeats_all.then_some(repeated),
            reallocations: reallocates.then_some(again),
        }
    }

    /// Whether the remedy is to keep the mapping between the runs of the site.
    pub fn wants_longer_mapping(&self, site: &Site) -> bool {
        let remaps =
            self.reallocations.is_some() || (self.resends.is_some() && site.fresh_sends > 0);
        remaps && site.construct != Construct::Routine
    }

    pub fn findings(&self, site: &Site) -> Vec<Finding> {
        use Kind::{
            DuplicateTransfer, RepeatedAllocation, RoundTrip, UnusedAllocation, UnusedTransfer,
        };
        let (resent, resends, how_resent) =
            if site.resent_results * 2 > site.resends.needless().count {
                let trips = self.resends.map(|resends| with_other_leg(resends, site.outward_legs));
                (RoundTrip, trips, "is sent back to the device just as it came from there")
            } else {
                (DuplicateTransfer, self.resends, "is sent again with the same contents")
            };
        let [resend, unchanged, repeated] =
            [&site.resends, &site.unchanged_returns, &site.repeated_returns]
                .map(|it| it.is_estimated());
        let refetched = "is fetched again, though no kernel has used it since";
        let unread = "is replaced or dropped before a kernel can read it";
        let reallocated = "is allocated on the device again and again";
        let candidates = [
            (resent, resends, resend, how_resent),
            (RoundTrip, self.unchanged_returns, unchanged, "comes back from the device unchanged"),
            (DuplicateTransfer, self.repeated_returns, repeated, refetched),
            (RepeatedAllocation, self.reallocations, false, reallocated),
            (UnusedTransfer, self.unused_sends, false, unread),
            (
                UnusedAllocation,
                self.unused_allocations,
                false,
                "has device memory that no kernel uses",
            ),
        ];
        let mut findings = Vec::<Finding>::new();
        for (kind, cost, estimated, message) in candidates {
            let Some(cost) = cost else { continue };
            match findings.iter_mut().find(|it| it.kind == kind) {
                Some(same) => {
                    same.cost = with_other_leg(same.cost, cost);
                    same.estimated |= estimated;
                }
                None => findings.push(Finding { kind, cost, estimated, message }),
            }
        }
        findings
    }
}

/// The two legs of the same trips add their bytes and time, but not their count.
fn with_other_leg(trips: Cost, leg: Cost) -> Cost {
    Cost { count: trips.count, ..trips + leg }
}
