//! Reads Ferry's timelines: where the time went, which transfers to delete, and what slows kernels.
//!
//! - It works on the file, after the run. So a crash loses no advice, and the program pays only for
//!   writing evidence.
//! - It reads a batch of lines at a time. Memory grows with the program's directives and arrays, not its run.
//! - When in doubt it says nothing. A copy is needless only if its bytes were seen to be the same and
//!   no kernel was seen to change them, and only a pattern that holds for its clause draws advice.

mod error;
mod event;
mod findings;
mod history;
mod join;
mod kernels;
mod reformatted;
mod remedy;
mod report;
mod rows;
mod source;
mod timeline;
mod totals;

use std::collections::BTreeMap;
use std::path::Path;

pub use error::Error;
pub use event::{Arguments, Event};
use history::History;
pub use join::join;
pub use report::{Advice, Cost, Kernel, Kind, Place, Process, Report, Step, Transfer};
pub use source::read as read_source;
pub use timeline::Timeline;
use totals::Totals;

/// Sums up the timeline at `path`. Sources are looked for under the names that the compiler had.
pub fn analyse(path: &Path) -> Result<Report, Error> {
    let mut processes = BTreeMap::<u64, (Totals, History)>::new();
    let damaged_events = Timeline::open(path)?.read(|event| {
        let (totals, history) = processes.entry(event.process).or_default();
        totals.add(event);
        if totals.process.has_evidence {
            history.add(event);
        }
    })?;
    let mut report = Report { damaged_events, ..Report::default() };
    for (mut totals, history) in processes.into_values() {
        let mut sites = history.finish(totals.process.ended_in_order);
        source::name_data_of_routines(&mut sites, &source::read);
        totals.process.has_doubts = sites.iter().any(findings::is_doubtful);
        report.merge(totals.into_report(remedy::advise(&sites, &source::read)));
    }
    Ok(report)
}
