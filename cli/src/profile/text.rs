//! The summary for a terminal.

use super::summary::{Remedy, Summary, Table};
use crate::table::{align, printable};

/// Rows of a table, remedies, and findings of a remedy. The page and the JSON have all.
const MOST_ROWS: usize = 8;
const MOST_REMEDIES: usize = 10;
const MOST_FINDINGS: usize = 12;

pub fn render(summary: &Summary<'_>) -> String {
    let mut lines = vec![String::new(), summary.title.clone()];
    let totals =
        Vec::from_iter(summary.totals.iter().map(|(name, value)| format!("{name}: {value}.")));
    lines.extend((!totals.is_empty()).then(|| totals.join("  ")));
    for table in &summary.tables {
        lines.extend([String::new(), table.title.to_owned()]);
        lines.extend(rows(table));
    }
    lines.push(String::new());
    lines.push(if summary.remedies.is_empty() { summary.headline } else { "Advice" }.to_owned());
    for (remedy, number) in summary.remedies.iter().take(MOST_REMEDIES).zip(1..) {
        lines.push(format!("  {number}. {}", remedy.title()));
        lines.extend(explain(remedy).into_iter().map(|line| format!("     {line}")));
    }
    lines.extend(rest(summary.remedies.len(), MOST_REMEDIES).map(|line| format!("  {line}")));
    lines.extend((!summary.notes.is_empty()).then(String::new));
    lines.extend(summary.notes.iter().map(|note| format!("note: {note}")));
    lines.iter().map(|line| printable(line.trim_end()) + "\n").collect()
}

fn rows(table: &Table) -> Vec<String> {
    let heading = Vec::from_iter(table.heading.iter().map(|&it| it.to_owned()));
    let shown = [&heading].into_iter().chain(table.rows.iter().take(MOST_ROWS));
    let lines = align(shown, table.numbers).into_iter().chain(rest(table.rows.len(), MOST_ROWS));
    lines.map(|line| format!("  {line}")).collect()
}

fn explain(remedy: &Remedy<'_>) -> Vec<String> {
    let findings = remedy.findings().take(MOST_FINDINGS);
    let findings = findings.map(|[kind, place, what, figures]| {
        [kind, place, if figures.is_empty() { what } else { format!("{what} ({figures})") }]
    });
    let mut lines = align(findings, 0);
    lines.extend(rest(remedy.advice.len(), MOST_FINDINGS));
    for step in remedy.steps {
        lines.push(step.text.clone());
        lines.extend(step.code.lines().map(|line| format!("    {line}")));
    }
    lines
}

fn rest(count: usize, shown: usize) -> Option<String> {
    (count > shown).then(|| format!("... and {} more; --html and --json have all", count - shown))
}
