//! Shows findings as a compiler shows errors.

use std::collections::HashMap;
use std::ops::Range;
use std::{fs, iter};

use annotate_snippets::{AnnotationKind, Group, Level, Origin, Renderer, Snippet};
use ferry_check::{Finding, Kind, Location, Report};

use crate::units::counted;

/// Each source file that could be read, by its path.
type Sources<'a> = HashMap<&'a str, String>;

pub fn report(report: &Report, is_coloured: bool) -> String {
    let renderer = if is_coloured { Renderer::styled() } else { Renderer::plain() };
    let all = || report.notes.iter().chain(&report.findings);
    let mut sources = Sources::new();
    for path in all().flat_map(places).filter_map(|(location, _)| location.path.as_deref()) {
        if !sources.contains_key(path)
            && let Ok(bytes) = fs::read(path)
        {
            sources.insert(path, String::from_utf8_lossy(&bytes).into_owned());
        }
    }
    let mut text = String::new();
    for (findings, level) in [(&report.notes, Level::NOTE), (&report.findings, Level::ERROR)] {
        for finding in findings {
            text += &renderer.render(&[group(finding, level.clone(), &sources)]);
            text += "\n\n";
        }
    }
    report.skipped.iter().for_each(|skipped| text += &format!("ferry check: {skipped}\n"));
    if report.findings.iter().any(|finding| finding.location.file.is_none()) {
        text += "ferry check: build with -g to see variable names and source lines\n";
    }
    text + &summary(report)
}

fn summary(report: &Report) -> String {
    let mut parts = vec![match report.findings.len() {
        0 => "no findings".to_owned(),
        count => counted(count as u64, "finding", "findings"),
    }];
    parts.extend(
        (!report.notes.is_empty()).then(|| counted(report.notes.len() as u64, "note", "notes")),
    );
    parts.extend((report.suppressed > 0).then(|| format!("{} suppressed", report.suppressed)));
    match report.launches {
        0 => format!("ferry check: {}, but no kernel ran on a device\n", parts.join(", ")),
        count => format!(
            "ferry check: {} in {}\n",
            parts.join(", "),
            counted(count, "kernel launch", "kernel launches")
        ),
    }
}

/// The finding's own place first, each with its label.
fn places(finding: &Finding) -> impl Iterator<Item = (&Location, &str)> {
    let related = finding.related.iter().map(|it| (&it.location, &*it.label));
    iter::once((&finding.location, &*finding.label)).chain(related)
}

fn group<'a>(finding: &'a Finding, level: Level<'a>, sources: &'a Sources<'_>) -> Group<'a> {
    let mut snippets: Vec<(&str, Snippet<'_, _>)> = Vec::new();
    let mut group =
        Group::with_title(level.primary_title(&finding.message).id(finding.kind.name()));
    let mut notes = Vec::new();
    for (index, (location, label)) in places(finding).enumerate() {
        let source = location.path.as_deref().and_then(|path| sources.get(path));
        let span = source.and_then(|source| span(source, location));
        let (Some(file), Some(source), Some(span)) = (location.file.as_deref(), source, span)
        else {
            if let (0, Some(file), Some(line)) = (index, &location.file, location.line) {
                group = group.element(Origin::path(file).line(line as usize));
            }
            notes.push(format!("{location}: {label}"));
            continue;
        };
        let kind = if index == 0 { AnnotationKind::Primary } else { AnnotationKind::Context };
        let at = snippets.iter().position(|(it, _)| *it == file).unwrap_or(snippets.len());
        let snippet = if at < snippets.len() {
            snippets.remove(at).1
        } else {
            Snippet::source(source).path(file)
        };
        snippets.insert(at, (file, snippet.annotation(kind.span(span).label(label))));
    }
    notes.extend(occurrences(finding));
    let group = group.elements(snippets.into_iter().map(|(_, snippet)| snippet));
    group
        .elements(notes.into_iter().map(|note| Level::NOTE.message(note)))
        .element(Level::HELP.message(&finding.help))
}

fn occurrences(finding: &Finding) -> Option<String> {
    let unit = if finding.kind == Kind::DivergentBarrier { "teams" } else { "times" };
    let count = (finding.count > 1).then(|| format!("{} {unit}", finding.count));
    let thread = finding
        .team
        .zip(finding.thread)
        .map(|(team, thread)| format!("in team {team}, thread {thread}"));
    match (count, thread) {
        (Some(count), Some(thread)) => Some(format!("{count}, first seen {thread}")),
        (count, thread) => count.or(thread),
    }
}

/// The bytes of `source` to underline: a whole directive, or else what stands at the column.
fn span(source: &str, location: &Location) -> Option<Range<usize>> {
    let mut lines = source.split_inclusive('\n');
    let start: usize =
        lines.by_ref().take(location.line?.checked_sub(1)? as usize).map(str::len).sum();
    let line = lines.next()?.trim_end().trim_end_matches(['\\', '&']).trim_end();
    let indent = line.len() - line.trim_start().len();
    let column = location
        .column
        .and_then(|it| (it as usize).checked_sub(1))
        .filter(|&it| it < line.len() && line.is_char_boundary(it));
    match column.filter(|_| !line[indent..].starts_with(['#', '!'])) {
        Some(column) => Some(start + column..start + column + operand_length(&line[column..])),
        None => Some(start + indent..start + line.len()),
    }
}

/// The length of the name, with its members, subscripts and arguments, that starts `text`; or of
/// the operator that does.
fn operand_length(text: &str) -> usize {
    let is_word = |c: char| c.is_alphanumeric() || c == '_';
    let is_operand = text.trim_start_matches(['*', '(']).starts_with(is_word);
    let mut depth = 0;
    let ends = |&(at, c): &(usize, char)| {
        let is_inside = depth > 0;
        depth += i32::from("[(".contains(c)) - i32::from(")]".contains(c) && is_inside);
        let is_arrow = text[at..].starts_with("->") || text[..at].ends_with('-');
        let joins = is_word(c)
            || ".%[(".contains(c)
            || is_arrow
            || c == '*' && text[..at].chars().all(|it| it == '*');
        !if is_operand { is_inside || joins } else { "+-*/%&|^<>=".contains(c) }
    };
    let first = text.chars().next().map_or(0, char::len_utf8);
    text.char_indices().find(ends).map_or(text.len(), |(at, _)| at).max(first)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_operand_or_operator_is_underlined_whole() {
        let cases = [
            ("s->data[i + k[2]] * 2;", "s->data[i + k[2]]"),
            ("+= x;", "+="),
            ("omp_target_free(d, 0);", "omp_target_free(d, 0)"),
            ("*p)", "*p"),
            ("a(i)*2", "a(i)"),
            ("é = 1", "é"),
        ];
        for (text, underlined) in cases {
            assert_eq!(&text[..operand_length(text)], underlined);
        }
    }
}
