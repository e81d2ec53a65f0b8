//! The last lines of a report: what was not checked, and how it all came out.

use ferry_check::{Ending, Report};

use crate::units::counted;

/// What `--strict` objects to.
pub fn gaps(report: &Report) -> Vec<String> {
    let skipped =
        Vec::from_iter(report.skipped.iter().flat_map(|it| &it.kinds).map(|it| format!("no-{it}")));
    let gaps = [
        (report.launches == 0, "no kernel was checked".to_owned()),
        (
            !skipped.is_empty(),
            format!("a check was skipped; to do without it, pass `--checks {}`", skipped.join(",")),
        ),
        (!report.unused_suppressions.is_empty(), "a suppression matched nothing".to_owned()),
        (
            report.processes.iter().any(|it| matches!(it.ended, Ending::Signal | Ending::Unknown)),
            "a process was cut short".to_owned(),
        ),
    ];
    gaps.into_iter().filter_map(|(is_there, text)| is_there.then_some(text)).collect()
}

pub fn summary(report: &Report, gaps: &[String]) -> String {
    let mut lines = Vec::from_iter(report.skipped.iter().map(ToString::to_string));
    lines.extend(
        report
            .unused_suppressions
            .iter()
            .map(|it| format!("warning: the suppression `{it}` matched nothing")),
    );
    if report.new_findings().any(|finding| finding.location.file.is_none()) {
        lines.push("build with -g to see variable names and source lines".to_owned());
    }
    let mut is_cut_short = false;
    for process in &report.processes {
        let rank = process.rank.map(|it| format!(", rank {it},")).unwrap_or_default();
        let who = if report.processes.len() == 1 {
            "the program".to_owned()
        } else {
            format!("`{}`{rank}", process.command.join(" "))
        };
        let how = match (process.ended, process.signal) {
            (Ending::Signal, Some(signal)) => format!("signal {signal} ended {who}"),
            (Ending::Unknown, _) => format!("{who} ended without calling `exit`"),
            _ => continue,
        };
        is_cut_short |= process.ended == Ending::Signal;
        lines.push(format!("{how}, so the rest of it was not checked"));
    }
    lines.push(count(report, is_cut_short));
    lines.extend(gaps.iter().map(|it| format!("--strict fails this run: {it}")));
    lines.iter().map(|it| format!("ferry check: {it}\n")).collect()
}

fn count(report: &Report, is_cut_short: bool) -> String {
    let new = report.new_findings().count();
    let (known, notes) = (report.findings.len() - new, report.notes.len());
    let mut parts = vec![match new {
        0 if is_cut_short => "the run is incomplete".to_owned(),
        0 if known != 0 => "no new findings".to_owned(),
        0 => "no findings".to_owned(),
        _ => counted(new as u64, "finding", "findings"),
    }];
    parts.extend((known != 0).then(|| format!("{known} in the baseline")));
    parts.extend((notes != 0).then(|| counted(notes as u64, "note", "notes")));
    parts.extend((report.suppressed > 0).then(|| format!("{} suppressed", report.suppressed)));
    match report.launches {
        0 => format!("{}, but no kernel ran on a device", parts.join(", ")),
        count => format!(
            "{} in {}",
            parts.join(", "),
            counted(count, "kernel launch", "kernel launches")
        ),
    }
}
