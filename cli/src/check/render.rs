//! Shows findings as a compiler shows errors.

use std::collections::HashMap;
use std::ops::Range;
use std::{fs, iter};

use annotate_snippets::{AnnotationKind, Group, Level, Origin, Renderer, Snippet};
use ferry_check::{Finding, Kind, Location, Report};

/// Each source file that could be read, by its path.
type Sources<'a> = HashMap<&'a str, String>;

/// The other variables that one note lists.
const MOST_NAMES: usize = 12;

/// The errors that no baseline has, and then the notes, of which those of one directive are shown as one.
pub fn findings(report: &Report, is_coloured: bool) -> String {
    let renderer = if is_coloured { Renderer::styled() } else { Renderer::plain() };
    let all = || report.new_findings().chain(&report.notes);
    let mut sources = Sources::new();
    for path in all().flat_map(places).filter_map(|(location, _)| location.path.as_deref()) {
        if !sources.contains_key(path)
            && let Ok(bytes) = fs::read(path)
        {
            sources.insert(path, String::from_utf8_lossy(&bytes).into_owned());
        }
    }
    let mut by_directive: Vec<Vec<&Finding>> = Vec::new();
    for note in &report.notes {
        let key = |it: &'_ Finding| {
            (it.kind, it.related.last().map_or(&it.location, |it| &it.location).to_string())
        };
        match by_directive.iter_mut().find(|it| key(it[0]) == key(note)) {
            Some(alike) => alike.push(note),
            None => by_directive.push(vec![note]),
        }
    }
    let has_several = report.processes.iter().filter(|it| it.launches != 0).count() > 1;
    let errors = report.new_findings().map(|it| (it, Level::ERROR, None));
    let notes = by_directive.iter().map(|it| (it[0], Level::NOTE, others(&it[1..])));
    let show = |(finding, level, others): (&Finding, Level<'static>, Option<String>)| {
        let remarks = callers(finding).chain(has_several.then(|| process(finding))).chain(others);
        renderer.render(&[group(finding, level, &sources, remarks.collect())]) + "\n\n"
    };
    errors.chain(notes).map(show).collect()
}

fn others(alike: &[&Finding]) -> Option<String> {
    let name = |it: &&Finding| {
        it.variable.as_ref().map_or("unnamed data".to_owned(), |it| format!("`{it}`"))
    };
    let names = Vec::from_iter(alike.iter().take(MOST_NAMES).map(name)).join(", ");
    let more = alike.len().checked_sub(MOST_NAMES + 1).map(|it| format!(" and {} more", it + 1));
    (!alike.is_empty()).then(|| {
        format!("this directive has such a note for {names}{} too", more.unwrap_or_default())
    })
}

fn process(finding: &Finding) -> String {
    let rank = finding.rank.map(|it| format!(", rank {it}")).unwrap_or_default();
    let more = (finding.processes.len() > 1)
        .then(|| format!("; {} processes in all", finding.processes.len()));
    format!("in `{}`{rank}{}", finding.command.join(" "), more.unwrap_or_default())
}

/// A line for each different way by which the program came to one of the finding's places.
fn callers(finding: &Finding) -> impl Iterator<Item = String> {
    let mut shown = vec![&finding.callers];
    let related = finding.related.iter().filter(move |it| {
        !shown.contains(&&it.callers) && {
            shown.push(&it.callers);
            true
        }
    });
    let own =
        if finding.kernel.is_some() && finding.team.is_some() { "the launch" } else { "this" };
    let all = iter::once((own.to_owned(), &finding.callers))
        .chain(related.map(|it| (it.location.to_string(), &it.callers)));
    all.filter(|it| !it.1.is_empty()).map(|(what, calls)| {
        format!(
            "{what} is called from {}",
            Vec::from_iter(calls.iter().map(Location::to_string)).join(", from ")
        )
    })
}

/// The finding's own place first, each with its label.
fn places(finding: &Finding) -> impl Iterator<Item = (&Location, &str)> {
    let related = finding.related.iter().map(|it| (&it.location, &*it.label));
    iter::once((&finding.location, &*finding.label)).chain(related)
}

fn group<'a>(
    finding: &'a Finding,
    level: Level<'a>,
    sources: &'a Sources<'_>,
    remarks: Vec<String>,
) -> Group<'a> {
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
    notes.extend(occurrences(finding).into_iter().chain(remarks));
    let group = group.elements(snippets.into_iter().map(|(_, snippet)| snippet));
    group
        .elements(notes.into_iter().map(|note| Level::NOTE.message(note)))
        .element(Level::HELP.message(&finding.help))
}

fn occurrences(finding: &Finding) -> Option<String> {
    let noun = if finding.language.is_some() { "block" } else { "team" };
    let unit = if finding.kind == Kind::DivergentBarrier { noun } else { "time" };
    let count = (finding.count > 1).then(|| format!("{} {unit}s", finding.count));
    let thread = finding
        .team
        .zip(finding.thread)
        .map(|(team, thread)| format!("in {noun} {team}, thread {thread}"));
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
